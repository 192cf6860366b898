/* A rendezvous lets the ranks of a node exchange a line of text before MPI can carry messages.
 *
 * Each rank appends one line to a shared file. The first `ranks` lines decide the outcome, so
 * all ranks reach the same one, however late they come and whoever gives up waiting. */
#ifndef ONC_COMPONENT_RENDEZVOUS_H
#define ONC_COMPONENT_RENDEZVOUS_H

#include <limits.h>
#include <stdbool.h>

typedef struct {
    char path[PATH_MAX];
    int rank; /* within the node */
    int ranks;
    int timeout_ms;
} onc_rendezvous_t;

/* Neither waits. An answer is one line of text, without its newline. */
bool onc_rendezvous_answer(const onc_rendezvous_t *rendezvous, const char *answer);
bool onc_rendezvous_cancel(const onc_rendezvous_t *rendezvous);

/* Waits for all answers, in rank order. NULL if a rank cancelled or gave up. */
char **onc_rendezvous_collect(const onc_rendezvous_t *rendezvous);

void onc_rendezvous_free(const onc_rendezvous_t *rendezvous, char **answers);

#endif
