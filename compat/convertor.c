#include "compat/convertor.h"

#include "compat/imports.h"
#include "compat/replace.h"
#include "runtime/datatype/survey.h"

#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "opal/datatype/opal_convertor.h"

#include <sys/param.h>

static compat_packing_hooks_t hooks;
static ompi_datatype_t piped_byte;
static bool has_convertors;

static block_t block_of(const opal_convertor_t *convertor)
{
    return (block_t){(uintptr_t)convertor->pBaseBuf, convertor->count,
                     (ompi_datatype_t *)convertor->pDesc};
}

static bool packs(const opal_convertor_t *convertor)
{
    return (convertor->flags & CONVERTOR_SEND) != 0;
}

/* OPAL does not export its functions, so a second convertor shows which it would have chosen. */
static convertor_advance_fct_t stock_advance(const opal_convertor_t *convertor)
{
    opal_convertor_t other;
    OBJ_CONSTRUCT(&other, opal_convertor_t);
    (packs(convertor) ? opal_convertor_copy_and_prepare_for_send
                      : opal_convertor_copy_and_prepare_for_recv)(
        convertor, convertor->pDesc, convertor->count, convertor->pBaseBuf, 0, &other);
    convertor_advance_fct_t advance = other.fAdvance;
    OBJ_DESTRUCT(&other);
    return advance;
}

/* OPAL keeps the position, and so cuts fragments where it always does. */
static bool move_piece(opal_convertor_t *convertor, struct iovec *piece)
{
    size_t first = convertor->bConverted;
    size_t end = first + MIN(piece->iov_len, convertor->local_size - first);
    opal_convertor_set_position(convertor, &end);
    if (end > first && (piece->iov_base == NULL ||
                        !hooks.move(block_of(convertor), first, end - first, piece->iov_base,
                                    packs(convertor) ? TO_PACKED : FROM_PACKED))) {
        opal_convertor_set_position(convertor, &first);
        return false;
    }
    piece->iov_len = end - first;
    return true;
}

static int32_t advance(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                       size_t *bytes)
{
    size_t first = convertor->bConverted;
    uint32_t done = 0;
    while (done < *count && convertor->bConverted < convertor->local_size) {
        if (move_piece(convertor, &pieces[done])) {
            done++;
            continue;
        }
        uint32_t rest = *count - done;
        convertor->fAdvance = stock_advance(convertor);
        convertor->fAdvance(convertor, pieces + done, &rest, bytes);
        done += rest;
        break;
    }
    *count = done;
    *bytes = convertor->bConverted - first;
    return (convertor->flags & CONVERTOR_COMPLETED) != 0;
}

/* Most convertors of device messages never move a byte, so the choice waits until one does. */
static int32_t first_advance(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                             size_t *bytes)
{
    convertor->fAdvance = hooks.wants(block_of(convertor)) ? advance : stock_advance(convertor);
    return convertor->fAdvance(convertor, pieces, count, bytes);
}

static int32_t advance_piped(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                             size_t *bytes)
{
    size_t first = convertor->bConverted;
    size_t end = first;
    uint32_t done = 0;
    for (; done < *count && end < convertor->local_size; end += pieces[done++].iov_len) {
        pieces[done].iov_len = MIN(pieces[done].iov_len, convertor->local_size - end);
        hooks.pipe(convertor->pBaseBuf, end, pieces[done].iov_len, pieces[done].iov_base);
    }
    opal_convertor_set_position(convertor, &end);
    *count = done;
    *bytes = end - first;
    return (convertor->flags & CONVERTOR_COMPLETED) != 0;
}

static void adopt(opal_convertor_t *convertor)
{
    if (convertor->pDesc == &piped_byte.super) {
        convertor->fAdvance = advance_piped;
        return;
    }
    if (convertor->local_size == 0 || (convertor->flags & CONVERTOR_HOMOGENEOUS) == 0) {
        return;
    }
    /* Open MPI takes a buffer that is given as MPI_BOTTOM for host memory. */
    if (convertor->pBaseBuf == NULL && (convertor->flags & CONVERTOR_SKIP_ACCELERATOR_INIT) == 0 &&
        onc_block_on_device(block_of(convertor), NULL)) {
        convertor->flags |= CONVERTOR_ACCELERATOR;
    }
    if ((convertor->flags & (CONVERTOR_ACCELERATOR | CONVERTOR_NO_OP)) == CONVERTOR_ACCELERATOR) {
        convertor->fAdvance = first_advance;
    }
}

static int32_t prepare_for_send(opal_convertor_t *convertor, const opal_datatype_t *type,
                                size_t count, const void *buffer)
{
    int32_t status = opal_convertor_prepare_for_send(convertor, type, count, buffer);
    adopt(convertor);
    return status;
}

static int32_t prepare_for_recv(opal_convertor_t *convertor, const opal_datatype_t *type,
                                size_t count, const void *buffer)
{
    int32_t status = opal_convertor_prepare_for_recv(convertor, type, count, buffer);
    adopt(convertor);
    return status;
}

