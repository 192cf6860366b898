/* Packing of device memory outside a direct message: for fragments, MPI_Pack and their like. */
#ifndef ONC_MESSAGES_PACKING_H
#define ONC_MESSAGES_PACKING_H

void packing_hooks_start(void);
void packing_hooks_stop(void);

#endif
