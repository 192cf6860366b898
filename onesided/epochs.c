/* The calls that complete accesses. Each ends ours, and has Open MPI's window synchronise. */
#include "onesided/calls.h"

#include "onesided/copies.h"
#include "onesided/lower.h"
#include "onesided/remote.h"
#include "onesided/server.h"
#include "runtime/cuda/order.h"
#include "runtime/ipc/exports.h"

/* Leaves `*gpu` NULL for memory that has been freed. */
static CUresult find_gpu(const void *memory, onc_gpu_t **gpu)
{
    onc_pointer_t pointer;
    *gpu = NULL;
    return onc_pointer_on_device(memory, &pointer) ? onc_gpu_of(&pointer, gpu) : CUDA_SUCCESS;
}

static CUresult await_gpu(onc_gpu_t *gpu)
{
    onc_event_t work = {0};
    CUresult result = onc_order_mark(&work, gpu);
    if (result == CUDA_SUCCESS) {
        while ((result = onc_event_poll(&work)) == CUDA_ERROR_NOT_READY) {
            opal_progress();
        }
    }
    onc_event_clear(&work);
    return result;
}

int await_application(const void *device_memory)
{
    onc_gpu_t *gpu = NULL;
    CUresult result = find_gpu(device_memory, &gpu);
    return onc_transfer_error(result == CUDA_SUCCESS && gpu != NULL ? await_gpu(gpu) : result);
}

static CUresult hand_over(regions_t *regions)
{
    onc_gpu_t *awaited = NULL;
    for (int i = 0; regions != NULL && i < regions->count; i++) {
        regions_lock(&regions->changing);
        uint64_t base = regions_list(regions)[i].base;
        regions_unlock(&regions->changing);
        onc_gpu_t *gpu = NULL;
        ONC_TRY(find_gpu((void *)base, &gpu));
        if (gpu != NULL && gpu != awaited) {
            ONC_TRY(await_gpu(awaited = gpu));
            ONC_TRY(onc_rdma_flush(gpu));
        }
    }
    return CUDA_SUCCESS;
}

/*
 * Before other ranks may touch our memory, the application's earlier work on it has to end. If that
 * has failed, the caller still synchronises, so that they do not wait for good.
 */
static int hand_over_own_memory(const window_t *window)
{
    CUresult result = hand_over(window->regions);
    return onc_transfer_error(result == CUDA_SUCCESS ? hand_over(window->left_below) : result);
}

static int first_error(int earlier, int later)
{
    return earlier != MPI_SUCCESS ? earlier : later;
}

/*
 * A flush tells the target nothing, so our copies may run while Open MPI makes its own. Returns
 * whether it has entered the window.
 */
static bool before_flush(window_t *window, int rank, bool locally)
{
    if (window->under_way == 0 && window->error == MPI_SUCCESS) {
        return false;
    }
    window_enter(window);
    remote_await(window, rank, locally);
    onc_transfers_poll();
    return true;
}

/* The end of an epoch lets the target use the data, so our copies end first. */
static bool before_epoch_ends(window_t *window, int rank)
{
    bool entered = before_flush(window, rank, false);
    if (entered) {
        copies_drain(window);
    }
    return entered;
}

/* Takes Open MPI's result, ends the accesses that waited for it, and leaves the window. */
static int after(window_t *window, bool entered, int rank, int error)
{
    if (!entered) {
        return error;
    }
    if (error == MPI_SUCCESS) {
        lower_end_bounced(window, rank);
    }
    copies_drain(window);
    error = error == MPI_SUCCESS ? atomic_exchange(&window->error, MPI_SUCCESS) : error;
    window_leave(window);
    return error;
}

static int flush(int rank, ompi_win_t *win)
{
    window_t *window = window_of(win);
    bool entered = before_flush(window, rank, false);
    return after(window, entered, rank, window->lower.osc_flush(rank, win));
}

/* Targets of bounce buffers are flushed by name: osc/rdma overlooks those locked one by one. */
static int flush_every_target(ompi_win_t *win, bool locally)
{
    window_t *window = window_of(win);
    bool entered = before_flush(window, ALL_RANKS, locally);
    if (entered) {
        lower_flush_bounced(window, win);
    }
    return after(window, entered, ALL_RANKS,
                 (locally ? window->lower.osc_flush_local_all : window->lower.osc_flush_all)(win));
}

static int flush_all(ompi_win_t *win)
{
    return flush_every_target(win, false);
}

static int flush_local(int rank, ompi_win_t *win)
{
    window_t *window = window_of(win);
    bool entered = before_flush(window, rank, true);
    return after(window, entered, rank, window->lower.osc_flush_local(rank, win));
}

static int flush_local_all(ompi_win_t *win)
{
    return flush_every_target(win, true);
}

static int complete(ompi_win_t *win)
{
    window_t *window = window_of(win);
    bool entered = before_epoch_ends(window, ALL_RANKS);
    return after(window, entered, ALL_RANKS, window->lower.osc_complete(win));
}

static int unlock(int rank, ompi_win_t *win)
{
    window_t *window = window_of(win);
    int error = rank == window->rank ? hand_over_own_memory(window) : MPI_SUCCESS;
    bool entered = before_epoch_ends(window, rank);
    return first_error(error, after(window, entered, rank, window->lower.osc_unlock(rank, win)));
}

static int unlock_all(ompi_win_t *win)
{
    window_t *window = window_of(win);
    int error = hand_over_own_memory(window);
    bool entered = before_epoch_ends(window, ALL_RANKS);
    return first_error(error, after(window, entered, ALL_RANKS, window->lower.osc_unlock_all(win)));
}

static int fence(int assertion, ompi_win_t *win)
{
    window_t *window = window_of(win);
    bool entered = before_epoch_ends(window, ALL_RANKS);
    int error = (assertion & MPI_MODE_NOSUCCEED) == 0 ? hand_over_own_memory(window) : MPI_SUCCESS;
    return first_error(error,
                       after(window, entered, ALL_RANKS, window->lower.osc_fence(assertion, win)));
}

static int post(ompi_group_t *group, int assertion, ompi_win_t *win)
{
    int error = hand_over_own_memory(window_of(win));
    return first_error(error, window_of(win)->lower.osc_post(group, assertion, win));
}

static int synchronise(ompi_win_t *win)
{
    int error = hand_over_own_memory(window_of(win));
    return first_error(error, window_of(win)->lower.osc_sync(win));
}

/*
 * Open MPI's window ends with a barrier. That tells each rank that nobody reads its list, uses its
 * memory or waits for its server.
 */
static int free_window(ompi_win_t *win)
{
    window_t *window = window_of(win);
    int error = MPI_SUCCESS;
    if (before_epoch_ends(window, ALL_RANKS)) {
        lower_flush_bounced(window, win);
        error = after(window, true, ALL_RANKS, MPI_SUCCESS);
    }
    *win->w_osc_module = window->lower;
    error = first_error(error, win->w_osc_module->osc_free(win));
    if (window->server != NULL) {
        server_stop(window);
    }
    window_close(window);
    return error;
}

void epochs_install(ompi_osc_base_module_t *module)
{
    module->osc_flush = flush;
    module->osc_flush_all = flush_all;
    module->osc_flush_local = flush_local;
    module->osc_flush_local_all = flush_local_all;
    module->osc_complete = complete;
    module->osc_unlock = unlock;
    module->osc_unlock_all = unlock_all;
    module->osc_fence = fence;
    module->osc_post = post;
    module->osc_sync = synchronise;
    module->osc_free = free_window;
}
