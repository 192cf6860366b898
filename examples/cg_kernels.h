/* The solver's arithmetic. Every pointer is to device memory. */
#ifndef CG_KERNELS_H
#define CG_KERNELS_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* This rank's rows of a system with `total` unknowns. */
typedef struct {
    int first, count, total;
} rows_t;

void check_cuda(int status);

/* From now on the calls below only queue their work there. With NULL, as at first, they wait for
 * it. */
void queue_on(cudaStream_t stream);

/* Writes all `total` values of the solution that the solver is meant to find. */
void make_solution(rows_t rows, double *solution);

/* product = this rank's rows of A, times `whole`; *dot = its part of whole . product. */
void multiply(rows_t rows, const double *whole, double *product, double *dot);

/* *dot = this rank's part of left . right. */
void dot_product(rows_t rows, const double *left, const double *right, double *dot);

/* With alpha = *rr / *pq: x += alpha p and r -= alpha q; *next_rr = this rank's part of r . r. */
void advance(rows_t rows, const double *rr, const double *pq, const double *p, const double *q,
             double *x, double *r, double *next_rr);

/* p = r + (*next_rr / *rr) p. */
void turn(rows_t rows, const double *rr, const double *next_rr, const double *r, double *p);

#ifdef __cplusplus
}
#endif

#endif
