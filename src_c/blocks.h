/* Cuts a product into blocks that fit the caches, and feeds the tile. */
#ifndef FASTNN_BLOCKS_H
#define FASTNN_BLOCKS_H

#include "tile.h"
#include "transpose.h"

/* A block of B stays in the second-level cache while groups of A's rows pass through the first. */
#define BLOCK_DEPTH 320
#define BLOCK_COLUMNS (512 / REAL_BYTES)
#define GROUP_ROWS 24
#define SMALL_BLOCK 3072 /* elements of B */
#define PACKED_A_ROWS (12 * GROUP_ROWS)
#define PACKED_B_SIZE (BLOCK_DEPTH * BLOCK_COLUMNS)
#define BLOCKS_SCRATCH (PACKED_B_SIZE + BLOCK_DEPTH * PACKED_A_ROWS + CACHE_LINE)

/* Rows far apart cost a cache line and often a page each, so a block that is read again and again
 * is first packed in the order that the tile reads it. */
INLINE int is_scattered(Matrix M) { return M.stride * REAL_BYTES > 512; }

/* A lone vector at the end would make a slow tile, so it joins the strip before it. */
INLINE ptrdiff_t strip_vectors(ptrdiff_t vectors_left, ptrdiff_t widest) {
    return vectors_left == widest + 1 ? 3 : smaller(vectors_left, widest);
}

static NOT_INLINE void pack_b(Matrix B, ptrdiff_t widest, real *packed) {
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

static NOT_INLINE void pack_transposed_a(Matrix At, real *packed) {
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

/* One block of C. `s` arrives describing A; groups of its rows lie `group_step` apart. */
INLINE void multiply_block(Strip *s, const real *a, ptrdiff_t group_step, Matrix B,
                           const real *bias, Matrix C, const real *gate, int flags, real *packed) {
    static const real zeros[MOST_VECTORS * LANES];
    const ptrdiff_t vectors = whole_vectors(C.columns);
    const ptrdiff_t widest = C.rows <= 2 ? MOST_VECTORS : TILE_VECTORS;
    if (flags & TRANSPOSE_B) pack_transposed_b(B, widest, packed);
    else if (C.rows > 2 * GROUP_ROWS && is_scattered(B)) pack_b(B, widest, packed);
    else packed = NULL;

    /* Several groups go at once if B is small, or if that means reading B only once. */
    const int evenly_spaced = !s->transposed || group_step == GROUP_ROWS;
    const int small = evenly_spaced && s->depth * C.columns <= SMALL_BLOCK;
    const ptrdiff_t groups = small || (!s->transposed && C.rows <= 3 * GROUP_ROWS) ? 8 : 1;
    for (ptrdiff_t i = 0; i < C.rows; i += groups * GROUP_ROWS, a += groups * group_step) {
        for (ptrdiff_t v = 0, width; v < vectors; v += width) {
            width = strip_vectors(vectors - v, widest);
            s->a = a;
            s->unread_rows = v || s->transposed ? 0 : C.rows - i;
            s->b = packed ? packed + v * LANES * s->depth : B.data + v * LANES;
            s->b_stride = packed ? width * LANES : B.stride;
            s->c = C.data + i * C.stride + v * LANES;
            s->start = flags & ADD_TO_C ? NULL : bias ? bias + v * LANES : zeros;
            s->gate = gate ? gate + i * s->gate_stride + v * LANES : NULL;
            s->more = v + width < vectors && !small;
            multiply_strip[width](s, smaller(groups * GROUP_ROWS, C.rows - i));
        }
    }
}

static void blocked_product(const Product *p, real *scratch) {
    const Matrix A = p->A, B = p->B, C = p->C;
    const int flags = p->flags;
    const ptrdiff_t depth = depth_of(p), blocks = (depth + BLOCK_DEPTH - 1) / BLOCK_DEPTH;
    ptrdiff_t block_depth = blocks == 1 ? depth : whole_vectors((depth - 1) / blocks + 1) * LANES;
    /* One row uses each value of B once: short blocks read B almost in the order it is stored. */
    if (C.rows <= 2 && is_scattered(B) && !(flags & TRANSPOSE_B)) block_depth = 16;
    const int pack_a = flags & TRANSPOSE_A && is_scattered(A) && C.columns > 2 * BLOCK_COLUMNS;
    const ptrdiff_t block_rows = pack_a ? PACKED_A_ROWS : C.rows;
    Strip s;
    s.c_stride = C.stride, s.gate_stride = p->gate.stride, s.scale = p->scale;
    s.transposed = (flags & TRANSPOSE_A) != 0;

    for (ptrdiff_t i = 0; i < C.rows; i += block_rows)
        for (ptrdiff_t k = 0; k < depth; k += block_depth) {
            const ptrdiff_t rows = smaller(block_rows, C.rows - i);
            const int last = k + block_depth >= depth;
            s.depth = smaller(block_depth, depth - k), s.relu = last && flags & THEN_RELU;
            const real *a = A.data + (s.transposed ? k * A.stride : k);
            s.a_stride = A.stride;
            if (pack_a) {
                pack_transposed_a(part_of(A, k, s.depth, i, rows), scratch + PACKED_B_SIZE);
                a = scratch + PACKED_B_SIZE, s.a_stride = GROUP_ROWS;
            }
            for (ptrdiff_t j = 0; j < C.columns; j += BLOCK_COLUMNS) {
                const ptrdiff_t columns = smaller(BLOCK_COLUMNS, C.columns - j);
                multiply_block(&s, a, GROUP_ROWS * (pack_a ? s.depth : s.transposed ? 1 : A.stride),
                               flags & TRANSPOSE_B ? part_of(B, j, columns, k, s.depth)
                                                   : part_of(B, k, s.depth, j, columns),
                               p->bias ? p->bias + j : NULL, part_of(C, i, rows, j, columns),
                               last && p->gate.data ? (real *)row(p->gate, i) + j : NULL,
                               k ? flags | ADD_TO_C : flags, scratch);
            }
        }
}

#endif
