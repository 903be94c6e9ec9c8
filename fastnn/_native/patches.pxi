# Unfolds images into a matrix P of patches, and folds such a matrix back.
#
# Images are matrices with a row for each pixel. The patch under each output pixel is one row of P,
# with columns in the order (y, x, channel).

cdef struct Window:
    int64_t height, width, out_height, out_width, size_y, size_x, stride_y, stride_x, top, left

cdef struct Piece:  # a block of P and where it lies
    Matrix values
    Py_ssize_t first_pixel, first_column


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
