# Penalties, constraints and gradient clipping.


cdef void magnitudes(In W, Out sums, real l1, real l2, bint by_rows) noexcept nogil:
    """Σ l1 |W| + l2 W² / 2 for each row or each column, whichever way the threads share W."""
    cdef Py_ssize_t i, j
    cdef vec size, term, total, half_l2 = splat(l2 / 2)
    if not by_rows:
        clear(sums)
    for i in range(W.rows):
        total = splat(0)
        for j in range(vectors(W)):
            size = vabs(row(W, i)[j])
            term = size * fused(half_l2, size, splat(l1))
            if by_rows:
                total = total + term
            else:
                row(sums, 0)[j] += term
        if by_rows:
            cell(sums, i, 0)[0] = lane_sum(total)


# A `tally` stands for the step's row of the table, so that the calls which add to it are ordered.

cdef void tally_penalty(In sums, InOut _tally, const Context* at) noexcept nogil:
    at.step.penalty += grand_total(sums)


cdef void tally_gradient(In dW, In squares, InOut _tally, const Context* at) noexcept nogil:
    at.step.gradient_length = hypot(at.step.gradient_length, length_of(dW, squares))


cdef void penalize(In W, InOut dW, real l1, real l2) noexcept nogil:
    if l2:
        each(plus_l2_gradient, dW, W, l2, dW)
    if l1:
        each(plus_l1_gradient, dW, W, l1, dW)


cdef void soft_threshold(InOut W, double l1, const Context* at) noexcept nogil:
    each(towards_zero, W, W, l1 * at.step.rate, W)


cdef inline vec plus_l2_gradient(vec dw, vec w, vec strength) noexcept nogil:
    return fused(strength, w, dw)


cdef inline vec plus_l1_gradient(vec dw, vec w, vec strength) noexcept nogil:
    return fused(strength, sign(w), dw)


cdef inline vec towards_zero(vec w, vec _, vec threshold) noexcept nogil:
    return where_less(vabs(w), threshold, splat(0), w - with_sign(threshold, w))


cdef void max_norm(InOut Wt, real limit) noexcept nogil:
    """Shrinks each unit's incoming weights, a column here, to a length of at most `limit`."""
    cdef Py_ssize_t i, j
    cdef vec length, scale
    for j in range(vectors(Wt)):
        length = splat(0)
        for i in range(Wt.rows):
            length = fused(row(Wt, i)[j], row(Wt, i)[j], length)
        length = vsqrt(length)
        scale = where_less(splat(limit), length, splat(limit) / length, splat(1))
        for i in range(Wt.rows):
            row(Wt, i)[j] *= scale


cdef double length_of(Matrix X, Matrix squares) noexcept nogil:
    """sqrt(Σ X²), from its rows' or columns' `squares` unless those have overflowed."""
    cdef Py_ssize_t i, j
    cdef double largest = 0, total = grand_total(squares)
    if total != INFINITY:
        return sqrt(total)
    for i in range(X.rows):
        for j in range(X.columns):
            largest = max(largest, fabs(cell(X, i, j)[0]))
    total = 0
    for i in range(X.rows):
        for j in range(X.columns):
            total += pow(cell(X, i, j)[0] / largest, 2)
    return largest * sqrt(total)


cdef void clip_gradient(InOut dW, In _tally, double limit, const Context* at) noexcept nogil:
    cdef double scale = limit / (at.step.gradient_length + 1e-6)
    if scale < 1:
        each(times_setting, dW, dW, scale, dW)
