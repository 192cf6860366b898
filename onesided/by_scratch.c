#include "onesided/by_scratch.h"

#include "runtime/cuda/idle.h"
#include "runtime/ipc/exports.h"
#include "runtime/ipc/reaper.h"
#include "runtime/memory/scratch.h"

#include <sys/param.h>

enum {
    ALIGNMENT = 256,
    /* Without MPS, two kernels on one GPU cost as much in switches as staging this many bytes. */
    LEAST_WITH_TURNS = 256 << 10
};

bool scratch_offer(access_batch_t *batch, wire_scratch_t *offer)
{
    onc_gpu_t *gpu = batch->scratch_gpu;
    size_t sent = roundup(batch->sent_bytes, ALIGNMENT);
    shared_buffer_t *scratch = shared_buffer_new(0);
    if (scratch == NULL || onc_segment_own() == NULL ||
        onc_transfer_load_kernels(gpu) != CUDA_SUCCESS ||
        onc_scratch_take(gpu, SCRATCH_MESSAGES, sent + batch->fetched_bytes, &scratch->chunk,
                         &offer->sent) != CUDA_SUCCESS ||
        onc_export_acquire(gpu, &scratch->chunk->pointer, &offer->export) != CUDA_SUCCESS) {
        shared_buffer_release(scratch);
        return false;
    }
    offer->fetched = offer->sent + sent;
    offer->bytes = batch->sent_bytes + batch->fetched_bytes;
    onc_segment_name(&offer->segment);
    batch->scratch = scratch;
    return true;
}

void scratch_end_offer(const wire_scratch_t *offer)
{
    if (offer->bytes > 0) {
        onc_export_release(offer->export);
    }
}

static onc_transfer_t copy_between(onc_gpu_t *gpu, uint64_t from, uint64_t to, size_t bytes)
{
    return (onc_transfer_t){gpu, end_at(from, ONC_DEVICE), end_at(to, ONC_DEVICE), .bytes = bytes};
}

onc_transfer_t scratch_transfer(const access_t *access, uint64_t address)
{
    uint64_t own = block_start(call_own_block(&access->call));
    return call_writes(&access->call)
               ? copy_between(access->scratch_gpu, own, address, access->bytes)
               : copy_between(access->scratch_gpu, address, own, access->bytes);
}

/* The one whose kernels reach all the accesses, or NULL. */
static onc_gpu_t *find_gpu(const served_t *accesses, size_t count)
{
    onc_gpu_t *common = NULL;
    const onc_pointer_t *known = NULL;
    for (const served_t *access = accesses; access < accesses + count; access++) {
        const onc_pointer_t *allocation = &access->allocation;
        onc_gpu_t *gpu = common;
        if (access->error != MPI_SUCCESS) {
            continue;
        }
        if (allocation->managed ||
            block_start(access->call.target) + access->bytes >
                allocation->base + allocation->size ||
            ((known == NULL || known->base != allocation->base) &&
             onc_gpu_of(allocation, &gpu) != CUDA_SUCCESS) ||
            (common != NULL && gpu != common)) {
            return NULL;
        }
        common = gpu;
        known = allocation;
    }
    return common;
}

static bool takes_turns(const onc_gpu_t *gpu, const export_t *export)
{
    return !gpu->under_mps && memcmp(&export->gpu, &gpu->uuid, sizeof gpu->uuid) == 0;
}

int scratch_accept(const wire_scratch_t *offer, served_t *accesses, size_t count,
                   mapping_t **mapping)
{
    onc_gpu_t *gpu = find_gpu(accesses, count);
    peer_t *origin = onc_segment_attach(&offer->segment);
    uint64_t sent = offer->sent;
    if (gpu == NULL || origin == NULL ||
        (offer->bytes < LEAST_WITH_TURNS &&
         takes_turns(gpu, &origin->segment->exports[offer->export])) ||
        onc_segment_own() == NULL || !onc_reaper_start()) {
        return SCRATCH_DECLINED;
    }
    CUresult result = onc_transfer_load_kernels(gpu);
    if (result == CUDA_SUCCESS) {
        result = onc_mapping_acquire(gpu, origin, offer->export, mapping, &sent);
    }
    if (result != CUDA_SUCCESS) {
        return result == ONC_ERROR_BUSY ? SCRATCH_PUT_OFF : SCRATCH_DECLINED;
    }
    uint64_t fetched = sent + (offer->fetched - offer->sent);
    for (served_t *access = accesses; access < accesses + count; access++) {
        bool writes = call_writes(&access->call);
        if (access->error == MPI_SUCCESS) {
            uint64_t target = block_start(access->call.target);
            access->transfer =
                copy_between(gpu, writes ? sent : target, writes ? target : fetched, access->bytes);
        }
        *(writes ? &sent : &fetched) += access->bytes;
    }
    return MPI_SUCCESS;
}
