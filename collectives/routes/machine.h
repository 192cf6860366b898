/*
 * The engine and each route are state machines. Each has an enum of states and one table, which
 * gives every state a name, a step function and the states that may follow it.
 *
 * A step returns the next state, whose step then runs at once, or a status, which stops the machine
 * where it is. Debug builds check each transition against the table, and coll_nccl_verbose=10
 * prints it.
 */
#ifndef ONC_ROUTES_MACHINE_H
#define ONC_ROUTES_MACHINE_H

#include "collectives/routes/collective.h"
#include "runtime/util/invariant.h"

enum {
    VERBOSE_STATES = 10
};

/* A state or a status_t. */
typedef int next_t;

typedef struct {
    int state;
    bool entering; /* the step is running for the first time since the transition */
} machine_t;

#define TO(state) (UINT32_C(1) << (state))

/* Among a state's successors: it calls MPI or needs an idle GPU, so the background thread stops. */
#define FOREGROUND TO(31)

#define STATE_TABLE(self_t)                                                                        \
    const struct {                                                                                 \
        const char *name;                                                                          \
        next_t (*step)(self_t *);                                                                  \
        uint32_t next;                                                                             \
    }

/* For a step that waits for one thing: `state` follows when that is done. */
static inline next_t then(status_t status, next_t state)
{
    return status == STATUS_DONE ? state : status;
}

void machine_trace(const collective_t *coll, const char *machine, const char *state);

/*
 * Defines machine_enter(self, state), which jumps to any state, and machine_run(self), which runs
 * steps until one returns a status. `self` has a member `machine`, and `coll` is an expression in
 * `self` that gives its collective.
 */
#define DEFINE_MACHINE(self_t, states, label, coll)                                                \
    static self_t *machine_enter(self_t *self, int state)                                          \
    {                                                                                              \
        if (settings.verbose >= VERBOSE_STATES) {                                                  \
            machine_trace(coll, label, (states)[state].name);                                      \
        }                                                                                          \
        (coll)->start.transitions++;                                                               \
        self->machine = (machine_t){state, true};                                                  \
        return self;                                                                               \
    }                                                                                              \
                                                                                                   \
    static status_t machine_run(self_t *self)                                                      \
    {                                                                                              \
        while (((states)[self->machine.state].next & FOREGROUND) == 0 ||                           \
               !(coll)->start.in_background) {                                                     \
            next_t next = (states)[self->machine.state].step(self);                                \
            if (next < 0) {                                                                        \
                self->machine.entering = false;                                                    \
                return (status_t)next;                                                             \
            }                                                                                      \
            INVARIANT(((states)[self->machine.state].next & TO(next)) != 0);                       \
            machine_enter(self, next);                                                             \
        }                                                                                          \
        return STATUS_AGAIN;                                                                       \
    }

#endif
