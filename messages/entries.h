/* The functions that stand in front of the PML's. */
#ifndef ONC_MESSAGES_ENTRIES_H
#define ONC_MESSAGES_ENTRIES_H

#include "messages/message.h"

#define SEND_PARAMETERS                                                                            \
    const void *buffer, size_t count, ompi_datatype_t *type, int peer, int tag,                    \
        mca_pml_base_send_mode_t mode, ompi_communicator_t *comm
#define RECEIVE_PARAMETERS                                                                         \
    void *buffer, size_t count, ompi_datatype_t *type, int peer, int tag, ompi_communicator_t *comm
#define MATCHED_PARAMETERS                                                                         \
    void *buffer, size_t count, ompi_datatype_t *type, ompi_message_t **matched
#define BLOCK ((block_t){(uintptr_t)buffer, count, type})

/*
 * The usual message of a program without CUDA, which the PML gets at once. Its rank cannot have a
 * device message before the collective returns, and until then gets no descriptor with such a tag.
 * An empty one has to be counted.
 */
static inline bool entry_is_plain(int tag, block_t block)
{
    return compat_is_tag_of_blocking_collective(tag) && !opal_using_threads() &&
           block_bytes(block) > 0 && !onc_driver_started();
}

/* send_entries.c */
int entry_send(SEND_PARAMETERS);
int entry_isend(SEND_PARAMETERS, ompi_request_t **request);
int entry_isend_init(SEND_PARAMETERS, ompi_request_t **request);

/* receive_entries.c */
int entry_recv(RECEIVE_PARAMETERS, ompi_status_public_t *status);
int entry_irecv(RECEIVE_PARAMETERS, ompi_request_t **request);
int entry_irecv_init(RECEIVE_PARAMETERS, ompi_request_t **request);
int entry_mrecv(MATCHED_PARAMETERS, ompi_status_public_t *status);
int entry_imrecv(MATCHED_PARAMETERS, ompi_request_t **request);

/* probe_entries.c */
int entry_probe(int peer, int tag, ompi_communicator_t *comm, ompi_status_public_t *status);
int entry_iprobe(int peer, int tag, ompi_communicator_t *comm, int *found,
                 ompi_status_public_t *status);
int entry_mprobe(int peer, int tag, ompi_communicator_t *comm, ompi_message_t **matched,
                 ompi_status_public_t *status);
int entry_improbe(int peer, int tag, ompi_communicator_t *comm, int *found,
                  ompi_message_t **matched, ompi_status_public_t *status);

/* Gives a matched message's descriptor, and frees the handle. NULL if it has none. */
struct message_descriptor *matched_take_descriptor(ompi_message_t **matched);

/* MPI leaves the error field of a single status as it is. */
static inline void entry_give_status(ompi_status_public_t *status, ompi_status_public_t found)
{
    if (status != MPI_STATUS_IGNORE) {
        found.MPI_ERROR = status->MPI_ERROR;
        *status = found;
    }
}

#endif
