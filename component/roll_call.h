/* Lets the ranks of a node hear from one another before MPI can carry a message.
 *
 * Each rank appends one line to a shared file. The first `ranks` lines decide the outcome, so
 * all ranks reach the same one, however late they come and whoever gives up waiting. */
#ifndef ONC_COMPONENT_ROLL_CALL_H
#define ONC_COMPONENT_ROLL_CALL_H

#include <limits.h>
#include <stdbool.h>

typedef struct {
    char path[PATH_MAX];
    int rank; /* within the node */
    int ranks;
    int patience_ms;
} onc_roll_call_t;

/* Neither waits. An answer is one line of text, without its newline. */
bool onc_roll_call_answer(const onc_roll_call_t *call, const char *answer);
bool onc_roll_call_cancel(const onc_roll_call_t *call);

/* Waits for all answers, in rank order. NULL if a rank cancelled or gave up. */
char **onc_roll_call_collect(const onc_roll_call_t *call);

void onc_roll_call_free(const onc_roll_call_t *call, char **answers);

#endif
