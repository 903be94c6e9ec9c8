# NumPy's element-wise functions of one array. The formulas are in src_c/vector_math.h.


cdef void exp_each(In A, Out out) noexcept nogil:
    each_broadcast(exp_of, A, A, A, out)


cdef void expm1_each(In A, Out out) noexcept nogil:
    each_broadcast(expm1_of, A, A, A, out)


cdef void log_each(In A, Out out) noexcept nogil:
    each_broadcast(log_of, A, A, A, out)


cdef void log1p_each(In A, Out out) noexcept nogil:
    each_broadcast(log1p_of, A, A, A, out)


cdef void sqrt_each(In A, Out out) noexcept nogil:
    each_broadcast(sqrt_of, A, A, A, out)


cdef void sin_each(In A, Out out) noexcept nogil:
    each_broadcast(sin_of, A, A, A, out)


cdef void cos_each(In A, Out out) noexcept nogil:
    each_broadcast(cos_of, A, A, A, out)


cdef void absolute_each(In A, Out out) noexcept nogil:
    each_broadcast(absolute_of, A, A, A, out)


cdef void sign_each(In A, Out out) noexcept nogil:
    each_broadcast(sign_of, A, A, A, out)


cdef void floor_each(In A, Out out) noexcept nogil:
    each_broadcast(floor_of, A, A, A, out)


cdef inline vec exp_of(vec x, vec _y, vec _z) noexcept nogil:
    """`vexp` overflows a little before the result would, so large x take a factor of e apart."""
    cdef vec large = splat(88 if sizeof(real) == 4 else 709), e = splat(2.718281828459045)
    return vexp(where_less(large, x, x - 1, x)) * where_less(large, x, e, splat(1))


cdef inline vec expm1_of(vec x, vec _y, vec _z) noexcept nogil:
    return vexpm1(x)


cdef inline vec log_of(vec x, vec _y, vec _z) noexcept nogil:
    return any_log(x)


cdef inline vec log1p_of(vec x, vec _y, vec _z) noexcept nogil:
    return vlog1p(x)


cdef inline vec sqrt_of(vec x, vec _y, vec _z) noexcept nogil:
    return vsqrt(x)


cdef inline vec sin_of(vec x, vec _y, vec _z) noexcept nogil:
    return vsin(x, 0)


cdef inline vec cos_of(vec x, vec _y, vec _z) noexcept nogil:
    return vsin(x, 1)


cdef inline vec absolute_of(vec x, vec _y, vec _z) noexcept nogil:
    return vabs(x)


cdef inline vec sign_of(vec x, vec _y, vec _z) noexcept nogil:
    return where_equal(x, x, sign(x), x)


cdef inline vec floor_of(vec x, vec _y, vec _z) noexcept nogil:
    return vfloor(x)
