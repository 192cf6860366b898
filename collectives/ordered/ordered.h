/* The plug-in's side of libompi_nccl_stream: collectives in the order of the program's stream. */
#ifndef ONC_ORDERED_ORDERED_H
#define ONC_ORDERED_ORDERED_H

#include <stdatomic.h>

/* Whether Open MPI has selected the plug-in, and the runtime has started. */
extern atomic_bool ordered_enabled;

#endif
