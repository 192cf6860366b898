#include "collectives/agree/notices.h"

#include "collectives/agree/peers.h"
#include "collectives/agree/strays.h"

#include "ompi/mca/pml/pml.h"

void notice_send(notice_t notice, ompi_communicator_t *comm, int tag)
{
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        if (rank != ompi_comm_rank(comm) && peer_mismatch(comm, rank) == REASON_NONE) {
            stray_send(&notice, sizeof notice, rank, tag, comm);
        }
    }
}

bool notice_receive(notice_t *notice, ompi_communicator_t *comm, int tag)
{
    ompi_status_public_t status;
    int found = 0;
    return MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, tag, comm, &found, &status)) == OMPI_SUCCESS &&
           found != 0 &&
           MCA_PML_CALL(recv(notice, sizeof *notice, MPI_BYTE, status.MPI_SOURCE, tag, comm,
                             &status)) == OMPI_SUCCESS;
}
