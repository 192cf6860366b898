#include "runtime/kernels/exchange.h"

#include "runtime/util/help.h"

#include <sys/param.h>

ONC_EMBED(exchange_image, "exchange.fatbin");

enum {
    WARP = 32
};

_Static_assert((int)EXCHANGE_RANKS <= WARP, "the smallest block has a thread for each peer");
_Static_assert(PACKET_VECTORS *VECTOR_BYTES <= CHUNK_BYTES, "packets take one block");

static CUresult create_module(onc_gpu_t *gpu, void *part)
{
    (void)gpu;
    exchange_kernels_t *loaded = part;
    ONC_TRY(ONC_CUDA(cuModuleLoadData, &loaded->module, exchange_image));
    ONC_TRY(ONC_CUDA(cuModuleGetFunction, &loaded->chunks, loaded->module, "onc_exchange_chunks"));
    ONC_TRY(
        ONC_CUDA(cuModuleGetFunction, &loaded->convert, loaded->module, "onc_exchange_convert"));
    return ONC_CUDA(cuModuleGetFunction, &loaded->packets, loaded->module, "onc_exchange_packets");
}

static void destroy_module(void *part, bool context_alive)
{
    const exchange_kernels_t *loaded = part;
    if (context_alive && loaded->module != NULL) {
        ONC_CUDA(cuModuleUnload, loaded->module);
    }
}

CUresult onc_exchange_load(onc_gpu_t *gpu, exchange_kernels_t *kernels)
{
    static const onc_part_class_t class = {sizeof(exchange_kernels_t), create_module,
                                           destroy_module};
    exchange_kernels_t *loaded = NULL;
    CUresult result = onc_gpu_part(gpu, ONC_PART_EXCHANGE, &class, (void **)&loaded);
    *kernels = result == CUDA_SUCCESS ? *loaded : (exchange_kernels_t){0};
    return result;
}

CUresult onc_exchange_launch(const exchange_kernels_t *kernels, CUstream stream,
                             exchange_arguments_t *arguments, bool even)
{
    uint64_t longest = 0;
    for (int i = 0; i < arguments->ranks; i++) {
        longest =
            MAX(longest, MAX(arguments->peers[i].sent_bytes, arguments->peers[i].received_bytes));
    }
    if (longest == 0) {
        return CUDA_SUCCESS;
    }
    arguments->longest = longest;
    uint64_t blocks = MIN(howmany(longest, CHUNK_BYTES), arguments->lanes);
    uint64_t items = howmany(longest, VECTOR_BYTES) * arguments->ranks;
    uint64_t threads = MIN(roundup(items, WARP), KERNEL_THREADS);
    CUfunction kernel = even && items <= PACKET_VECTORS ? kernels->packets : kernels->chunks;
    return ONC_CUDA(cuLaunchKernel, kernel, (unsigned)blocks, 1, 1, (unsigned)threads, 1, 1, 0,
                    stream, (void *[]){arguments}, NULL);
}

CUresult onc_exchange_launch_conversion(const exchange_kernels_t *kernels, CUstream stream,
                                        conversion_t *conversion, uint64_t rows)
{
    uint64_t vectors = howmany(conversion->bytes, VECTOR_BYTES);
    uint64_t threads = MIN(roundup(vectors, WARP), KERNEL_THREADS);
    return ONC_CUDA(cuLaunchKernel, kernels->convert, (unsigned)howmany(vectors, threads),
                    (unsigned)rows, 1, (unsigned)threads, 1, 1, 0, stream, (void *[]){conversion},
                    NULL);
}
