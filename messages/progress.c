/*
 * Advances messages: within MPI calls, and otherwise on the background thread, which does all that
 * needs no call of the PML. That thread looks now and then. A neighbour that waits for a rank which
 * is outside MPI rings its bell, and it then looks at once.
 */
#include "messages/direct.h"

#include "compat/lifetime.h"
#include "messages/foresight.h"
#include "messages/line.h"
#include "messages/marks.h"
#include "messages/pairing.h"
#include "messages/passage.h"
#include "runtime/progress/background.h"
#include "runtime/util/clock.h"

#include <sys/param.h>

enum {
    /* The background thread keeps looking for this long, since waking it costs a system call. */
    BACKGROUND_LOOKS = 100,
    LONE_EXCHANGE = 2,      /* one send and one receive */
    CALLS_PER_PRESENCE = 8, /* reading the clock takes a tenth of a call */
    /* Copying this much takes longer than a further launch, or than waking that thread. */
    WORTH_STARTING_BYTES = 9 << 20,
    /* The neighbours then hear of it in time for their own first launch. */
    BYTES_BEFORE_ASKING = 6 << 20
};

/* A rank whose last poll is this old is taken to be outside MPI. */
static const uint64_t absence = 40 * MICROSECOND;
static const uint64_t longest_pause = MILLISECOND;
/* For the query of the default stream, and for neighbours that are slightly behind. */
static const uint64_t head_start = 12 * MICROSECOND;

static int poll_in_call(void);
static uint64_t look(void);

onc_poller_t messages_poller = {.poll = poll_in_call};
burst_t burst;

static onc_chore_t chore = {.run = look};
static atomic_int looks_left;
static _Atomic uint64_t pause_time;
static atomic_bool is_hurried, has_begun;

/* Under the lock. */
static uint64_t steps, next_ringing;

static void show_presence(uint64_t now)
{
    segment_t *own = neighbours_own_segment();
    if (own != NULL) {
        atomic_store_explicit(&own->messages_polled_at, now, memory_order_relaxed);
    }
}

void progress_show_presence(void)
{
    show_presence(clock_now());
}

/* The program may have freed the requests of its last sends. */
static void flush_sends(void)
{
    while ((line_has_sends() || sends_are_open()) && !onc_driver_forbidden()) {
        opal_progress();
    }
}

void progress_enter(message_t *message)
{
    if (!has_begun && !atomic_exchange(&has_begun, true)) {
        compat_at_finalize(flush_sends);
        neighbours_tell_of_device_messages(message->gpu);
    }
    bool is_expected = !message_is_send(message) && message->neighbour != NULL;
    message_needs_polls(message);
    GUARDED;
    if (burst.calls == 0) {
        burst = (burst_t){.number = burst.number + 1};
    }
    if (burst.calls % CALLS_PER_PRESENCE == 0) {
        show_presence(clock_now());
    }
    if (is_expected) {
        message->direct.burst = burst.number;
        burst.expected++;
        burst.has_receives = true;
        neighbour_activate(message->neighbour);
    }
    mark_take(message, message_is_send(message) && burst.calls == 0 &&
                           (message->neighbour != NULL || passage_may_be_on_device()));
    burst.calls++;
}

void progress_watch(void)
{
    segment_t *own = neighbours_own_segment();
    if (own == NULL || burst.is_watched) {
        return;
    }
    burst.is_watched = true;
    if (atomic_load_explicit(&own->messages_polled_at, memory_order_relaxed) == 0) {
        show_presence(clock_now());
    }
    atomic_store_explicit(&looks_left, BACKGROUND_LOOKS, memory_order_relaxed);
    onc_chore_wake(&chore);
}

static bool has_just_sent(size_t total, size_t bytes)
{
    return burst.sent_bytes >= total && burst.sent_bytes - bytes < total &&
           !neighbours_take_turns();
}

/*
 * A halo of short messages leaves all to its first poll. A lone send does not, and a long burst
 * starts its first copies while the rest is being posted. True if some may be ready to start.
 */
static bool hasten_send(message_t *message, size_t bytes)
{
    burst.sent_bytes += bytes;
    if (burst.calls == LONE_EXCHANGE || has_just_sent(BYTES_BEFORE_ASKING, bytes)) {
        mark_ask(message);
    }
    bool starts = has_just_sent(WORTH_STARTING_BYTES, bytes);
    if (starts) {
        pairing_predict(false);
        receives_advance(0);
    }
    return starts || burst.calls <= LONE_EXCHANGE;
}

static bool leave_call(message_t *message, size_t bytes)
{
    GUARDED;
    progress_watch();
    return message_is_send(message) && hasten_send(message, bytes);
}

