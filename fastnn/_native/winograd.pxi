# A 3×3 convolution with stride 1 by Winograd's minimal filtering (Lavin and Gray, 2016).
#
# A tile of 2×2 outputs sees 4×4 pixels. Sums and differences turn those pixels into 16 factors V,
# and the filter's 9 taps into 16 factors U, such that the outputs are sums of the products M = V U.
# That is 16 multiplications in place of 36. Over many tiles and channels, each of the 16 is a GEMM:
#
#     M = V U        dU = V' dM
#
# U and dU are 16 matrices of (channels, filters), one below the other. A spare row after each
# spreads them over the cache. The gradient of the image is the convolution of dZ with the flipped
# filters, so it needs no kernel of its own.

cdef extern from "winograd.h" nogil:
    ctypedef struct Square:
        real* at[16]
    void pixels_to_factors(vec* x, int step)
    void taps_to_factors(vec* x, int step)
    void products_to_outputs(vec* x, int step)
    void outputs_to_products(vec* x, int step)
    void factors_to_taps(vec* x, int step)
    void transform(void (*formula)(vec*, int) noexcept nogil, const Square* source, int source_side,
                   const Square* target, int target_side, Py_ssize_t channels)

cdef enum:  # a piece of V or M is 16 planes in scratch memory, each with a row for each tile
    PLANE_TILES = 28
    PLANE_COLUMNS = 64
    PLANE = PLANE_TILES * PLANE_COLUMNS + 16  # the gap spreads the planes over the cache

cdef enum:  # places in scratch memory, where other convolutions have their patches
    V_PLANES = PRODUCT_SCRATCH
    M_PLANES = V_PLANES + 16 * PLANE
    BEYOND_THE_EDGE = M_PLANES + 16 * PLANE  # stands for every pixel that is not in the image

cdef enum:  # what `move_tiles` does
    READ_PIXELS, READ_GRADIENTS, WRITE_OUTPUTS


