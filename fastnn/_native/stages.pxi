# A planned step, and how a thread runs its part of one stage.
#
# A step is a list of stages, and a stage is a list of calls that are all split the same way: by
# samples, or along one other dimension. A thread takes its share of that dimension and carries one
# block at a time through all the stage's calls, so that the block stays in its cache. The structs
# here are filled, by name, from _compiler/encoding.py.

cdef enum:
    MOST_OPERANDS = 8
    MOST_NUMBERS = 10
    PANEL_GAP = 40  # rows after a panel, where a core's prefetcher may run on without harm

cdef enum:  # how an operand follows the split
    WHOLE    # not at all
    ROWS     # the block's rows
    COLUMNS  # the block's columns
    PARTIAL  # each task has a copy of its own to sum into
    PANELS   # the block's columns, which only this thread ever needs: stored apart from the others
    BUNDLES  # as ROWS, for a bundled matrix

cdef enum:  # what an operand's address counts from
    ANYWHERE  # it is absolute
    ARENA     # the memory that all threads share
    LOCAL     # a thread's own memory, where it reuses one block's worth
    ARGUMENT  # and beyond: one of the arrays given to a `Function`

CODES = dict(whole=WHOLE, rows=ROWS, columns=COLUMNS, partial=PARTIAL, panels=PANELS,
             bundles=BUNDLES, anywhere=ANYWHERE, arena=ARENA, local=LOCAL, argument=ARGUMENT)

cdef struct Operand:
    int64_t home, address, rows, columns, stride, split
    int64_t rows_per_sample  # 0 unless the number of rows follows the batch
    int64_t item_bytes
    int64_t most_rows        # in the largest batch

cdef struct Call:
    int64_t kernel, operand_count, sums
    Operand operands[MOST_OPERANDS]
    Number numbers[MOST_NUMBERS]

cdef struct Stage:
    int64_t first_call, end_call
    int64_t extent  # the length of the split dimension, or 0 for the batch
    int64_t unit    # tasks start at multiples of this
    int64_t block
    int64_t tasks   # fixed where partial sums make the split show in the bits; 0 for one a thread
    int64_t most_threads
    int64_t by_samples_too  # a task may be cut by samples
    int64_t barrier


cdef inline Matrix panel(real* data, Py_ssize_t first, Py_ssize_t count, Py_ssize_t rows,
                         Py_ssize_t most_rows) noexcept nogil:
    """As in _compiler/memory.py, long rows take an odd number of lines: 9 for 8 at most."""
    cdef Py_ssize_t lines = pieces_of(count, LINE)
    cdef Py_ssize_t start = first + first // (8 * LINE) * LINE
    return Matrix(data + start * (most_rows + PANEL_GAP), rows, count,
                  (lines | 1) * LINE if lines >= 8 else pieces_of(count, LANES) * LANES)


cdef inline Matrix block_of(const Operand* operand, Py_ssize_t first, Py_ssize_t count,
                            Py_ssize_t task, const Context* at) noexcept nogil:
    cdef char* data = <char*>operand.address
    cdef Py_ssize_t rows = operand.rows, columns = operand.columns, scale = operand.rows_per_sample
    if operand.home == LOCAL:
        data, first, task = <char*>at.scratch + operand.address, 0, 0
    if operand.split == ROWS:
        scale = max(scale, 1)
        data, rows = data + first * scale * operand.stride * operand.item_bytes, count * scale
    elif operand.split == BUNDLES:
        data += first // BUNDLE * operand.stride * sizeof(real)
        rows = pieces_of(count, BUNDLE)
    else:
        if scale:
            rows = scale * at.samples
        if operand.split == COLUMNS:
            data, columns = data + first * operand.item_bytes, count
        elif operand.split == PARTIAL:
            data += task * operand.most_rows * operand.stride * sizeof(real)
        elif operand.split == PANELS:
            return panel(<real*>data, first, count, rows, operand.most_rows)
        data += at.samples_before * scale * operand.stride * sizeof(real)
    return Matrix(<real*>data, rows, columns, operand.stride)


cdef inline void run_block(const Call* calls, const Stage* stage, Py_ssize_t first,
                           Py_ssize_t count, Py_ssize_t task, bint adding, Matrix* remembered,
                           Context* at) noexcept nogil:
    """A tiny network would feel finding its blocks in every step, so they can be `remembered`."""
    cdef Matrix found[MOST_OPERANDS]
    cdef Matrix* matrices
    cdef Py_ssize_t c, i
    at.by_samples = stage.extent == 0
    at.first_sample = first if at.by_samples else 0
    at.first_column = 0 if at.by_samples else first
    for c in range(stage.first_call, stage.end_call):
        matrices = remembered + c * MOST_OPERANDS if remembered else found
        for i in range(0 if remembered and at.same_batch_size else calls[c].operand_count):
            matrices[i] = block_of(&calls[c].operands[i], first, count, task, at)
        at.adding = adding and calls[c].sums
        if at.seconds:
            at.seconds[c] -= seconds_now()
        dispatch(calls[c].kernel, matrices, calls[c].numbers, at)
        if at.seconds:
            at.seconds[c] += seconds_now()


cdef void run_span(const Call* calls, const Stage* stage, Py_ssize_t begin, Py_ssize_t end,
                   Py_ssize_t task, Context* at) noexcept nogil:
    cdef Py_ssize_t c, i, first = begin, block = end - begin
    cdef Py_ssize_t unit = max(stage.unit, 32 if stage.block >= 96 else 1)
    if block > stage.block:  # equal blocks; long ones in 32s, which suits tiles and cache lines
        block = min(stage.block, even_share(block, stage.block, unit))
    while first < end:
        run_block(calls, stage, first, min(block, end - first), task, first > begin, NULL, at)
        first += block

    if begin == end and stage.tasks:  # no rows in a short batch: the partial sums are zero
        for c in range(stage.first_call, stage.end_call):
            for i in range(calls[c].operand_count):
                if calls[c].operands[i].split == PARTIAL:
                    clear(block_of(&calls[c].operands[i], 0, 0, task, at))


cdef inline Py_ssize_t extent_of(const Stage* stage, const Context* at) noexcept nogil:
    return stage.extent or at.samples
