/* Finds where an access's memory is, and gives the access to the way that suits it. */
#include "onesided/calls.h"

#include "onesided/by_host.h"
#include "onesided/copies.h"
#include "onesided/lower.h"
#include "onesided/remote.h"
#include "runtime/cuda/idle.h"
#include "runtime/datatype/survey.h"
#include "runtime/ipc/reaper.h"

/* Where the origin's own buffers are. */
typedef struct {
    bool on_device, on_host; /* some of them are */
    bool beyond_kernels;     /* one is managed or scattered, or they are on two GPUs */
    onc_gpu_t *gpu;
    uintptr_t allocation; /* on a device; a type may reach host memory before it */
} own_side_t;

typedef enum {
    TARGET_ON_HOST,
    TARGET_ON_DEVICE,
    TARGET_UNKNOWN, /* in a dynamic window whose list we cannot read */
    TARGET_OUTSIDE
} target_memory_t;

static void add_buffer(own_side_t *side, block_t block)
{
    onc_pointer_t pointer;
    onc_gpu_t *gpu = NULL;
    if (block_bytes(block) == 0) {
        return;
    }
    if (!onc_block_on_device(block, &pointer)) {
        side->on_host = true;
        return;
    }
    bounds_t bounds = onc_block_bounds(block);
    side->on_device = true;
    side->allocation = pointer.base;
    side->beyond_kernels |= onc_gpu_of(&pointer, &gpu) != CUDA_SUCCESS || pointer.managed ||
                            (side->gpu != NULL && side->gpu != gpu) || bounds.low < pointer.base ||
                            bounds.high > pointer.base + pointer.size;
    side->gpu = side->gpu != NULL ? side->gpu : gpu;
}

static own_side_t find_own_side(const rma_call_t *call)
{
    own_side_t side = {0};
    if (!onc_driver_started()) {
        return (own_side_t){.on_host = true};
    }
    if (call_writes(call)) {
        add_buffer(&side, call->origin);
    }
    if (call->kind == KIND_COMPARE_AND_SWAP) {
        add_buffer(&side, (block_t){(uintptr_t)call->compare, 1, call->origin.type});
    }
    add_buffer(&side, call->result);
    return side;
}

/* Also gives the target as a block in its own process, and its region if we can read that. */
static target_memory_t find_target(window_t *window, const ompi_win_t *win, const rma_call_t *call,
                                   block_t *target, region_t *region)
{
    *target = call->target;
    *region = (region_t){.export = -1};
    if (window->exposures == NULL) {
        return TARGET_ON_HOST;
    }
    if (window->dynamic) {
        const reach_t *reach = window_reach(window, win, call->rank);
        if (reach->regions == NULL) {
            return TARGET_UNKNOWN;
        }
        return regions_find(reach->regions, onc_block_bounds(*target), region) ? TARGET_ON_DEVICE
                                                                               : TARGET_ON_HOST;
    }
    const exposure_t *exposure = &window->exposures[call->rank];
    if (target->base > INT64_MAX / (uint64_t)exposure->unit) {
        return TARGET_OUTSIDE;
    }
    target->base *= (uint64_t)exposure->unit;
    bounds_t bounds = onc_block_bounds(*target);
    if (bounds.low > bounds.high || bounds.high > exposure->bytes) {
        return TARGET_OUTSIDE;
    }
    target->base += exposure->base;
    if (exposure->on_device) {
        regions_t *regions = window_reach(window, win, call->rank)->regions;
        (void)(regions != NULL && regions_find(regions, onc_block_bounds(*target), region));
    }
    return exposure->on_device ? TARGET_ON_DEVICE : TARGET_ON_HOST;
}

static rma_reason_t map_own(access_t *access, own_side_t *side)
{
    onc_pointer_t pointer;
    if (!onc_block_on_device(access->mapped, &pointer) ||
        onc_gpu_of(&pointer, &access->gpu) != CUDA_SUCCESS) {
        return REASON_UNMAPPED;
    }
    side->beyond_kernels |= pointer.managed || access->gpu != side->gpu ||
                            onc_block_bounds(access->mapped).high > pointer.base + pointer.size;
    return REASON_NONE;
}

/* A process without a context is not given one. */
static rma_reason_t map_target(access_t *access, int export, own_side_t *side)
{
    const reach_t *reach = access->reach;
    if (reach->regions != NULL && reach->peer == NULL) {
        return map_own(access, side);
    }
    if (reach->peer == NULL || export < 0) {
        return reach->on_node ? REASON_UNMAPPED : REASON_OTHER_NODE;
    }
    if (access->gpu == NULL && (access->gpu = onc_gpu_any()) == NULL) {
        return REASON_HOST_SIDE;
    }
    if (onc_segment_own() == NULL || !onc_reaper_start()) {
        return REASON_UNMAPPED;
    }
    uint64_t base = access->mapped.base;
    CUresult result =
        onc_mapping_acquire(access->gpu, reach->peer, export, &access->mapping, &base);
    if (result != CUDA_SUCCESS) {
        return result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : REASON_UNMAPPED;
    }
    access->mapped.base = base;
    return REASON_NONE;
}

