#include "messages/pairing.h"

#include "messages/direct.h"
#include "messages/relay.h"

enum {
    BUCKETS = 1021
};

/* Receives that may get a descriptor, by their envelope, wildcards included, and oldest first. */
static struct message_list posted[BUCKETS];
static uint64_t posts;

/* Those that have ended empty, while an earlier one may have too without having said so yet. */
static struct message_list doubtful;
static bool keeps_order;

void pairing_start(void)
{
    for (int i = 0; i < BUCKETS; i++) {
        TAILQ_INIT(&posted[i]);
    }
    TAILQ_INIT(&doubtful);
    keeps_order = compat_pml_keeps_order();
}

bool pairing_allows_plain_receive(void)
{
    return keeps_order && !opal_using_threads();
}

static struct message_list *bucket_of(compat_comm_id_t comm, int source, int tag)
{
    const uint32_t large_odd = 0x9e3779b1;
    return &posted[(((uint32_t)comm.sub * large_odd + (uint32_t)source) * large_odd +
                    (uint32_t)tag) %
                   BUCKETS];
}

static bool is_same_comm(compat_comm_id_t one, compat_comm_id_t other)
{
    return one.base == other.base && one.sub == other.sub;
}

static bool is_posted_for(const message_t *receive, compat_comm_id_t comm, int source, int tag)
{
    const envelope_t *envelope = &receive->call.envelope;
    return envelope->peer == source && envelope->tag == tag &&
           is_same_comm(compat_comm_id(envelope->comm), comm);
}

/* libfabric lets a receive that names its source overtake one that does not. */
static bool may_be_overtaken(const message_t *earlier, const message_t *later)
{
    const ompi_request_t *lower = earlier->lowers[0].request;
    return !keeps_order && later != NULL &&
           earlier->call.envelope.peer != later->call.envelope.peer &&
           (lower == NULL || !compat_request_is_complete(lower));
}

/* The oldest receive that would match the descriptor's message, and before `later` if that is
 * given. */
static message_t *first_to_match(const message_descriptor_t *descriptor, const message_t *later)
{
    message_t *first = NULL;
    for (int wildcards = 0; wildcards < (descriptor->tag >= 0 ? 4 : 2); wildcards++) {
        int source = (wildcards & 1) != 0 ? MPI_ANY_SOURCE : descriptor->source;
        int tag = (wildcards & 2) != 0 ? MPI_ANY_TAG : descriptor->tag;
        message_t *receive = TAILQ_FIRST(bucket_of(descriptor->comm, source, tag));
        while (receive != NULL && !is_posted_for(receive, descriptor->comm, source, tag)) {
            receive = TAILQ_NEXT(receive, posted.link);
        }
        if (receive != NULL && !may_be_overtaken(receive, later) &&
            (first == NULL || receive->posted.number < first->posted.number)) {
            first = receive;
        }
    }
    return first;
}

static void unlist(message_t *receive)
{
    if (receive->posted.list != NULL) {
        TAILQ_REMOVE(receive->posted.list, receive, posted.link);
        receive->posted.list = NULL;
        neighbours_count_posted(-1);
    }
}

static message_descriptor_t *at(const neighbour_t *sender, uint16_t link)
{
    return link != 0 ? &sender->in->slots[link - 1] : NULL;
}

/* Where the link to the next is kept. With 0, that to the oldest. */
static uint16_t *link_after(neighbour_t *sender, uint16_t link)
{
    return link != 0 ? &sender->next_unpaired[link - 1] : &sender->oldest_unpaired;
}

static void take_offers(neighbour_t *sender)
{
    for (uint32_t slot = 0;
         sender->inbox->is_open && ring_take(sender->in->offers, &sender->offers_taken, &slot);) {
        __builtin_prefetch(&sender->in->slots[slot]);
        sender->next_unpaired[slot] = 0;
        *link_after(sender, sender->newest_unpaired) = (uint16_t)(slot + 1);
        sender->newest_unpaired = (uint16_t)(slot + 1);
        neighbour_activate(sender);
    }
}

/* A place among a sender's unpaired descriptors. */
typedef struct {
    neighbour_t *sender;
    uint16_t before;
    message_descriptor_t *descriptor; /* NULL at the end */
} cursor_t;

static cursor_t cursor_after(neighbour_t *sender, uint16_t link)
{
    return (cursor_t){sender, link, at(sender, *link_after(sender, link))};
}

static cursor_t first_unpaired(neighbour_t *sender)
{
    take_offers(sender);
    return cursor_after(sender, 0);
}

