# Getting samples into bundles. src_c/bundles.h describes the layout and holds its products.

cdef extern from "bundles.h" nogil:
    enum: BUNDLE, BUNDLE_VECTORS
    Py_ssize_t units_in(Matrix bundles)
    void bundled_forward(Matrix A, Matrix Wt, const real* bias, Matrix Z, bint then_relu)
    void bundled_input_gradient(Matrix dZ, Matrix Wt, Matrix gate, Matrix dA)
    void bundled_parameter_gradients(Matrix A, Matrix dZ, Matrix dWt, vec* db, bint adding,
                                     vec* scratch)


cdef inline Matrix one_bundle(Matrix bundles, Py_ssize_t i) noexcept nogil:
    """With a row for each unit and a column for each sample."""
    return Matrix(cell(bundles, i, 0), units_in(bundles), BUNDLE, BUNDLE)


cdef void bundle_up(Matrix X, Matrix bundles) noexcept nogil:
    cdef Py_ssize_t i
    clear(row_block(bundles, bundles.rows - 1, 1))
    for i in range(bundles.rows):
        transpose(cell(X, i * BUNDLE, 0), X.stride, min(<Py_ssize_t>BUNDLE, X.rows - i * BUNDLE),
                  X.columns, cell(bundles, i, 0), BUNDLE)


cdef void gather_bundled_column(Matrix picked, Matrix bundles, int place,
                                const Context* at) noexcept nogil:
    """Bundles of one unit are simply its values side by side."""
    clear(row_block(bundles, bundles.rows - 1, 1))
    gather(picked, Matrix(bundles.data, picked.rows, 1, 1), place, at)
