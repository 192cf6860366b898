#include "runtime/transfer/batch.h"

#include "runtime/cuda/order.h"
#include "runtime/datatype/survey.h"
#include "runtime/kernels/launcher.h"
#include "runtime/kernels/replay.h"
#include "runtime/transfer/copier.h"
#include "runtime/transfer/stalls.h"
#include "runtime/transfer/takeover.h"

#include <sys/param.h>

enum {
    /* Larger batches usually differ each time, and would only displace graphs that recur. */
    MOST_MESSAGES_IN_GRAPH = 2,
    FEWEST_IN_KERNEL = 3, /* of copies to or from the host */
    LARGEST_LONE_UPLOAD = 16 << 10,
    SHORTEST_SPLIT = 64 << 10
};

/* What the parts that go by kernel have in common, apart from atomic ones. */
typedef struct {
    unsigned count;
    size_t bytes;
    batch_part_t *last_without_gaps;
    bool has_gaps;
    bool needs_event; /* a flag does not cover writes to managed pages */
} kernel_work_t;

CUresult onc_transfer_load_kernels(onc_gpu_t *gpu)
{
    CUresult result = onc_module_load(gpu);
    if (result == CUDA_SUCCESS && gpu->parts[ONC_PART_REPLAYS] == NULL) {
        onc_replays_reserve(gpu);
    }
    return result;
}

static bool touches_host(const onc_transfer_t *transfer)
{
    return end_is_on_host(&transfer->from) || end_is_on_host(&transfer->to);
}

static void locate(const onc_gpu_t *gpu, onc_end_t *end)
{
    if (end->memory != ONC_ANYWHERE) {
        return;
    }
    onc_survey_t survey = {0};
    size_t first = end->data.first;
    onc_survey_add(&survey, end->block);
    if (survey.on_host || survey.several_gpus || survey.first.device != gpu->device) {
        end->memory = ONC_MIXED;
    } else {
        *end = end_of_block(end->block, ONC_DEVICE);
        end->data.first = first;
    }
}

/* The pinned memory that the GPU uses for an end on the host, and the part's place in it. */
static pinned_t *host_side(const transfer_batch_t *batch, const batch_part_t *part,
                           const onc_end_t *end, size_t *offset)
{
    if (end->memory == ONC_PAGEABLE) {
        *offset = part->in_bounce;
        return batch->bounce;
    }
    *offset = end->data.base - (uintptr_t)end->pinned->memory + part->first;
    return end->pinned;
}

static CUresult describe_for_kernel(const transfer_batch_t *batch, onc_end_t *end)
{
    if (end_is_on_host(end)) {
        return onc_pinned_pin(end->memory == ONC_PAGEABLE ? batch->bounce : end->pinned);
    }
    if (end->memory == ONC_MIXED) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return end->block.type != NULL
               ? onc_packing_describe(batch->gpu, end->block, end->data.first, &end->data)
               : CUDA_SUCCESS;
}

/* CUDA_SUCCESS if a kernel is to make the copy. */
static CUresult try_kernel(const transfer_batch_t *batch, onc_transfer_t *transfer)
{
    onc_end_t *from = &transfer->from;
    onc_end_t *to = &transfer->to;
    if (!end_has_gaps(from) && !end_has_gaps(to) &&
        (from->memory == ONC_MANAGED || to->memory == ONC_MANAGED ||
         (touches_host(transfer) && !transfer->by_kernel) || transfer->by_copy_engine)) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    ONC_TRY(touches_host(transfer) ? onc_module_load(batch->gpu)
                                   : onc_transfer_load_kernels(batch->gpu));
    ONC_TRY(describe_for_kernel(batch, from));
    return describe_for_kernel(batch, to);
}

