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
    void choose_route(Team* team, bint sending)
    bint is_sending(Team* team)
    double omp_get_wtime()
    int omp_get_num_threads()
    int omp_get_thread_num()
    int omp_get_max_threads()
    int omp_get_num_procs()

cdef struct Job:
    const Stage* stages
    const Stage* sending_stages  # the step's second version (see sending.pxi); or NULL
    const Call* calls
    Step* steps
    const Source* sources
    Py_ssize_t stage_count, step_count, steps_done
    char* workspace  # for each thread: scratch memory, its LOCAL blocks, its outboxes
    Py_ssize_t workspace_bytes
    Py_ssize_t threads  # that OpenMP granted
    Matrix* remembered  # each call's operands in the step before; or NULL
    Team team
    Balance balance
    Routes routes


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


cdef double run_share(const Job* job, const Stage* stage, Py_ssize_t thread, Py_ssize_t threads,
                      Context* at) noexcept nogil:
    """A stage that may be cut anywhere. Returns the seconds that all of it would take, or 0."""
    cdef Py_ssize_t extent = extent_of(stage, at)
    cdef Py_ssize_t begin = start_of_share(&job.balance, thread, threads, extent, stage.unit)
    cdef Py_ssize_t end = start_of_share(&job.balance, thread + 1, threads, extent, stage.unit)
    cdef double started = omp_get_wtime()
    run_span(job.calls, stage, begin, end, 0, at)
    if end == begin or extent < UNITS_TO_JUDGE_BY * stage.unit * threads:
        return 0
    return (omp_get_wtime() - started) * extent / (end - begin)


cdef inline double run_stage(Job* job, const Stage* stage, Py_ssize_t thread, Py_ssize_t threads,
                             long long phase, Context* at) noexcept nogil:
    """Returns what `run_share` does, if the whole team shared this stage."""
    cdef Py_ssize_t members = min(threads, stage.most_threads)
    if thread >= members:
        pass
    elif stage.by_samples_too and members >= 2 * stage.tasks:
        run_part_of_task(job, stage, thread, members, at[0])
    elif stage.tasks:
        run_tasks(job, stage, thread, members, phase, at)
    elif threads == 1 and job.remembered and extent_of(stage, at) <= stage.block:
        run_block(job.calls, stage, 0, extent_of(stage, at), 0, False, job.remembered, at)
    elif members == 1:
        run_span(job.calls, stage, 0, extent_of(stage, at), 0, at)
    elif members < threads:
        run_share(job, stage, thread, members, at)
    else:
        return run_share(job, stage, thread, threads, at)
    return 0


cdef void work(Job* job, Py_ssize_t thread, Py_ssize_t threads) noexcept nogil:
    cdef uint64_t callers_mode = get_float_mode()
    cdef long long arrivals = 0
    cdef Py_ssize_t s, step = -1
    # On a crowded machine a team can be a hundred times slower than its caller reckoned.
    cdef double deadline = omp_get_wtime() + 0.06 if threads > 1 else 0
    cdef double seconds = 0, started = 0
    cdef bint two_routes = threads > 1 and job.sending_stages
    cdef const Stage* stage
    cdef Context at
    at.sources = job.sources
    at.scratch = <real*>(job.workspace + thread * job.workspace_bytes)
    set_float_mode(callers_mode | FLUSH_SUBNORMALS)
    for step in range(job.step_count):
        at.step = &job.steps[step]
        at.samples_before, at.samples = 0, <Py_ssize_t>at.step.rows
        at.same_batch_size = step > 0 and (at.step - 1).rows == at.step.rows
        if threads > 1 and thread == 0 and omp_get_wtime() > deadline:
            stop_after(&job.team, step)
        if two_routes and thread == 0:
            choose_route(&job.team, should_send(&job.routes))
            started = omp_get_wtime()
        for s in range(job.stage_count):
            stage = (job.sending_stages if two_routes and is_sending(&job.team) else job.stages) + s
            seconds += run_stage(job, stage, thread, threads, arrivals, &at)
            if threads > 1 and stage.barrier:
                arrivals += threads
                barrier_wait(&job.team, arrivals)
        if two_routes and thread == 0:
            note_pace(&job.routes, omp_get_wtime() - started, at.samples)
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
