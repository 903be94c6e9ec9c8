# Kernels on bundles of samples. src_c/bundles.h describes the layout and holds its products.
#
# A batch seldom fills its last bundle. The empty lanes may hold anything, even NaN, so whatever
# sums over samples clears them first.

cdef extern from "bundles.h" nogil:
    enum: BUNDLE, BUNDLE_VECTORS, RUN
    void copy_into_bundle(const char* data, Py_ssize_t row_bytes, const int64_t* numbers,
                          Matrix bundle)
    Py_ssize_t units_in(Matrix bundles)
    void multiply_bundles(Matrix A, Matrix Wt, const real* bias, Matrix Z, bint then_relu)
    void multiply_bundles_back(Matrix dZ, Matrix Wt, Matrix gate, Matrix dA)
    void sum_over_bundles(Matrix A, Matrix dZ, Matrix dWt, vec* db, bint adding, vec* scratch)


cdef inline Matrix one_bundle(Matrix bundles, Py_ssize_t i) noexcept nogil:
    """With a row for each unit and a column for each sample."""
    return Matrix(cell(bundles, i, 0), units_in(bundles), BUNDLE, BUNDLE)


cdef inline void clear_empty_lanes(Matrix bundle, Py_ssize_t i, const Context* at) noexcept nogil:
    """For the block's bundle number i, as `one_bundle` gives it."""
    cdef Py_ssize_t lane, unit
    for lane in range(at.samples - at.first_sample - i * BUNDLE, BUNDLE):
        for unit in range(bundle.rows):
            cell(bundle, unit, lane)[0] = 0


cdef void bundled_forward(In A, In W, In b, Out Z, bint then_relu) noexcept nogil:
    multiply_bundles(A, W, b.data, Z, then_relu)


cdef void bundled_input_gradient(In dZ, In W, In gate, Out dA) noexcept nogil:
    multiply_bundles_back(dZ, W, gate, dA)


cdef void bundled_parameter_gradients(In dZ, In A, Out dW, Out db,
                                      const Context* at) noexcept nogil:
    cdef Py_ssize_t last = A.rows - 1
    clear_empty_lanes(one_bundle(A, last), last, at)
    clear_empty_lanes(one_bundle(dZ, last), last, at)
    sum_over_bundles(A, dZ, dW, <vec*>db.data, at.adding, <vec*>at.scratch)


cdef void gather_bundles(In picked, Out bundles, int place, const Context* at) noexcept nogil:
    cdef Py_ssize_t i, units = units_in(bundles)
    cdef const Source* source = &at.sources[place]
    cdef bint directly = units >= RUN and holds_reals(source) and not is_sparse(place, at)
    cdef Matrix some, rows
    if units == 1 and not is_sparse(place, at):  # such bundles are simply values side by side
        gather(picked, Matrix(bundles.data, picked.rows, 1, 1), place, at)
        return
    for i in range(bundles.rows):
        some = row_block(picked, i * BUNDLE, min(<Py_ssize_t>BUNDLE, picked.rows - i * BUNDLE))
        if directly and some.rows == BUNDLE:
            copy_into_bundle(source.data, source.row_stride, <const int64_t*>some.data,
                             one_bundle(bundles, i))
        else:
            rows = Matrix(at.scratch, some.rows, units, pieces_of(units, LANES) * LANES)
            gather(some, rows, place, at)
            transpose(rows.data, rows.stride, rows.rows, units, cell(bundles, i, 0), BUNDLE)