cdef void winograd_filters(In W, Out U, bint flipped, const Context* at) noexcept nogil:
    """`flipped` filters are turned by half a circle, and their channels and filters swap roles."""
    cdef Py_ssize_t tap, i, depth = U.rows // 16 - 1, channels = W.rows // 9
    cdef Py_ssize_t gap = U.rows // 16 * U.stride
    cdef Square taps, factors
    if flipped:  # the taps wait in U, each in the place of one of its factors
        for tap in range(9):
            transpose(cell(W, (8 - tap) * channels + at.first_column, 0), W.stride, U.columns,
                      depth, U.data + (tap + tap // 3) * gap, U.stride)
    for i in range(depth):
        stacked(&factors, cell(U, i, 0), gap, 4)
        if not flipped:
            stacked(&taps, cell(W, i, at.first_column), depth * W.stride, 3)
        transform(taps_to_factors, &factors if flipped else &taps, 3, &factors, 4, U.columns)


cdef void winograd_filter_gradient(In dU, Out dW) noexcept nogil:
    cdef Py_ssize_t i, channels = dW.rows // 9
    cdef Square taps, factors
    for i in range(channels):
        stacked(&factors, cell(dU, i, 0), dU.rows // 16 * dU.stride, 4)
        stacked(&taps, cell(dW, i, 0), channels * dW.stride, 3)
        transform(factors_to_taps, &factors, 4, &taps, 3, dW.columns)


cdef void winograd_forward(In A, In U, In b, Out Z, Window window,
                           const Context* at) noexcept nogil:
    convolve_by_tiles(CONVOLUTION_OUTPUT, A, U, b, Z, &window, at)


cdef void winograd_factor_gradient(In dZ, In A, Out dU, Window window,
                                   const Context* at) noexcept nogil:
    if not at.adding:
        clear(dU)
    convolve_by_tiles(CONVOLUTION_WEIGHTS, A, dU, ABSENT, dZ, &window, at)


cdef void convolve_by_tiles(int result, Matrix A, Matrix U, Matrix bias, Matrix Z, const Window* w,
                            const Context* at) noexcept nogil:
    """For the gradient, Z stands for dZ and U receives dU, as in convolution.pxi."""
    cdef Py_ssize_t tiles = (Z.rows // (w.out_height * w.out_width)
                             * pieces_of(w.out_height, 2) * pieces_of(w.out_width, 2))
    cdef Py_ssize_t share = even_share(tiles, PLANE_TILES, 1), piece, first, j, k
    cdef Matrix V, M, images, outputs
    for j in range(pieces_of(Z.columns, PLANE_COLUMNS)):
        outputs = some_columns(Z, j)
        for piece in range(pieces_of(tiles, share)):
            first = piece * share
            M = Matrix(at.scratch + M_PLANES, min(share, tiles - first), outputs.columns,
                       vectors(outputs) * LANES)
            if result == CONVOLUTION_WEIGHTS:
                move_tiles(READ_GRADIENTS, outputs, M, first, w, at)
            for k in range(pieces_of(A.columns, PLANE_COLUMNS)):
                images = some_columns(A, k)
                V = Matrix(at.scratch + V_PLANES, M.rows, images.columns, vectors(images) * LANES)
                move_tiles(READ_PIXELS, images, V, first, w, at)
                multiply_planes(result, V, U, bias, M, k, j, at)
            if result == CONVOLUTION_OUTPUT:
                move_tiles(WRITE_OUTPUTS, outputs, M, first, w, at)


cdef inline void multiply_planes(int result, Matrix V, Matrix U, Matrix bias, Matrix M,
                                 Py_ssize_t k, Py_ssize_t j, const Context* at) noexcept nogil:
    """The 16 products, for group k of the channels and group j of the filters."""
    cdef Py_ssize_t place
    cdef Matrix factors = row_block(some_columns(U, j), k * PLANE_COLUMNS, V.columns)
    cdef Matrix start
    for place in range(16):
        # The product at (1, 1) is added to all four outputs, so it brings the bias.
        start = some_columns(bias, j) if bias.data and place == 5 else ABSENT
        multiply_patches(result, V, factors, start, M, result == CONVOLUTION_WEIGHTS or k > 0, at)
        V.data += PLANE
        M.data += PLANE
        factors.data += U.rows // 16 * U.stride


cdef void move_tiles(int way, Matrix images, Matrix plane, Py_ssize_t first_tile, const Window* w,
                     const Context* at) noexcept nogil:
    """Transforms a run of tiles from the images to the 16 planes, or back."""
    cdef Py_ssize_t across = pieces_of(w.out_width, 2), down = pieces_of(w.out_height, 2), i
    cdef Py_ssize_t x = first_tile % across, y = first_tile // across % down
    cdef Py_ssize_t height = w.height if way == READ_PIXELS else w.out_height
    cdef Py_ssize_t width = w.width if way == READ_PIXELS else w.out_width
    cdef Matrix image = row_block(images, first_tile // across // down * height * width,
                                  height * width)
    cdef real* beyond = at.scratch + BEYOND_THE_EDGE
    cdef Square pixels, planes
    memset(beyond, 0, PLANE_COLUMNS * sizeof(real))
    for i in range(plane.rows):
        stacked(&planes, cell(plane, i, 0), PLANE, 4)
        if way == READ_PIXELS:
            in_image(&pixels, image, height, width, 2 * y - w.top, 2 * x - w.left, 4, beyond)
            transform(pixels_to_factors, &pixels, 4, &planes, 4, plane.columns)
        else:
            in_image(&pixels, image, height, width, 2 * y, 2 * x, 2, beyond)
            if way == READ_GRADIENTS:
                transform(outputs_to_products, &pixels, 2, &planes, 4, plane.columns)
            else:
                transform(products_to_outputs, &planes, 4, &pixels, 2, plane.columns)
        x += 1
        if x == across:
            x, y = 0, y + 1
        if y == down:
            y, image.data = 0, cell(image, image.rows, 0)


cdef inline Matrix some_columns(Matrix M, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t first = group * PLANE_COLUMNS
    return Matrix(M.data + first, M.rows, min(M.columns - first, PLANE_COLUMNS), M.stride)


cdef inline void stacked(Square* square, real* first, Py_ssize_t gap, int side) noexcept nogil:
    cdef int y, x
    for y in range(side):
        for x in range(side):
            square.at[4 * y + x] = first + (side * y + x) * gap


cdef inline void in_image(Square* square, Matrix image, Py_ssize_t height, Py_ssize_t width,
                          Py_ssize_t top, Py_ssize_t left, int side, real* beyond) noexcept nogil:
    cdef int y, x
    cdef bint inside
    for y in range(side):
        for x in range(side):
            inside = 0 <= top + y < height and 0 <= left + x < width
            square.at[4 * y + x] = (cell(image, (top + y) * width + left + x, 0) if inside
                                    else beyond)
