# Passes blocks between threads by way of memory, and finds out whether that is faster than leaving
# it to the caches. _engine/sending.py explains why it can be.

cdef extern from "team.h" nogil:
    void store_past_the_cache(void* target, const void* source, size_t size)
    void finish_stores()

cdef enum:
    LONGEST_WAIT = 63  # steps between two trials of the slower route

cdef struct Routes:
    bint sending_leads
    Py_ssize_t wait, waited  # steps
    Py_ssize_t most_rows
    double leaders_pace  # seconds a row, in its latest step


cdef inline Py_ssize_t in_whole_lines(Matrix M) noexcept nogil:
    """The length of a row with its last cache line filled: part of a line is slow to send."""
    return min(pieces_of(M.columns, LINE) * LINE, M.stride)


cdef void copy_lines(Matrix X, Matrix out) noexcept nogil:
    X.columns = out.columns = in_whole_lines(X)
    each(times_setting, X, X, 1, out)


cdef void send(Matrix outbox, Matrix out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(out.rows):
        store_past_the_cache(row(out, i), row(outbox, i), in_whole_lines(out) * sizeof(real))
    finish_stores()


cdef void fetch(Matrix X, Py_ssize_t copies, Py_ssize_t gap) noexcept nogil:
    """Asks for a block that was sent. Partial sums come in `copies` that lie `gap` reals apart."""
    cdef Py_ssize_t task, i, line
    for task in range(copies):
        for i in range(X.rows):
            for line in range(pieces_of(X.columns, LINE)):
                prefetch_for_later(cell(X, i, line * LINE) + task * gap)


cdef inline bint should_send(const Routes* routes) noexcept nogil:
    """The faster route so far. Threads may have moved since, so now and then the other."""
    return routes.sending_leads != (routes.waited > routes.wait)


cdef inline void note_pace(Routes* routes, double seconds, Py_ssize_t rows) noexcept nogil:
    """A trial is held against the step just before it. After a defeat, the wait doubles."""
    cdef double pace = seconds / rows
    routes.most_rows = max(routes.most_rows, rows)
    if rows < routes.most_rows - 1:  # a short last batch; a long one has one row more
        return
    if routes.waited <= routes.wait:
        routes.leaders_pace, routes.waited = pace, routes.waited + 1
    elif pace < routes.leaders_pace:
        routes.sending_leads, routes.wait, routes.waited = not routes.sending_leads, 0, 0
    else:
        routes.wait, routes.waited = min(2 * routes.wait + 1, <Py_ssize_t>LONGEST_WAIT), 0
