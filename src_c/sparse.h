/* A product that skips the zeros of A. After ReLU and dropout, most values are zero.
 *
 * A row of C stays in registers while the set bits of a word name the rows of B to add to it. The
 * terms come in the order of k, as in the tile, and those left out are zero, so the sums are equal,
 * but that a sum of -0 stays -0.
 */
#ifndef FASTNN_SPARSE_H
#define FASTNN_SPARSE_H

#include "matrix.h"
#include "transpose.h"

/* Every multiply-add loads a vector of B, so a block of B must fit the first-level cache. The
 * deeper it is, the more terms pay for loading and storing a row of C. */
#define SPARSE_DEPTH (VECTOR_BYTES > 32 ? 48 : 64)
#define SPARSE_VECTORS (VECTOR_BYTES > 32 ? 9 : 13)
#define FEWEST_SPARSE_VECTORS 7 /* in a row of C; with fewer, the tile is faster */
#define SPARSE_ROWS 256
_Static_assert(SPARSE_DEPTH <= 64 && SPARSE_DEPTH % LANES == 0, "whole vectors in one word");
#define SPARSE_B_SIZE (SPARSE_DEPTH * SPARSE_VECTORS * LANES)
#define SPARSE_SCRATCH (SPARSE_B_SIZE + SPARSE_ROWS * SPARSE_DEPTH)

/* Calls `function(arguments, width)` with a constant width, so that its loops unroll. */
#define IS_A_STRIP(n) (SPARSE_VECTORS / 2 < n && n <= SPARSE_VECTORS)
#define WIDTH_IF(n, width, function, ...) if (IS_A_STRIP(n) && width == n) function(__VA_ARGS__, n);
#define WITH_CONSTANT(...)                                                        \
    WIDTH_IF(5, __VA_ARGS__) WIDTH_IF(6, __VA_ARGS__) WIDTH_IF(7, __VA_ARGS__)    \
    WIDTH_IF(8, __VA_ARGS__) WIDTH_IF(9, __VA_ARGS__) WIDTH_IF(10, __VA_ARGS__)   \
    WIDTH_IF(11, __VA_ARGS__) WIDTH_IF(12, __VA_ARGS__) WIDTH_IF(13, __VA_ARGS__)
_Static_assert(IS_A_STRIP(FEWEST_SPARSE_VECTORS), "the narrowest row needs a function");
#define ACROSS _Pragma("GCC unroll 16") for (int j = 0; j < vectors; j++)

/* The width of the next of the fewest equal strips. */
INLINE ptrdiff_t sparse_strip(ptrdiff_t vectors_left) {
    const ptrdiff_t strips = (vectors_left + SPARSE_VECTORS - 1) / SPARSE_VECTORS;
    return (vectors_left + strips - 1) / strips;
}

INLINE uint64_t low_bits(ptrdiff_t count) { return ~(uint64_t)0 >> (64 - count); }

/* Bit k says whether values[k] is not zero. `count` is at most 64. */
INLINE uint64_t nonzero_bits(const real *values, ptrdiff_t count) {
    uint64_t bits = 0;
    for (ptrdiff_t j = whole_vectors(count) - 1; j >= 0; j--)
        bits = bits << LANES | lane_bits((vec_bits)(((const vec *)values)[j] != 0));
    return bits & low_bits(count);
}

/* The share of M that is not zero, judged by a few rows. */
static double density(Matrix M) {
    ptrdiff_t seen = 0, nonzero = 0;
    for (ptrdiff_t i = 0; i < M.rows && seen < 1024; i += M.rows / 4 + 1) {
        for (ptrdiff_t k = 0; k < M.columns; k += 64)
            nonzero += __builtin_popcountll(
                nonzero_bits(M.data + i * M.stride + k, smaller(64, M.columns - k)));
        seen += M.columns;
        if (nonzero == seen) break;
    }
    return (double)nonzero / seen;
}

/* Zero times infinity is NaN, so zeros may be skipped only against finite numbers. */
INLINE int is_finite(const vec *values, ptrdiff_t count) {
    vec_bits spoiled = {0};
    for (ptrdiff_t j = 0; j < count; j++) spoiled |= (vec_bits)(values[j] - values[j]);
    return !lane_bits((vec_bits)((vec)spoiled != 0));
}

