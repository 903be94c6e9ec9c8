# Indexing by an array, and its gradient. Indices are held as reals, like every other value.
#
# The indexed axis has `size` entries of `inner` rows each, or with an `inner` of 0, it is the
# columns. The same indices serve each position along the axes before it.


cdef void check_indices(In X, In complaint, Out out, double size, bint wraps) noexcept nogil:
    """Puts 0 for an index that is not valid, and leaves that index in `complaint` for Python."""
    cdef Py_ssize_t i, j
    cdef real index, lowest = -size if wraps else 0
    for i in range(X.rows):
        row(out, i)[vectors(out) - 1] = splat(0)
        for j in range(X.columns):
            index = cell(X, i, j)[0]
            if not (lowest <= index < size and index == <int64_t>index):
                complaint.data[0], index = index, 0
            cell(out, i, j)[0] = index + size if index < 0 else index


cdef void look_up(In table, In indices, Out out, Py_ssize_t size, Py_ssize_t inner) noexcept nogil:
    cdef Py_ssize_t outer, i, j, r, v, first, done = 0
    for outer in range(table.rows // (size * inner) if inner else table.rows):
        for i in range(indices.rows):
            if not inner:
                row(out, done)[vectors(out) - 1] = splat(0)
                for j in range(indices.columns):
                    cell(out, done, j)[0] = cell(table, outer, index_at(indices, i, j, size))[0]
                done += 1
                continue
            for j in range(indices.columns):
                first = (outer * size + index_at(indices, i, j, size)) * inner
                for r in range(first, first + inner):
                    for v in range(vectors(out)):
                        row(out, done)[v] = row(table, r)[v]
                    done += 1


cdef void add_at(In d, In indices, Out table, Py_ssize_t size, Py_ssize_t inner,
                 const Context* at) noexcept nogil:
    """Adds each of d's values where it was looked up, in their order.

    A thread that has some of the table's rows reads all the indices, and keeps what falls in them.
    """
    cdef Py_ssize_t outer, i, j, r, v, first, done = 0
    cdef Py_ssize_t each_outer = indices.rows * (indices.columns * inner if inner else 1)
    clear(table)
    for outer in range(d.rows // each_outer):
        for i in range(indices.rows):
            if not inner:
                r = outer - at.first_column
                for j in range(indices.columns if 0 <= r < table.rows else 0):
                    cell(table, r, index_at(indices, i, j, size))[0] += cell(d, done, j)[0]
                done += 1
                continue
            for j in range(indices.columns):
                first = (outer * size + index_at(indices, i, j, size)) * inner - at.first_column
                for r in range(max(first, 0), min(first + inner, table.rows)):
                    for v in range(vectors(d)):
                        row(table, r)[v] += row(d, done + r - first)[v]
                done += inner


cdef inline Py_ssize_t index_at(Matrix indices, Py_ssize_t i, Py_ssize_t j,
                                Py_ssize_t size) noexcept nogil:
    """They have been checked, but no slip may reach outside the table."""
    cdef real index = cell(indices, i, j)[0]
    return <Py_ssize_t>index if 0 <= index < size else 0
