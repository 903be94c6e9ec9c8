/* Transposition in registers, one LANES by LANES square at a time. */
#ifndef FASTNN_TRANSPOSE_H
#define FASTNN_TRANSPOSE_H

#include "vector.h"

#if LANES == 2
#define EACH_LANE(f, n) f(0, n), f(1, n)
#elif LANES == 4
#define EACH_LANE(f, n) f(0, n), f(1, n), f(2, n), f(3, n)
#elif LANES == 8
#define EACH_LANE(f, n) f(0, n), f(1, n), f(2, n), f(3, n), f(4, n), f(5, n), f(6, n), f(7, n)
#else
#define EACH_LANE(f, n)                                                                     \
    f(0, n), f(1, n), f(2, n), f(3, n), f(4, n), f(5, n), f(6, n), f(7, n), f(8, n), f(9, n), \
        f(10, n), f(11, n), f(12, n), f(13, n), f(14, n), f(15, n)
#endif

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vec_bits){__VA_ARGS__})
#endif

/* Swaps the off-diagonal n by n blocks of every 2n by 2n block. A macro, because the lane numbers
 * of a shuffle must be literal. */
#define UPPER(lane, n) ((lane) & (n) ? LANES + (lane) - (n) : (lane))
#define LOWER(lane, n) ((lane) & (n) ? LANES + (lane) : (lane) + (n))
#define SWAP_BLOCKS(square, n)                                         \
    _Pragma("GCC unroll 16") for (int i = 0; i < LANES; i++) {         \
        if (i & n) continue;                                           \
        vec upper = square[i], lower = square[i + n];                  \
        square[i] = SHUFFLE(upper, lower, EACH_LANE(UPPER, n));        \
        square[i + n] = SHUFFLE(upper, lower, EACH_LANE(LOWER, n));    \
    }

/* Interleaves rows i and i + 2 within each group of four lanes. Doing that twice transposes every
 * 4 by 4 block, in one instruction a row where swapping 1 by 1 blocks would take two. */
#define ZIP(lane, half) (((lane) & ~3) + (half) + ((lane) >> 1 & 1) + ((lane) & 1) * LANES)
#if REAL_BYTES == 4
INLINE void zip_rows(vec *four) {
    vec a = four[0], b = four[1], c = four[2], d = four[3];
    four[0] = SHUFFLE(a, c, EACH_LANE(ZIP, 0));
    four[1] = SHUFFLE(a, c, EACH_LANE(ZIP, 2));
    four[2] = SHUFFLE(b, d, EACH_LANE(ZIP, 0));
    four[3] = SHUFFLE(b, d, EACH_LANE(ZIP, 2));
}
#endif

/* Transposes each RUN by RUN block of RUN vectors. Shuffles are cheapest within these 16 bytes. */
#define RUN (16 / REAL_BYTES)
INLINE void transpose_runs(vec *rows) {
#if REAL_BYTES == 4
    zip_rows(rows), zip_rows(rows);
#else
    const vec upper = rows[0], lower = rows[1];
    rows[0] = SHUFFLE(upper, lower, EACH_LANE(UPPER, 1));
    rows[1] = SHUFFLE(upper, lower, EACH_LANE(LOWER, 1));
#endif
}

INLINE void transpose_registers(vec *square) {
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += RUN) transpose_runs(square + i);
#if REAL_BYTES == 8 && LANES > 2
    SWAP_BLOCKS(square, 2)
#endif
#if LANES > 4
    SWAP_BLOCKS(square, 4)
#endif
#if LANES > 8
    SWAP_BLOCKS(square, 8)
#endif
}

/* Lane i is the sum of the lanes of vector i: a transposition that adds halves as it goes. */
#define ADD_HALVES(square, n) \
    SWAP_BLOCKS(square, n)    \
    _Pragma("GCC unroll 8") for (int i = 0; i < n; i++) square[i] += square[i + n];
INLINE vec lane_sums(const vec *vectors) {
    vec square[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) square[i] = vectors[i];
#if LANES > 8
    ADD_HALVES(square, 8)
#endif
#if LANES > 4
    ADD_HALVES(square, 4)
#endif
#if LANES > 2
    ADD_HALVES(square, 2)
#endif
    ADD_HALVES(square, 1)
    return square[0];
}

/* Transposes a grid of squares, of which only the first `height` rows and `width` columns count.
 * `most_height` and `most_width` are constants, and the compiler leaves out what lies beyond. */
INLINE void transpose_squares(const real *from, ptrdiff_t from_stride, real *to,
                              ptrdiff_t to_stride, ptrdiff_t down, ptrdiff_t across,
                              ptrdiff_t height, ptrdiff_t width, const int most_height,
                              const int most_width) {
    for (; down > 0; down--, from += LANES * from_stride, to += LANES)
        for (ptrdiff_t j = 0; j < across * LANES; j += LANES) {
            vec square[LANES];
#pragma GCC unroll 16
            for (int i = 0; i < LANES; i++) {
                const int exists = i == 0 || (i < most_height && i < height);
                square[i] = exists ? *(const vec *)(from + i * from_stride + j) : splat(0);
            }
            transpose_registers(square);
#pragma GCC unroll 16
            for (int i = 0; i < most_width; i++)
                if (i == 0 || i < width) *(vec *)(to + (j + i) * to_stride) = square[i];
        }
}

/* to = the transpose of `from` (rows by columns). Rows of both are padded to whole vectors, and
 * the padding of `to` becomes zero. */
static void transpose(const real *from, ptrdiff_t from_stride, size_t rows, size_t columns,
                      real *to, ptrdiff_t to_stride) {
    const ptrdiff_t down = rows / LANES, across = columns / LANES;
    const ptrdiff_t height = rows % LANES, width = columns % LANES, half = LANES / 2;
#define SQUARES(row, column, ...)                                                   \
    transpose_squares(from + (row * from_stride + column) * LANES, from_stride,     \
                      to + (column * to_stride + row) * LANES, to_stride, __VA_ARGS__)
    if (down && across) SQUARES(0, 0, down, across, LANES, LANES, LANES, LANES);

    if (width > half) SQUARES(0, across, down, 1, LANES, width, LANES, LANES);
    else if (width > 1) SQUARES(0, across, down, 1, LANES, width, LANES, half);
    else if (width) SQUARES(0, across, down, 1, LANES, 1, LANES, 1);

    if (height > half) SQUARES(down, 0, 1, across, height, LANES, LANES, LANES);
    else if (height) SQUARES(down, 0, 1, across, height, LANES, half, LANES);

    if (height && width) SQUARES(down, across, 1, 1, height, width, LANES, LANES);
}

#endif
