# Inverted dropout. The mask M is a hash of (seed, row, column), as in reference/hashing.py, so any
# thread can draw any part of it. A training step therefore stores none: its backward pass is
# `dropout_forward` again, applied to the gradient.


cdef void dropout_forward(
    In A,      # (m, n)
    Out out,   # (m, n)
    Out mask,  # (m, n) bytes, or absent
    double p, uint64_t seed, Py_ssize_t rows_per_sample, const Context* at
) noexcept nogil:
    """out = A M / (1 - p). Each step adds its count to the seed."""
    cdef Py_ssize_t i, j
    cdef int32_t threshold = <int32_t>ceil(p * (1 << 24))  # a 24-bit hash below this is dropped
    cdef vec factor, scale = splat(1 / (1 - p))
    cdef uint64_t key = first_key(seed, rows_per_sample, at)
    cdef uint32_t row_key, first = at.first_column
    cdef vec* later_row
    for i in range(A.rows):
        row_key = <uint32_t>hash64(key + i)
        later_row = row(out, min(i + ROWS_AHEAD, A.rows - 1))
        for j in range(vectors(A)):
            factor = where_kept(row_key, first + j * LANES, threshold, scale)
            row(out, i)[j] = row(A, i)[j] * factor
            prefetch_to_write(later_row + j)  # it is in memory, or in another core's cache
            if mask.data:
                store_flags(flags_at(mask, i, j), factor)


cdef void dropout_backward(
    In dout,  # (m, n)
    In mask,  # (m, n) bytes
    Out dA,   # (m, n)
    double p
) noexcept nogil:
    """dA = dout M / (1 - p)"""
    cdef Py_ssize_t i, j
    cdef real scale = 1 / (1 - p)
    for i in range(dout.rows):
        for j in range(vectors(dout)):
            row(dA, i)[j] = row(dout, i)[j] * (load_flags(flags_at(mask, i, j)) * scale)


cdef void uniform_noise(Out out, uint64_t seed, Py_ssize_t rows_per_sample,
                        const Context* at) noexcept nogil:
    """The same hashes, as numbers from 0 up to 1."""
    cdef Py_ssize_t i, j
    cdef uint64_t key = first_key(seed, rows_per_sample, at)
    for i in range(out.rows):
        for j in range(vectors(out)):
            row(out, i)[j] = uniform_lanes(<uint32_t>hash64(key + i), at.first_column + j * LANES)
        zero_padding(out, i)


cdef inline uint64_t first_key(uint64_t seed, Py_ssize_t rows_per_sample,
                               const Context* at) noexcept nogil:
    return hash64(seed + <uint64_t>at.step.count) + at.first_sample * rows_per_sample


cdef inline uint8_t* flags_at(Matrix mask, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """The bytes that go with vector j of row i."""
    return <uint8_t*>mask.data + i * mask.stride + j * LANES
