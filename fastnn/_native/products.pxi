# Products of stacks of matrices. A product with one shared matrix is a dense layer's.


cdef void stacked_products(In A, In B, Out out, Py_ssize_t height, bint transpose_a,
                           bint transpose_b, const Context* at) noexcept nogil:
    """One product for each `height` rows of `out`."""
    cdef Py_ssize_t k, count = out.rows // height, a = A.rows // count, b = B.rows // count
    cdef int flags = (TRANSPOSE_A if transpose_a else 0) | (TRANSPOSE_B if transpose_b else 0)
    for k in range(count):
        product(row_block(A, k * a, a), row_block(B, k * b, b), NULL,
                row_block(out, k * height, height), flags, at.scratch)


# A sample may have a row for each matrix in a stack of weights, as when each column of a table has
# a layer of its own. Then one product takes the rows of that *group* from all the samples.

cdef void grouped_products(In A, In B, Out out, Py_ssize_t groups, bint transposed,
                           const Context* at) noexcept nogil:
    cdef Py_ssize_t g, height = B.rows // groups
    for g in range(groups):
        product(rows_of_group(A, g, groups), row_block(B, g * height, height), NULL,
                rows_of_group(out, g, groups), TRANSPOSE_B if transposed else 0, at.scratch)


cdef void grouped_outer_sums(In A, In B, Out out, Py_ssize_t groups,
                             const Context* at) noexcept nogil:
    cdef Py_ssize_t g
    for g in range(groups):
        product(rows_of_group(A, g, groups), rows_of_group(B, g, groups), NULL,
                row_block(out, g * A.columns, A.columns), TRANSPOSE_A, at.scratch)


cdef inline Matrix rows_of_group(Matrix M, Py_ssize_t g, Py_ssize_t groups) noexcept nogil:
    return Matrix(cell(M, g, 0), M.rows // groups, M.columns, M.stride * groups)
