/* A thread that advances requests while the program makes no MPI calls. */
#ifndef ONC_ENGINE_BACKGROUND_H
#define ONC_ENGINE_BACKGROUND_H

typedef enum {
    BACKGROUND_NO_REQUESTS,
    BACKGROUND_WAITING,
    BACKGROUND_MOVED
} background_news_t;

/* After a request has been counted: has the thread call `pass` until long after the last ends. */
void background_wake(background_news_t (*pass)(void));

void background_stop(void);

#endif
