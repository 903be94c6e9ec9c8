# NumPy's element-wise functions of two or three arrays. An operand may have one column, or fewer
# rows than `out`, and then it broadcasts. A comparison gives 1 or 0.

cdef extern from "broadcast.h" nogil:
    void each_broadcast(vec (*formula)(vec, vec, vec) noexcept nogil, Matrix X, Matrix Y, Matrix Z,
                        Matrix out)


cdef void add_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(plus, A, B, B, out)


cdef void subtract_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(minus, A, B, B, out)


cdef void multiply_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(times, A, B, B, out)


cdef void divide_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(over, A, B, B, out)


cdef void power_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(raised, A, B, B, out)


cdef void remainder_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(left_over, A, B, B, out)


cdef void maximum_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(maximum, A, B, B, out)


cdef void minimum_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(minimum, A, B, B, out)


cdef void logaddexp_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(logaddexp, A, B, B, out)


cdef void less_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(is_less, A, B, B, out)


cdef void equal_each(In A, In B, Out out) noexcept nogil:
    each_broadcast(is_equal, A, B, B, out)


cdef void where_each(In A, In B, In C, Out out) noexcept nogil:
    each_broadcast(chosen, A, B, C, out)


cdef void share_if_larger_each(In A, In B, In C, Out out) noexcept nogil:
    each_broadcast(share_if_larger, A, B, C, out)


cdef inline vec minus(vec a, vec b, vec _) noexcept nogil:
    return a - b


cdef inline vec times(vec a, vec b, vec _) noexcept nogil:
    return a * b


cdef inline vec over(vec a, vec b, vec _) noexcept nogil:
    return a / b


cdef inline vec raised(vec a, vec b, vec _) noexcept nogil:
    return vpow(a, b)


cdef inline vec left_over(vec a, vec b, vec _) noexcept nogil:
    return vremainder(a, b)


cdef inline vec maximum(vec a, vec b, vec _) noexcept nogil:
    return where_equal(a, a, larger(a, b), a)  # NaN wins on either side


cdef inline vec minimum(vec a, vec b, vec _) noexcept nogil:
    return where_equal(a, a, lesser(a, b), a)


cdef inline vec logaddexp(vec a, vec b, vec _) noexcept nogil:
    cdef vec gap = where_equal(a, b, splat(0), vabs(a - b))  # equal infinities have none
    return larger(a, b) + vlog1p(vexp(-gap))


cdef inline vec is_less(vec a, vec b, vec _) noexcept nogil:
    return where_less(a, b, splat(1), splat(0))


cdef inline vec is_equal(vec a, vec b, vec _) noexcept nogil:
    return where_equal(a, b, splat(1), splat(0))


cdef inline vec chosen(vec condition, vec yes, vec no) noexcept nogil:
    return where_equal(condition, splat(0), no, yes)


cdef inline vec share_if_larger(vec d, vec a, vec b) noexcept nogil:
    return where_less(b, a, d, where_equal(a, b, d / 2, splat(0)))