/* MPI_Pack of host data may be given a device buffer to fill. A message's convertor never is. */
static void check_packed_side(opal_convertor_t *convertor, const struct iovec *pieces)
{
    if (compat_is_callers_variable(convertor) && (convertor->flags & CONVERTOR_ACCELERATOR) == 0 &&
        pieces->iov_base != NULL && onc_pointer_on_device(pieces->iov_base, NULL)) {
        convertor->flags |= CONVERTOR_ACCELERATOR;
        /* Release 6 has functions for host memory that never look at that flag. */
        if (OMPI_MAJOR_VERSION >= 6 && (convertor->flags & CONVERTOR_NO_OP) == 0) {
            convertor->fAdvance = stock_advance(convertor);
        }
    }
}

static int32_t pack(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                    size_t *bytes)
{
    if (compat_replace_packs(__builtin_return_address(0), convertor, pieces)) {
        return 1;
    }
    check_packed_side(convertor, pieces);
    return opal_convertor_pack(convertor, pieces, count, bytes);
}

static int32_t unpack(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                      size_t *bytes)
{
    check_packed_side(convertor, pieces);
    return opal_convertor_unpack(convertor, pieces, count, bytes);
}

/* From release 6, each communicator and each session may have a buffer too. */
#if OMPI_MAJOR_VERSION >= 6
#define OWNER_PARAMETERS ompi_bsend_buffer_type_t kind, void *owner,
#define OWNER kind, owner,
#else
#define OWNER_PARAMETERS
#define OWNER
#endif

static int attach_buffer(OWNER_PARAMETERS void *address, compat_count_t bytes)
{
    void *lent = bytes > 0 ? hooks.lend_buffer(address, (size_t)bytes) : address;
    if (lent == NULL && address != NULL) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    int status = mca_pml_base_bsend_attach(OWNER lent, bytes);
    if (status != OMPI_SUCCESS) {
        hooks.take_buffer_back(lent);
    }
    return status;
}

static int detach_buffer(OWNER_PARAMETERS void *address_out, compat_count_t *bytes)
{
    void *lent = NULL;
    int status = mca_pml_base_bsend_detach(OWNER(void *) & lent, bytes);
    void *address = status == OMPI_SUCCESS ? hooks.take_buffer_back(lent) : NULL;
    if (status == OMPI_SUCCESS && address_out != NULL) {
        *(void **)address_out = address;
    }
    return status;
}

/* 6.0.0rc2 takes every file for one whose buffers are promised to be on the host. */
static void classify_for_file(const void *file, const void *buffer, int *on_device, int *managed)
{
    (void)file;
    onc_pointer_t pointer;
    *on_device = onc_pointer_on_device(buffer, &pointer);
    *managed = *on_device != 0 && pointer.managed;
}

typedef struct {
    const char *name;
    void *original, *ours;
} redirect_t;

#define REDIRECT(function, ours) ((redirect_t){#function, function, ours})

/* Redirects all of them or none, since each relies on what the others do. */
static bool redirect_together(const redirect_t *redirects, size_t count, bool to_us,
                              const char *loss)
{
    for (size_t i = 0; to_us && i < count; i++) {
        to_us = compat_redirect_import(redirects[i].name, redirects[i].ours, loss);
    }
    for (size_t i = 0; !to_us && i < count; i++) {
        compat_restore_import(redirects[i].name, redirects[i].original);
    }
    return to_us;
}

/* Some distributions bind libmpi's calls of its own functions: no cause to warn every job. */
static bool redirect_all(bool to_us)
{
    const redirect_t convertors[] = {REDIRECT(opal_convertor_prepare_for_send, prepare_for_send),
                                     REDIRECT(opal_convertor_prepare_for_recv, prepare_for_recv),
                                     REDIRECT(opal_convertor_pack, pack),
                                     REDIRECT(opal_convertor_unpack, unpack)};
    const redirect_t own_calls[] = {REDIRECT(ompi_datatype_pack_external, hooks.pack_external),
                                    REDIRECT(ompi_datatype_unpack_external, hooks.unpack_external),
                                    REDIRECT(mca_pml_base_bsend_attach, attach_buffer),
                                    REDIRECT(mca_pml_base_bsend_detach, detach_buffer)};
    has_convertors = redirect_together(
        convertors, sizeof convertors / sizeof *convertors, to_us,
        "derived types in device memory are copied block by block, and MPI_BOTTOM "
        "and packed buffers must be on the host");
    bool unbound = compat_can_redirect(own_calls[0].name);
    redirect_together(own_calls, sizeof own_calls / sizeof *own_calls, to_us && unbound,
                      "external32 data and attached buffers must be on the host");

    redirect_t files = {"mca_common_ompio_check_gpu_buf", NULL, classify_for_file};
    files.original = OMPI_MAJOR_VERSION >= 6 ? compat_find_export(files.name) : NULL;
    if (files.original != NULL && compat_can_redirect(files.name)) {
        redirect_together(&files, 1, to_us, "MPI-IO needs host buffers");
    }
    return unbound;
}

bool compat_packing_attach(const compat_packing_hooks_t *given)
{
    hooks = *given;
    piped_byte = *MPI_BYTE;
    piped_byte.super.flags &= ~OPAL_DATATYPE_FLAG_NO_GAPS;
    return redirect_all(true);
}

void compat_packing_detach(void)
{
    if (hooks.move != NULL) {
        redirect_all(false);
    }
}

ompi_datatype_t *compat_piped_byte(void)
{
    return has_convertors ? &piped_byte : NULL;
}
