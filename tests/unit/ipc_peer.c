#include "tests/unit/ipc_peer.h"

#include "runtime/ipc/exports.h"
#include "runtime/runtime.h"
#include "tests/mpi/support/test.h"
#include "tests/unit/singleton.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    enum {
        ALLOCATE,
        FREE
    } verb;
    size_t bytes;
    unsigned char fill;
    remote_t buffer;

} order_t;

static int line;
static pid_t child;

onc_gpu_t *ipc_start(void)
{
    onc_gpu_t *gpu = NULL;
    start_mpi_alone();
    gpu_start();
    onc_runtime_start(NULL);
    CU(onc_gpu_current(&gpu));
    ck_assert_ptr_nonnull(onc_segment_own());
    return gpu;
}

void ipc_stop(void)
{
    onc_runtime_stop();
    MPI_Finalize();
}

static void obey(onc_gpu_t *gpu, order_t *order)
{
    CUdeviceptr address = order->buffer.address;
    onc_pointer_t pointer;
    if (order->verb == ALLOCATE) {
        CU(cuMemAlloc(&address, order->bytes));
        CU(cuMemsetD8(address, order->fill, order->bytes));
        CU(cuCtxSynchronize());
        ck_assert(onc_pointer_on_device((void *)address, &pointer));
        CU(onc_export_acquire(gpu, &pointer, &order->buffer.export));
        onc_export_release(order->buffer.export);
        order->buffer.address = address;
    } else if (order->verb == FREE) {
        CU(cuMemFree(address));
    }
}

static void serve(void)
{
    onc_gpu_t *gpu = ipc_start();
    segment_name_t name;
    onc_segment_name(&name);
    ck_assert_int_eq(write(line, &name, sizeof name), sizeof name);
    for (order_t order; read(line, &order, sizeof order) == sizeof order;) {
        obey(gpu, &order);
        ck_assert_int_eq(write(line, &order, sizeof order), sizeof order);
    }
    ipc_stop();
    _exit(0);
}

peer_t *peer_start(onc_gpu_t **gpu)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    child = fork();
    line = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0) {
        serve();
    }
    *gpu = ipc_start();
    segment_name_t name;
    ck_assert_int_eq(read(line, &name, sizeof name), sizeof name);
    peer_t *peer = onc_segment_attach(&name);
    ck_assert_ptr_nonnull(peer);
    return peer;
}

void peer_stop(void)
{
    int status = -1;
    ipc_stop();
    close(line);
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
}

static order_t tell_peer(order_t order)
{
    ck_assert_int_eq(write(line, &order, sizeof order), sizeof order);
    ck_assert_int_eq(read(line, &order, sizeof order), sizeof order);
    return order;
}

remote_t peer_allocate(size_t bytes, unsigned char fill)
{
    return tell_peer((order_t){ALLOCATE, .bytes = bytes, .fill = fill}).buffer;
}

void peer_free(remote_t buffer)
{
    tell_peer((order_t){FREE, .buffer = buffer});
}
