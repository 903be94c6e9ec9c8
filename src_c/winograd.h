/* The transforms of Winograd's minimal filtering, F(2, 3); see _native/winograd.pxi.
 *
 * Each formula works in place on up to four values that lie `step` apart. Applied down the columns
 * of a square and then along its rows, it gives the transform in two dimensions.
 */
#ifndef FASTNN_WINOGRAD_H
#define FASTNN_WINOGRAD_H

#include "vector.h"

INLINE void pixels_to_factors(vec *x, const int step) {
    const vec a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
    x[0] = a - c, x[step] = b + c, x[2 * step] = c - b, x[3 * step] = d - b;
}

INLINE void taps_to_factors(vec *x, const int step) {
    const vec a = x[0], b = x[step], c = x[2 * step];
    x[step] = (a + c + b) * splat(0.5), x[2 * step] = (a + c - b) * splat(0.5), x[3 * step] = c;
}

INLINE void products_to_outputs(vec *x, const int step) {
    const vec a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
    x[0] = a + (b + c), x[step] = d + (b - c);
}

/* Gradients go back through the last two, which are linear, by their transposes. */
INLINE void outputs_to_products(vec *x, const int step) {
    const vec a = x[0], b = x[step];
    x[step] = a + b, x[2 * step] = a - b, x[3 * step] = b;
}

INLINE void factors_to_taps(vec *x, const int step) {
    const vec a = x[0], b = x[step] * splat(0.5), c = x[2 * step] * splat(0.5), d = x[3 * step];
    x[0] = a + (b + c), x[step] = b - c, x[2 * step] = d + (b + c);
}

/* A square of up to 4 x 4 places, each with a run of channels. Place (y, x) is at[4 y + x]. */
typedef struct {
    real *at[16];
} Square;

#define UP_TO(i, side) _Pragma("GCC unroll 4") for (int i = 0; i < side; i++)

/* From a square of one side to a square of another, which may lie in the same memory. */
INLINE void transform(void (*formula)(vec *, int), const Square *from, const int from_side,
                      const Square *to, const int to_side, ptrdiff_t channels) {
    for (ptrdiff_t j = 0; j < channels; j += LANES) {
        vec square[16];
        UP_TO(x, from_side) {
            UP_TO(y, from_side) square[4 * y + x] = *(const vec *)(from->at[4 * y + x] + j);
            formula(square + x, 4);
        }
        UP_TO(y, to_side) {
            formula(square + 4 * y, 1);
            UP_TO(x, to_side) *(vec *)(to->at[4 * y + x] + j) = square[4 * y + x];
        }
    }
}

#endif
