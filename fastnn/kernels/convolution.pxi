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


cdef inline void add_onto(Matrix target, Matrix source) noexcept nogil:
    cdef Py_ssize_t i, j, whole = <size_t>source.columns // LANES
    for i in range(source.rows):
        for j in range(whole):
            row(target, i)[j] += row(source, i)[j]
        for j in range(whole * LANES, source.columns):
            cell(target, i, j)[0] += cell(source, i, j)[0]


cdef inline void copy_onto(Matrix target, Matrix source, bint padded) noexcept nogil:
    """Whole vectors spill into the columns to the right, which are filled later."""
    cdef Py_ssize_t i, j
    if not padded:
        for i in range(source.rows):
            copy_run(cell(target, i, 0), cell(source, i, 0), source.columns)
    elif source.columns <= LANES:
        for i in range(source.rows):
            row(target, i)[0] = row(source, i)[0]
    else:
        for i in range(source.rows):
            for j in range(vectors(source)):
                row(target, i)[j] = row(source, i)[j]


cdef void move_tap(Matrix image, Matrix patches, Py_ssize_t first_pixel, Py_ssize_t tap,
                   Py_ssize_t channel, const Window* w, bint unfolding) noexcept nogil:
    """Moves the columns of P that belong to one position in the window, a line at a time."""
    cdef Py_ssize_t dy = tap // w.size_x - w.top, dx = tap % w.size_x - w.left
    # Only the outputs from `inside` up to `beyond` find a pixel here; the others find padding.
    cdef Py_ssize_t inside = pieces_of(max(0, -dx), w.stride_x)
    cdef Py_ssize_t beyond = pieces_of(max(0, w.width - dx), w.stride_x)
    cdef Py_ssize_t out_x = first_pixel % w.out_width, out_y = first_pixel // w.out_width
    cdef Py_ssize_t sample = out_y // w.out_height, done = 0, run, y, begin, end
    cdef Matrix line, pixels = Matrix(NULL, 0, patches.columns, w.stride_x * image.stride)
    out_y %= w.out_height
    while done < patches.rows:
        run, y = min(w.out_width - out_x, patches.rows - done), out_y * w.stride_y + dy
        line = row_block(patches, done, run)
        begin = end = 0
        if 0 <= y < w.height and inside < out_x + run and out_x < beyond:
            begin, end = max(0, inside - out_x), min(run, beyond - out_x)
            pixels.rows = end - begin
            pixels.data = cell(image, (sample * w.height + y) * w.width
                               + (out_x + begin) * w.stride_x + dx, channel)
            if unfolding:
                copy_onto(row_block(line, begin, pixels.rows), pixels, channel % LANES == 0)
            else:
                add_onto(pixels, row_block(line, begin, pixels.rows))
        if unfolding:
            clear(row_block(line, 0, begin))
            clear(row_block(line, end, run - end))
        done, out_x, out_y = done + run, 0, out_y + 1
        if out_y == w.out_height:
            sample, out_y = sample + 1, 0


cdef void move_patches(Matrix image, Piece piece, const Window* w, bint unfolding) noexcept nogil:
    """Fills the piece from the image, or adds it back onto the image."""
    cdef Py_ssize_t tap, channel, done = 0
    cdef Matrix part = piece.values
    while done < piece.values.columns:
        tap = (piece.first_column + done) // image.columns
        channel = (piece.first_column + done) % image.columns
        part.data = cell(piece.values, 0, done)
        part.columns = min(image.columns - channel, piece.values.columns - done)
        move_tap(image, part, piece.first_pixel, tap, channel, w, unfolding)
        done += part.columns


cdef enum:  # which of the three products `convolve` computes
    CONVOLUTION_OUTPUT, CONVOLUTION_WEIGHTS, CONVOLUTION_INPUT


cdef inline Py_ssize_t pixels_to_fold(Py_ssize_t first, Py_ssize_t image_pixels) noexcept nogil:
    """Where an image is cut decides the order of its sums, so every image is cut alike."""
    if image_pixels <= PATCH_ROWS:
        return PATCH_ROWS // image_pixels * image_pixels
    return min(even_share(image_pixels, PATCH_ROWS, 24), image_pixels - first % image_pixels)


cdef void convolve(int result, Matrix image, Matrix Wt, Matrix bias, Matrix Z, Window w,
                   const Context* at) noexcept nogil:
    """For a gradient, Z is dZ and the matrix asked for (Wt or image) receives its gradient."""
    cdef Py_ssize_t image_pixels = w.out_height * w.out_width
    cdef Py_ssize_t depth = even_share(Wt.rows, PATCH_COLUMNS, 16)
    cdef Py_ssize_t pixel = 0, pixels, k
    cdef Matrix P, Z_block, W_block
    cdef Piece piece
    if result == CONVOLUTION_INPUT:
        clear(image)
    while pixel < Z.rows:
        if result == CONVOLUTION_INPUT:
            pixels = pixels_to_fold(pixel, image_pixels)
        else:
            pixels = even_share(Z.rows, PATCH_ROWS, 24)
        Z_block = row_block(Z, pixel, min(pixels, Z.rows - pixel))
        k = 0
        while k < Wt.rows:
            W_block = row_block(Wt, k, min(depth, Wt.rows - k))
            P = Matrix(at.scratch + PRODUCT_SCRATCH, Z_block.rows, W_block.rows,
                       (depth + 16) | 16)  # room to spill, in an odd number of cache lines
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
