/* A matrix as the kernels see it, and the description of a product. */
#ifndef FASTNN_MATRIX_H
#define FASTNN_MATRIX_H

#include "vector.h"

#define LINE (CACHE_LINE / REAL_BYTES)
#define ROWS_AHEAD 6 /* how far a loop that copies rows prefetches */

/* Rows are `stride` reals apart and padded to whole vectors. */
typedef struct {
    real *data;
    ptrdiff_t rows, columns, stride;
} Matrix;

enum { TRANSPOSE_A = 1, TRANSPOSE_B = 2, ADD_TO_C = 4, THEN_RELU = 8 };

/* C = A B + bias, or C += A B. `bias` may be NULL. If there is a `gate`, C is then multiplied by
 * `scale` where the gate is positive and is zero elsewhere, which is ReLU's backward pass. */
typedef struct {
    Matrix A, B, C;
    const real *bias;
    int flags;
    Matrix gate;
    real scale;
} Product;

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

INLINE ptrdiff_t whole_vectors(ptrdiff_t columns) { return (size_t)(columns + LANES - 1) / LANES; }

INLINE vec *row(Matrix M, ptrdiff_t i) { return (vec *)(M.data + i * M.stride); }

INLINE Matrix part_of(Matrix M, ptrdiff_t first_row, ptrdiff_t rows, ptrdiff_t first_column,
                      ptrdiff_t columns) {
    return (Matrix){M.data + first_row * M.stride + first_column, rows, columns, M.stride};
}

INLINE ptrdiff_t depth_of(const Product *p) {
    return p->flags & TRANSPOSE_A ? p->A.rows : p->A.columns;
}

INLINE void prefetch_run(const void *start, const ptrdiff_t bytes) {
#pragma GCC unroll 16
    for (ptrdiff_t done = 0; done < bytes; done += CACHE_LINE) prefetch((const char *)start + done);
    __asm__ volatile(""); /* or GCC may drop a loop that only prefetches */
}

INLINE void copy_run(real *to, const real *from, ptrdiff_t count) {
    if (count < LANES) {
        for (ptrdiff_t j = 0; j < count; j++) to[j] = from[j];
        return;
    }
#pragma GCC unroll 4
    for (ptrdiff_t j = 0; j < count - LANES; j += LANES)
        *(vec *)(to + j) = *(const vec *)(from + j);
    /* The last vector may overlap the one before it. */
    *(vec *)(to + count - LANES) = *(const vec *)(from + count - LANES);
}

INLINE vec rectified(vec z) { return larger(splat(0), z); } /* NaN stays */

/* ReLU and its backward pass, as formulas for `each`. */
INLINE vec relu(vec z, vec unused, vec setting) { return rectified(z); }

INLINE vec gated(vec x, vec gate, vec scale) {
    return where_less(splat(0), gate, scale * x, splat(0));
}

#endif
