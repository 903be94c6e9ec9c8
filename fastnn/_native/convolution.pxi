# Convolution as a matrix product with the patches P of patches.pxi (im2col):
#
#     Z = P Wt + b        dWt = P' dZ        dP = dZ Wt'
#
# P is never whole. One piece at a time is unfolded into the thread's scratch memory. For a
# gradient, Z stands for dZ, and the matrix asked for (Wt or the image) receives its gradient.

cdef enum:
    PATCH_ROWS = 192
    PATCH_COLUMNS = 288
    PATCH_STRIDE = PATCH_COLUMNS + 16
    PATCH_SCRATCH = PATCH_ROWS * PATCH_STRIDE
    FEWEST_PIXELS_BY_LINES = 48  # smaller images go several at a time, to read Wt less often

cdef enum:  # which of the three products `convolve` computes
    CONVOLUTION_OUTPUT, CONVOLUTION_WEIGHTS, CONVOLUTION_INPUT


cdef void conv2d_forward(In A, In W, In b, Out Z, Window window, const Context* at) noexcept nogil:
    convolve(CONVOLUTION_OUTPUT, A, W, b, Z, window, at)


cdef void conv2d_input_gradient(In dZ, In W, Out dA, Window window,
                                const Context* at) noexcept nogil:
    convolve(CONVOLUTION_INPUT, dA, W, ABSENT, dZ, window, at)


cdef void conv2d_weight_gradient(In dZ, In A, Out dW, Window window,
                                 const Context* at) noexcept nogil:
    convolve(CONVOLUTION_WEIGHTS, A, dW, ABSENT, dZ, window, at)


cdef inline Py_ssize_t patch_stride(Py_ssize_t columns) noexcept nogil:
    """Room to spill. An odd multiple of 16 spreads the rows over the cache."""
    return (columns + 16) | 16


cdef void multiply_patches(int result, Matrix P, Matrix Wt, Matrix bias, Matrix Z, bint adding,
                           const Context* at) noexcept nogil:
    cdef int flags = ADD_TO_C if adding else 0
    if result == CONVOLUTION_OUTPUT:
        product(P, Wt, bias.data, Z, flags, at.scratch)
    elif result == CONVOLUTION_WEIGHTS:
        product(P, Z, NULL, Wt, flags | TRANSPOSE_A, at.scratch)
    else:
        product(Z, Wt, NULL, P, flags | TRANSPOSE_B, at.scratch)


cdef inline Py_ssize_t pixels_to_fold(Py_ssize_t first, Py_ssize_t image_pixels) noexcept nogil:
    """Where an image is cut decides the order of its sums, so every image is cut alike."""
    if image_pixels <= PATCH_ROWS:
        return PATCH_ROWS // image_pixels * image_pixels
    return min(even_share(image_pixels, PATCH_ROWS, GROUP_ROWS),
               image_pixels - first % image_pixels)


cdef void convolve_by_patches(int result, Matrix image, Matrix Wt, Matrix bias, Matrix Z, Window w,
                              const Context* at) noexcept nogil:
    cdef Py_ssize_t depth = even_share(Wt.rows, PATCH_COLUMNS, 16), pixel = 0, pixels, k
    cdef Matrix P = Matrix(at.scratch + PRODUCT_SCRATCH, 0, 0, patch_stride(depth))
    cdef bint adding
    while pixel < Z.rows:
        if result == CONVOLUTION_INPUT:
            pixels = pixels_to_fold(pixel, w.out_height * w.out_width)
        else:
            pixels = even_share(Z.rows, PATCH_ROWS, GROUP_ROWS)
        P.rows, k = min(pixels, Z.rows - pixel), 0
        while k < Wt.rows:
            P.columns = min(depth, Wt.rows - k)
            adding = result == CONVOLUTION_WEIGHTS or (result == CONVOLUTION_OUTPUT and k > 0)
            if result != CONVOLUTION_INPUT:
                move_patches(image, Piece(P, pixel, at.first_column + k), &w, True)
            multiply_patches(result, P, row_block(Wt, k, P.columns), bias,
                             row_block(Z, pixel, P.rows), adding, at)
            if result == CONVOLUTION_INPUT:
                move_patches(image, Piece(P, pixel, k), &w, False)
            k += depth
        pixel += pixels


