#include "messages/passage.h"

#include "compat/puts.h"
#include "messages/marks.h"
#include "messages/neighbours.h"
#include "messages/packing.h"
#include "messages/pipeline.h"
#include "runtime/transfer/host_copy.h"
#include "runtime/util/limits.h"

#include <sys/mman.h>
#include <sys/param.h>

enum {
    ALWAYS_BOUNCED_BYTES = 4 << 10,
    HALO_BLOCKS_BYTES = 64 * SMALLEST_PINNED,
    LONG_BYTES = 32 << 20,  /* from here, overlapping the copies gains more than fragments cost */
    LEAST_GUARDED_BYTES = 2 /* compat_pml_guarded_byte does not guard a count of 1 */
};

static compat_pml_ability_t ability;
static bool is_ucx, transport_takes_host_memory, fetches_are_cut_short, puts_are_cut_short;
static atomic_size_t budgeted_bytes;

void passage_start(compat_pml_ability_t given, bool cuts_fetches_short)
{
    ability = given;
    is_ucx = compat_pml_is("ucx");
    transport_takes_host_memory = given == COMPAT_PML_COPIES_TO_HOST || ucx_would_stage();
    fetches_are_cut_short = cuts_fetches_short;
    puts_are_cut_short = compat_pml_ability() == COMPAT_PML_COPIES_TO_HOST && compat_guard_puts();
    budgeted_bytes = 0;
}

compat_pml_ability_t passage_ability(void)
{
    return ability;
}

static bool pml_takes(const onc_pointer_t *pointer)
{
    return ability == COMPAT_PML_TAKES_ALL ||
           (ability == COMPAT_PML_TAKES_CONTIGUOUS && (!is_ucx || ucx_survives(pointer)));
}

static void charge_budget(message_t *message, size_t capacity)
{
    if (message->packed.budgeted_bytes == 0) {
        budgeted_bytes += message->packed.budgeted_bytes = capacity;
    }
}

/* Whether its whole block may be pinned, beside those of the other messages under way. */
static bool fits_budget(message_t *message, size_t bytes)
{
    size_t capacity = onc_pinned_capacity(bytes);
    size_t reserved = ability == COMPAT_PML_COPIES_TO_HOST ? pipeline_share() : 0;
    if (budgeted_bytes + capacity + reserved <= onc_limits.pinned_bytes) {
        charge_budget(message, capacity);
    }
    return message->packed.budgeted_bytes > 0;
}

static bool take_scratch(message_t *message, size_t bytes)
{
    packed_t *packed = &message->packed;
    uint64_t address = 0;
    if (ability != COMPAT_PML_TAKES_CONTIGUOUS || message->location.dense || bytes <= SMALL_BYTES ||
        !location_holds(&message->location, bytes) ||
        location_describe(&message->location, message->block, &message->end) != CUDA_SUCCESS ||
        onc_scratch_take(message->gpu, SCRATCH_MESSAGES, bytes, &packed->chunk, &address) !=
            CUDA_SUCCESS) {
        return false;
    }
    if (!pml_takes(&packed->chunk->pointer)) {
        onc_scratch_give_back(packed->chunk);
        packed->chunk = NULL;
        return false;
    }
    packed->address = address;
    return true;
}

static void *take_small_memory(message_t *message, size_t bytes)
{
    if (message->small_capacity < bytes) {
        free(message->small_memory);
        message->small_memory = malloc(bytes);
        message->small_capacity = message->small_memory != NULL ? bytes : 0;
    }
    return message->small_memory;
}

/* A block of its own saves a copy, but has to be pinned first. So a halo gets them, and no flood.
 */
static bool takes_block(message_t *message, size_t bytes, bool is_afar)
{
    return bytes > SMALL_BYTES ||
           (is_afar && bytes > ALWAYS_BOUNCED_BYTES && budgeted_bytes < HALO_BLOCKS_BYTES &&
            fits_budget(message, bytes));
}

static void take_host_memory(message_t *message, size_t bytes, bool is_afar)
{
    packed_t *packed = &message->packed;
    if (!takes_block(message, bytes, is_afar)) {
        packed->address = (uintptr_t)take_small_memory(message, MAX(bytes, LEAST_GUARDED_BYTES));
        packed->is_small = true;
    } else if ((packed->pinned = onc_pinned_take(message->gpu, bytes)) != NULL) {
        packed->address = (uintptr_t)packed->pinned->memory;
        if (packed->pinned->device_address != 0) {
            charge_budget(message, packed->pinned->capacity);
        }
    }
    if (packed->address == 0) {
        message->status.MPI_ERROR = onc_transfer_error(CUDA_ERROR_OUT_OF_MEMORY);
    }
}

static bool is_fetched_near(const message_t *message)
{
    return fetches_are_cut_short &&
           (message->neighbour != NULL || neighbours_are_near(message->call.envelope));
}

/*
 * Unguarded host memory is fetched or put whole, which saves a copy at each end. Within the node,
 * that also needs none of the acknowledgements that pml/ob1 loses while btl/sm is full. But there a
 * rank without the plug-ins might fetch into device memory with the CPU.
 */
