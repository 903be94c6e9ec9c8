/* The two types that every kernel is written in: `real`, and `vec`, a SIMD register of reals.
 *
 * Each build sets REAL_BYTES, VECTOR_BYTES and REGISTERS. The compiler's vector extension supplies
 * + - * /, so any width compiles for any CPU; only what it cannot say is spelled per CPU below.
 */
#ifndef FASTNN_VECTOR_H
#define FASTNN_VECTOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define NOT_INLINE __attribute__((noinline))
#define LANES (VECTOR_BYTES / REAL_BYTES)
#define CACHE_LINE 64

#if REAL_BYTES == 4
typedef float real;
typedef uint32_t real_bits;
#define BY_PRECISION(single, twice) single
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_PRECISION(single, twice) twice
#endif

/* Aligned like a single real, so that it can point anywhere into a row. */
typedef real vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));

/* x in every lane. Subtracting zero keeps the sign of -0, so the compiler drops it. */
INLINE vec splat(real x) { return x - (vec){0}; }

#if VECTOR_BYTES == 64 && defined(__AVX512F__)
#define X86(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#elif VECTOR_BYTES == 32 && defined(__FMA__)
#define X86(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
#define X86(name) BY_PRECISION(_mm_##name##_ps, _mm_##name##_pd)
#elif VECTOR_BYTES == 16 && defined(__aarch64__)
#define NEON(name) BY_PRECISION(name##_f32, name##_f64)
#include <arm_neon.h>
#endif
#ifdef X86
#include <immintrin.h>
#endif

/* a b + c. Builds forbid the compiler to fuse on its own, because it may decide differently in two
 * copies of a loop, and then bits would depend on how work is split. */
INLINE vec fused(vec a, vec b, vec c) {
#if defined(X86) && VECTOR_BYTES > 16
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(vfmaq)(c, a, b);
#else
    return a * b + c;
#endif
}

/* The same, all in registers. With few to spare, GCC would otherwise load an operand again for each
 * use, and move sums from one register to another until some land in memory. */
INLINE vec fused_in_place(vec a, vec b, vec sum) {
#if defined(X86) && VECTOR_BYTES > 16
    __asm__("vfmadd231p" BY_PRECISION("s", "d") " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return fused(a, b, sum);
#endif
}

INLINE vec vsqrt(vec x) {
#ifdef X86
    return X86(sqrt)(x);
#elif defined(NEON)
    return NEON(vsqrtq)(x);
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = BY_PRECISION(sqrtf, sqrt)(x[lane]);
    return x;
#endif
}

INLINE vec blend(vec_bits choose, vec yes, vec no) {
    return (vec)((choose & (vec_bits)yes) | (~choose & (vec_bits)no));
}

/* Lane by lane. A comparison with NaN is false, so it gives `no`. */
#if defined(X86) && VECTOR_BYTES == 64 /* GCC would widen the mask to a vector before using it */
#define WHERE(test) \
    X86(mask_mov)(no, BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, test), yes)
INLINE vec where_less(vec a, vec b, vec yes, vec no) { return WHERE(_CMP_LT_OQ); }
INLINE vec where_equal(vec a, vec b, vec yes, vec no) { return WHERE(_CMP_EQ_OQ); }
#else
INLINE vec where_less(vec a, vec b, vec yes, vec no) { return blend((vec_bits)(a < b), yes, no); }
INLINE vec where_equal(vec a, vec b, vec yes, vec no) { return blend((vec_bits)(a == b), yes, no); }
#endif

/* A comparison as a word, with a bit for each lane. */
INLINE uint64_t lane_bits(vec_bits chosen) {
#if defined(X86) && VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_movepi32_mask, _mm512_movepi64_mask)((__m512i)chosen);
#elif defined(X86)
    return (unsigned)X86(movemask)((vec)chosen);
#else
    uint64_t bits = 0;
    for (int lane = 0; lane < LANES; lane++) bits |= chosen[lane] & (real_bits)1 << lane;
    return bits;
#endif
}

/* These give b if either is NaN. */
#ifdef X86
INLINE vec larger(vec a, vec b) { return X86(max)(a, b); }
INLINE vec lesser(vec a, vec b) { return X86(min)(a, b); }
#else
INLINE vec larger(vec a, vec b) { return where_less(b, a, a, b); }
INLINE vec lesser(vec a, vec b) { return where_less(a, b, a, b); }
#endif

INLINE vec vabs(vec x) { return (vec)((vec_bits)x & ~(vec_bits)splat(-0.0)); }

