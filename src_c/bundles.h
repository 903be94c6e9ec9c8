/* A dense layer's products for narrow networks, where a vector holds one unit of several samples.
 *
 * A row of a bundled matrix holds BUNDLE samples, unit after unit. So vectors are full however few
 * the units are. Wt and dWt are ordinary (inputs, units) matrices.
 */
#ifndef FASTNN_BUNDLES_H
#define FASTNN_BUNDLES_H

#include "tile.h"
#include "transpose.h"

#define BUNDLE_VECTORS 4
#define BUNDLE (BUNDLE_VECTORS * LANES)
/* Sums are short here. With 64-byte vectors, a taller tile waits for its burst of stores. */
#define FULL_TILE (VECTOR_BYTES == 64 ? 3 : TILE_ROWS(TILE_VECTORS))

INLINE ptrdiff_t units_in(Matrix bundles) { return (size_t)bundles.columns / BUNDLE; }

/* Fills a bundle of at least RUN units from the numbered rows of an array, RUN units at a time. */
static void copy_into_bundle(const char *data, ptrdiff_t row_bytes, const int64_t *numbers,
                             Matrix bundle) {
    for (ptrdiff_t done = 0; done < bundle.rows; done += RUN) {
        const ptrdiff_t first = smaller(done, bundle.rows - RUN); /* the last run may overlap */
        vec runs[BUNDLE_VECTORS][RUN];
        for (int v = 0; v < BUNDLE_VECTORS; v++)
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++) {
                const real *from = (const real *)(data + numbers[v * LANES + lane] * row_bytes);
                __builtin_memcpy((real *)&runs[v][lane % RUN] + lane / RUN * RUN, from + first, 16);
            }
        for (int v = 0; v < BUNDLE_VECTORS; v++) {
            transpose_runs(runs[v]);
            for (int unit = 0; unit < RUN; unit++) row(bundle, first + unit)[v] = runs[v][unit];
        }
    }
}

/* Some units of one bundle of C. The tile's roles are exchanged: p->A holds the weights, which are
 * broadcast against a bundle of p->B. Only the forward pass has them `transposed`. */
INLINE void bundle_tiles(const Product *p, ptrdiff_t bundle, ptrdiff_t first, const int transposed,
                         const int rows) {
    const int vectors = TILE_VECTORS, relu = p->flags & THEN_RELU;
    const Matrix W = p->A, B = p->B, C = p->C, gate = p->gate;
    static const real zeros[MOST_ROWS];
    const real *bias = p->bias ? p->bias + first : zeros;
#pragma GCC unroll 1
    for (ptrdiff_t sample = 0; sample < BUNDLE; sample += vectors * LANES) {
        const ptrdiff_t at = first * BUNDLE + sample;
        Strip s = {.a = W.data + first * (transposed ? 1 : W.stride), .a_stride = W.stride,
                   .b = (real *)row(B, bundle) + sample, .b_stride = BUNDLE,
                   .c = (real *)row(C, bundle) + at, .c_stride = BUNDLE,
                   .gate = !transposed && gate.data ? (real *)row(gate, bundle) + at : NULL,
                   .gate_stride = BUNDLE, .scale = 1, .depth = units_in(B),
                   .relu = transposed && relu};
        Sums sum;
        EACH_ROW EACH_VECTOR sum[i][j] = splat(transposed ? bias[i] : 0);
        add_terms(&s, sum, transposed, rows, vectors);
        finish(&s, sum, rows, vectors);
    }
}

/* A bundle of B stays in the first-level cache until all its units of C are done. */
INLINE void all_bundle_tiles(const Product *p, const int transposed) {
    for (ptrdiff_t bundle = 0; bundle < p->C.rows; bundle++)
        for (ptrdiff_t first = 0, height; first < units_in(p->C); first += height) {
            height = tile_height(units_in(p->C) - first, FULL_TILE);
#define BUNDLE_TILES_IF(n) \
    if (n <= FULL_TILE && height == n) bundle_tiles(p, bundle, first, transposed, n);
            EACH_HEIGHT(BUNDLE_TILES_IF)
        }
}

