/* A matrix product on one thread: cuts it into blocks that fit the caches and feeds the tile. */
#ifndef FASTNN_PRODUCT_H
#define FASTNN_PRODUCT_H

#include "tile.h"
#include "transpose.h"

/* A block of B stays in the second-level cache while groups of A's rows pass through the first. */
#define BLOCK_DEPTH 288
#define BLOCK_COLUMNS (512 / REAL_BYTES)
#define GROUP_ROWS 24
#define PACKED_A_ROWS (12 * GROUP_ROWS)
#define PACKED_B_SIZE (BLOCK_DEPTH * BLOCK_COLUMNS)
#define PRODUCT_SCRATCH (PACKED_B_SIZE + BLOCK_DEPTH * PACKED_A_ROWS + CACHE_LINE)
#define LINE (CACHE_LINE / REAL_BYTES)
#define ROWS_AHEAD 6 /* how far packing prefetches */

/* Rows are `stride` reals apart and padded to whole vectors. */
typedef struct {
    real *data;
    ptrdiff_t rows, columns, stride;
} Matrix;

enum { TRANSPOSE_A = 1, TRANSPOSE_B = 2, ADD_TO_C = 4 };

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

INLINE ptrdiff_t whole_vectors(ptrdiff_t columns) { return (size_t)(columns + LANES - 1) / LANES; }

INLINE Matrix part_of(Matrix M, ptrdiff_t row, ptrdiff_t rows, ptrdiff_t column,
                      ptrdiff_t columns) {
    return (Matrix){M.data + row * M.stride + column, rows, columns, M.stride};
}

/* Rows far apart cost a cache line and often a page each, so a block that is read again and again
 * is first packed in the order that the tile reads it. */
INLINE int is_scattered(Matrix M) { return M.stride * REAL_BYTES > 512; }

/* A lone vector at the end would make a slow tile, so it joins the strip before it. */
INLINE ptrdiff_t strip_vectors(ptrdiff_t vectors_left, ptrdiff_t widest) {
    return vectors_left == widest + 1 ? 3 : smaller(vectors_left, widest);
}

static void pack_b(Matrix B, ptrdiff_t widest, real *packed) {
    const ptrdiff_t vectors = whole_vectors(B.columns);
    for (ptrdiff_t k = 0; k < B.rows; k++) {
        const vec *from = (const vec *)(B.data + k * B.stride);
        for (ptrdiff_t v = 0, width; v < vectors; v += width) {
            width = strip_vectors(vectors - v, widest);
            prefetch((const real *)(from + v) + ROWS_AHEAD * B.stride);
            vec *to = (vec *)packed + v * B.rows + k * width;
#pragma GCC unroll 4
            for (int w = 0; w < MOST_VECTORS; w++)
                if (w < width) to[w] = from[v + w];
        }
    }
}

static void pack_transposed_b(Matrix Bt, ptrdiff_t widest, real *packed) {
    const ptrdiff_t vectors = whole_vectors(Bt.rows);
    for (ptrdiff_t v = 0, width; v < vectors; v += width) {
        width = strip_vectors(vectors - v, widest);
        const ptrdiff_t first = v * LANES, rows = smaller(width * LANES, Bt.rows - first);
        transpose(Bt.data + first * Bt.stride, Bt.stride, rows, Bt.columns,
                  packed + first * Bt.columns, width * LANES);
    }
}

static void pack_transposed_a(Matrix At, real *packed) {
    for (ptrdiff_t k = 0; k < At.rows; k++)
        for (ptrdiff_t first = 0; first < At.columns; first += GROUP_ROWS) {
            const real *from = At.data + k * At.stride + first;
            real *to = packed + first * At.rows + k * GROUP_ROWS;
            prefetch(from + ROWS_AHEAD * At.stride);
            prefetch(from + ROWS_AHEAD * At.stride + LINE);
            if (At.columns - first >= GROUP_ROWS)
                __builtin_memcpy(to, from, GROUP_ROWS * REAL_BYTES);
            else
                for (ptrdiff_t i = 0; i < At.columns - first; i++) to[i] = from[i];
        }
}

