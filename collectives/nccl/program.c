#include "collectives/nccl/program.h"

#include "collectives/core/hash.h"

bool program_is_sound(const program_t *program)
{
    return program->cuda_result == CUDA_SUCCESS && program->nccl_result == ncclSuccess &&
           !*program->cancelled;
}

bool program_check(program_t *program, ncclResult_t result)
{
    if (program->nccl_result == ncclSuccess && !*program->cancelled) {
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
    launcher_open(launcher, program->work.gpu, program->work.stream, program->work.reduction);
    launcher->result = program_is_sound(program) ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

void program_close(program_t *program, launcher_t *launcher)
{
    CUresult result = launcher_close(launcher, 0);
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

static void run(void *data, const job_t *job)
{
    (void)job;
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
        program->cuda_result = launcher_close(&launcher, program->flag);
    }
}

/* The size to within a quarter, which is as close as NCCL's choice of algorithm is foreseen. */
static uint64_t size_class(uint64_t bytes)
{
    int bits = 64 - __builtin_clzll(bytes | 4);
    return (uint64_t)bits << 3 | bytes >> (bits - 3);
}

static uint64_t hash_view(uint64_t hash, const view_t *view)
{
    uint64_t size = size_class(view->bytes);
    for (int i = 0; view->list != NULL && i < view->blocks; i++) {
        hash = hash_more(hash, &(bool){view->list[i].bytes > 0}, sizeof(bool));
    }
    return hash_more(hash, &size, sizeof size);
}

/* NCCL connects on the first use of an algorithm or a peer, and waits for that peer meanwhile. */
static bool is_new_shape(nccl_comm_t *comm, const program_t *program)
{
    const work_t *work = &program->work;
    reduction_t reduction = work->reduction != NULL ? *work->reduction : (reduction_t){0};
    const int shape[] = {
        (int)work->kind,        work->root,           work->team->size,      (int)reduction.op,
        (int)reduction.element, program->any_scratch, program->any_unaligned};
    uint64_t hash = hash_more(HASH_START, shape, sizeof shape);
    for (int i = 0; i < work->team->member_count; i++) {
        hash = hash_view(hash_view(hash, &work->members[i].input), &work->members[i].output);
    }
    bool is_new = comm->connected_shapes[hash % KNOWN_SHAPES] != hash;
    comm->connected_shapes[hash % KNOWN_SHAPES] = hash;
    return is_new;
}

job_t *nccl_enqueue(program_t *program, nccl_comm_t *comm)
{
    static const job_class_t class = {run, NULL};
    program->handle = comm->handle;
    job_t *job = NULL;
    if (is_new_shape(comm, program)) {
        job = job_start(&class, program->work.gpu->context, program, sizeof *program);
    }
    if (job == NULL) {
        bool switched = onc_gpu_enter(program->work.gpu);
        run(program, NULL);
        onc_gpu_leave(switched);
    }
    return job;
}
