#ifndef ONC_OBSERVE_CALL_NAME_H
#define ONC_OBSERVE_CALL_NAME_H

#include "collectives/core/vocabulary.h"

/* As the program spells it: "MPI_Bcast", "MPI_Ibcast", "MPI_Bcast_init". */
const char *call_name(kind_t kind, form_t form);

#endif
