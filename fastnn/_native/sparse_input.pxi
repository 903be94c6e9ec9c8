# A first dense layer that reads the entries of the caller's CSR matrix, for the `picked` rows.
#
# W is stored transposed, with a row for each of the matrix's columns. Each sum has the terms of the
# dense product that are not zero, in the same order, and so the same bits.

cdef enum:
    ENTRIES_AHEAD = 8


cdef void sparse_forward(
    In picked,
    In W,
    In b,     # or absent
    In ends,  # of the spans of columns that are summed apart; the last one is not before W's end
    Out Z,
    bint then_relu, const Context* at
) noexcept nogil:
    """Z = X Wᵀ + b. Like `check_finite`, it makes the step's loss NaN if an entry is not finite."""
    cdef Matrix partial = Matrix(at.scratch, 1, Z.columns, vectors(Z) * LANES)
    cdef Py_ssize_t i, entry, column, part
    cdef Span entries
    cdef real x
    prefetch_sparse_rows(at.sources, picked)
    clear(Z)
    clear(partial)
    for i in range(Z.rows):
        entries, part = entries_of(row_number(picked, i), at.sources), 0
        if b.data:
            copy_run(partial.data, b.data, partial.stride)
        for entry in range(entries.first, entries.end):
            prefetch_weights(W, entry + ENTRIES_AHEAD, at.sources)
            column = integer_at(&at.sources[SPARSE_COLUMNS], entry)
            if not 0 <= column < W.rows:
                continue
            if column >= integers(ends)[part]:
                move_onto(row(Z, i), partial)
                while column >= integers(ends)[part]:
                    part += 1
            x = real_at(&at.sources[INPUTS], entry)
            if x * 0 != 0:
                at.step.loss = NAN
            add_multiple(row(partial, 0), x, row(W, column), vectors(Z))
        move_onto(row(Z, i), partial)
    if then_relu:
        each(relu, Z, Z, 0, Z)


cdef void sparse_outer_products(In picked, In dZ, Out dW, bint by_inputs,
                                const Context* at) noexcept nogil:
    """dW = Xᵀ dZ. `by_inputs`, a thread has some of dW's rows, and keeps the entries for those."""
    cdef Py_ssize_t i, entry, column, first_column = at.first_column if by_inputs else 0
    cdef Span entries
    if not at.adding:
        clear(dW)
    for i in range(dZ.rows):
        entries = entries_of(row_number(picked, i), at.sources)
        for entry in range(entries.first, entries.end):
            column = integer_at(&at.sources[SPARSE_COLUMNS], entry)
            if first_column <= column < first_column + dW.rows:
                add_multiple(row(dW, column - first_column), real_at(&at.sources[INPUTS], entry),
                             row(dZ, i), vectors(dW))


cdef inline void add_multiple(vec* sums, real x, const vec* terms, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        sums[j] = fused(splat(x), terms[j], sums[j])


cdef inline void move_onto(vec* totals, Matrix partial) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(vectors(partial)):
        totals[j] += row(partial, 0)[j]
        row(partial, 0)[j] = splat(0)


cdef inline void prefetch_weights(Matrix W, Py_ssize_t entry, const Source* sources) noexcept nogil:
    """The entries' rows of W lie far apart, so without this each would wait for memory."""
    cdef Py_ssize_t line, column
    if entry < sources[SPARSE_COLUMNS].rows:
        column = integer_at(&sources[SPARSE_COLUMNS], entry)
        for line in range(pieces_of(W.columns, LINE) if 0 <= column < W.rows else 0):
            prefetch_for_later(cell(W, column, line * LINE))


cdef inline real real_at(const Source* source, Py_ssize_t i) noexcept nogil:
    if source.kind == FLOAT32:
        return <real>(<const float*>source.data)[i]
    if source.kind == FLOAT64:
        return <real>(<const double*>source.data)[i]
    if source.kind == INT8:
        return <real>(<const int8_t*>source.data)[i]
    if source.kind == INT16:
        return <real>(<const int16_t*>source.data)[i]
    if source.kind == UINT8:
        return <real>(<const uint8_t*>source.data)[i]
    if source.kind == UINT16:
        return <real>(<const uint16_t*>source.data)[i]
    if source.kind == UINT32:
        return <real>(<const uint32_t*>source.data)[i]
    return <real>integer_at(source, i)
