/* Copies and fills. Each returns as early as the driver's documentation allows it to. */
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

#include <stdlib.h>
#include <string.h>

typedef enum {
    SIDE_PAGEABLE,
    SIDE_PINNED,
    SIDE_MANAGED,
    SIDE_DEVICE
} side_kind_t;

typedef struct {
    uint64_t address;
    size_t pitch;
    CUmemorytype declared; /* 0 where the call does not say */
    side_kind_t kind;
    bool sync_memops;
} side_t;

typedef struct {
    side_t to, from;
    size_t width, height;
    char snapshot[]; /* of a pageable source */
} copy_t;

typedef enum {
    ASYNC,
    SYNC
} manner_t;

static CUresult classify(side_t *side, size_t width, size_t height)
{
    const region_t *region = sim_region_at(side->address);
    if (!region) {
        REQUIRE_VALUE(side->address && !sim_in_window(side->address));
        REQUIRE_VALUE(side->declared != CU_MEMORYTYPE_DEVICE);
        side->kind = SIDE_PAGEABLE;
        return CUDA_SUCCESS;
    }
    REQUIRE_VALUE(sim_accessible(NULL, side->address, (height - 1) * side->pitch + width));
    side->kind = region->kind < REGION_MANAGED    ? SIDE_DEVICE
                 : region->kind == REGION_MANAGED ? SIDE_MANAGED
                                                  : SIDE_PINNED;
    const unsigned for_all_memory = 0x80; /* CU_CTX_SYNC_MEMOPS */
    side->sync_memops =
        region->sync_memops || (sim_current() && (sim_current()->flags & for_all_memory));
    REQUIRE_VALUE(side->declared != CU_MEMORYTYPE_HOST || side->kind != SIDE_DEVICE);
    return CUDA_SUCCESS;
}

static void *reach_row(const side_t *side, size_t row, size_t width)
{
    const uint64_t address = side->address + row * side->pitch;
    return side->kind == SIDE_PAGEABLE ? (void *)address
                                       : onc_sim_reach(NULL, address, width, "a copy");
}

static CUresult run_copy(CUcontext context, void *data)
{
    (void)context;
    const copy_t *copy = data;
    for (size_t row = 0; row < copy->height; row++) {
        void *to = reach_row(&copy->to, row, copy->width);
        const void *from = reach_row(&copy->from, row, copy->width);
        REQUIRE(to && from, CUDA_ERROR_ILLEGAL_ADDRESS);
        const size_t distance = (size_t)labs((intptr_t)to - (intptr_t)from);
        if (distance >= copy->width) {
            memcpy(to, from, copy->width);
        } else if (distance > 0) {
            onc_sim_abort("the source and target of a copy of %zu bytes overlap", copy->width);
        }
    }
    return CUDA_SUCCESS;
}

static bool caller_waits(const copy_t *copy, manner_t manner)
{
    const side_kind_t to = copy->to.kind, from = copy->from.kind;
    if (to == SIDE_PAGEABLE || (to == SIDE_PINNED && from <= SIDE_PINNED)) {
        return true;
    }
    return manner == SYNC && (to != SIDE_DEVICE || from == SIDE_PINNED || from == SIDE_MANAGED ||
                              copy->to.sync_memops || copy->from.sync_memops);
}

static copy_t *keep_copy(const copy_t *wanted, bool snapshot)
{
    copy_t *copy = onc_sim_calloc(sizeof *copy + (snapshot ? wanted->width * wanted->height : 0));
    *copy = *wanted;
    if (snapshot) {
        for (size_t row = 0; row < copy->height; row++) {
            memcpy(copy->snapshot + row * copy->width, reach_row(&copy->from, row, copy->width),
                   copy->width);
        }
        copy->from = (side_t){.address = (uint64_t)copy->snapshot, .pitch = copy->width};
    }
    return copy;
}

static void note_blocking_call(uint64_t address, uint64_t ticket)
{
    region_t *region = sim_region_at(address);
    if (region) {
        region->last_blocking_call = ticket;
    }
}

