# Getting a batch out of the caller's arrays, whatever their type and order, and results back in.

cdef enum:  # what `Source.kind` can be
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32

cdef enum:  # places in `Context.sources`
    INPUTS, TARGETS, WEIGHTS, OUTPUTS, SUBSET, SPARSE_COLUMNS, SPARSE_STARTS
    PARTS  # the arrays of a dict come from here on
    SOURCES = PARTS + 32

PLACES = dict(inputs=INPUTS, targets=TARGETS, weights=WEIGHTS, outputs=OUTPUTS, subset=SUBSET,
              sparse_columns=SPARSE_COLUMNS, sparse_starts=SPARSE_STARTS)
PLACES.update({f"part {i}": PARTS + i for i in range(SOURCES - PARTS)})

cdef enum:
    SHORT_ROW_BYTES = 256
    HEAD_BYTES = 4096  # of a row are prefetched; the CPU's own prefetcher follows on
    LINES_AHEAD = 128

cdef struct Span:  # of the entries in a sparse matrix's row
    Py_ssize_t first, end

ctypedef fused stored:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t


cdef inline bint is_sparse(int place, const Context* at) noexcept nogil:
    return place == INPUTS and at.sources[SPARSE_STARTS].data != NULL


cdef inline bint has_short_rows(const Source* source) noexcept nogil:
    return source.data and 0 <= (source.columns - 1) * source.column_stride < SHORT_ROW_BYTES


