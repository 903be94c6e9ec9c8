/* The most multiply-adds a core can do: independent chains that never leave the registers.

   The compiler cannot delete or merge the chains, because their inputs arrive at run time and every
   lane is written out. With scale = step = 1 each lane counts the multiply-adds done on it, and
   the caller checks that count. */
#include <string.h>

/* Enough chains to hide the latency on every pipe, few enough to fit in the registers. */
#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

int value_count(void) { return LANES * CHAINS; }

void multiply_add(float *values, float scale, float step, long repeats) {
    vector chains[CHAINS];
    memcpy(chains, values, sizeof chains);
    for (long i = 0; i < repeats; i++) {
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * scale + step;
    }
    memcpy(values, chains, sizeof chains);
}
