/* Checks src_c against plain loops and libm. It needs no Python, so an emulator can run it. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "bundles.h"
#include "hash.h"
#include "product.h"
#include "team.h"
#include "vector_math.h"

#define EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)
#define AT(M, i, j) (M).data[(i) * (M).stride + (j)]
#define CHECK(holds, ...) \
    if (!(holds) && failures++ < 20) printf(__VA_ARGS__)

static int failures;

static real scratch[PRODUCT_SCRATCH] __attribute__((aligned(CACHE_LINE)));

/* Small whole numbers, so that sums are exact. NaN follows each row's padding. */
static Matrix matrix_with_zeros(int rows, int columns, int percent_zeros) {
    const int padded = (columns + LANES - 1) / LANES * LANES;
    Matrix M = {malloc(rows * (padded + LANES) * sizeof(real)), rows, columns, padded + LANES};
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < M.stride; j++) {
            const int value = rand() % 100 < percent_zeros ? 0 : rand() % 19 - 9;
            AT(M, i, j) = j < columns ? value : j < padded ? 0 : NAN;
        }
    return M;
}

static Matrix random_matrix(int rows, int columns) { return matrix_with_zeros(rows, columns, 0); }

enum { GATED = 16, ZEROS_IN_A = 32, ZEROS_IN_B = 64 }; /* beyond a product's flags */

static void check_product(int rows, int depth, int columns, int flags) {
    const int a_zeros = flags & ZEROS_IN_A ? 70 : 0, b_zeros = flags & ZEROS_IN_B ? 70 : 0;
    Matrix A = flags & TRANSPOSE_A ? matrix_with_zeros(depth, rows, a_zeros)
                                   : matrix_with_zeros(rows, depth, a_zeros);
    Matrix B = flags & TRANSPOSE_B ? matrix_with_zeros(columns, depth, b_zeros)
                                   : matrix_with_zeros(depth, columns, b_zeros);
    Matrix bias = matrix_with_zeros(1, columns, flags & TRANSPOSE_A ? 100 : 0);
    Matrix C = random_matrix(rows, columns), expected = random_matrix(rows, columns);
    Matrix gate = flags & GATED ? random_matrix(rows, columns) : (Matrix){0};
    const real scale = flags & GATED ? 2 : 1;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            real sum = flags & ADD_TO_C ? AT(C, i, j) : bias.data[j];
            for (int k = 0; k < depth; k++)
                sum += (flags & TRANSPOSE_A ? AT(A, k, i) : AT(A, i, k)) *
                       (flags & TRANSPOSE_B ? AT(B, j, k) : AT(B, k, j));
            const int closed = flags & GATED ? AT(gate, i, j) <= 0 : flags & THEN_RELU && sum < 0;
            AT(expected, i, j) = closed ? 0 : scale * sum;
        }
    const real *start = flags & (ADD_TO_C | TRANSPOSE_A) ? NULL : bias.data;
    multiply(&(Product){A, B, C, start, flags % GATED, gate, scale}, scratch);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < C.stride; j++)
            CHECK(isnan(AT(expected, i, j)) ? isnan(AT(C, i, j)) : AT(C, i, j) == AT(expected, i, j),
                  "product %d x %d x %d, flags %d, at (%d, %d)\n", rows, depth, columns, flags, i, j);
    free(A.data), free(B.data), free(bias.data), free(C.data), free(expected.data), free(gate.data);
}

/* The same values as two bundles. */
static Matrix bundled(Matrix M) {
    Matrix bundles = random_matrix(2, M.columns * BUNDLE);
    for (int i = 0; i < 2 * BUNDLE; i++)
        for (int j = 0; j < M.columns; j++) AT(bundles, i / BUNDLE, j * BUNDLE + i % BUNDLE) = AT(M, i, j);
    return bundles;
}

static int are_equal(Matrix A, Matrix B) {
    for (int i = 0; i < A.rows; i++)
        for (int j = 0; j < A.columns; j++)
            if (AT(A, i, j) != AT(B, i, j)) return 0;
    return 1;
}

/* Against the ordinary products, which are checked above. */
static void check_bundles(int inputs, int units) {
    Matrix A = random_matrix(2 * BUNDLE, inputs), Z = random_matrix(2 * BUNDLE, units);
    Matrix Wt = random_matrix(inputs, units), bias = random_matrix(1, units);
    Matrix dA = random_matrix(A.rows, inputs), dWt = random_matrix(inputs, units);
    Matrix found_Z = bundled(Z), found_dA = bundled(dA), found_dWt = random_matrix(inputs, units);
    product(A, Wt, bias.data, Z, THEN_RELU, scratch);
    multiply(&(Product){Z, Wt, dA, NULL, TRANSPOSE_B, A, 1}, scratch);
    product(A, Z, NULL, dWt, TRANSPOSE_A, scratch);

    multiply_bundles(bundled(A), Wt, bias.data, found_Z, 1);
    multiply_bundles_back(found_Z, Wt, bundled(A), found_dA);
    sum_over_bundles(bundled(A), found_Z, found_dWt, row(bias, 0), 0, (vec *)scratch);
    for (int i = 0; i < Z.rows; i++)
        for (int j = 0; j < units; j++) bias.data[j] -= AT(Z, i, j);
    CHECK(are_equal(found_Z, bundled(Z)) && are_equal(found_dA, bundled(dA)) &&
              are_equal(found_dWt, dWt) && are_equal(bias, matrix_with_zeros(1, units, 100)),
          "bundles of %d inputs and %d units\n", inputs, units);
}