static bool may_go_whole(const message_t *message)
{
    const envelope_t *envelope = &message->call.envelope;
    if (!puts_are_cut_short && !is_fetched_near(message)) {
        return false;
    }
    return !envelope->is_send || (envelope->peer != ompi_comm_rank(envelope->comm) &&
                                  neighbour_is_missing(*envelope) != REASON_NO_PLUGIN);
}

static ompi_datatype_t *type_of_packed(const message_t *message)
{
    return message->packed.chunk != NULL || may_go_whole(message) ? MPI_BYTE
                                                                  : compat_pml_guarded_byte();
}

/*
 * False if it is staged whole. A receive that a rank of this node may send to is not piped, so that
 * ob1 can fetch into it; see single_copy.c. One that is staged need not wait for its mark.
 */
static bool choose_fragments(message_t *message, size_t bytes, bool is_afar)
{
    if (ability != COMPAT_PML_COPIES_TO_HOST || bytes <= SMALL_BYTES) {
        return false;
    }
    ompi_datatype_t *type = packing_piped_byte();
    bool leaves_node = is_afar && !is_fetched_near(message);
    bool is_quicker = type != NULL && leaves_node && bytes >= LONG_BYTES && mark_ask(message);
    if (!is_quicker && fits_budget(message, bytes)) {
        return false;
    }
    if (type != NULL && (leaves_node || message_is_send(message))) {
        message->packed.is_piped = true;
        message->below = (block_t){(uintptr_t)message, bytes, type};
    }
    return true;
}

/* An ordinary message from a neighbour is nearly always host memory, so its receive offers that. */
void passage_choose(message_t *message)
{
    const location_t *location = &message->location;
    size_t bytes = block_bytes(message->block);
    bool is_afar = message->neighbour == NULL && !message->direct.is_resent &&
                   !(message->call.envelope.peer == MPI_ANY_SOURCE && neighbours_are_all());
    message->below = message->block;
    if (is_afar && (location->dense || ability == COMPAT_PML_TAKES_ALL) &&
        pml_takes(&location->pointer)) {
        if (location->dense) {
            message->below = (block_t){location->bounds.low, bytes, MPI_BYTE};
        }
        return;
    }
    if (!(is_afar && take_scratch(message, bytes))) {
        if (choose_fragments(message, bytes, is_afar)) {
            return;
        }
        take_host_memory(message, bytes, is_afar);
    }
    message->below = (block_t){message->packed.address,
                               message_is_send(message) ? bytes : MAX(bytes, LEAST_GUARDED_BYTES),
                               type_of_packed(message)};
}

bool passage_is_on_device(const message_t *message)
{
    const packed_t *packed = &message->packed;
    return message->gpu != NULL && packed->pinned == NULL && !packed->is_small && !packed->is_piped;
}

/*
 * A short message for a long receive is not worth pinning all of its block. What is not pinned goes
 * through the engine's bounce buffers.
 */
static bool goes_pinned(message_t *message, size_t bytes)
{
    const pinned_t *pinned = message->packed.pinned;
    if (pinned->device_address == 0 && bytes < pinned->bytes / 4) {
        return false;
    }
    if (fits_budget(message, pinned->bytes)) {
        return true;
    }
    madvise(pinned->memory, pinned->capacity, MADV_HUGEPAGE);
    return false;
}

void passage_describe_copy(message_t *message, size_t bytes, direction_t direction)
{
    packed_t *packed = &message->packed;
    onc_end_t own = packed->chunk != NULL ? message->end : end_of_buffer(message->block);
    onc_end_t other = end_at(packed->address, packed->chunk != NULL ? ONC_DEVICE : ONC_PAGEABLE);
    if (packed->pinned != NULL && goes_pinned(message, bytes)) {
        other = end_in_pinned(packed->pinned, 0);
    }
    packed->is_written = true;
    message->transfer = host_transfer(message->gpu, own, other, bytes, direction);
    message->transfer.takes_no_turns = neighbours_exist() && !neighbours_take_turns();
    message->transfer.may_share_kernel = packed->chunk == NULL && bytes <= SHORT_BYTES &&
                                         !message->location.pointer.managed &&
                                         location_holds(&message->location, bytes);
}

send_reason_t passage_reason_for_staging(const message_t *message)
{
    if (message->reason != REASON_NONE) {
        return message->reason;
    }
    if (ability == COMPAT_PML_TAKES_CONTIGUOUS && block_bytes(message->block) <= SMALL_BYTES) {
        return REASON_SMALL;
    }
    send_reason_t reason = neighbour_is_missing(message->call.envelope);
    if (reason != REASON_NONE) {
        return reason;
    }
    return transport_takes_host_memory ? REASON_TRANSPORT : REASON_PML;
}

void passage_give_back(message_t *message)
{
    packed_t *packed = &message->packed;
    CUresult result = packed->is_piped ? pipeline_end(message) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS) {
        message->status.MPI_ERROR = onc_transfer_error(result);
    }
    if (packed->budgeted_bytes > 0) {
        budgeted_bytes -= packed->budgeted_bytes;
    }
    if (packed->pinned != NULL) {
        (packed->is_written ? onc_pinned_give_back : onc_pinned_give_back_unused)(packed->pinned);
    }
    if (packed->chunk != NULL) {
        onc_scratch_give_back(packed->chunk);
    }
}
