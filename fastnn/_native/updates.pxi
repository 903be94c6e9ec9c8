# The optimizers' update rules, in place. Decoupled decay shrinks W by 1 - rate decay first.


cdef inline Matrix in_long_rows(Matrix W, Matrix dW) noexcept nogil:
    """Rows without gaps are one long row. Moments are always laid out like W."""
    if W.columns == W.stride == dW.stride:
        W.columns, W.rows = W.columns * W.rows, 1
    return W


cdef void sgd_update(InOut W, In dW, InOut velocity, double decay, real momentum, double dampening,
                     bint nesterov, const Context* at) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef real shrink = 1 - at.step.rate * decay, take = 1 - dampening
    cdef vec direction, v, minus_rate = splat(-at.step.rate)
    W = in_long_rows(W, dW)
    for i in range(W.rows):
        claim_ahead(W, i)
        for j in range(vectors(W)):
            direction = row(dW, i)[j]
            if velocity.data:
                v = fused(splat(momentum), row(velocity, i)[j], take * direction)
                row(velocity, i)[j] = v
                direction = fused(splat(momentum), v, direction) if nesterov else v
            row(W, i)[j] = fused(minus_rate, direction, shrink * row(W, i)[j])


cdef void rmsprop_update(InOut W, In dW, InOut squares, double decay, real keep, real take,
                         real eps, const Context* at) noexcept nogil:
    """RMSprop keeps beta of the squares and takes 1 - beta; AdaGrad keeps and takes all."""
    cdef Py_ssize_t i, j
    cdef real shrink = 1 - at.step.rate * decay
    cdef vec g, s, minus_rate = splat(-at.step.rate)
    W = in_long_rows(W, dW)
    for i in range(W.rows):
        claim_ahead(W, i)
        for j in range(vectors(W)):
            g = row(dW, i)[j]
            s = fused(take * g, g, keep * row(squares, i)[j])
            row(squares, i)[j] = s
            row(W, i)[j] = fused(minus_rate, g / (vsqrt(s) + eps), shrink * row(W, i)[j])


cdef void adam_update(InOut W, In dW, InOut first, InOut second, double decay, double beta1,
                      double beta2, double eps, double missed, const Context* at) noexcept nogil:
    """`missed` counts the steps for which W was frozen, which its corrections leave out."""
    cdef Py_ssize_t i, j
    cdef real shrink = 1 - at.step.rate * decay
    cdef real keep1 = beta1, take1 = 1 - beta1, keep2 = beta2, take2 = 1 - beta2
    # Both corrections move out of the loop, into the rate and eps.
    cdef double t = at.step.moment_count - missed
    cdef double first_correction = 1 - pow(beta1, t) if missed else at.step.first_correction
    cdef double root = sqrt(1 - pow(beta2, t) if missed else at.step.second_correction)
    cdef real corrected_eps = eps * root
    cdef vec g, m, v, minus_rate = splat(-at.step.rate * root / first_correction)
    W = in_long_rows(W, dW)
    for i in range(W.rows):
        claim_ahead(W, i)
        for j in range(vectors(W)):
            g = row(dW, i)[j]
            m = fused(splat(take1), g, keep1 * row(first, i)[j])
            v = fused(take2 * g, g, keep2 * row(second, i)[j])
            row(first, i)[j] = m
            row(second, i)[j] = v
            row(W, i)[j] = fused(minus_rate, m / (vsqrt(v) + corrected_eps), shrink * row(W, i)[j])
