// The thread pool: a queue of task indexes per thread, with stealing.
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"

// A waiting thread offers its core to others this often, and a worker sleeps after IDLE_SECONDS.
enum {
    SPINS_PER_YIELD = 512
};
static const double IDLE_SECONDS = 1e-3;

typedef struct worker {
    // The tasks not yet taken, as first << 32 | end. One word, so that claiming a task also proves
    // that the job is still open: a late worker can never start on a job that has ended.
    alignas(ULNA_ALIGNMENT) _Atomic uint64_t tasks;
    ulna_pool *pool;
    pthread_t thread;
    int index;
} worker;

struct ulna_pool {
    ulna_memory *memory;
    atomic_int references;
    int threads;
    int started; // Workers, counting the caller.
    pid_t process;
    pthread_mutex_t mutex;
    pthread_cond_t wake;

    alignas(ULNA_ALIGNMENT) atomic_uint generation; // Changes when there is news for the workers.
    atomic_int sleepers;
    atomic_bool is_closing;
    ulna_task *task;
    const void *job;
    int64_t first_index;

    alignas(ULNA_ALIGNMENT) atomic_uint unfinished;
    atomic_flag is_busy;
    worker workers[];
};

// A container's share of the processors, in whole cores; 0 if it has no limit.
static int cgroup_cores(void) {
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file) {
        return 0;
    }
    char line[64] = "";
    char *rest = fgets(line, sizeof line, file);
    fclose(file);
    const long quota = strtol(line, &rest, 10);
    const long period = strtol(rest, NULL, 10);
    return quota > 0 && period > 0 ? (int)ulna_divide_up(quota, period) : 0;
}

int ulna_usable_cores(void) {
    cpu_set_t set;
    const int cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
    const int share = cgroup_cores();
    return share && share < cores ? share : cores;
}

static void spin(unsigned turn) {
    if (turn % SPINS_PER_YIELD == 0) {
        sched_yield();
    }
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

// The owner takes from the front and thieves from the back, so each keeps to neighbouring data.
static bool claim(worker *owner, bool from_front, uint32_t *out_index) {
    uint64_t tasks = atomic_load_explicit(&owner->tasks, memory_order_relaxed);
    while ((uint32_t)(tasks >> 32) < (uint32_t)tasks) {
        const uint64_t rest = from_front ? tasks + (UINT64_C(1) << 32) : tasks - 1;
        if (atomic_compare_exchange_weak_explicit(&owner->tasks, &tasks, rest, memory_order_acquire,
                                                  memory_order_relaxed)) {
            *out_index = from_front ? (uint32_t)(tasks >> 32) : (uint32_t)rest;
            return true;
        }
    }
    return false;
}

static void work(ulna_pool *pool, int thread) {
    unsigned finished = 0;
    for (int i = 0; i < pool->threads; i++) {
        worker *owner = &pool->workers[(thread + i) % pool->threads];
        uint32_t index;
        while (claim(owner, i == 0, &index)) {
            pool->task(pool->job, pool->first_index + index, thread);
            finished++;
        }
    }
    if (finished) {
        atomic_fetch_sub_explicit(&pool->unfinished, finished, memory_order_release);
    }
}

static void await_news(ulna_pool *pool, unsigned seen) {
    double deadline = 0;
    for (unsigned turn = 1; atomic_load(&pool->generation) == seen; turn++) {
        spin(turn);
        if (turn == SPINS_PER_YIELD) {
            deadline = ulna_clock_seconds() + IDLE_SECONDS;
        } else if (turn % SPINS_PER_YIELD == 0 && ulna_clock_seconds() > deadline) {
            pthread_mutex_lock(&pool->mutex);
            atomic_fetch_add(&pool->sleepers, 1);
            while (atomic_load(&pool->generation) == seen) {
                pthread_cond_wait(&pool->wake, &pool->mutex);
            }
            atomic_fetch_sub(&pool->sleepers, 1);
            pthread_mutex_unlock(&pool->mutex);
        }
    }
}

static void *serve(void *argument) {
    const worker *self = argument;
    ulna_pool *pool = self->pool;
    for (;;) {
        const unsigned seen = atomic_load(&pool->generation);
        if (atomic_load(&pool->is_closing)) {
            return NULL;
        }
        work(pool, self->index);
        await_news(pool, seen);
    }
}

// A forked child has no workers, and its copy of the mutex may be locked for ever.
static bool has_workers(const ulna_pool *pool) {
    return pool->process == getpid();
}

static void announce(ulna_pool *pool) {
    atomic_fetch_add(&pool->generation, 1);
    if (atomic_load(&pool->sleepers) && has_workers(pool)) {
        pthread_mutex_lock(&pool->mutex);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->mutex);
    }
}