cdef inline void prefetch_short_rows(const Source* source, const int64_t* numbers,
                                     Py_ssize_t count) noexcept nogil:
    """A block of short rows fits the second-level cache, so all are asked for when picked."""
    cdef Py_ssize_t i, line, last = (source.columns - 1) * source.column_stride
    if not has_short_rows(source):
        return
    for line in range(last // CACHE_LINE + 1):
        for i in range(count):
            prefetch_for_later(source.data + numbers[i] * source.row_stride + line * CACHE_LINE)
    if last and CACHE_LINE % max(1, source.row_stride):  # a row may end in one more line
        for i in range(count):
            prefetch_for_later(source.data + numbers[i] * source.row_stride + last)


cdef inline int64_t row_number(Matrix picked, Py_ssize_t i) noexcept nogil:
    return integers(picked)[i]


cdef inline Py_ssize_t integer_at(const Source* source, Py_ssize_t i) noexcept nogil:
    if source.kind == INT32:
        return (<const int32_t*>source.data)[i]
    return (<const int64_t*>source.data)[i]


cdef inline bint holds_reals(const Source* source) noexcept nogil:
    """Whether a row can be copied as it is."""
    return (source.kind == (FLOAT32 if sizeof(real) == 4 else FLOAT64)
            and source.column_stride == sizeof(real))


cdef void gather_by_columns(const stored* data, Py_ssize_t row_step, Py_ssize_t step, Matrix picked,
                            Matrix out) noexcept nogil:
    """For an array that is stored column after column, as in a DataFrame."""
    cdef Py_ssize_t i, j
    for i in range(out.rows):
        row(out, i)[vectors(out) - 1] = splat(0)
    for j in range(out.columns):
        if j + 1 < out.columns:
            for i in range(out.rows):
                prefetch_for_later(data + row_number(picked, i) * row_step + (j + 1) * step)
        for i in range(out.rows):
            cell(out, i, j)[0] = <real>data[row_number(picked, i) * row_step + j * step]


cdef void gather_dense(const stored* data, const Source* source, Matrix picked,
                       Matrix out) noexcept nogil:
    cdef Py_ssize_t i, j, step = source.column_stride // <Py_ssize_t>sizeof(stored)
    cdef Py_ssize_t row_step = source.row_stride // <Py_ssize_t>sizeof(stored)
    cdef Py_ssize_t head = min(out.columns * sizeof(stored) if step == 1 else 1, <size_t>HEAD_BYTES)
    cdef Py_ssize_t lines = pieces_of(head, CACHE_LINE), ahead = pieces_of(LINES_AHEAD, lines)
    cdef const stored* values
    cdef real* target
    cdef bint as_it_is = holds_reals(source)
    if out.stride == 1:  # see `gather_bundles`
        for i in range(out.rows):
            out.data[i] = <real>data[row_number(picked, i) * row_step]
        return
    if out.columns == 1:
        for i in range(out.rows):
            row(out, i)[0] = in_first_lane(<real>data[row_number(picked, i) * row_step])
        return
    if out.columns <= LANES and as_it_is:
        for i in range(out.rows):
            values = data + row_number(picked, i) * row_step
            row(out, i)[0] = load_first(<const real*>values, out.columns)
        return
    if 0 < row_step < step:
        gather_by_columns(data, row_step, step, picked, out)
        return

    if has_short_rows(source):  # pick_rows has asked for them
        ahead = 0
    for i in range(-ahead, out.rows):
        if ahead and i + ahead < out.rows:  # shuffled rows are far apart, so ask for them early
            values = data + row_number(picked, i + ahead) * row_step
            for j in range(lines):
                prefetch_for_later(<const char*>values + j * CACHE_LINE)
            prefetch_for_later(values + (out.columns - 1) * step)  # which may be on the next page
        if i < 0:
            continue
        values, target = data + row_number(picked, i) * row_step, cell(out, i, 0)
        row(out, i)[vectors(out) - 1] = splat(0)
        if as_it_is:
            copy_run(target, <const real*>values, out.columns)
        elif step == 1:
            for j in range(out.columns):
                target[j] = <real>values[j]
        else:
            for j in range(out.columns):
                target[j] = <real>values[j * step]


cdef inline void prefetch_item(const Source* source, Py_ssize_t i) noexcept nogil:
    if 0 <= i < source.rows:
        prefetch_for_later(source.data + i * source.row_stride)


cdef void prefetch_sparse_rows(const Source* sources, Matrix picked) noexcept nogil:
    """First where each row starts, and then its first entries."""
    cdef Py_ssize_t i, first
    for i in range(picked.rows):
        prefetch_item(&sources[SPARSE_STARTS], row_number(picked, i))
    for i in range(picked.rows):
        first = integer_at(&sources[SPARSE_STARTS], row_number(picked, i))
        prefetch_item(&sources[SPARSE_COLUMNS], first)
        prefetch_item(&sources[INPUTS], first)


cdef inline Span entries_of(Py_ssize_t number, const Source* sources) noexcept nogil:
    """The indices were checked, but they are the caller's and may have changed since."""
    cdef Py_ssize_t count = min(sources[INPUTS].rows, sources[SPARSE_COLUMNS].rows)
    return Span(max(0, integer_at(&sources[SPARSE_STARTS], number)),
                min(count, integer_at(&sources[SPARSE_STARTS], number + 1)))


cdef void gather_sparse(const stored* data, const Source* sources, Matrix picked, Matrix out,
                        Py_ssize_t first_column) noexcept nogil:
    cdef Py_ssize_t i, entry, column
    cdef Span entries
    prefetch_sparse_rows(sources, picked)
    clear(out)
    for i in range(out.rows):
        entries = entries_of(row_number(picked, i), sources)
        for entry in range(entries.first, entries.end):
            column = integer_at(&sources[SPARSE_COLUMNS], entry) - first_column
            if 0 <= column < out.columns:
                cell(out, i, column)[0] += <real>data[entry]


cdef inline void gather_as(const stored* data, int place, Matrix picked, Matrix out,
                           const Context* at) noexcept nogil:
    cdef const Source* source = &at.sources[place]
    if is_sparse(place, at):
        gather_sparse(data, at.sources, picked, out, at.first_column)
    else:
        data = <const stored*>(<const char*>data + at.first_column * source.column_stride)
        gather_dense(data, source, picked, out)


cdef void gather(In picked, Out out, int place, const Context* at) noexcept nogil:
    cdef const char* data = at.sources[place].data
    cdef int kind = at.sources[place].kind
    if kind == FLOAT32:
        gather_as(<const float*>data, place, picked, out, at)
    elif kind == FLOAT64:
        gather_as(<const double*>data, place, picked, out, at)
    elif kind == INT8:
        gather_as(<const int8_t*>data, place, picked, out, at)
    elif kind == INT16:
        gather_as(<const int16_t*>data, place, picked, out, at)
    elif kind == INT32:
        gather_as(<const int32_t*>data, place, picked, out, at)
    elif kind == INT64:
        gather_as(<const int64_t*>data, place, picked, out, at)
    elif kind == UINT8:
        gather_as(<const uint8_t*>data, place, picked, out, at)
    elif kind == UINT16:
        gather_as(<const uint16_t*>data, place, picked, out, at)
    else:
        gather_as(<const uint32_t*>data, place, picked, out, at)


cdef void count_rows(Out count, const Context* at) noexcept nogil:
    row(count, 0)[0] = in_first_lane(at.step.rows)


cdef void check_finite(In X, real scale, const Context* at) noexcept nogil:
    """Makes the step's loss NaN if scale X holds NaN or infinity: only then is 0 x not zero."""
    cdef Py_ssize_t i, j
    cdef vec in_row, total = splat(0)
    for i in range(X.rows):
        in_row = splat(0)
        for j in range(vectors(X)):
            in_row = in_row + (row(X, i)[j] * scale) * 0
        total = total + in_row
    if lane_sum(total) != 0:
        at.step.loss = lane_sum(total)


cdef void scatter(In X, Py_ssize_t rows_per_sample, const Context* at) noexcept nogil:
    """Copies X into the contiguous array of outputs, which starts at this step's first sample."""
    cdef real* target = <real*>at.sources[OUTPUTS].data
    cdef Py_ssize_t i, first = at.first_sample * rows_per_sample
    for i in range(X.rows):
        copy_run(target + (first + i) * X.columns, cell(X, i, 0), X.columns)
