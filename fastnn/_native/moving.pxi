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
    """The same elements in the same order; one matrix's rows are whole pieces of the other's."""
    cdef Py_ssize_t i, piece, width = min(X.columns, out.columns)
    cdef Py_ssize_t pieces = max(X.columns, out.columns) // width
    if out.columns == width <= LANES:  # pixels of a few channels
        for i in range(X.rows):
            for piece in range(pieces):
                row(out, i * pieces + piece)[0] = load_first(cell(X, i, piece * width), width)
        return
    if out.columns % LANES:
        for i in range(out.rows):
            row(out, i)[vectors(out) - 1] = splat(0)
    for i in range(min(X.rows, out.rows)):
        for piece in range(pieces):
            if X.columns == width:
                copy_run(cell(out, i, piece * width), cell(X, i * pieces + piece, 0), width)
            else:
                copy_run(cell(out, i * pieces + piece, 0), cell(X, i, piece * width), width)