static CUresult start_copy(copy_t *wanted, CUstream stream, manner_t manner)
{
    /* The driver's staging buffer is small: a larger pageable source makes the caller wait. */
    const size_t most_staged = 1 << 20;
    work_t place = {0};
    TRY(sim_stream(stream, sim_current(), &place.stream));
    if (wanted->width == 0 || wanted->height == 0) {
        return CUDA_SUCCESS;
    }
    TRY(classify(&wanted->to, wanted->width, wanted->height));
    TRY(classify(&wanted->from, wanted->width, wanted->height));
    const bool pageable = wanted->from.kind == SIDE_PAGEABLE;
    const bool waits =
        caller_waits(wanted, manner) || (pageable && wanted->width * wanted->height > most_staged);
    if (pageable && manner == SYNC) {
        TRY(sim_wait(place));
    }
    work_t work = place;
    work.task = (sim_task_t){run_copy, free, keep_copy(wanted, pageable && !waits)};
    work.shares_channel = wanted->to.kind == SIDE_DEVICE && wanted->height == 1 &&
                          wanted->width < (pageable ? 64 << 10 : 32 << 10);
    work.needs_processors = wanted->to.kind == SIDE_MANAGED || wanted->from.kind == SIDE_MANAGED ||
                            (wanted->to.kind == SIDE_DEVICE && wanted->from.kind == SIDE_DEVICE);
    const uint64_t ticket = sim_enqueue(work);
    if (manner == SYNC) {
        note_blocking_call(wanted->to.address, ticket);
        note_blocking_call(wanted->from.address, ticket);
    }
    return waits ? sim_wait(place) : CUDA_SUCCESS;
}

static side_t anywhere(CUdeviceptr address)
{
    return (side_t){.address = address};
}

static side_t on_device(CUdeviceptr address)
{
    return (side_t){.address = address, .declared = CU_MEMORYTYPE_DEVICE};
}

static side_t on_host(const void *address)
{
    return (side_t){.address = (uint64_t)address, .declared = CU_MEMORYTYPE_HOST};
}

#define DEFINE_COPIES(name, to_type, to_side, from_type, from_side)                                \
    CUresult name(to_type to, from_type from, size_t bytes)                                        \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return start_copy(&(copy_t){to_side(to), from_side(from), bytes, 1}, NULL, SYNC);          \
    }                                                                                              \
    CUresult name##Async(to_type to, from_type from, size_t bytes, CUstream stream)                \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return start_copy(&(copy_t){to_side(to), from_side(from), bytes, 1}, stream, ASYNC);       \
    }

DEFINE_COPIES(cuMemcpy, CUdeviceptr, anywhere, CUdeviceptr, anywhere)
DEFINE_COPIES(cuMemcpyHtoD, CUdeviceptr, on_device, const void *, on_host)
DEFINE_COPIES(cuMemcpyDtoH, void *, on_host, CUdeviceptr, on_device)
DEFINE_COPIES(cuMemcpyDtoD, CUdeviceptr, on_device, CUdeviceptr, on_device)

/* What cuMemcpyDtoD means in a program built for the per-thread default stream. */
ONC_EXPORT CUresult cuMemcpyDtoD_v2_ptds(CUdeviceptr to, CUdeviceptr from, size_t bytes);

CUresult cuMemcpyDtoD_v2_ptds(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    return start_copy(&(copy_t){on_device(to), on_device(from), bytes, 1}, CU_STREAM_PER_THREAD,
                      SYNC);
}

