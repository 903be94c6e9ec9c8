/* The loops of every element-wise kernel and every sum over rows. They are here because only C can
 * insist on inlining them, and with them the formula. */
#ifndef FASTNN_EACH_H
#define FASTNN_EACH_H

#include "matrix.h"

/* out = formula(X, Y, setting), element by element. */
INLINE void each(vec (*formula)(vec, vec, vec), Matrix X, Matrix Y, real setting, Matrix out) {
    ptrdiff_t rows = out.rows, width = whole_vectors(out.columns);
    if (X.stride == width * LANES && Y.stride == X.stride && out.stride == X.stride)
        width *= rows, rows = 1; /* no gaps: one long row */
    for (ptrdiff_t i = 0; i < rows; i++) {
        const vec *x = (vec *)(X.data + i * X.stride), *y = (vec *)(Y.data + i * Y.stride);
#pragma GCC unroll 2
        for (ptrdiff_t j = 0; j < width; j++)
            ((vec *)(out.data + i * out.stride))[j] = formula(x[j], y[j], splat(setting));
    }
}

/* The loops below take a strip of rows at a time and walk down each of its columns, so that what
 * belongs to a column stays in registers. With more rows, those of several matrices may not fit one
 * set of the cache. Summing in strips also rounds less. */
#define STRIP 4
#define IN_STRIPS(M, height, strip_function, ...)                                           \
    ptrdiff_t first = 0;                                                                    \
    for (; first + height <= M.rows; first += height) strip_function(first, height, __VA_ARGS__); \
    if (first < M.rows) strip_function(first, M.rows - first, __VA_ARGS__)

typedef vec (*AddTerm)(vec total, vec x, vec y, vec centre);

INLINE void fold_strip(ptrdiff_t first, ptrdiff_t rows, AddTerm add_term, Matrix X, Matrix Y,
                       const vec *centres, vec *totals) {
    for (ptrdiff_t j = 0; j < whole_vectors(X.columns); j++) {
        vec total = splat(-0.0); /* adding to this changes nothing, so the compiler need not */
        for (ptrdiff_t i = first; i < first + rows; i++)
            total = add_term(total, row(X, i)[j], row(Y, i)[j], centres[j]);
        totals[j] += total;
    }
}

/* Sums a term of X and Y down each column. `centres` has a value for each column. */
INLINE void fold(AddTerm add_term, Matrix X, Matrix Y, const vec *centres, vec *totals) {
    for (ptrdiff_t j = 0; j < whole_vectors(X.columns); j++) totals[j] = splat(0);
    IN_STRIPS(X, 2 * STRIP, fold_strip, add_term, X, Y, centres, totals);
}

/* What batch normalization knows of a vector of columns. */
typedef struct {
    vec centre, scale, shift, other;
} Column;

typedef vec (*ColumnFormula)(vec x, vec y, Column column);

INLINE void each_in_strip(ptrdiff_t first, ptrdiff_t rows, ColumnFormula formula, Matrix X,
                          Matrix Y, const Column *columns, Matrix out) {
    for (ptrdiff_t j = 0; j < whole_vectors(out.columns); j++) {
        const Column column = columns[j];
        for (ptrdiff_t i = first; i < first + rows; i++)
            row(out, i)[j] = formula(row(X, i)[j], row(Y, i)[j], column);
    }
}

INLINE void each_by_column(ColumnFormula formula, Matrix X, Matrix Y, const Column *columns,
                           Matrix out) {
    IN_STRIPS(out, STRIP, each_in_strip, formula, X, Y, columns, out);
}

#endif
