#include "tests/sim/cuda/recording.h"

#include <stdatomic.h>
#include <stdlib.h>

struct recording {
    atomic_int references;
    CUcontext context;
    bool serial;
    size_t count;
    sim_task_t *tasks;
};

recording_t *sim_recording_new(void)
{
    recording_t *recording = onc_sim_calloc(sizeof *recording);
    recording->context = sim_current();
    return sim_recording_retain(recording);
}

void sim_recording_add(recording_t *recording, const work_t *work)
{
    recording->tasks = reallocarray(recording->tasks, recording->count + 1, sizeof(sim_task_t));
    if (!recording->tasks || !work->task.run) {
        onc_sim_abort("events on a stream that is being captured are not simulated");
    }
    recording->tasks[recording->count++] = work->task;
    recording->serial |= work->serial;
}

recording_t *sim_recording_retain(recording_t *recording)
{
    recording->references++;
    return recording;
}

/* Without the lock, as tasks expect. */
static void release(void *data)
{
    recording_t *recording = data;
    if (--recording->references > 0) {
        return;
    }
    for (size_t i = 0; i < recording->count; i++) {
        if (recording->tasks[i].release) {
            recording->tasks[i].release(recording->tasks[i].data);
        }
    }
    free(recording->tasks);
    free(recording);
}

void sim_recording_release(recording_t *recording)
{
    if (recording && recording->count == 0) {
        release(recording);
    } else if (recording) {
        sim_enqueue(
            (work_t){.stream.context = recording->context, .task = {NULL, release, recording}});
    }
}

static CUresult run_all(CUcontext context, void *data)
{
    const recording_t *recording = data;
    for (size_t i = 0; i < recording->count; i++) {
        TRY(recording->tasks[i].run(context, recording->tasks[i].data));
    }
    return CUDA_SUCCESS;
}

void sim_recording_replay(recording_t *recording, stream_t stream)
{
    sim_enqueue((work_t){.stream = stream,
                         .task = {run_all, release, sim_recording_retain(recording)},
                         .serial = recording->serial});
}
