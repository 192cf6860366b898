/* MPI 4 replaces MPI_Info_get, and Open MPI 4.1 lacks the replacement. */
#ifndef ONC_COMPAT_INFO_H
#define ONC_COMPAT_INFO_H

#include <mpi.h>

static inline int compat_info_get(MPI_Info info, const char *key, char text[MPI_MAX_INFO_VAL + 1],
                                  int *found)
{
#if OMPI_MAJOR_VERSION >= 5
    return PMPI_Info_get_string(info, key, &(int){MPI_MAX_INFO_VAL + 1}, text, found);
#else
    return PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, text, found);
#endif
}

#endif
