/* The collectives, send and receive: each only describes itself. */
#include "tests/sim/nccl/comm.h"

static operation_t collective(ncclComm_t comm, const void *input, void *output, label_t label)
{
    return (operation_t){comm, label, .input = (uint64_t)input, .output = (uint64_t)output};
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    const label_t label = {count, CALL_ALL_REDUCE, type, op, 0};
    return group_add(__func__, collective(comm, input, output, label), stream);
}

ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    const label_t label = {count, CALL_REDUCE, type, op, root};
    return group_add(__func__, collective(comm, input, output, label), stream);
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    const label_t label = {count, CALL_REDUCE_SCATTER, type, op, 0};
    return group_add(__func__, collective(comm, input, output, label), stream);
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    const label_t label = {count, CALL_BROADCAST, type, ncclSum, root};
    return group_add(__func__, collective(comm, input, output, label), stream);
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    const label_t label = {count, CALL_ALL_GATHER, type, ncclSum, 0};
    return group_add(__func__, collective(comm, input, output, label), stream);
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    const label_t label = {count, CALL_SEND, type, ncclSum, 0};
    return group_add(__func__, (operation_t){comm, label, peer, .input = (uint64_t)input}, stream);
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    const label_t label = {count, CALL_SEND, type, ncclSum, 0};
    return group_add(__func__, (operation_t){comm, label, peer, true, .output = (uint64_t)output},
                     stream);
}
