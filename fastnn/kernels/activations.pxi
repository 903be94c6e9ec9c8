# Each activation and its gradient, as formulas for `each`. A gradient takes the output `a` where
# that is enough, so that the output may overwrite the input `z`.
#
# ReLU's two, `relu` and `gated`, are in src_c/matrix.h, since products apply them too.


cdef inline vec leaky_relu(vec z, vec _, vec slope) noexcept nogil:
    return where_less(splat(0), z, z, slope * z)


cdef inline vec leaky_relu_gradient(vec da, vec z, vec slope) noexcept nogil:
    return where_less(splat(0), z, da, slope * da)


cdef inline vec sigmoid(vec z, vec _, vec _setting) noexcept nogil:
    return vlogistic(z)


cdef inline vec sigmoid_gradient(vec da, vec a, vec _) noexcept nogil:
    return da * a * (1 - a)


cdef inline vec tanh(vec z, vec _, vec _setting) noexcept nogil:
    return vtanh(z)


cdef inline vec tanh_gradient(vec da, vec a, vec _) noexcept nogil:
    return da * fused(-a, a, splat(1))


cdef inline vec gelu(vec z, vec _, vec _setting) noexcept nogil:
    return z * normal_cdf(z)


cdef inline vec gelu_gradient(vec da, vec z, vec _) noexcept nogil:
    cdef vec density = splat(0.3989422804014327) * vexp(splat(-0.5) * z * z)
    return da * fused(z, density, normal_cdf(z))


cdef inline vec silu(vec z, vec _, vec _setting) noexcept nogil:
    return z * vlogistic(z)


cdef inline vec silu_gradient(vec da, vec z, vec _) noexcept nogil:
    cdef vec s = vlogistic(z)
    return da * s * fused(z, 1 - s, splat(1))
