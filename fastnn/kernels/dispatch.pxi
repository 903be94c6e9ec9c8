# The vocabulary of kernels: their names, and how each takes its matrices `x` and numbers `n`.

cdef Matrix NOTHING = Matrix(NULL, 0, 0, 0)

cpdef enum Kernel:
    K_PICK_ROWS
    K_GATHER
    K_CHECK_FINITE
    K_SCATTER
    K_RESHAPE
    K_COPY_COLUMNS
    K_ADD
    K_COLUMN_SUMS
    K_SUM_PARTIALS
    K_MATMUL
    K_PARTIAL_MATMUL
    K_MATMUL_BY_TRANSPOSE
    K_GATED_INPUT_GRADIENT
    K_TRANSPOSE_MATMUL
    K_DENSE_BACKWARD
    K_GATHER_BUNDLES
    K_BUNDLED_FORWARD
    K_BUNDLED_INPUT_GRADIENT
    K_BUNDLED_PARAMETER_GRADIENTS
    K_RELU_FORWARD
    K_RELU_BACKWARD
    K_RELU_DROPOUT_BACKWARD
    K_LEAKY_RELU_FORWARD
    K_LEAKY_RELU_BACKWARD
    K_SIGMOID_FORWARD
    K_SIGMOID_BACKWARD
    K_TANH_FORWARD
    K_TANH_BACKWARD
    K_GELU_FORWARD
    K_GELU_BACKWARD
    K_SILU_FORWARD
    K_SILU_BACKWARD
    K_COLUMN_MOMENTS
    K_BATCH_STATISTICS
    K_NORMALIZE
    K_BATCHNORM_FORWARD
    K_BATCHNORM_BACKWARD
    K_BATCHNORM_SUMS
    K_BATCHNORM_GRADIENT
    K_RUNNING_STATISTICS
    K_LAYERNORM
    K_LAYERNORM_GRADIENT
    K_DROPOUT
    K_DRAW_AND_APPLY_MASK
    K_APPLY_MASK
    K_CONVOLUTION
    K_CONVOLUTION_WEIGHT_GRADIENT
    K_CONVOLUTION_INPUT_GRADIENT
    K_MAX_POOL
    K_MAX_POOL_GRADIENT
    K_AVERAGE_POOL
    K_AVERAGE_POOL_GRADIENT
    K_LOSS
    K_BUNDLED_LOSS
    K_TALLY_LOSS
    K_TALLY_PENALTY
    K_TALLY_GRADIENT
    K_MAGNITUDES
    K_ADD_L1_GRADIENT
    K_ADD_L2_GRADIENT
    K_SOFT_THRESHOLD
    K_MAX_NORM
    K_CLIP_GRADIENT
    K_SGD
    K_RMSPROP
    K_ADAM
    K_COPY_LINES
    K_SEND
    K_FETCH


