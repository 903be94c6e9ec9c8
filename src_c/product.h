/* A matrix product on one thread: cuts it into blocks that fit the caches and feeds the tile. */
#ifndef FASTNN_PRODUCT_H
#define FASTNN_PRODUCT_H

#include "tile.h"
#include "transpose.h"

#define BLOCK_DEPTH 256
#define BLOCK_COLUMNS (512 / REAL_BYTES)
#define GROUP_ROWS 24
#define PRODUCT_SCRATCH (BLOCK_DEPTH * (BLOCK_COLUMNS + 64))

/* Rows are `stride` reals apart and padded to whole vectors. */
typedef struct {
    real *data;
    ptrdiff_t rows, columns, stride;
} Matrix;

enum { TRANSPOSE_A = 1, TRANSPOSE_B = 2, ADD_TO_C = 4 };

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

INLINE ptrdiff_t strip_vectors(ptrdiff_t vectors_left, ptrdiff_t rows) {
    if (rows <= 2) return smaller(vectors_left, MOST_VECTORS);
    if (vectors_left == TILE_VECTORS + 1) return 3;
    return smaller(vectors_left, TILE_VECTORS);
}

/* C = A B + bias, or C += A B. `bias` may be NULL. `scratch` holds PRODUCT_SCRATCH reals. */
static void product(Matrix A, Matrix B, const real *bias, Matrix C, int flags, real *scratch) {
    static const real zeros[MOST_VECTORS * LANES];
    const ptrdiff_t depth = flags & TRANSPOSE_A ? A.rows : A.columns;
    const ptrdiff_t blocks = (depth + BLOCK_DEPTH - 1) / BLOCK_DEPTH;
    const ptrdiff_t block_depth = ((depth + blocks - 1) / blocks + LANES - 1) / LANES * LANES;
    Strip s = {.a_row = flags & TRANSPOSE_A ? 1 : A.stride,
               .a_step = flags & TRANSPOSE_A ? A.stride : 1,
               .c_row = C.stride};

    for (ptrdiff_t column = 0; column < C.columns; column += BLOCK_COLUMNS) {
        const ptrdiff_t columns = smaller(BLOCK_COLUMNS, C.columns - column);
        const ptrdiff_t vectors = (columns + LANES - 1) / LANES;
        for (ptrdiff_t k = 0; k < depth; k += block_depth) {
            s.depth = smaller(block_depth, depth - k);
            const int packed = flags & TRANSPOSE_B || (C.rows > 2 * GROUP_ROWS && B.stride * REAL_BYTES > 512);
            if (packed)
                for (ptrdiff_t v = 0, width; v < vectors; v += width) {
                    width = strip_vectors(vectors - v, C.rows);
                    real *to = scratch + v * LANES * s.depth;
                    ptrdiff_t j = column + v * LANES;
                    if (flags & TRANSPOSE_B)
                        transpose(B.data + j * B.stride + k, B.stride,
                                  smaller(width * LANES, C.columns - j), s.depth, to, width * LANES);
                    else
                        for (ptrdiff_t i = 0; i < s.depth; i++)
                            for (ptrdiff_t w = 0; w < width; w++)
                                ((vec *)to)[i * width + w] = ((vec *)(B.data + (k + i) * B.stride + j))[w];
                }
            for (ptrdiff_t row = 0; row < C.rows; row += GROUP_ROWS) {
                s.a = A.data + row * s.a_row + k * s.a_step;
                for (ptrdiff_t v = 0, width; v < vectors; v += width) {
                    width = strip_vectors(vectors - v, C.rows);
                    ptrdiff_t j = column + v * LANES;
                    s.b = packed ? scratch + v * LANES * s.depth : B.data + k * B.stride + j;
                    s.b_row = packed ? width * LANES : B.stride;
                    s.c = C.data + row * C.stride + j;
                    const int resume = k > 0 || flags & ADD_TO_C;
                    s.start = resume ? s.c : bias ? bias + j : zeros;
                    s.start_row = resume ? C.stride : 0;
                    multiply_strip(&s, smaller(GROUP_ROWS, C.rows - row), width);
                }
            }
        }
    }
}

#endif
