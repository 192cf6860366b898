/* Drives sends and receives from Open MPI's progress loop. */
#ifndef ONC_MESSAGES_PROGRESS_H
#define ONC_MESSAGES_PROGRESS_H

#include "runtime/cuda/driver.h"

/* Until the first call, a program's host messages pay nothing for progress. */
void progress_needed(void);

/* Gives the messages that peers still wait for a moment to leave. */
void messages_flush(void);

/* Ends the job, since Open MPI's transports cannot pass an error on to both ends of a message. */
_Noreturn void give_up(const char *call, CUresult result);

/* Never NULL, for the same reason. */
void *allocate(size_t bytes);

#endif
