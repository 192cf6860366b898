/* Graphs of one kernel, or of a capture. They end with their context. */
#include "tests/sim/cuda/launch.h"
#include "tests/sim/cuda/recording.h"

#include <stdlib.h>

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    REQUIRE_VALUE(flags == 0);
    *graph = sim_object_create(OBJECT_GRAPH, 0);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER(NEEDS_INIT);
    sim_object_destroy(sim_object(graph, OBJECT_GRAPH));
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    object_t *object = sim_object(graph, OBJECT_GRAPH);
    REQUIRE(!object->launch && !dependencies && dependency_count == 0, CUDA_ERROR_NOT_SUPPORTED);
    *node = (CUgraphNode)graph;
    return sim_launch_describe(parameters, &object->launch);
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    TRY(sim_wait_exclusively(sim_current())); /* The driver does so only now and then. */
    const object_t *original = sim_object(graph, OBJECT_GRAPH);
    REQUIRE((original->launch || original->recording) && flags == 0, CUDA_ERROR_NOT_SUPPORTED);
    *executable = sim_object_create(OBJECT_GRAPH_EXEC, 0);
    object_t *made = sim_object(*executable, OBJECT_GRAPH_EXEC);
    made->launch = original->launch ? sim_launch_copy(original->launch) : NULL;
    made->recording = original->recording ? sim_recording_retain(original->recording) : NULL;
    return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream handle)
{
    ENTER(NEEDS_CONTEXT);
    sim_object(executable, OBJECT_GRAPH_EXEC);
    stream_t stream;
    return sim_stream(handle, sim_current(), &stream);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    ENTER(NEEDS_CONTEXT);
    sim_object(node, OBJECT_GRAPH);
    object_t *object = sim_object(executable, OBJECT_GRAPH_EXEC);
    launch_t *launch = NULL;
    TRY(sim_launch_describe(parameters, &launch));
    free(object->launch);
    object->launch = launch;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    ENTER(NEEDS_INIT);
    sim_object_destroy(sim_object(executable, OBJECT_GRAPH_EXEC));
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle)
{
    ENTER(NEEDS_CONTEXT);
    const object_t *graph = sim_object(executable, OBJECT_GRAPH_EXEC);
    if (graph->launch) {
        return sim_launch_enqueue(graph->launch, handle);
    }
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    sim_recording_replay(graph->recording, stream);
    return CUDA_SUCCESS;
}
