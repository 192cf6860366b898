/* Reports the collectives to the runtime's counters, logs and record files. */
#ifndef ONC_COLLECTIVES_CALL_OBSERVING_H
#define ONC_COLLECTIVES_CALL_OBSERVING_H

#include "collectives/call/vocabulary.h"
#include "runtime/observe/observer.h"

extern onc_observer_t coll_observer;

/* While this is false, callers skip onc_observer_begin and onc_observer_end. */
#define observing onc_observer_active(&coll_observer)

/* Each does what the onc_observer_ function of the same ending does. */
void observe_register(const void *component);
void observe_start(void);
void observe_stop(void);

#endif
