/*
 * Accesses that the target carries out itself, because the origin cannot map its memory. The origin
 * sends a header and a body, and gets a reply. Those of one origin are served in order.
 */
#ifndef ONC_ONESIDED_REMOTE_H
#define ONC_ONESIDED_REMOTE_H

#include "onesided/window.h"

/* Counted from the target's first tag, since windows share their communicator. */
enum {
    TAG_HEADER,
    TAG_BODY, /* the description of the target's datatype, then what by_host_read_origin gives */
    TAG_REPLY,
    TAG_COUNT
};

static inline int remote_tag(const window_t *window, int target, int tag)
{
    return window->exposures[target].first_tag + tag;
}

typedef struct {
    uint64_t kind, op;
    uint64_t address, count, bytes;
    uint64_t description_bytes;
} remote_header_t;

typedef struct {
    int64_t error;
    char fetched[];
} remote_reply_t;

/* `address` is the target's base in its own process. After an error the access is still the
 * caller's. */
int remote_start(window_t *window, access_t *access, uint64_t address);

/* Ends those that have been answered, and returns how many. */
int remote_poll(window_t *window);

/* Whether one to that rank, or to ALL_RANKS, is under way. Only those that fetch count if
 * `locally`. */
bool remote_is_pending(const window_t *window, int rank, bool locally);

/* Ends the job after an error that would leave the other side waiting for a message. */
void remote_require(int error);

/* server.c */
void server_start(window_t *window);

/* Returns how many accesses it has served. */
int server_poll(window_t *window);

/* Once no origin has anything under way. */
void server_stop(window_t *window);

#endif
