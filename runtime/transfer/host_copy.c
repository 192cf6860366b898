#include "runtime/transfer/host_copy.h"

#include "runtime/datatype/survey.h"

#ifdef __SSE2__
#include <emmintrin.h>
#include <string.h>
#include <sys/param.h>
#endif

/* glibc does this too, but only for a single copy that is longer than the caches. */
void *copy_past_cache(void *to, const void *from, size_t bytes)
{
    size_t done = 0;
#ifdef __SSE2__
    done = MIN(bytes, -(uintptr_t)to % sizeof(__m128i));
    memcpy(to, from, done);
    for (; bytes - done >= sizeof(__m128i); done += sizeof(__m128i)) {
        _mm_stream_si128((void *)((char *)to + done),
                         _mm_loadu_si128((const void *)((const char *)from + done)));
    }
    _mm_sfence();
#endif
    memcpy((char *)to + done, (const char *)from + done, bytes - done);
    return to;
}

void onc_cpu_copy(block_t block, size_t bytes, void *host, direction_t direction)
{
    if (bytes == 0) {
        return;
    }
    bool packs = direction == TO_PACKED;
    struct iovec piece = {host, bytes};
    uint32_t count = 1;
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    (packs ? opal_convertor_copy_and_prepare_for_send : opal_convertor_copy_and_prepare_for_recv)(
        ompi_mpi_local_convertor, &block.type->super, block.count, (void *)block.base, 0,
        &convertor);
    (packs ? opal_convertor_pack : opal_convertor_unpack)(&convertor, &piece, &count, &bytes);
    OBJ_DESTRUCT(&convertor);
}

CUresult onc_host_copy(block_t block, size_t bytes, void *host, direction_t direction)
{
    onc_pointer_t pointer;
    if (bytes == 0 || !onc_block_on_device(block, &pointer)) {
        onc_cpu_copy(block, bytes, host, direction);
        return CUDA_SUCCESS;
    }
    onc_transfer_t transfer = host_transfer(
        NULL, end_of_buffer(block), end_at((uintptr_t)host, ONC_PAGEABLE), bytes, direction);
    transfer.order = ONC_AFTER_APPLICATION;
    CUresult result = onc_gpu_of(&pointer, &transfer.gpu);
    return result == CUDA_SUCCESS ? onc_transfer_run(&transfer) : result;
}

CUresult onc_block_copy(block_t to, block_t from)
{
    size_t bytes = block_bytes(from);
    if (block_is_dense(to) && !onc_block_on_device(to, NULL)) {
        return onc_host_copy(from, bytes, (void *)block_start(to), TO_PACKED);
    }
    if (block_is_dense(from) && !onc_block_on_device(from, NULL)) {
        return onc_host_copy(to, bytes, (void *)block_start(from), FROM_PACKED);
    }
    void *host = malloc(bytes);
    CUresult result =
        host != NULL ? onc_host_copy(from, bytes, host, TO_PACKED) : CUDA_ERROR_OUT_OF_MEMORY;
    result = result == CUDA_SUCCESS ? onc_host_copy(to, bytes, host, FROM_PACKED) : result;
    free(host);
    return result;
}
