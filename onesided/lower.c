#include "onesided/lower.h"

#include "onesided/by_host.h"
#include "runtime/datatype/host_copy.h"

#include <limits.h>
#include <sys/param.h>

#define BUFFER(block) (void *)(block).base, (compat_count_t)(block).count, (block).type
#define TARGET                                                                                     \
    call->rank, (ptrdiff_t)call->target.base, (compat_count_t)call->target.count, call->target.type
#define EITHER_FORM(name, ...)                                                                     \
    (request != NULL ? lower->osc_r##name(__VA_ARGS__, win, request)                               \
                     : lower->osc_##name(__VA_ARGS__, win))

int lower_call(const window_t *window, ompi_win_t *win, const call_t *call,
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

static ompi_datatype_t *host_element(const call_t *call)
{
    return call_is_atomic(call) ? element_of(call->target) : MPI_BYTE;
}

/* An array of the elements, without its address. The lower window may take only an int for a count.
 */
static block_t host_block(access_t *access)
{
    const call_t *call = &access->call;
    ompi_datatype_t *element = host_element(call);
    size_t count = access->bytes / element->super.size;
    if (count <= COMPAT_LARGEST_COUNT) {
        return (block_t){0, count, element};
    }
    size_t parts = (call_writes(call) ? call->origin : call->target).count;
    ompi_datatype_t *made = NULL;
    int length = (int)(count / parts);
    if (count / parts > INT_MAX || PMPI_Type_contiguous(length, element, &made) != MPI_SUCCESS) {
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

int lower_lend(window_t *window, ompi_win_t *win, access_t *access)
{
    call_t call = access->call;
    block_t block = host_block(access);
    if (block.type == NULL) {
        return MPI_ERR_COUNT;
    }
    int error = fill_sent(access, host_element(&call));
    if (call_writes(&call)) {
        call.origin = (block_t){(uintptr_t)access->sent, block.count, block.type};
        call.compare = access->sent + access->bytes;
    }
    if (error == MPI_SUCCESS && call_fetches(&call)) {
        access->fetched = malloc(block.count * (size_t)type_extent(block.type));
        call.result = (block_t){(uintptr_t)access->fetched, block.count, block.type};
        error = access->fetched != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
    }
    ompi_request_t *request = NULL;
    if (error == MPI_SUCCESS) {
        error = lower_call(window, win, &call, access->request != NULL ? &request : NULL);
    }
    if (error == MPI_SUCCESS) {
        access->awaited[0] = request;
        window_add(window, &window->lent, access);
    }
    return error;
}

static int deliver(access_t *access)
{
    ompi_datatype_t *element = host_element(&access->call);
    if (!call_fetches(&access->call) || (size_t)type_extent(element) == element->super.size) {
        return by_host_write_result(access, access->fetched);
    }
    block_t array = {(uintptr_t)access->fetched, access->bytes / element->super.size, element};
    char *packed = malloc(access->bytes);
    if (packed == NULL) {
        return MPI_ERR_NO_MEM;
    }
    onc_host_copy(array, access->bytes, packed, TO_PACKED);
    int error = by_host_write_result(access, packed);
    free(packed);
    return error;
}

static void end(window_t *window, access_t *access)
{
    int error = access->awaited[0] != NULL ? access->awaited[0]->req_status.MPI_ERROR : MPI_SUCCESS;
    window_finish(window, &window->lent, access, error == MPI_SUCCESS ? deliver(access) : error);
}

int lower_poll(window_t *window)
{
    int ended = 0;
    for (access_t *access = TAILQ_FIRST(&window->lent), *next = NULL; access != NULL;
         access = next) {
        next = TAILQ_NEXT(access, link);
        if (access->awaited[0] != NULL && access_is_answered(access)) {
            end(window, access);
            ended++;
        }
    }
    return ended;
}

void lower_flush_lent(const window_t *window, ompi_win_t *win)
{
    const access_t *access = NULL;
    int flushed = ALL_RANKS;
    TAILQ_FOREACH(access, &window->lent, link)
    {
        if (access->call.rank != flushed) {
            flushed = access->call.rank;
            window->lower.osc_flush_local(flushed, win);
        }
    }
}

void lower_take_back(window_t *window, int rank)
{
    for (access_t *access = TAILQ_FIRST(&window->lent), *next = NULL; access != NULL;
         access = next) {
        next = TAILQ_NEXT(access, link);
        if (rank == ALL_RANKS || access->call.rank == rank) {
            while (!access_is_answered(access)) {
                opal_progress();
            }
            end(window, access);
        }
    }
}
