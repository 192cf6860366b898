/* The entries of Open MPI's accelerator module; its accelerator.h documents them. */
#ifndef ONC_COMPONENT_ENTRIES_H
#define ONC_COMPONENT_ENTRIES_H

#include "compat/accelerator.h"
#include "component/report.h"
#include "runtime/cuda/gpu.h"

#include "opal/constants.h"

/* Declares a function with the type of the module's member. */
#define ONC_ENTRY(member) __typeof__(*opal_accelerator.member) onc_##member

/* We ignore most device ids and copy directions, and ask CUDA where an address is instead. */
#define ONC_UNUSED __attribute__((unused))

/* device.c */
ONC_ENTRY(check_addr);
ONC_ENTRY(get_device);
ONC_ENTRY(get_device_pci_attr);
ONC_ENTRY(device_can_access_peer);

/* The GPU meant by a device id, which may be MCA_ACCELERATOR_NO_DEVICE_ID. */
CUresult onc_gpu_numbered(int device, onc_gpu_t **gpu);

/* The GPU that holds an address; CUDA_ERROR_INVALID_VALUE for host memory. */
CUresult onc_gpu_holding(const void *address, onc_gpu_t **gpu);

/* streams.c */
ONC_ENTRY(create_stream);
ONC_ENTRY(create_event);
ONC_ENTRY(record_event);
ONC_ENTRY(query_event);

/* copy.c */
ONC_ENTRY(mem_copy_async);
ONC_ENTRY(mem_copy);
ONC_ENTRY(mem_move);

/* Waits for the application's earlier work on that GPU, as far as the wait_for parameter asks. */
int onc_wait_for_application(onc_gpu_t *gpu);

/* memory.c */
ONC_ENTRY(mem_alloc);
ONC_ENTRY(mem_release);
ONC_ENTRY(get_address_range);
ONC_ENTRY(get_buffer_id);
ONC_ENTRY(host_register);
ONC_ENTRY(host_unregister);

/* Undoes the registrations that Open MPI leaves behind. */
void onc_host_unregister_all(void);

/* selection.c */

/* Narrows CUDA_VISIBLE_DEVICES to this rank's nearest GPU, unless CUDA has already read it. */
void onc_select_device(void);

#endif
