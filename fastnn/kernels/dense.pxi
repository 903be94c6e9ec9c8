# The three products of a dense layer. The engine stores W transposed, as Wt (in, out), so that
# the forward pass finds a vector of neighbouring units in each row:
#
#     Z = A Wt + b        dA = dZ Wt'        dWt = A' dZ        db = column_sums(dZ)


cdef void matmul(Matrix A, Matrix B, Matrix bias, Matrix C, bint then_relu,
                 const Context* at) noexcept nogil:
    product(A, B, bias.data, C, THEN_RELU if then_relu else 0, at.scratch)


cdef void partial_matmul(Matrix A, Matrix B, Matrix bias, Matrix C,
                         const Context* at) noexcept nogil:
    """What some of A's columns add to the product. The first ones bring the bias."""
    product(A, B, NULL if at.first_column else bias.data, C, ADD_TO_C if at.adding else 0,
            at.scratch)


cdef void matmul_by_transpose(Matrix A, Matrix B, Matrix bias, Matrix C,
                              const Context* at) noexcept nogil:
    product(A, B, bias.data, C, TRANSPOSE_B, at.scratch)


cdef void gated_input_gradient(Matrix dZ, Matrix Wt, Matrix A, Matrix dA, real scale,
                               bint by_dots, const Context* at) noexcept nogil:
    """dA = scale dZ Wt' where A is positive and 0 elsewhere; without A, all of it."""
    cdef Product p = Product(dZ, Wt, dA, NULL, TRANSPOSE_B, A, scale)
    if by_dots and dZ.columns >= FEWEST_DOT_TERMS:
        dot_products(dZ, Wt, A, scale, dA, at.scratch)
    else:
        multiply(&p, at.scratch)


cdef void transpose_matmul(Matrix A, Matrix B, Matrix C, const Context* at) noexcept nogil:
    product(A, B, NULL, C, TRANSPOSE_A | (ADD_TO_C if at.adding else 0), at.scratch)
