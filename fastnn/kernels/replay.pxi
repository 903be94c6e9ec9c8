# Replays a planned step many times, inside one OpenMP region and without the GIL.
#
# A step is a list of stages, and a stage is a list of calls that are all split the same way: by
# samples, or along one other dimension. A thread takes its share of that dimension and carries one
# block at a time through all the stage's calls, so that the block stays in its cache. The structs
# here are filled by _engine/encoding.py.

from cython.parallel cimport parallel

cdef extern from "team.h" nogil:
    ctypedef struct Team:
        pass
    enum: HAS_OPENMP, FLUSH_SUBNORMALS, MOST_TASKS
    void team_reset(Team* team)
    bint claim_task(Team* team, int task, long long phase)
    void barrier_wait(Team* team, long long expected)
    uint64_t get_float_mode()
    void set_float_mode(uint64_t mode)
    void stop_after(Team* team, long long step)
    bint stops_after(Team* team, long long step)
    double omp_get_wtime()
    int omp_get_num_threads()
    int omp_get_thread_num()
    int omp_get_max_threads()
    int omp_get_num_procs()

cdef enum:
    MOST_OPERANDS = 8
    MOST_NUMBERS = 10

cdef enum:  # how an operand follows the split
    WHOLE    # not at all
    ROWS     # the block's rows
    COLUMNS  # the block's columns
    PARTIAL  # each task has a copy of its own to sum into
    LOCAL    # the block's rows, which no other stage needs: each thread reuses one block's worth
    PANELS   # the block's columns, which only this thread ever needs: stored apart from the others

cdef struct Operand:
    int64_t address, rows, columns, stride, split
    int64_t rows_per_sample  # 0 unless the number of rows follows the batch
    int64_t item_bytes
    int64_t most_rows        # in the largest batch

cdef struct Call:
    int64_t kernel, operand_count, sums
    Operand operands[MOST_OPERANDS]
    double numbers[MOST_NUMBERS]

cdef struct Stage:
    int64_t first_call, end_call
    int64_t extent  # the length of the split dimension, or 0 for the batch
    int64_t unit    # tasks start at multiples of this
    int64_t block
    int64_t tasks   # fixed where partial sums make the split show in the bits; 0 for one a thread
    int64_t most_threads
    int64_t by_samples_too  # a task may be cut by samples
    int64_t barrier

cdef struct Job:
    const Stage* stages
    const Call* calls
    Step* steps
    const Source* sources
    Py_ssize_t stage_count, step_count, steps_done
    char* workspace  # for each thread: scratch memory, then its LOCAL blocks
    Py_ssize_t workspace_bytes
    Py_ssize_t threads  # that OpenMP granted
    Team team
    Balance balance


cdef inline Matrix panel(real* data, Py_ssize_t first, Py_ssize_t count, Py_ssize_t rows,
                         Py_ssize_t most_rows) noexcept nogil:
    """As in _engine/memory.py, long rows take an odd number of lines: one more in eight at most."""
    cdef Py_ssize_t lines = pieces_of(count, LINE)
    cdef Py_ssize_t start = first + first // (8 * LINE) * LINE
    return Matrix(data + start * most_rows, rows, count,
                  (lines | 1) * LINE if lines >= 8 else pieces_of(count, LANES) * LANES)


cdef inline Matrix block_of(const Operand* operand, Py_ssize_t first, Py_ssize_t count,
                            Py_ssize_t task, const Context* at) noexcept nogil:
    cdef char* data = <char*>operand.address
    cdef Py_ssize_t rows = operand.rows, columns = operand.columns, scale = operand.rows_per_sample
    if operand.split == LOCAL:
        data, rows = <char*>at.scratch + operand.address, count * scale
    elif operand.split == ROWS:
        scale = max(scale, 1)
        data, rows = data + first * scale * operand.stride * operand.item_bytes, count * scale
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


cdef void run_span(const Job* job, const Stage* stage, Py_ssize_t begin, Py_ssize_t end,
                   Py_ssize_t task, Context* at) noexcept nogil:
    cdef Matrix matrices[MOST_OPERANDS]
    cdef const Call* call
    cdef Py_ssize_t c, i, count, first, block
    first, block = begin, end - begin
    if block > stage.block:  # equal blocks; long ones in 32s, which suits tiles and cache lines
        block = min(stage.block, even_share(block, stage.block, 32 if stage.block >= 96 else 1))
    while first < end:
        count = min(block, end - first)
        at.first_sample = 0 if stage.extent else first
        at.first_column = first if stage.extent else 0
        for c in range(stage.first_call, stage.end_call):
            call = &job.calls[c]
            for i in range(call.operand_count):
                matrices[i] = block_of(&call.operands[i], first, count, task, at)
            at.adding = call.sums and first > begin
            dispatch(<Kernel>call.kernel, matrices, call.numbers, at)
        first += count

    if begin == end and stage.tasks:  # no rows in a short batch: the partial sums are zero
        for c in range(stage.first_call, stage.end_call):
            for i in range(job.calls[c].operand_count):
                if job.calls[c].operands[i].split == PARTIAL:
                    clear(block_of(&job.calls[c].operands[i], 0, 0, task, at))