cdef void dispatch(Kernel kernel, const Matrix* x, const double* n,
                   const Context* at) noexcept nogil:
    if kernel == K_PICK_ROWS:
        pick_rows(x[0], <uint32_t>n[0], n[1] != 0, <uint64_t>n[2], at)
    elif kernel == K_GATHER:
        gather(x[0], x[1], <int>n[0], at)
    elif kernel == K_CHECK_FINITE:
        check_finite(x[0], n[0], at.step)
    elif kernel == K_SCATTER:
        scatter(x[0], <Py_ssize_t>n[0], at)
    elif kernel == K_RESHAPE:
        reshape(x[0], x[1])
    elif kernel == K_COPY_COLUMNS:
        copy_columns(x[0], x[1], <Py_ssize_t>n[0], <Py_ssize_t>n[1], <Py_ssize_t>n[2])
    elif kernel == K_ADD:
        each(plus, x[0], x[1], 0, x[2])
    elif kernel == K_COLUMN_SUMS:
        column_sums(x[0], x[1], <Py_ssize_t>n[0], at)
    elif kernel == K_SUM_PARTIALS:
        sum_partials(x[0], x[1], <Py_ssize_t>n[0], <Py_ssize_t>n[1])
    elif kernel == K_MATMUL:
        matmul(x[0], x[1], x[2], x[3], n[0] != 0, at)
    elif kernel == K_PARTIAL_MATMUL:
        partial_matmul(x[0], x[1], x[2], x[3], at)
    elif kernel == K_MATMUL_BY_TRANSPOSE:
        matmul_by_transpose(x[0], x[1], x[2], x[3], at)
    elif kernel == K_GATED_INPUT_GRADIENT:
        gated_input_gradient(x[0], x[1], x[2], x[3], n[0], n[1] != 0, at)
    elif kernel == K_TRANSPOSE_MATMUL:
        transpose_matmul(x[0], x[1], x[2], at)
    elif kernel == K_DENSE_BACKWARD:
        matmul(x[0], x[2], NOTHING, x[3], False, at)
        transpose_matmul(x[0], x[1], x[4], at)
        column_sums(x[0], x[5], 0, at)
    elif kernel == K_GATHER_BUNDLES:
        gather_bundles(x[0], x[1], <int>n[0], at)
    elif kernel == K_BUNDLED_FORWARD:
        bundled_forward(x[0], x[1], x[2].data, x[3], n[0] != 0)
    elif kernel == K_BUNDLED_INPUT_GRADIENT:
        bundled_input_gradient(x[0], x[1], x[2], x[3])
    elif kernel == K_BUNDLED_PARAMETER_GRADIENTS:
        bundled_parameter_gradients(x[0], x[1], x[2], x[3], at)
    elif kernel == K_RELU_FORWARD:
        each(relu, x[0], x[0], 0, x[1])
    elif kernel == K_RELU_BACKWARD:
        each(gated, x[0], x[1], 1, x[2])
    elif kernel == K_RELU_DROPOUT_BACKWARD:
        each(gated, x[0], x[1], n[0], x[2])
    elif kernel == K_LEAKY_RELU_FORWARD:
        each(leaky_relu, x[0], x[0], n[0], x[1])
    elif kernel == K_LEAKY_RELU_BACKWARD:
        each(leaky_relu_gradient, x[0], x[1], n[0], x[2])
    elif kernel == K_SIGMOID_FORWARD:
        each(sigmoid, x[0], x[0], 0, x[1])
    elif kernel == K_SIGMOID_BACKWARD:
        each(sigmoid_gradient, x[0], x[1], 0, x[2])
    elif kernel == K_TANH_FORWARD:
        each(tanh, x[0], x[0], 0, x[1])
    elif kernel == K_TANH_BACKWARD:
        each(tanh_gradient, x[0], x[1], 0, x[2])
    elif kernel == K_GELU_FORWARD:
        each(gelu, x[0], x[0], 0, x[1])
    elif kernel == K_GELU_BACKWARD:
        each(gelu_gradient, x[0], x[1], 0, x[2])
    elif kernel == K_SILU_FORWARD:
        each(silu, x[0], x[0], 0, x[1])
    elif kernel == K_SILU_BACKWARD:
        each(silu_gradient, x[0], x[1], 0, x[2])
    elif kernel == K_COLUMN_MOMENTS:
        column_moments(x[0], x[1], at)
    elif kernel == K_BATCH_STATISTICS:
        batch_statistics(x[0], x[1], x[2], <Py_ssize_t>n[0], <Py_ssize_t>n[1], at)
    elif kernel == K_NORMALIZE:
        normalize(x[0], x[1], x[2], x[3], x[4], x[5], n[0], n[1] != 0, at)
    elif kernel == K_BATCHNORM_FORWARD:
        batchnorm_forward(x[0], x[1], x[2], x[3], x[4], x[5], n[0], n[1] != 0, at)
    elif kernel == K_BATCHNORM_BACKWARD:
        batchnorm_sums(x[0], x[1], x[3], x[4], x[6], x[7], n[0], 0, at)
        batchnorm_gradient(x[0], x[1], x[2], x[3], x[4], x[6], x[7], x[5], n[0], n[1] / x[1].rows,
                           at)
    elif kernel == K_BATCHNORM_SUMS:
        batchnorm_sums(x[0], x[1], x[2], x[3], x[4], x[5], n[0], <Py_ssize_t>n[1], at)
    elif kernel == K_BATCHNORM_GRADIENT:
        batchnorm_gradient(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], n[0],
                           n[1] / at.step.rows, at)
    elif kernel == K_RUNNING_STATISTICS:
        update_running_statistics(x[0], x[1], x[2], x[3], n[0], n[1] * at.step.rows)
    elif kernel == K_LAYERNORM:
        layernorm(x[0], x[1], x[2], x[3], x[4], x[5], n[0])
    elif kernel == K_LAYERNORM_GRADIENT:
        layernorm_gradient(x[0], x[1], x[2], x[3], x[4], x[5], x[6], n[0])
    elif kernel == K_DROPOUT:
        dropout(x[0], x[1], x[2], n[0], <uint64_t>(n[1] + at.step.count), <Py_ssize_t>n[2], at)
    elif kernel == K_DRAW_AND_APPLY_MASK:
        draw_and_apply_mask(x[0], x[1], x[2], n[0], <uint64_t>n[1], at)
    elif kernel == K_APPLY_MASK:
        apply_mask(x[0], x[1], x[2], n[0])
    elif kernel == K_CONVOLUTION:
        convolve(CONVOLUTION_OUTPUT, x[0], x[1], x[2], x[3], window(n), at)
    elif kernel == K_CONVOLUTION_WEIGHT_GRADIENT:
        convolve(CONVOLUTION_WEIGHTS, x[0], x[2], NOTHING, x[1], window(n), at)
    elif kernel == K_CONVOLUTION_INPUT_GRADIENT:
        convolve(CONVOLUTION_INPUT, x[2], x[1], NOTHING, x[0], window(n), at)
    elif kernel == K_MAX_POOL:
        pool(MAX_POOL, x[0], x[1], NOTHING, NOTHING, window(n))
    elif kernel == K_MAX_POOL_GRADIENT:
        pool(MAX_POOL_GRADIENT, x[1], x[2], x[0], x[3], window(n))
    elif kernel == K_AVERAGE_POOL:
        pool(AVERAGE_POOL, x[0], x[1], NOTHING, NOTHING, window(n))
    elif kernel == K_AVERAGE_POOL_GRADIENT:
        pool(AVERAGE_POOL_GRADIENT, NOTHING, NOTHING, x[0], x[1], window(n))
    elif kernel == K_LOSS:
        loss(<int>n[0], x[0], x[1], x[2], x[3], x[4], n[1], at)
    elif kernel == K_BUNDLED_LOSS:
        bundled_loss(<int>n[0], x[0], x[1], x[2], x[3], x[4], n[1], at)
    elif kernel == K_TALLY_LOSS:
        at.step.loss = grand_total(x[0]) / at.step.rows
    elif kernel == K_TALLY_PENALTY:
        at.step.penalty += grand_total(x[0])
    elif kernel == K_TALLY_GRADIENT:
        at.step.gradient_length = hypot(at.step.gradient_length, length_of(x[2], x[0]))
    elif kernel == K_MAGNITUDES:
        magnitudes(x[0], x[1], n[0], n[1], n[2] != 0)
    elif kernel == K_ADD_L1_GRADIENT:
        each(plus_l1_gradient, x[1], x[0], n[0], x[1])
    elif kernel == K_ADD_L2_GRADIENT:
        each(plus_l2_gradient, x[1], x[0], n[0], x[1])
    elif kernel == K_SOFT_THRESHOLD:
        each(soft_threshold, x[0], x[0], n[0] * at.step.rate, x[0])
    elif kernel == K_MAX_NORM:
        max_norm(x[0], n[0])
    elif kernel == K_CLIP_GRADIENT:
        clip_gradient(x[0], n[0], at.step)
    elif kernel == K_SGD:
        sgd(x[0], x[1], x[2], n[0], n[1], n[2], n[3] != 0, at.step)
    elif kernel == K_RMSPROP:
        rmsprop(x[0], x[1], x[2], n[0], n[1], n[2], n[3], at.step)
    elif kernel == K_ADAM:
        adam(x[0], x[1], x[2], x[3], n[0], n[1], n[2], n[3], n[4], at.step)
    elif kernel == K_COPY_LINES:
        copy_lines(x[0], x[1])
    elif kernel == K_SEND:
        if at.last_block or not n[0]:  # partial sums wait for the task's last block
            send(x[0], x[1])
    elif kernel == K_FETCH:
        fetch(x[0], <Py_ssize_t>n[0], <Py_ssize_t>n[1])
