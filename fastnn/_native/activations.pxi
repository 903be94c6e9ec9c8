# Activations. Each has a formula for one vector, which `each` applies to a whole matrix, and the
# same for its gradient. That takes the output A where it can, so that A may overwrite Z.
#
# ReLU's two formulas are in src_c/matrix.h, since products apply them too.


cdef void relu_forward(In Z, Out A) noexcept nogil:
    each(relu, Z, Z, 0, A)


cdef void relu_backward(In dA, In A, Out dZ, real slope) noexcept nogil:
    """`slope` is 1, or dropout's scale where A comes from after a dropout."""
    each(gated, dA, A, slope, dZ)


cdef void leaky_relu_forward(In Z, Out A, real slope) noexcept nogil:
    each(leaky_relu, Z, Z, slope, A)


cdef void leaky_relu_backward(In dA, In Z, Out dZ, real slope) noexcept nogil:
    each(leaky_relu_gradient, dA, Z, slope, dZ)


cdef inline vec leaky_relu(vec z, vec _, vec slope) noexcept nogil:
    return where_less(splat(0), z, z, slope * z)


cdef inline vec leaky_relu_gradient(vec da, vec z, vec slope) noexcept nogil:
    return where_less(splat(0), z, da, slope * da)


cdef void sigmoid_forward(In Z, Out A) noexcept nogil:
    each(sigmoid, Z, Z, 0, A)


cdef void sigmoid_backward(In dA, In A, Out dZ) noexcept nogil:
    each(sigmoid_gradient, dA, A, 0, dZ)


cdef inline vec sigmoid(vec z, vec _, vec _setting) noexcept nogil:
    return vlogistic(z)


cdef inline vec sigmoid_gradient(vec da, vec a, vec _) noexcept nogil:
    return da * a * (1 - a)


cdef void tanh_forward(In Z, Out A) noexcept nogil:
    each(tanh, Z, Z, 0, A)


cdef void tanh_backward(In dA, In A, Out dZ) noexcept nogil:
    each(tanh_gradient, dA, A, 0, dZ)


cdef inline vec tanh(vec z, vec _, vec _setting) noexcept nogil:
    return vtanh(z)


cdef inline vec tanh_gradient(vec da, vec a, vec _) noexcept nogil:
    return da * fused(-a, a, splat(1))


cdef void gelu_forward(In Z, Out A) noexcept nogil:
    each(gelu, Z, Z, 0, A)


cdef void gelu_backward(In dA, In Z, Out dZ) noexcept nogil:
    each(gelu_gradient, dA, Z, 0, dZ)


cdef inline vec gelu(vec z, vec _, vec _setting) noexcept nogil:
    return z * normal_cdf(z)


cdef inline vec gelu_gradient(vec da, vec z, vec _) noexcept nogil:
    """Φ takes the same exponential, which is then computed once."""
    cdef vec density = splat(0.3989422804014327) * vexp(z * z * splat(-0.5))
    return da * fused(z, density, normal_cdf(z))


cdef void silu_forward(In Z, Out A) noexcept nogil:
    each(silu, Z, Z, 0, A)


cdef void silu_backward(In dA, In Z, Out dZ) noexcept nogil:
    each(silu_gradient, dA, Z, 0, dZ)


cdef inline vec silu(vec z, vec _, vec _setting) noexcept nogil:
    return z * vlogistic(z)


cdef inline vec silu_gradient(vec da, vec z, vec _) noexcept nogil:
    cdef vec s = vlogistic(z)
    return da * s * fused(z, 1 - s, splat(1))


cdef void softplus_forward(In Z, Out A) noexcept nogil:
    each(softplus, Z, Z, 0, A)


cdef void softplus_backward(In dA, In Z, Out dZ) noexcept nogil:
    each(softplus_gradient, dA, Z, 0, dZ)


cdef inline vec softplus(vec z, vec _, vec _setting) noexcept nogil:
    return logaddexp(splat(0), z, z)


cdef inline vec softplus_gradient(vec da, vec z, vec _) noexcept nogil:
    return da * vlogistic(z)


cdef void elu_forward(In Z, Out A, real alpha) noexcept nogil:
    each(elu, Z, Z, alpha, A)


cdef void elu_backward(In dA, In Z, Out dZ, real alpha) noexcept nogil:
    each(elu_gradient, dA, Z, alpha, dZ)


cdef inline vec elu(vec z, vec _, vec alpha) noexcept nogil:
    return where_less(splat(0), z, z, alpha * vexpm1(z))


cdef inline vec elu_gradient(vec da, vec z, vec alpha) noexcept nogil:
    return where_less(splat(0), z, da, da * alpha * vexp(z))
