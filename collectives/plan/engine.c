#include "collectives/plan/engine.h"

#include "opal/runtime/opal_progress.h"

enum {
    POLLS_PER_PROGRESS = 256,
    PAUSES_PER_POLL = 3
};

/* Starting threads push onto `started`; whoever is progressing moves them to `running`. */
static operation_t *_Atomic started;
static operation_t *running;
static atomic_int under_way;
static atomic_flag progressing;
static atomic_bool registered;

/* The leader may be on this core's other hardware thread. */
static void relax(void)
{
#ifdef __x86_64__
    for (int i = 0; i < PAUSES_PER_POLL; i++) {
        __builtin_ia32_pause();
    }
#endif
}

int engine_run(operation_t *op)
{
    operation_begin(op);
    for (unsigned polls = 1; !operation_advance(op); polls++) {
        /* A call to opal_progress is long enough to be noticed at the end of a small collective. */
        if (!op->run.awaits_board || opal_progress_yield_when_idle ||
            polls % POLLS_PER_PROGRESS == 0) {
            opal_progress();
        } else {
            relax();
        }
    }
    return op->run.error;
}

/* Oldest first, so that one pass takes a queue of collectives as far as it can go. */
static void append_started(void)
{
    operation_t **end = &running;
    while (*end != NULL) {
        end = &(*end)->next;
    }
    operation_t *next = NULL;
    for (operation_t *op = atomic_exchange(&started, NULL); op != NULL; op = next) {
        next = op->next;
        op->next = *end;
        *end = op;
    }
}

static int progress(void)
{
    /* Steps send messages, which may call this again. */
    if (under_way == 0 || atomic_flag_test_and_set(&progressing)) {
        return 0;
    }
    if (started != NULL) {
        append_started();
    }
    int completed = 0;
    for (operation_t **link = &running; *link != NULL;) {
        operation_t *op = *link;
        if (operation_advance(op)) {
            *link = op->next;
            under_way--;
            completed++;
            op->complete(op);
        } else {
            link = &op->next;
        }
    }
    atomic_flag_clear_explicit(&progressing, memory_order_release);
    return completed;
}

void engine_start(operation_t *op)
{
    operation_begin(op);
    if (operation_advance_in_start(op)) {
        op->complete(op);
        return;
    }
    if (!registered && !atomic_exchange(&registered, true)) {
        opal_progress_register(progress);
    }
    under_way++;
    op->next = started;
    while (!atomic_compare_exchange_weak(&started, &op->next, op)) {
    }
}

bool engine_is_idle(void)
{
    return !opal_using_threads() && under_way == 0;
}

void engine_stop(void)
{
    if (atomic_exchange(&registered, false)) {
        opal_progress_unregister(progress);
    }
    started = NULL;
    running = NULL;
    under_way = 0;
}