static void skip(cursor_t *cursor)
{
    *cursor = cursor_after(cursor->sender, *link_after(cursor->sender, cursor->before));
}

/* Moves on to the next. */
static message_descriptor_t *take(cursor_t *cursor)
{
    neighbour_t *sender = cursor->sender;
    message_descriptor_t *taken = cursor->descriptor;
    uint16_t *link = link_after(sender, cursor->before);
    *link = *link_after(sender, *link);
    if (*link == 0) {
        sender->newest_unpaired = cursor->before;
    }
    cursor->descriptor = at(sender, *link);
    return taken;
}

static cursor_t oldest_with(neighbour_t *sender, envelope_t envelope)
{
    compat_comm_id_t comm = compat_comm_id(envelope.comm);
    cursor_t cursor = first_unpaired(sender);
    while (cursor.descriptor != NULL && (cursor.descriptor->tag != envelope.tag ||
                                         !is_same_comm(cursor.descriptor->comm, comm))) {
        skip(&cursor);
    }
    return cursor;
}

/*
 * An earlier receive that would match the same has matched something, and so will end. Until it
 * has, the descriptor may be its own. `receive` is NULL for one that follows all.
 */
static bool is_in_doubt(const message_descriptor_t *descriptor, const message_t *receive)
{
    return !pairing_allows_plain_receive() && first_to_match(descriptor, receive) != receive;
}

/* pml/ucx loses the sign of a negative tag in some statuses. No wildcard matches such a tag. */
static envelope_t envelope_in(envelope_t asked, const ompi_status_public_t *status)
{
    return (envelope_t){false, status->MPI_SOURCE,
                        asked.tag != MPI_ANY_TAG ? asked.tag : status->MPI_TAG, asked.comm};
}

/* NULL in place of the descriptor of a message that is truly empty. */
static message_descriptor_t *take_for_empty(cursor_t *cursor, envelope_t envelope)
{
    if (cursor->descriptor == NULL) {
        neighbour_count_received(cursor->sender, envelope, true);
        return NULL;
    }
    message_descriptor_t *descriptor = take(cursor);
    if (descriptor->bytes > 0) {
        return descriptor;
    }
    neighbour_reply(cursor->sender, descriptor, REPLY_DONE);
    return NULL;
}

/* For a receive that has ended empty. False if it has to wait. */
static bool pair(message_t *receive, neighbour_t *sender)
{
    envelope_t envelope = envelope_in(receive->call.envelope, &receive->status);
    cursor_t cursor = oldest_with(sender, envelope);
    if (cursor.descriptor != NULL && is_in_doubt(cursor.descriptor, receive)) {
        return false;
    }
    unlist(receive);
    message_descriptor_t *descriptor = take_for_empty(&cursor, envelope);
    if (descriptor != NULL) {
        receive_pair(receive, sender, descriptor);
    }
    return true;
}

static bool is_empty(const ompi_status_public_t *status)
{
    return status->_ucount == 0 && status->MPI_ERROR == MPI_SUCCESS;
}

static neighbour_t *sender_in(const ompi_communicator_t *comm, const ompi_status_public_t *status)
{
    return status->_cancelled == 0 ? neighbour_of(comm, status->MPI_SOURCE) : NULL;
}

/* False if it has been paired, or may yet be, so that there is nothing to deliver. */
static bool note_end(message_t *receive, const ompi_status_public_t *status)
{
    neighbour_t *sender = sender_in(receive->call.envelope.comm, status);
    GUARDED;
    if (receive->direct.is_paired) {
        return false;
    }
    receive->status = *status;
    if (sender == NULL || !is_empty(status)) {
        unlist(receive);
        receive_expect_nothing(receive);
        if (sender != NULL) {
            neighbour_count_received(sender, envelope_in(receive->call.envelope, status), false);
        }
        return true;
    }
    if (!pair(receive, sender)) {
        receive->direct.sender = sender;
        receive->posted.has_ended_empty = true;
        count_add(&receive->parts, 1);
        message_needs_polls(receive);
        direct_move_to(receive, &doubtful);
    } else if (!receive->direct.is_paired) {
        receive_expect_nothing(receive);
    }
    return false;
}

static void lower_ended(message_t *receive, const ompi_status_public_t *status)
{
    if (note_end(receive, status)) {
        relay_deliver(receive);
    } else {
        message_end_part(receive);
    }
}

static void ordinary_ended(message_t *receive, const ompi_status_public_t *status)
{
    receive->status = *status;
    relay_deliver(receive);
}

