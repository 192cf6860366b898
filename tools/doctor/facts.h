/* What the doctor finds, as lines of tab-separated fields; ompi_nccl/doctor judges them. */
#ifndef ONC_DOCTOR_FACTS_H
#define ONC_DOCTOR_FACTS_H

#include <stdbool.h>

__attribute__((format(printf, 1, 2))) void fact(const char *format, ...);

/* Collective while MPI runs: rank 0 prints the facts of all, each after its rank. */
void facts_print(void);

/* Collective. */
bool true_of_any_rank(bool claim);

#endif
