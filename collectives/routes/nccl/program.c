#include "collectives/routes/nccl/program.h"

#include "runtime/datatype/totals.h"

bool program_is_ok(const program_t *program)
{
    return program->cuda_result == CUDA_SUCCESS && program->nccl_result == ncclSuccess &&
           !program->comm->cancelled;
}

void program_check(program_t *program, ncclResult_t result)
{
    if (program->nccl_result == ncclSuccess && !program->comm->cancelled) {
        program->nccl_result = nccl_await_result(program->comm, program->handle, result);
    }
}

void program_open(program_t *program, launcher_t *launcher)
{
    program_open_on(program, launcher, program->work.stream);
}

void program_open_on(program_t *program, launcher_t *launcher, onc_stream_t stream)
{
    onc_launcher_open(launcher, program->work.gpu, stream, program->work.reduction);
    launcher->result = program_is_ok(program) ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

void program_close(program_t *program, launcher_t *launcher)
{
    CUresult result = onc_launcher_close(launcher, 0);
    if (program_is_ok(program)) {
        program->cuda_result = result;
    }
}

void program_combine(const program_t *program, launcher_t *launcher, span_t range, int first,
                     int count, uint64_t target)
{
    uint64_t inputs[MOST_RANKS_PER_GPU];
    work_inputs(&program->work, range, first, count, inputs);
    target = totals_for_task(program->work.reduction, target);
    onc_launcher_add(launcher, FOLD_TOTAL, range.end - range.begin, inputs, (unsigned)count,
                     &target, 1);
}

void program_fold(launcher_t *launcher, uint64_t bytes, uint64_t lower, uint64_t upper,
                  uint64_t into)
{
    const reduction_t *reduction = launcher->reduction;
    const uint64_t sources[] = {totals_for_task(reduction, lower),
                                totals_for_task(reduction, upper)};
    into = totals_for_task(reduction, into);
    onc_launcher_add(launcher, FOLD_TOTAL, bytes, sources, 2, &into, 1);
}

static void run(void *data)
{
    program_t *program = data;
    if (program->work.reduction == NULL) {
        program_move(program);
    } else if (patterns[program->work.kind].scans) {
        program_scan(program);
    } else {
        program_reduce(program);
    }
    launcher_t launcher;
    program_open(program, &launcher);
    if (program_is_ok(program)) {
        program->cuda_result = onc_launcher_close(&launcher, program->flag);
    }
}

void nccl_want_connections(const work_t *work, uint64_t longest, nccl_comm_t *comm)
{
    connections_want_nothing(&comm->connections);
    if (work->reduction == NULL) {
        move_wants(work, longest, &comm->connections);
    } else if (patterns[work->kind].scans) {
        scan_wants(work, &comm->connections);
    } else {
        reduce_wants(work, longest, &comm->connections);
    }
}

/* A new size that could not be rehearsed goes through the parent, which can be aborted. */
void nccl_enqueue(program_t *program)
{
    nccl_comm_t *comm = program->comm;
    bool in_one_call = !program->any_scratch && !program->any_unaligned;
    program->handle = comm->child;
    if (in_one_call && connections_take_oversize(&comm->connections)) {
        program->handle = comm->parent;
        comm->job = onc_job_start(run, program, program->work.gpu->context);
    }
    if (comm->job == NULL) {
        ONC_IN_CONTEXT(program->work.gpu);
        run(program);
    }
}
