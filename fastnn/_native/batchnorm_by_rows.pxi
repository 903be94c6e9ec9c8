# Batch normalization of a batch that is far taller than it is wide, whose rows the threads share.
# Each task finds the moments of its rows, one thread merges them, and `batchnorm_inference`
# finishes the forward pass.

# The rows of a matrix of moments. The mean is ORIGIN + OFFSET, because one float32 near 10,000
# cannot tell two groups' means apart. SQUARES is the sum of squared distances from the mean.
cdef enum:
    COUNT, ORIGIN, OFFSET, SQUARES, MOMENTS


cdef void column_moments(In Z, Out moments, const Context* at) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec* mean = <vec*>at.scratch
    cdef vec* lost = mean + vectors(Z)
    cdef vec* squares = lost + vectors(Z)
    cdef vec m = splat(Z.rows)
    mean_and_squares(Z, mean, squares, lost)
    if not at.adding:
        clear(moments)
    for j in range(vectors(Z)):
        merge(moments, j, m, mean[j], lost[j], squares[j] - m * lost[j] * lost[j])


cdef void batch_statistics(In moments, Out mean, Out var, Py_ssize_t tasks, Py_ssize_t gap,
                           const Context* at) noexcept nogil:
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


cdef void batchnorm_gradient_of_rows(In dout, In Z, In gamma, In mean, In var, In dgamma, In dbeta,
                                     Out dZ, real eps, double per_pixel,
                                     const Context* at) noexcept nogil:
    """A block does not know the batch's size, so a row's share is `per_pixel` over the samples."""
    batchnorm_input_gradient(dout, Z, gamma, mean, var, dgamma, dbeta, dZ, eps,
                             per_pixel / at.step.rows, at)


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
