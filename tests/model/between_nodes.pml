/*
 * Two nodes that are wired up make Bcasts from rank 2. Ranks 0 and 1 are on one node, and the rest
 * on the other. Each has host or device buffers, and may give so much room for a small message that
 * it takes the call for a large one. All must take the same route, and reach the end.
 */
#ifndef RANKS
#define RANKS 3
#endif
#ifndef CALLS
#define CALLS 3
#endif
#define ROOT 2

#define PROPOSAL_DEVICE 1
#define PROPOSAL_HOST 2

mtype = { ROUTE_HOST, ROUTE_NCCL };

/* Every field named `call` is the model's own, to catch a mix-up. */
typedef entry_t { byte round, proposal, call };
typedef mailbox_t { entry_t entries[2]; entry_t verdict; byte skipped };

mailbox_t mailbox[RANKS];
chan link[2 * (CALLS + 1)] = [2] of { byte }; /* by tag, which is the call's, and by receiving node */

/* The model's own records. The last three have a bit for each call. */
mtype route[CALLS + 1];
bool chosen;
byte small_calls, root_has_launched, lower_messages[RANKS];

#define self _pid
#define BIT(n) (1 << (n))
#define NODE (self / 2)
#define FIRST (2 * NODE)
#define MATE (self ^ 1)
#define HAS_COMPANY (MATE < RANKS)
#define INCOMING link[2 * number + NODE]
#define OUTGOING link[2 * number + 1 - NODE]
#define HOLDS_ROUND(entry) (mailbox[MATE].entries[entry].round == rounds)
#define HAS_VERDICT (mailbox[FIRST].verdict.round == rounds)

#ifdef FAULT_NEVER_LEAVES
#define OTHERS_HAVE_GONE_ON false
#else
#define OTHERS_HAVE_GONE_ON (!agreed && lower_messages[self] != 0)
#endif

inline agreement_pass() { rounds++; mailbox[self].skipped = rounds }

inline test_node() {
    d_step {
        posts = 1 - posts;
        rounds++;
        mailbox[self].entries[posts].proposal = all;
        mailbox[self].entries[posts].call = number;
        mailbox[self].entries[posts].round = rounds
    };
    if
    :: HAS_COMPANY ->
        d_step {
            HOLDS_ROUND(0) || HOLDS_ROUND(1) || mailbox[MATE].skipped >= rounds;
            i = (HOLDS_ROUND(0) -> 0 : (HOLDS_ROUND(1) -> 1 : 2))
        };
        d_step {
            if
            :: i < 2 ->
                assert(mailbox[MATE].entries[i].call == number && HOLDS_ROUND(i));
                all = all | mailbox[MATE].entries[i].proposal
            :: else -> all = all | PROPOSAL_HOST
            fi;
            i = 0
        }
    :: else
    fi
}

/* The first rank may leave although its message is there, since that stands for one in flight. */
inline agree() {
    test_node();
    if
    :: self == FIRST && (all & PROPOSAL_HOST) -> OUTGOING!all
    :: self == FIRST && !(all & PROPOSAL_HOST) ->
        OUTGOING!all;
        if
        :: d_step { INCOMING?i; all = all | i; i = 0 }
        :: d_step { OTHERS_HAVE_GONE_ON; all = all | PROPOSAL_HOST }
        fi;
        d_step {
            mailbox[self].verdict.proposal = all;
            mailbox[self].verdict.call = number;
            mailbox[self].verdict.round = rounds
        }
    :: self != FIRST && !(all & PROPOSAL_HOST) ->
        if
        :: d_step {
               HAS_VERDICT;
               assert(mailbox[FIRST].verdict.call == number);
               all = mailbox[FIRST].verdict.proposal
           }
        :: d_step { !HAS_VERDICT && OTHERS_HAVE_GONE_ON; all = all | PROPOSAL_HOST }
        fi
    :: else
    fi
}

inline take_route(taken) {
    assert(route[number] == 0 || route[number] == taken);
    route[number] = taken;
    all = 0
}

active [RANKS] proctype rank()
{
    byte number, all, rounds, i;
    bool posts, agreed;

    atomic {
        if
        :: self == 0 ->
            select (small_calls : 0 .. BIT(CALLS) - 1); small_calls = 2 * small_calls; chosen = true
        :: else -> chosen
        fi
    };

OP_ADMIT:
    atomic {
        agreed = false;
        if
        :: number == CALLS -> goto done
        :: else -> number++
        fi;
        if
        :: small_calls & BIT(number) ->
#ifndef FAULT_SILENT_PASS
            agreement_pass();
#endif
            goto STAGED_START_LOWER
        :: !(small_calls & BIT(number)) || self != ROOT ->
            if
            :: all = PROPOSAL_DEVICE
            :: agreement_pass(); /* agreement_skip, with host buffers */
               if
               :: self == FIRST -> OUTGOING!PROPOSAL_HOST
               :: else
               fi;
               goto STAGED_START_LOWER
            fi
        fi
    };

OP_AGREE:
    agree();
    atomic {
        agreed = true;
        if
        :: all & PROPOSAL_HOST -> goto STAGED_START_LOWER
        :: else -> take_route(ROUTE_NCCL)
        fi;
        root_has_launched = root_has_launched | (self == ROOT -> BIT(number) : 0)
    };

NCCL_SOUND_OFF:
#ifndef FAULT_NO_SOUND_OFF
    agree();
    assert(all == 0);
#endif

NCCL_AWAIT_KERNELS: /* NCCL keeps the root's data, so its kernel ends at once. */
    root_has_launched & BIT(number);
    goto OP_ADMIT;

STAGED_START_LOWER: /* The root's messages are eager. */
    atomic { take_route(ROUTE_HOST) };
    if
    :: self == ROOT ->
        d_step {
            for (i : 0 .. RANKS - 1) {
                lower_messages[i] = lower_messages[i] | (i != ROOT -> BIT(number) : 0)
            };
            i = 0
        }
    :: else ->
        d_step {
            lower_messages[self] & BIT(number);
            lower_messages[self] = lower_messages[self] & ~BIT(number)
        }
    fi;
    goto OP_ADMIT;

done:
    skip
}
