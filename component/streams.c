/*
 * Streams and events. pml/ob1 must be given some, but it copies on them only for transports that
 * ask for that, and none of Open MPI's do. So every copy has ended when it returns, and they hold
 * nothing.
 */
#include "compat/transports.h"
#include "component/entries.h"

/* This is the only call that we get while the transports start, so they are patched here. */
int onc_create_stream(ONC_UNUSED int device, opal_accelerator_stream_t **stream)
{
    if (stream == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    if (compat_smcuda_must_stay_off()) {
        *stream = NULL;
        return OPAL_ERR_NOT_AVAILABLE;
    }
    compat_guard_single_copy();
    *stream = OBJ_NEW(opal_accelerator_stream_t);
    return *stream != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

int onc_create_event(ONC_UNUSED int device,
                     opal_accelerator_event_t **event COMPAT_MORE_EVENT_PARAMETERS)
{
    if (event == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    *event = OBJ_NEW(opal_accelerator_event_t);
    return *event != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

int onc_record_event(ONC_UNUSED int device, opal_accelerator_event_t *event,
                     opal_accelerator_stream_t *stream)
{
    return event != NULL && stream != NULL ? OPAL_SUCCESS : OPAL_ERR_BAD_PARAM;
}

int onc_query_event(ONC_UNUSED int device, opal_accelerator_event_t *event)
{
    return event != NULL ? OPAL_SUCCESS : OPAL_ERR_BAD_PARAM;
}
