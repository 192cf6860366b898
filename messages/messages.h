/* Point-to-point messages and packing on device memory. The accelerator starts them. */
#ifndef ONC_MESSAGES_MESSAGES_H
#define ONC_MESSAGES_MESSAGES_H

#include <stdbool.h>

/* `component` is an mca_base_component_t. */
void onc_messages_register(const void *component);

/* Before ranks exchange their start-up data. */
void onc_messages_announce(bool may_use_ipc);

/* Whether device messages within the node will be ours, so that btl/smcuda is not needed. */
bool onc_messages_cover_node(void);

/* When pml/ob1 starts. Later calls do nothing, and the end of the session stops messages. */
void onc_messages_start(void);

#endif
