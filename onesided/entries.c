/* The calls that read or write a window, or change its memory. */
#include "onesided/calls.h"

#define BUFFER(name, qualifier)                                                                    \
    qualifier void *name, compat_count_t name##_count, ompi_datatype_t *name##_type
#define TARGET int rank, ptrdiff_t target, compat_count_t target_count, ompi_datatype_t *target_type
#define BLOCK(name) ((block_t){(uintptr_t)(name), (size_t)name##_count, name##_type})
#define ELEMENT(name) ((block_t){(uintptr_t)(name), 1, type})
#define NOTHING ((block_t){0, 0, MPI_BYTE})

/* Defines a call and its request form. The parameters are in parentheses. */
#define UNWRAP(...) __VA_ARGS__
#define BOTH_FORMS(name, parameters, kind, op, origin, result)                                     \
    static int r##name(UNWRAP parameters, ompi_win_t *win, ompi_request_t **request)               \
    {                                                                                              \
        return dispatch(win, &(rma_call_t){kind, op, origin, result, NULL, rank, BLOCK(target)},   \
                        request);                                                                  \
    }                                                                                              \
    static int name(UNWRAP parameters, ompi_win_t *win)                                            \
    {                                                                                              \
        return dispatch(win, &(rma_call_t){kind, op, origin, result, NULL, rank, BLOCK(target)},   \
                        NULL);                                                                     \
    }

/* With MPI_NO_OP the origin's arguments may be anything. */
#define UNLESS_NO_OP(block) (op != MPI_NO_OP ? (block) : NOTHING)

BOTH_FORMS(put, (BUFFER(origin, const), TARGET), KIND_PUT, MPI_REPLACE, BLOCK(origin), NOTHING)
BOTH_FORMS(get, (BUFFER(result, ), TARGET), KIND_GET, MPI_NO_OP, NOTHING, BLOCK(result))
BOTH_FORMS(accumulate, (BUFFER(origin, const), TARGET, ompi_op_t *op), KIND_ACCUMULATE, op,
           BLOCK(origin), NOTHING)
BOTH_FORMS(get_accumulate, (BUFFER(origin, const), BUFFER(result, ), TARGET, ompi_op_t *op),
           KIND_GET_ACCUMULATE, op, UNLESS_NO_OP(BLOCK(origin)), BLOCK(result))

static int fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int rank,
                        ptrdiff_t target, ompi_op_t *op, ompi_win_t *win)
{
    /* With MPI_NO_OP the origin may be anything, yet osc/ucx reads it. */
    static const max_align_t zeros[2];
    origin = op != MPI_NO_OP ? origin : zeros;
    rma_call_t call = {KIND_FETCH_AND_OP, op, ELEMENT(origin), ELEMENT(result), NULL, rank,
                       ELEMENT(target)};
    return dispatch(win, &call, NULL);
}

static int compare_and_swap(const void *origin, const void *compare, void *result,
                            ompi_datatype_t *type, int rank, ptrdiff_t target, ompi_win_t *win)
{
    rma_call_t call = {KIND_COMPARE_AND_SWAP, MPI_REPLACE, ELEMENT(origin),
                       ELEMENT(result),       compare,     rank,
                       ELEMENT(target)};
    return dispatch(win, &call, NULL);
}

static int attach(ompi_win_t *win, void *base, size_t bytes)
{
    window_t *window = window_of(win);
    if (!window->dynamic || bytes == 0 || !onc_pointer_on_device(base, NULL)) {
        return window->lower.osc_win_attach(win, base, bytes);
    }
    int error = await_application(base);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (!compat_osc_takes(window->component, win, window->comm, base, bytes)) {
        return regions_add(window->regions, base, bytes) ? MPI_SUCCESS : MPI_ERR_RMA_ATTACH;
    }
    if (!window_leave_below(window, base, bytes)) {
        return MPI_ERR_RMA_ATTACH;
    }
    error = window->lower.osc_win_attach(win, base, bytes);
    if (error != MPI_SUCCESS) {
        regions_remove(window->left_below, base);
    }
    return error;
}

static int detach(ompi_win_t *win, const void *base)
{
    window_t *window = window_of(win);
    if (window->dynamic && window->left_below != NULL) {
        regions_remove(window->left_below, base);
    }
    return window->dynamic && regions_remove(window->regions, base)
               ? MPI_SUCCESS
               : window->lower.osc_win_detach(win, base);
}

void entries_install(ompi_osc_base_module_t *module)
{
    module->osc_put = put;
    module->osc_rput = rput;
    module->osc_get = get;
    module->osc_rget = rget;
    module->osc_accumulate = accumulate;
    module->osc_raccumulate = raccumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_rget_accumulate = rget_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
    module->osc_win_attach = attach;
    module->osc_win_detach = detach;
}
