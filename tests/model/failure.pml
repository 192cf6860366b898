/*
 * Three ranks with device buffers make two calls on a channel that is wired up. At any point a rank
 * may fail, time out or die, or its kernel may crash. No kernel may write to a rank that has
 * returned, no rank may return wrong data as a success, and all must reach the end.
 *
 * NCCL puts ranks 0 and 1 on one GPU and rank 2 on another; LEADER puts all on one. With FATAL
 * besides NCCL, an error ends the job some time later, and ranks neither confirm nor commit.
 */
#define RANKS 3
#define CALLS 2
#ifndef FAILURES
#define FAILURES 1
#endif

mtype = { REPLY_DECLINED, REPLY_HAND_OVER, IDLE, RUNNING, CRASHED };

typedef slot_t { byte arrival, reply_step, successor, claimed_step, flag_step; mtype reply;
                 bool abandoned };

slot_t slot[RANKS];
byte posted[RANKS];  /* the latest round of agreement that each rank has proposed in */
byte notices[RANKS]; /* a bit for each call of which a notice is on its way to this rank */
bool dead[RANKS];
mtype kernel[RANKS] = IDLE;
byte kernel_step[RANKS];

/* The model's own records. The last three have a bit for each call. */
byte failures;
byte in_call[RANKS];
bool wrong_data[RANKS];
byte nccl_launches[CALLS + 1];
bool nccl_aborted, job_ends;
bool excused; /* a rank waits for ever in the lower modules, and so will its peers' next call */
bool chosen; /* which calls are to be staged */
byte in_lower[RANKS], failed_calls, staged_calls;

#define self _pid
#define BIT(n) (1 << (n))
#define ULFM_ERROR (dead[0] || dead[1] || dead[2])
#define MAY_FAIL (failures < FAILURES)
#define ALL(test) (test(0) && test(1) && test(2))

#ifdef LEADER
#define SHARES_GPU(a, b) true
#else
#define SHARES_GPU(a, b) ((a == 2) == (b == 2))
#endif

/* Each call takes one step of the control block, so its number serves as the step. */
#define HAS_ARRIVED(m) (!SHARES_GPU(self, m) || slot[m].arrival >= number)
#define IS_LOYAL(m) (!SHARES_GPU(self, m) || !slot[m].abandoned)
#define CANNOT_WRITE(m) \
    (!SHARES_GPU(self, m) || slot[m].claimed_step != number || slot[m].flag_step == number || dead[m])
#define HAS_JOINED(m) (in_lower[m] & BIT(number))

inline hear_failure(call) {
    notices[self] = notices[self] & ~BIT(call);
    last_call = (last_call == 0 || call < last_call -> call : last_call)
}

/* A wait, with watchdog_check. That may strike even when the wait could have ended. */
inline await(condition, may_give_up) {
    do
    :: condition -> break
    :: atomic { may_give_up && MAY_FAIL -> failures++; goto OP_FAIL }
    :: kernel[self] == CRASHED -> goto OP_FAIL
    :: atomic { MAY_FAIL && !ULFM_ERROR -> failures++; goto killed }
    :: ULFM_ERROR -> goto OP_ABORT
    :: job_ends -> goto done
    :: atomic {
           notices[self] != 0;
           if
           :: notices[self] & BIT(1) -> hear_failure(1)
           :: notices[self] & BIT(2) -> hear_failure(2)
           fi;
           if
           :: last_call == number -> goto OP_ABORT
           :: last_call < number -> goto withdraw
           :: else
           fi
       }
    od
}

inline agree(may_give_up) {
    atomic { posted[self]++; agreeing = true };
    await(posted[(self + 1) % RANKS] >= posted[self], may_give_up);
    await(posted[(self + 2) % RANKS] >= posted[self], may_give_up);
    agreeing = false
}

/* A post in a mailbox is taken back; a message cannot be. */
inline agreement_cancel() {
    if
    :: agreeing -> posted[self]--
    :: true
    fi;
    agreeing = false
}

inline claim_and_launch() {
    slot[self].claimed_step = number;
#ifndef FAULT_CLAIM_IGNORES_ABANDON
    if
    :: !ALL(IS_LOYAL) -> slot[self].claimed_step = 0; await(false, true)
    :: else
    fi;
#endif
    await(true, true);
    atomic {
        kernel[self] = RUNNING; kernel_step[self] = number;
#ifdef NCCL
        nccl_launches[number]++
#endif
    };
    await(slot[self].flag_step == number, true)
}

