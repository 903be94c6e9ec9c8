/* exp, log, tanh, sin and their kin on whole vectors, accurate to a few units in the last place.
 * NaN goes in, NaN comes out: divergence must stay visible. */
#ifndef FASTNN_VECTOR_MATH_H
#define FASTNN_VECTOR_MATH_H

#include "vector.h"

#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
/* Adding this rounds to a whole number and leaves it in the low bits. */
#define ROUNDER ((real)BY_PRECISION(0x1.8p23, 0x1.8p52))
/* ln 2 in two parts; the first is short, so that its multiples are exact. */
#define LN2_HIGH BY_PRECISION(0.693359375, 0.6931471803691238)
#define LN2_LOW BY_PRECISION(-2.1219444005469057e-4, 1.9082149292705877e-10)

/* Writes e^x, for x within vexp's bounds, as scale (1 + result), where scale is a power of two and
 * result is small. */
INLINE vec split_exp(vec x, vec *scale) {
    static const double inverse_factorial[] = {
        1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    const int degree = BY_PRECISION(7, 13);
    vec rounded = fused(x, splat(1.4426950408889634), splat(ROUNDER));
    vec power = rounded - ROUNDER;
    vec rest = fused(power, splat(-LN2_LOW), fused(power, splat(-LN2_HIGH), x));
    *scale = (vec)(((vec_bits)rounded + EXPONENT_BIAS) << MANTISSA_BITS);

    /* Terms are paired, which halves the chain of operations that wait for each other. */
    const vec square = rest * rest;
#define PAIR(n) fused(rest, splat(inverse_factorial[n + 1]), splat(inverse_factorial[n]))
    vec series = PAIR(degree - 1);
#pragma GCC unroll 8
    for (int n = degree - 3; n >= 2; n -= 2) series = fused(series, square, PAIR(n));
    return fused(series, square, rest);
}

INLINE vec vexp(vec x) {
    /* At these bounds scale becomes exactly zero or infinity. */
    const vec low = splat(BY_PRECISION(-88, -709)), high = splat(BY_PRECISION(89, 710));
    vec scale, small = split_exp(larger(low, lesser(high, x)), &scale);
    return scale * (1 + small);
}

/* e^x - 1, in which nothing cancels near zero. */
INLINE vec vexpm1(vec x) {
    vec scale, small = split_exp(larger(splat(-80), lesser(splat(80), x)), &scale);
    return where_less(splat(80), x, vexp(x), fused(scale, small, scale - 1));
}

INLINE vec vlogistic(vec x) { return 1 / (1 + vexp(-x)); }

/* (e^2x - 1) / (e^2x + 1), with the numerator formed so that nothing cancels near zero. */
INLINE vec vtanh(vec x) {
    vec size = vabs(x), saturated = splat(20), scale;
    vec small = split_exp(2 * lesser(saturated, size), &scale);
    vec numerator = fused(scale, small, scale - 1);
    return with_sign(numerator / (numerator + 2), x);
}

/* For positive, normal x = 2^power m with m near 1: ln m = 2 atanh((m - 1) / (m + 1)). */
INLINE vec vlog(vec x) {
    const vec_bits root_half = (vec_bits)splat(0.7071067811865476);
    vec_bits shifted = (vec_bits)x + ((vec_bits)splat(1) - root_half);
    vec power = (vec)((shifted >> MANTISSA_BITS) | (vec_bits)splat(ROUNDER));
    power -= ROUNDER + EXPONENT_BIAS;
    vec m = (vec)((shifted & (((real_bits)1 << MANTISSA_BITS) - 1)) + root_half);

    vec s = (m - 1) / (m + 1), series = x - x; /* zero, or NaN if x is not finite */
#pragma GCC unroll 16
    for (int n = BY_PRECISION(9, 21); n >= 1; n -= 2) series = fused(series, s * s, splat(2. / n));
    return fused(power, splat(LN2_HIGH), fused(power, splat(LN2_LOW), series * s));
}

/* The same for any x. */
INLINE vec any_log(vec x) {
    const vec zero = splat(0), infinite = splat(INFINITY);
    vec y = where_equal(x, infinite, infinite, where_less(x, zero, splat(NAN), vlog(x)));
    return where_equal(x, zero, -infinite, y);
}

/* log(1 + x). What rounding takes from 1 + x is put back, to first order. */
INLINE vec vlog1p(vec x) {
    const vec u = 1 + x, lost = (x - (u - 1)) / u;
    return any_log(u) + where_equal(lost, lost, lost, splat(0));
}

INLINE vec vfloor(vec x) {
    const vec whole = splat(BY_PRECISION(0x1p23, 0x1p52)); /* from here on there are no fractions */
    const vec nearest = where_less(vabs(x), whole, with_sign((vabs(x) + whole) - whole, x), x);
    return where_less(x, nearest, nearest - 1, nearest);
}

INLINE vec vpow(vec x, vec y) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = BY_PRECISION(powf, pow)(x[lane], y[lane]);
    return x;
}

