/*
 * Freeing a stream communicator: collectives/ordered/{setup,await,watchdog}.c.
 *
 * Each rank may have queued one kernel, which writes into all inboxes and waits for the others'.
 * It then agrees, waits for its GPU, agrees again, and frees its inbox if both agreements ended.
 * Any rank may stay away from MPI_Comm_free, and a time limit may pass at any moment.
 */
#define RANKS 3
#define ALL ((1 << RANKS) - 1)

byte running;           /* a bit for each rank's kernel */
byte posted[2];         /* a bit for each rank that has joined that agreement */
bool notice;            /* some rank has announced a failure */
bool freed;             /* some inbox is gone */

inline await_step(round) {
    if
    :: channel_failed
    :: else ->
        posted[round] = posted[round] | 1 << _pid;
        if
        :: posted[round] == ALL
        :: notice -> channel_failed = true
#ifndef FAULT_NO_TIME_LIMIT
        :: notice = true; channel_failed = true
#endif
        fi
    fi
}

active [RANKS] proctype rank() {
    bool channel_failed;
    if
    :: running = running | 1 << _pid
    :: skip
    fi;
    if
    :: goto end_away
    :: skip
    fi;
    await_step(0);
    /* cuCtxSynchronize. A kernel whose peers never launch is ended by the watchdog. */
    if
    :: running & 1 << _pid -> atomic { assert(!freed); running = running & ~(1 << _pid) }
    :: else
    fi;
#ifndef FAULT_ONE_AGREEMENT
    await_step(1);
#endif
#ifdef FAULT_FREES_ANYWAY
    freed = true;
#else
    freed = freed || !channel_failed;
#endif
end_away:
    skip
}