static void check_transpose(int rows, int columns) {
    Matrix from = random_matrix(rows, columns), to = random_matrix(columns, rows);
    transpose(from.data, from.stride, rows, columns, to.data, to.stride);
    for (int j = 0; j < columns; j++)
        for (int i = 0; i < to.stride - LANES; i++)
            CHECK(AT(to, j, i) == (i < rows ? AT(from, i, j) : 0), "transpose %d x %d\n", rows, columns);
    free(from.data), free(to.data);
}

static int is_close(double found, double exact) {
    return fabs(found - exact) <= 3 * EPSILON * fabs(exact);
}

static void check_maths(real size) {
    vec x, positive;
    for (int lane = 0; lane < LANES; lane++) {
        positive[lane] = size / (1 + lane);
        x[lane] = lane % 2 ? -positive[lane] : positive[lane];
    }
    const vec e = vexp(x), t = vtanh(x), l = vlog(positive), r = vsqrt(positive), n = normal_cdf(x);
    for (int lane = 0; lane < LANES; lane++) {
        CHECK(is_close(e[lane], exp(x[lane])), "exp(%g)\n", x[lane]);
        CHECK(is_close(t[lane], tanh(x[lane])), "tanh(%g)\n", x[lane]);
        CHECK(is_close(l[lane], log(positive[lane])), "log(%g)\n", positive[lane]);
        CHECK(is_close(r[lane], sqrt(positive[lane])), "sqrt(%g)\n", positive[lane]);
        CHECK(fabs(n[lane] - erfc(-x[lane] / sqrt(2)) / 2) <= 4 * EPSILON, "Phi(%g)\n", x[lane]);
    }
}

static void check_mask(uint32_t key) {
    const vec kept = where_kept(key, 5, 1 << 23, splat(1));
    for (uint32_t lane = 0; lane < LANES; lane++)
        CHECK(kept[lane] == hash32(key + (5 + lane) * GOLDEN) >> 31, "mask of key %u\n", key);
}

static void check_float_mode(void) {
    volatile float smallest = FLT_MIN, flushed, kept;
    const uint64_t mode = get_float_mode();
    set_float_mode(mode | FLUSH_SUBNORMALS);
    flushed = smallest / 2;
    set_float_mode(mode);
    kept = smallest / 2;
    CHECK(flushed == 0 && kept > 0, "flushing subnormal numbers\n");
}

int main(void) {
    const int flags[] = {0, TRANSPOSE_A, TRANSPOSE_B, ADD_TO_C, TRANSPOSE_A | ADD_TO_C,
                         THEN_RELU, TRANSPOSE_B | GATED};
    for (int f = 0; f < 7; f++) {
        for (int rows = 1; rows <= 18; rows++)
            for (int columns = 1; columns <= 6 * LANES; columns += LANES - 1)
                check_product(rows, 1 + rand() % 9, columns, flags[f]);
        check_product(50, 301, 133, flags[f]);
        check_product(70, 40, 3, flags[f]);
        check_product(260, 70, 133, flags[f] | ZEROS_IN_A);
        check_product(133, 70, 131, flags[f] | ZEROS_IN_B);
    }
    for (int vectors = FEWEST_SPARSE_VECTORS; vectors <= SPARSE_VECTORS + 2; vectors++) {
        check_product(17, 67, vectors * LANES - 1, ZEROS_IN_A);
        check_product(130, vectors * LANES, 67, TRANSPOSE_B | vectors % 2 * GATED);
    }
    for (int rows = 1; rows <= 2 * LANES + 1; rows++)
        for (int columns = 1; columns <= 2 * LANES + 1; columns++) check_transpose(rows, columns);
    for (int inputs = 1; inputs <= 13; inputs++)
        for (int units = 1; units <= 18; units++) check_bundles(inputs, units);
    for (real size = 1e-12; size < 80; size *= 1.01) check_maths(size);
    CHECK(isnan(vexp(splat(NAN))[0]) && isnan(vtanh(splat(NAN))[0]) && isnan(vlog(splat(NAN))[0]),
          "NaN was lost\n");
    for (uint32_t key = 0; key < 100; key++) check_mask(key);
    check_float_mode();
    printf("%d failures\n", failures);
    return failures != 0;
}
