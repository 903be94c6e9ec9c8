# The types that kernels share, and the small loops they are built from.

from libc.math cimport INFINITY, NAN, ceil, fabs, hypot, pow, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

cdef extern from "vector_math.h" nogil:
    # Cython only needs to know that these do arithmetic; C knows what they really are. Calling
    # vec the wider of the two makes `vec * real` a vec.
    ctypedef double real
    ctypedef long double vec
    enum: LANES, CACHE_LINE
    vec splat(real x)
    vec fused(vec a, vec b, vec c)
    vec where_less(vec a, vec b, vec yes, vec no)
    vec where_equal(vec a, vec b, vec yes, vec no)
    vec larger(vec a, vec b)
    vec lesser(vec a, vec b)
    vec with_sign(vec magnitude, vec x)
    vec first_lanes(vec x, Py_ssize_t count)
    vec first_lanes_or(vec x, Py_ssize_t count, vec rest)
    vec load_first(const real* source, Py_ssize_t count)
    vec load_flags(const uint8_t* flags)
    void store_flags(uint8_t* flags, vec x)
    vec in_first_lane(real x)
    real lane_sum(vec x)
    real sum_in_pairs(vec x)
    real lane_maximum(vec x)
    vec vabs(vec x)
    vec vsqrt(vec x)
    vec vexp(vec x)
    vec vexpm1(vec x)
    vec vlog(vec x)
    vec any_log(vec x)
    vec vlog1p(vec x)
    vec vfloor(vec x)
    vec vpow(vec x, vec y)
    vec vremainder(vec x, vec y)
    vec vsin(vec x, int quarters)
    vec vtanh(vec x)
    vec vlogistic(vec x)
    vec normal_cdf(vec x)
    void prefetch_for_later(const void* address)
    void prefetch_to_write(const void* address)

cdef extern from "hash.h" nogil:
    uint64_t hash64(uint64_t x)
    uint32_t hash32(uint32_t x)
    vec where_kept(uint32_t row_key, uint32_t first_column, int32_t threshold, vec yes)
    vec uniform_lanes(uint32_t row_key, uint32_t first_column)

cdef extern from "product.h" nogil:
    ctypedef struct Matrix:
        real* data
        Py_ssize_t rows, columns, stride
    ctypedef struct Product:
        Matrix A, B, C
        const real* bias
        int flags
        Matrix gate
        real scale
    enum: TRANSPOSE_A, TRANSPOSE_B, ADD_TO_C, THEN_RELU
    enum: PRODUCT_SCRATCH, GROUP_ROWS, ROWS_AHEAD, LINE, FEWEST_DOT_TERMS
    vec* row(Matrix M, Py_ssize_t i)
    void copy_run(real* target, const real* source, Py_ssize_t count)
    vec relu(vec z, vec _, vec _setting)
    vec gated(vec x, vec gate, vec scale)
    void multiply(const Product* p, real* scratch)
    void product(Matrix A, Matrix B, const real* bias, Matrix C, int flags, real* scratch)
    void dot_products(Matrix A, Matrix B, Matrix gate, real scale, Matrix C, real* scratch)
    void transpose(const real* source, Py_ssize_t source_stride, Py_ssize_t rows,
                   Py_ssize_t columns, real* target, Py_ssize_t target_stride)

cdef extern from "each.h" nogil:
    void each(vec (*formula)(vec, vec, vec) noexcept nogil, Matrix X, Matrix Y, real setting,
              Matrix out)
    void fold(vec (*add_term)(vec, vec, vec, vec) noexcept nogil, Matrix X, const vec* centres,
              vec* totals)
    void fold_two(vec (*add_term)(vec, vec, vec, vec) noexcept nogil, Matrix X, Matrix Y,
                  const vec* centres, vec* totals, vec* y_totals)
    ctypedef struct Column:
        vec centre, scale, shift, slope, least
    void each_by_column(vec (*formula)(vec, vec, Column) noexcept nogil, Matrix X, Matrix Y,
                        const Column* columns, Matrix out)

cdef extern from "team.h" nogil:
    double seconds_now()

ctypedef Matrix In
ctypedef Matrix Out
ctypedef Matrix InOut
cdef Matrix ABSENT = Matrix(NULL, 0, 0, 0)

cdef union Number:  # one of a kernel's settings
    double fraction
    int64_t whole

cdef struct Step:  # one row of the table of steps: what a step is told, then what it reports
    double start, rows, epoch, count, rate, moment_count, first_correction, second_correction
    double loss, penalty, gradient_length, done

cdef struct Source:  # one of the caller's arrays; strides are in bytes
    char* data
    Py_ssize_t rows, columns, row_stride, column_stride
    int kind

cdef struct Context:  # where a kernel's block lies in the whole
    Step* step
    const Source* sources
    real* scratch
    Py_ssize_t first_sample, first_column
    Py_ssize_t samples_before, samples  # the batch, or a part of it; see `run_part_of_task`
    bint by_samples  # how the stage is split
    bint same_batch_size  # as the step before
    bint adding  # an earlier block has already written to this task's partial sums
    double* seconds  # if not NULL, each call adds its time to its own entry


cdef inline real* cell(Matrix M, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return M.data + i * M.stride + j


cdef inline Py_ssize_t vectors(Matrix M) noexcept nogil:
    return <size_t>(M.columns + LANES - 1) // LANES


cdef inline Py_ssize_t pieces_of(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return (total + size - 1) // size


cdef inline Py_ssize_t even_share(Py_ssize_t total, Py_ssize_t most,
                                  Py_ssize_t unit) noexcept nogil:
    """The size, in whole units, of the fewest equal pieces that are no larger than `most`."""
    return pieces_of(pieces_of(total, pieces_of(total, most)), unit) * unit


cdef inline Matrix row_block(Matrix M, Py_ssize_t first, Py_ssize_t rows) noexcept nogil:
    return Matrix(cell(M, first, 0), rows, M.columns, M.stride)


cdef inline void claim_ahead(Matrix M, Py_ssize_t i) noexcept nogil:
    """Asks early for a later row that is to be written, as another core may still hold a copy."""
    cdef Py_ssize_t line
    if i + ROWS_AHEAD < M.rows and M.columns * sizeof(real) > 2 * CACHE_LINE:
        for line in range(pieces_of(M.columns * sizeof(real), CACHE_LINE)):
            prefetch_to_write(<char*>row(M, i + ROWS_AHEAD) + line * CACHE_LINE)


cdef inline vec constant(vec _x, vec _y, vec value) noexcept nogil:
    return value


cdef inline void clear(Matrix M) noexcept nogil:
    """`each` takes rows without gaps in one run, which matters when they are short."""
    each(constant, M, M, 0, M)


cdef inline void zero_padding(Matrix M, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t last = vectors(M) - 1
    row(M, i)[last] = first_lanes(row(M, i)[last], M.columns - last * LANES)


cdef inline void add_run(real* target, const real* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, whole = <size_t>count // LANES
    for j in range(whole):
        (<vec*>target)[j] += (<const vec*>source)[j]
    for j in range(whole * LANES, count):
        target[j] += source[j]


cdef inline const int64_t* integers(Matrix table) noexcept nogil:
    return <const int64_t*>table.data


cdef inline vec plus(vec x, vec y, vec _) noexcept nogil:
    return x + y


cdef inline vec times_setting(vec x, vec _, vec factor) noexcept nogil:
    return x * factor
