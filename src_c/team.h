/* What a team of threads needs: a clock, a barrier, claims on tasks, and the floating-point mode. */
#ifndef FASTNN_TEAM_H
#define FASTNN_TEAM_H

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_num_threads() 1
#define omp_get_thread_num() 0
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#endif

#ifdef _WIN32
#include <windows.h>
#define sched_yield SwitchToThread
#else
#include <sched.h>
#endif

/* Arithmetic on subnormal numbers is up to a hundred times slower, and Adam's moments for a dead
 * unit decay into them. Kernels flush them to zero, and give each thread its mode back after. */
#if defined(__x86_64__)
#include <xmmintrin.h>
#define FLUSH_SUBNORMALS 0x8040
#define get_float_mode _mm_getcsr
#define set_float_mode _mm_setcsr
#define relax _mm_pause
#elif defined(__aarch64__)
#define FLUSH_SUBNORMALS (1 << 24)
static inline uint64_t get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" ::"r"(mode)); }
#define relax() __asm__ volatile("yield")
#else
#define FLUSH_SUBNORMALS 0
#define get_float_mode() 0
#define set_float_mode(mode) (void)(mode)
#define relax()
#endif

/* Padded, so that nothing else shares a cache line that threads fight over. */
typedef struct {
    char before[120];
    atomic_llong value;
} Counter;

#define MOST_CLAIMS 32 /* a stage with more tasks is shared out evenly */

typedef struct {
    Counter arrivals, last_step, claimed_in[MOST_CLAIMS];
    char after[120];
} Team;

static inline void team_reset(Team *team) {
    atomic_init(&team->arrivals.value, 0);
    atomic_init(&team->last_step.value, -1);
    for (int task = 0; task < MOST_CLAIMS; task++) atomic_init(&team->claimed_in[task].value, -1);
}

/* True for exactly one of the threads that ask for this task in this phase. */
static inline int claim_task(Team *team, int task, long long phase) {
    atomic_llong *claimed_in = &team->claimed_in[task].value;
    return atomic_exchange_explicit(claimed_in, phase, memory_order_relaxed) != phase;
}

/* One thread names the last step before that step's final barrier; all ask after it. */
static inline void stop_after(Team *team, long long step) { team->last_step.value = step; }
static inline int stops_after(Team *team, long long step) { return team->last_step.value == step; }

#ifdef __APPLE__ /* whose usual clock counts whole microseconds, more than many a kernel takes */
#define STOPWATCH CLOCK_UPTIME_RAW
#else
#define STOPWATCH CLOCK_MONOTONIC
#endif

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(STOPWATCH, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

#define SPINS_BEFORE_YIELDING 400

/* Returns once `expected` arrivals have been counted since the start. Waiting threads soon offer
 * their core to others: on a shared machine the thread they wait for may need it. */
static inline void barrier_wait(Team *team, long long expected) {
    atomic_llong *arrivals = &team->arrivals.value;
    atomic_fetch_add_explicit(arrivals, 1, memory_order_acq_rel);
    for (int spins = 0; atomic_load_explicit(arrivals, memory_order_acquire) < expected;) {
        if (spins == SPINS_BEFORE_YIELDING) {
            sched_yield();
        } else {
            spins++;
            relax();
        }
    }
}

#endif
