/*
 * Three ranks make a few calls on one channel, each with host or device buffers. All must take the
 * same route in every call, take nothing that was meant for another call, and reach the end.
 *
 * MESSAGES and MAILBOXES put ranks 0 and 1 on one GPU and rank 2 on another; LEADER puts all on one.
 */
#define RANKS 3
#ifndef CALLS
#define CALLS 4
#endif
#define IS_PROBE(number) (number != 3)

#ifdef LEADER
#define MEMBERS 3
#else
#define MEMBERS 2
#endif

#define PROPOSAL_DEVICE 1
#define PROPOSAL_HOST 2
#define PROPOSAL_MOVED 4
#define PROPOSAL_SCRATCH 8
#define WIRE_UP_RECORD 16

mtype = { ROUTE_STAGED, ROUTE_GPU, REPLY_DECLINED, REPLY_HAND_OVER };

/* Every field named `call` is the model's own, to catch a mix-up. The code has no such field. */
typedef entry_t { byte round, proposal, call };
typedef mailbox_t { entry_t entries[2]; byte skipped };
typedef slot_t { byte arrival, proposal, call, ready_step, reply_step, successor, all, flag_step;
                 mtype reply };

mailbox_t mailbox[RANKS];
slot_t slot[RANKS];
chan link[2 * RANKS] = [2 * CALLS] of { byte, byte }; /* call and flags */
byte detached[2 * RANKS];                               /* receives whose message is thrown away */

mtype route[CALLS + 1];
byte routed[CALLS + 1];

#define self _pid
#define TO(distance) (2 * ((self + RANKS - distance) % RANKS) + distance - 1)
#define FROM(distance) (2 * self + distance - 1)
#define IS_MEMBER (wired_up && self < MEMBERS)
#define AGREES_IN_MEMORY (leader_decides || shm_open)
#define ALL_MEMBERS(test) (test(0) && test(1) && (MEMBERS == 2 || test(2)))
#define HAS_ARRIVED(member) (slot[member].arrival >= 2 * step)
#define IS_READY(member) (slot[member].ready_step == step)
#define HAS_POSTED(member) (slot[member].arrival == 2 * step && slot[member].call == number)
#define HOLDS_ROUND(rank, entry) (mailbox[rank].entries[entry].round == rounds)

#ifdef FAULT_ROUND_PARITY
#define NEXT_ENTRY (rounds % 2)
#else
#define NEXT_ENTRY posts
#endif

/* The rest of a call's record is cleared once all have compared, which keeps the search small. */
inline take_route(taken) {
    assert(routed[number] == 0 || route[number] == taken);
    route[number] = taken;
    routed[number]++;
    if
    :: routed[number] == RANKS -> route[number] = 0
    :: else
    fi;
    own = 0; all = 0; deciding = false; handed_over = false
}

inline send(to, flags) {
    if
    :: detached[to] > 0 -> detached[to]--
    :: else -> link[to]!number, flags
    fi
}

inline detached_receive(from) {
    if
    :: len(link[from]) > 0 -> link[from]?_, _
    :: else -> detached[from]++
    fi
}

inline exchange_round(distance) {
    d_step { send(TO(distance), all) };
    d_step {
        link[FROM(distance)]?i, seen;
        assert(i == number && (seen & WIRE_UP_RECORD) == (all & WIRE_UP_RECORD));
        all = all | seen; i = 0; seen = 0
    }
}

inline exchange() { exchange_round(1); exchange_round(2) }

inline exchange_tell() {
    send(TO(1), PROPOSAL_HOST);
    send(TO(2), PROPOSAL_HOST);
#ifndef FAULT_NO_STRAY_RECEIVE
    detached_receive(FROM(1));
    detached_receive(FROM(2))
#endif
}

