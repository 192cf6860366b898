/*
 * Contiguous updates go in rounds. A round downloads an image of all that they read, applies them
 * to that one after another, and uploads what they have written. Those that overlap in the window
 * overlap in the image too. Any other update goes alone, slice by slice.
 */
#include "onesided/updates.h"

#include "onesided/by_host.h"
#include "onesided/together.h"

#include <sys/param.h>

enum {
    /* One poll updates no more than this. Atomicity is by element, so others may come in between.
     */
    SLICE_BYTES = 256 << 10
};

typedef struct {
    served_t *access;
    uintptr_t low, high; /* in the window */
    char *image;
    bool is_copied;       /* it is read, for the download; it was written, for the upload */
    size_t stretch_bytes; /* of a copy that begins with it, or 0 */
} update_t;

static bool is_update(const served_t *access)
{
    return call_is_atomic(&access->call) && access->error == MPI_SUCCESS;
}

static void update_slice(updates_t *updates)
{
    served_t *access = updates->next;
    const rma_call_t *call = &access->call;
    size_t first = updates->updated_bytes;
    size_t bytes = MIN(access->bytes - first,
                       SLICE_BYTES - SLICE_BYTES % element_of(call->target)->super.size);
    char *old = call_fetches(call) ? access->fetched + first : malloc(bytes);
    char *sent = access->sent + (call_writes(call) ? first : 0);
    onc_end_t target = end_of_buffer(call->target);
    target.data.first = first;
    onc_gpu_t *gpu = NULL;
    CUresult result =
        old != NULL ? onc_gpu_of(&access->allocation, &gpu) : CUDA_ERROR_OUT_OF_MEMORY;
    result = result == CUDA_SUCCESS ? by_host_update(call, gpu, target, bytes, sent, old) : result;
    if (!call_fetches(call)) {
        free(old);
    }
    access->error = onc_transfer_error(result);
    updates->updated_bytes += bytes;
    if (updates->updated_bytes == access->bytes || result != CUDA_SUCCESS) {
        updates->updated_bytes = 0;
        updates->next++;
    }
}

static int by_address(const void *a, const void *b)
{
    uintptr_t first = (*(update_t *const *)a)->low;
    uintptr_t second = (*(update_t *const *)b)->low;
    return (first > second) - (first < second);
}

/* The image is the window without the bytes that no update touches. */
static void place_in_image(update_t **sorted, size_t count, char *image)
{
    uintptr_t high = 0;
    size_t left_out = 0;
    for (size_t i = 0; i < count; i++) {
        left_out += sorted[i]->low > high ? sorted[i]->low - high : 0;
        sorted[i]->image = image + (sorted[i]->low - left_out);
        high = MAX(high, sorted[i]->high);
    }
}

/* Joins what overlaps or adjoins within one allocation. Returns how many copies that leaves. */
static size_t join_stretches(update_t **sorted, size_t count)
{
    size_t stretches = 0;
    update_t *first = NULL;
    for (size_t i = 0; i < count; i++) {
        update_t *update = sorted[i];
        update->stretch_bytes = 0;
        if (!update->is_copied) {
            continue;
        }
        if (first == NULL || update->low > first->low + first->stretch_bytes ||
            update->access->allocation.base != first->access->allocation.base) {
            first = update;
            stretches++;
        }
        first->stretch_bytes = MAX(first->stretch_bytes, update->high - first->low);
    }
    return stretches;
}

static CUresult copy_image(update_t **sorted, size_t count, direction_t direction)
{
    together_t together = {direction, .count = join_stretches(sorted, count)};
    CUresult result = CUDA_SUCCESS;
    size_t submitted = 0;
    for (; submitted < count; submitted++) {
        const update_t *update = sorted[submitted];
        served_t *access = update->access;
        if (update->stretch_bytes == 0) {
            continue;
        }
        result = together_describe(
            &together, &access->transfer, (block_t){update->low, update->stretch_bytes, MPI_BYTE},
            &access->allocation, end_at((uintptr_t)update->image, ONC_PAGEABLE),
            update->stretch_bytes);
        if (result != CUDA_SUCCESS) {
            break;
        }
        onc_transfer_submit(&access->transfer);
    }
    for (size_t i = 0; i < submitted; i++) {
        if (sorted[i]->stretch_bytes > 0) {
            CUresult own = onc_transfer_await(&sorted[i]->access->transfer);
            result = result == CUDA_SUCCESS ? own : result;
        }
    }
    return result;
}

static CUresult apply(update_t *update)
{
    const served_t *access = update->access;
    if (call_fetches(&access->call)) {
        memcpy(access->fetched, update->image, access->bytes);
    }
    update->is_copied = by_host_writes(&access->call, access->bytes, access->sent, update->image);
    if (update->is_copied) {
        ONC_TRY(by_host_combine(&access->call, access->bytes, access->sent, update->image));
        memcpy(update->image, access->sent, access->bytes);
    }
    return CUDA_SUCCESS;
}

/* `round` has room for the updates, then for a pointer to each, and then for their bytes. */
static CUresult run_round(served_t *access, size_t count, update_t *round)
{
    update_t **sorted = (update_t **)(round + count);
    for (size_t i = 0; i < count; access++) {
        if (is_update(access)) {
            uintptr_t low = block_start(access->call.target);
            round[i] = (update_t){access, low, low + access->bytes,
                                  .is_copied = by_host_reads_target(&access->call)};
            sorted[i] = &round[i];
            i++;
        }
    }
    qsort((void *)sorted, count, sizeof(update_t *), by_address);
    place_in_image(sorted, count, (char *)(sorted + count));
    ONC_TRY(copy_image(sorted, count, TO_PACKED));
    for (size_t i = 0; i < count; i++) {
        ONC_TRY(apply(&round[i]));
    }
    return copy_image(sorted, count, FROM_PACKED);
}

/* False if the next update has to go alone. */
static bool update_round(updates_t *updates)
{
    size_t count = 0;
    size_t bytes = 0;
    served_t *end = updates->next;
    for (; updates->updated_bytes == 0 && end < updates->end; end++) {
        if (!is_update(end)) {
            continue;
        }
        if (!block_is_dense(end->call.target) || bytes + end->bytes > SLICE_BYTES) {
            break;
        }
        count++;
        bytes += end->bytes;
    }
    update_t *round =
        count > 1 ? malloc(count * (sizeof *round + sizeof(update_t *)) + bytes) : NULL;
    if (round == NULL) {
        return false;
    }
    int error = onc_transfer_error(run_round(updates->next, count, round));
    for (size_t i = 0; i < count; i++) {
        round[i].access->error = error;
    }
    free(round);
    updates->next = end;
    return true;
}

static bool any_is_left(updates_t *updates)
{
    while (updates->next < updates->end && !is_update(updates->next)) {
        updates->next++;
    }
    return updates->next < updates->end;
}

bool updates_advance(updates_t *updates, regions_t *regions)
{
    if (any_is_left(updates) && regions_try_lock(&regions->accumulating)) {
        if (!update_round(updates)) {
            update_slice(updates);
        }
        regions_unlock(&regions->accumulating);
    }
    return !any_is_left(updates);
}
