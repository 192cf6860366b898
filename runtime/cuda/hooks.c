/*
 * A hook takes the place of one of the driver's functions in its dispatch table, and calls it.
 * Every argument of these functions is an integer or a pointer, and so has a register or a word of
 * the stack to itself. A hook can therefore pass them on without knowing their types or number.
 */
#include "runtime/cuda/hooks.h"

#include "runtime/cuda/dispatch.h"
#include "runtime/cuda/gate.h"
#include "runtime/cuda/host_memory.h"
#include "runtime/cuda/idle.h"
#include "runtime/cuda/settings.h"
#include "runtime/cuda/side_work.h"
#include "runtime/util/clock.h"
#include "runtime/util/history.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

typedef uintptr_t argument_t;

#define PARAMETERS                                                                                 \
    argument_t a, argument_t b, argument_t c, argument_t d, argument_t e, argument_t f,            \
        argument_t g, argument_t h, argument_t i, argument_t j, argument_t k

typedef CUresult (*driver_fn)(PARAMETERS);

typedef struct {
    driver_fn original;
    bool per_thread; /* the null stream is the thread's own, and not the legacy one */
    const argument_t *arguments;
    const argument_t *subject; /* the argument that the table below names */
} driver_call_t;

onc_application_t onc_application;

static const char *problem = "the CUDA driver is missing";
static pthread_rwlock_t listener_lock = PTHREAD_RWLOCK_INITIALIZER;
static const onc_listener_t *listener;
static _Thread_local bool is_listening;
static pthread_mutex_t captures_lock = PTHREAD_MUTEX_INITIALIZER;

