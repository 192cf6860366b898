/* Counts and displacements: ints before Open MPI 6, and of either width since. */
#ifndef ONC_COMPAT_COUNTS_H
#define ONC_COMPAT_COUNTS_H

#include "compat/version.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const void *entries; /* or NULL */
    bool wide;           /* they have 64 bits, and are not ints */
} numbers_t;

static inline int64_t number_at(numbers_t numbers, int index)
{
    return numbers.wide ? ((const int64_t *)numbers.entries)[index]
                        : ((const int *)numbers.entries)[index];
}

#if OMPI_MAJOR_VERSION >= 6

/* That header does not include what it uses. */
#include "opal/prefetch.h"
#include <assert.h>

#include "ompi/util/count_disp_array.h"

typedef size_t compat_count_t;
typedef ptrdiff_t compat_unit_t;
typedef ompi_count_array_t compat_counts_t;
typedef ompi_disp_array_t compat_places_t, compat_wide_places_t;

#define COMPAT_LARGEST_COUNT ((size_t)PTRDIFF_MAX)
#define COMPAT_FROM_COUNTS(array)                                                                  \
    ((numbers_t){ompi_count_array_ptr(array), ompi_count_array_is_64bit(array)})
#define COMPAT_FROM_PLACES(array)                                                                  \
    ((numbers_t){ompi_disp_array_ptr(array), ompi_disp_array_is_64bit(array)})
#define COMPAT_TO_COUNTS(numbers)                                                                  \
    ((numbers).wide ? ompi_count_array_create_c((numbers).entries)                                 \
                    : ompi_count_array_create((numbers).entries))
#define COMPAT_TO_PLACES(numbers)                                                                  \
    ((numbers).wide ? ompi_disp_array_create_c((numbers).entries)                                  \
                    : ompi_disp_array_create((numbers).entries))

#else

typedef int compat_count_t, compat_unit_t;
typedef const int *compat_counts_t, *compat_places_t;
typedef const MPI_Aint *compat_wide_places_t;

#define COMPAT_LARGEST_COUNT ((size_t)INT32_MAX)
#define COMPAT_FROM_COUNTS(array) ((numbers_t){array, false})
#define COMPAT_FROM_PLACES(array) ((numbers_t){array, sizeof *(array) == sizeof(MPI_Aint)})
#define COMPAT_TO_COUNTS(numbers) (numbers).entries
#define COMPAT_TO_PLACES(numbers) (numbers).entries

#endif

#endif
