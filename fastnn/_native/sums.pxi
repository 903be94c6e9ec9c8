# Sums over the batch. Where threads share its rows, each task sums into a copy of its own, and the
# copies are added in a fixed order. So the bits do not depend on the number of threads.


cdef void column_sums(In X, Out sums, Py_ssize_t pixels, bint onto,
                      const Context* at) noexcept nogil:
    """Adds up an image of so many `pixels` at a time, or with 0, all rows at once."""
    cdef Py_ssize_t image, j, rows = pixels or X.rows
    cdef vec* totals = <vec*>at.scratch  # in a shared row, neighbouring cores would fight over them
    for image in range(X.rows // pixels if pixels else 1):
        fold(add_value, row_block(X, image * rows, rows), totals, totals)
        for j in range(vectors(X)):
            set_or_add(sums, j, totals[j], onto or at.adding or image > 0)


cdef void sum_partials(In first, Out total, Py_ssize_t tasks, Py_ssize_t gap) noexcept nogil:
    """Adds the tasks' partial sums, which lie `gap` reals apart."""
    cdef Py_ssize_t _task
    cdef Matrix partial = first
    each(times_setting, partial, partial, 1, total)
    for _task in range(1, tasks):
        partial.data += gap
        each(plus, total, partial, 0, total)


cdef inline vec add_value(vec total, vec x, vec _y, vec _centre) noexcept nogil:
    return total + x


cdef inline void set_or_add(Matrix sums, Py_ssize_t j, vec value, bint adding) noexcept nogil:
    row(sums, 0)[j] = row(sums, 0)[j] + value if adding else value


cdef double grand_total(Matrix X) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double total = 0
    for i in range(X.rows):
        for j in range(X.columns):
            total += cell(X, i, j)[0]
    return total