/* `obstacle` is what kept a kernel from it, and stands if the copy engines cannot do it either. */
static void add_to_copier(const transfer_batch_t *batch, const batch_part_t *part, copier_t *copier,
                          CUresult obstacle)
{
    onc_transfer_t *transfer = part->transfer;
    bool downloads = end_is_on_host(&transfer->to);
    const onc_end_t *device = downloads ? &transfer->from : &transfer->to;
    const onc_end_t *other = downloads ? &transfer->to : &transfer->from;
    bool can_be_walked = device->block.type != NULL && end_is_on_host(other);
    if (transfer->atomic || end_has_gaps(other) || (end_has_gaps(device) && !can_be_walked)) {
        transfer->error = obstacle;
    } else if (end_is_on_host(other)) {
        size_t offset = 0;
        pinned_t *host = host_side(batch, part, other, &offset);
        copier_add(copier, device, part->first, part->bytes, host, offset,
                   downloads ? TO_PACKED : FROM_PACKED);
    } else {
        uint64_t to = device->data.base + device->data.first;
        uint64_t from = other->data.base + other->data.first;
        /* The driver's copy is a kernel too, and one that could not be withdrawn. */
        if (obstacle != CUDA_ERROR_NOT_SUPPORTED && !onc_stream_is_ordered(batch->stream) &&
            onc_kernels_may_stall(batch->gpu)) {
            transfer->error = takeover_copy(batch->gpu, to, from, part->bytes);
        } else {
            copier_add_within_gpu(copier, to, from, part->bytes);
        }
    }
}

static strided_t kernel_side(const transfer_batch_t *batch, const batch_part_t *part,
                             const onc_end_t *end)
{
    size_t offset = 0;
    if (end_is_on_host(end)) {
        const pinned_t *host = host_side(batch, part, end, &offset);
        return (strided_t){.base = host->device_address + offset};
    }
    strided_t data = end->data;
    data.first += part->first;
    return data;
}

static void add_atomic(launcher_t *launcher, const onc_transfer_t *transfer)
{
    uint64_t sources[] = {transfer->from.data.base, transfer->to.data.base};
    if (transfer->old_values != 0) {
        onc_launcher_add_in_order(launcher, NULL, transfer->bytes, &sources[1],
                                  transfer->old_values);
    }
    onc_launcher_add_in_order(launcher, transfer->reduction, transfer->bytes, sources, sources[1]);
}

/* A few contiguous copies fit the arguments of the collectives' kernel, which has graphs. */
static void add_as_tasks(const transfer_batch_t *batch, launcher_t *launcher)
{
    for (const batch_part_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        if (part->kernel_bytes > 0) {
            strided_t from = kernel_side(batch, part, &part->transfer->from);
            strided_t to = kernel_side(batch, part, &part->transfer->to);
            onc_launcher_use(launcher, NULL);
            onc_launcher_add_copy(launcher, part->kernel_bytes, from.base + from.first,
                                  to.base + to.first);
        }
    }
}

/*
 * Every row gets as many blocks as the longest needs. So in a table, parts that are longer than the
 * mean are split, which at most doubles the rows.
 */
static CUresult launch_as_rows(transfer_batch_t *batch, kernel_work_t work,
                               const launcher_t *launcher)
{
    size_t row_bytes = work.has_gaps ? sizeof(row_t) : offsetof(row_t, from);
    row_list_t list = {.arguments.row_bytes = row_bytes};
    size_t most_inline = sizeof list.arguments.rows / row_bytes;
    size_t longest = SIZE_MAX;
    if (work.count > most_inline && batch->table == NULL) {
        batch->table = onc_pinned_take(batch->gpu, 2 * row_bytes * work.count);
    }
    if (batch->table != NULL && onc_pinned_pin(batch->table) == CUDA_SUCCESS) {
        list.table = batch->table->memory;
        list.arguments.table = batch->table->device_address;
        longest = roundup(work.bytes / work.count + 1, SHORTEST_SPLIT);
    }
    for (const batch_part_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        for (batch_part_t rest = *part; rest.kernel_bytes > 0;) {
            if (list.table == NULL && list.count == most_inline) {
                ONC_TRY(onc_rows_launch(&list, launcher, 0));
            }
            size_t bytes = MIN(rest.kernel_bytes, longest);
            strided_t from = kernel_side(batch, &rest, &part->transfer->from);
            strided_t to = kernel_side(batch, &rest, &part->transfer->to);
            onc_rows_add(&list, &from, &to, bytes);
            rest.first += bytes;
            rest.in_bounce += bytes;
            rest.kernel_bytes -= bytes;
        }
    }
    return onc_rows_launch(&list, launcher, batch->flag.device_address);
}

