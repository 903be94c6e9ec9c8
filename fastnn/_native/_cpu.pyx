# A module of its own, because merely importing a build that the CPU cannot run could crash.

cdef extern from "cpu.h":
    bint cpu_has_avx2()
    bint cpu_has_avx512()

FEATURES = {"avx2": cpu_has_avx2(), "avx512": cpu_has_avx512()}