/* Exact, and with the sign of y, as in Python. */
INLINE vec vremainder(vec x, vec y) {
    for (int lane = 0; lane < LANES; lane++) {
        const real rest = BY_PRECISION(fmodf, fmod)(x[lane], y[lane]);
        x[lane] = rest != 0 && (rest < 0) != (y[lane] < 0) ? rest + y[lane] : rest;
    }
    return x;
}

/* sin(x + quarters pi/2), with `quarters` 0 or 1. Multiples of pi are taken off, which leaves an
 * angle for Taylor's series. pi is in four parts, and products with the first three are exact up to
 * FAR_ANGLE; beyond it the C library, which is ten times slower, takes over. */
#define FAR_ANGLE BY_PRECISION(3e3, 1e6)
INLINE vec vsin(vec x, const int quarters) {
    static const real pi[] = {
        BY_PRECISION(0x1.92p1, 0x1.921fb544p1), BY_PRECISION(0x1.fb4p-11, 0x1.0b4611a6p-33),
        BY_PRECISION(0x1.444p-23, 0x1.3198a2ep-68),
        BY_PRECISION(0x1.68c234p-38, 0x1.b839a252049c1p-103)};
    const vec rounded = fused(x, splat(0.3183098861837907), splat(0.5 * quarters)) + ROUNDER;
    const vec turns = (rounded - ROUNDER) - (real)(0.5 * quarters);
    vec angle = x, series = splat(0);
    for (int part = 0; part < 4; part++) angle = fused(turns, splat(-pi[part]), angle);
#pragma GCC unroll 16
    for (int n = BY_PRECISION(13, 21); n >= 3; n -= 2)
        series = fused(series, angle * angle, splat(1)) * (real)(-1.0 / (n * (n - 1)));
    vec y = fused(series * angle * angle, angle, angle);
    y = (vec)((vec_bits)y ^ (vec_bits)rounded << (8 * REAL_BYTES - 1)); /* odd turns negate it */
    for (uint64_t far = lane_bits((vec_bits)(vabs(x) > (real)FAR_ANGLE)); far; far &= far - 1) {
        const int lane = __builtin_ctzll(far);
        y[lane] = quarters ? cos(x[lane]) : sin(x[lane]);
    }
    return y;
}

/* Phi(x). Single precision uses formula 7.1.26 of Abramowitz and Stegun (absolute error 1e-7). */
INLINE vec normal_cdf(vec x) {
#if REAL_BYTES == 4
    static const real terms[] = {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592};
    vec t = 1 / fused(vabs(x), splat(0.3275911 * 0.7071067811865476), splat(1)), series = splat(0);
#pragma GCC unroll 16
    for (int n = 0; n < 5; n++) series = fused(series, t, splat(terms[n]));
    vec tail = series * t * vexp(x * x * -0.5f) * 0.5f;
    return where_less(x, splat(0), tail, 1 - tail);
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = erfc(x[lane] * -0.7071067811865476) / 2;
    return x;
#endif
}

#endif
