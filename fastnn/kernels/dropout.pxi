# Inverted dropout. The mask is a hash of (seed, row, column), as in reference/hashing.py, so the
# engine never stores it: the backward pass is the same kernel applied to the gradient.


cdef inline int32_t drop_threshold(double p) noexcept nogil:
    return <int32_t>ceil(p * (1 << 24))


cdef void dropout(Matrix A, Matrix out, Matrix mask, double p, uint64_t seed,
                  Py_ssize_t rows_per_sample, const Context* at) noexcept nogil:
    """out = A M / (1 - p). Writes M, as zeros and ones, only if `mask` is there."""
    cdef Py_ssize_t i, j
    cdef int32_t threshold = drop_threshold(p)
    cdef vec scale = splat(1 / (1 - p))
    cdef uint64_t first_key = hash64(seed) + at.first_sample * rows_per_sample
    cdef uint32_t key, first = at.first_column
    for i in range(A.rows):
        claim_ahead(out, i)
        key = <uint32_t>hash64(first_key + i)
        for j in range(vectors(A)):
            row(out, i)[j] = row(A, i)[j] * where_kept(key, first + j * LANES, threshold, scale)
        if mask.data:
            for j in range(vectors(A)):
                row(mask, i)[j] = where_kept(key, first + j * LANES, threshold, splat(1))


cdef void apply_mask(Matrix A, Matrix mask, Matrix out, double p) noexcept nogil:
    """out = A M / (1 - p) for a mask of bytes. Needs no padding."""
    cdef Py_ssize_t i, j
    cdef real scale = 1 / (1 - p)
    cdef const uint8_t* kept
    for i in range(A.rows):
        kept = <const uint8_t*>mask.data + i * mask.stride
        for j in range(A.columns):
            cell(out, i, j)[0] = cell(A, i, j)[0] * (<real>kept[j] * scale)


cdef void draw_and_apply_mask(Matrix A, Matrix mask, Matrix out, double p, uint64_t seed,
                              const Context* at) noexcept nogil:
    """`dropout` for callers who keep M, as bytes. Needs no padding."""
    cdef Py_ssize_t i, j
    cdef uint32_t key
    cdef int32_t keep, threshold = drop_threshold(p)
    cdef real scale = 1 / (1 - p)
    cdef uint8_t* kept
    for i in range(A.rows):
        key = <uint32_t>hash64(hash64(seed) + at.first_sample + i)
        kept = <uint8_t*>mask.data + i * mask.stride
        for j in range(A.columns):
            keep = <int32_t>(hash32(key) >> 8) >= threshold
            kept[j] = keep
            cell(out, i, j)[0] = cell(A, i, j)[0] * (<real>keep * scale)
            key += GOLDEN
