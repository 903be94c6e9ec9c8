/* A matrix product on one thread. Chooses among ways that all give equal sums. */
#ifndef FASTNN_PRODUCT_H
#define FASTNN_PRODUCT_H

#include "blocks.h"
#include "dots.h"
#include "each.h"

#define SWAP_ROWS (2 * SPARSE_VECTORS * LANES)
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

/* C = A' B, computed as the transpose of B' A. */
static void swapped_product(const Product *p, void (*multiply)(const Product *, real *),
                            real *scratch) {
    const Matrix C = p->C;
    for (ptrdiff_t i = 0, rows; i < C.rows; i += rows) {
        rows = C.rows - i >= 2 * SWAP_ROWS ? SWAP_ROWS : C.rows - i;
        if (rows > SWAP_ROWS) rows = whole_vectors((rows + 1) / 2) * LANES; /* no thin remainder */
        for (ptrdiff_t j = 0; j < C.columns; j += SWAP_COLUMNS) {
            const Matrix block = part_of(C, i, rows, j, smaller(SWAP_COLUMNS, C.columns - j));
            const Matrix Ct = {scratch + BLOCKS_SCRATCH, block.columns, rows,
                               ((rows + LINE - 1) / LINE | 1) * LINE};
            if (p->flags & ADD_TO_C)
                transpose(block.data, block.stride, rows, block.columns, Ct.data, Ct.stride);
            multiply(&(Product){part_of(p->B, 0, p->B.rows, j, block.columns),
                                part_of(p->A, 0, p->A.rows, i, rows), Ct, NULL, p->flags},
                     scratch);
            transpose(Ct.data, Ct.stride, Ct.rows, rows, block.data, block.stride);
        }
    }
}

/* `scratch` holds PRODUCT_SCRATCH reals. A product with TRANSPOSE_A has no bias, ReLU or gate. */
INLINE void multiply(const Product *p, real *scratch) {
    const Matrix C = p->C;
    const ptrdiff_t depth = depth_of(p);
    const int can_swap = (p->flags & ~ADD_TO_C) == TRANSPOSE_A;
    /* A few columns fill their vectors badly, and each would need a broadcast of its own. */
    const int thin = C.columns < 2 * LANES && C.columns < C.rows && depth >= 32;
    if (can_skip_zeros(p->A, C.rows, depth, C.columns)) {
        sparse_product(p, scratch);
        if (p->flags & THEN_RELU) each(relu, C, C, 0, C);
        if (p->gate.data) each(gated, C, p->gate, p->scale, C);
    } else if (can_swap && depth >= 48 && can_skip_zeros(p->B, C.columns, depth, C.rows)) {
        swapped_product(p, sparse_product, scratch);
    } else if (can_swap && thin) {
        swapped_product(p, blocked_product, scratch);
    } else {
        blocked_product(p, scratch);
    }
}

INLINE void product(Matrix A, Matrix B, const real *bias, Matrix C, int flags, real *scratch) {
    multiply(&(Product){A, B, C, bias, flags}, scratch);
}

#endif
