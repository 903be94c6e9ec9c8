# Convolution as a matrix product. Images are matrices with a row for each pixel, and the patch
# under each output pixel is one row of a matrix P, with columns in the order (y, x, channel):
#
#     Z = P Wt + b        dWt = P' dZ        dP = dZ Wt'
#
# P is never whole. One piece at a time is unfolded into the thread's scratch memory.

cdef enum:
    PATCH_ROWS = 192
    PATCH_COLUMNS = 288
    PATCH_STRIDE = PATCH_COLUMNS + 16
    PATCH_SCRATCH = PATCH_ROWS * PATCH_STRIDE

cdef struct Window:
    Py_ssize_t height, width, out_height, out_width, size_y, size_x, stride_y, stride_x, top, left

cdef struct Piece:  # a block of P and where it lies
    Matrix values
    Py_ssize_t first_pixel, first_column


cdef inline Window window(const double* n) noexcept nogil:
    cdef Window w
    cdef Py_ssize_t i
    for i in range(<int>(sizeof(Window) // sizeof(Py_ssize_t))):
        (<Py_ssize_t*>&w)[i] = <Py_ssize_t>n[i]
    return w


cdef inline void add_run(real* target, const real* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, whole = <size_t>count // LANES
    for j in range(whole):
        (<vec*>target)[j] += (<const vec*>source)[j]
    for j in range(whole * LANES, count):
        target[j] += source[j]


cdef inline void move_patches(Matrix image, Piece piece, const Window* w,
                              bint unfolding) noexcept nogil:
    """Fills the piece from the image, or adds it back onto the image."""
    cdef Py_ssize_t channels = image.columns, done = 0
    cdef Py_ssize_t tap, channel, count, i, sample, out_y, out_x, y, x, run, k
    cdef real* patch
    cdef real* line
    while done < piece.values.columns:  # one position in the window at a time
        tap = (piece.first_column + done) // channels
        channel = (piece.first_column + done) % channels
        count = min(channels - channel, piece.values.columns - done)
        i = 0
        while i < piece.values.rows:  # one line of the output at a time
            out_x = (piece.first_pixel + i) % w.out_width
            out_y = (piece.first_pixel + i) // w.out_width % w.out_height
            sample = (piece.first_pixel + i) // (w.out_width * w.out_height)
            run = min(w.out_width - out_x, piece.values.rows - i)
            y = out_y * w.stride_y + tap // w.size_x - w.top
            x = out_x * w.stride_x + tap % w.size_x - w.left
            line = NULL
            if 0 <= y < w.height:
                line = cell(image, (sample * w.height + y) * w.width, channel)
            for k in range(i, i + run):
                patch = cell(piece.values, k, done)
                if line and 0 <= x < w.width:
                    if unfolding:
                        copy_run(patch, line + x * image.stride, count)
                    else:
                        add_run(line + x * image.stride, patch, count)
                elif unfolding:
                    memset(patch, 0, count * sizeof(real))
                x += w.stride_x
            i += run
        done += count


cdef enum:  # which of the three products `convolve` computes
    CONVOLUTION_OUTPUT, CONVOLUTION_WEIGHTS, CONVOLUTION_INPUT


cdef void convolve(int result, Matrix image, Matrix Wt, Matrix bias, Matrix Z, Window w,
                   const Context* at) noexcept nogil:
    """For a gradient, Z is dZ and the matrix asked for (Wt or image) receives its gradient."""
    cdef Py_ssize_t pixels = even_share(Z.rows, PATCH_ROWS, 24)
    cdef Py_ssize_t depth = even_share(Wt.rows, PATCH_COLUMNS, 16)
    cdef Py_ssize_t pixel = 0, k
    cdef Matrix P, Z_block, W_block
    cdef Piece piece
    if result == CONVOLUTION_INPUT:
        clear(image)
    while pixel < Z.rows:
        Z_block = row_block(Z, pixel, min(pixels, Z.rows - pixel))
        k = 0
        while k < Wt.rows:
            W_block = row_block(Wt, k, min(depth, Wt.rows - k))
            P = Matrix(at.scratch + PRODUCT_SCRATCH, Z_block.rows, W_block.rows, depth | 16)
            piece = Piece(P, pixel, at.first_column + k)
            if result == CONVOLUTION_INPUT:
                product(Z_block, W_block, NULL, P, TRANSPOSE_B, at.scratch)
                move_patches(image, piece, &w, False)
            else:
                move_patches(image, piece, &w, True)
                if result == CONVOLUTION_OUTPUT:
                    product(P, W_block, bias.data, Z_block, ADD_TO_C if k else 0, at.scratch)
                else:
                    product(P, Z_block, NULL, W_block,
                            TRANSPOSE_A | (ADD_TO_C if pixel or at.adding else 0), at.scratch)
            k += depth
        pixel += pixels
