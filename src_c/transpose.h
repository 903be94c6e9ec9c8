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

/* Reads `rows` vectors (missing ones count as zero) and writes the first `columns` transposed. */
INLINE void transpose_square(const real *from, ptrdiff_t from_stride, ptrdiff_t rows, real *to,
                             ptrdiff_t to_stride, ptrdiff_t columns) {
    vec square[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        square[i] = i < rows ? *(const vec *)(from + i * from_stride) : splat(0);
#if REAL_BYTES == 4
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 4) zip_rows(square + i), zip_rows(square + i);
#else
    SWAP_BLOCKS(square, 1)
#endif
#if REAL_BYTES == 8 && LANES > 2
    SWAP_BLOCKS(square, 2)
#endif
#if LANES > 4
    SWAP_BLOCKS(square, 4)
#endif
#if LANES > 8
    SWAP_BLOCKS(square, 8)
#endif
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        if (i < columns) *(vec *)(to + i * to_stride) = square[i];
}

/* to = the transpose of `from` (rows by columns). Rows of both are padded to whole vectors, and
 * the padding of `to` becomes zero. */
static void transpose(const real *from, ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t columns,
                      real *to, ptrdiff_t to_stride) {
    for (ptrdiff_t i = 0; i < rows; i += LANES)
        for (ptrdiff_t j = 0; j < columns; j += LANES) {
            const real *source = from + i * from_stride + j;
            real *target = to + j * to_stride + i;
            if (rows - i >= LANES && columns - j >= LANES)
                transpose_square(source, from_stride, LANES, target, to_stride, LANES);
            else if (rows - i >= LANES)
                transpose_square(source, from_stride, LANES, target, to_stride, columns - j);
            else
                transpose_square(source, from_stride, rows - i, target, to_stride, columns - j);
        }
}

#endif
