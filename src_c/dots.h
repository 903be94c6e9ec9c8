/* C = A B' as one dot product for each element, so that those behind a closed gate cost nothing.
 *
 * Each lane sums its own terms and the lanes are added last. That is not the tile's order, so the
 * planner chooses between the two from the network alone.
 */
#ifndef FASTNN_DOTS_H
#define FASTNN_DOTS_H

#include "sparse.h"

#define DOT_ROWS 128
#define DOTS_SCRATCH ((DOT_ROWS * SPARSE_DEPTH + LANES) * LANES)
#define FEWEST_DOT_TERMS (FEWEST_SPARSE_VECTORS * LANES)

/* One strip of terms, for `sums`, which has a vector for each wanted element. */
INLINE void add_dot_terms(Matrix A, Matrix B, const uint64_t *wanted, vec *sums, const int adding,
                          const int vectors) {
    for (ptrdiff_t i = 0; i < A.rows; i++) {
        vec a[SPARSE_VECTORS];
        ACROSS a[j] = row(A, i)[j];
        a[vectors - 1] = first_lanes(a[vectors - 1], A.columns - (vectors - 1) * LANES);
        prefetch_run(row(A, i + 2), vectors * VECTOR_BYTES);
        for (uint64_t left = wanted[i]; left; left &= left - 1, sums++) {
            const vec *b = pinned(row(B, (unsigned)__builtin_ctzll(left)));
            /* Two chains, so that neither waits as long. */
            vec halves[2] = {adding ? *sums : splat(0), a[1] * b[1]};
            ACROSS if (j != 1) halves[j % 2] = fused(a[j], b[j], halves[j % 2]);
            *sums = halves[0] + halves[1];
        }
    }
}

/* Gives the next values to the elements whose bit is set, and zero to the others. */
INLINE const real *spread(const real *next, uint64_t bits, vec *to, ptrdiff_t vectors) {
#if defined(X86) && VECTOR_BYTES == 64
    for (ptrdiff_t j = 0; j < vectors; j++, bits >>= LANES) {
        to[j] = X86(maskz_expand)(bits, *(const vec *)next);
        next += __builtin_popcountll(bits & low_bits(LANES));
    }
#else
    for (ptrdiff_t j = 0; j < vectors; j++) to[j] = splat(0);
    for (; bits; bits &= bits - 1) ((real *)to)[(unsigned)__builtin_ctzll(bits)] = *next++;
#endif
    return next;
}

/* One word of bits for each row of C. Without a gate, every element is wanted. */
static void dot_block(Matrix A, Matrix B, Matrix gate, real scale, Matrix C, vec *sums) {
    uint64_t wanted[DOT_ROWS];
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < C.rows; i++) {
        wanted[i] = gate.data ? 0 : ~(uint64_t)0;
        if (gate.data) prefetch_run(row(gate, i + ROWS_AHEAD), SPARSE_DEPTH * REAL_BYTES);
        for (ptrdiff_t j = 0; gate.data && j < whole_vectors(C.columns); j++)
            wanted[i] |= lane_bits((vec_bits)(row(gate, i)[j] > 0)) << j * LANES;
        wanted[i] &= low_bits(C.columns);
        count += __builtin_popcountll(wanted[i]);
    }
    __builtin_memset(sums + count, 0, LANES * VECTOR_BYTES);

    for (ptrdiff_t k = 0, width; k < A.columns; k += width * LANES) {
        width = sparse_strip(whole_vectors(A.columns - k));
        const ptrdiff_t terms = smaller(width * LANES, A.columns - k);
        const Matrix a = part_of(A, 0, A.rows, k, terms), b = part_of(B, 0, B.rows, k, terms);
        if (k == 0) { WITH_CONSTANT(width, add_dot_terms, a, b, wanted, sums, 0) }
        else { WITH_CONSTANT(width, add_dot_terms, a, b, wanted, sums, 1) }
    }

    for (ptrdiff_t j = 0; j < whole_vectors(count); j++)
        sums[j] = scale * lane_sums(sums + j * LANES);
    const real *next = (const real *)sums;
    for (ptrdiff_t i = 0; i < C.rows; i++)
        next = spread(next, wanted[i], row(C, i), whole_vectors(C.columns));
}

/* A's rows are at least FEWEST_DOT_TERMS long, and B's padding is zero. */
static void dot_products(Matrix A, Matrix B, Matrix gate, real scale, Matrix C, real *scratch) {
    for (ptrdiff_t j = 0; j < C.columns; j += SPARSE_DEPTH)
        for (ptrdiff_t i = 0; i < C.rows; i += DOT_ROWS) {
            const ptrdiff_t rows = smaller(DOT_ROWS, C.rows - i);
            const ptrdiff_t columns = smaller(SPARSE_DEPTH, C.columns - j);
            dot_block(part_of(A, i, rows, 0, A.columns), part_of(B, j, columns, 0, B.columns),
                      gate.data ? part_of(gate, i, rows, j, columns) : gate, scale,
                      part_of(C, i, rows, j, columns), (vec *)scratch);
        }
}

#endif