bool pairing_post(message_t *message)
{
    const envelope_t *envelope = &message->call.envelope;
    bool may_pair =
        message->matched == NULL &&
        (message->neighbour != NULL || (envelope->peer == MPI_ANY_SOURCE && neighbours_exist()));
    if (message->cancelled || message->status.MPI_ERROR != MPI_SUCCESS) {
        message->status._cancelled = message->cancelled;
        message_end_part(message);
        return true;
    }
    /* Once it is listed, another thread may pair it, copy its data and set its status. */
    if (may_pair) {
        GUARDED;
        message->posted.list =
            bucket_of(compat_comm_id(envelope->comm), envelope->peer, envelope->tag);
        message->posted.number = ++posts;
        TAILQ_INSERT_TAIL(message->posted.list, message, posted.link);
        neighbours_count_posted(1);
    }
    relay_post_receive(message, &message->lowers[0], envelope->peer, envelope->tag,
                       may_pair ? lower_ended : ordinary_ended);
    return true;
}

/* One that is paired now has a new part, which stands for the one that it had while it waited. */
void pairing_advance(void)
{
    for (message_t *receive = TAILQ_FIRST(&doubtful), *next = NULL; receive != NULL;
         receive = next) {
        next = TAILQ_NEXT(receive, direct.link);
        if (!pair(receive, receive->direct.sender)) {
            continue;
        }
        if (receive->direct.is_paired) {
            count_add(&receive->parts, -1);
        } else {
            direct_move_to(receive, NULL);
            message_defer(receive, message_end_part);
        }
    }
}

/* False if it has to wait. */
static bool find(neighbour_t *sender, envelope_t envelope, bool takes, message_descriptor_t **found)
{
    GUARDED;
    cursor_t cursor = oldest_with(sender, envelope);
    if (cursor.descriptor != NULL && is_in_doubt(cursor.descriptor, NULL)) {
        return false;
    }
    *found = takes ? take_for_empty(&cursor, envelope) : cursor.descriptor;
    return true;
}

message_descriptor_t *pairing_find(envelope_t asked, const ompi_status_public_t *status, bool takes)
{
    neighbour_t *sender = sender_in(asked.comm, status);
    envelope_t envelope = envelope_in(asked, status);
    message_descriptor_t *found = NULL;
    if (sender != NULL && is_empty(status) && sender->inbox->is_open) {
        while (!find(sender, envelope, takes, &found)) {
            messages_hold_polls(1);
            opal_progress();
            messages_hold_polls(-1);
        }
    } else if (sender != NULL && takes) {
        neighbour_count_received(sender, envelope, is_empty(status));
    }
    return found;
}

static bool is_certain(const message_t *receive, const message_descriptor_t *descriptor)
{
    return descriptor->is_next && descriptor->bytes > 0 && receive->gpu != NULL &&
           receive->call.envelope.peer != MPI_ANY_SOURCE && !receive->cancelled &&
           !receive->posted.has_ended_empty &&
           !OMPI_COMM_CHECK_ASSERT_ALLOW_OVERTAKE(receive->call.envelope.comm);
}

/* A descriptor that no receive would match takes none from those behind it. */
static void predict_for(neighbour_t *sender, bool thoroughly)
{
    for (cursor_t cursor = first_unpaired(sender); cursor.descriptor != NULL;) {
        message_t *receive =
            cursor.descriptor->tag >= 0 ? first_to_match(cursor.descriptor, NULL) : NULL;
        if (receive == NULL && thoroughly) {
            skip(&cursor);
        } else if (receive != NULL && is_certain(receive, cursor.descriptor)) {
            unlist(receive);
            receive_pair(receive, sender, take(&cursor));
        } else {
            return;
        }
    }
}

void pairing_predict(bool thoroughly)
{
    for (neighbour_t *sender = neighbours_active(); sender != NULL; sender = sender->next_active) {
        predict_for(sender, thoroughly);
    }
}

/* They get no reply, so their slots, and with them their tags, are never used again. */
void pairing_forget(const ompi_communicator_t *comm)
{
    compat_comm_id_t id = compat_comm_id(comm);
    GUARDED;
    neighbours_activate_senders();
    for (neighbour_t *sender = neighbours_active(); sender != NULL; sender = sender->next_active) {
        for (cursor_t cursor = first_unpaired(sender); cursor.descriptor != NULL;) {
            if (is_same_comm(cursor.descriptor->comm, id)) {
                take(&cursor);
            } else {
                skip(&cursor);
            }
        }
    }
}
