#include "collectives/routes/machine.h"

#include "collectives/call/messages.h"

void machine_trace(const collective_t *coll, const char *machine, const char *state)
{
    log_detail("rank %d: %s %p on %s: %s -> %s", ompi_comm_rank(coll->call.comm),
               patterns[coll->call.kind].name, (const void *)coll,
               call_communicator_name(&coll->call), machine, state);
}
