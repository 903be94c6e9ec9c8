# The dense layer, for m samples. Each product is a GEMM, done by src_c/product.h.
#
# W is (units, inputs). A model stores it `transposed`, as (inputs, units), so that the forward pass
# finds a vector of neighbouring units in each row and need not pack it.


cdef void dense_forward(
    In A,   # (m, inputs)
    In W,
    In b,   # (units,), or absent
    Out Z,  # (m, units)
    bint transposed, bint then_relu, const Context* at
) noexcept nogil:
    """Z = A Wᵀ + b. `then_relu` applies ReLU while Z is still in registers."""
    cdef int flags = (0 if transposed else TRANSPOSE_B) | (THEN_RELU if then_relu else 0)
    product(A, W, b.data, Z, flags, at.scratch)


cdef void dense_backward(
    In dZ,   # (m, units)
    In A,    # (m, inputs)
    In W,
    Out dA,  # (m, inputs), or absent
    Out dW,  # like W
    Out db,  # (units,), or absent
    bint transposed, real relu_slope, bint by_dots, Py_ssize_t pixels, const Context* at
) noexcept nogil:
    """dA = dZ W, dW = dZᵀ A and db = dZᵀ 1, for a block of samples."""
    if dA.data:
        dense_input_gradient(dZ, A, W, dA, transposed, relu_slope, by_dots, at)
    if transposed:
        outer_products(A, dZ, dW, False, at)
    else:
        outer_products(dZ, A, dW, False, at)
    if db.data:
        column_sums(dZ, db, pixels, False, at)


# Threads share out a wide layer's three gradients each in its own way, so each is a kernel too.

cdef void dense_input_gradient(In dZ, In A, In W, Out dA, bint transposed, real relu_slope,
                               bint by_dots, const Context* at) noexcept nogil:
    """dA = dZ W. With a `relu_slope`, ReLU's backward pass follows: that where A > 0, else 0."""
    cdef Product p = Product(dZ, W, dA, NULL, TRANSPOSE_B if transposed else 0, A, relu_slope)
    if not relu_slope:
        p.gate.data = NULL
    if by_dots and transposed:
        dot_products(dZ, W, p.gate, relu_slope or 1, dA, at.scratch)
    else:
        multiply(&p, at.scratch)


cdef void outer_products(In X, In Y, Out total, bint onto, const Context* at) noexcept nogil:
    """Xᵀ Y: the sum over samples of a row of X times a row of Y; perhaps `onto` what is there."""
    product(X, Y, NULL, total, TRANSPOSE_A | (ADD_TO_C if onto or at.adding else 0), at.scratch)


cdef void dense_forward_part(In A, In W, In b, Out Z, const Context* at) noexcept nogil:
    """What some of A's columns add to Z, for a transposed W. The first ones bring the bias."""
    product(A, W, NULL if at.first_column else b.data, Z, ADD_TO_C if at.adding else 0, at.scratch)
