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
 * belongs to a column stays in registers. Summing in strips also rounds less. A strip has no more
 * lines than one set of the cache, since long rows may all fall on the same set. */
#define CACHE_WAYS 8
#define IN_STRIPS(M, height, function, ...)                                             \
    {                                                                                   \
        ptrdiff_t top = 0;                                                              \
        for (; top + height <= M.rows; top += height) function(top, height, __VA_ARGS__); \
        if (top < M.rows) function(top, M.rows - top, __VA_ARGS__);                     \
    }

typedef vec (*AddTerm)(vec total, vec x, vec y, vec centre);

INLINE void fold_strip(ptrdiff_t first, ptrdiff_t rows, AddTerm add_term, Matrix X, Matrix Y,
                       const vec *centres, vec *totals, vec *y_totals, const int with_y) {
    for (ptrdiff_t j = 0; j < whole_vectors(X.columns); j++) {
        vec total = splat(-0.0), y_total = total; /* adding to -0 is free: it changes nothing */
        for (ptrdiff_t i = first; i < first + rows; i++) {
            total = add_term(total, row(X, i)[j], row(Y, i)[j], centres[j]);
            y_total += row(Y, i)[j];
        }
        totals[j] += total;
        if (with_y) y_totals[j] += y_total;
    }
}

/* Sums a term of X down each column. `centres` has a value for each column. */
INLINE void fold(AddTerm add_term, Matrix X, const vec *centres, vec *totals) {
    for (ptrdiff_t j = 0; j < whole_vectors(X.columns); j++) totals[j] = splat(0);
    IN_STRIPS(X, CACHE_WAYS, fold_strip, add_term, X, X, centres, totals, NULL, 0)
}

/* The same for a term of X and Y, and for Y itself. */
INLINE void fold_two(AddTerm add_term, Matrix X, Matrix Y, const vec *centres, vec *totals,
                     vec *y_totals) {
    for (ptrdiff_t j = 0; j < whole_vectors(X.columns); j++) totals[j] = y_totals[j] = splat(0);
    IN_STRIPS(X, CACHE_WAYS / 2, fold_strip, add_term, X, Y, centres, totals, y_totals, 1)
}

/* What a formula may need to know of a vector of columns. */
typedef struct {
    vec centre, scale, shift, slope, least;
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
    IN_STRIPS(out, CACHE_WAYS / 2, each_in_strip, formula, X, Y, columns, out)
}

#endif
