#include "messages/staging/staging.h"

#include "compat/ulfm.h"
#include "compat/whole_packing.h"
#include "messages/staging/request.h"
#include "runtime/cuda/order.h"
#include "runtime/datatype/survey.h"
#include "runtime/transfer/host_copy.h"

static compat_pml_ability_t ability = COMPAT_PML_KEEPS_ORDER;

#define SEND_PARAMETERS                                                                            \
    const void *buffer, size_t count, ompi_datatype_t *type, int peer, int tag,                    \
        mca_pml_base_send_mode_t mode, ompi_communicator_t *comm
#define RECEIVE_PARAMETERS                                                                         \
    void *buffer, size_t count, ompi_datatype_t *type, int peer, int tag, ompi_communicator_t *comm
#define BLOCK ((block_t){(uintptr_t)buffer, count, type})
#define SEND_CALL ((staged_call_t){{MCA_PML_REQUEST_SEND, peer, tag, comm}, BLOCK, mode, NULL})
#define RECEIVE_CALL(peer, tag, comm, matched)                                                     \
    ((staged_call_t){                                                                              \
        {MCA_PML_REQUEST_RECV, peer, tag, comm}, BLOCK, MCA_PML_BASE_SEND_STANDARD, matched})
/* As the PML's arguments. */
#define SPREAD(block) (void *)(block).base, (block).count, (block).type

/* A block that goes as it is may have been rewritten as the bytes that it consists of. */
static void find_passage(block_t *block, mca_pml_base_send_mode_t mode, passage_t *passage)
{
    if (!onc_block_on_device(*block, &passage->pointer)) {
        passage->kind = PASSAGE_HOST_MEMORY;
    } else if (ability == COMPAT_PML_TAKES_ALL) {
        passage->kind = PASSAGE_AFTER_APPLICATION;
    } else if (ability == COMPAT_PML_TAKES_NONE || mode == MCA_PML_BASE_SEND_BUFFERED ||
               !block_is_dense(*block) || !ucx_survives(&passage->pointer)) {
        passage->kind = PASSAGE_THROUGH_HOST;
    } else {
        passage->kind = PASSAGE_AFTER_APPLICATION;
        *block = (block_t){block_start(*block), block_bytes(*block), MPI_BYTE};
    }
}

static bool is_ready_for_pml(const passage_t *passage)
{
    onc_gpu_t *gpu = NULL;
    return passage->kind == PASSAGE_HOST_MEMORY ||
           (passage->kind == PASSAGE_AFTER_APPLICATION &&
            onc_gpu_of(&passage->pointer, &gpu) == CUDA_SUCCESS && onc_order_is_clear(gpu));
}

/* Finds the call's passage, and whether the PML can have the call at once. */
static bool goes_straight_on(staged_call_t *call, passage_t *passage)
{
    find_passage(&call->block, call->mode, passage);
    return is_ready_for_pml(passage) &&
           (call->matched != NULL || !queue_is_ahead_of(call->envelope));
}

static int start_ours(const staged_call_t *call, const passage_t *passage, ompi_request_t **request)
{
    int error = staged_request_new(call, NULL, request);
    if (error != OMPI_SUCCESS) {
        return error;
    }
    ompi_message_t **matched = call->matched;
    staged_request_start((staged_message_t *)*request, passage, matched != NULL ? *matched : NULL);
    if (matched != NULL) {
        *matched = MPI_MESSAGE_NULL;
    }
    return OMPI_SUCCESS;
}

/* The same for a blocking call. */
static int run_ours(const staged_call_t *call, const passage_t *passage,
                    ompi_status_public_t *status)
{
    ompi_request_t *request = MPI_REQUEST_NULL;
    int error = start_ours(call, passage, &request);
    if (error == OMPI_SUCCESS) {
        error = ompi_request_wait(&request, status);
    }
    if (request != MPI_REQUEST_NULL) { /* waiting keeps one that has failed */
        ompi_request_free(&request);
    }
    return error;
}

static int isend(SEND_PARAMETERS, ompi_request_t **request)
{
    staged_call_t call = SEND_CALL;
    passage_t passage;
    return goes_straight_on(&call, &passage)
               ? compat_lower_pml.pml_isend(SPREAD(call.block), peer, tag, mode, comm, request)
               : start_ours(&call, &passage, request);
}