cdef inline Py_ssize_t extent_of(const Stage* stage, const Context* at) noexcept nogil:
    return stage.extent or at.samples


cdef void run_task(const Job* job, const Stage* stage, Py_ssize_t task, Context* at) noexcept nogil:
    cdef Py_ssize_t extent = extent_of(stage, at), units = pieces_of(extent, stage.unit)
    run_span(job, stage, units * task // stage.tasks * stage.unit,
             min(units * (task + 1) // stage.tasks * stage.unit, extent), task, at)


cdef void run_part_of_task(const Job* job, const Stage* stage, Py_ssize_t thread,
                           Py_ssize_t threads, Context at) noexcept nogil:
    """With several threads for each task of input columns, they also share out the samples."""
    cdef Py_ssize_t parts = threads // stage.tasks, part = thread % parts
    at.samples_before = at.samples * part // parts
    at.samples = at.samples * (part + 1) // parts - at.samples_before
    if at.samples and thread // parts < stage.tasks:
        run_task(job, stage, thread // parts, &at)


cdef void run_tasks(Job* job, const Stage* stage, Py_ssize_t thread, Py_ssize_t threads,
                    long long phase, Context* at) noexcept nogil:
    """A stage with a fixed number of tasks. A thread that is done takes others' last samples."""
    cdef Py_ssize_t task, other, owner, tasks = stage.tasks
    cdef bint stealing = stage.extent == 0 and MOST_TASKS >= tasks > threads > 1
    for task in range(tasks * thread // threads, tasks * (thread + 1) // threads):
        if stealing and not claim_task(&job.team, task, phase):
            break
        run_task(job, stage, task, at)
    for other in range(1, threads if stealing else 0):
        owner = (thread + other) % threads
        task = tasks * (owner + 1) // threads - 1
        while task > tasks * owner // threads and claim_task(&job.team, task, phase):
            run_task(job, stage, task, at)
            task -= 1


cdef inline Py_ssize_t cut_at(double share, Py_ssize_t extent, Py_ssize_t unit) noexcept nogil:
    return min(<Py_ssize_t>(share * extent / unit + 0.5) * unit, extent) if share < 1 else extent


cdef double run_share(const Job* job, const Stage* stage, double low, double high,
                      Context* at) noexcept nogil:
    """A stage that may be cut anywhere. Returns how long all of it would take at this pace, or 0."""
    cdef Py_ssize_t extent = extent_of(stage, at)
    cdef Py_ssize_t begin = cut_at(low, extent, stage.unit), end = cut_at(high, extent, stage.unit)
    cdef double started = omp_get_wtime()
    run_span(job, stage, begin, end, 0, at)
    if end == begin or extent < UNITS_TO_JUDGE_BY * stage.unit * omp_get_num_threads():
        return 0
    return (omp_get_wtime() - started) * extent / (end - begin)


cdef void work(Job* job, Py_ssize_t thread, Py_ssize_t threads) noexcept nogil:
    cdef uint64_t callers_mode = get_float_mode()
    cdef long long arrivals = 0
    cdef Py_ssize_t s, members, step = -1
    cdef const Stage* stage
    # On a crowded machine a team can be a hundred times slower than its caller reckoned.
    cdef double deadline = omp_get_wtime() + 0.06 if threads > 1 else 0
    cdef double seconds = 0, low = share_before(&job.balance, thread, threads)
    cdef double high = share_before(&job.balance, thread + 1, threads) if thread + 1 < threads else 1
    cdef Context at
    at.sources = job.sources
    at.scratch = <real*>(job.workspace + thread * job.workspace_bytes)
    set_float_mode(callers_mode | FLUSH_SUBNORMALS)
    for step in range(job.step_count):
        at.step = &job.steps[step]
        at.samples_before, at.samples = 0, <Py_ssize_t>at.step.rows
        if threads > 1 and thread == 0 and omp_get_wtime() > deadline:
            stop_after(&job.team, step)
        for s in range(job.stage_count):
            stage = &job.stages[s]
            members = min(threads, stage.most_threads)
            if thread >= members:
                pass
            elif stage.by_samples_too and members >= 2 * stage.tasks:
                run_part_of_task(job, stage, thread, members, at)
            elif stage.tasks:
                run_tasks(job, stage, thread, members, arrivals, &at)
            elif members == 1:
                run_span(job, stage, 0, extent_of(stage, &at), 0, &at)
            elif members < threads:
                run_share(job, stage, <double>thread / members, (thread + 1.0) / members, &at)
            else:
                seconds += run_share(job, stage, low, high, &at)
            if threads > 1 and stage.barrier:
                arrivals += threads
                barrier_wait(&job.team, arrivals)
        if threads > 1 and stops_after(&job.team, step):
            break
    if thread == 0:
        job.steps_done, job.threads = step + 1, threads
    if thread < MOST_BALANCED:
        job.balance.seconds[thread] = seconds
    set_float_mode(callers_mode)


cdef void replay(Job* job, int threads) noexcept nogil:
    if threads == 1:  # without touching OpenMP, which hangs in a forked child
        work(job, 0, 1)
        return
    team_reset(&job.team)
    with parallel(num_threads=threads):
        work(job, omp_get_thread_num(), omp_get_num_threads())
    rebalance(&job.balance, job.threads)