static bool end_adjoins(const onc_end_t *earlier, size_t offset, const onc_end_t *later)
{
    return earlier->memory == ONC_DEVICE && later->memory == ONC_DEVICE &&
           earlier->data.base + earlier->data.first + offset ==
               later->data.base + later->data.first;
}

/* A part that continues the previous one at both ends becomes part of its copy. */
static void add_kernel_part(kernel_work_t *work, batch_part_t *part)
{
    const onc_transfer_t *transfer = part->transfer;
    batch_part_t *last = work->last_without_gaps;
    bool has_gaps = end_has_gaps(&transfer->from) || end_has_gaps(&transfer->to);
    work->bytes += part->bytes;
    if (last != NULL && !has_gaps &&
        end_adjoins(&last->transfer->from, last->kernel_bytes, &transfer->from) &&
        end_adjoins(&last->transfer->to, last->kernel_bytes, &transfer->to)) {
        last->kernel_bytes += part->bytes;
        return;
    }
    part->kernel_bytes = part->bytes;
    work->last_without_gaps = has_gaps ? NULL : part;
    work->count++;
    work->has_gaps |= has_gaps;
    work->needs_event |=
        transfer->to.memory == ONC_MANAGED || (touches_host(transfer) && !transfer->by_kernel);
}

/* Copies never queue behind a kernel, which may stall, unless both follow the default stream. */
static onc_stream_t stream_for_kernels(const transfer_batch_t *batch)
{
    return onc_stream_is_ordered(batch->stream) ? batch->stream : ONC_STREAM_COPIES;
}

static CUstream stream_for_copies(const transfer_batch_t *batch)
{
    return batch->gpu
        ->streams[batch->stream == ONC_STREAM_COPIES ? ONC_STREAM_UPLOADS : batch->stream];
}

static CUresult launch_all(transfer_batch_t *batch, launcher_t *launcher)
{
    kernel_work_t work = {0};
    launcher->graph_after = GRAPH_AFTER;
    for (batch_part_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        if (part->by_kernel && !part->transfer->atomic) {
            add_kernel_part(&work, part);
            launcher->writes_to_host |= end_is_on_host(&part->transfer->to);
        } else if (part->by_kernel) {
            add_atomic(launcher, part->transfer);
        }
    }
    if (work.count > MOST_MESSAGES_IN_GRAPH && batch->parts->transfer->hooks != NULL &&
        !batch->parts->transfer->may_recur) {
        launcher->graph_after = 0;
    }
    if (!work.needs_event) {
        batch->flag = onc_flag_take(batch->gpu, launcher->stream, &batch->kernels_end);
    }
    if (!work.has_gaps && work.count <= BATCH_TASKS) {
        add_as_tasks(batch, launcher);
        return onc_launcher_close(launcher, batch->flag.device_address);
    }
    ONC_TRY(onc_launcher_close(launcher, 0));
    return launch_as_rows(batch, work, launcher);
}

static void forget_kernels(transfer_batch_t *batch)
{
    onc_event_clear(&batch->kernels_end);
    onc_flag_give_back(batch->gpu, &batch->flag);
}

/* All that goes by kernel, in one launch unless atomic updates need more. */
static CUresult launch_kernels(transfer_batch_t *batch)
{
    launcher_t launcher;
    onc_launcher_open(&launcher, batch->gpu, stream_for_kernels(batch), NULL);
    if (onc_stream_is_ordered(batch->stream)) {
        onc_claim_waive(&batch->claim, batch->gpu);
    } else {
        onc_claim_cover(&batch->claim, &launcher);
    }
    ONC_TRY(launch_all(batch, &launcher));
    return batch->flag.device_address == 0
               ? onc_claim_record_end(&batch->claim, &batch->kernels_end, batch->gpu,
                                      launcher.stream)
               : CUDA_SUCCESS;
}

static bool takes_turns(const transfer_batch_t *batch)
{
    return !batch->gpu->under_mps && !batch->parts->transfer->takes_no_turns;
}

/*
 * One launch is quicker than several copies, and as a graph also than one small upload. But copies
 * never wait for another's kernel.
 */