static rma_reason_t obstacle_to_kernels(access_t *access, const own_side_t *side)
{
    if (side->on_host) {
        return REASON_HOST_SIDE;
    }
    rma_reason_t reason = copies_obstacle(access);
    return reason == REASON_NONE && side->beyond_kernels ? REASON_NO_KERNEL : reason;
}

/* Accumulates keep their order: none overtakes one in the engine, or one that its target has yet to
 * serve. */
static int access_device(window_t *window, ompi_win_t *win, access_t *access, block_t target,
                         int export, own_side_t side)
{
    const rma_call_t *call = &access->call;
    bool atomic = call_is_atomic(call);
    access->mapped = target;
    access->reach = window_reach(window, win, call->rank);
    rma_reason_t unmapped = map_target(access, export, &side);
    if (unmapped == REASON_NONE && atomic && remote_is_pending(window, call->rank)) {
        unmapped = REASON_GPU_BUSY;
    }
    rma_reason_t reason = unmapped != REASON_NONE ? unmapped : obstacle_to_kernels(access, &side);
    if (reason == REASON_NONE) {
        copies_start(window, access);
        return MPI_SUCCESS;
    }
    if (!observe_staging(access, reason)) {
        return MPI_ERR_UNSUPPORTED_OPERATION;
    }
    if (atomic) {
        copies_end_updates(window);
    }
    if (unmapped == REASON_UNMAPPED && access->reach->peer != NULL && !atomic && !side.on_host &&
        !side.beyond_kernels && block_is_dense(call_own_block(call)) && block_is_dense(target)) {
        access->scratch_gpu = side.gpu;
    }
    if (unmapped != REASON_NONE) {
        return remote_start(window, access, target);
    }
    if (!atomic && side.on_host && block_is_dense(call_own_block(call))) {
        copies_start_with_host(window, access,
                               end_at(block_start(call_own_block(call)), ONC_PAGEABLE),
                               access_target_end(access));
        return MPI_SUCCESS;
    }
    int error = by_host_run(access);
    if (error == MPI_SUCCESS) {
        access_end(access, error);
    }
    return error;
}

static int start(window_t *window, ompi_win_t *win, access_t *access, target_memory_t memory,
                 block_t target, int export, own_side_t side)
{
    const rma_call_t *call = &access->call;
    if (access->bytes > block_bytes(call->target) ||
        (call_fetches(call) && access->bytes > block_bytes(call->result))) {
        return MPI_ERR_TRUNCATE;
    }
    access->gpu = side.gpu;
    if (memory != TARGET_ON_DEVICE) {
        observe_staging(access, REASON_HOST_SIDE);
        int error = lower_start(window, win, access);
        if (memory == TARGET_ON_HOST || !compat_osc_is_out_of_range(error)) {
            return error;
        }
        access_free_buffers(access);
    }
    int error = lower_check_epoch(window, win, call->rank);
    return error == MPI_SUCCESS ? access_device(window, win, access, target, export, side) : error;
}

/* A component that takes device memory follows no stream. */
static int pass_on(const window_t *window, ompi_win_t *win, const rma_call_t *call,
                   ompi_request_t **request, own_side_t side)
{
    int error = side.on_device ? await_application((void *)side.allocation) : MPI_SUCCESS;
    return error == MPI_SUCCESS ? lower_call(window, win, call, request) : error;
}

int dispatch(ompi_win_t *win, const rma_call_t *call, ompi_request_t **request)
{
    window_t *window = window_of(win);
    if ((window->comm == NULL && !onc_driver_started()) || call_bytes(call) == 0 ||
        block_bytes(call->target) == 0) {
        return lower_call(window, win, call, request);
    }
    own_side_t side = find_own_side(call);
    bool bounces = side.on_device && (!window->lower_takes_origins || call_is_atomic(call));
    if (window->comm == NULL && !side.on_device) {
        return lower_call(window, win, call, request);
    }
    block_t target;
    region_t region;
    target_memory_t memory = find_target(window, win, call, &target, &region);
    if (memory == TARGET_OUTSIDE) {
        return MPI_ERR_RMA_RANGE;
    }
    if (memory == TARGET_UNKNOWN && lower_must_be_spared(window, win, call)) {
        memory = TARGET_ON_DEVICE;
    }
    if (memory != TARGET_ON_DEVICE && !bounces) {
        /* Open MPI knows all host memory that is attached, so the rest may be on a device. */
        int error = pass_on(window, win, call, request, side);
        if (memory == TARGET_ON_HOST || !compat_osc_is_out_of_range(error)) {
            return error;
        }
        memory = TARGET_ON_DEVICE;
    }
    access_t *access = access_new(call, win, request);
    if (access == NULL) {
        return MPI_ERR_NO_MEM;
    }
    window_enter(window);
    int error = start(window, win, access, memory, target, region.export, side);
    window_leave(window);
    if (error != MPI_SUCCESS) {
        access_end(access, error);
        if (request != NULL) { /* a call that fails gives none */
            ompi_request_free(request);
        }
    }
    return error;
}
