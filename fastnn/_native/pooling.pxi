# Max and average pooling. Padding never wins a maximum, and counts as zeros in an average.

cdef enum:
    MAX_POOL, MAX_POOL_GRADIENT, WINNERS_GRADIENT, AVERAGE_POOL, AVERAGE_POOL_GRADIENT

cdef struct Patch:  # the part of a window that lies inside the image
    Py_ssize_t corner, height, width, line
    Py_ssize_t first_place, places_across  # a window's places are numbered line by line


cdef void max_pool(In A, Out out, Window window) noexcept nogil:
    pool(MAX_POOL, A, out, ABSENT, ABSENT, ABSENT, window)


cdef void max_pool_gradient(In dout, In A, In maximum, Out dA, Window window) noexcept nogil:
    pool(MAX_POOL_GRADIENT, A, maximum, dout, dA, ABSENT, window)


cdef void max_pool_with_winners(In A, Out out, Out winners, Window window) noexcept nogil:
    pool(MAX_POOL, A, out, ABSENT, ABSENT, winners, window)


cdef void gradient_of_winners(In dout, In winners, Out dA, Window window) noexcept nogil:
    pool(WINNERS_GRADIENT, ABSENT, ABSENT, dout, dA, winners, window)


cdef void average_pool(In A, Out out, Window window) noexcept nogil:
    pool(AVERAGE_POOL, A, out, ABSENT, ABSENT, ABSENT, window)


cdef void average_pool_gradient(In dout, Out dA, Window window) noexcept nogil:
    pool(AVERAGE_POOL_GRADIENT, ABSENT, ABSENT, dout, dA, ABSENT, window)


cdef inline void patch_maximum(Matrix A, Patch p, vec* out) noexcept nogil:
    cdef Py_ssize_t j, y, x
    cdef vec* pixel
    for j in range(vectors(A)):
        out[j] = row(A, p.corner)[j]
    for y in range(p.height):
        for x in range(y == 0, p.width):
            pixel = row(A, p.corner + y * p.line + x)
            for j in range(vectors(A)):
                # NaN wins, whether it comes first or last.
                out[j] = where_equal(pixel[j], pixel[j], larger(pixel[j], out[j]), pixel[j])


cdef inline void patch_maximum_gradient(Matrix A, Matrix dA, Patch p, const vec* out,
                                        const vec* dout, bint adding) noexcept nogil:
    """The first pixel that equals the maximum takes the whole gradient."""
    cdef Py_ssize_t j, y, x, pixel
    cdef vec unclaimed, claimed
    for j in range(vectors(A)):
        unclaimed = dout[j]
        for y in range(p.height):
            for x in range(p.width):
                pixel = p.corner + y * p.line + x
                claimed = where_equal(row(A, pixel)[j], out[j], unclaimed, splat(0))
                set_or_add(row_block(dA, pixel, 1), j, claimed, adding)
                unclaimed = unclaimed - claimed


cdef inline void patch_winners(Matrix A, Patch p, vec* out, vec* winners) noexcept nogil:
    """The maximum, and the place of the first pixel that equals it: -1 if that is NaN."""
    cdef Py_ssize_t j, y, x
    cdef vec pixel, best, place, winner
    for j in range(vectors(A)):
        best, winner = row(A, p.corner)[j], splat(p.first_place)
        for y in range(p.height):
            place = splat(p.first_place + y * p.places_across)
            for x in range(p.width):
                pixel = row(A, p.corner + y * p.line + x)[j]
                winner = where_less(best, pixel, place, winner)
                best = where_equal(pixel, pixel, larger(pixel, best), pixel)
                place = place + 1
        out[j], winners[j] = best, where_equal(best, best, winner, splat(-1))


cdef inline void patch_winners_gradient(Matrix dA, Patch p, const vec* winners, const vec* dout,
                                        bint adding) noexcept nogil:
    cdef Py_ssize_t j, y, x
    cdef vec place
    cdef Matrix pixel
    for y in range(p.height):
        for x in range(p.width):
            place = splat(p.first_place + y * p.places_across + x)
            pixel = row_block(dA, p.corner + y * p.line + x, 1)
            for j in range(vectors(dA)):
                set_or_add(pixel, j, where_equal(winners[j], place, dout[j], splat(0)), adding)


cdef inline void patch_average(Matrix A, Patch p, real share, vec* out) noexcept nogil:
    cdef Py_ssize_t j, y, x
    cdef vec total
    for j in range(vectors(A)):
        total = splat(0)
        for y in range(p.height):
            for x in range(p.width):
                total = total + row(A, p.corner + y * p.line + x)[j]
        out[j] = total * share


cdef inline void patch_average_gradient(Matrix dA, Patch p, real share,
                                        const vec* dout) noexcept nogil:
    cdef Py_ssize_t j, y, x
    for y in range(p.height):
        for x in range(p.width):
            for j in range(vectors(dA)):
                row(dA, p.corner + y * p.line + x)[j] += dout[j] * share


cdef inline bint visits_each_pixel_once(Window w) noexcept nogil:
    return (w.stride_y == w.size_y and w.out_height * w.size_y - w.top >= w.height
            and w.stride_x == w.size_x and w.out_width * w.size_x - w.left >= w.width)


cdef void pool(int kind, Matrix A, Matrix out, Matrix dout, Matrix dA, Matrix winners,
               Window w) noexcept nogil:
    """Visits every window. Each kind is given only the matrices that it uses."""
    cdef Py_ssize_t sample, out_y, out_x, top, left, i = 0
    cdef real share = 1.0 / (w.size_y * w.size_x)
    cdef Patch p
    cdef bint adding = kind == AVERAGE_POOL_GRADIENT or not visits_each_pixel_once(w)
    p.line, p.places_across = w.width, w.size_x
    if adding:
        clear(dA)
    for sample in range(max(A.rows, dA.rows) // (w.height * w.width)):
        for out_y in range(w.out_height):
            top = out_y * w.stride_y - w.top
            p.height = min(top + w.size_y, w.height) - max(top, 0)
            for out_x in range(w.out_width):
                left = out_x * w.stride_x - w.left
                p.width = min(left + w.size_x, w.width) - max(left, 0)
                p.corner = (sample * w.height + max(top, 0)) * w.width + max(left, 0)
                p.first_place = max(-top, 0) * w.size_x + max(-left, 0)
                if kind == MAX_POOL and winners.data:
                    patch_winners(A, p, row(out, i), row(winners, i))
                elif kind == WINNERS_GRADIENT:
                    patch_winners_gradient(dA, p, row(winners, i), row(dout, i), adding)
                elif kind == MAX_POOL:
                    patch_maximum(A, p, row(out, i))
                elif kind == MAX_POOL_GRADIENT:
                    patch_maximum_gradient(A, dA, p, row(out, i), row(dout, i), adding)
                elif kind == AVERAGE_POOL:
                    patch_average(A, p, share, row(out, i))
                else:
                    patch_average_gradient(dA, p, share, row(dout, i))
                i += 1
