# Sums, or with `largest` maxima, along any axes. Sums over a whole batch are in sums.pxi.


cdef void reduce_columns(In X, Out out, bint largest) noexcept nogil:
    """Each row becomes one number."""
    cdef Py_ssize_t i
    for i in range(X.rows):
        row(out, i)[0] = in_first_lane(row_maximum(X, i) if largest else row_sum(X, i))


cdef void reduce_rows(In X, In targets, Out out, Py_ssize_t gap, bint largest) noexcept nogil:
    """Each of a sample's rows goes into the row of `out` that `targets` names for it.

    The next sample's go `gap` rows further on.
    """
    cdef Py_ssize_t sample, r, j
    cdef vec* values
    cdef vec* totals
    each(constant, out, out, -INFINITY if largest else 0, out)
    for sample in range(X.rows // targets.columns):
        for r in range(targets.columns):
            values = row(X, sample * targets.columns + r)
            totals = row(out, sample * gap + integers(targets)[r])
            if largest:
                for j in range(vectors(X)):
                    totals[j] = maximum(values[j], totals[j], totals[j])
            else:
                for j in range(vectors(X)):
                    totals[j] += values[j]
    clear_padding(out)


cdef inline real row_sum(Matrix X, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t j, last = vectors(X) - 1
    cdef vec total = first_lanes(row(X, i)[last], X.columns - last * LANES)
    for j in range(last):
        total += row(X, i)[j]
    return sum_in_pairs(total)


cdef inline real row_maximum(Matrix X, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t j, last = vectors(X) - 1
    cdef vec top = first_lanes_or(row(X, i)[last], X.columns - last * LANES, splat(-INFINITY))
    for j in range(last):
        top = maximum(row(X, i)[j], top, top)
    return lane_maximum(top)


cdef void softmax_rows(In Z, Out out) noexcept nogil:
    """exp(Z) over its sum along each row. The row's maximum is taken off, so nothing overflows."""
    cdef Py_ssize_t i, j
    cdef real top, scale
    for i in range(Z.rows):
        top = row_maximum(Z, i)
        for j in range(vectors(Z)):
            row(out, i)[j] = vexp(row(Z, i)[j] - top)
        zero_padding(out, i)
        scale = 1 / row_sum(out, i)
        for j in range(vectors(Z)):
            row(out, i)[j] *= scale
