/* The loop of the element-wise kernels whose operands broadcast, as in NumPy. */
#ifndef FASTNN_BROADCAST_H
#define FASTNN_BROADCAST_H

#include "matrix.h"

/* Walks down an operand's rows. It starts again after the last, and a single column fills a row. */
typedef struct {
    const real *at, *first, *end;
    ptrdiff_t stride, step;
} Walk;

INLINE Walk walk_of(Matrix M, Matrix out) {
    return (Walk){M.data, M.data, M.data + M.rows * M.stride, M.stride, M.columns == out.columns};
}

INLINE const vec *next_row(Walk *w, vec *filled) {
    const real *values = w->at;
    w->at = values + w->stride == w->end ? w->first : values + w->stride;
    if (w->step) return (const vec *)values;
    *filled = splat(values[0]);
    return filled;
}

INLINE void each_in_rows(vec (*formula)(vec, vec, vec), Walk xs, Walk ys, Walk zs, Matrix out,
                         const int are_wide) {
    const ptrdiff_t last = whole_vectors(out.columns) - 1, tail = out.columns - last * LANES;
    if (are_wide) xs.step = ys.step = zs.step = 1; /* as constants, they cost nothing */
    for (ptrdiff_t i = 0; i < out.rows; i++) {
        vec filled[3], *target = row(out, i);
        const vec *x = next_row(&xs, filled), *y = next_row(&ys, filled + 1);
        const vec *z = next_row(&zs, filled + 2);
#pragma GCC unroll 2
        for (ptrdiff_t j = 0; j < last; j++)
            target[j] = formula(x[j * xs.step], y[j * ys.step], z[j * zs.step]);
        const vec end = formula(x[last * xs.step], y[last * ys.step], z[last * zs.step]);
        target[last] = first_lanes(end, tail);
    }
}

/* Short rows are mostly set-up. Without gaps or padding, they can all be taken as one. */
INLINE int can_join_rows(Matrix M, Matrix out) {
    const int is_whole = M.rows == out.rows && M.columns == out.columns;
    return is_whole ? M.stride == M.columns : M.rows * M.columns == 1;
}

INLINE Matrix joined_rows(Matrix M) { return (Matrix){M.data, 1, M.rows * M.columns, M.stride}; }

/* out = formula(X, Y, Z). Its padding gets zeros, as 0/0 or log 0 there would reach later sums. */
INLINE void each_broadcast(vec (*formula)(vec, vec, vec), Matrix X, Matrix Y, Matrix Z,
                           Matrix out) {
    if (out.rows > 1 && can_join_rows(out, out) && can_join_rows(X, out) &&
        can_join_rows(Y, out) && can_join_rows(Z, out))
        X = joined_rows(X), Y = joined_rows(Y), Z = joined_rows(Z), out = joined_rows(out);
    const Walk xs = walk_of(X, out), ys = walk_of(Y, out), zs = walk_of(Z, out);
    if (xs.step && ys.step && zs.step) each_in_rows(formula, xs, ys, zs, out, 1);
    else each_in_rows(formula, xs, ys, zs, out, 0);
}

#endif