/* `magnitude`, which is not negative, with the sign of x. */
INLINE vec with_sign(vec magnitude, vec x) {
    return (vec)((vec_bits)magnitude | ((vec_bits)x & (vec_bits)splat(-0.0)));
}

INLINE real lane_sum(vec x) {
    real total = 0;
    for (int lane = 0; lane < LANES; lane++) total += x[lane];
    return total;
}

/* The same in halves, which waits for fewer additions. */
INLINE real sum_in_pairs(vec x) {
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2)
#pragma GCC unroll 8
        for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
    return x[0];
}

/* NaN if any lane is. */
INLINE real lane_maximum(vec x) {
    real top = x[0];
    for (int lane = 1; lane < LANES; lane++) top = x[lane] > top ? x[lane] : top;
    return lane_bits((vec_bits)(x != x)) ? NAN : top;
}

/* x in the first `count` lanes, and `rest` or zero in the others. */
INLINE vec first_lanes_or(vec x, ptrdiff_t count, vec rest) {
    static const real index[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return where_less(*(const vec *)index, splat((real)count), x, rest);
}

INLINE vec first_lanes(vec x, ptrdiff_t count) { return first_lanes_or(x, count, splat(0)); }

#if defined(X86) && VECTOR_BYTES > 16
/* Up to 16 bytes. A wider load would bring in the cache line of lanes that are masked off. */
INLINE __m128 load_few(const real *from, ptrdiff_t count) {
    const __m128i words = _mm_set1_epi32(count * REAL_BYTES / 4);
    return _mm_maskload_ps((const float *)from, _mm_cmpgt_epi32(words, _mm_setr_epi32(0, 1, 2, 3)));
}
#endif

/* Reads `count` reals, at most LANES, and nothing beyond them. The other lanes are zero. */
INLINE vec load_first(const real *from, ptrdiff_t count) {
#if defined(X86) && VECTOR_BYTES == 32
    if (count * REAL_BYTES <= 16) return (vec)_mm256_zextps128_ps256(load_few(from, count));
    return X86(maskload)(from, (__m256i)first_lanes(splat(-1), count));
#elif defined(X86) && VECTOR_BYTES == 64
    if (count * REAL_BYTES <= 16) return (vec)_mm512_zextps128_ps512(load_few(from, count));
    return X86(maskz_loadu)((1u << count) - 1, from);
#else
    vec x = {0};
    for (int lane = 0; lane < count; lane++) x[lane] = from[lane];
    return x;
#endif
}

/* A byte for each lane: 1 where x is not zero, and otherwise 0. */
INLINE void store_flags(uint8_t *flags, vec x) {
#if defined(X86) && VECTOR_BYTES == 64 && REAL_BYTES == 4
    const __mmask16 chosen = _mm512_cmp_ps_mask(x, splat(0), _CMP_NEQ_UQ);
    _mm_storeu_si128((__m128i *)flags, _mm_maskz_set1_epi8(chosen, 1));
#else
    /* Each byte gets a copy of the lanes' bits and keeps its own, which a carry then moves down. */
    const uint64_t bits = lane_bits((vec_bits)(x != 0));
    for (int first = 0; first < LANES; first += 8) {
        const uint64_t own = (bits >> first & 255) * 0x0101010101010101u & 0x8040201008040201u;
        const uint64_t bytes = (own + 0x7F7F7F7F7F7F7F7Fu) >> 7 & 0x0101010101010101u;
        __builtin_memcpy(flags + first, &bytes, LANES < 8 ? LANES : 8);
    }
#endif
}

/* 1 in the lanes whose byte is not zero, and 0 in the others. */
INLINE vec load_flags(const uint8_t *flags) {
    int32_t words[LANES];
    vec x;
    for (int lane = 0; lane < LANES; lane++) words[lane] = flags[lane];
    for (int lane = 0; lane < LANES; lane++) x[lane] = words[lane];
    return where_equal(x, splat(0), x, splat(1));
}

INLINE vec in_first_lane(real x) { return (vec){x}; }

/* Makes the compiler keep this address in one register, which makes loads from it cheaper. */
INLINE const void *pinned(const void *address) {
    __asm__("" : "+r"(address));
    return address;
}

#define prefetch(address) __builtin_prefetch(address, 0)
#define prefetch_to_write(address) __builtin_prefetch(address, 1)

/* Into the second-level cache only, for data that is far away and not needed at once. */
INLINE void prefetch_for_later(const void *address) {
    __builtin_prefetch(address, 0, 2);
    __asm__ volatile(""); /* or GCC may drop a loop that only prefetches */
}

#endif
