/* Decides whether btl/smcuda runs. The job would hang if only some ranks of a node used it. */
#ifndef ONC_COMPONENT_SMCUDA_H
#define ONC_COMPONENT_SMCUDA_H

#include <stdbool.h>

/* May wait for the node's other ranks, which all get the same answer. */
bool onc_smcuda_wanted(void);

#endif
