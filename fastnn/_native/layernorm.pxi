# Layer normalization: batch normalization's formulas along each row instead of each column.
# `mean` and `var` are matrices of one column.


cdef inline vec centred(Matrix Z, Py_ssize_t i, Py_ssize_t j, real mean) noexcept nogil:
    return first_lanes(row(Z, i)[j] - mean, Z.columns - j * LANES)


cdef void layernorm_forward(In Z, In gamma, In beta, Out out, Out mean, Out var,
                            real eps) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec total, distance
    cdef real mu, variance, r
    for i in range(Z.rows):
        total = splat(0)
        for j in range(vectors(Z)):
            total = total + centred(Z, i, j, cell(Z, i, 0)[0])
        mu = cell(Z, i, 0)[0] + lane_sum(total) / Z.columns
        total = splat(0)
        for j in range(vectors(Z)):
            distance = centred(Z, i, j, mu)
            total = fused(distance, distance, total)
        variance = lane_sum(total) / Z.columns
        # A variance that has overflowed would otherwise turn the row into a plausible beta.
        r = 1 / sqrt(variance + eps) if variance != INFINITY else NAN
        for j in range(vectors(Z)):
            row(out, i)[j] = fused(centred(Z, i, j, mu) * r, row(gamma, 0)[j], row(beta, 0)[j])
        row(mean, i)[0] = first_lanes(splat(mu), 1)
        row(var, i)[0] = first_lanes(splat(variance), 1)


cdef void layernorm_backward(In dout, In Z, In gamma, In mean, In var, Out dZ, Out dgamma_terms,
                             real eps) noexcept nogil:
    """Also writes dout Z_norm, whose column sums are dgamma."""
    cdef Py_ssize_t i, j
    cdef vec plain, weighted, norm, dnorm
    cdef real mu, r, offset, slope
    for i in range(Z.rows):
        mu, r = cell(mean, i, 0)[0], 1 / sqrt(cell(var, i, 0)[0] + eps)
        plain = weighted = splat(0)
        for j in range(vectors(Z)):
            dnorm = row(dout, i)[j] * row(gamma, 0)[j]
            plain = plain + dnorm
            weighted = fused(dnorm, centred(Z, i, j, mu) * r, weighted)
        offset, slope = lane_sum(plain) / Z.columns, lane_sum(weighted) / Z.columns
        for j in range(vectors(Z)):
            norm, dnorm = centred(Z, i, j, mu) * r, row(dout, i)[j] * row(gamma, 0)[j]
            row(dgamma_terms, i)[j] = row(dout, i)[j] * norm
            row(dZ, i)[j] = first_lanes((dnorm - offset - norm * slope) * r, Z.columns - j * LANES)
