/* accelerator_cuda_select_device=nearest. */
#ifndef ONC_COMPONENT_SELECTION_H
#define ONC_COMPONENT_SELECTION_H

/* Narrows CUDA_VISIBLE_DEVICES to this rank's nearest GPU, unless CUDA has already read it. */
void onc_select_device(void);

#endif
