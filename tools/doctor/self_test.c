#include "tools/doctor/self_test.h"

#include "runtime/cuda/driver.h"
#include "tools/doctor/facts.h"
#include "tools/doctor/machine.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_VALUES = 1 << 20,
    ROUTES = 6,
    /* The first sends from an allocation take another way than it will have from then on. */
    SENDS_BEFORE_MAPPING = 2
};

static const char *const route_names[ROUTES] = {"pass",   "shared",   "nccl",
                                                "staged", "messages", "peer"};
static const int counts[] = {4, 1 << 14, MOST_VALUES};

typedef struct {
    MPI_Comm comm;
    int rank, size;
    CUdeviceptr device_buffer; /* 0 on a rank that uses host memory */
    MPI_T_pvar_session session;
    MPI_T_pvar_handle calls[ROUTES];
} trial_t;

static float values[MOST_VALUES];

static bool succeeded(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        fact("cuda_error\t%s\t%s", call, onc_cuda_error_name(result));
    return result == CUDA_SUCCESS;
}

#define CUDA(call, ...) succeeded(onc_cuda.call(__VA_ARGS__), #call)

static void copy(const trial_t *trial, CUdeviceptr to, CUdeviceptr from, int count)
{
    if (trial->device_buffer && CUDA(cuMemcpyAsync, to, from, count * sizeof *values, NULL))
        CUDA(cuStreamSynchronize, NULL);
}

static MPI_T_pvar_handle start_counter(const trial_t *trial, const char *name)
{
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    int index, count;
    if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS &&
        MPI_T_pvar_handle_alloc(trial->session, index, NULL, &handle, &count) == MPI_SUCCESS)
        MPI_T_pvar_start(trial->session, handle);
    return handle;
}

static void start_counters(trial_t *trial)
{
    MPI_T_pvar_session_create(&trial->session);
    for (int route = 0; route < ROUTES; route++) {
        char name[64];
        snprintf(name, sizeof name, "coll_nccl_%s_calls", route_names[route]);
        trial->calls[route] = start_counter(trial, name);
    }
}

/* The route whose counter has risen since the last call of this; `seen` remembers them. */
static const char *route_taken(const trial_t *trial, unsigned long long seen[ROUTES])
{
    const char *taken = "none";
    for (int route = 0; route < ROUTES; route++) {
        unsigned long long calls = 0;
        if (trial->calls[route] != MPI_T_PVAR_HANDLE_NULL)
            MPI_T_pvar_read(trial->session, trial->calls[route], &calls);
        if (calls > seen[route])
            taken = route_names[route];
        seen[route] = calls;
    }
    return taken;
}

/* Small whole numbers, whose sums are exact in any order. */
static float input(int rank, int index)
{
    return (float)(rank % 7 + index % 101 + 1);
}

static bool is_right(const trial_t *trial, bool reduce, int count)
{
    float offsets = 0;
    for (int rank = 0; rank < trial->size; rank++)
        offsets += input(rank, 0) - input(0, 0);
    for (int i = 0; i < count; i++) {
        float sum = input(0, i) * (float)trial->size + offsets;
        if (values[i] != (reduce ? sum : input(0, i)))
            return false;
    }
    return true;
}

static void write_verdict(char verdict[MPI_MAX_ERROR_STRING], int error, bool right)
{
    int length;
    if (error != MPI_SUCCESS)
        MPI_Error_string(error, verdict, &length);
    else
        snprintf(verdict, MPI_MAX_ERROR_STRING, "%s", right ? "ok" : "wrong result");
}

/* False if it returned an error on any rank: later calls would only repeat it. */
static bool run_one(const trial_t *trial, bool reduce, int count)
{
    unsigned long long seen[ROUTES] = {0};
    route_taken(trial, seen);
    void *buffer = trial->device_buffer ? (void *)trial->device_buffer : values;
    for (int i = 0; i < count; i++)
        values[i] = input(trial->rank, i);
    copy(trial, trial->device_buffer, (CUdeviceptr)values, count);
    int error = reduce ? MPI_Allreduce(MPI_IN_PLACE, buffer, count, MPI_FLOAT, MPI_SUM, trial->comm)
                       : MPI_Bcast(buffer, count, MPI_FLOAT, 0, trial->comm);
    copy(trial, (CUdeviceptr)values, trial->device_buffer, count);

    char verdict[MPI_MAX_ERROR_STRING];
    write_verdict(verdict, error, is_right(trial, reduce, count));
    fact("test\t%s\t%zu\t%s\t%s", reduce ? "MPI_Allreduce" : "MPI_Bcast", count * sizeof *values,
         route_taken(trial, seen), verdict);
    return !true_of_any_rank(error != MPI_SUCCESS);
}

