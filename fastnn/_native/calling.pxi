# A plan whose matrices are a caller's arrays, which is how `fastnn.kernels` runs. Each call has
# memory of its own, so any number of threads may make one at once.

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

cdef enum:
    MOST_ARGUMENTS = 8

cdef struct Argument:  # as a matrix; strides are in items
    Py_buffer view
    char* data
    Py_ssize_t rows, columns, stride, copy_bytes


cdef void describe(Argument* argument) noexcept:
    """Rows that are not contiguous whole vectors need a padded copy."""
    cdef const Py_buffer* view = &argument.view
    cdef Py_ssize_t size = view.itemsize, last = view.ndim - 1
    cdef Py_ssize_t rows = view.shape[0] if last else 1, columns = view.shape[last]
    cdef Py_ssize_t row_bytes = view.strides[0] if rows > 1 else columns * size
    argument.data, argument.rows, argument.columns = <char*>view.buf, rows, columns
    if (columns % LANES == 0 and view.strides[last] == size and row_bytes >= columns * size
            and (<size_t>view.buf | row_bytes) % size == 0):
        argument.stride, argument.copy_bytes = row_bytes // size, 0
    else:
        argument.stride = pieces_of(columns, LANES) * LANES
        argument.copy_bytes = pieces_of(rows * argument.stride * size, CACHE_LINE) * CACHE_LINE


cdef void move_copy(const Argument* argument, bint back) noexcept nogil:
    """Fills the padded copy from an array of any layout, or writes it back."""
    cdef Py_ssize_t i, j, size = argument.view.itemsize
    cdef Py_ssize_t step = argument.view.strides[argument.view.ndim - 1]
    cdef char* line
    cdef char* copy
    for i in range(argument.rows):
        line = <char*>argument.view.buf + i * argument.view.strides[0]
        copy = argument.data + i * argument.stride * size
        if not back:
            memset(copy + (argument.stride - LANES) * size, 0, LANES * size)
        if step == size:
            move_bytes(line, copy, argument.columns * size, back)
        elif size == sizeof(real):
            for j in range(argument.columns):
                move_bytes(line + j * step, copy + j * sizeof(real), sizeof(real), back)
        else:
            for j in range(argument.columns):
                move_bytes(line + j * step, copy + j, 1, back)


cdef inline void move_bytes(void* array, void* copy, size_t count, bint back) noexcept nogil:
    memcpy(array if back else copy, copy if back else array, count)


cdef void point_at(Call* calls, Py_ssize_t count, const Argument* arguments) noexcept nogil:
    cdef Py_ssize_t c, i
    cdef Operand* operand
    for c in range(count):
        for i in range(calls[c].operand_count):
            operand = &calls[c].operands[i]
            if operand.home >= ARGUMENT:
                operand.address = <size_t>arguments[operand.home - ARGUMENT].data
                operand.stride = arguments[operand.home - ARGUMENT].stride


cdef class Function:
    cdef bytearray stages, calls
    cdef Py_ssize_t shared_bytes, own_bytes, samples
    cdef bytes reads, writes

    def __init__(self, list stages, list calls, Py_ssize_t shared_bytes, Py_ssize_t own_bytes,
                 Py_ssize_t samples, bytes reads, bytes writes):
        if len(reads) > MOST_ARGUMENTS:
            raise ValueError("a function has more arrays than a call holds")
        self.stages, self.calls = encoded_stages(stages), encoded_calls(calls)
        self.shared_bytes, self.own_bytes, self.samples = shared_bytes, own_bytes, samples
        self.reads, self.writes = reads, writes

    def run(self, list arrays, tuple step_values, int threads):
        cdef Argument arguments[MOST_ARGUMENTS]
        cdef Step step
        cdef Job job
        cdef Py_ssize_t i, viewed = 0, call_bytes = len(self.calls)
        cdef Py_ssize_t needed = self.shared_bytes + abs(threads) * self.own_bytes + call_bytes
        cdef const char* reads = self.reads
        cdef const char* writes = self.writes
        cdef char* memory = NULL
        cdef char* spare
        memset(&step, 0, sizeof(Step))
        for i in range(len(step_values)):
            (<double*>&step)[i] = step_values[i]
        step.rows = self.samples
        job.stages, job.stage_count = <Stage*><char*>self.stages, len(self.stages) // sizeof(Stage)
        job.steps, job.step_count, job.workspace_bytes = &step, 1, self.own_bytes
        job.sources, job.remembered, job.seconds = NULL, NULL, NULL
        try:
            for array in arrays:
                PyObject_GetBuffer(array, &arguments[viewed].view, PyBUF_STRIDES)
                describe(&arguments[viewed])
                needed += arguments[viewed].copy_bytes
                viewed += 1
            memory = <char*>PyMem_Malloc(needed + CACHE_LINE)
            if not memory:
                raise MemoryError(f"a kernel needs {needed} bytes of scratch memory")
            spare = memory + CACHE_LINE - <size_t>memory % CACHE_LINE
            job.calls = <Call*>memcpy(spare + needed - call_bytes, <char*>self.calls, call_bytes)
            with nogil:
                settle_in(<Call*>job.calls, call_bytes // sizeof(Call), spare)
                job.workspace = spare + self.shared_bytes
                spare = job.workspace + abs(threads) * self.own_bytes
                for i in range(viewed):
                    if arguments[i].copy_bytes:
                        arguments[i].data, spare = spare, spare + arguments[i].copy_bytes
                        if reads[i]:
                            move_copy(&arguments[i], False)
                point_at(<Call*>job.calls, call_bytes // sizeof(Call), arguments)
                replay(&job, threads)
                for i in range(viewed):
                    if arguments[i].copy_bytes and writes[i]:
                        move_copy(&arguments[i], True)
        finally:
            PyMem_Free(memory)
            for i in range(viewed):
                PyBuffer_Release(&arguments[i].view)
        return step.loss
