#include "onesided/lower.h"

#include "compat/request.h"
#include "onesided/by_host.h"
#include "onesided/copies.h"
#include "runtime/transfer/host_copy.h"

#include <limits.h>
#include <sys/param.h>

enum {
    /* From this size, the page faults of a fresh buffer cost more than pinned memory from the pool.
     */
    LEAST_PINNED_BYTES = 256 << 10
};

#define BUFFER(block) (void *)(block).base, (compat_count_t)(block).count, (block).type
#define TARGET                                                                                     \
    call->rank, (ptrdiff_t)call->target.base, (compat_count_t)call->target.count, call->target.type
#define EITHER_FORM(name, ...)                                                                     \
    (request != NULL ? lower->osc_r##name(__VA_ARGS__, win, request)                               \
                     : lower->osc_##name(__VA_ARGS__, win))

int lower_call(const window_t *window, ompi_win_t *win, const rma_call_t *call,
               ompi_request_t **request)
{
    const ompi_osc_base_module_t *lower = &window->lower;
    void *origin = (void *)call->origin.base;
    void *result = (void *)call->result.base;
    ptrdiff_t displacement = (ptrdiff_t)call->target.base;
    switch (call->kind) {
    case KIND_PUT:
        return EITHER_FORM(put, BUFFER(call->origin), TARGET);
    case KIND_GET:
        return EITHER_FORM(get, BUFFER(call->result), TARGET);
    case KIND_ACCUMULATE:
        return EITHER_FORM(accumulate, BUFFER(call->origin), TARGET, call->op);
    case KIND_GET_ACCUMULATE:
        return EITHER_FORM(get_accumulate, BUFFER(call->origin), BUFFER(call->result), TARGET,
                           call->op);
    case KIND_FETCH_AND_OP:
        return lower->osc_fetch_and_op(origin, result, call->target.type, call->rank, displacement,
                                       call->op, win);
    default:
        return lower->osc_compare_and_swap(origin, call->compare, result, call->target.type,
                                           call->rank, displacement, win);
    }
}

int lower_check_epoch(const window_t *window, ompi_win_t *win, int rank)
{
    if (window->dynamic && !compat_osc_ignores_empty_puts(window->component)) {
        return MPI_SUCCESS;
    }
    int error = window->lower.osc_put(NULL, 0, MPI_BYTE, rank, 0, 0, MPI_BYTE, win);
    return error == OMPI_ERR_RMA_SYNC ? error : MPI_SUCCESS;
}

bool lower_must_be_spared(const window_t *window, ompi_win_t *win, const rma_call_t *call)
{
    return call_is_atomic(call) &&
           compat_osc_stays_locked_on_refusal(window->component, window->comm) &&
           compat_osc_is_out_of_range(window->lower.osc_put(
               NULL, 0, MPI_BYTE, call->rank, (ptrdiff_t)call->target.base, 0, MPI_BYTE, win));
}

static ompi_datatype_t *host_element(const rma_call_t *call)
{
    return call_is_atomic(call) ? element_of(call->target) : MPI_BYTE;
}

/* An array of the elements, without its address. The lower window may take only int counts. */
static block_t host_block(access_t *access)
{
    const rma_call_t *call = &access->call;
    ompi_datatype_t *element = host_element(call);
    size_t count = access->bytes / element->super.size;
    if (count <= COMPAT_LARGEST_COUNT) {
        return (block_t){0, count, element};
    }
    size_t parts = (call_writes(call) ? call->origin : call->target).count;
    ompi_datatype_t *made = NULL;
    if (parts == 0 || count / parts > INT_MAX ||
        PMPI_Type_contiguous((int)(count / parts), element, &made) != MPI_SUCCESS) {
        return (block_t){0};
    }
    ompi_datatype_commit(&made);
    access->own_type = made;
    return (block_t){0, parts, made};
}

static int fill_sent(access_t *access, ompi_datatype_t *element)
{
    size_t bytes = by_host_sent_bytes(&access->call, access->bytes);
    access->sent = malloc(MAX(1, bytes));
    int error = access->sent != NULL ? by_host_read_origin(access, access->sent) : MPI_ERR_NO_MEM;
    if (error == MPI_SUCCESS && bytes > 0 && (size_t)type_extent(element) != element->super.size) {
        char *packed = access->sent;
        access->sent = elements_from(packed, bytes, element);
        free(packed);
        error = access->sent != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
    }
    return error;
}

/* Puts bounce buffers into the call, in the place of the origin's. */
static int use_allocated_buffers(access_t *access, block_t block, rma_call_t *call)
{
    int error = fill_sent(access, host_element(call));
    if (call_writes(call)) {
        call->origin = (block_t){(uintptr_t)access->sent, block.count, block.type};
        call->compare = access->sent + access->bytes;
    }
    if (error == MPI_SUCCESS && call_fetches(call)) {
        access->fetched = malloc(block.count * (size_t)type_extent(block.type));
        call->result = (block_t){(uintptr_t)access->fetched, block.count, block.type};
        error = access->fetched != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
    }
    return error;
}

static int use_pinned_buffer(access_t *access, block_t block, rma_call_t *call)
{
    onc_transfer_t download = {access->gpu, end_of_buffer(call->origin),
                               end_in_pinned(access->pinned, 0), access->bytes,
                               .order = ONC_AFTER_APPLICATION};
    block.base = (uintptr_t)access->pinned->memory;
    *(call_writes(call) ? &call->origin : &call->result) = block;
    return call_writes(call) ? onc_transfer_error(onc_transfer_run(&download)) : MPI_SUCCESS;
}

/* The address in this process of a contiguous target, or 0. */
static uintptr_t shared_address(const window_t *window, ompi_win_t *win, const rma_call_t *call)
{
    size_t bytes = 0;
    compat_unit_t unit = 0;
    char *base = NULL;
    block_t target = call->target;
    if (!window->shares_memory ||
        window->lower.osc_win_shared_query(win, call->rank, &bytes, &unit, (void *)&base) !=
            MPI_SUCCESS ||
        target.base > bytes / (size_t)unit) {
        return 0;
    }
    target.base = (uintptr_t)base + target.base * (size_t)unit;
    bounds_t bounds = onc_block_bounds(target);
    return block_is_dense(target) && bounds.low >= (uintptr_t)base &&
                   bounds.high <= (uintptr_t)base + bytes
               ? bounds.low
               : 0;
}

static bool has_bounced(const backlog_t *backlog)
{
    return !TAILQ_EMPTY(&backlog->bounced) || !TAILQ_EMPTY(&backlog->requested);
}

static struct access_list *list_of(backlog_t *backlog, const access_t *access)
{
    return access->awaited != NULL ? &backlog->requested : &backlog->bounced;
}

int lower_start(window_t *window, ompi_win_t *win, access_t *access)
{
    rma_call_t call = access->call;
    bool only_copies = !call_is_atomic(&call) && access->gpu != NULL;
    uintptr_t target = only_copies ? shared_address(window, win, &call) : 0;
    if (target != 0) {
        copies_start_with_host(window, access, end_of_buffer(call_own_block(&call)),
                               end_at(target, ONC_PAGEABLE));
        return MPI_SUCCESS;
    }
    block_t block = host_block(access);
    if (block.type == NULL) {
        return MPI_ERR_COUNT;
    }
    backlog_t *backlog = window_backlog(window, call.rank);
    if (backlog == NULL) {
        return MPI_ERR_NO_MEM;
    }
    if (only_copies && access->bytes >= LEAST_PINNED_BYTES) {
        access->pinned = onc_pinned_take(access->gpu, access->bytes);
    }
    int error =
        (access->pinned != NULL ? use_pinned_buffer : use_allocated_buffers)(access, block, &call);
    ompi_request_t *request = NULL;
    if (error == MPI_SUCCESS) {
        error = lower_call(window, win, &call, access->request != NULL ? &request : NULL);
    }
    if (error == MPI_SUCCESS) {
        if (!has_bounced(backlog)) {
            LIST_INSERT_HEAD(&window->with_bounced, backlog, among_bounced);
        }
        access->awaited = request;
        window_add(window, list_of(backlog, access), access);
    }
    return error;
}

/* Takes the padding out of the fetched elements. */
static int pack_fetched(access_t *access)
{
    ompi_datatype_t *element = host_element(&access->call);
    if ((size_t)type_extent(element) == element->super.size) {
        return MPI_SUCCESS;
    }
    block_t array = {(uintptr_t)access->fetched, access->bytes / element->super.size, element};
    char *packed = malloc(access->bytes);
    if (packed == NULL) {
        return MPI_ERR_NO_MEM;
    }
    onc_cpu_copy(array, access->bytes, packed, TO_PACKED);
    free(access->fetched);
    access->fetched = packed;
    return MPI_SUCCESS;
}

static void end(window_t *window, backlog_t *backlog, access_t *access)
{
    int error = access->awaited != NULL ? access->awaited->req_status.MPI_ERROR : MPI_SUCCESS;
    TAILQ_REMOVE(list_of(backlog, access), access, link);
    if (!has_bounced(backlog)) {
        LIST_REMOVE(backlog, among_bounced);
    }
    if (error == MPI_SUCCESS && call_fetches(&access->call) &&
        (error = pack_fetched(access)) == MPI_SUCCESS) {
        copies_deliver(window, access,
                       access->pinned != NULL ? end_in_pinned(access->pinned, 0)
                                              : end_at((uintptr_t)access->fetched, ONC_PAGEABLE),
                       &(together_t){FROM_PACKED, .count = 1});
    } else {
        window_end(window, access, error);
    }
}

static int end_requested(window_t *window, backlog_t *backlog)
{
    int ended = 0;
    for (access_t *access = NULL; (access = TAILQ_FIRST(&backlog->requested)) != NULL &&
                                  compat_request_is_complete(access->awaited);
         ended++) {
        end(window, backlog, access);
    }
    return ended;
}

int lower_poll(window_t *window)
{
    int ended = 0;
    for (backlog_t *backlog = LIST_FIRST(&window->with_bounced), *next = NULL; backlog != NULL;
         backlog = next) {
        next = LIST_NEXT(backlog, among_bounced);
        ended += end_requested(window, backlog);
    }
    return ended;
}

void lower_flush_bounced(const window_t *window, ompi_win_t *win)
{
    const backlog_t *backlog = NULL;
    LIST_FOREACH(backlog, &window->with_bounced, among_bounced)
    {
        window->lower.osc_flush_local(backlog->rank, win);
    }
}

static void end_all(window_t *window, backlog_t *backlog)
{
    while (!TAILQ_EMPTY(&backlog->bounced)) {
        end(window, backlog, TAILQ_FIRST(&backlog->bounced));
    }
    while (!TAILQ_EMPTY(&backlog->requested)) {
        if (end_requested(window, backlog) == 0) {
            opal_progress();
        }
    }
}

void lower_end_bounced(window_t *window, int rank)
{
    backlog_t *backlog = window_find_backlog(window, rank);
    if (backlog != NULL) {
        end_all(window, backlog);
    }
    while (rank == ALL_RANKS && !LIST_EMPTY(&window->with_bounced)) {
        end_all(window, LIST_FIRST(&window->with_bounced));
    }
}
