/* The loop of every element-wise kernel. It is here because only C can insist on inlining it, and
 * with it the formula. */
#ifndef FASTNN_EACH_H
#define FASTNN_EACH_H

#include "product.h"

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

#endif
