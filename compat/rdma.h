/* pml/ob1's record of a fetch or a put, whose header is not installed. */
#ifndef ONC_COMPAT_RDMA_H
#define ONC_COMPAT_RDMA_H

#include "compat/imports.h"

#include "ompi/mca/pml/base/pml_base_request.h"
#include "opal/mca/btl/btl.h"

/* Its last members. */
typedef struct {
    mca_pml_base_request_t *request;
    uint32_t retries;
    void (*ended)(opal_object_t *record, int64_t bytes);
    uint64_t offset;
    void *local, *local_handle;
    uint64_t remote;
    uint8_t remote_handle[MCA_BTL_REG_HANDLE_MAX_SIZE];
} compat_rdma_t;

/* NULL unless ob1 is loaded. */
static inline const opal_class_t *compat_rdma_class(void)
{
    return compat_find_export("mca_pml_ob1_rdma_frag_t_class");
}

/* NULL unless the object is of that class. */
static inline compat_rdma_t *compat_rdma_of(opal_object_t *record, const opal_class_t *class)
{
    if (record == NULL || class == NULL || record->obj_class != class) {
        return NULL;
    }
    return (compat_rdma_t *)((char *)record + class->cls_sizeof) - 1;
}

#endif
