/* Gathers the facts for `ompi-nccl doctor`: of this machine, or with "job" of every rank. */
#include "tools/doctor/facts.h"
#include "tools/doctor/machine.h"
#include "tools/doctor/self_test.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns the number of GPUs. */
static int describe_machine(bool *has_plugin)
{
    char host[HOST_NAME_MAX + 1] = "";
    const char *host_id = getenv("NCCL_HOSTID");
    gethostname(host, sizeof host - 1);
    fact("host\t%s\t%s", host, host_id ? host_id : "");
    *has_plugin = describe_open_mpi();
    int devices = describe_gpus();
    if (devices > 0)
        describe_nccl();
    return devices;
}

static int rank_on_host(void)
{
    MPI_Comm host;
    int rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &rank);
    MPI_Comm_free(&host);
    return rank;
}

static void examine_job(void)
{
    bool has_plugin;
    int devices = describe_machine(&has_plugin);
    int local_rank = rank_on_host();
    int device = devices > 0 ? local_rank % devices : -1;
    describe_placement(device);
    facts_print(); /* now, in case the self-test crashes */

    /* Without the plug-in, Open MPI may crash on device buffers. */
    if (!true_of_any_rank(!has_plugin) && true_of_any_rank(devices > 0))
        self_test(device);
    facts_print();
}

int main(int argc, char **argv)
{
    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    if (argc > 1 && strcmp(argv[1], "job") == 0) {
        MPI_Init(&argc, &argv);
        examine_job();
        MPI_T_finalize();
        MPI_Finalize();
    } else {
        bool has_plugin;
        describe_machine(&has_plugin);
        facts_print();
        MPI_T_finalize();
    }
    return EXIT_SUCCESS;
}
