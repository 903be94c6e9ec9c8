/* Which instruction sets this CPU has and its operating system has switched on. */
#ifndef FASTNN_CPU_H
#define FASTNN_CPU_H

#ifdef __x86_64__
#define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define cpu_has_avx512() (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
#else
#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#endif

#endif