void progress_leave(message_t *message)
{
    size_t bytes = block_bytes(message->call.block);
    segment_t *own = neighbours_own_segment();
    if (leave_call(message, bytes)) {
        onc_transfers_poll();
    }
    if (bytes >= WORTH_STARTING_BYTES && own != NULL && !atomic_exchange(&is_hurried, true)) {
        sem_post(&own->wake_background);
    }
}

void progress_note(neighbour_t *awaited)
{
    steps++;
    if (awaited != NULL && !awaited->is_self) {
        awaited->needs_bell = true;
    }
}

/* True if some neighbour is in MPI now, but may leave without having done its part. */
static bool ring_for_absent(uint64_t now)
{
    bool is_left = false;
    for (neighbour_t *neighbour = neighbours_active(); neighbour != NULL;
         neighbour = neighbour->next_active) {
        const peer_t *peer =
            neighbour->needs_bell && neighbour->awaited > 0 ? neighbour_segment(neighbour) : NULL;
        uint64_t polled_at = peer != NULL ? peer->segment->messages_polled_at : 0;
        neighbour->needs_bell = polled_at != 0 && polled_at + absence > now;
        if (polled_at != 0 && !neighbour->needs_bell) {
            sem_post(&peer->segment->wake_background);
        }
        is_left |= neighbour->needs_bell;
    }
    return is_left;
}

static void take_copies(void)
{
    receives_take_copies();
    if (sends_have_copies()) {
        GUARDED;
        sends_take_copies();
    }
}

static void advance_in_call(uint64_t now)
{
    GUARDED;
    uint64_t before = steps;
    burst.calls = 0;
    burst.is_watched = false;
    marks_settle();
    sends_advance(now);
    pairing_advance();
    if (burst.expected > 0) {
        pairing_predict(false);
    }
    receives_advance(now);
    if (steps != before) {
        next_ringing = now + absence;
    } else if (now >= next_ringing) {
        next_ringing = now + absence;
        ring_for_absent(now);
    }
}

static bool expects_more(void)
{
    GUARDED;
    return burst.expected > 0;
}

void progress_within_node(void)
{
    uint64_t now = clock_now();
    show_presence(now);
    advance_in_call(now);
    onc_transfers_poll();
    take_copies();
}

static int poll_in_call(void)
{
    messages_check_watched();
    if (onc_driver_forbidden()) {
        return 0;
    }
    foresight_end_run();
    progress_within_node();
    int ended = messages_run_deferred();
    if (messages_poller.pending == 0) {
        show_presence(0);
    }
    return ended;
}

/*
 * Open MPI's loop serves the PML before us, and a halo's empty messages would delay its launch. So
 * this comes first, and they are matched while the kernel runs.
 */
void progress_before_waiting(void)
{
    foresight_end_run();
    if (messages_poller.pending <= LONE_EXCHANGE) {
        return;
    }
    uint64_t end = clock_now() + head_start;
    do {
        poll_in_call();
    } while (expects_more() && clock_now() < end);
}

typedef struct {
    uint64_t now;
    bool waits;     /* for a GPU, or for a neighbour to leave MPI */
    bool has_moved; /* some message has, since the last look */
} look_t;

static void advance_unattended(void *data)
{
    static uint64_t steps_seen;
    look_t *seen = data;
    burst.is_watched = false;
    seen->waits = marks_settle();
    sends_advance(0);
    pairing_predict(true);
    receives_advance(0);
    seen->waits |= onc_transfers_poll_unattended();
    take_copies();
    seen->waits |= ring_for_absent(seen->now);
    seen->has_moved |= steps != steps_seen;
    steps_seen = steps;
}

/* It looks again soon after anything has moved, and then ever less often. */
static uint64_t look(void)
{
    uint64_t polled_at = neighbours_own_segment()->messages_polled_at;
    look_t seen = {clock_now(), .waits = polled_at != 0,
                   .has_moved = atomic_exchange(&is_hurried, false)};
    if (polled_at != 0 && polled_at + absence <= seen.now) {
        guard_borrow(advance_unattended, &seen);
    }
    pause_time = seen.has_moved ? absence : MIN(longest_pause, MAX(absence, pause_time * 3 / 2));
    if (seen.has_moved || seen.waits) {
        looks_left = BACKGROUND_LOOKS;
    }
    return looks_left-- > 0 ? pause_time : ONC_UNTIL_WOKEN;
}

void progress_stop_messages(void)
{
    onc_chore_cancel(&chore);
    burst = (burst_t){0};
    has_begun = false;
}
