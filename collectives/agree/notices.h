/* How a rank tells the others that a call has failed, so that none waits for it. */
#ifndef ONC_AGREE_NOTICES_H
#define ONC_AGREE_NOTICES_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

typedef struct {
    uint64_t call;     /* its number on the channel */
    uint64_t gpu_lost; /* not 0 if the rank's context is unusable */
} notice_t;

void notice_send(notice_t notice, ompi_communicator_t *comm, int tag);

/* False if none has arrived. */
bool notice_receive(notice_t *notice, ompi_communicator_t *comm, int tag);

#endif
