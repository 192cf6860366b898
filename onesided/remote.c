#include "onesided/remote.h"

#include "onesided/by_host.h"
#include "onesided/copies.h"
#include "onesided/lower.h"
#include "runtime/util/help.h"

#include "ompi/communicator/communicator.h"
#include "ompi/errhandler/errcode-internal.h"
#include "ompi/errhandler/errcode.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/runtime/mpiruntime.h"

static int send_part(const window_t *window, access_t *access, int tag, const char *data,
                     size_t bytes)
{
    return MCA_PML_CALL(isend(data, bytes, MPI_BYTE, access->call.rank,
                              remote_tag(window, access->call.rank, tag),
                              MCA_PML_BASE_SEND_STANDARD, window->comm, &access->awaited[tag]));
}

int remote_start(window_t *window, access_t *access, uint64_t address)
{
    const rma_call_t *call = &access->call;
    const void *description = NULL;
    int error = ompi_datatype_get_pack_description(call->target.type, &description);
    remote_header_t header = {
        call->kind,    (uint64_t)call->op->o_f_to_c_index,
        address,       call->target.count,
        access->bytes, ompi_datatype_pack_description_length(call->target.type)};
    size_t body_bytes = header.description_bytes + by_host_sent_bytes(call, access->bytes);
    size_t reply_bytes = sizeof(remote_reply_t) + (call_fetches(call) ? access->bytes : 0);
    access->sent = malloc(sizeof header + body_bytes);
    access->fetched = malloc(reply_bytes);
    if (error != MPI_SUCCESS || access->sent == NULL || access->fetched == NULL) {
        return MPI_ERR_NO_MEM;
    }
    char *body = access->sent + sizeof header;
    memcpy(access->sent, &header, sizeof header);
    memcpy(body, description, header.description_bytes);
    error = by_host_read_origin(access, body + header.description_bytes);
    if (error != MPI_SUCCESS) {
        return error;
    }
    remote_require(MCA_PML_CALL(irecv(access->fetched, reply_bytes, MPI_BYTE, call->rank,
                                      remote_tag(window, call->rank, TAG_REPLY), window->comm,
                                      &access->awaited[TAG_REPLY])));
    remote_require(send_part(window, access, TAG_HEADER, access->sent, sizeof header));
    remote_require(send_part(window, access, TAG_BODY, body, body_bytes));
    window_add(window, &window->remote, access);
    return MPI_SUCCESS;
}

int remote_poll(window_t *window)
{
    int ended = 0;
    for (access_t *access = TAILQ_FIRST(&window->remote), *next = NULL; access != NULL;
         access = next) {
        next = TAILQ_NEXT(access, link);
        if (access_is_answered(access)) {
            remote_reply_t *reply = (remote_reply_t *)access->fetched;
            int error = access->awaited[TAG_REPLY]->req_status.MPI_ERROR;
            error = error == MPI_SUCCESS ? (int)reply->error : error;
            TAILQ_REMOVE(&window->remote, access, link);
            if (error == MPI_SUCCESS && call_fetches(&access->call)) {
                copies_deliver(window, access, end_at((uintptr_t)reply->fetched, ONC_PAGEABLE));
            } else {
                window_end(window, access, error);
            }
            ended++;
        }
    }
    return ended;
}

bool remote_is_pending(const window_t *window, int rank, bool locally)
{
    const access_t *access = NULL;
    TAILQ_FOREACH(access, &window->remote, link)
    {
        if ((rank == ALL_RANKS || access->call.rank == rank) &&
            (!locally || call_fetches(&access->call))) {
            return true;
        }
    }
    return false;
}

void remote_require(int error)
{
    if (error != MPI_SUCCESS) {
        onc_help(onc_runtime_topics(), "window failed", onc_hostname(),
                 ompi_mpi_errnum_get_string(ompi_errcode_get_mpi_code(error)));
        ompi_mpi_abort(MPI_COMM_WORLD, MPI_ERR_OTHER);
    }
}
