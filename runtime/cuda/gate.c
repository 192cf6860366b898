#include "runtime/cuda/gate.h"

#include "runtime/util/clock.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    POLL_US = 20,
    THREAD_NAME_BYTES = 16
};

static const uint64_t longest_closure = 2 * SECOND;

static _Atomic uint64_t closed_until; /* or 0 */
static _Atomic uint64_t admits_own_until;
static atomic_int threads_inside;

static _Thread_local struct {
    int entries, closures;
    uint64_t closed_until;
    bool knows_name, is_ours;
} own;

bool gate_thread_is_ours(void)
{
    if (!own.knows_name) {
        char name[THREAD_NAME_BYTES] = "";
        prctl(PR_GET_NAME, name);
        own.is_ours = gettid() != getpid() && strcmp(name, ONC_THREAD_NAME) == 0;
        own.knows_name = true;
    }
    return own.is_ours;
}

static bool is_closed_to_this_thread(void)
{
    uint64_t until = closed_until;
    return until != 0 && own.closures == 0 && clock_now() < until &&
           !(admits_own_until == until && gate_thread_is_ours());
}

/* Each side writes its word and then reads the other's, so at least one sees the other. */
void gate_enter(void)
{
    if (own.entries++ > 0) {
        return;
    }
    for (threads_inside++; is_closed_to_this_thread(); threads_inside++) {
        threads_inside--;
        while (is_closed_to_this_thread()) {
            usleep(POLL_US);
        }
    }
}

bool gate_is_entered(void)
{
    return own.entries > 0;
}

void gate_leave(void)
{
    if (--own.entries == 0) {
        threads_inside--;
    }
}

static bool try_to_close(void)
{
    uint64_t until = closed_until;
    uint64_t now = clock_now();
    own.closed_until = now + longest_closure;
    return until <= now && atomic_compare_exchange_strong(&closed_until, &until, own.closed_until);
}

void gate_close(void)
{
    if (own.closures++ == 0) {
        while (!try_to_close()) {
            usleep(POLL_US);
        }
    }
}

void gate_open(void)
{
    if (--own.closures == 0) {
        atomic_compare_exchange_strong(&closed_until, &own.closed_until, 0);
    }
}

bool gate_is_clear(void)
{
    return threads_inside == (own.entries > 0 ? 1 : 0) && closed_until == own.closed_until &&
           clock_now() < own.closed_until;
}

void gate_admit_own_threads(void)
{
    admits_own_until = own.closed_until;
}
