# Products of stacks of matrices. A product with one shared matrix is a dense layer's.


cdef void stacked_products(In A, In B, Out out, Py_ssize_t height, bint transpose_a,
                           bint transpose_b, const Context* at) noexcept nogil:
    """One product for each `height` rows of `out`."""
    cdef Py_ssize_t k, count = out.rows // height, a = A.rows // count, b = B.rows // count
    cdef int flags = (TRANSPOSE_A if transpose_a else 0) | (TRANSPOSE_B if transpose_b else 0)
    for k in range(count):
        product(row_block(A, k * a, a), row_block(B, k * b, b), NULL,
                row_block(out, k * height, height), flags, at.scratch)
