# What Python sees of this module. _native.pyi describes each name.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

cdef extern from "cpu.h":
    bint cpu_has_avx2()
    bint cpu_has_avx512()

VECTOR_LANES = LANES
OPENMP = bool(HAS_OPENMP)


def cpu_features():
    return {"avx2": cpu_has_avx2(), "avx512": cpu_has_avx512()}


def openmp_limits():
    return omp_get_max_threads(), omp_get_num_procs()


cpdef Py_ssize_t scratch_bytes(Py_ssize_t widest, Py_ssize_t outputs):
    cdef Py_ssize_t reals = max(<Py_ssize_t>PRODUCT_SCRATCH + PATCH_SCRATCH, 3 * (widest + LANES),
                                (2 * outputs + 3) * LOSS_ROWS)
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
    cdef object memory
    cdef readonly int threads

    def __init__(self, bytes stages, bytes calls, workspace, int threads, memory):
        self.stages, self.calls, self.memory = stages, calls, (workspace, memory)
        self.threads = threads
        self.job.calls = <const Call*><const char*>calls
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
            for i in range(count):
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


cdef int describe(array, char split, Py_ssize_t samples, Operand* operand) except -1:
    cdef Py_buffer view
    memset(operand, 0, sizeof(Operand))
    if array is None:
        return 0
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    operand.address, operand.item_bytes = <size_t>view.buf, view.itemsize
    operand.rows = view.shape[0] if view.ndim == 2 else 1
    operand.columns = view.shape[view.ndim - 1]
    operand.stride = view.strides[0] // view.itemsize if view.ndim == 2 else 0
    operand.split = ROWS if split in b"rR" else COLUMNS if split in b"cC" else WHOLE
    if operand.split == ROWS and samples:
        operand.rows_per_sample = operand.rows // samples
    PyBuffer_Release(&view)
    return 0


def run_kernel(int kernel, bytes splits, Py_ssize_t samples, int threads, tuple arrays,
               tuple numbers=(), tuple step_values=()):
    cdef Call call
    cdef Stage stage = Stage(0, 1, 0, 1, 1 << 40, 0, 0)
    cdef Step step
    cdef Job job
    cdef Py_ssize_t i, widest = 0
    cdef char* workspace
    memset(&step, 0, sizeof(Step))
    call.kernel, call.operand_count, call.sums = kernel, len(arrays), False
    for i in range(len(arrays)):
        describe(arrays[i], splits[i], samples, &call.operands[i])
        widest = max(widest, call.operands[i].columns)
        if call.operands[i].split == COLUMNS:
            stage.extent, stage.unit = call.operands[i].columns, CACHE_LINE // sizeof(real)
    for i in range(len(numbers)):
        call.numbers[i] = numbers[i]
    for i in range(len(step_values)):
        (<double*>&step)[i] = step_values[i]
    if samples:
        step.rows = samples

    job.stages, job.calls, job.steps, job.sources = &stage, &call, &step, NULL
    job.stage_count = job.step_count = 1
    job.workspace_bytes = scratch_bytes(widest, widest if kernel == K_LOSS else 0)
    workspace = <char*>PyMem_RawMalloc(threads * job.workspace_bytes + CACHE_LINE)
    if not workspace:
        raise MemoryError(f"a kernel needs {threads * job.workspace_bytes} bytes of scratch memory")
    job.workspace = workspace + CACHE_LINE - <size_t>workspace % CACHE_LINE
    with nogil:
        replay(&job, threads)
    PyMem_RawFree(workspace)