static int irecv(RECEIVE_PARAMETERS, ompi_request_t **request)
{
    staged_call_t call = RECEIVE_CALL(peer, tag, comm, NULL);
    passage_t passage;
    return goes_straight_on(&call, &passage)
               ? compat_lower_pml.pml_irecv(SPREAD(call.block), peer, tag, comm, request)
               : start_ours(&call, &passage, request);
}

static int imrecv(void *buffer, size_t count, ompi_datatype_t *type, ompi_message_t **matched,
                  ompi_request_t **request)
{
    staged_call_t call = RECEIVE_CALL((*matched)->peer, MPI_ANY_TAG, (*matched)->comm, matched);
    passage_t passage;
    return goes_straight_on(&call, &passage)
               ? compat_lower_pml.pml_imrecv(SPREAD(call.block), matched, request)
               : start_ours(&call, &passage, request);
}

static int blocking_send(SEND_PARAMETERS)
{
    staged_call_t call = SEND_CALL;
    passage_t passage;
    return goes_straight_on(&call, &passage)
               ? compat_lower_pml.pml_send(SPREAD(call.block), peer, tag, mode, comm)
               : run_ours(&call, &passage, MPI_STATUS_IGNORE);
}

static int blocking_recv(RECEIVE_PARAMETERS, ompi_status_public_t *status)
{
    staged_call_t call = RECEIVE_CALL(peer, tag, comm, NULL);
    passage_t passage;
    return goes_straight_on(&call, &passage)
               ? compat_lower_pml.pml_recv(SPREAD(call.block), peer, tag, comm, status)
               : run_ours(&call, &passage, status);
}

static int blocking_mrecv(void *buffer, size_t count, ompi_datatype_t *type,
                          ompi_message_t **matched, ompi_status_public_t *status)
{
    staged_call_t call = RECEIVE_CALL((*matched)->peer, MPI_ANY_TAG, (*matched)->comm, matched);
    passage_t passage;
    return goes_straight_on(&call, &passage)
               ? compat_lower_pml.pml_mrecv(SPREAD(call.block), matched, status)
               : run_ours(&call, &passage, status);
}

/* The program may have freed its buffer and allocated another at the same address. */
static int start_staged(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        staged_message_t *message = (staged_message_t *)requests[i];
        passage_t passage;
        find_passage(&message->block, message->mode, &passage);
        staged_request_start(message, &passage, NULL);
    }
    return OMPI_SUCCESS;
}

/* For the PML's own persistent requests, which cannot be held back. It may replace a request. */
static int start_after_ours(mca_pml_base_request_type_t type, ompi_request_start_fn_t itself,
                            size_t count, ompi_request_t **requests)
{
    int error = OMPI_SUCCESS;
    for (size_t i = 0; error == OMPI_SUCCESS && i < count; i++) {
        queue_flush(type, requests[i]->req_mpi_object.comm);
        error = compat_lower_pml.pml_start(1, &requests[i]);
        requests[i]->req_start = itself;
    }
    return error;
}

static int start_lower_sends(size_t count, ompi_request_t **requests)
{
    return start_after_ours(MCA_PML_REQUEST_SEND, start_lower_sends, count, requests);
}

static int start_lower_receives(size_t count, ompi_request_t **requests)
{
    return start_after_ours(MCA_PML_REQUEST_RECV, start_lower_receives, count, requests);
}

static int start_any(size_t count, ompi_request_t **requests)
{
    int error = OMPI_SUCCESS;
    for (size_t i = 0; error == OMPI_SUCCESS && i < count; i++) {
        if (requests[i] != NULL && requests[i]->req_type == OMPI_REQUEST_PML) {
            error = requests[i]->req_start(1, &requests[i]);
        }
    }
    return error;
}

static int isend_init(SEND_PARAMETERS, ompi_request_t **request)
{
    staged_call_t call = SEND_CALL;
    if (onc_block_on_device(call.block, NULL)) {
        return staged_request_new(&call, start_staged, request);
    }
    int error = compat_lower_pml.pml_isend_init(SPREAD(call.block), peer, tag, mode, comm, request);
    if (error == OMPI_SUCCESS) {
        (*request)->req_start = start_lower_sends;
    }
    return error;
}

