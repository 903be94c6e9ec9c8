# Moving values about: slices, transposes, broadcasts, joins and reshapes.
#
# A *view* is rows that lie within another matrix. For each of a sample's rows, `starts` has the
# place where it begins, and its values lie `step` apart. The next sample's are `gap` further on.


cdef void read_view(In X, In starts, Out out, Py_ssize_t step, Py_ssize_t gap) noexcept nogil:
    cdef Py_ssize_t sample, r, i, j, last = vectors(out) - 1, tail = out.columns - last * LANES
    cdef const real* source
    for sample in range(out.rows // starts.columns):
        for r in range(starts.columns):
            source, i = X.data + sample * gap + integers(starts)[r], sample * starts.columns + r
            if step == 1:
                for j in range(last):
                    row(out, i)[j] = (<const vec*>source)[j]
                row(out, i)[last] = load_first(source + last * LANES, tail)
            elif step == 0:
                for j in range(last):
                    row(out, i)[j] = splat(source[0])
                row(out, i)[last] = first_lanes(splat(source[0]), tail)
            else:
                row(out, i)[last] = splat(0)
                for j in range(out.columns):
                    cell(out, i, j)[0] = source[j * step]


cdef void write_view(In X, In starts, InOut out, Py_ssize_t step, Py_ssize_t gap,
                     bint adding) noexcept nogil:
    cdef Py_ssize_t sample, r, j
    cdef const real* source
    cdef real* target
    for sample in range(X.rows // starts.columns):
        for r in range(starts.columns):
            source = cell(X, sample * starts.columns + r, 0)
            target = out.data + sample * gap + integers(starts)[r]
            if step != 1:
                for j in range(X.columns):
                    target[j * step] = source[j] + (target[j * step] if adding else 0)
            elif adding:
                add_run(target, source, X.columns)
            else:
                copy_run(target, source, X.columns)


cdef void transpose_matrix(In X, Out out) noexcept nogil:
    transpose(X.data, X.stride, X.rows, X.columns, out.data, out.stride)


cdef void fill_with_zeros(Out out) noexcept nogil:
    clear(out)


cdef void clear_padding(InOut out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(out.rows):
        zero_padding(out, i)


cdef void copy_matrix(In X, Out out) noexcept nogil:
    """There is nothing to do if `out` has taken over X's memory."""
    if out.data != X.data:
        each(times_setting, X, X, 1, out)


cdef void reshape(In X, Out out) noexcept nogil:
    """The same elements in the same order, copied in runs that end where either row does."""
    cdef Py_ssize_t i, filled, run, width = out.columns
    cdef Py_ssize_t source = 0, taken = 0  # a row of X, and how much of it has been copied
    for i in range(out.rows):
        if width <= min(<Py_ssize_t>LANES, X.columns - taken):  # a pixel of a few channels
            row(out, i)[0] = load_first(cell(X, source, taken), width)
            filled, taken = width, taken + width
        else:
            row(out, i)[vectors(out) - 1] = splat(0)
            filled = 0
        while filled < width or taken == X.columns:
            run = min(width - filled, X.columns - taken)
            copy_run(cell(out, i, filled), cell(X, source, taken), run)
            filled, taken = filled + run, taken + run
            if taken == X.columns:
                source, taken = source + 1, 0