/* The listener hears nothing of the calls that it makes itself. */
#define TELL(...)                                                                                  \
    if (!is_listening) {                                                                           \
        is_listening = true;                                                                       \
        pthread_rwlock_rdlock(&listener_lock);                                                     \
        if (listener != NULL) {                                                                    \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        pthread_rwlock_unlock(&listener_lock);                                                     \
        is_listening = false;                                                                      \
    }

static CUresult proceed(const driver_call_t *call)
{
    const argument_t *a = call->arguments;
    return call->original(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

/* Launches, waits and captures. */

static CUstream stream_of(const driver_call_t *call, argument_t stream)
{
    if (stream != 0) {
        return (CUstream)stream;
    }
    return call->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

static bool is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return stream != CU_STREAM_LEGACY &&
           onc_cuda.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Our launcher has entered the gate already, and its kernels always end by themselves. */
static CUresult queue_work(const driver_call_t *call, CUstream stream, bool is_kernel)
{
    bool is_foreign =
        !gate_is_entered() && !(onc_application.open_captures > 0 && is_capturing(stream));
    bool is_side_work = is_foreign && is_kernel && stream != CU_STREAM_LEGACY &&
                        !gpu_is_entered() && !gate_thread_is_ours();
    if (is_side_work && side_work_begin_launch(stream)) {
        TELL(listener->side_work_changes());
    }
    gate_enter();
    CUresult result = proceed(call);
    if (is_foreign && onc_application.open_captures > 0) {
        onc_application.has_launched_beside_capture = true;
    }
    gate_leave();
    if (is_side_work) {
        side_work_end_launch(stream);
    }
    return result;
}

static CUresult on_launch(const driver_call_t *call)
{
    return queue_work(call, stream_of(call, *call->subject), true);
}

static CUresult on_configured_launch(const driver_call_t *call)
{
    const CUlaunchConfig *config = (const CUlaunchConfig *)*call->subject;
    return queue_work(call, stream_of(call, config != NULL ? (argument_t)config->hStream : 0),
                      true);
}

static CUresult on_wait(const driver_call_t *call)
{
    return queue_work(call, stream_of(call, *call->subject), false);
}

static CUresult on_await_stream(const driver_call_t *call)
{
    uint64_t launches = side_work_launches();
    CUresult result = proceed(call);
    if (result == CUDA_SUCCESS && side_work_end_stream(stream_of(call, *call->subject), launches)) {
        TELL(listener->side_work_changes());
    }
    return result;
}

static CUresult await_context(const driver_call_t *call, CUcontext context)
{
    uint64_t launches = side_work_launches();
    CUresult result = proceed(call);
    if (result == CUDA_SUCCESS &&
        (context != NULL || onc_cuda.cuCtxGetCurrent(&context) == CUDA_SUCCESS) &&
        side_work_end_context(context, launches)) {
        TELL(listener->side_work_changes());
    }
    return result;
}

static CUresult on_await_current_context(const driver_call_t *call)
{
    return await_context(call, NULL);
}

static CUresult on_await_context(const driver_call_t *call)
{
    return await_context(call, (CUcontext)*call->subject);
}

static CUresult on_begin_capture(const driver_call_t *call)
{
    gate_enter();
    pthread_mutex_lock(&captures_lock);
    if (onc_application.open_captures++ == 0) {
        onc_application.has_launched_beside_capture = false;
        gpus_for_each(idle_record_before_capture);
    }
    CUresult result = proceed(call);
    onc_application.open_captures -= result != CUDA_SUCCESS;
    pthread_mutex_unlock(&captures_lock);
    gate_leave();
    return result;
}

/* Some errors end the capture too. One that began before our hooks was never counted. */
static CUresult on_end_capture(const driver_call_t *call)
{
    CUstream stream = stream_of(call, *call->subject);
    bool was_capturing = is_capturing(stream);
    CUresult result = proceed(call);
    pthread_mutex_lock(&captures_lock);
    if (was_capturing && !is_capturing(stream) && onc_application.open_captures > 0) {
        onc_application.open_captures--;
    }
    pthread_mutex_unlock(&captures_lock);
    return result;
}

/* Memory. We make our own calls with the GPU entered, and maybe with locks that listeners need. */

static CUresult allocate(const driver_call_t *call, size_t bytes)
{
    CUresult result = proceed(call);
    onc_history_note(&onc_history.has_allocated);
    bool goes_on = result == CUDA_ERROR_OUT_OF_MEMORY && !gpu_is_entered();
    for (uint64_t since = goes_on ? clock_now() : 0; goes_on;) {
        goes_on = false;
        TELL(goes_on = listener->find_memory(bytes, since));
        /* Even if nothing is held any more, it may have been a moment ago. */
        result = proceed(call);
        goes_on &= result == CUDA_ERROR_OUT_OF_MEMORY;
    }
    return result;
}

static CUresult on_allocate(const driver_call_t *call)
{
    return allocate(call, *call->subject);
}

static CUresult on_allocate_rows(const driver_call_t *call)
{
    return allocate(call, call->subject[0] * call->subject[1]);
}

static CUresult on_allocate_array(const driver_call_t *call)
{
    return allocate(call, 0);
}

static CUresult free_range(const driver_call_t *call, size_t bytes)
{
    if (*call->subject != 0 && !gpu_is_entered()) {
        TELL(listener->will_free(*call->subject, bytes));
    }
    return proceed(call);
}

static CUresult on_free(const driver_call_t *call)
{
    return free_range(call, 1);
}

static CUresult on_unmap(const driver_call_t *call)
{
    return free_range(call, call->subject[1]);
}

static CUresult on_unpin(const driver_call_t *call)
{
    host_memory_forget_pinned();
    return proceed(call);
}

static CUresult on_count_memory(const driver_call_t *call)
{
    if (!gpu_is_entered()) {
        TELL(listener->will_count_memory());
    }
    return proceed(call);
}

/* Contexts. The gate keeps them alive while one of our threads unmaps in them. */

static CUresult end_context(const driver_call_t *call)
{
    host_memory_forget_pinned();
    gate_enter();
    CUresult result = proceed(call);
    gate_leave();
    return result;
}

static CUresult on_destroy_context(const driver_call_t *call)
{
    CUresult result = end_context(call);
    TELL(listener->context_has_ended());
    return result;
}

static CUresult on_release_device(const driver_call_t *call)
{
    unsigned flags = 0;
    int active = 1;
    CUresult result = end_context(call);
    onc_cuda.cuDevicePrimaryCtxGetState((CUdevice)*call->subject, &flags, &active);
    if (active == 0) {
        TELL(listener->context_has_ended());
    }
    return result;
}

/* NCCL looks up its kernels once, and sets their attributes whenever it starts a communicator. */

static bool is_nccl_kernel(const char *name)
{
    return name != NULL &&
           (strstr(name, "ncclDevKernel") != NULL || strstr(name, "ncclKernel") != NULL);
}

static void note_kernel(const char *name)
{
    if (is_nccl_kernel(name) && !gate_thread_is_ours() && !gpu_is_entered() &&
        !atomic_exchange(&onc_application.has_started_nccl, true)) {
        TELL(listener->starts_nccl());
    }
}

static CUresult on_find_kernel(const driver_call_t *call)
{
    note_kernel((const char *)*call->subject);
    return proceed(call);
}

static CUresult prepare_kernel(const driver_call_t *call,
                               CUresult (*get_name)(const char **name, void *kernel))
{
    const char *name = NULL;
    CUresult result = proceed(call);
    if (result == CUDA_SUCCESS && get_name != NULL &&
        get_name(&name, (void *)*call->subject) == CUDA_SUCCESS) {
        note_kernel(name);
    }
    return result;
}

static CUresult on_prepare_kernel(const driver_call_t *call)
{
    return prepare_kernel(call, onc_cuda.cuKernelGetName);
}

static CUresult on_prepare_function(const driver_call_t *call)
{
    return prepare_kernel(call, onc_cuda.cuFuncGetName);
}

/* Each has a symbol, its handler, and the index of the argument that the handler looks at. */
#define BOTH_STREAMS(X, symbol, handler, subject)                                                  \
    X(symbol, handler, subject, false) X(symbol##_ptsz, handler, subject, true)

#define HOOKS(X)                                                                                   \
    BOTH_STREAMS(X, cuLaunchKernel, on_launch, 8)                                                  \
    BOTH_STREAMS(X, cuLaunchCooperativeKernel, on_launch, 8)                                       \
    BOTH_STREAMS(X, cuLaunchKernelEx, on_configured_launch, 0)                                     \
    BOTH_STREAMS(X, cuGraphLaunch, on_launch, 1)                                                   \
    BOTH_STREAMS(X, cuLaunchHostFunc, on_wait, 0)                                                  \
    BOTH_STREAMS(X, cuLaunchHostFunc_v2, on_wait, 0)                                               \
    BOTH_STREAMS(X, cuStreamAddCallback, on_wait, 0)                                               \
    BOTH_STREAMS(X, cuStreamWaitEvent, on_wait, 0)                                                 \
    BOTH_STREAMS(X, cuStreamWaitValue32_v2, on_wait, 0)                                            \
    BOTH_STREAMS(X, cuStreamWaitValue64_v2, on_wait, 0)                                            \
    BOTH_STREAMS(X, cuStreamBatchMemOp_v2, on_wait, 0)                                             \
    BOTH_STREAMS(X, cuWaitExternalSemaphoresAsync, on_wait, 3)                                     \
    BOTH_STREAMS(X, cuStreamSynchronize, on_await_stream, 0)                                       \
    X(cuCtxSynchronize, on_await_current_context, 0, false)                                        \
    X(cuCtxSynchronize_v2, on_await_context, 0, false)                                             \
    BOTH_STREAMS(X, cuStreamBeginCapture_v2, on_begin_capture, 0)                                  \
    BOTH_STREAMS(X, cuStreamBeginCaptureToGraph, on_begin_capture, 0)                              \
    BOTH_STREAMS(X, cuStreamEndCapture, on_end_capture, 0)                                         \
    X(cuMemAlloc_v2, on_allocate, 1, false)                                                        \
    X(cuMemAllocPitch_v2, on_allocate_rows, 2, false)                                              \
    X(cuMemCreate, on_allocate, 1, false)                                                          \
    X(cuArray3DCreate_v2, on_allocate_array, 0, false)                                             \
    BOTH_STREAMS(X, cuMemAllocAsync, on_allocate, 1)                                               \
    BOTH_STREAMS(X, cuMemAllocFromPoolAsync, on_allocate, 1)                                       \
    X(cuMemFree_v2, on_free, 0, false)                                                             \
    BOTH_STREAMS(X, cuMemFreeAsync, on_free, 0)                                                    \
    X(cuMemUnmap, on_unmap, 0, false)                                                              \
    X(cuMemFreeHost, on_unpin, 0, false)                                                           \
    X(cuMemHostUnregister, on_unpin, 0, false)                                                     \
    X(cuMemGetInfo_v2, on_count_memory, 0, false)                                                  \
    X(cuCtxDestroy_v2, on_destroy_context, 0, false)                                               \
    X(cuDevicePrimaryCtxReset, on_destroy_context, 0, false)                                       \
    X(cuDevicePrimaryCtxReset_v2, on_destroy_context, 0, false)                                    \
    X(cuDevicePrimaryCtxRelease, on_release_device, 0, false)                                      \
    X(cuDevicePrimaryCtxRelease_v2, on_release_device, 0, false)                                   \
    X(cuModuleGetFunction, on_find_kernel, 2, false)                                               \
    X(cuLibraryGetKernel, on_find_kernel, 2, false)                                                \
    X(cuFuncSetAttribute, on_prepare_function, 0, false)                                           \
    X(cuKernelSetAttribute, on_prepare_kernel, 2, false)

#define DEFINE_HOOK(symbol, handler, subject, per_thread)                                          \
    static _Atomic driver_fn original_##symbol;                                                    \
    static CUresult hook_##symbol(PARAMETERS)                                                      \
    {                                                                                              \
        const argument_t arguments[] = {a, b, c, d, e, f, g, h, i, j, k};                          \
        return handler(                                                                            \
            &(driver_call_t){original_##symbol, per_thread, arguments, &arguments[subject]});      \
    }
HOOKS(DEFINE_HOOK)

static const struct {
    const char *symbol;
    driver_fn hook;
    _Atomic driver_fn *original;
} hooks[] = {
#define LIST_HOOK(symbol, handler, subject, per_thread)                                            \
    {#symbol, hook_##symbol, &original_##symbol},
    HOOKS(LIST_HOOK)};

enum {
    HOOK_COUNT = sizeof hooks / sizeof *hooks
};

/* A function that this driver lacks needs no hook. */
static const char *find_slots(void **slots[HOOK_COUNT])
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    for (int i = 0; i < HOOK_COUNT; i++) {
        const void *function = dlsym(driver, hooks[i].symbol);
        if (function != NULL && (slots[i] = onc_dispatch_slot(function)) == NULL) {
            return "this CUDA driver has no dispatch table that ompi-nccl knows";
        }
    }
    return NULL;
}

void hooks_install(void)
{
    void **slots[HOOK_COUNT] = {NULL};
    problem = onc_cuda_settings.hooks ? find_slots(slots) : "accelerator_cuda_hooks is false";
    for (int i = 0; problem == NULL && i < HOOK_COUNT; i++) {
        if (slots[i] != NULL) {
            _Atomic driver_fn *slot = (_Atomic driver_fn *)slots[i];
            *hooks[i].original = *slot;
            *slot = hooks[i].hook;
        }
    }
    onc_application.is_hooked = problem == NULL;
}

const char *onc_hooks_problem(void)
{
    return problem;
}

void hooks_listen(const onc_listener_t *next)
{
    pthread_rwlock_wrlock(&listener_lock);
    listener = next;
    pthread_rwlock_unlock(&listener_lock);
}
