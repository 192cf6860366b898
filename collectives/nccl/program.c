#include "collectives/nccl/program.h"

#include "collectives/core/hash.h"

bool program_is_sound(const program_t *program)
{
    return program->cuda_result == CUDA_SUCCESS && program->nccl_result == ncclSuccess;
}

bool program_check(program_t *program, ncclResult_t result)
{
    if (program->nccl_result == ncclSuccess) {
        program->nccl_result = nccl_settle(program->handle, result);
    }
    return program->nccl_result == ncclSuccess;
}

void program_group_start(program_t *program)
{
    program_check(program, onc_nccl.ncclGroupStart());
}

void program_group_end(program_t *program)
{
    program_check(program, onc_nccl.ncclGroupEnd());
}

void program_open(program_t *program, launcher_t *launcher)
{
    launcher_open(launcher, program->work.gpu, ONC_STREAM_NCCL, program->work.reduction);
    launcher->result = program_is_sound(program) ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

void program_close(program_t *program, launcher_t *launcher)
{
    CUresult result = launcher_close(launcher, NULL);
    if (program_is_sound(program)) {
        program->cuda_result = result;
    }
}

void program_combine(const program_t *program, launcher_t *launcher, window_t range, int first,
                     int count, uint64_t target)
{
    uint64_t inputs[MOST_RANKS_PER_GPU];
    work_inputs(&program->work, range, first, count, inputs);
    launcher_add(launcher, FOLD_TOTAL, range.end - range.begin, inputs, (unsigned)count, &target,
                 1);
}

void program_fold(launcher_t *launcher, uint64_t bytes, uint64_t lower, uint64_t upper,
                  uint64_t into)
{
    const uint64_t sources[] = {lower, upper};
    launcher_add(launcher, FOLD_TOTAL, bytes, sources, 2, &into, 1);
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
    if (program_is_sound(program)) {
        program->cuda_result = launcher_close(&launcher, &program->flag);
    }
}

/* NCCL connects on first use of an algorithm or a peer, which depend on no more than this. */
static bool is_new_shape(nccl_comm_t *comm, const work_t *work)
{
    uint64_t bytes = view_bytes(&work->members[0].input, 0) | 1;
    bytes |= view_bytes(&work->members[0].output, 0);
    int shape[] = {(int)work->kind, work->root, __builtin_clzll(bytes), work->team->size, 0, 0};
    if (work->reduction != NULL) {
        shape[4] = (int)work->reduction->op;
        shape[5] = (int)work->reduction->element;
    }
    uint64_t bit = hash_more(HASH_START, shape, sizeof shape) % SHAPE_BITS;
    bool is_new = (comm->connected_shapes[bit / 8] >> bit % 8 & 1) == 0;
    comm->connected_shapes[bit / 8] |= (unsigned char)(1 << bit % 8);
    return is_new;
}

job_t *nccl_enqueue(program_t *program, nccl_comm_t *comm)
{
    static const job_class_t class = {run, NULL};
    program->handle = comm->handle;
    job_t *job = NULL;
    if (is_new_shape(comm, &program->work)) {
        job = job_start(&class, program->work.gpu->context, program, sizeof *program);
    }
    if (job == NULL) {
        bool switched = onc_gpu_enter(program->work.gpu);
        run(program);
        onc_gpu_leave(switched);
    }
    return job;
}
