# Batch normalization, cut at its sums over the batch so that threads can share either the rows
# or the columns. `mean`, `var`, `gamma` and the like are matrices of one row.

# The rows of a matrix of moments. The mean is ORIGIN + OFFSET, because one float32 near 10,000
# cannot tell two groups' means apart. SQUARES is the sum of squared distances from the mean.
cdef enum:
    COUNT, ORIGIN, OFFSET, SQUARES, MOMENTS


cdef inline void merge(Matrix moments, Py_ssize_t j, vec count, vec origin, vec offset,
                       vec squares) noexcept nogil:
    """Adds a group of rows to the moments (the pairwise rule of Chan, Golub and LeVeque)."""
    cdef vec before = row(moments, COUNT)[j]
    cdef vec first_origin = where_equal(before, splat(0), origin, row(moments, ORIGIN)[j])
    cdef vec gap = (origin - first_origin) + (offset - row(moments, OFFSET)[j])
    cdef vec shift = gap * (count / (before + count))
    row(moments, COUNT)[j] = before + count
    row(moments, ORIGIN)[j] = first_origin
    row(moments, OFFSET)[j] += shift
    row(moments, SQUARES)[j] += squares + shift * before * gap


cdef inline vec add_distance(vec total, vec z, vec _, vec centre) noexcept nogil:
    return total + (z - centre)


cdef inline vec add_square(vec total, vec z, vec _, vec centre) noexcept nogil:
    return fused(z - centre, z - centre, total)


cdef inline vec add_weighted_distance(vec total, vec z, vec weight, vec centre) noexcept nogil:
    return fused(weight, z - centre, total)


cdef void mean_and_squares(Matrix Z, vec* mean, vec* lost, vec* squares) noexcept nogil:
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


cdef void column_moments(Matrix Z, Matrix moments, const Context* at) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec* mean = <vec*>at.scratch
    cdef vec* lost = mean + vectors(Z)
    cdef vec* squares = lost + vectors(Z)
    cdef vec m = splat(Z.rows)
    mean_and_squares(Z, mean, lost, squares)
    if not at.adding:
        clear(moments)
    for j in range(vectors(Z)):
        merge(moments, j, m, mean[j], lost[j], squares[j] - m * lost[j] * lost[j])


cdef void batch_statistics(Matrix moments, Matrix mean, Matrix var, Py_ssize_t tasks,
                           Py_ssize_t gap, const Context* at) noexcept nogil:
    """Merges the tasks' moments, which lie `gap` reals apart."""
    cdef Matrix total = Matrix(at.scratch, MOMENTS, mean.columns, vectors(mean) * LANES)
    cdef Py_ssize_t _task, j
    clear(total)
    for _task in range(tasks):
        if moments.data[0] > 0:  # a short batch may leave a task without rows
            for j in range(vectors(mean)):
                merge(total, j, row(moments, COUNT)[j], row(moments, ORIGIN)[j],
                      row(moments, OFFSET)[j], row(moments, SQUARES)[j])
        moments.data += gap
    for j in range(vectors(mean)):
        row(mean, 0)[j] = row(total, ORIGIN)[j] + row(total, OFFSET)[j]
        row(var, 0)[j] = row(total, SQUARES)[j] / row(total, COUNT)[j]


cdef inline vec inverse_deviation(Matrix var, Py_ssize_t j, real eps) noexcept nogil:
    return 1 / vsqrt(row(var, 0)[j] + eps)


cdef inline vec normalized(vec z, vec _, Column column) noexcept nogil:
    return larger(column.least, fused(z - column.centre, column.scale, column.shift))


cdef void normalize(Matrix Z, Matrix gamma, Matrix beta, Matrix mean, Matrix var, Matrix out,
                    real eps, bint then_relu, const Context* at) noexcept nogil:
    """out = gamma r (Z - mean) + beta"""
    cdef Py_ssize_t j
    cdef Column* columns = <Column*>at.scratch
    for j in range(vectors(Z)):
        columns[j].centre = row(mean, 0)[j]
        columns[j].scale = row(gamma, 0)[j] * inverse_deviation(var, j, eps)
        columns[j].shift = row(beta, 0)[j]
        columns[j].least = splat(0 if then_relu else -INFINITY)
    each_by_column(normalized, Z, Z, columns, out)


cdef void batchnorm_forward(Matrix Z, Matrix gamma, Matrix beta, Matrix out, Matrix mean,
                            Matrix var, real eps, bint then_relu, const Context* at) noexcept nogil:
    """The whole forward pass, for a thread that has all the rows of its columns."""
    cdef Py_ssize_t j
    cdef vec* centre = <vec*>at.scratch
    cdef vec* squares = centre + vectors(Z)
    mean_and_squares(Z, centre, squares + vectors(Z), squares)
    for j in range(vectors(Z)):
        row(mean, 0)[j] = centre[j]
        row(var, 0)[j] = squares[j] / splat(Z.rows)
    normalize(Z, gamma, beta, mean, var, out, eps, then_relu, at)


cdef void batchnorm_sums(Matrix dout, Matrix Z, Matrix mean, Matrix var, Matrix dgamma,
                         Matrix dbeta, real eps, Py_ssize_t pixels,
                         const Context* at) noexcept nogil:
    """dgamma = Σ dout Z_norm and dbeta = Σ dout. `pixels` is as in `column_sums`."""
    cdef Py_ssize_t image, j, rows = pixels or Z.rows
    cdef vec* weighted = <vec*>at.scratch
    cdef vec* plain = weighted + vectors(Z)
    for image in range(Z.rows // pixels if pixels else 1):
        fold_two(add_weighted_distance, row_block(Z, image * rows, rows),
                 row_block(dout, image * rows, rows), row(mean, 0), weighted, plain)
        for j in range(vectors(Z)):
            deliver(dbeta, j, plain[j], at.adding or image > 0)
            deliver(dgamma, j, weighted[j] * inverse_deviation(var, j, eps), at.adding or image > 0)


cdef inline vec normalized_gradient(vec z, vec dout, Column column) noexcept nogil:
    cdef vec through_statistics = fused(z - column.centre, column.slope, column.shift)
    return column.scale * (dout - through_statistics)


cdef void batchnorm_gradient(Matrix dout, Matrix Z, Matrix gamma, Matrix mean, Matrix var,
                             Matrix dgamma, Matrix dbeta, Matrix dZ, real eps, real share,
                             const Context* at) noexcept nogil:
    """dZ = gamma r (dout - share dbeta - share Z_norm dgamma)

    `share` is a row's share in the statistics: 1/m, or 0 when they are fixed.
    """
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


cdef void update_running_statistics(Matrix running_mean, Matrix running_var, Matrix mean,
                                    Matrix var, double rate, double m) noexcept nogil:
    cdef Py_ssize_t j
    cdef real keep = 1 - rate, take = rate, take_unbiased = rate * m / (m - 1)
    for j in range(vectors(mean)):
        row(running_mean, 0)[j] = keep * row(running_mean, 0)[j] + take * row(mean, 0)[j]
        row(running_var, 0)[j] = keep * row(running_var, 0)[j] + take_unbiased * row(var, 0)[j]
