#include "tests/mpi/trial/shapes.h"

#include <stdlib.h>

const char *shape_name(shape_t shape)
{
    static const char *const names[] = {"plain",  "contiguous", "vector",   "indexed",  "subarray",
                                        "struct", "resized",    "negative", "odd-bytes"};
    return names[shape];
}

static int small_divisor(int number)
{
    return number % 3 == 0 ? 3 : number % 2 == 0 ? 2 : 1;
}

static void create_indexed(MPI_Datatype element, int elements, MPI_Datatype *type)
{
    int *lengths = test_allocate((size_t)elements, sizeof *lengths);
    int *places = test_allocate((size_t)elements, sizeof *places);
    int blocks = 0, place = 2 * elements + 1;
    for (int left = elements; left > 0; left -= lengths[blocks++]) {
        int length = 1 + blocks * blocks % 5;
        lengths[blocks] = length < left ? length : left;
        places[blocks] = place -= lengths[blocks] + blocks % 2;
    }
    MPI_Type_indexed(blocks, lengths, places, element, type);
    free(lengths);
    free(places);
}

static void create_subarray(MPI_Datatype element, int elements, MPI_Datatype *type)
{
    int planes = small_divisor(elements), rows = small_divisor(elements / planes);
    int inside[] = {planes, rows, elements / planes / rows};
    int whole[] = {planes + 1, rows + 1, inside[2] + 2};
    int order = elements % 4 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    MPI_Type_create_subarray(3, whole, inside, (int[]){1, 0, 1}, order, element, type);
}

static void create_struct(MPI_Datatype element, int elements, MPI_Aint extent, MPI_Datatype *type)
{
    int head = (elements + 1) / 2;
    MPI_Datatype tail;
    MPI_Type_vector(elements - head, 1, 2, element, &tail);
    MPI_Type_create_struct(elements > head ? 2 : 1, (int[]){head, 1},
                           (MPI_Aint[]){extent, (head + 3) * extent},
                           (MPI_Datatype[]){element, tail}, type);
    MPI_Type_free(&tail);
}

/* Open MPI's host engine loses its place in equal blocks of under nine numbers at an odd stride,
 * if a fragment holds just one of them. So blocks are either long or unequal. */
static void create_odd(MPI_Datatype element, int elements, MPI_Aint extent, MPI_Datatype *type)
{
    if (elements % 9 == 0) {
        MPI_Type_create_hvector(elements / 9, 9, 9 * extent + 3, element, type);
        return;
    }
    int *lengths = test_allocate((size_t)elements, sizeof *lengths), blocks = 0;
    MPI_Aint *places = test_allocate((size_t)elements, sizeof *places);
    for (int done = 0; done < elements; done += lengths[blocks++]) {
        int left = elements - done;
        int length = 1 + blocks % 2;
        lengths[blocks] = left - length < 3 ? left : length;
        places[blocks] = done * extent + (MPI_Aint)blocks * 3;
    }
    MPI_Type_create_hindexed(blocks, lengths, places, element, type);
    free(lengths);
    free(places);
}

static void resize(MPI_Datatype *type, MPI_Aint lower, MPI_Aint extent)
{
    MPI_Datatype inner = *type;
    MPI_Type_create_resized(inner, lower, extent, type);
    MPI_Type_free(&inner);
}

MPI_Datatype shape_create(shape_t shape, MPI_Datatype element, int elements)
{
    MPI_Datatype type;
    MPI_Aint lower, extent;
    MPI_Type_get_extent(element, &lower, &extent);
    int block = small_divisor(elements);
    if (shape == SHAPE_VECTOR)
        MPI_Type_vector(elements / block, block, block + 1, element, &type);
    else if (shape == SHAPE_INDEXED)
        create_indexed(element, elements, &type);
    else if (shape == SHAPE_SUBARRAY)
        create_subarray(element, elements, &type);
    else if (shape == SHAPE_STRUCT)
        create_struct(element, elements, extent, &type);
    else if (shape == SHAPE_NEGATIVE)
        MPI_Type_vector(elements, 1, -2, element, &type);
    else if (shape == SHAPE_ODD)
        create_odd(element, elements, extent, &type);
    else
        MPI_Type_contiguous(elements, element, &type);
    if (shape == SHAPE_RESIZED)
        resize(&type, 0, (elements + 2) * extent);
    if (shape == SHAPE_NEGATIVE)
        resize(&type, (1 - 2 * elements) * extent, (2 * elements + 1) * extent);
    MPI_Type_commit(&type);
    return type;
}
