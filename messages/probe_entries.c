/* A probe that finds the empty message of a descriptor gives that descriptor's length. */
#include "messages/entries.h"

#include "messages/line.h"
#include "messages/pairing.h"

/* In place of its length, this tells our handles of matched messages from the PML's. */
static const size_t has_descriptor = SIZE_MAX;

/* The handle holds a reference to the communicator, as the PML's does. */
static int replace_handle(ompi_message_t **matched, message_descriptor_t *descriptor)
{
    ompi_communicator_t *comm = (*matched)->comm;
    OBJ_RETAIN(comm);
    compat_lower_pml.pml_mrecv(NULL, 0, MPI_BYTE, matched, &(ompi_status_public_t){0});
    *matched = OBJ_NEW(ompi_message_t);
    if (*matched == NULL) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    (*matched)->comm = comm;
    (*matched)->peer = descriptor->source;
    (*matched)->count = has_descriptor;
    (*matched)->req_ptr = descriptor;
    return OMPI_SUCCESS;
}

message_descriptor_t *matched_take_descriptor(ompi_message_t **matched)
{
    if ((*matched)->count != has_descriptor) {
        return NULL;
    }
    message_descriptor_t *descriptor = (*matched)->req_ptr;
    if ((*matched)->m_f_to_c_index != MPI_UNDEFINED) {
        opal_pointer_array_set_item(&ompi_message_f_to_c_table, (*matched)->m_f_to_c_index, NULL);
    }
    OBJ_RELEASE(*matched);
    return descriptor;
}

/* `matched` is NULL for a probe that leaves the message where it is. */
static int ask(envelope_t envelope, int *found, ompi_message_t **matched,
               ompi_status_public_t *status)
{
    ompi_status_public_t own = ompi_status_empty;
    int error = matched != NULL ? compat_lower_pml.pml_improbe(envelope.peer, envelope.tag,
                                                               envelope.comm, found, matched, &own)
                                : compat_lower_pml.pml_iprobe(envelope.peer, envelope.tag,
                                                              envelope.comm, found, &own);
    if (error != OMPI_SUCCESS || *found == 0) {
        return error;
    }
    /* mtl/ofi does not set this, and a PML need not set the error. */
    own._cancelled = 0;
    own.MPI_ERROR = MPI_SUCCESS;
    message_descriptor_t *descriptor = pairing_find(envelope, &own, matched != NULL);
    if (descriptor != NULL) {
        own._ucount = descriptor->bytes;
    }
    entry_give_status(status, own);
    return descriptor != NULL && matched != NULL ? replace_handle(matched, descriptor)
                                                 : OMPI_SUCCESS;
}

/*
 * A receive that is held back has the first claim on its message. And while the probe stands in
 * line, no other thread takes the descriptor.
 */
static int ask_in_turn(envelope_t envelope, int *found, ompi_message_t **matched,
                       ompi_status_public_t *status)
{
    message_t probe;
    probe.call.envelope = envelope;
    bool stands_in_line = opal_using_threads();
    if (!(stands_in_line ? line_try_enter(&probe) : line_is_clear_for(envelope))) {
        *found = 0;
        if (matched != NULL) {
            *matched = MPI_MESSAGE_NULL;
        }
        opal_progress();
        return OMPI_SUCCESS;
    }
    int error = ask(envelope, found, matched, status);
    if (stands_in_line) {
        line_leave(&probe);
    }
    return error;
}

int entry_iprobe(int peer, int tag, ompi_communicator_t *comm, int *found,
                 ompi_status_public_t *status)
{
    return ask_in_turn((envelope_t){false, peer, tag, comm}, found, NULL, status);
}

int entry_improbe(int peer, int tag, ompi_communicator_t *comm, int *found,
                  ompi_message_t **matched, ompi_status_public_t *status)
{
    return ask_in_turn((envelope_t){false, peer, tag, comm}, found, matched, status);
}

int entry_mprobe(int peer, int tag, ompi_communicator_t *comm, ompi_message_t **matched,
                 ompi_status_public_t *status)
{
    int found = 0;
    int error = OMPI_SUCCESS;
    while ((error = entry_improbe(peer, tag, comm, &found, matched, status)) == OMPI_SUCCESS &&
           found == 0) {
        opal_progress();
    }
    return error;
}

int entry_probe(int peer, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return entry_mprobe(peer, tag, comm, NULL, status);
}