ulna_status ulna_pool_create(ulna_memory *memory, int threads, ulna_pool **out_pool,
                             ulna_error *error) {
    const size_t bytes = sizeof(ulna_pool) + (size_t)threads * sizeof(worker);
    ulna_pool *pool = ulna_memory_allocate(memory, bytes, 1, error);
    if (!pool) {
        return ULNA_OUT_OF_MEMORY;
    }
    memset(pool, 0, bytes);
    pool->memory = ulna_memory_retain(memory);
    pool->references = 1;
    pool->threads = threads;
    pool->process = getpid();
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->wake, NULL);

    for (pool->started = 1; pool->started < threads; pool->started++) {
        worker *added = &pool->workers[pool->started];
        added->pool = pool;
        added->index = pool->started;
        const int cause = pthread_create(&added->thread, NULL, serve, added);
        if (cause != 0) {
            ulna_pool_release(pool);
            return ulna_fail(error, ULNA_OUT_OF_MEMORY, "cannot start %d threads: %s", threads,
                             strerror(cause));
        }
    }
    *out_pool = pool;
    return ULNA_OK;
}

ulna_pool *ulna_pool_retain(ulna_pool *pool) {
    atomic_fetch_add(&pool->references, 1);
    return pool;
}

void ulna_pool_release(ulna_pool *pool) {
    if (!pool || atomic_fetch_sub(&pool->references, 1) != 1) {
        return;
    }
    if (has_workers(pool)) {
        atomic_store(&pool->is_closing, true);
        announce(pool);
        for (int i = 1; i < pool->started; i++) {
            pthread_join(pool->workers[i].thread, NULL);
        }
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->mutex);
    }
    ulna_memory *memory = pool->memory;
    ulna_memory_free(memory, pool);
    ulna_memory_release(memory);
}

int ulna_pool_threads(const ulna_pool *pool) {
    return pool->threads;
}

static void share(ulna_pool *pool, uint32_t count) {
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    for (int i = 0; i < pool->threads; i++) {
        const uint64_t first = (uint64_t)count * i / pool->threads;
        const uint64_t end = (uint64_t)count * (i + 1) / pool->threads;
        atomic_store_explicit(&pool->workers[i].tasks, first << 32 | end, memory_order_release);
    }
    announce(pool);
    work(pool, 0);
    for (unsigned turn = 1; atomic_load_explicit(&pool->unfinished, memory_order_acquire); turn++) {
        spin(turn);
    }
}

void ulna_pool_run(ulna_pool *pool, ulna_task *task, const void *job, int64_t count) {
    if (count <= 1 || pool->threads == 1 ||
        atomic_flag_test_and_set_explicit(&pool->is_busy, memory_order_acquire)) {
        for (int64_t index = 0; index < count; index++) {
            task(job, index, 0);
        }
        return;
    }
    pool->task = task;
    pool->job = job;
    for (pool->first_index = 0; pool->first_index < count; pool->first_index += INT32_MAX) {
        share(pool, (uint32_t)ulna_min(count - pool->first_index, INT32_MAX));
    }
    atomic_flag_clear_explicit(&pool->is_busy, memory_order_release);
}
