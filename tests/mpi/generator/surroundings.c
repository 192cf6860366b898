#include "tests/mpi/generator/surroundings.h"

#include "tests/mpi/support/capture.h"
#include "tests/mpi/support/hold.h"

#include <stdatomic.h>

enum {
    MOST_BALLAST = 64
};

static surrounding_t present;
static hold_t *hold;
static CUstream stream;
static capture_t capture;
static CUdeviceptr ballast[MOST_BALLAST];
static int ballast_count;

const char *surrounding_name(surrounding_t surrounding)
{
    static const char *const names[] = {"nothing", "a kernel", "a capture",
                                        "a kernel on the whole GPU", "a full card"};
    return names[surrounding];
}

static void fill_card(void)
{
    for (size_t bytes = (size_t)1 << 37; bytes >= 2 * MIB && ballast_count < MOST_BALLAST;) {
        if (cuMemAlloc(&ballast[ballast_count], bytes) == CUDA_SUCCESS)
            ballast_count++;
        else
            bytes /= 2;
    }
}

/* Under MPS the kernel may not even have started, since another rank's holds the GPU. */
static void end_kernel(void)
{
    int unused;
    *(atomic_uint *)hold_release_word(hold) = 1;
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &unused, MPI_STATUS_IGNORE);
}

static void end_present(void)
{
    if (present == BESIDE_KERNEL || present == BESIDE_WHOLE_GPU)
        end_kernel();
    if (present == BESIDE_CAPTURE)
        other_capture_end(&capture);
    while (ballast_count > 0)
        CU(cuMemFree(ballast[--ballast_count]));
}

void surroundings_change(surrounding_t surrounding)
{
    if (hold == NULL) {
        hold = hold_new();
        CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    }
    end_present();
    present = surrounding;
    if (present == BESIDE_KERNEL)
        hold_launch(hold, stream);
    if (present == BESIDE_WHOLE_GPU)
        hold_launch_on_whole_gpu(hold, stream);
    if (present == BESIDE_CAPTURE)
        other_capture_begin(&capture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    if (present == BESIDE_FULL_CARD)
        fill_card();
}
