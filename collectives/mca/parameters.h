#ifndef ONC_MCA_PARAMETERS_H
#define ONC_MCA_PARAMETERS_H

/* Fills `settings`. `component` is an mca_base_component_t. */
void parameters_register(const void *component);

#endif
