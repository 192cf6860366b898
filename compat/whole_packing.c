#include "compat/whole_packing.h"

#include "compat/imports.h"
#include "compat/replace.h"

#include "opal/datatype/opal_convertor.h"

static compat_move_whole_fn move_whole;

/* Those calls keep their convertor on the stack, and ask for everything at once. */
static bool moved(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count, size_t *bytes,
                  direction_t direction)
{
    block_t block = {(uintptr_t)convertor->pBaseBuf, convertor->count,
                     (ompi_datatype_t *)convertor->pDesc};
    if (!compat_is_callers_variable(convertor) || convertor->bConverted != 0 ||
        convertor->local_size == 0 || pieces->iov_len < convertor->local_size ||
        pieces->iov_base == NULL || (convertor->flags & CONVERTOR_HOMOGENEOUS) == 0 ||
        !move_whole(block, pieces->iov_base, direction)) {
        return false;
    }
    *count = 1;
    *bytes = pieces->iov_len = convertor->bConverted = convertor->local_size;
    convertor->flags |= CONVERTOR_COMPLETED;
    return true;
}

static int32_t pack(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                    size_t *bytes)
{
    return compat_replace_packs(__builtin_return_address(0), convertor, pieces) ||
                   moved(convertor, pieces, count, bytes, TO_PACKED)
               ? 1
               : opal_convertor_pack(convertor, pieces, count, bytes);
}

static int32_t unpack(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                      size_t *bytes)
{
    return moved(convertor, pieces, count, bytes, FROM_PACKED)
               ? 1
               : opal_convertor_unpack(convertor, pieces, count, bytes);
}

void compat_whole_packing_attach(compat_move_whole_fn hook)
{
    static const char loss[] = "MPI_Pack, MPI_Unpack and MPI_Sendrecv_replace need host buffers";
    move_whole = hook != NULL ? hook : move_whole;
    if (hook == NULL || !compat_redirect_import("opal_convertor_pack", pack, loss) ||
        !compat_redirect_import("opal_convertor_unpack", unpack, loss)) {
        compat_restore_import("opal_convertor_pack", opal_convertor_pack);
        compat_restore_import("opal_convertor_unpack", opal_convertor_unpack);
    }
}