/* Z = A Wt + bias. The terms are added in the tile's order, so the bits are those of `product`. */
static void multiply_bundles(Matrix A, Matrix Wt, const real *bias, Matrix Z, int then_relu) {
    all_bundle_tiles(&(Product){Wt, A, Z, bias, then_relu ? THEN_RELU : 0}, 1);
}

/* dA = dZ Wt', and zero where there is a gate that is not positive. */
static void multiply_bundles_back(Matrix dZ, Matrix Wt, Matrix gate, Matrix dA) {
    all_bundle_tiles(&(Product){Wt, dZ, dA, NULL, 0, gate}, 0);
}

/* Adds up each vector's lanes, and stores the totals as a row or adds them to it. */
INLINE void deliver_totals(vec *sums, ptrdiff_t count, vec *to, int adding) {
    for (ptrdiff_t j = count; j % LANES; j++) sums[j] = splat(0);
    for (ptrdiff_t j = 0; j < whole_vectors(count); j++) {
        const vec totals = lane_sums(sums + j * LANES);
        to[j] = adding ? to[j] + totals : totals;
    }
}

/* dWt is summed DOT_INPUTS rows at a time, each lane over its own samples. The last, shorter group
 * of rows has registers to spare for db. With more rows or more unrolling, GCC runs short of
 * registers and loads each operand several times. */
enum { DOT_INPUTS = REGISTERS >= 32 ? 5 : 3, DOT_UNROLLING = REGISTERS >= 32 ? 1 : 4 };
INLINE void bundle_dots(Matrix A, Matrix dZ, vec *sums, ptrdiff_t sums_stride, const int inputs,
                        const int vectors) {
    const int rows = inputs < DOT_INPUTS ? inputs + 1 : inputs;
    Sums sum;
    EACH_ROW EACH_VECTOR sum[i][j] = splat(0);
    for (ptrdiff_t bundle = 0; bundle < A.rows; bundle++) {
        const vec *a = row(A, bundle), *dz = row(dZ, bundle);
#pragma GCC unroll DOT_UNROLLING
        for (int v = 0; v < BUNDLE_VECTORS; v++) EACH_VECTOR EACH_ROW {
            const vec gradient = dz[j * BUNDLE_VECTORS + v];
            if (i == inputs) sum[i][j] += gradient;
            else sum[i][j] = fused_in_place(a[i * BUNDLE_VECTORS + v], gradient, sum[i][j]);
        }
    }
    EACH_ROW EACH_VECTOR sums[i * sums_stride + j] = sum[i][j];
}

INLINE void rows_of_dots(Matrix A, Matrix dZ, vec *sums, ptrdiff_t sums_stride, const int inputs) {
    for (ptrdiff_t first = 0, width; first < units_in(dZ); first += width) {
        width = tile_height(units_in(dZ) - first, MOST_VECTORS);
        const Matrix some = part_of(dZ, 0, dZ.rows, first * BUNDLE, width * BUNDLE);
#define DOTS_IF(n) if (width == n) bundle_dots(A, some, sums + first, sums_stride, inputs, n);
        DOTS_IF(4) DOTS_IF(3) DOTS_IF(2) DOTS_IF(1)
    }
}

/* dWt = A' dZ and db = the sums of dZ, or adds those to them. `db` may be NULL. */
static void sum_over_bundles(Matrix A, Matrix dZ, Matrix dWt, vec *db, int adding, vec *scratch) {
    const ptrdiff_t units = dWt.columns, stride = whole_vectors(units) * LANES;
    for (ptrdiff_t first = 0; first <= dWt.rows; first += DOT_INPUTS) {
        const ptrdiff_t inputs = smaller(dWt.rows - first, DOT_INPUTS);
        const Matrix some = part_of(A, 0, A.rows, first * BUNDLE, inputs * BUNDLE);
#define ROWS_IF(n) if (n <= DOT_INPUTS && inputs == n) rows_of_dots(some, dZ, scratch, stride, n);
        EACH_HEIGHT(ROWS_IF) ROWS_IF(0)
        for (ptrdiff_t i = 0; i < inputs; i++)
            deliver_totals(scratch + i * stride, units, row(dWt, first + i), adding);
        if (db && inputs < DOT_INPUTS) deliver_totals(scratch + inputs * stride, units, db, adding);
    }
}

#endif
