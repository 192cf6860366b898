/* MPI requests for our nonblocking and persistent collectives. Both return MPI error codes. */
#ifndef ONC_MCA_REQUEST_H
#define ONC_MCA_REQUEST_H

#include "collectives/engine/operation.h"

int request_start(const call_t *call, const buffers_t *buffers, channel_t *channel,
                  ompi_request_t **request);

/* The request has a channel of its own, on `tag`. */
int request_make_persistent(const call_t *call, const buffers_t *buffers, int tag,
                            ompi_request_t **request);

void requests_start(void);
void requests_stop(void);

#endif
