/*
 * Where Open MPI works on a buffer with the CPU alone, it gets host memory in the
 * buffer's place.
 */
#include "messages/packing.h"

#include "runtime/datatype/survey.h"
#include "runtime/transfer/host_copy.h"

#include <sys/mman.h>

/* A block with the same layout in host memory, or the block itself if it is there already. */
typedef struct {
    block_t block;
    void *mapping;
    size_t mapped_bytes;
} shadow_t;

typedef struct lent_buffer {
    struct lent_buffer *next;
    void *device;
    max_align_t host[];
} lent_buffer_t;

static onc_mutex_t lent_lock = ONC_MUTEX(ONC_LOCK_LENT_BUFFERS);
static lent_buffer_t *lent_buffers;

/* Only the pages that hold data are ever touched, however far apart they lie. */
static bool shadow_open(shadow_t *shadow, block_t block)
{
    *shadow = (shadow_t){.block = block};
    if (!onc_block_on_device(block, NULL)) {
        return true;
    }
    bounds_t bounds = onc_block_bounds(block);
    size_t shift = bounds.low % _Alignof(max_align_t);
    shadow->mapped_bytes = shift + bounds.high - bounds.low;
    void *mapping = mmap(NULL, shadow->mapped_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    shadow->mapping = mapping != MAP_FAILED ? mapping : NULL;
    shadow->block.base += (uintptr_t)mapping + shift - bounds.low;
    return mapping != MAP_FAILED;
}

static void shadow_close(const shadow_t *shadow)
{
    if (shadow->mapping != NULL) {
        munmap(shadow->mapping, shadow->mapped_bytes);
    }
}

static int copy_block(block_t to, block_t from)
{
    return to.base != from.base ? onc_transfer_error(onc_block_copy(to, from)) : MPI_SUCCESS;
}

static int copy_bytes(void *to, const void *from, MPI_Aint bytes)
{
    return copy_block((block_t){(uintptr_t)to, (size_t)bytes, MPI_BYTE},
                      (block_t){(uintptr_t)from, (size_t)bytes, MPI_BYTE});
}

/* Host memory for the packed form, if that is on a device and fits. Open MPI refuses a misfit. */
static int stand_in_for(const void *packed, MPI_Aint room, block_t block, char **host,
                        MPI_Aint *bytes)
{
    ompi_datatype_pack_external_size("external32", (compat_count_t)block.count, block.type, bytes);
    if (*bytes == 0 || *bytes > room || !onc_pointer_on_device(packed, NULL)) {
        return MPI_SUCCESS;
    }
    *host = malloc((size_t)*bytes);
    return *host != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

int pack_external(const char *representation, const void *data, compat_count_t count,
                  ompi_datatype_t *type, void *packed, MPI_Aint size, MPI_Aint *position)
{
    block_t block = {(uintptr_t)data, (size_t)count, type};
    shadow_t shadow;
    char *start = (char *)packed + *position;
    char *host = NULL;
    MPI_Aint bytes = 0;
    int status = shadow_open(&shadow, block) ? copy_block(shadow.block, block) : MPI_ERR_NO_MEM;
    if (status == MPI_SUCCESS) {
        status = stand_in_for(start, size - *position, block, &host, &bytes);
    }
    if (status == MPI_SUCCESS) {
        status =
            ompi_datatype_pack_external(representation, (void *)shadow.block.base, count, type,
                                        host != NULL ? host - *position : packed, size, position);
    }
    if (status == MPI_SUCCESS && host != NULL) {
        status = copy_bytes(start, host, bytes);
    }
    free(host);
    shadow_close(&shadow);
    return status;
}

int unpack_external(const char *representation, const void *packed, MPI_Aint size,
                    MPI_Aint *position, void *data, compat_count_t count, ompi_datatype_t *type)
{
    block_t block = {(uintptr_t)data, (size_t)count, type};
    shadow_t shadow;
    const char *start = (const char *)packed + *position;
    char *host = NULL;
    MPI_Aint bytes = 0;
    int status = shadow_open(&shadow, block)
                     ? stand_in_for(start, size - *position, block, &host, &bytes)
                     : MPI_ERR_NO_MEM;
    if (status == MPI_SUCCESS && host != NULL) {
        status = copy_bytes(host, start, bytes);
    }
    if (status == MPI_SUCCESS) {
        status =
            ompi_datatype_unpack_external(representation, host != NULL ? host - *position : packed,
                                          size, position, (void *)shadow.block.base, count, type);
    }
    if (status == MPI_SUCCESS) {
        status = copy_block(block, shadow.block);
    }
    free(host);
    shadow_close(&shadow);
    return status;
}

/* Open MPI keeps its allocator's lists inside the buffer. */
void *lend_buffer(void *address, size_t bytes)
{
    if (!onc_pointer_on_device(address, NULL)) {
        return address;
    }
    lent_buffer_t *lent = malloc(sizeof *lent + bytes);
    if (lent == NULL) {
        return NULL;
    }
    ONC_LOCKED(&lent_lock);
    *lent = (lent_buffer_t){.next = lent_buffers, .device = address};
    lent_buffers = lent;
    return lent->host;
}

void *take_buffer_back(void *lent)
{
    onc_lock(&lent_lock);
    lent_buffer_t **link = &lent_buffers;
    while (*link != NULL && (*link)->host != lent) {
        link = &(*link)->next;
    }
    lent_buffer_t *found = *link;
    void *address = found != NULL ? found->device : lent;
    *link = found != NULL ? found->next : NULL;
    onc_unlock(&lent_lock);
    free(found);
    return address;
}
