# Each loss with its gradient. A network often has few outputs, so a loss takes a bundle of samples
# at a time: a vector holds one output of several samples, and sums over outputs are plain loops.

cdef enum:
    MSE, MAE, HUBER, POISSON, BINARY_CROSS_ENTROPY, CROSS_ENTROPY

LOSSES = dict(mse_loss=MSE, mae_loss=MAE, huber_loss=HUBER, poisson_loss=POISSON,
              binary_cross_entropy_loss=BINARY_CROSS_ENTROPY, cross_entropy_loss=CROSS_ENTROPY)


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


cdef inline void softmax_loss(Matrix Z, Matrix Y, const vec* scale, vec* value,
                              Matrix dZ) noexcept nogil:
    """Cross-entropy: each sample's `value`, and its derivatives times `scale`."""
    cdef Py_ssize_t j, v
    cdef vec[BUNDLE_VECTORS] top, total, mass, logits
    cdef vec z
    for v in range(vectors(Z)):
        top[v] = row(Z, 0)[v]
        total[v] = mass[v] = logits[v] = splat(0)
    for j in range(1, Z.rows):
        for v in range(vectors(Z)):
            top[v] = larger(row(Z, j)[v], top[v])
    for j in range(Z.rows):
        for v in range(vectors(Z)):
            z = row(Z, j)[v] - top[v]
            mass[v] += row(Y, j)[v]
            logits[v] -= row(Y, j)[v] * z
            row(dZ, j)[v] = vexp(z)
            total[v] += row(dZ, j)[v]
    for v in range(vectors(Z)):
        value[v] = logits[v] + mass[v] * vlog(total[v])
        mass[v] = mass[v] / total[v]
    for j in range(Z.rows):
        for v in range(vectors(Z)):
            row(dZ, j)[v] = (row(dZ, j)[v] * mass[v] - row(Y, j)[v]) * scale[v]


cdef inline void class_shares(Matrix y, real smoothing, Matrix Y) noexcept nogil:
    """`y` is one row of class indices, or has a row for each class; then it may be Y."""
    cdef Py_ssize_t j, v
    cdef vec keep = splat(1 - smoothing), spread = splat(smoothing / Y.rows)
    for j in range(Y.rows):
        for v in range(vectors(Y)):
            if y.rows == Y.rows:
                row(Y, j)[v] = fused(row(y, j)[v], keep, spread)
            else:
                row(Y, j)[v] = where_equal(row(y, 0)[v], splat(j), keep + spread, spread)


cdef void loss_of_bundle(int kind, Matrix Z, Matrix y, const vec* weights, vec* value, Matrix dZ,
                         real setting, Py_ssize_t positions, const Context* at) noexcept nogil:
    """Z has a column for each sample, and dZ may be Z.

    `setting` is Huber's delta or the label smoothing. A sample of the step may be a sequence of
    several `positions`, which come here as samples of their own.
    """
    cdef Py_ssize_t j, v
    cdef Matrix Y = Matrix(at.scratch, Z.rows, Z.columns, BUNDLE)
    cdef vec[BUNDLE_VECTORS] weight, scale
    cdef vec z
    cdef real per_output = 1.0 / (positions if kind == CROSS_ENTROPY else Z.rows)
    cdef real per_row = 1 / at.step.rows
    for v in range(vectors(Z)):
        weight[v] = (weights[v] if weights else splat(1)) * per_output
        scale[v] = weight[v] * per_row
    if kind == CROSS_ENTROPY:
        class_shares(y, setting, Y)
        softmax_loss(Z, Y, scale, value, dZ)
    else:
        for v in range(vectors(Z)):
            value[v] = splat(0)
            for j in range(Z.rows):
                z = row(Z, j)[v]
                value[v] += element_loss(kind, &z, row(y, j)[v], splat(setting))
                row(dZ, j)[v] = z * scale[v]
    for v in range(vectors(Z)):
        value[v] *= weight[v]
    if weights:  # a sample of weight 0 counts for nothing, even if its loss has overflowed
        for v in range(vectors(Z)):
            value[v] = where_equal(weight[v], splat(0), splat(0), value[v])
            for j in range(Z.rows):
                row(dZ, j)[v] = where_equal(weight[v], splat(0), splat(0), row(dZ, j)[v])


cdef void loss(In out, In y, In weights, Out row_losses, Out dout, int kind, real setting,
               Py_ssize_t positions, const Context* at) noexcept nogil:
    """For ordinary matrices, which it transposes into bundles and back."""
    cdef Py_ssize_t i, j, first, count, outputs = out.columns
    cdef Matrix room = Matrix(at.scratch, 2 * outputs + 3, BUNDLE, BUNDLE)  # Y comes first
    cdef Matrix Z = row_block(room, outputs, outputs)
    cdef Matrix Y = row_block(room, 0 if y.columns == outputs else 2 * outputs, y.columns)
    cdef vec* weight = row(room, 2 * outputs + 1) if weights.data else NULL
    cdef vec* value = row(room, 2 * outputs + 2)
    for i in range(pieces_of(out.rows, BUNDLE)):
        first = i * BUNDLE
        # `transpose` fills up the last vector with zeros, and no later one is read.
        Z.columns = count = min(<Py_ssize_t>BUNDLE, out.rows - first)
        if weight:
            transpose(cell(weights, first, 0), weights.stride, count, 1, <real*>weight, 0)
        transpose(cell(y, first, 0), y.stride, count, y.columns, Y.data, BUNDLE)
        transpose(cell(out, first, 0), out.stride, count, outputs, Z.data, BUNDLE)
        loss_of_bundle(kind, Z, Y, weight, value, Z, setting, positions, at)
        transpose(Z.data, BUNDLE, outputs, count, cell(dout, first, 0), dout.stride)
        for j in range(count):
            row(row_losses, first + j)[0] = splat((<real*>value)[j])


cdef void bundled_loss(In out, In y, In weights, Out total, Out dout, int kind, real setting,
                       const Context* at) noexcept nogil:
    """`total` gets the sum of the samples' losses."""
    cdef Py_ssize_t i, v
    cdef vec[BUNDLE_VECTORS] value
    cdef vec sums = splat(0)
    for i in range(out.rows):
        loss_of_bundle(kind, one_bundle(out, i), one_bundle(y, i),
                       row(weights, i) if weights.data else NULL, value, one_bundle(dout, i),
                       setting, 1, at)
        clear_empty_lanes(Matrix(<real*>value, 1, BUNDLE, BUNDLE), i, at)
        for v in range(BUNDLE_VECTORS):
            sums += value[v]
    set_or_add(total, 0, in_first_lane(lane_sum(sums)), at.adding)


cdef void tally_loss(In total, const Context* at) noexcept nogil:
    at.step.loss = grand_total(total) / at.step.rows
