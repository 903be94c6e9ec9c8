# Which rows make up a batch.

cdef enum:
    SHUFFLE_ROUNDS = 4
    SHUFFLE_CHUNK = 64

cdef struct Shuffle:  # a row number is the two digits (high, low)
    uint32_t low_bits, high_base
    uint32_t keys[2 * SHUFFLE_ROUNDS]


cdef inline void scramble(const Shuffle* s, uint32_t* index, Py_ssize_t count) noexcept nogil:
    """A Feistel network: adding a hash of one digit to the other can be undone, so it permutes."""
    cdef Py_ssize_t i, turn
    cdef uint32_t low, high, low_mask = (<uint32_t>1 << s.low_bits) - 1
    cdef uint32_t low_bits = s.low_bits, high_base = s.high_base, high_key, low_key
    for turn in range(SHUFFLE_ROUNDS):
        high_key, low_key = s.keys[2 * turn], s.keys[2 * turn + 1]
        for i in range(count):
            low, high = index[i] & low_mask, index[i] >> low_bits
            high += (hash32(low + high_key) >> 16) * high_base >> 16
            high = min(high, high - high_base)  # unsigned, so this is modulo high_base
            low = (low + (hash32(high + low_key) >> 16)) & low_mask
            index[i] = high << low_bits | low


cdef inline void walk_back_inside(const Shuffle* s, uint32_t* index, Py_ssize_t count,
                                  uint32_t n) noexcept nogil:
    """Two digits count a little past n. Scrambling such an index again keeps the permutation."""
    cdef Py_ssize_t i
    cdef uint32_t largest = 0
    for i in range(count):
        largest = max(largest, index[i])
    if largest >= n:
        for i in range(count):
            while index[i] >= n:
                scramble(s, index + i, 1)


cdef void pick_rows(Out picked, uint32_t n, bint shuffled, uint64_t seed,
                    const Context* at) noexcept nogil:
    """Each row of `picked` is a 64-bit row number. See reference/hashing.py."""
    cdef uint32_t index[SHUFFLE_CHUNK]
    cdef const int64_t* subset = <const int64_t*>at.sources[SUBSET].data
    cdef Py_ssize_t i, chunk, done, count
    cdef Py_ssize_t first = <Py_ssize_t>at.step.start + at.first_sample
    cdef int64_t* numbers = <int64_t*>picked.data
    cdef Shuffle s
    s.low_bits, s.high_base = 2, 4
    if shuffled:
        while (<uint64_t>1 << 2 * s.low_bits) < n:
            s.low_bits += 1
        s.high_base = max(4, ((n - 1) >> s.low_bits) + 1)
        seed = hash64(seed + <uint64_t>at.step.epoch)
        for i in range(2 * SHUFFLE_ROUNDS):
            s.keys[i] = <uint32_t>hash64(seed + i)

    for chunk in range(pieces_of(picked.rows, SHUFFLE_CHUNK)):
        done = chunk * SHUFFLE_CHUNK
        count = min(<Py_ssize_t>SHUFFLE_CHUNK, picked.rows - done)
        for i in range(count):
            index[i] = <uint32_t>(first + done) + <uint32_t>i
        if shuffled:
            scramble(&s, index, count)
            walk_back_inside(&s, index, count, n)
        for i in range(count):
            numbers[done + i] = subset[index[i]] if subset else index[i]
        if not is_sparse(INPUTS, at):
            prefetch_short_rows(&at.sources[INPUTS], numbers + done, count)
        if at.sources[TARGETS].columns > 1:  # single targets gain nothing by it
            prefetch_short_rows(&at.sources[TARGETS], numbers + done, count)
