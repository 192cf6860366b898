/* Facts about the software and the GPUs that this process sees. */
#ifndef ONC_DOCTOR_MACHINE_H
#define ONC_DOCTOR_MACHINE_H

#include <stdbool.h>

bool has_parameter(const char *name);

/* Whether our accelerator plug-in has loaded. */
bool has_accelerator(void);

/* Returns whether the collectives plug-in has loaded. */
bool describe_open_mpi(void);

/* Returns the number of GPUs. */
int describe_gpus(void);

void describe_nccl(void);

/* `device` is negative for a rank without a GPU. */
void describe_placement(int device);

#endif
