# What Python sees of this module. _native.pyi describes each name.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.string cimport memcpy

cdef extern from "cpu.h":
    bint cpu_has_avx2()
    bint cpu_has_avx512()

VECTOR_LANES = LANES
BUNDLE_SAMPLES = BUNDLE
OPENMP = bool(HAS_OPENMP)


def cpu_features():
    return {"avx2": cpu_has_avx2(), "avx512": cpu_has_avx512()}


def openmp_limits():
    return omp_get_max_threads(), omp_get_num_procs()


cpdef Py_ssize_t scratch_bytes(Py_ssize_t widest, Py_ssize_t outputs, bint convolves):
    cdef Py_ssize_t reals = max(<Py_ssize_t>PRODUCT_SCRATCH + (PATCH_SCRATCH if convolves else 0),
                                <Py_ssize_t>(sizeof(Column) // sizeof(vec)) * (widest + LANES),
                                (2 * outputs + 3) * BUNDLE)
    return (reals * sizeof(real) // CACHE_LINE + 1) * CACHE_LINE


def address_of(array):
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    address = <size_t>view.buf
    PyBuffer_Release(&view)
    return address


cdef int kind_of(const Py_buffer* view) except -1:
    cdef char code = view.format[0]
    if code == b"f" or code == b"d":
        return FLOAT32 if code == b"f" else FLOAT64
    if code in b"bhilq":
        return {1: INT8, 2: INT16, 4: INT32, 8: INT64}[view.itemsize]
    if code in b"?BHIL" and view.itemsize < 8:
        return {1: UINT8, 2: UINT16, 4: UINT32}[view.itemsize]
    raise TypeError("the kernels cannot read this kind of array")


cdef class Plan:
    cdef Job job
    cdef Source sources[SOURCES]
    cdef Py_buffer views[SOURCES]  # holding a view keeps the array's memory in place
    cdef bytes stages, calls
    cdef bytearray remembered
    cdef object memory
    cdef readonly int threads

    def __init__(self, bytes stages, bytes calls, workspace, int threads, memory,
                 Py_ssize_t first_sending_stage):
        self.stages, self.calls, self.memory = stages, calls, (workspace, memory)
        self.threads = threads
        if first_sending_stage:
            self.job.sending_stages = <const Stage*><const char*>stages + first_sending_stage
        self.job.calls = <const Call*><const char*>calls
        self.remembered = bytearray(len(calls) // sizeof(Call) * MOST_OPERANDS * sizeof(Matrix))
        self.job.remembered = <Matrix*><char*>self.remembered
        self.job.sources = self.sources
        self.job.workspace = <char*><size_t>address_of(workspace)
        self.job.workspace_bytes = workspace.nbytes // threads

    def __dealloc__(self):
        self.release_all()

    cdef void release(self, int place) noexcept:
        if self.sources[place].data:
            PyBuffer_Release(&self.views[place])
            self.sources[place].data = NULL

    cdef void release_all(self) noexcept:
        cdef int place
        for place in range(SOURCES):
            self.release(place)

    def unbind(self):
        self.release_all()

    cpdef bind(self, int place, array):
        cdef Py_buffer* view = &self.views[place]
        self.release(place)
        PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)
        self.sources[place] = Source(<char*>view.buf, view.shape[0], 1, view.strides[0], 0, 0)
        if view.ndim > 1:
            self.sources[place].columns = view.shape[1]
            self.sources[place].column_stride = view.strides[1]
        self.sources[place].kind = kind_of(view)

    cdef void play(self, Step* steps, Py_ssize_t count, Py_ssize_t first_stage,
                   Py_ssize_t end_stage, int threads) noexcept:
        self.job.steps, self.job.step_count = steps, count
        self.job.stages = <const Stage*><const char*>self.stages + first_stage
        self.job.stage_count = end_stage - first_stage
        with nogil:
            replay(&self.job, min(threads, self.threads))

    def run(self, table, Py_ssize_t first_stage, Py_ssize_t end_stage, int threads, bint last):
        cdef Step* steps = <Step*><size_t>address_of(table)
        cdef Py_ssize_t i, count = len(table)
        self.play(steps, count, first_stage, end_stage, threads)
        if last:
            for i in range(self.job.steps_done):
                steps[i].done = 1

    def predict(self, X, out, int threads):
        cdef Step step
        memset(&step, 0, sizeof(Step))
        try:
            self.bind(INPUTS, X)
            self.bind(OUTPUTS, out)
            step.rows = self.sources[INPUTS].rows
            self.play(&step, 1, 0, len(self.stages) // sizeof(Stage), threads)
        finally:
            self.release_all()
        return step.loss == 0


cdef Py_ssize_t describe(const Py_buffer* view, Operand* operand, bint in_vectors) noexcept:
    """Returns the bytes that a padded copy needs, or 0 if the kernels can use the array itself."""
    cdef Py_ssize_t size = view.itemsize, last = view.ndim - 1
    cdef Py_ssize_t rows = view.shape[0] if last else 1, columns = view.shape[last]
    cdef Py_ssize_t row_bytes = view.strides[0] if rows > 1 else columns * size
    operand.address, operand.item_bytes = <size_t>view.buf, size
    operand.rows, operand.columns = rows, columns
    if size == 1:  # a mask, which is contiguous and needs no padding
        operand.stride = columns
        return 0
    if (not (in_vectors and columns % LANES) and view.strides[last] == size
            and row_bytes >= columns * size and (operand.address | row_bytes) % sizeof(real) == 0):
        operand.stride = row_bytes // sizeof(real)
        return 0
    operand.stride = pieces_of(columns, LANES) * LANES
    return pieces_of(rows * operand.stride * size, CACHE_LINE) * CACHE_LINE


cdef void move_copy(const Py_buffer* view, real* copy, Py_ssize_t stride, bint back) noexcept nogil:
    """Fills the padded copy from an array of any layout, or writes it back."""
    cdef Py_ssize_t i, j, last = view.ndim - 1, columns = view.shape[last]
    cdef Py_ssize_t step = view.strides[last]
    cdef char* line
    for i in range(view.shape[0] if last else 1):
        line = <char*>view.buf + i * view.strides[0]
        if not back:
            (<vec*>(copy + stride - LANES))[0] = splat(0)
        if step != sizeof(real):
            for j in range(columns):
                move_bytes(line + j * step, copy + j, sizeof(real), back)
        else:
            move_bytes(line, copy, columns * sizeof(real), back)
        copy += stride


cdef inline void move_bytes(void* array, void* copy, size_t count, bint back) noexcept nogil:
    memcpy(array if back else copy, copy if back else array, count)


def run_kernel(int kernel, bytes splits, Py_ssize_t samples, int threads, tuple arrays,
               tuple numbers, tuple step_values, Py_ssize_t tasks):
    cdef Call call
    cdef Stage stage
    cdef Step step
    cdef Job job
    cdef Py_buffer views[MOST_OPERANDS]
    cdef Py_ssize_t copy_bytes[MOST_OPERANDS]
    cdef Py_ssize_t i, count = len(arrays), widest = 0, needed = CACHE_LINE
    cdef const char* letters = splits
    cdef Operand* operand
    cdef char* memory = NULL
    cdef char* spare
    cdef bint in_vectors = kernel != K_DRAW_AND_APPLY_MASK  # which goes element by element
    memset(&call, 0, sizeof(Call))
    memset(&stage, 0, sizeof(Stage))
    memset(&step, 0, sizeof(Step))
    memset(&job, 0, sizeof(Job))
    memset(views, 0, sizeof(views))
    memset(copy_bytes, 0, sizeof(copy_bytes))
    call.kernel, call.operand_count = kernel, count
    stage.end_call, stage.unit, stage.block, stage.tasks = 1, 1, 1 << 40, tasks
    stage.most_threads = threads
    for i in range(len(numbers)):
        call.numbers[i] = numbers[i]
    for i in range(len(step_values)):
        (<double*>&step)[i] = step_values[i]
    step.rows = samples
    job.stages, job.calls, job.steps = &stage, &call, &step
    job.stage_count = job.step_count = 1

    try:
        for i in range(count):
            if arrays[i] is None:
                continue
            operand = &call.operands[i]
            PyObject_GetBuffer(arrays[i], &views[i], PyBUF_STRIDES)
            copy_bytes[i] = describe(&views[i], operand, in_vectors)
            needed += copy_bytes[i]
            widest = max(widest, operand.columns)
            if letters[i] in b"rRU":
                operand.split = ROWS
                operand.rows_per_sample = operand.rows // samples if samples else 0
            elif letters[i] in b"cC":
                operand.split = COLUMNS
                stage.extent, stage.unit = operand.columns, CACHE_LINE // sizeof(real)
            elif letters[i] == b"P":
                operand.split, operand.rows = PARTIAL, operand.rows // tasks
                operand.most_rows = operand.rows

        job.workspace_bytes = scratch_bytes(widest, widest if kernel == K_LOSS else 0,
                                            K_CONVOLUTION <= kernel <= K_CONVOLUTION_INPUT_GRADIENT)
        needed += threads * job.workspace_bytes
        memory = <char*>PyMem_RawMalloc(needed)
        if not memory:
            raise MemoryError(f"a kernel needs {needed} bytes of scratch memory")
        job.workspace = memory + CACHE_LINE - <size_t>memory % CACHE_LINE
        spare = job.workspace + threads * job.workspace_bytes
        with nogil:
            for i in range(count):
                if copy_bytes[i]:
                    call.operands[i].address = <size_t>spare
                    if letters[i] not in b"RCP":
                        move_copy(&views[i], <real*>spare, call.operands[i].stride, False)
                    spare += copy_bytes[i]
            replay(&job, threads)
            for i in range(count):
                if copy_bytes[i] and letters[i] in b"RCPU":
                    operand = &call.operands[i]
                    move_copy(&views[i], <real*><size_t>operand.address, operand.stride, True)
    finally:
        PyMem_RawFree(memory)
        for i in range(count):
            PyBuffer_Release(&views[i])
    return step.loss