/* proposal_of: the rank's two words and its proposal are read at different times. */
inline hear(rank) {
    d_step {
        HOLDS_ROUND(rank, 0) || HOLDS_ROUND(rank, 1) || mailbox[rank].skipped >= rounds;
        seen = (mailbox[rank].skipped >= rounds)
    };
    d_step {
        i = (HOLDS_ROUND(rank, 0) -> 0 : (HOLDS_ROUND(rank, 1) -> 1 : 2));
        assert(i < 2 || seen);
        seen = 0
    };
    d_step {
        if
        :: i < 2 ->
            assert(mailbox[rank].entries[i].call == number && HOLDS_ROUND(rank, i));
            all = all | mailbox[rank].entries[i].proposal
        :: else -> all = all | PROPOSAL_HOST
        fi;
        i = 0
    }
}

/* Merges `all` with that of the other ranks. */
inline agree() {
    if
    :: shm_open ->
        d_step {
            posts = 1 - posts;
            rounds++;
            mailbox[self].entries[NEXT_ENTRY].proposal = all;
            mailbox[self].entries[NEXT_ENTRY].call = number;
            mailbox[self].entries[NEXT_ENTRY].round = rounds
        };
        hear((self + 1) % RANKS);
        hear((self + 2) % RANKS)
    :: else -> exchange()
    fi
}

inline stay_away() {
    if
    :: IS_MEMBER -> step++; slot[self].arrival = 2 * step + 1
    :: else
    fi;
    if
    :: !leader_decides && shm_open -> rounds++; mailbox[self].skipped = rounds
    :: else
    fi
}

inline tell_of_host_buffers() {
    stay_away();
    if
    :: !AGREES_IN_MEMORY -> exchange_tell()
    :: else
    fi
}

inline control_collect() {
    d_step {
        ALL_MEMBERS(HAS_ARRIVED);
        for (i : 0 .. MEMBERS - 1) {
            if
            :: slot[i].arrival == 2 * step ->
                assert(slot[i].call == number);
                all = all | slot[i].proposal
            :: else -> all = all | PROPOSAL_HOST
            fi
        };
        i = 0
    }
}

/* The kernel uses the buffers that all members have posted, and then sets the flag. */
inline launch() {
    d_step { assert(ALL_MEMBERS(HAS_POSTED)); slot[self].flag_step = step }
}