static int irecv_init(RECEIVE_PARAMETERS, ompi_request_t **request)
{
    staged_call_t call = RECEIVE_CALL(peer, tag, comm, NULL);
    if (onc_block_on_device(call.block, NULL)) {
        return staged_request_new(&call, start_staged, request);
    }
    int error = compat_lower_pml.pml_irecv_init(SPREAD(call.block), peer, tag, comm, request);
    if (error == OMPI_SUCCESS) {
        (*request)->req_start = start_lower_receives;
    }
    return error;
}

/* A receive that is held back has the first claim on its message. Makes progress if one is. */
static bool may_probe(int peer, int tag, ompi_communicator_t *comm)
{
    bool held = queue_is_ahead_of((envelope_t){MCA_PML_REQUEST_RECV, peer, tag, comm});
    if (held) {
        opal_progress();
    }
    return !held;
}

static int iprobe(int peer, int tag, ompi_communicator_t *comm, int *found,
                  ompi_status_public_t *status)
{
    *found = 0;
    return may_probe(peer, tag, comm) ? compat_lower_pml.pml_iprobe(peer, tag, comm, found, status)
                                      : OMPI_SUCCESS;
}

static int improbe(int peer, int tag, ompi_communicator_t *comm, int *found,
                   ompi_message_t **matched, ompi_status_public_t *status)
{
    *found = 0;
    *matched = MPI_MESSAGE_NULL;
    return may_probe(peer, tag, comm)
               ? compat_lower_pml.pml_improbe(peer, tag, comm, found, matched, status)
               : OMPI_SUCCESS;
}

static int probe(int peer, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    while (!may_probe(peer, tag, comm)) {
    }
    return compat_lower_pml.pml_probe(peer, tag, comm, status);
}

static int mprobe(int peer, int tag, ompi_communicator_t *comm, ompi_message_t **matched,
                  ompi_status_public_t *status)
{
    while (!may_probe(peer, tag, comm)) {
    }
    return compat_lower_pml.pml_mprobe(peer, tag, comm, matched, status);
}

/* MPI_Sendrecv_replace would not look at an error, and would send what is there. */
static bool pack_whole(block_t block, void *packed, direction_t direction)
{
    block_t bytes = {(uintptr_t)packed, block_bytes(block), MPI_BYTE};
    if (!onc_block_on_device(block, NULL) && !onc_block_on_device(bytes, NULL)) {
        return false;
    }
    CUresult result =
        direction == TO_PACKED ? onc_block_copy(bytes, block) : onc_block_copy(block, bytes);
    if (result != CUDA_SUCCESS) {
        onc_transfer_abort(result);
    }
    return true;
}

static compat_pml_ability_t ability_for(staging_choice_t choice)
{
    if (choice == STAGING_AUTO) {
        return compat_pml_ability();
    }
    return choice == STAGING_ALWAYS ? COMPAT_PML_TAKES_NONE : COMPAT_PML_TAKES_ALL;
}

/* Fault tolerance ends requests behind our back. It implies an ob1 that needs no staging. */
compat_pml_ability_t staging_start(staging_choice_t choice)
{
    ability =
        onc_driver_load() && !compat_ulfm_is_on() ? ability_for(choice) : COMPAT_PML_KEEPS_ORDER;
    if (ability == COMPAT_PML_KEEPS_ORDER) {
        return ability;
    }
    compat_pml_wrap(&(mca_pml_base_module_t){.pml_send = blocking_send,
                                             .pml_isend = isend,
                                             .pml_isend_init = isend_init,
                                             .pml_recv = blocking_recv,
                                             .pml_irecv = irecv,
                                             .pml_irecv_init = irecv_init,
                                             .pml_mrecv = blocking_mrecv,
                                             .pml_imrecv = imrecv,
                                             .pml_probe = probe,
                                             .pml_iprobe = iprobe,
                                             .pml_mprobe = mprobe,
                                             .pml_improbe = improbe,
                                             .pml_start = start_any});
    if (!COMPAT_HAS_ACCELERATOR && ability != COMPAT_PML_TAKES_ALL) {
        compat_whole_packing_attach(pack_whole);
    }
    return ability;
}

void staging_stop(void)
{
    if (ability == COMPAT_PML_KEEPS_ORDER) {
        return;
    }
    if (!COMPAT_HAS_ACCELERATOR) {
        compat_whole_packing_attach(NULL);
    }
    compat_pml_unwrap();
    queue_stop();
    ability = COMPAT_PML_KEEPS_ORDER;
}
