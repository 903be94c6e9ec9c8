/* A matrix product on one thread. Chooses among ways that all give equal sums. */
#ifndef FASTNN_PRODUCT_H
#define FASTNN_PRODUCT_H

#include "blocks.h"
#include "dots.h"
#include "sparse.h"
#include "each.h"

#define SWAP_ROWS (26 * LANES) /* two or three strips of a sparse product */
#define SWAP_COLUMNS 128
#define SWAP_SCRATCH ((SWAP_ROWS + 2 * LINE) * SWAP_COLUMNS)
#define PRODUCT_SCRATCH (BLOCKS_SCRATCH + SWAP_SCRATCH)
_Static_assert(SPARSE_SCRATCH <= BLOCKS_SCRATCH && DOTS_SCRATCH <= PRODUCT_SCRATCH, "no room");

/* Whether a product of this shape gains by skipping M's zeros. The limit is as measured: few rows
 * do not pay for packing B. A wrong guess costs time and changes no number. */
INLINE int can_skip_zeros(Matrix M, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns) {
    return rows >= 16 && depth >= 16 && whole_vectors(columns) >= FEWEST_SPARSE_VECTORS &&
           density(M) < 0.65 - 4.0 / rows;
}

/* The part of a product that gives these rows and columns of C. */
INLINE Product part_of_product(const Product *p, ptrdiff_t i, ptrdiff_t rows, ptrdiff_t j,
                               ptrdiff_t columns) {
    const ptrdiff_t depth = depth_of(p);
    Product part = *p;
    part.A = p->flags & TRANSPOSE_A ? part_of(p->A, 0, depth, i, rows)
                                    : part_of(p->A, i, rows, 0, depth);
    part.B = p->flags & TRANSPOSE_B ? part_of(p->B, j, columns, 0, depth)
                                    : part_of(p->B, 0, depth, j, columns);
    part.C = part_of(p->C, i, rows, j, columns);
    if (p->bias) part.bias += j;
    if (p->gate.data) part.gate = part_of(p->gate, i, rows, j, columns);
    return part;
}

INLINE void apply_relu_and_gate(const Product *p) {
    if (p->flags & THEN_RELU) each(relu, p->C, p->C, 0, p->C);
    if (p->gate.data) each(gated, p->C, p->gate, p->scale, p->C);
}

/* C = A B, computed as the transpose of B' A'. */
static void swapped_product(const Product *p, void (*multiply)(const Product *, real *),
                            real *scratch) {
    const Matrix C = p->C;
    const int flags = (p->flags & TRANSPOSE_B ? 0 : TRANSPOSE_A) |
                      (p->flags & TRANSPOSE_A ? 0 : TRANSPOSE_B) |
                      (p->flags & ADD_TO_C || p->bias ? ADD_TO_C : 0);
    for (ptrdiff_t i = 0, rows; i < C.rows; i += rows) {
        rows = C.rows - i >= 2 * SWAP_ROWS ? SWAP_ROWS : C.rows - i;
        if (rows > SWAP_ROWS) rows = whole_vectors((rows + 1) / 2) * LANES; /* no thin remainder */
        for (ptrdiff_t j = 0; j < C.columns; j += SWAP_COLUMNS) {
            const ptrdiff_t columns = smaller(SWAP_COLUMNS, C.columns - j);
            const Product part = part_of_product(p, i, rows, j, columns);
            const Matrix Ct = {scratch + BLOCKS_SCRATCH, columns, rows,
                               ((rows + LINE - 1) / LINE | 1) * LINE};
            if (p->flags & ADD_TO_C)
                transpose(part.C.data, C.stride, rows, columns, Ct.data, Ct.stride);
            else if (p->bias) /* the same row, again and again */
                transpose(part.bias, 0, rows, columns, Ct.data, Ct.stride);
            multiply(&(Product){part.B, part.A, Ct, NULL, flags}, scratch);
            transpose(Ct.data, Ct.stride, columns, rows, part.C.data, C.stride);
        }
    }
    apply_relu_and_gate(p);
}

/* Whether C's last vector is so empty that its columns are better computed with C's rows in the
 * lanes. As measured: that takes a transposition of A, unless it is A' that is being multiplied. */
INLINE int has_short_tail(const Product *p) {
    const ptrdiff_t tail = p->C.columns % LANES;
    const ptrdiff_t longest = p->flags & TRANSPOSE_A ? LANES / 8 * 4 : LANES / 16 * 4;
    return 0 < tail && tail <= longest && p->C.rows >= 30 && depth_of(p) >= 30;
}

static void product_with_tail(const Product *p, real *scratch) {
    const ptrdiff_t rows = p->C.rows, tail = p->C.columns % LANES, first = p->C.columns - tail;
    const Product body = part_of_product(p, 0, rows, 0, first);
    const Product end = part_of_product(p, 0, rows, first, tail);
    if (first) blocked_product(&body, scratch);
    swapped_product(&end, blocked_product, scratch);
}

/* `scratch` holds PRODUCT_SCRATCH reals. */
INLINE void multiply(const Product *p, real *scratch) {
    const Matrix C = p->C;
    const ptrdiff_t depth = depth_of(p);
    const int is_gradient = (p->flags & ~ADD_TO_C) == TRANSPOSE_A; /* dW = A' dZ */
    /* A few columns fill their vectors badly, and each would need a broadcast of its own. */
    const int thin = C.columns < 2 * LANES && C.columns < C.rows && depth >= 32;
    if (can_skip_zeros(p->A, C.rows, depth, C.columns)) {
        sparse_product(p, scratch);
        apply_relu_and_gate(p);
    } else if (is_gradient && depth >= 48 && can_skip_zeros(p->B, C.columns, depth, C.rows)) {
        swapped_product(p, sparse_product, scratch);
    } else if (is_gradient && thin) {
        swapped_product(p, blocked_product, scratch);
    } else if (has_short_tail(p)) {
        product_with_tail(p, scratch);
    } else {
        blocked_product(p, scratch);
    }
}

INLINE void product(Matrix A, Matrix B, const real *bias, Matrix C, int flags, real *scratch) {
    multiply(&(Product){A, B, C, bias, flags}, scratch);
}

#endif
