/*
 * The ranks of a node make calls, each with host or device buffers, until all have device buffers
 * in one. Each must find out whether they do, although a rank with host buffers never waits, and
 * may be calls ahead or have given its tally to another communicator.
 */
#define CALLS 2
#define ON_HOST 3
#define START(call) ((call) * (ON_HOST + 1))

#define self _pid
#define source ((self + (1 << round)) % RANKS)

typedef tally_t { byte serial = 1; byte count };

tally_t tally[RANKS];
bool introduced[RANKS];
byte on_device[CALLS + 1]; /* the model's own: how many ranks have answered so */
bool on_host[CALLS + 1];
byte gone_below[CALLS + 1], agreeing;

#ifdef FAULT_LATER_CALL_IS_DEVICE
#define KNOWS_OF_HOST (serial != 1 || counted == START(call) + ON_HOST)
#else
#define KNOWS_OF_HOST (serial != 1 || counted >= START(call) + ON_HOST)
#endif

#ifdef FAULT_IGNORES_ROUND
#define AWAITED START(call)
#else
#define AWAITED (START(call) + round)
#endif

/* It waits for a change, where the code polls. The two words are read at different times. */
inline hear() {
    introduced[source] && (tally[source].serial != 1 || tally[source].count >= AWAITED);
#ifdef FAULT_SERIAL_FIRST
    serial = tally[source].serial;
    counted = tally[source].count
#else
    counted = tally[source].count;
    serial = tally[source].serial
#endif
}

active [RANKS] proctype rank() {
    byte call, round, counted, serial;
next_call:
    if
    :: d_step { call < CALLS -> call++; round = 0; introduced[self] = true }
    :: else -> goto roll_close
    fi;
    if
    :: d_step { on_host[call] = true; tally[self].count = START(call) + ON_HOST };
       goto below
    :: d_step { on_device[call]++; tally[self].count = START(call) }
    fi;
    do
    :: (1 << round) < RANKS ->
       hear();
       if
       :: d_step {
              KNOWS_OF_HOST -> assert(on_host[call]);
#ifndef FAULT_KEEPS_NEWS
              tally[self].count = START(call) + ON_HOST;
#endif
              counted = 0; serial = 0
          };
          goto below
       :: d_step {
              !KNOWS_OF_HOST && counted >= AWAITED -> round++;
              tally[self].count = START(call) + round; counted = 0; serial = 0
          }
       :: else
       fi
    :: else -> break
    od;
    atomic { assert(on_device[call] == RANKS); agreeing++ };
    agreeing == RANKS;
    goto roll_close;
below:
    /* Open MPI's modules may wait for all ranks, or for none. */
    if
    :: gone_below[call]++; gone_below[call] == RANKS
    :: gone_below[call]++
    fi;
    goto next_call;
roll_close:
    tally[self].serial = 0;
    /* Another communicator takes the tally, and gets as far as its last round. */
    tally[self].serial = 2;
    tally[self].count = START(CALLS) + ON_HOST - 1
}
