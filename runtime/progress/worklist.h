/* Work under way. Any thread adds to it without a lock, and one at a time passes over it. */
#ifndef ONC_RUNTIME_PROGRESS_WORKLIST_H
#define ONC_RUNTIME_PROGRESS_WORKLIST_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* A member of whatever is listed. */
typedef struct work_link {
    struct work_link *next;
} work_link_t;

#define WORK_OF(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

/* Starts out zeroed. */
typedef struct {
    work_link_t *_Atomic added; /* newest first */
    work_link_t *running;       /* oldest first; it belongs to the thread that makes a pass */
    atomic_flag passing;
} worklist_t;

static inline void worklist_add(worklist_t *list, work_link_t *work)
{
    work->next = list->added;
    while (!atomic_compare_exchange_weak(&list->added, &work->next, work)) {
    }
}

/* Removes all that has been added, and gives the oldest, which links to the others in order. */
static inline work_link_t *worklist_take(worklist_t *list)
{
    work_link_t *oldest = NULL;
    work_link_t *work = list->added != NULL ? atomic_exchange(&list->added, NULL) : NULL;
    for (work_link_t *older = NULL; work != NULL; work = older) {
        older = work->next;
        work->next = oldest;
        oldest = work;
    }
    return oldest;
}

/*
 * Calls `step` for each item, oldest first, and so also for those that are added meanwhile. An item
 * leaves the list when `step` returns true, and may have been freed or added again by then. Returns
 * false, having done nothing, if another pass is under way.
 */
static inline bool worklist_pass(worklist_t *list, bool (*step)(work_link_t *work, void *context),
                                 void *context)
{
    if (atomic_flag_test_and_set(&list->passing)) {
        return false;
    }
    for (work_link_t **link = &list->running;
         *link != NULL || (*link = worklist_take(list)) != NULL;) {
        work_link_t *next = (*link)->next;
        if (step(*link, context)) {
            *link = next;
        } else {
            link = &(*link)->next;
        }
    }
    atomic_flag_clear_explicit(&list->passing, memory_order_release);
    return true;
}

/* Forgets all items, once no thread uses the list. */
static inline void worklist_clear(worklist_t *list)
{
    list->added = NULL;
    list->running = NULL;
}

#endif