active [RANKS] proctype rank()
{
    byte number, last_call, leader;
    bool agreeing, handed_over;
    bool unprotected; /* staged without a commit */

    atomic {
        if
        :: self == 0 -> select (staged_calls : 0 .. 3); staged_calls = 2 * staged_calls; chosen = true
        :: else -> chosen
        fi;
#ifdef NCCL
        leader = (self == 2 -> 2 : 0)
#endif
    };

OP_ADMIT:
    atomic {
        in_call[self] = 0; handed_over = false; unprotected = false;
        if
        :: number == CALLS -> goto done
        :: else -> number++
        fi;
        if
        :: last_call != 0 && last_call < number -> unprotected = true; goto STAGED_START_LOWER
        :: last_call == number -> goto OP_ABORT
        :: else
        fi
    };
    await(true, true);

OP_PROPOSE:
    atomic { in_call[self] = number; slot[self].arrival = number };

#ifdef LEADER
    if
    :: leader != self -> goto SHARED_FOLLOW
    :: else
    fi;

SHARED_LEAD:
    await(ALL(HAS_ARRIVED), true);
    if
    :: staged_calls & BIT(number) -> /* SHARED_DECLINE */
        await(ALL(IS_LOYAL) || last_call != 0, true);
        atomic { slot[self].reply = REPLY_DECLINED; slot[self].reply_step = number };
        goto OP_FALL_BACK
    :: !(staged_calls & BIT(number)) -> claim_and_launch(); goto OP_FINISH
    :: atomic { /* SHARED_AWAIT_READY */
           !(staged_calls & BIT(number)) && !handed_over;
           leader = (self + 1) % RANKS;
           slot[self].successor = leader; slot[self].reply = REPLY_HAND_OVER;
           slot[self].reply_step = number
       }
    fi;

SHARED_FOLLOW:
    await(slot[leader].reply_step == number || slot[leader].flag_step == number, true);
    atomic {
        if
        :: slot[leader].reply_step != number -> goto OP_FINISH
        :: slot[leader].reply_step == number && slot[leader].reply == REPLY_DECLINED ->
            goto OP_FALL_BACK
        :: else -> leader = slot[leader].successor; handed_over = true
        fi;
        if
        :: leader == self -> goto SHARED_LEAD
        :: else -> goto SHARED_FOLLOW
        fi
    };

OP_FALL_BACK:
    unprotected = true;
    goto STAGED_START_LOWER;
#else
NCCL_MAP:
    await(leader != self || ALL(HAS_ARRIVED), true);

OP_AGREE:
    agree(true);
    if
    :: staged_calls & BIT(number) -> goto STAGED_DOWNLOAD
    :: else
    fi;

NCCL_CLAIM:
    if
    :: leader == self -> claim_and_launch(); slot[self].claimed_step = 0
    :: else
    fi;

NCCL_CONFIRM:
#if defined(FATAL) || defined(FAULT_NO_CONFIRM)
    await(slot[leader].flag_step >= number, true);
#else
    agree(true);
#endif
    goto OP_FINISH;

STAGED_DOWNLOAD:
    await(true, true);

OP_COMMIT:
#ifdef FAULT_GIVE_UP_IN_COMMIT
    agree(true);
#elif !defined(FATAL) && !defined(FAULT_NO_COMMIT)
    agree(false);
#endif
    goto STAGED_START_LOWER;
#endif

withdraw:
#ifdef FAULT_NO_WITHDRAW
    goto OP_ABORT;
#endif
    atomic { agreement_cancel(); unprotected = true };

STAGED_START_LOWER:
    atomic { in_call[self] = 0; in_lower[self] = in_lower[self] | BIT(number) };
    if
    :: ALL(HAS_JOINED) || ULFM_ERROR -> goto OP_ADMIT
    /* The one endless wait that docs/reliability.md allows, for a rank that failed in this call. */
    :: timeout && unprotected && (failed_calls & BIT(number)) -> excused = true; goto done
    :: excused || job_ends -> goto done
    fi;

OP_FAIL:
    atomic {
        failed_calls = failed_calls | BIT(number);
#ifndef FAULT_NO_NOTICE
        notices[(self + 1) % RANKS] = notices[(self + 1) % RANKS] | BIT(number);
        notices[(self + 2) % RANKS] = notices[(self + 2) % RANKS] | BIT(number)
#endif
    };

OP_ABORT:
#ifdef FATAL
    atomic {
#ifdef FAULT_ABORTS_NCCL
        nccl_aborted = nccl_aborted || leader == self;
#endif
        job_ends = true; goto done
    };
#endif
    atomic {
        last_call = (last_call == 0 || number < last_call -> number : last_call);
        agreement_cancel();
        slot[self].abandoned = true;
#ifdef NCCL
        nccl_aborted = nccl_aborted || leader == self /* NCCL_CANCEL */
#endif
    };

QUIESCE:
    atomic { kernel[self] != RUNNING; kernel[self] = IDLE; slot[self].claimed_step = 0 };
#ifndef FAULT_NO_QUIESCE
    in_call[self] == 0 || ALL(CANNOT_WRITE);
#endif
    goto OP_ADMIT;

OP_FINISH:
    assert(!wrong_data[leader] || kernel_step[leader] != number);
    goto OP_ADMIT;

killed:
    atomic {
        dead[self] = true; kernel[self] = IDLE;
#ifdef FATAL
        job_ends = true
#endif
    };

done:
    skip
}

#define STILL_WAITS(m) (!SHARES_GPU(owner, m) || dead[m] || in_call[m] == kernel_step[owner])

/* An NCCL kernel ends when both leaders have launched, or with wrong data after an abort. */
inline run_kernel() {
    assert(ALL(STILL_WAITS));
#ifdef NCCL
    wrong_data[owner] = (nccl_launches[kernel_step[owner]] < 2);
#endif
    slot[owner].flag_step = kernel_step[owner];
    kernel[owner] = IDLE
}

/* The stream of one rank. */
active [RANKS] proctype stream()
{
    byte owner = _pid - RANKS;
end:
    do
#ifdef NCCL
    :: d_step {
           kernel[owner] == RUNNING && (nccl_launches[kernel_step[owner]] == 2 || nccl_aborted);
           run_kernel()
       }
#else
    :: d_step { kernel[owner] == RUNNING; run_kernel() }
#endif
    :: d_step { kernel[owner] == RUNNING && MAY_FAIL; failures++; kernel[owner] = CRASHED }
    od
}
