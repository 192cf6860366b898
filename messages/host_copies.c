/* Where Open MPI works on a buffer with the CPU alone, it gets host memory in its place. */
#include "messages/packing.h"

#include "runtime/datatype/survey.h"
#include "runtime/transfer/host_copy.h"

#include <sys/mman.h>

/* Host memory that stands in for a block. */
typedef struct {
    block_t original;
    block_t host; /* has the same layout, and is the original if that is in host memory */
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
    *shadow = (shadow_t){.original = block, .host = block};
    if (!onc_block_on_device(block, NULL)) {
        return true;
    }
    bounds_t bounds = onc_block_bounds(block);
    size_t shift = bounds.low % _Alignof(max_align_t);
    shadow->mapped_bytes = shift + bounds.high - bounds.low;
    void *mapping = mmap(NULL, shadow->mapped_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    shadow->mapping = mapping != MAP_FAILED ? mapping : NULL;
    shadow->host.base += (uintptr_t)mapping + shift - bounds.low;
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

/* The bytes of the block's packed form. Empty if they do not fit, which Open MPI then refuses. */
static block_t packed_form(block_t block, const void *packed, MPI_Aint size, MPI_Aint position)
{
    MPI_Aint bytes = 0;
    ompi_datatype_pack_external_size("external32", (compat_count_t)block.count, block.type, &bytes);
    bool fits = bytes <= size - position;
    return (block_t){(uintptr_t)packed + (uintptr_t)position, fits ? (size_t)bytes : 0, MPI_BYTE};
}

int pack_external(const char *representation, const void *data, compat_count_t count,
                  ompi_datatype_t *type, void *packed, MPI_Aint size, MPI_Aint *position)
{
    block_t block = {(uintptr_t)data, (size_t)count, type};
    shadow_t from;
    shadow_t to = {0};
    int status = shadow_open(&from, block) ? copy_block(from.host, from.original) : MPI_ERR_NO_MEM;
    if (status == MPI_SUCCESS && !shadow_open(&to, packed_form(block, packed, size, *position))) {
        status = MPI_ERR_NO_MEM;
    }
    if (status == MPI_SUCCESS) {
        status = ompi_datatype_pack_external(representation, (void *)from.host.base, count, type,
                                             (char *)to.host.base - *position, size, position);
    }
    if (status == MPI_SUCCESS) {
        status = copy_block(to.original, to.host);
    }
    shadow_close(&to);
    shadow_close(&from);
    return status;
}

int unpack_external(const char *representation, const void *packed, MPI_Aint size,
                    MPI_Aint *position, void *data, compat_count_t count, ompi_datatype_t *type)
{
    block_t block = {(uintptr_t)data, (size_t)count, type};
    shadow_t to;
    shadow_t from = {0};
    bool opened =
        shadow_open(&to, block) && shadow_open(&from, packed_form(block, packed, size, *position));
    int status = opened ? copy_block(from.host, from.original) : MPI_ERR_NO_MEM;
    if (status == MPI_SUCCESS) {
        status = ompi_datatype_unpack_external(representation, (char *)from.host.base - *position,
                                               size, position, (void *)to.host.base, count, type);
    }
    if (status == MPI_SUCCESS) {
        status = copy_block(to.original, to.host);
    }
    shadow_close(&to);
    shadow_close(&from);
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
