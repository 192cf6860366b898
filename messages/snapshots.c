#include "messages/snapshots.h"

#include "messages/neighbours.h"
#include "messages/passage.h"
#include "messages/relay.h"
#include "runtime/datatype/survey.h"
#include "runtime/transfer/host_copy.h"

static atomic_int unclaimed;
static _Thread_local struct {
    const void *packed;
    block_t block;
    scratch_chunk_t *chunk;
} kept;

static bool is_quicker_by_host(size_t bytes)
{
    return bytes <= relay_eager_bytes || scratch_costs_switches(bytes);
}

/* False if it is better kept on the host, or has to be. */
static bool copy_to_scratch(block_t *block, scratch_chunk_t **chunk)
{
    location_t location;
    size_t bytes = block_bytes(*block);
    uint64_t address = 0;
    if (is_quicker_by_host(bytes) || !locate(*block, &location) || location.gpu == NULL ||
        !location_holds(&location, bytes) ||
        onc_scratch_take(location.gpu, SCRATCH_MESSAGES, bytes, chunk, &address) != CUDA_SUCCESS) {
        return false;
    }
    onc_transfer_t copy = {.gpu = location.gpu,
                           .from = end_of_block(*block, location_memory(&location)),
                           .to = end_at(address, ONC_DEVICE),
                           .bytes = bytes,
                           .order = ONC_AFTER_APPLICATION};
    if (onc_transfer_run(&copy) != CUDA_SUCCESS) {
        onc_scratch_give_back(*chunk);
        *chunk = NULL;
        return false;
    }
    *block = (block_t){address, bytes, MPI_PACKED};
    return true;
}

/* The send that follows is of host memory, so it is this copy that reports count. */
static CUresult copy_to_host(const message_call_t *call, void *host, bool wanted_scratch)
{
    size_t bytes = block_bytes(call->block);
    observation_t observation = {0};
    if (onc_block_on_device(call->block, NULL)) {
        onc_send_begin(&observation, call->envelope.comm->c_name, false, bytes);
    }
    CUresult result = onc_host_copy(call->block, bytes, host, TO_PACKED);
    send_reason_t reason = wanted_scratch ? REASON_NO_SCRATCH : REASON_TRANSPORT;
    onc_send_end(&observation, true, is_quicker_by_host(bytes) ? REASON_SMALL : reason);
    return result;
}

/* The room is taken in either case, so that a buffer which is too small fails as it should. */
int snapshot_for_buffered(message_call_t *call, snapshot_t *snapshot)
{
    size_t bytes = block_bytes(call->block);
    ompi_communicator_t *comm = call->envelope.comm;
    *snapshot = (snapshot_t){0};
    call->mode = MCA_PML_BASE_SEND_STANDARD;
    call->blocking = false;
    if (bytes == 0) {
        return MPI_SUCCESS;
    }
    snapshot->reserved = compat_bsend_reserve(comm, bytes);
    if (snapshot->reserved == NULL) {
        return MPI_ERR_BUFFER;
    }

    bool stays_on_gpu =
        passage_may_be_on_device() || neighbour_of(comm, call->envelope.peer) != NULL;
    if (stays_on_gpu && copy_to_scratch(&call->block, &snapshot->chunk)) {
        return MPI_SUCCESS;
    }
    CUresult result = copy_to_host(call, snapshot->reserved, stays_on_gpu);
    call->block = (block_t){(uintptr_t)snapshot->reserved, bytes, MPI_PACKED};
    if (result != CUDA_SUCCESS) {
        compat_bsend_release(comm, snapshot->reserved);
    }
    return onc_transfer_error(result);
}

static void drop_kept(void)
{
    kept.packed = NULL;
    unclaimed--;
}

bool snapshot_for_replace(block_t block, const void *packed)
{
    /* This is left of a call whose receive failed. */
    if (kept.packed != NULL) {
        onc_scratch_give_back(kept.chunk);
        drop_kept();
    }
    if (!(neighbours_exist() || passage_may_be_on_device()) ||
        !copy_to_scratch(&block, &kept.chunk)) {
        return false;
    }
    kept.packed = packed;
    kept.block = block;
    unclaimed++;
    return true;
}

bool snapshot_claim(block_t *block, snapshot_t *snapshot)
{
    if (unclaimed == 0 || kept.packed == NULL || block->base != (uintptr_t)kept.packed ||
        block->type != MPI_PACKED || block->count != kept.block.count) {
        return false;
    }
    *block = kept.block;
    *snapshot = (snapshot_t){.chunk = kept.chunk};
    drop_kept();
    return true;
}
