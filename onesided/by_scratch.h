/*
 * Puts and Gets on this node whose target cannot be mapped, as in a default pool. The origin keeps
 * the data of their batch in its scratch, which the target maps instead. So nothing passes through
 * the host. A target may decline that, and then gets the batch again with its data.
 */
#ifndef ONC_ONESIDED_BY_SCRATCH_H
#define ONC_ONESIDED_BY_SCRATCH_H

#include "onesided/batch.h"
#include "onesided/updates.h"

/* At the origin. */

/* Gives the batch its scratch, and says where that is. False if it has to go through the host. */
bool scratch_offer(access_batch_t *batch, wire_scratch_t *offer);

/* Once the target has replied, to an offer or to none. The batch still has its scratch. */
void scratch_end_offer(const wire_scratch_t *offer);

/* Between the access's own buffer and that address in scratch. */
onc_transfer_t scratch_transfer(const access_t *access, uint64_t address);

/* At the target. */

/*
 * Maps the scratch, and describes the copy of each access that has no error. Returns
 * MPI_SUCCESS, SCRATCH_DECLINED or SCRATCH_PUT_OFF. `*mapping` is set if it has to be released.
 */
int scratch_accept(const wire_scratch_t *offer, served_t *accesses, size_t count,
                   mapping_t **mapping);

#endif