/* C = start + A B for one block of B, which is packed into `b`. */
INLINE void sparse_rows(Matrix A, const uint64_t *nonzero, Matrix B, int transposed, Matrix start,
                        Matrix C, vec *b, const int vectors) {
    if (transposed) transpose(B.data, B.stride, B.rows, B.columns, (real *)b, vectors * LANES);
    else
        for (ptrdiff_t k = 0; k < B.rows; k++) {
            prefetch_run(row(B, k + ROWS_AHEAD), vectors * VECTOR_BYTES);
            ACROSS b[k * vectors + j] = row(B, k)[j];
        }
    const uint64_t forced = is_finite(b, A.columns * vectors) ? 0 : low_bits(A.columns);

    for (ptrdiff_t i = 0; i < C.rows; i++) {
        const real *a = pinned(row(A, i));
        vec sum[SPARSE_VECTORS];
        ACROSS sum[j] = row(start, i)[j];
        prefetch_run(row(A, i + 2), SPARSE_DEPTH * REAL_BYTES);
        ACROSS if (j * VECTOR_BYTES % CACHE_LINE == 0) prefetch_to_write(row(C, i + 2) + j);
        for (uint64_t left = nonzero[i] | forced; left; left &= left - 1) {
            const size_t k = (unsigned)__builtin_ctzll(left);
            const vec *b_row = pinned(b + k * vectors);
            ACROSS sum[j] = fused(splat(a[k]), b_row[j], sum[j]);
        }
        ACROSS row(C, i)[j] = sum[j];
    }
}

/* Some rows of C, and the terms from k on that fit one word of bits. */
static void sparse_block(const Product *p, Matrix A, ptrdiff_t k, Matrix C, real *scratch) {
    static const real zeros[SPARSE_VECTORS * LANES];
    const int transposed = p->flags & TRANSPOSE_B;
    uint64_t nonzero[SPARSE_ROWS];
    for (ptrdiff_t i = 0; i < A.rows; i++) {
        prefetch_run(row(A, i + ROWS_AHEAD), SPARSE_DEPTH * REAL_BYTES);
        nonzero[i] = nonzero_bits((const real *)row(A, i), A.columns);
    }
    for (ptrdiff_t j = 0, width; j < C.columns; j += width * LANES) {
        width = sparse_strip(whole_vectors(C.columns - j));
        const ptrdiff_t columns = smaller(width * LANES, C.columns - j);
        const Matrix B = transposed ? part_of(p->B, j, columns, k, A.columns)
                                    : part_of(p->B, k, A.columns, j, columns);
        const Matrix strip = part_of(C, 0, C.rows, j, columns);
        const Matrix first = {(real *)(p->bias ? p->bias + j : zeros), 1, columns, 0};
        const Matrix start = k || p->flags & ADD_TO_C ? strip : first;
        WITH_CONSTANT(width, sparse_rows, A, nonzero, B, transposed, start, strip, (vec *)scratch)
    }
}

/* Leaves ReLU and the gate to the caller. C has at least FEWEST_SPARSE_VECTORS in a row. */
static void sparse_product(const Product *p, real *scratch) {
    for (ptrdiff_t i = 0; i < p->C.rows; i += SPARSE_ROWS)
        for (ptrdiff_t k = 0; k < depth_of(p); k += SPARSE_DEPTH) {
            const ptrdiff_t rows = smaller(SPARSE_ROWS, p->C.rows - i);
            const ptrdiff_t depth = smaller(SPARSE_DEPTH, depth_of(p) - k);
            Matrix A = {scratch + SPARSE_B_SIZE, rows, depth, SPARSE_DEPTH};
            if (p->flags & TRANSPOSE_A)
                transpose((real *)row(p->A, k) + i, p->A.stride, depth, rows, A.data, A.stride);
            else A = part_of(p->A, i, rows, k, depth);
            sparse_block(p, A, k, part_of(p->C, i, rows, 0, p->C.columns), scratch);
        }
}

#endif
