/* Which instruction sets this CPU has and its operating system has switched on. */
#ifndef FASTNN_CPU_H
#define FASTNN_CPU_H

#ifdef __x86_64__
#define HAS __builtin_cpu_supports
#define cpu_has_avx2() (HAS("avx2") && HAS("fma") && HAS("bmi"))
#define cpu_has_avx512() \
    (cpu_has_avx2() && HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))
#else
#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#endif

#endif
