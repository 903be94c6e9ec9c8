# Each loss with its gradient. A network often has few outputs, so rows are transposed first: here
# a vector holds one output of LANES different samples, and sums over outputs are plain loops.

cdef enum:  # in the order of LOSSES in _builds.py
    MSE, MAE, HUBER, POISSON, BINARY_CROSS_ENTROPY, CROSS_ENTROPY

cdef enum:
    GROUP = 4  # vectors of samples at a time, which hides the latency of exp and log
    LOSS_ROWS = GROUP * LANES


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


cdef inline vec exp_of(vec z, vec _, vec _setting) noexcept nogil:
    return vexp(z)


cdef inline void softmax_loss(Matrix Z, Matrix Y, real smoothing, const vec* scale,
                              vec* value) noexcept nogil:
    """The same for cross-entropy, over all outputs of a group of samples, and times `scale`."""
    cdef Py_ssize_t j, v
    cdef vec[GROUP] total, mass
    cdef vec target, top, targets, logits
    cdef real keep = 1 - smoothing, spread = smoothing / Z.rows
    for v in range(GROUP):
        top = row(Z, 0)[v]
        for j in range(1, Z.rows):
            top = larger(row(Z, j)[v], top)
        targets = logits = splat(0)
        for j in range(Z.rows):
            target = row(Y, j)[v] = fused(row(Y, j)[v], splat(keep), splat(spread))
            row(Z, j)[v] -= top
            targets = targets + target
            logits = logits - target * row(Z, j)[v]
        mass[v], value[v] = targets, logits
    each(exp_of, Z, Z, 0, Z)
    for v in range(GROUP):
        total[v] = row(Z, 0)[v]
    for j in range(1, Z.rows):
        for v in range(GROUP):
            total[v] += row(Z, j)[v]
    for v in range(GROUP):
        value[v] += mass[v] * vlog(total[v])
        mass[v] = mass[v] / total[v]
    for j in range(Z.rows):
        for v in range(GROUP):
            row(Z, j)[v] = (row(Z, j)[v] * mass[v] - row(Y, j)[v]) * scale[v]


cdef void loss(int kind, Matrix out, Matrix y, Matrix weights, Matrix row_losses, Matrix dout,
               real setting, const Context* at) noexcept nogil:
    """`setting` is Huber's delta or the label smoothing. `y` may be one column of class indices."""
    cdef Py_ssize_t group, first, count, j, v, outputs = out.columns
    cdef Matrix Z = Matrix(at.scratch, outputs, LOSS_ROWS, LOSS_ROWS)
    cdef Matrix Y = Matrix(at.scratch + outputs * LOSS_ROWS, outputs, LOSS_ROWS, LOSS_ROWS)
    cdef vec* labels = row(Y, outputs)
    cdef vec* weight = row(Y, outputs + 1)
    cdef vec* value = row(Y, outputs + 2)
    cdef vec[GROUP] scale
    cdef real per_output = 1.0 if kind == CROSS_ENTROPY else 1.0 / outputs
    cdef real per_row = 1 / at.step.rows

    for group in range(pieces_of(out.rows, LOSS_ROWS)):
        first = group * LOSS_ROWS
        count = min(<Py_ssize_t>LOSS_ROWS, out.rows - first)
        if count < LOSS_ROWS:  # the lanes without a sample must hold numbers too
            clear(Matrix(at.scratch, 2 * outputs + 3, LOSS_ROWS, LOSS_ROWS))
        if weights.data:
            transpose(cell(weights, first, 0), weights.stride, count, 1, <real*>weight, 0)
        transpose(cell(y, first, 0), y.stride, count, y.columns,
                  Y.data if y.columns == outputs else <real*>labels, Y.stride)
        transpose(cell(out, first, 0), out.stride, count, outputs, Z.data, Z.stride)
        if y.columns != outputs:
            for j in range(outputs):
                for v in range(GROUP):
                    row(Y, j)[v] = where_equal(labels[v], splat(j), splat(1), splat(0))

        for v in range(GROUP):
            weight[v] = (weight[v] if weights.data else splat(1)) * per_output
            scale[v] = weight[v] * per_row
        if kind == CROSS_ENTROPY:
            softmax_loss(Z, Y, setting, scale, value)
        else:
            for v in range(GROUP):
                value[v] = splat(0)
                for j in range(outputs):
                    value[v] += element_loss(kind, &row(Z, j)[v], row(Y, j)[v], splat(setting))
                    row(Z, j)[v] *= scale[v]
        for v in range(GROUP):
            value[v] *= weight[v]

        transpose(Z.data, Z.stride, outputs, count, cell(dout, first, 0), dout.stride)
        for j in range(count):
            row(row_losses, first + j)[0] = splat((<real*>value)[j])
