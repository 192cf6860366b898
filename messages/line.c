#include "messages/line.h"

LIST_HEAD(ready_list, message);

/* Receives, and sends. */
static struct message_list lines[2] = {TAILQ_HEAD_INITIALIZER(lines[0]),
                                       TAILQ_HEAD_INITIALIZER(lines[1])};
static atomic_int lengths[2];

/* A wildcard could match two sends. MPI_ANY_TAG does not match the negative tags of collectives. */
static bool must_keep_order(envelope_t one, envelope_t other)
{
    bool users = one.tag >= MPI_ANY_TAG && other.tag >= MPI_ANY_TAG;
    if (one.comm != other.comm) {
        return false;
    }
    if (one.is_send) {
        return one.peer == other.peer && (one.tag == other.tag || users);
    }
    return (one.peer == other.peer || one.peer == MPI_ANY_SOURCE || other.peer == MPI_ANY_SOURCE) &&
           (one.tag == other.tag ||
            (users && (one.tag == MPI_ANY_TAG || other.tag == MPI_ANY_TAG)));
}

/* The nearest that such a call must follow, from `ahead` to the front. */
static message_t *find_leader(envelope_t envelope, message_t *ahead)
{
    while (ahead != NULL && !must_keep_order(ahead->call.envelope, envelope)) {
        ahead = TAILQ_PREV(ahead, message_list, line.link);
    }
    return ahead;
}

static bool is_clear_for(envelope_t envelope)
{
    return find_leader(envelope, TAILQ_LAST(&lines[envelope.is_send], message_list)) == NULL;
}

bool line_is_clear_for(envelope_t envelope)
{
    if (lengths[envelope.is_send] == 0) {
        return true;
    }
    GUARDED;
    return is_clear_for(envelope);
}

static void enter(message_t *message)
{
    TAILQ_INSERT_TAIL(&lines[message_is_send(message)], message, line.link);
    LIST_INIT(&message->line.followers);
    lengths[message_is_send(message)]++;
    message->line.is_in = true;
}

void line_enter(message_t *message)
{
    GUARDED;
    enter(message);
}

bool line_stop_following(message_t *message)
{
    bool was_following = message->line.is_following;
    if (was_following) {
        LIST_REMOVE(message, line.following);
        message->line.is_following = false;
    }
    return was_following;
}

static void leave(message_t *message, struct ready_list *ready)
{
    GUARDED;
    TAILQ_REMOVE(&lines[message_is_send(message)], message, line.link);
    lengths[message_is_send(message)]--;
    message->line.is_in = false;
    for (message_t *follower = NULL; (follower = LIST_FIRST(&message->line.followers)) != NULL;) {
        line_stop_following(follower);
        LIST_INSERT_HEAD(ready, follower, line.following);
    }
}

/* A cancelled receive never reaches the PML, so it need not wait. */
static bool has_to_follow(message_t *message)
{
    GUARDED;
    message_t *leader =
        find_leader(message->call.envelope, TAILQ_PREV(message, message_list, line.link));
    message->line.is_following = leader != NULL && !message->cancelled;
    if (message->line.is_following) {
        LIST_INSERT_HEAD(&leader->line.followers, message, line.following);
    }
    return message->line.is_following;
}

/* A receive that has been posted may be getting another part from the background thread. */
static void end_part_of_line(message_t *message)
{
    bool has_mutex = guard_enter();
    bool is_last = count_add(&message->parts, -1) == 0;
    guard_leave(&has_mutex);
    if (is_last) {
        message_end(message);
    }
}

static void post_all(struct ready_list *ready)
{
    for (message_t *message = NULL; (message = LIST_FIRST(ready)) != NULL;) {
        LIST_REMOVE(message, line.following);
        if (has_to_follow(message)) {
            continue;
        }
        count_add(&message->parts, 1); /* or it could end, and start again, before it has left */
        if (message->line.post(message)) {
            leave(message, ready);
        }
        end_part_of_line(message);
    }
}

void line_ready(message_t *message)
{
    struct ready_list ready = LIST_HEAD_INITIALIZER(ready);
    if (message->line.is_in) {
        LIST_INSERT_HEAD(&ready, message, line.following);
        post_all(&ready);
    } else {
        message->line.post(message);
    }
}

void line_pass(message_t *message)
{
    if (opal_using_threads() || lengths[message_is_send(message)] > 0) {
        line_enter(message);
        line_ready(message);
    } else if (!message->line.post(message)) {
        line_enter(message);
    }
}

bool line_try_enter(message_t *probe)
{
    GUARDED;
    bool is_clear = is_clear_for(probe->call.envelope);
    if (is_clear) {
        enter(probe);
    }
    return is_clear;
}

void line_leave(message_t *probe)
{
    struct ready_list ready = LIST_HEAD_INITIALIZER(ready);
    leave(probe, &ready);
    post_all(&ready);
}

bool line_has_sends(void)
{
    return lengths[true] > 0;
}

void line_stop(void)
{
    for (int is_send = 0; is_send < 2; is_send++) {
        TAILQ_INIT(&lines[is_send]);
        lengths[is_send] = 0;
    }
}
