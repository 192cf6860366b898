/* MPI's operators on the kernels' elements, one element at a time and with no shared code. */
#ifndef TEST_UNIT_REFERENCE_H
#define TEST_UNIT_REFERENCE_H

#include "runtime/kernels/reductions.h"

#include <stddef.h>
#include <stdint.h>

size_t reference_extent(element_t element);

/* The size of the element's widest member. */
size_t reference_alignment(element_t element);

/* Random values, with zeros and ties among them. Five can be folded without overflowing f16. */
void reference_draw(element_t element, uint64_t *seed, char *value);

/* Neither touches the gap in a pair. */
void reference_copy(element_t element, char *to, const char *from);
void reference_apply(reduction_t reduction, char *total, const char *next);

#endif
