// Copies, reductions and scans over several ranks' buffers, and copies between datatypes.
#include "runtime/kernels/access.cuh"
#include "runtime/kernels/bfloat16.cuh"
#include "runtime/kernels/reductions.h"

#include <stddef.h>

namespace
{

constexpr unsigned loads_in_flight = 4;

DEVICE uint64_t thread_index()
{
    return static_cast<uint64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

DEVICE uint64_t thread_count()
{
    return static_cast<uint64_t>(gridDim.x) * blockDim.x;
}

// A kernel that has been withdrawn touches nothing else, since its memory may be gone by now.
DEVICE bool is_withdrawn(const signal_t &signal)
{
    return signal.claim != 0 && decide_for_block([&] {
               uint32_t found = compare_and_swap(signal.claim, 0, 1);
               if (found == 0 && signal.start_flag != 0) {
                   report(signal.start_flag, 1);
               }
               return found != 0 && (found & 1) == 0;
           });
}

DEVICE void signal_when_finished(const signal_t &signal)
{
    if (signal.flag == 0 && signal.claim == 0) {
        return;
    }
    wait_for_block();
    if (threadIdx.x != 0) {
        return;
    }
    uint32_t blocks = gridDim.x * gridDim.y;
    if (blocks > 1 && !count_up_to(signal.finished_blocks, blocks - 1)) {
        return;
    }
    if (signal.claim != 0) {
        constexpr uint64_t one_run = uint64_t{1} << 8 * offsetof(claim_word_t, runs);
        add_atomically(signal.claim, one_run - 1);
    }
    if (signal.flag == 0) {
        return;
    }
    // One for the whole grid: in every block, it slows a large kernel by a third.
    if (signal.system_scope != 0) {
        fence_system();
    }
    store_for_host(signal.flag, 1);
}

// One thread reads a position of every source, in order, before it writes that position of any
// target. That gives every rank the same bits, and lets a target be a source too.
template <class Op, class Access, class Batch>
DEVICE void reduce_at(const Batch &batch, const task_t &task, uint64_t offset)
{
    const uint64_t *sources = batch.addresses + task.first_source;
    typename Access::value total{};
    ROLLED
    for (unsigned first = 0; first < task.sources; first += loads_in_flight) {
        typename Access::value loaded[loads_in_flight];
        UNROLL
        for (unsigned i = 0; i < loads_in_flight; i++) {
            if (first + i < task.sources) {
                loaded[i] = Access::load(sources[first + i] + offset);
            }
        }
        UNROLL
        for (unsigned i = 0; i < loads_in_flight; i++) {
            if (first + i < task.sources) {
                total = first + i == 0 ? loaded[i] : combine<Op, Access>(total, loaded[i]);
            }
        }
    }
    ROLLED
    for (unsigned i = 0; i < task.targets; i++) {
        Access::store(batch.addresses[task.first_target + i] + offset, total);
    }
}

// Source i + 1 is read before target i is written: an exclusive scan passes its targets shifted
// by one, so in place those two are the same buffer.
template <class Op, class Access, class Batch>
DEVICE void scan_at(const Batch &batch, const task_t &task, uint64_t offset)
{
    const uint64_t *sources = batch.addresses + task.first_source;
    const uint64_t *targets = batch.addresses + task.first_target;
    typename Access::value total = Access::load(sources[0] + offset);
    ROLLED
    for (unsigned i = 0; i < task.sources; i++) {
        bool more = i + 1 < task.sources;
        typename Access::value next = more ? Access::load(sources[i + 1] + offset) : total;
        if (targets[i] != 0) {
            Access::store(targets[i] + offset, total);
        }
        total = combine<Op, Access>(total, next);
    }
}

// This thread's vectors, as offsets in the task.
struct share {
    uint64_t at, end, step;
};

DEVICE share share_of(const task_t &task)
{
    uint64_t end = task.head + task.vectors * VECTOR_BYTES;
    if (task.rounds == 0) {
        return {task.head + thread_index() * VECTOR_BYTES, end, thread_count() * VECTOR_BYTES};
    }
    uint64_t step = blockDim.x * uint64_t{VECTOR_BYTES};
    uint64_t first = task.head + blockIdx.x * step * task.rounds;
    uint64_t last = first + step * task.rounds;
    return {first + threadIdx.x * uint64_t{VECTOR_BYTES}, last < end ? last : end, step};
}

template <class Op, class Access, class Batch>
DEVICE void fold_at(const Batch &batch, const task_t &task, uint64_t offset)
{
    if constexpr (is_of_bfloat16<Access>) {
        fold_bfloat16_at<Op, Access, loads_in_flight>(batch.addresses, task, offset);
    } else if (task.fold == FOLD_TOTAL) {
        reduce_at<Op, Access>(batch, task, offset);
    } else {
        scan_at<Op, Access>(batch, task, offset);
    }
}

template <class Op, class Access, class Batch>
DEVICE void fold_vectors(const Batch &batch, const task_t &task)
{
    ROLLED
    for (share own = share_of(task); own.at < own.end; own.at += own.step) {
        fold_at<Op, Access>(batch, task, own.at);
    }
}

template <class Op, class T, class Batch>
DEVICE void fold_edges(const Batch &batch, const task_t &task)
{
    uint64_t body = task.vectors * VECTOR_BYTES;
    ROLLED
    for (uint64_t at = thread_index() * sizeof(T); at < task.bytes - body;
         at += thread_count() * sizeof(T)) {
        fold_at<Op, single_access<T>>(batch, task, at < task.head ? at : at + body);
    }
}

template <class Op, class T>
DEVICE void reduce(const batch_t &batch)
{
    if (is_withdrawn(batch.signal)) {
        return;
    }
    const task_t &task = batch.tasks[blockIdx.y];
    if (task.aligned != 0) {
        fold_vectors<Op, aligned_access<T>>(batch, task);
    } else {
        fold_vectors<Op, shifted_access<T>>(batch, task);
    }
    fold_edges<Op, T>(batch, task);
    signal_when_finished(batch.signal);
}

// With one source, loads in flight come from several positions.
template <class Access, class Batch>
DEVICE void copy_vectors(const Batch &batch, const task_t &task)
{
    uint64_t source = batch.addresses[task.first_source];
    auto [first, end, step] = share_of(task);
    ROLLED
    for (uint64_t at = first; at < end; at += loads_in_flight * step) {
        typename Access::value loaded[loads_in_flight];
        UNROLL
        for (unsigned i = 0; i < loads_in_flight; i++) {
            if (at + i * step < end) {
                loaded[i] = Access::load(source + at + i * step);
            }
        }
        ROLLED
        for (unsigned t = 0; t < task.targets; t++) {
            uint64_t target = batch.addresses[task.first_target + t];
            UNROLL
            for (unsigned i = 0; i < loads_in_flight; i++) {
                if (at + i * step < end) {
                    Access::store(target + at + i * step, loaded[i]);
                }
            }
        }
    }
}

template <class Batch>
DEVICE void copy_task(const Batch &batch, const task_t &task)
{
    if (task.aligned != 0) {
        copy_vectors<aligned_access<u32>>(batch, task);
    } else {
        copy_vectors<shifted_access<u32>>(batch, task);
    }
    fold_edges<op_bor, u8>(batch, task);
}

DEVICE const run_t &find_run(uint64_t runs, uint32_t first, uint32_t count, uint64_t position)
{
    for (uint32_t end = first + count; end - first > 1;) {
        uint32_t middle = first + (end - first) / 2;
        if (memory<run_t>(runs + middle * sizeof(run_t))->packed_start <= position) {
            first = middle;
        } else {
            end = middle;
        }
    }
    return *memory<run_t>(runs + first * sizeof(run_t));
}

// The address of the byte that has this position in the copy.
DEVICE uint64_t address_of(const strided_t &data, uint64_t position)
{
    uint64_t address = data.base;
    position += data.first;
    ROLLED
    for (unsigned i = 0; i < data.level_count; i++) {
        address += position / data.levels[i].block_bytes * data.levels[i].stride;
        position %= data.levels[i].block_bytes;
    }
    ROLLED
    for (uint32_t first = 0, count = data.run_count; count != 0;) {
        const run_t &run = find_run(data.runs, first, count, position);
        position -= run.packed_start;
        address += run.offset + position / run.block_bytes * run.stride;
        position %= run.block_bytes;
        first = data.run_count + run.first_inner;
        count = run.inner_count;
    }
    return address + position;
}

template <class Unit>
DEVICE void copy_units(const row_t &row)
{
    ROLLED
    for (uint64_t at = thread_index() * sizeof(Unit); at < row.task.bytes;
         at += thread_count() * sizeof(Unit)) {
        *memory<Unit>(address_of(row.to, at)) = *memory<Unit>(address_of(row.from, at));
    }
}

// With the task's shape spelt out, the compiler keeps all of it in registers.
DEVICE void copy_contiguous(const row_t &row)
{
    const task_t &given = row.task;
    const struct {
        uint64_t addresses[2];
    } ends = {{row.addresses[0], row.addresses[1]}};
    copy_task(ends, task_t{given.bytes, given.vectors, 0, given.head, given.aligned, FOLD_TOTAL, 0,
                           1, 1, 1, 0});
}

DEVICE void copy_row(const row_t &row)
{
    switch (row.unit) {
    case 0:
        copy_contiguous(row);
        break;
    case sizeof(words):
        copy_units<words>(row);
        break;
    case sizeof(u64):
        copy_units<u64>(row);
        break;
    case sizeof(u32):
        copy_units<u32>(row);
        break;
    case sizeof(u16):
        copy_units<u16>(row);
        break;
    default:
        copy_units<u8>(row);
    }
}

} // namespace

KERNEL(onc_copy, batch_t)
{
    if (is_withdrawn(arguments.signal)) {
        return;
    }
    copy_task(arguments, arguments.tasks[blockIdx.y]);
    signal_when_finished(arguments.signal);
}

// A table is in host memory, so each block reads its row only once.
KERNEL(onc_transfer, rows_t)
{
    SHARED union {
        row_t row;
        uint64_t word[sizeof(row_t) / sizeof(uint64_t)];
    } own;
    if (is_withdrawn(arguments.signal)) {
        return;
    }
    uint64_t offset = blockIdx.y * arguments.row_bytes;
    block_step([&](unsigned thread) {
        const auto *inline_rows = reinterpret_cast<const uint64_t *>(arguments.rows);
        for (unsigned i = thread; i < arguments.row_bytes / sizeof(uint64_t); i += blockDim.x) {
            uint64_t at = offset + i * sizeof(uint64_t);
            own.word[i] = arguments.table != 0 ? *memory<uint64_t>(arguments.table + at)
                                               : inline_rows[at / sizeof(uint64_t)];
        }
    });
    block_step([&](unsigned) { copy_row(own.row); });
    signal_when_finished(arguments.signal);
}

#define DEFINE_REDUCTION(op, element)                                                              \
    KERNEL(onc_reduce_##op##_##element, batch_t)                                                   \
    {                                                                                              \
        reduce<op_##op, element>(arguments);                                                       \
    }

ONC_REDUCTIONS(DEFINE_REDUCTION)
