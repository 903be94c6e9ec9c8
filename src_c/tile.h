/* The matrix tile: a few rows by a few vectors of C = start + A B, held in registers.
 *
 * Each step broadcasts one value of A against vectors of B. Every element of C is summed in the
 * order of k, whatever the tile's shape, so splitting a product in any way gives the same bits.
 */
#ifndef FASTNN_TILE_H
#define FASTNN_TILE_H

#include "vector.h"

/* A tile needs a register for each sum, one for each vector of B and one for the value of A.
 * That gives 6 x 2 and 4 x 3 vectors with 16 registers, and 6 x 4 and 8 x 3 with 32. */
#define MOST_VECTORS 4
#define MOST_ROWS 8
#define ROWS_THAT_FIT(vectors) ((REGISTERS - 1 - (vectors)) / (vectors))
#define TILE_ROWS(vectors) (ROWS_THAT_FIT(vectors) < MOST_ROWS ? ROWS_THAT_FIT(vectors) : MOST_ROWS)
#define TILE_VECTORS (REGISTERS >= 32 ? 4 : 2)

/* A column of tiles. Element (i, k) of A is a[i * a_row + k * a_step]. */
typedef struct {
    const real *a, *b, *start, *next;
    real *c;
    ptrdiff_t depth, a_row, a_step, b_row, start_row, c_row;
    ptrdiff_t next_rows; /* rows of A, from `next` on, that the tiles are to prefetch */
    int more;            /* another strip follows, to the right */
} Strip;

/* A tile this deep has time to fetch a row of A for later, and to claim the part of C to its right,
 * which may be in another core's cache. */
#define DEEP 48
INLINE void look_ahead(Strip *s, real *right, const int rows) {
    if (s->next_rows > 0) {
        for (ptrdiff_t k = 0; k < s->depth; k += CACHE_LINE / REAL_BYTES) prefetch(s->next + k);
        s->next += s->a_row, s->next_rows--;
    }
    if (s->more)
        for (int i = 0; i < rows; i++) prefetch_to_write(right + i * s->c_row);
}

/* `rows` and `vectors` are constants at every call, so the loops over them unroll. */
INLINE void tile(Strip *s, ptrdiff_t first, const int rows, const int vectors) {
    const ptrdiff_t a_row = s->a_row, a_step = s->a_step, b_row = s->b_row, c_row = s->c_row;
    const real *a = s->a + first * a_row, *b = s->b;
    real *c = s->c + first * c_row;
    vec sum[MOST_ROWS][MOST_VECTORS];

    const real *start = s->start + first * s->start_row;
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++, start += s->start_row)
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++) sum[i][j] = ((const vec *)start)[j];

    if (s->depth >= DEEP) look_ahead(s, c + vectors * LANES, rows);

#pragma GCC unroll 4
    for (ptrdiff_t k = s->depth; k > 0; k--, a += a_step, b += b_row)
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
            vec value = splat(a[i * a_row]);
#pragma GCC unroll 4
            for (int j = 0; j < vectors; j++)
                sum[i][j] = fused(value, ((const vec *)b)[j], sum[i][j]);
        }

#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++) ((vec *)(c + i * c_row))[j] = sum[i][j];
}

INLINE void tiles(Strip *s, ptrdiff_t rows, const int vectors) {
    const int full = TILE_ROWS(vectors);
    ptrdiff_t first = 0;
    for (; rows - first >= 2 * full || rows - first == full; first += full)
        tile(s, first, full, vectors);
    /* Two middling tiles at the end keep more sums in flight than a full and a thin one. */
    for (ptrdiff_t height; first < rows; first += height) {
        height = rows - first > full ? (rows - first + 1) / 2 : rows - first;
#define TILE_IF(n) if (n <= full && height == n) tile(s, first, n, vectors);
        TILE_IF(8) TILE_IF(7) TILE_IF(6) TILE_IF(5) TILE_IF(4) TILE_IF(3) TILE_IF(2) TILE_IF(1)
    }
}

static void multiply_strip(Strip *s, ptrdiff_t rows, ptrdiff_t vectors) {
    if (vectors == 1) tiles(s, rows, 1);
    else if (vectors == 2) tiles(s, rows, 2);
    else if (vectors == 3) tiles(s, rows, 3);
    else tiles(s, rows, 4);
}

#endif
