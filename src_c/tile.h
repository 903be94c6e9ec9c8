/* The matrix tile: a few rows by a few vectors of C = start + A B, held in registers.
 *
 * Each step broadcasts one value of A against vectors of B. Every element of C is summed in the
 * order of k, whatever the tile's shape, so splitting a product in any way gives the same bits.
 */
#ifndef FASTNN_TILE_H
#define FASTNN_TILE_H

#include "matrix.h"

/* A tile needs a register for each sum, one for each vector of B and one for the value of A.
 * That gives 6 x 2 and 4 x 3 vectors with 16 registers, and 6 x 4 and 8 x 3 with 32. */
#define MOST_VECTORS 4
#define MOST_ROWS 8
#define ROWS_THAT_FIT(vectors) ((REGISTERS - 1 - (vectors)) / (vectors))
#define TILE_ROWS(vectors) (ROWS_THAT_FIT(vectors) < MOST_ROWS ? ROWS_THAT_FIT(vectors) : MOST_ROWS)
#define TILE_VECTORS (REGISTERS >= 32 ? 4 : 2)

/* A column of tiles. Element (i, k) of A is a[i * a_stride + k], or a[k * a_stride + i]. */
typedef struct {
    const real *a, *b, *gate;
    const real *start; /* one row for all, or NULL to start from C */
    real *c, scale;
    ptrdiff_t depth, a_stride, b_stride, c_stride, gate_stride;
    ptrdiff_t unread_rows; /* of A, from `a` on, that no earlier strip has brought in */
    int more;              /* another strip follows, to the right */
    int transposed, relu;
} Strip;

/* `rows` and `vectors` are constants at every call, so these loops unroll. */
#define EACH_ROW _Pragma("GCC unroll 8") for (int i = 0; i < rows; i++)
#define EACH_VECTOR _Pragma("GCC unroll 4") for (int j = 0; j < vectors; j++)
typedef vec Sums[MOST_ROWS][MOST_VECTORS];

/* A tile this deep has time to fetch the next tile's rows of A, and to claim the part of C to its
 * right. Either may be in another core's cache. */
#define DEEP 48
INLINE void look_ahead(Strip *s, const int rows, const int vectors) {
    for (ptrdiff_t i = rows; i < smaller(2 * rows, s->unread_rows); i++)
        for (ptrdiff_t k = 0; k < s->depth; k += LINE)
            prefetch_for_later(s->a + i * s->a_stride + k);
    s->unread_rows -= rows;
    if (s->more) EACH_ROW prefetch_to_write(s->c + i * s->c_stride + vectors * LANES);
}

/* Applies ReLU or the gate, stores the sums, and moves down to the next tile. */
INLINE void finish(Strip *s, Sums sum, const int rows, const int vectors) {
    const ptrdiff_t c_stride = s->c_stride;
    const real *gate = s->gate;
    real *c = s->c;
    if (s->relu) EACH_ROW EACH_VECTOR sum[i][j] = rectified(sum[i][j]);
    if (gate) {
        if (s->scale != 1) EACH_ROW EACH_VECTOR sum[i][j] *= s->scale;
        EACH_ROW {
            EACH_VECTOR sum[i][j] = gated(sum[i][j], ((const vec *)gate)[j], splat(1));
            gate += s->gate_stride;
        }
        s->gate = gate;
    }
    EACH_ROW {
        EACH_VECTOR ((vec *)c)[j] = sum[i][j];
        c += c_stride;
    }
    s->c = c;
}

INLINE void add_terms(Strip *s, Sums sum, const int transposed, const int rows, const int vectors) {
    const ptrdiff_t a_row = transposed ? 1 : s->a_stride, a_step = transposed ? s->a_stride : 1;
    const real *a = s->a, *b = s->b;
    s->a += rows * a_row;
    ptrdiff_t k = s->depth;
#pragma GCC unroll 4
    do {
        EACH_ROW EACH_VECTOR sum[i][j] = fused(splat(a[i * a_row]), ((const vec *)b)[j], sum[i][j]);
        a += a_step, b += s->b_stride;
    } while (--k);
}

INLINE void tile(Strip *s, const int transposed, const int rows, const int vectors) {
    Sums sum;
    if (s->start) EACH_ROW EACH_VECTOR sum[i][j] = ((const vec *)s->start)[j];
    else EACH_ROW EACH_VECTOR sum[i][j] = ((const vec *)(s->c + i * s->c_stride))[j];
    if (s->depth >= DEEP) look_ahead(s, rows, vectors);
    add_terms(s, sum, transposed, rows, vectors);
    finish(s, sum, rows, vectors);
}

/* Two middling tiles at the end keep more sums in flight than a full and a thin one. */
INLINE ptrdiff_t tile_height(ptrdiff_t rows_left, const int full) {
    return rows_left >= 2 * full ? full : rows_left > full ? (rows_left + 1) / 2 : rows_left;
}
#define EACH_HEIGHT(f) f(8) f(7) f(6) f(5) f(4) f(3) f(2) f(1)

INLINE void tiles(Strip *s, ptrdiff_t rows, const int transposed, const int vectors) {
    const int full = TILE_ROWS(vectors);
    for (; rows >= 2 * full || rows == full; rows -= full) tile(s, transposed, full, vectors);
    for (ptrdiff_t height; rows > 0; rows -= height) {
        height = tile_height(rows, full);
#define TILE_IF(n) if (n <= full && height == n) tile(s, transposed, n, vectors);
        EACH_HEIGHT(TILE_IF)
    }
}

/* With very few terms, a tile would be mostly set-up. Instead all of B stays in registers. */
#define SHALLOW 5
INLINE void stream_rows(Strip s, ptrdiff_t rows, const int depth, const int vectors) {
    vec b[SHALLOW][MOST_VECTORS], start[MOST_VECTORS];
    EACH_VECTOR start[j] = ((const vec *)s.start)[j];
    for (int k = 0; k < depth; k++) EACH_VECTOR b[k][j] = ((const vec *)(s.b + k * s.b_stride))[j];
    for (; rows > 0; rows--, s.a += s.a_stride) {
        Sums sum;
        EACH_VECTOR sum[0][j] = start[j];
        for (int k = 0; k < depth; k++)
            EACH_VECTOR sum[0][j] = fused(splat(s.a[k]), b[k][j], sum[0][j]);
        finish(&s, sum, 1, vectors);
    }
}

INLINE void any_tiles(Strip *s, ptrdiff_t rows, const int vectors) {
    if (s->transposed) tiles(s, rows, 1, vectors);
    else if (s->depth > SHALLOW || !s->start || vectors > 2) tiles(s, rows, 0, vectors);
#define STREAM_IF(n) else if (s->depth == n) stream_rows(*s, rows, n, vectors);
    STREAM_IF(1) STREAM_IF(2) STREAM_IF(3) STREAM_IF(4) STREAM_IF(5)
}

/* A function for each width: in one large function the compiler runs short of registers. */
#define STRIP_OF(vectors) \
    static void strip_of_##vectors(Strip *s, ptrdiff_t rows) { any_tiles(s, rows, vectors); }
STRIP_OF(1) STRIP_OF(2) STRIP_OF(3) STRIP_OF(4)
static void (*const multiply_strip[])(Strip *, ptrdiff_t) = {
    NULL, strip_of_1, strip_of_2, strip_of_3, strip_of_4};

#endif
