/*
 * The stencil's arithmetic. Every pointer is to device memory, and every call waits for
 * its work.
 */
#ifndef STENCIL_KERNELS_H
#define STENCIL_KERNELS_H

#ifdef __cplusplus
extern "C" {
#endif

#define AXES 3
#define EDGE 32         /* a rank's own cells along each axis */
#define SIDE (EDGE + 2) /* with a ghost cell at each end */
#define CELLS (SIDE * SIDE * SIDE)

/* Where this rank's cube lies in the periodic grid, and the grid's size, in cells. */
typedef struct {
    int first[AXES], total[AXES];
} place_t;

void check_cuda(int status);

/* Fills the cube with a wave that has one period along each axis of the grid. */
void make_wave(place_t place, double *cube);

/* Moves each cell by `rate` times its differences from its six neighbours, ghosts included. */
void diffuse(double rate, const double *cube, double *next);

#ifdef __cplusplus
}
#endif

#endif