/* Each rank sends the first half of its buffer to the second half of its successor. The trace
 * gives the route, under the communicator's name; Open MPI 4.1 has no counters for it. */
static void pass_message(const trial_t *trial, MPI_Comm comm, const char *name)
{
    const int count = MOST_VALUES / 2;
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int from = (rank + size - 1) % size;
    float *buffer = trial->device_buffer ? (float *)trial->device_buffer : values;
    for (int i = 0; i < MOST_VALUES; i++)
        values[i] = i < count ? input(rank, i) : 0;
    int error = MPI_SUCCESS;
    for (int round = 0; round <= SENDS_BEFORE_MAPPING; round++) {
        MPI_Comm_set_name(comm, round == SENDS_BEFORE_MAPPING ? name : "warm-up");
        copy(trial, trial->device_buffer, (CUdeviceptr)values, MOST_VALUES);
        int result = MPI_Sendrecv(buffer, count, MPI_FLOAT, (rank + 1) % size, 0, buffer + count,
                                  count, MPI_FLOAT, from, 0, comm, MPI_STATUS_IGNORE);
        error = error == MPI_SUCCESS ? result : error;
    }
    copy(trial, (CUdeviceptr)values, trial->device_buffer, MOST_VALUES);
    bool right = true;
    for (int i = 0; i < count; i++)
        right = right && values[count + i] == input(from, i);
    char verdict[MPI_MAX_ERROR_STRING];
    write_verdict(verdict, error, right);
    fact("message\t%s\t%zu\t%s", name, count * sizeof *values, verdict);
}

/* Open MPI closes the PMLs that it does not select, which takes their parameters away. */
static const char *selected_pml(void)
{
    static const char *const pmls[][2] = {
        {"ob1", "pml_ob1_priority"}, {"ucx", "pml_ucx_priority"}, {"cm", "pml_cm_free_list_num"}};
    for (size_t i = 0; i < sizeof pmls / sizeof *pmls; i++)
        if (has_parameter(pmls[i][1]))
            return pmls[i][0];
    return "unknown";
}

static void describe_switch(const char *name)
{
    union {
        bool on;
        uint64_t room;
    } value = {0};
    int index, count;
    MPI_T_cvar_handle handle;
    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS)
        return;
    if (MPI_T_cvar_read(handle, &value) == MPI_SUCCESS)
        fact("%s\t%d", name, value.on);
    MPI_T_cvar_handle_free(&handle);
}

static void test_messages(const trial_t *trial)
{
    fact("pml\t%s", selected_pml());
    describe_switch("accelerator_cuda_ipc");
    describe_switch("mpi_ft_enable");
    /* Open MPI 5 without an accelerator takes a device buffer for host memory, and may crash. */
    if (true_of_any_rank(OMPI_MAJOR_VERSION >= 5 && trial->device_buffer && !has_accelerator()))
        return;

    MPI_Comm node, across;
    int local_rank, nodes;
    MPI_Comm_split_type(trial->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_split(trial->comm, local_rank, 0, &across);
    MPI_Comm_size(across, &nodes);
    pass_message(trial, node, "within the node");
    if (nodes > 1)
        pass_message(trial, across, "between nodes");
    MPI_Comm_free(&node);
    MPI_Comm_free(&across);
}

void self_test(int device)
{
    trial_t trial = {0};
    CUcontext context;
    bool retained = device >= 0 && CUDA(cuDevicePrimaryCtxRetain, &context, device);
    if (retained && CUDA(cuCtxSetCurrent, context))
        CUDA(cuMemAlloc, &trial.device_buffer, sizeof values);

    MPI_Comm_dup(MPI_COMM_WORLD, &trial.comm);
    MPI_Comm_set_errhandler(trial.comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(trial.comm, &trial.rank);
    MPI_Comm_size(trial.comm, &trial.size);
    start_counters(&trial);
    bool going = true;
    for (size_t i = 0; going && i < sizeof counts / sizeof *counts; i++)
        going = run_one(&trial, true, counts[i]);
    /* Open MPI answers a lone rank's broadcast itself. */
    for (size_t i = 0; going && trial.size > 1 && i < sizeof counts / sizeof *counts; i++)
        going = run_one(&trial, false, counts[i]);
    if (going)
        test_messages(&trial);
    MPI_T_pvar_session_free(&trial.session);
    MPI_Comm_free(&trial.comm);
    if (trial.device_buffer)
        CUDA(cuMemFree, trial.device_buffer);
}
