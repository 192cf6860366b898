#include "collectives/agree/shm_agreement.h"

#include "runtime/shm/arena.h"

#include <stdlib.h>

typedef struct {
    _Alignas(64) _Atomic uint64_t round; /* entries share no cache line */
    proposal_t proposal;
} mailbox_entry_t;

/*
 * A rank posts in its two entries by turns. That is enough: it gets past a post only when all the
 * others have reached that round, and so have finished reading its post before.
 */
typedef struct mailbox {
    mailbox_entry_t entries[2];
    mailbox_entry_t verdict;  /* one is enough, since it too follows the others' next posts */
    _Atomic uint64_t skipped; /* the latest round that it skipped */
    atomic_int departures;
} mailbox_t;

_Static_assert(sizeof(mailbox_t) <= ARENA_UNIT, "a mailbox takes one unit");

int shm_agreement_allocate(shm_agreement_t *agreement, int size)
{
    peer_t *own = onc_segment_own();
    agreement->mailboxes = calloc((size_t)size, sizeof(mailbox_t *));
    agreement->unit =
        own != NULL && agreement->mailboxes != NULL ? onc_arena_take(sizeof(mailbox_t)) : -1;
    if (agreement->unit >= 0) {
        agreement->own = memset(own->segment->arena[agreement->unit], 0, sizeof(mailbox_t));
    }
    return agreement->unit;
}

bool shm_agreement_attach(shm_agreement_t *agreement, int rank, const segment_name_t *segment,
                          int unit)
{
    peer_t *peer = onc_segment_attach(segment);
    agreement->mailboxes[rank] = peer != NULL ? (mailbox_t *)peer->segment->arena[unit] : NULL;
    agreement->heard = agreement->size = rank + 1;
    return peer != NULL;
}

void shm_agreement_close(shm_agreement_t *agreement)
{
    if (agreement->own != NULL) {
        onc_arena_give_back(agreement->unit, &agreement->own->departures, agreement->size);
    }
    for (int rank = 0; rank < agreement->size; rank++) {
        if (agreement->mailboxes[rank] != NULL) {
            agreement->mailboxes[rank]->departures++;
        }
    }
    free(agreement->mailboxes);
    *agreement = (shm_agreement_t){0};
}

void shm_agreement_post(shm_agreement_t *agreement, const proposal_t *proposal)
{
    mailbox_entry_t *entry = &agreement->own->entries[++agreement->posts % 2];
    agreement->merged = entry->proposal = *proposal;
    agreement->merged.balance = 0;
    agreement->heard = 0;
    atomic_store_explicit(&entry->round, ++agreement->rounds, memory_order_release);
}

void shm_agreement_skip(shm_agreement_t *agreement)
{
    atomic_store_explicit(&agreement->own->skipped, ++agreement->rounds, memory_order_release);
}

/* NULL if the rank has not reached this round. */
static const proposal_t *proposal_of(const shm_agreement_t *agreement, int rank)
{
    static const proposal_t host = {.flags = PROPOSAL_HOST};
    const mailbox_t *mailbox = agreement->mailboxes[rank];
    /* Read first: a rank that posted in this round may since have skipped a later one. */
    uint64_t skipped = atomic_load_explicit(&mailbox->skipped, memory_order_acquire);
    for (const mailbox_entry_t *entry = mailbox->entries; entry < mailbox->entries + 2; entry++) {
        if (atomic_load_explicit(&entry->round, memory_order_acquire) == agreement->rounds) {
            return &entry->proposal;
        }
    }
    return skipped >= agreement->rounds ? &host : NULL;
}

bool shm_agreement_has_posted(const shm_agreement_t *agreement, int rank)
{
    return proposal_of(agreement, rank) != NULL;
}

bool shm_agreement_test(shm_agreement_t *agreement)
{
    for (; agreement->heard < agreement->size; agreement->heard++) {
        const proposal_t *proposal = proposal_of(agreement, agreement->heard);
        if (proposal == NULL) {
            return false;
        }
        proposal_merge(&agreement->merged, proposal);
        agreement->merged.balance += proposal->balance;
    }
    return true;
}

void shm_agreement_give_verdict(shm_agreement_t *agreement, const proposal_t *verdict)
{
    agreement->own->verdict.proposal = *verdict;
    atomic_store_explicit(&agreement->own->verdict.round, agreement->rounds, memory_order_release);
}

bool shm_agreement_take_verdict(const shm_agreement_t *agreement, proposal_t *verdict)
{
    const mailbox_entry_t *entry = &agreement->mailboxes[0]->verdict;
    if (atomic_load_explicit(&entry->round, memory_order_acquire) != agreement->rounds) {
        return false;
    }
    *verdict = entry->proposal;
    return true;
}

void shm_agreement_retract(shm_agreement_t *agreement)
{
    agreement->own->entries[agreement->posts % 2].round = 0;
}