static void share_kernel(const transfer_batch_t *batch)
{
    const onc_transfer_t *first = batch->parts->transfer;
    bool is_small_upload = first->may_share_kernel && end_is_on_host(&first->from) &&
                           batch->bytes <= LARGEST_LONE_UPLOAD;
    if ((batch->count < FEWEST_IN_KERNEL && !is_small_upload) ||
        onc_stream_is_ordered(batch->stream) || takes_turns(batch) ||
        stalls_are_possible(batch->gpu) ||
        (is_small_upload && onc_transfer_load_kernels(batch->gpu) != CUDA_SUCCESS)) {
        return;
    }
    for (const batch_part_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        part->transfer->by_kernel |= part->transfer->may_share_kernel;
    }
}

/* With an error for `kernels`, the copy engines do all that they can. */
static CUresult enqueue_copies(transfer_batch_t *batch, CUresult kernels, bool *needs_kernels)
{
    copier_t copier = {.stream = stream_for_copies(batch),
                       .avoids_compute_engine = takes_turns(batch),
                       .may_use_cpu = batch->gpu->shares_managed_memory &&
                                      !onc_stream_is_ordered(batch->stream)};
    for (batch_part_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        locate(batch->gpu, &part->transfer->from);
        locate(batch->gpu, &part->transfer->to);
        CUresult obstacle = kernels == CUDA_SUCCESS ? try_kernel(batch, part->transfer) : kernels;
        part->by_kernel = obstacle == CUDA_SUCCESS;
        *needs_kernels |= part->by_kernel;
        if (!part->by_kernel) {
            add_to_copier(batch, part, &copier, obstacle);
        }
    }
    ONC_TRY(copier_finish(&copier));
    return copier.has_queued ? onc_event_record(&batch->copies_end, batch->gpu, copier.stream)
                             : CUDA_SUCCESS;
}

void batch_abandon(transfer_batch_t *batch, bool context_alive)
{
    if (context_alive) {
        onc_cuda.cuStreamSynchronize(stream_for_copies(batch));
        onc_cuda.cuStreamSynchronize(batch->gpu->streams[stream_for_kernels(batch)]);
    }
    onc_event_clear(&batch->copies_end);
    onc_claim_end(&batch->claim, false);
    forget_kernels(batch);
}

CUresult batch_launch(transfer_batch_t *batch)
{
    bool needs_kernels = false;
    CUresult result = CUDA_SUCCESS;
    if (onc_stream_is_ordered(batch->stream)) {
        result = onc_order_stream(&batch->copies_end, batch->gpu, batch->stream);
        onc_event_clear(&batch->copies_end);
    }
    share_kernel(batch);
    result = result == CUDA_SUCCESS ? enqueue_copies(batch, CUDA_SUCCESS, &needs_kernels) : result;
    CUresult kernels =
        result == CUDA_SUCCESS && needs_kernels ? launch_kernels(batch) : CUDA_SUCCESS;
    /* Making a copy twice does no harm. */
    if (kernels != CUDA_SUCCESS) {
        batch_abandon(batch, true);
        result = enqueue_copies(batch, kernels, &needs_kernels);
    }
    if (result != CUDA_SUCCESS) {
        batch_abandon(batch, true);
    }
    return result;
}

static CUresult poll_kernels(transfer_batch_t *batch)
{
    CUresult result = onc_claim_poll(&batch->claim, &batch->kernels_end);
    if (result != CUDA_ERROR_NOT_READY || !onc_claim_needs_relaunch(&batch->claim)) {
        return result;
    }
    ONC_IN_CONTEXT(batch->gpu);
    forget_kernels(batch);
    ONC_TRY(launch_kernels(batch));
    return onc_claim_poll(&batch->claim, &batch->kernels_end);
}

CUresult batch_poll(transfer_batch_t *batch)
{
    CUresult result = poll_kernels(batch);
    result = result == CUDA_SUCCESS ? onc_event_poll(&batch->copies_end) : result;
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        bool alive = onc_gpu_alive(batch->gpu);
        bool switched = alive && onc_gpu_enter(batch->gpu);
        batch_abandon(batch, alive);
        onc_gpu_leave(switched);
    }
    return result;
}
