# Cores differ in speed: by design, or because another program shares one. A team times its members
# and gives the faster ones more of the next run. Results do not depend on who computes what.

cdef enum:
    MOST_BALANCED = 64  # a larger team shares evenly
    UNITS_TO_JUDGE_BY = 4  # a smaller share is mostly overhead

cdef struct Balance:
    Py_ssize_t threads  # 0 before the first run
    double speeds[MOST_BALANCED]  # 1 is average
    double seconds[MOST_BALANCED]  # that each would have needed for the last run's stages, alone


cdef inline Py_ssize_t start_of_share(const Balance* balance, Py_ssize_t thread, Py_ssize_t threads,
                                      Py_ssize_t extent, Py_ssize_t unit) noexcept nogil:
    cdef Py_ssize_t other
    cdef double before = 0
    if thread == threads:
        return extent
    for other in range(thread):
        before += balance.speeds[other] if balance.threads == threads else 1
    return min(<Py_ssize_t>(before / threads * extent / unit + 0.5) * unit, extent)


cdef void rebalance(Balance* balance, Py_ssize_t threads) noexcept nogil:
    """Moves halfway to the speeds just seen. One stall must not cost a thread its whole share."""
    cdef Py_ssize_t t
    cdef double seen, mean = 0, total = 0
    if threads > MOST_BALANCED:
        return
    for t in range(threads):
        if not balance.seconds[t] > 0:
            return
        mean += 1 / balance.seconds[t] / threads
    for t in range(threads):
        seen = min(max(1 / balance.seconds[t] / mean, 0.6), 1.6)
        balance.speeds[t] = seen + (balance.speeds[t] if balance.threads == threads else 1)
        total += balance.speeds[t]
    for t in range(threads):
        balance.speeds[t] *= threads / total
    balance.threads = threads