active [RANKS] proctype rank()
{
    byte number, own, all, step, rounds, leader, i, seen;
    bool probes_active, wired_up, leader_decides, shm_open, posts;
    bool deciding; /* start.leader_decides */
    bool handed_over, just_wired_up;

OP_ADMIT:
    if
    :: number == CALLS -> goto done
    /* A d_step that blocks midway is an error, so these two show that a host rank never waits. */
    :: d_step {
           number < CALLS && !probes_active && !IS_PROBE(number + 1);
           number++; stay_away(); take_route(ROUTE_STAGED)
       };
       goto OP_ADMIT
    :: d_step {
           number < CALLS && (probes_active || IS_PROBE(number + 1));
           number++; tell_of_host_buffers(); take_route(ROUTE_STAGED)
       };
       goto OP_ADMIT
    :: d_step {
           number < CALLS && (probes_active || IS_PROBE(number + 1));
           number++; deciding = leader_decides; own = PROPOSAL_DEVICE
       }
#ifdef LEADER
    :: d_step {
           number < CALLS && leader_decides && self == 1;
           number++; deciding = true; own = PROPOSAL_DEVICE | PROPOSAL_SCRATCH
       }
#endif
    fi;

OP_PROPOSE:
    atomic {
        all = own | (wired_up -> 0 : PROPOSAL_MOVED);
        if
        :: IS_MEMBER ->
            step++;
            slot[self].proposal = own; slot[self].call = number; slot[self].arrival = 2 * step
        :: else
        fi
    };
    if
    :: deciding -> goto SHARED_REPORT_READY
    /* SHARED_MAP or NCCL_MAP. What a leader learns here stays out of its proposal. */
    :: !deciding && IS_MEMBER && leader == self -> ALL_MEMBERS(HAS_ARRIVED)
    :: else
    fi;

OP_AGREE:
    agree();
    d_step {
#ifdef LEADER
        leader_decides = leader_decides || just_wired_up;
#endif
#ifdef MAILBOXES
        shm_open = shm_open || just_wired_up;
#endif
        just_wired_up = false
    };

OP_DECIDE:
#ifdef FAULT_ACTIVE_BESIDE_HOST
    probes_active = true;
#else
    probes_active = probes_active || (all & PROPOSAL_HOST) == 0;
#endif
    if
    :: all & PROPOSAL_HOST -> d_step { take_route(ROUTE_STAGED) }; goto OP_ADMIT
    :: (all & (PROPOSAL_HOST | PROPOSAL_MOVED)) == PROPOSAL_MOVED -> goto OP_WIRE_UP
    :: (all & (PROPOSAL_HOST | PROPOSAL_MOVED)) == 0 && deciding -> /* OP_RESTART */
        deciding = false; goto OP_PROPOSE
    :: else
    fi;

OP_RUN:
    if
    :: IS_MEMBER && leader == self -> launch()
#ifdef LEADER
    :: else -> slot[leader].flag_step == step /* SHARED_AWAIT_LEADER */
    fi;
#else
    :: else
    fi;
    all = 0; agree(); /* NCCL_CONFIRM */
#endif
    goto OP_FINISH;

OP_WIRE_UP:
    all = WIRE_UP_RECORD;
    exchange();
    d_step { wired_up = true; just_wired_up = true };
    goto OP_PROPOSE;

SHARED_REPORT_READY:
    slot[self].ready_step = step;
    if
    :: leader != self -> goto SHARED_FOLLOW
    :: else
    fi;

SHARED_LEAD:
    control_collect();
    if
    :: all & (PROPOSAL_HOST | PROPOSAL_SCRATCH) -> /* SHARED_DECLINE */
        d_step { slot[self].all = all; slot[self].reply = REPLY_DECLINED; slot[self].reply_step = step };
        goto OP_DECIDE
    :: else
    fi;

SHARED_AWAIT_READY:
    ALL_MEMBERS(IS_READY);
    /* A successor reads the same times as the old leader did, and so chooses itself. */
    if
    :: launch(); goto OP_FINISH
    :: atomic {
           !handed_over;
           if
           :: leader = (self + 1) % RANKS
           :: leader = (self + 2) % RANKS
           fi;
           slot[self].successor = leader; slot[self].reply = REPLY_HAND_OVER;
           slot[self].reply_step = step
       }
    fi;

SHARED_FOLLOW: /* control_poll_leader, once it has something to find */
    atomic {
        slot[leader].arrival > 2 * step || slot[leader].reply_step == step ||
            slot[leader].flag_step == step;
        seen = (slot[leader].arrival > 2 * step)
    };
    atomic {
        if
#ifdef FAULT_MOVED_ON_FIRST
        :: seen -> seen = 0; all = all | PROPOSAL_HOST; goto OP_DECIDE
#endif
        :: slot[leader].reply_step == step && slot[leader].reply == REPLY_HAND_OVER ->
            seen = 0; leader = slot[leader].successor;
            if
            :: leader == self -> handed_over = true; goto SHARED_LEAD
            :: else -> goto SHARED_FOLLOW
            fi
        :: slot[leader].reply_step == step && slot[leader].reply == REPLY_DECLINED ->
            seen = 0; all = slot[leader].all; goto OP_DECIDE
        :: else
        fi
    };
    atomic {
        if
        :: slot[leader].flag_step == step -> seen = 0
        :: else -> assert(seen); seen = 0; all = all | PROPOSAL_HOST; goto OP_DECIDE
        fi
    };

OP_FINISH:
    atomic { take_route(ROUTE_GPU) };
    goto OP_ADMIT;

done: /* Nothing may be left over for MPI_Finalize. */
    routed[CALLS] == RANKS;
    assert(len(link[FROM(1)]) + len(link[FROM(2)]) + detached[FROM(1)] + detached[FROM(2)] == 0)
}
