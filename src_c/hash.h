/* Randomness without state: each random number is a hash of its position, so any thread can
 * compute any part of a mask or a shuffle. fastnn/reference/hashing.py is the same in NumPy. */
#ifndef FASTNN_HASH_H
#define FASTNN_HASH_H

#include "vector.h"

#define GOLDEN 0x9E3779B9u

/* The output function of SplitMix64 (Steele, Lea and Flood). */
INLINE uint64_t hash64(uint64_t x) {
    x += 0x9E3779B97F4A7C15u;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

/* The constants of Wellons's lowbias32. Its last shift is left out: only high bits are used. */
#define HASH32(x) (x ^= x >> 16, x *= 0x7FEB352Du, x ^= x >> 15, x *= 0x846CA68Bu)

INLINE uint32_t hash32(uint32_t x) { return HASH32(x); }

typedef int32_t signed_words __attribute__((vector_size(4 * LANES)));

/* A 24-bit hash of each lane's column. */
INLINE signed_words column_hashes(uint32_t row_key, uint32_t first_column) {
    typedef uint32_t words __attribute__((vector_size(4 * LANES), aligned(4)));
    static const uint32_t index[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    words x = *(const words *)index * GOLDEN + (row_key + first_column * GOLDEN);
    HASH32(x);
    return (signed_words)(x >> 8);
}

/* `yes` where that is at least `threshold`, and zero elsewhere. */
INLINE vec where_kept(uint32_t row_key, uint32_t first_column, int32_t threshold, vec yes) {
    signed_words kept = column_hashes(row_key, first_column) > threshold - 1;
    return blend(__builtin_convertvector(kept, vec_bits), yes, splat(0));
}

/* That as a number from 0 up to 1. */
INLINE vec uniform_lanes(uint32_t row_key, uint32_t first_column) {
    return __builtin_convertvector(column_hashes(row_key, first_column), vec) * (real)0x1p-24;
}

#endif
