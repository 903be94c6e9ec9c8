# Replays a planned step many times, inside one OpenMP region and without the GIL, and shares each
# of its stages between the threads.

from cython.parallel cimport parallel

cdef extern from "team.h" nogil:
    ctypedef struct Team:
        pass
    enum: HAS_OPENMP, FLUSH_SUBNORMALS, MOST_CLAIMS
    void team_reset(Team* team)
    bint claim_task(Team* team, int task, long long phase)
    void barrier_wait(Team* team, long long expected)
    uint64_t get_float_mode()
    void set_float_mode(uint64_t mode)
    void stop_after(Team* team, long long step)
    bint stops_after(Team* team, long long step)
    int omp_get_num_threads()
    int omp_get_thread_num()
    int omp_get_max_threads()
    int omp_get_num_procs()

cdef struct Job:
    const Stage* stages
    const Call* calls
    Step* steps
    const Source* sources
    Py_ssize_t stage_count, step_count, steps_done
    char* workspace  # for each thread: scratch memory, and its LOCAL blocks
    Py_ssize_t workspace_bytes
    Matrix* remembered  # each call's operands in the step before; or NULL
    double* seconds  # for each call, when they are timed; or NULL
    Team team


cdef void run_task(const Job* job, const Stage* stage, Py_ssize_t task, Context* at) noexcept nogil:
    cdef Py_ssize_t extent = extent_of(stage, at), units = pieces_of(extent, stage.unit)
    run_span(job.calls, stage, units * task // stage.tasks * stage.unit,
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
    cdef bint stealing = stage.extent == 0 and MOST_CLAIMS >= tasks > threads > 1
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


cdef inline void run_stage(Job* job, const Stage* stage, Py_ssize_t thread, Py_ssize_t threads,
                           long long phase, Context* at) noexcept nogil:
    cdef Py_ssize_t members = min(threads, stage.most_threads), extent = extent_of(stage, at)
    if thread >= members:
        pass
    elif stage.by_samples_too and members >= 2 * stage.tasks:
        run_part_of_task(job, stage, thread, members, at[0])
    elif stage.tasks:
        run_tasks(job, stage, thread, members, phase, at)
    elif threads == 1 and job.remembered and extent <= stage.block:
        run_block(job.calls, stage, 0, extent, 0, False, job.remembered, at)
    else:
        run_span(job.calls, stage, start_of_share(thread, members, extent, stage.unit),
                 start_of_share(thread + 1, members, extent, stage.unit), 0, at)


cdef inline Py_ssize_t start_of_share(Py_ssize_t thread, Py_ssize_t threads, Py_ssize_t extent,
                                      Py_ssize_t unit) noexcept nogil:
    """The nearest whole unit to an even share."""
    if thread == 0 or thread == threads:
        return extent if thread else 0
    return min((2 * thread * extent // (threads * unit) + 1) // 2 * unit, extent)


cdef inline void enter_step(const Job* job, Py_ssize_t step, Py_ssize_t thread,
                            Context* at) noexcept nogil:
    at.sources, at.seconds, at.step = job.sources, job.seconds, &job.steps[step]
    at.scratch = <real*>(job.workspace + thread * job.workspace_bytes)
    at.samples_before, at.samples = 0, <Py_ssize_t>at.step.rows
    at.same_batch_size = step > 0 and (at.step - 1).rows == at.step.rows


cdef void work(Job* job, Py_ssize_t thread, Py_ssize_t threads) noexcept nogil:
    """What each thread does: its share of every stage of every step."""
    cdef uint64_t callers_mode = get_float_mode()
    cdef long long arrivals = 0
    cdef Py_ssize_t s, step = -1
    # On a crowded machine threads can be a hundred times slower than their caller reckoned.
    cdef double deadline = seconds_now() + 0.06 if threads > 1 else 0
    cdef Context at
    set_float_mode(callers_mode | FLUSH_SUBNORMALS)
    for step in range(job.step_count):
        enter_step(job, step, thread, &at)
        if threads > 1 and thread == 0 and seconds_now() > deadline:
            stop_after(&job.team, step)
        for s in range(job.stage_count):
            run_stage(job, &job.stages[s], thread, threads, arrivals, &at)
            if threads > 1 and job.stages[s].barrier:
                arrivals += threads
                barrier_wait(&job.team, arrivals)
        if threads > 1 and stops_after(&job.team, step):
            break
    if thread == 0:
        job.steps_done = step + 1
    set_float_mode(callers_mode)


cdef void work_in_reverse(Job* job, Py_ssize_t threads) noexcept nogil:
    """One thread plays them all, the last first. A wrongly declared split then changes the bits."""
    cdef uint64_t callers_mode = get_float_mode()
    cdef Py_ssize_t step, thread, s, end, first = 0
    cdef Context at
    set_float_mode(callers_mode | FLUSH_SUBNORMALS)
    for step in range(job.step_count):
        first = 0
        for end in range(job.stage_count):
            for thread in reversed(range(threads if job.stages[end].barrier else 0)):
                enter_step(job, step, thread, &at)
                for s in range(first, end + 1):
                    run_stage(job, &job.stages[s], thread, threads, step * job.stage_count + end,
                              &at)
            first = end + 1 if job.stages[end].barrier else first
    job.steps_done = job.step_count
    set_float_mode(callers_mode)


cdef void replay(Job* job, int threads) noexcept nogil:
    """Tests give a negative number of threads, for `work_in_reverse`."""
    if threads == 1:  # without touching OpenMP, which hangs in a forked child
        work(job, 0, 1)
        return
    team_reset(&job.team)
    if threads < 0:
        work_in_reverse(job, -threads)
        return
    with parallel(num_threads=threads):
        work(job, omp_get_thread_num(), omp_get_num_threads())