static CUresult pitched_side(side_t *side, CUmemorytype type, const void *host, CUdeviceptr device,
                             size_t x, size_t y, size_t width)
{
    REQUIRE_VALUE(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE ||
                  type == CU_MEMORYTYPE_UNIFIED);
    REQUIRE_VALUE(side->pitch >= x + width && side->pitch <= INT32_MAX);
    side->address = (type == CU_MEMORYTYPE_HOST ? (uint64_t)host : device) + y * side->pitch + x;
    side->declared = type;
    return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *shape, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    copy_t copy = {
        {.pitch = shape->dstPitch}, {.pitch = shape->srcPitch}, shape->WidthInBytes, shape->Height};
    TRY(pitched_side(&copy.to, shape->dstMemoryType, shape->dstHost, shape->dstDevice,
                     shape->dstXInBytes, shape->dstY, copy.width));
    TRY(pitched_side(&copy.from, shape->srcMemoryType, shape->srcHost, shape->srcDevice,
                     shape->srcXInBytes, shape->srcY, copy.width));
    return start_copy(&copy, stream, ASYNC);
}

typedef struct {
    uint64_t address, value;
    size_t unit, count;
} fill_t;

static CUresult run_fill(CUcontext context, void *data)
{
    (void)context;
    const fill_t *fill = data;
    void *target = onc_sim_reach(NULL, fill->address, fill->unit * fill->count, "a fill");
    REQUIRE(target, CUDA_ERROR_ILLEGAL_ADDRESS);
    if (fill->unit == 1) {
        memset(target, (int)fill->value, fill->count);
        return CUDA_SUCCESS;
    }
    for (size_t i = 0; i < fill->count; i++) {
        ((uint32_t *)target)[i] = (uint32_t)fill->value;
    }
    return CUDA_SUCCESS;
}

static void enqueue_fill(stream_t stream, CUresult (*run)(CUcontext, void *), fill_t wanted)
{
    fill_t *fill = onc_sim_calloc(sizeof *fill);
    *fill = wanted;
    sim_enqueue((work_t){.stream = stream,
                         .task = {run, free, fill},
                         .needs_processors = wanted.unit * wanted.count > sizeof(uint64_t)});
}

static CUresult start_fill(fill_t fill, CUstream stream, manner_t manner)
{
    work_t place = {0};
    TRY(sim_stream(stream, sim_current(), &place.stream));
    if (fill.count == 0) {
        return CUDA_SUCCESS;
    }
    side_t side = on_device(fill.address);
    REQUIRE_VALUE(fill.address % fill.unit == 0);
    TRY(classify(&side, fill.unit * fill.count, 1));
    enqueue_fill(place.stream, run_fill, fill);
    if (manner == SYNC) {
        note_blocking_call(fill.address, sim_last_ticket());
    }
    const bool waits = manner == SYNC && (side.kind == SIDE_PINNED || side.sync_memops);
    return waits ? sim_wait(place) : CUDA_SUCCESS;
}

#define DEFINE_FILLS(name, type)                                                                   \
    CUresult name(CUdeviceptr address, type value, size_t count)                                   \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return start_fill((fill_t){address, value, sizeof value, count}, NULL, SYNC);              \
    }                                                                                              \
    CUresult name##Async(CUdeviceptr address, type value, size_t count, CUstream stream)           \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return start_fill((fill_t){address, value, sizeof value, count}, stream, ASYNC);           \
    }

DEFINE_FILLS(cuMemsetD8, unsigned char)
DEFINE_FILLS(cuMemsetD32, unsigned)

static CUresult run_write(CUcontext context, void *data)
{
    const fill_t *fill = data;
    uint64_t *target = onc_sim_reach(context, fill->address, sizeof *target, "a stream write");
    REQUIRE(target, CUDA_ERROR_ILLEGAL_ADDRESS);
    __atomic_store_n(target, fill->value, __ATOMIC_RELEASE);
    return CUDA_SUCCESS;
}

CUresult cuStreamWriteValue64(CUstream handle, CUdeviceptr address, cuuint64_t value,
                              unsigned flags)
{
    (void)flags;
    ENTER(NEEDS_CONTEXT);
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    REQUIRE_VALUE(address % sizeof value == 0);
    enqueue_fill(stream, run_write, (fill_t){.address = address, .value = value});
    return CUDA_SUCCESS;
}