cdef void multiply_lines(int result, Piece piece, Matrix Wt, Matrix bias, Matrix Z, Window w,
                         const Context* at) noexcept nogil:
    """Line i of the image is line y of the window for line i + top - y of the output.

    Pieces come from the top down, so an output meets the first row of Wt before any other.
    """
    cdef Py_ssize_t y, first, begin, end, k
    cdef bint starts_the_output
    for y in range(w.size_y):
        first = piece.first_pixel + (w.top - y) * w.out_width
        begin, end = max(first, 0), min(first + piece.values.rows, Z.rows)
        k = y * (Wt.rows // w.size_y) + piece.first_column
        starts_the_output = result == CONVOLUTION_OUTPUT and k == 0
        if begin < end:
            multiply_patches(result, row_block(piece.values, begin - first, end - begin),
                             row_block(Wt, k, piece.values.columns), bias,
                             row_block(Z, begin, end - begin), not starts_the_output, at)


cdef void fill_with_bias(Matrix Z, Py_ssize_t begin, Py_ssize_t end, Matrix bias) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(begin, min(end, Z.rows)):
        for j in range(vectors(Z)):
            row(Z, i)[j] = row(bias, 0)[j] if bias.data else splat(0)


cdef void convolve_by_lines(int result, Matrix image, Matrix Wt, Matrix bias, Matrix Z, Window w,
                            const Context* at) noexcept nogil:
    """For one image, and a window that moves down a line at a time.

    Patches that lie above each other then share all their lines but one. So P holds patches of one
    line, each unfolded once, and the padding above and below the image is never multiplied.
    """
    cdef Py_ssize_t rows = w.height * w.out_width, columns = Wt.rows // w.size_y, i, j
    cdef Py_ssize_t depth = even_share(columns, PATCH_COLUMNS, 16)
    cdef Matrix P = Matrix(at.scratch + PRODUCT_SCRATCH, 0, 0, patch_stride(depth))
    cdef Py_ssize_t most_pixels = PATCH_SCRATCH // P.stride // GROUP_ROWS * GROUP_ROWS
    cdef Py_ssize_t pixels = even_share(rows, most_pixels, GROUP_ROWS)
    cdef Window line = w
    cdef Piece piece
    line.size_y, line.top, line.out_height = 1, 0, w.height
    if result == CONVOLUTION_OUTPUT:  # a window that starts above or below the image has no y = 0
        fill_with_bias(Z, 0, w.top * w.out_width, bias)
        fill_with_bias(Z, w.top * w.out_width + rows, Z.rows, bias)
    for i in range(pieces_of(rows, pixels)):
        for j in range(pieces_of(columns, depth)):
            P.rows, P.columns = min(pixels, rows - i * pixels), min(depth, columns - j * depth)
            piece = Piece(P, i * pixels, j * depth)
            if result == CONVOLUTION_INPUT:
                clear(P)
                multiply_lines(result, piece, Wt, bias, Z, w, at)
                move_patches(image, piece, &line, False)
            else:
                move_patches(image, piece, &line, True)
                multiply_lines(result, piece, Wt, bias, Z, w, at)


cdef void convolve(int result, Matrix image, Matrix Wt, Matrix bias, Matrix Z, Window w,
                   const Context* at) noexcept nogil:
    cdef Py_ssize_t i, inputs = w.height * w.width, outputs = w.out_height * w.out_width
    cdef bint lines_repeat = w.stride_y == 1 and w.size_y > 1
    if result == CONVOLUTION_INPUT:
        clear(image)
    elif result == CONVOLUTION_WEIGHTS and not at.adding:
        clear(Wt)
    # Where threads share out the rows of dWt instead of the samples, each needs only a few taps.
    if lines_repeat and outputs >= FEWEST_PIXELS_BY_LINES and at.by_samples:
        for i in range(Z.rows // outputs):
            convolve_by_lines(result, row_block(image, i * inputs, inputs), Wt, bias,
                              row_block(Z, i * outputs, outputs), w, at)
    else:
        convolve_by_patches(result, image, Wt, bias, Z, w, at)
