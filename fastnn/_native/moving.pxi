# What flattening, concatenation and residual connections need.


cdef void add(In A, In B, Out total) noexcept nogil:
    each(plus, A, B, 0, total)


cdef void copy_columns(In X, Out out, Py_ssize_t source, Py_ssize_t target,
                       Py_ssize_t count) noexcept nogil:
    """Copies `count` columns, and clears out's padding if they are its last."""
    cdef Py_ssize_t i, j
    for i in range(out.rows):
        copy_run(cell(out, i, target), cell(X, i, source), count)
        if target + count == out.columns:
            for j in range(out.columns, vectors(out) * LANES):
                cell(out, i, j)[0] = 0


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
