# Each loss with its gradient. A network often has few outputs, so rows are transposed first: here
# a vector holds one output of LANES different samples, and sums over outputs are plain loops.

cdef enum:  # in the order of LOSSES in _builds.py
    MSE, MAE, HUBER, POISSON, BINARY_CROSS_ENTROPY, CROSS_ENTROPY

cdef enum:
    LOSS_ROWS = 4 * LANES  # several vectors of samples at a time hide the latency of exp and log


cdef inline vec sign(vec x) noexcept nogil:
    return where_equal(x, splat(0), splat(0), with_sign(splat(1), x))


cdef inline vec element_loss(int kind, vec* z, vec y, vec delta) noexcept nogil:
    """Returns the loss of one output and replaces the output by the loss's derivative."""
    cdef vec logit = z[0], error = z[0] - y, clipped, exponential
    if kind == MSE:
        z[0] = 2 * error
        return error * error
    if kind == MAE:
        z[0] = sign(error)
        return vabs(error)
    if kind == HUBER:
        clipped = where_less(delta, vabs(error), with_sign(delta, error), error)
        z[0] = clipped
        return clipped * (error - clipped / 2)
    if kind == POISSON:
        exponential = vexp(logit)
        z[0] = exponential - y
        return exponential - y * logit
    exponential = vexp(-vabs(logit))  # at most 1, so nothing overflows
    z[0] = where_less(logit, splat(0), exponential, splat(1)) / (1 + exponential) - y
    return relu(logit, logit, logit) - logit * y + vlog(1 + exponential)


cdef inline vec softmax_loss(Matrix Z, Matrix Y, Py_ssize_t v, real smoothing) noexcept nogil:
    """The same for cross-entropy, over all outputs of the samples in vector v."""
    cdef Py_ssize_t j
    cdef vec largest = row(Z, 0)[v], total = splat(0), mass = splat(0), agreement = splat(0)
    cdef vec shifted, target, scale
    cdef real keep = 1 - smoothing, spread = smoothing / Z.rows
    for j in range(1, Z.rows):
        largest = where_less(largest, row(Z, j)[v], row(Z, j)[v], largest)
    for j in range(Z.rows):
        shifted = row(Z, j)[v] - largest
        target = row(Y, j)[v] * keep + spread
        row(Y, j)[v] = target
        row(Z, j)[v] = vexp(shifted)
        total = total + row(Z, j)[v]
        mass = mass + target
        agreement = fused(target, shifted, agreement)
    scale = mass / total
    for j in range(Z.rows):
        row(Z, j)[v] = row(Z, j)[v] * scale - row(Y, j)[v]
    return mass * vlog(total) - agreement


cdef inline void read_column(Matrix M, real* values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(LOSS_ROWS):
        values[i] = cell(M, i, 0)[0] if i < M.rows else 0


cdef void loss(int kind, Matrix out, Matrix y, Matrix weights, Matrix row_losses, Matrix dout,
               real setting, const Context* at) noexcept nogil:
    """`setting` is Huber's delta or the label smoothing. `y` may be one column of class indices."""
    cdef Py_ssize_t group, first, count, i, j, v, outputs = out.columns
    cdef Matrix Z = Matrix(at.scratch, outputs, LOSS_ROWS, LOSS_ROWS)
    cdef Matrix Y = Matrix(at.scratch + outputs * LOSS_ROWS, outputs, LOSS_ROWS, LOSS_ROWS)
    cdef vec* labels = row(Y, outputs)
    cdef vec* weight = row(Y, outputs + 1)
    cdef vec* value = row(Y, outputs + 2)
    cdef vec scale
    cdef real per_output = 1.0 if kind == CROSS_ENTROPY else 1.0 / outputs
    cdef real per_row = 1 / at.step.rows

    for group in range(pieces_of(out.rows, LOSS_ROWS)):
        first = group * LOSS_ROWS
        count = min(<Py_ssize_t>LOSS_ROWS, out.rows - first)
        Z.columns = Y.columns = count
        transpose(cell(out, first, 0), out.stride, count, outputs, Z.data, Z.stride)
        if y.columns == outputs:
            transpose(cell(y, first, 0), y.stride, count, outputs, Y.data, Y.stride)
        else:
            read_column(row_block(y, first, count), <real*>labels)
            for j in range(outputs):
                for v in range(vectors(Y)):
                    row(Y, j)[v] = where_equal(labels[v], splat(j), splat(1), splat(0))
        if weights.data:
            read_column(row_block(weights, first, count), <real*>weight)

        for v in range(vectors(Z)):
            if kind == CROSS_ENTROPY:
                value[v] = softmax_loss(Z, Y, v, setting)
            else:
                value[v] = splat(0)
                for j in range(outputs):
                    value[v] += element_loss(kind, &row(Z, j)[v], row(Y, j)[v], splat(setting))
            scale = (weight[v] if weights.data else splat(1)) * per_output
            value[v] *= scale
            for j in range(outputs):
                row(Z, j)[v] *= scale * per_row

        transpose(Z.data, Z.stride, outputs, count, cell(dout, first, 0), dout.stride)
        for i in range(count):
            row(row_losses, first + i)[0] = splat((<real*>value)[i])
