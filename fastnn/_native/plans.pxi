# What Python sees of this module: facts about the build, and plans. kernels.pyi describes them.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

cdef enum:
    MOST_VECTORS = 4  # weights, gradients and two moments
    MOST_LOOKS = 2  # training and validation rows

cdef Step any_step
cdef Window any_window
STEP_FIELDS, WINDOW_FIELDS = tuple(<dict>any_step), tuple(<dict>any_window)
SIZES = dict(lanes=LANES, bundle=BUNDLE, cache_line=CACHE_LINE, moments=MOMENTS,
             panel_gap=PANEL_GAP, dot_terms=FEWEST_DOT_TERMS)
OPENMP = bool(HAS_OPENMP)


def openmp_limits():
    return omp_get_max_threads(), omp_get_num_procs()


def scratch_bytes(Py_ssize_t widest, Py_ssize_t outputs, bint convolves):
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
    if code in b"fdg" and view.itemsize <= 8:  # Windows' and Apple's long double is a double
        return FLOAT32 if code == b"f" else FLOAT64
    if code in b"bhilq":
        return {1: INT8, 2: INT16, 4: INT32, 8: INT64}[view.itemsize]
    if code in b"?BHIL" and view.itemsize < 8:
        return {1: UINT8, 2: UINT16, 4: UINT32}[view.itemsize]
    raise TypeError("the kernels cannot read this kind of array")


cdef bytearray encoded_stages(list stages):
    cdef bytearray memory = bytearray(len(stages) * sizeof(Stage))
    for i, stage in enumerate(stages):
        (<Stage*><char*>memory)[i] = stage
    return memory


cdef bytearray encoded_calls(list calls):
    cdef bytearray memory = bytearray(len(calls) * sizeof(Call))
    cdef Call* call = <Call*><char*>memory
    cdef Py_ssize_t i
    for kernel, operands, numbers in calls:
        if len(operands) > MOST_OPERANDS or len(numbers) > MOST_NUMBERS:
            raise ValueError("a kernel has more operands or settings than a Call holds")
        call.kernel, call.operand_count = kernel, len(operands)
        for i, operand in enumerate(operands):
            if operand is not None:
                call.operands[i] = operand
                call.sums |= call.operands[i].split == PARTIAL
        for i, number in enumerate(numbers):
            if type(number) is float:
                call.numbers[i].fraction = number
            else:
                call.numbers[i].whole = <int64_t><uint64_t>number
        call += 1
    return memory


cdef void settle_in(Call* calls, Py_ssize_t count, char* arena) noexcept nogil:
    cdef Py_ssize_t c, i
    for c in range(count):
        for i in range(calls[c].operand_count):
            if calls[c].operands[i].home == ARENA:
                calls[c].operands[i].address += <size_t>arena


cdef class Plan:
    cdef Job job
    cdef Source sources[SOURCES]
    cdef Py_buffer views[SOURCES]  # holding a view keeps the array's memory in place
    cdef bytearray stages, calls, remembered
    cdef object kept_alive
    cdef int threads

    def __init__(self, list stages, list calls, arena, Py_ssize_t shared_bytes, int threads,
                 kept_alive):
        self.stages, self.calls = encoded_stages(stages), encoded_calls(calls)
        self.kept_alive, self.threads = (arena, kept_alive), threads
        self.remembered = bytearray(len(calls) * MOST_OPERANDS * sizeof(Matrix))
        settle_in(<Call*><char*>self.calls, len(calls), <char*><size_t>address_of(arena))
        self.job.calls = <const Call*><char*>self.calls
        self.job.remembered = <Matrix*><char*>self.remembered
        self.job.sources = self.sources
        self.job.workspace = <char*><size_t>address_of(arena) + shared_bytes
        self.job.workspace_bytes = (arena.nbytes - shared_bytes) // threads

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
        self.job.stages = <const Stage*><char*>self.stages + first_stage
        self.job.stage_count = end_stage - first_stage
        with nogil:
            replay(&self.job, max(-self.threads, min(threads, self.threads)))

    def run(self, table, Py_ssize_t first_stage, Py_ssize_t end_stage, int threads, bint last,
            seconds):
        cdef Step* steps = <Step*><size_t>address_of(table)
        cdef Py_ssize_t i
        self.job.seconds = NULL if seconds is None else <double*><size_t>address_of(seconds)
        self.play(steps, len(table), first_stage, end_stage, threads)
        self.job.seconds = NULL
        for i in range(self.job.steps_done if last else 0):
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

    def run_epochs(self, table, list vectors, copies, list looks):
        cdef Py_ssize_t epochs = len(copies), kept = len(vectors), looked = len(looks), epoch, i
        cdef Py_ssize_t size = vectors[0].nbytes
        cdef char* copy = <char*><size_t>address_of(copies)
        cdef char* originals[MOST_VECTORS]
        cdef Job* jobs[MOST_LOOKS]
        cdef Source* outputs[MOST_LOOKS]
        cdef Step predictions[MOST_LOOKS]
        cdef Plan plan
        if kept > MOST_VECTORS or looked > MOST_LOOKS or copies.nbytes != epochs * kept * size:
            raise ValueError("too many vectors or looks, or the wrong room for the copies")
        for i in range(kept):
            originals[i] = <char*><size_t>address_of(vectors[i])
        memset(predictions, 0, sizeof(predictions))
        self.aim(<Step*><size_t>address_of(table), len(table) // epochs)
        try:
            for i, (plan, X, out) in enumerate(looks):
                plan.bind(INPUTS, X)
                plan.bind(OUTPUTS, out)
                plan.aim(&predictions[i], 1)
                predictions[i].rows = plan.sources[OUTPUTS].rows = len(X)
                jobs[i], outputs[i] = &plan.job, &plan.sources[OUTPUTS]
            with nogil:
                for epoch in range(epochs):
                    replay(&self.job, 1)
                    self.job.steps += self.job.step_count
                    for i in range(kept):
                        memcpy(copy + (epoch * kept + i) * size, originals[i], size)
                    for i in range(looked):
                        replay(jobs[i], 1)
                        outputs[i].data += outputs[i].rows * outputs[i].row_stride
        finally:
            for plan, _, _ in looks:
                plan.release_all()
        for i in range(looked):
            if predictions[i].loss != 0:
                return False
        return True

    cdef void aim(self, Step* steps, Py_ssize_t count) noexcept:
        """The next replay takes these steps through all the stages."""
        self.job.steps, self.job.step_count = steps, count
        self.job.stages = <const Stage*><char*>self.stages
        self.job.stage_count = len(self.stages) // sizeof(Stage)
