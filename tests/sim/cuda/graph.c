/* Graphs of one kernel. They end with their context. */
#include "tests/sim/cuda/launch.h"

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
    const launch_t *launch = sim_object(graph, OBJECT_GRAPH)->launch;
    REQUIRE(launch && flags == 0, CUDA_ERROR_NOT_SUPPORTED);
    *executable = sim_object_create(OBJECT_GRAPH_EXEC, 0);
    sim_object(*executable, OBJECT_GRAPH_EXEC)->launch = sim_launch_copy(launch);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    ENTER(NEEDS_INIT);
    sim_object_destroy(sim_object(executable, OBJECT_GRAPH_EXEC));
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return sim_launch_enqueue(sim_object(executable, OBJECT_GRAPH_EXEC)->launch, stream);
}