/* One block of C. `s` arrives describing A; a group of its rows is `group_step` after the last. */
static void multiply_block(Strip s, ptrdiff_t group_step, Matrix B, const real *bias, Matrix C,
                           int flags, real *packed) {
    static const real zeros[MOST_VECTORS * LANES];
    const ptrdiff_t vectors = whole_vectors(C.columns);
    const ptrdiff_t widest = C.rows <= 2 ? MOST_VECTORS : TILE_VECTORS;
    if (flags & TRANSPOSE_B) pack_transposed_b(B, widest, packed);
    else if (C.rows > 2 * GROUP_ROWS && is_scattered(B)) pack_b(B, widest, packed);
    else packed = NULL;

    s.c_row = C.stride;
    s.start_row = flags & ADD_TO_C ? C.stride : 0;
    /* With little depth and few columns, several groups fit the cache at once. */
    const int evenly_spaced = group_step == GROUP_ROWS * s.a_row;
    const ptrdiff_t groups = s.depth < DEEP && C.columns <= 64 && evenly_spaced ? 4 : 1;
    for (ptrdiff_t row = 0; row < C.rows; row += groups * GROUP_ROWS, s.a += groups * group_step) {
        /* While this group is multiplied, the tiles fetch the next, a row of it each. */
        s.next = s.a + group_step;
        s.next_rows = s.a_step == 1 ? smaller(GROUP_ROWS, C.rows - row - GROUP_ROWS) : 0;
        for (ptrdiff_t v = 0, width; v < vectors; v += width) {
            width = strip_vectors(vectors - v, widest);
            s.b = packed ? packed + v * LANES * s.depth : B.data + v * LANES;
            s.b_row = packed ? width * LANES : B.stride;
            s.c = C.data + row * C.stride + v * LANES;
            s.start = flags & ADD_TO_C ? s.c : bias ? bias + v * LANES : zeros;
            s.more = v + width < vectors;
            multiply_strip(&s, smaller(groups * GROUP_ROWS, C.rows - row), width);
        }
    }
}

/* C = A B + bias, or C += A B. `bias` may be NULL. `scratch` holds PRODUCT_SCRATCH reals. */
static void product(Matrix A, Matrix B, const real *bias, Matrix C, int flags, real *scratch) {
    const ptrdiff_t depth = flags & TRANSPOSE_A ? A.rows : A.columns;
    const ptrdiff_t blocks = (depth + BLOCK_DEPTH - 1) / BLOCK_DEPTH;
    ptrdiff_t block_depth = blocks == 1 ? depth : whole_vectors((depth - 1) / blocks + 1) * LANES;
    /* One row uses each value of B once: short blocks read B almost in the order it is stored. */
    if (C.rows <= 2 && is_scattered(B) && !(flags & TRANSPOSE_B)) block_depth = 16;
    const int pack_a = flags & TRANSPOSE_A && is_scattered(A) && C.columns > 2 * BLOCK_COLUMNS;
    const ptrdiff_t block_rows = pack_a ? PACKED_A_ROWS : C.rows;

    for (ptrdiff_t row = 0; row < C.rows; row += block_rows)
        for (ptrdiff_t k = 0; k < depth; k += block_depth) {
            const ptrdiff_t rows = smaller(block_rows, C.rows - row);
            Strip s = {.a = A.data + k, .a_row = A.stride, .a_step = 1};
            s.depth = smaller(block_depth, depth - k);
            if (flags & TRANSPOSE_A) s.a = A.data + k * A.stride, s.a_row = 1, s.a_step = A.stride;
            if (pack_a) {
                pack_transposed_a(part_of(A, k, s.depth, row, rows), scratch + PACKED_B_SIZE);
                s.a = scratch + PACKED_B_SIZE, s.a_step = GROUP_ROWS;
            }
            for (ptrdiff_t j = 0; j < C.columns; j += BLOCK_COLUMNS) {
                const ptrdiff_t columns = smaller(BLOCK_COLUMNS, C.columns - j);
                multiply_block(s, GROUP_ROWS * (pack_a ? s.depth : s.a_row),
                               flags & TRANSPOSE_B ? part_of(B, j, columns, k, s.depth)
                                                   : part_of(B, k, s.depth, j, columns),
                               bias ? bias + j : NULL, part_of(C, row, rows, j, columns),
                               k ? flags | ADD_TO_C : flags, scratch);
            }
        }
}

#endif
