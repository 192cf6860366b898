#include "onesided/copies.h"

#include "onesided/by_host.h"
#include "onesided/by_scratch.h"
#include "runtime/cuda/idle.h"
#include "runtime/datatype/reduction.h"
#include "runtime/datatype/survey.h"
#include "runtime/transfer/host_copy.h"

enum {
    /* A long epoch starts its copies as it goes, this many at a time. */
    COPIES_PER_POLL = 64,
    /* Below this, two copies that fetch and write back beat two launches. */
    LEAST_FETCHED_BYTES = 4 << 10,
    POLLS_PER_PROGRESS = 512
};

static bool reduces(const rma_call_t *call)
{
    return call->op != MPI_REPLACE && call->op != MPI_NO_OP;
}

static bool find_reduction(access_t *access)
{
    const rma_call_t *call = &access->call;
    return onc_reduction_find(call->op, element_of(call->target), &access->reduction) &&
           (block_start(call->origin) | block_start(access->mapped)) %
                   onc_element_extent(access->reduction.element) ==
               0;
}

static CUresult load_layout(onc_gpu_t *gpu, block_t block)
{
    strided_t unused;
    if (block_is_dense(block)) {
        return CUDA_SUCCESS;
    }
    ONC_IN_CONTEXT(gpu);
    return onc_packing_describe(gpu, block, 0, &unused);
}

rma_reason_t copies_obstacle(access_t *access)
{
    const rma_call_t *call = &access->call;
    if (call_is_atomic(call) && call_fetches(call) && access->bytes < LEAST_FETCHED_BYTES) {
        return REASON_SMALL;
    }
    if (call_is_atomic(call) &&
        !(block_is_dense(call->origin) && block_is_dense(call->result) &&
          block_is_dense(access->mapped) && (!reduces(call) || find_reduction(access)))) {
        return REASON_NO_KERNEL;
    }
    CUresult result = onc_transfer_load_kernels(access->gpu);
    result = result == CUDA_SUCCESS ? load_layout(access->gpu, call_own_block(call)) : result;
    result = result == CUDA_SUCCESS ? load_layout(access->gpu, access->mapped) : result;
    if (result == CUDA_SUCCESS) {
        return REASON_NONE;
    }
    return result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : REASON_NO_KERNEL;
}

/* The updates of one launch share their target's lock. */
static CUresult lock_target(onc_transfer_t *transfer)
{
    access_t *access = WORK_OF(transfer, access_t, transfer);
    if (access->reach->lock_holders == 0 &&
        !regions_try_lock(&access->reach->regions->accumulating)) {
        return CUDA_ERROR_NOT_READY;
    }
    ++access->reach->lock_holders;
    access->holds_lock = true;
    return CUDA_SUCCESS;
}

static void unlock_target(onc_transfer_t *transfer, CUresult result)
{
    access_t *access = WORK_OF(transfer, access_t, transfer);
    if (access->holds_lock && --access->reach->lock_holders == 0) {
        regions_unlock(&access->reach->regions->accumulating);
    }
    onc_transfer_set_result(transfer, result);
}

static void submit(window_t *window, access_t *access)
{
    if (TAILQ_EMPTY(&window->copying)) {
        window->copies = 0;
    }
    window_add(window, &window->copying, access);
    onc_transfer_submit(&access->transfer);
}

static void start(window_t *window, access_t *access)
{
    submit(window, access);
    if (++window->copies % COPIES_PER_POLL == 0) {
        onc_transfers_poll();
        copies_poll(window);
    }
}

static void describe(access_t *access, onc_end_t own, onc_end_t target, onc_order_t order)
{
    bool writes = call_writes(&access->call);
    access->transfer = (onc_transfer_t){access->gpu, writes ? own : target, writes ? target : own,
                                        access->bytes, .order = order};
}

/* Other origins wait for the lock, so it is taken only once the application's work has ended. */
static void make_atomic(window_t *window, access_t *access)
{
    static const onc_transfer_hooks_t hooks = {.starting = lock_target, .ended = unlock_target};
    const rma_call_t *call = &access->call;
    onc_transfer_t *transfer = &access->transfer;
    /* The engine keeps updates in order only on one GPU. */
    if (window->atomic_gpu != access->gpu) {
        copies_end_updates(window);
        window->atomic_gpu = access->gpu;
    }
    transfer->order = ONC_AFTER_APPLICATION;
    transfer->atomic = true;
    transfer->reduction = reduces(call) ? &access->reduction : NULL;
    transfer->old_values = call_writes(call) && call_fetches(call) ? block_start(call->result) : 0;
    transfer->hooks = &hooks;
}

void copies_start(window_t *window, access_t *access)
{
    describe(access, end_of_block(call_own_block(&access->call), ONC_DEVICE),
             end_of_block(access->mapped, ONC_DEVICE), ONC_IN_STREAM_ORDER);
    if (call_is_atomic(&access->call)) {
        make_atomic(window, access);
    }
    start(window, access);
}

/*
 * The application's work on a window has ended before its epoch, but that on the origin's buffer
 * may not have. A poll marks its end now, so that no later kernel holds the copy up.
 */
void copies_start_with_host(window_t *window, access_t *access, onc_end_t own, onc_end_t target)
{
    describe(access, own, target, end_is_on_host(&own) ? ONC_AT_ONCE : ONC_AFTER_APPLICATION);
    start(window, access);
    if (!end_is_on_host(&own)) {
        onc_transfers_poll();
    }
}

void copies_deliver(window_t *window, access_t *access, onc_end_t fetched, together_t *uploads)
{
    block_t result = access->call.result;
    onc_pointer_t pointer;
    CUresult error = CUDA_SUCCESS;
    if (!onc_block_on_device(result, &pointer)) {
        onc_cpu_copy(result, access->bytes, (void *)fetched.data.base, FROM_PACKED);
    } else if ((error = together_describe(uploads, &access->transfer, result, &pointer, fetched,
                                          access->bytes)) == CUDA_SUCCESS) {
        access->transfer.order = ONC_AFTER_APPLICATION;
        submit(window, access);
        return;
    }
    window_end(window, access, onc_transfer_error(error));
}

void copies_deliver_from_scratch(window_t *window, access_t *access, uint64_t address)
{
    access->transfer = scratch_transfer(access, address);
    access->transfer.order = ONC_AFTER_APPLICATION;
    submit(window, access);
}

int copies_poll(window_t *window)
{
    int ended = 0;
    for (access_t *access = NULL; (access = TAILQ_FIRST(&window->copying)) != NULL; ended++) {
        CUresult result = onc_transfer_result(&access->transfer);
        if (result == CUDA_ERROR_NOT_READY) {
            break;
        }
        TAILQ_REMOVE(&window->copying, access, link);
        window_end(window, access, onc_transfer_error(result));
    }
    return ended;
}

void copies_drain(window_t *window)
{
    for (unsigned polls = 1; !TAILQ_EMPTY(&window->copying); polls++) {
        onc_transfers_poll();
        if (copies_poll(window) == 0 &&
            (opal_progress_yield_when_idle || polls % POLLS_PER_PROGRESS == 0)) {
            opal_progress();
        }
    }
    window->atomic_gpu = NULL;
}

void copies_end_updates(window_t *window)
{
    if (window->atomic_gpu != NULL) {
        copies_drain(window);
    }
}
