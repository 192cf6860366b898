/*
 * Collectives on overlapping sets of three ranks start in any order on each. One may launch
 * only while it holds the launch lock on all its ranks, which gives one launch order, and all end.
 *
 * REQUESTS has one on each pair of ranks. BLOCKING has a blocking call and a request on all three.
 * With THREADS besides, the request may start during the blocking call, and rank 1 joins that only
 * after the request has ended. With ASSERTED, the blocking call has no agreement.
 */
#define RANKS 3
#define NOBODY 3

#ifdef BLOCKING
#define COLLECTIVES 2
#define IS_BLOCKING (c == 0)
#define HAS_RANK(rank) true
#define SIZE 3
#else
#define COLLECTIVES 3
#define IS_BLOCKING false
#define HAS_RANK(rank) (rank != c)
#define SIZE 2
#endif

typedef process_t {
    byte holder = NOBODY;
    byte unstarted = 2; /* at 0 nobody reads the clock, so it is cleared to keep the search small */
    byte logical_time, under_way;
    bool in_use, in_blocking_call, reserved, request_ended;
    bool queued[COLLECTIVES];
    byte age[COLLECTIVES]
};

/* An agreement, by any means. A rank may be one ahead of another, hence two of them by turns. */
typedef agreement_t { byte arrived, departed, age; bool no_lock, gives_up };

process_t process[RANKS];
agreement_t agreements[2 * COLLECTIVES];
byte launched[COLLECTIVES];

#define OWN process[r]
#define AGREEMENT agreements[2 * c + parity]
#define HELD (OWN.holder == c)
#define HELD_ON(rank) (!HAS_RANK(rank) || process[rank].holder == c)
#define IS_OLDER(other) \
    (OWN.queued[other] && (OWN.age[other] < age || OWN.age[other] == age && other < c))

#ifdef FAULT_NO_AGE
#define IS_OLDEST true
#else
#define IS_OLDEST (!IS_OLDER(0) && !IS_OLDER(1) && !IS_OLDER(COLLECTIVES - 1))
#endif

inline launch_lock_request() {
    OWN.queued[c] = true;
    OWN.age[c] = age;
    OWN.logical_time = (OWN.unstarted > 0 && OWN.logical_time <= age -> age + 1 : OWN.logical_time);
    OWN.holder = (OWN.holder == NOBODY && IS_OLDEST -> c : OWN.holder)
}

inline launch_lock_yield() {
    if
    :: HELD -> OWN.holder = NOBODY; OWN.in_use = false; OWN.reserved = false
    :: else
    fi
}

inline propose() {
    AGREEMENT.age = (AGREEMENT.age < age -> age : AGREEMENT.age);
#ifndef FAULT_SILENT_WITHOUT_LOCK
    AGREEMENT.no_lock = AGREEMENT.no_lock || !HELD;
#endif
    AGREEMENT.arrived++
}

inline take_result() {
    age = AGREEMENT.age;
    no_lock = AGREEMENT.no_lock;
    staged = AGREEMENT.gives_up;
    AGREEMENT.departed++;
    if
    :: AGREEMENT.departed == SIZE ->
        AGREEMENT.arrived = 0; AGREEMENT.departed = 0; AGREEMENT.age = 0; AGREEMENT.no_lock = false;
        AGREEMENT.gives_up = false
    :: else
    fi;
    parity = !parity
}

inline follow_lock() {
    if
    :: no_lock ->
#ifdef FAULT_NO_YIELD
        skip
#else
        launch_lock_yield()
#endif
    :: else -> OWN.in_use = true
    fi
}

/* Collective c on rank r. Each is a process of its own, as if it had a thread. */
proctype operation(byte c, r)
{
    byte age;
    bool parity, no_lock, staged;

OP_AGREE:
    atomic {
#ifdef THREADS
        !IS_BLOCKING || r != 1 || OWN.request_ended;
#else
        !OWN.in_blocking_call;
#endif
#ifdef ASSERTED
        if
        :: IS_BLOCKING ->
            OWN.in_blocking_call = true; OWN.under_way++; OWN.unstarted--; launch_lock_request();
            goto OP_TRUST
        :: else
        fi;
#endif
        age = OWN.logical_time;
        if
        :: IS_BLOCKING && OWN.under_way == 0 -> launch_lock_request(); OWN.reserved = HELD
        :: else
        fi;
        OWN.in_blocking_call = OWN.in_blocking_call || IS_BLOCKING;
        OWN.under_way++;
        OWN.unstarted--;
        OWN.logical_time = (OWN.unstarted > 0 -> OWN.logical_time : 0);
        propose()
    };

OP_AGREE_ON_LOCK:
    atomic {
        AGREEMENT.arrived == SIZE;
        d_step { take_result(); follow_lock() };
        if
        :: staged -> age = 0; parity = false; launched[c] = SIZE; goto OP_FINISH
        :: !no_lock -> age = 0; parity = false; goto OP_RUN
        :: else -> no_lock = false
        fi
    };

OP_LOCK:
    atomic {
        launch_lock_request();
        if
        :: !HELD && OWN.in_use -> !OWN.in_use; launch_lock_request()
        :: else
        fi;
#if defined(THREADS) && !defined(FAULT_NEVER_GIVES_UP)
        AGREEMENT.gives_up = AGREEMENT.gives_up || !HELD && OWN.reserved && !OWN.in_use;
#endif
        propose()
    };
    goto OP_AGREE_ON_LOCK;

#ifdef ASSERTED
OP_TRUST: /* It launches with its own lock alone, so no other collective may have begun to. */
    atomic {
        HELD || OWN.holder == NOBODY;
        launch_lock_request();
        OWN.reserved = true;
#ifdef FAULT_USES_LOCK
        OWN.in_use = true;
#endif
        assert(HELD && launched[1] % SIZE == 0);
        launched[c]++
    };
    goto OP_FINISH;
#endif

OP_RUN:
    atomic { assert(HELD_ON(0) && HELD_ON(1) && HELD_ON(2)); launched[c]++ };

OP_FINISH: /* once all have launched */
    atomic {
        launched[c] == SIZE;
        launch_lock_yield();
        OWN.queued[c] = false; OWN.age[c] = 0; OWN.under_way--;
        OWN.in_blocking_call = OWN.in_blocking_call && !IS_BLOCKING;
#ifdef THREADS
        OWN.request_ended = OWN.request_ended || !IS_BLOCKING
#endif
    }
}

init
{
    byte c, r;
    atomic {
        for (c : 0 .. COLLECTIVES - 1) {
            for (r : 0 .. RANKS - 1) {
                if
                :: HAS_RANK(r) -> run operation(c, r)
                :: else
                fi
            }
        }
    }
}
