# Batch normalization of m rows and n columns. Each column has statistics of its own, so a thread
# that is given all the rows of some columns needs nothing from any other.


cdef void batchnorm_forward(
    In Z,      # (m, n)
    In gamma,  # (n,)
    In beta,   # (n,)
    Out out,   # (m, n)
    Out mean,  # (n,)
    Out var,   # (n,)
    real eps, bint then_relu, const Context* at
) noexcept nogil:
    """out = γ (Z - μ) / √(σ² + ε) + β, with the batch's own μ and σ²."""
    cdef Py_ssize_t j
    cdef vec* centre = <vec*>at.scratch
    cdef vec* squares = centre + vectors(Z)
    mean_and_squares(Z, centre, squares, squares + vectors(Z))
    for j in range(vectors(Z)):
        row(mean, 0)[j] = centre[j]
        row(var, 0)[j] = squares[j] / splat(Z.rows)
    batchnorm_inference(Z, gamma, beta, mean, var, out, eps, then_relu, at)


cdef void batchnorm_backward(
    In dout,     # (m, n)
    In Z,        # (m, n)
    In gamma,    # (n,)
    In mean,     # (n,)
    In var,      # (n,)
    Out dZ,      # (m, n)
    Out dgamma,  # (n,)
    Out dbeta,   # (n,)
    real eps, bint fixed, const Context* at
) noexcept nogil:
    """dγ = Σ dout Z_norm, dβ = Σ dout, and then dZ. `fixed` statistics do not depend on Z."""
    batchnorm_parameter_gradients(dout, Z, mean, var, dgamma, dbeta, eps, 0, at)
    batchnorm_input_gradient(dout, Z, gamma, mean, var, dgamma, dbeta, dZ, eps,
                             0 if fixed else 1.0 / Z.rows, at)


cdef void batchnorm_inference(In Z, In gamma, In beta, In mean, In var, Out out, real eps,
                              bint then_relu, const Context* at) noexcept nogil:
    """out = γ r (Z - μ) + β, with r = 1 / √(σ² + ε) for the given statistics."""
    cdef Py_ssize_t j
    cdef Column* columns = <Column*>at.scratch
    for j in range(vectors(Z)):
        columns[j].centre = row(mean, 0)[j]
        columns[j].scale = row(gamma, 0)[j] * inverse_deviation(var, j, eps)
        columns[j].shift = row(beta, 0)[j]
        columns[j].least = splat(0 if then_relu else -INFINITY)
    each_by_column(normalized, Z, Z, columns, out)


cdef void update_running_statistics(InOut running_mean, InOut running_var, In mean, In var,
                                    double rate, double pixels,
                                    const Context* at) noexcept nogil:
    cdef Py_ssize_t j
    cdef double m = pixels * at.step.rows
    cdef real keep = 1 - rate, take = rate, take_unbiased = rate * m / (m - 1)
    for j in range(vectors(mean)):
        row(running_mean, 0)[j] = keep * row(running_mean, 0)[j] + take * row(mean, 0)[j]
        row(running_var, 0)[j] = keep * row(running_var, 0)[j] + take_unbiased * row(var, 0)[j]


# The parts of the forward pass. `fold` sums a term down each column, and `each_by_column` applies
# a formula to every element with its column's constants; both are in src_c/each.h.

cdef void mean_and_squares(Matrix Z, vec* mean, vec* squares, vec* lost) noexcept nogil:
    """Two passes over a block that is in the cache: E[Z²] - E[Z]² would cancel in float32.

    `lost` is what rounding took from the mean.
    """
    cdef Py_ssize_t j
    cdef vec offset
    # Measured from the first row, a constant column has exactly that constant as its mean.
    fold(add_distance, Z, row(Z, 0), mean)
    for j in range(vectors(Z)):
        offset = mean[j] / splat(Z.rows)
        mean[j] = row(Z, 0)[j] + offset
        lost[j] = (row(Z, 0)[j] - mean[j]) + offset
    fold(add_square, Z, mean, squares)


cdef inline vec add_distance(vec total, vec z, vec _, vec centre) noexcept nogil:
    return total + (z - centre)


cdef inline vec add_square(vec total, vec z, vec _, vec centre) noexcept nogil:
    return fused(z - centre, z - centre, total)


cdef inline vec inverse_deviation(Matrix var, Py_ssize_t j, real eps) noexcept nogil:
    return 1 / vsqrt(row(var, 0)[j] + eps)


cdef inline vec normalized(vec z, vec _, Column column) noexcept nogil:
    return larger(column.least, fused(z - column.centre, column.scale, column.shift))


# The parts of the backward pass.

cdef void batchnorm_parameter_gradients(In dout, In Z, In mean, In var, Out dgamma, Out dbeta,
                                        real eps, Py_ssize_t pixels,
                                        const Context* at) noexcept nogil:
    """dγ = Σ dout Z_norm and dβ = Σ dout. `pixels` is as in `column_sums`."""
    cdef Py_ssize_t image, j, rows = pixels or Z.rows
    cdef vec* weighted = <vec*>at.scratch
    cdef vec* plain = weighted + vectors(Z)
    cdef bint adding
    for image in range(Z.rows // pixels if pixels else 1):
        fold_two(add_weighted_distance, row_block(Z, image * rows, rows),
                 row_block(dout, image * rows, rows), row(mean, 0), weighted, plain)
        adding = at.adding or image > 0
        for j in range(vectors(Z)):
            set_or_add(dbeta, j, plain[j], adding)
            set_or_add(dgamma, j, weighted[j] * inverse_deviation(var, j, eps), adding)


cdef void batchnorm_input_gradient(Matrix dout, Matrix Z, Matrix gamma, Matrix mean, Matrix var,
                                   Matrix dgamma, Matrix dbeta, Matrix dZ, real eps, real share,
                                   const Context* at) noexcept nogil:
    """dZ = γ r (dout - share dβ - share Z_norm dγ), where `share` is 1/m, or 0 if fixed."""
    cdef Py_ssize_t j
    cdef Column* columns = <Column*>at.scratch
    cdef vec r
    for j in range(vectors(Z)):
        r = inverse_deviation(var, j, eps)
        columns[j].centre = row(mean, 0)[j]
        columns[j].scale = row(gamma, 0)[j] * r
        columns[j].shift = row(dbeta, 0)[j] * share
        columns[j].slope = row(dgamma, 0)[j] * r * share
    each_by_column(normalized_gradient, Z, dout, columns, dZ)


cdef inline vec add_weighted_distance(vec total, vec z, vec weight, vec centre) noexcept nogil:
    return fused(weight, z - centre, total)


cdef inline vec normalized_gradient(vec z, vec dout, Column column) noexcept nogil:
    cdef vec through_statistics = fused(z - column.centre, column.slope, column.shift)
    return column.scale * (dout - through_statistics)
