/* The library's private threads. A training step forks and joins every few microseconds, so each
 * worker watches a mailbox of its own for a short while before it goes to sleep. */
#include "base/pool.h"

#include "base/float_mode.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { IDLE, POSTED, RUNNING };

/* A wait spins for some tens of microseconds, then offers its core to others, then sleeps. */
enum { SPINS = 2000, YIELDS = 1000 };

typedef struct {
    _Alignas(128) atomic_int state;
    atomic_bool asleep;
    mlc_task task;
    void *context;
    size_t part, parts;
    _Alignas(128) pthread_mutex_t lock;
    pthread_cond_t wake;
} worker;

static worker workers[MLC_MAX_THREADS - 1];
static size_t started; /* guarded by `busy` */
static atomic_bool busy;
static _Atomic(pthread_t) loner; /* not thread-local, which may allocate in a loaded library */

static void pause_after(size_t attempts) {
    if (attempts >= SPINS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The worker and the caller race for a posted part; this is true for the one that gets it. */
static bool claim(worker *self, int next) {
    int expected = POSTED;
    return atomic_load_explicit(&self->state, memory_order_relaxed) == POSTED &&
           atomic_compare_exchange_strong(&self->state, &expected, next);
}

static void sleep_until_woken(worker *self) {
    pthread_mutex_lock(&self->lock);
    atomic_store(&self->asleep, true);
    while (atomic_load(&self->asleep) && atomic_load(&self->state) != POSTED)
        pthread_cond_wait(&self->wake, &self->lock);
    atomic_store(&self->asleep, false);
    pthread_mutex_unlock(&self->lock);
}

static void *work(void *argument) {
    worker *self = argument;
    mlc_float_mode_enter();
    for (size_t attempts = 0;;) {
        if (claim(self, RUNNING)) {
            self->task(self->context, self->part, self->parts);
            atomic_store_explicit(&self->state, IDLE, memory_order_release);
            attempts = 0;
        } else if (attempts < SPINS + YIELDS) {
            pause_after(attempts++);
        } else {
            sleep_until_woken(self);
            attempts = 0;
        }
    }
    return NULL;
}

static void post(worker *self, mlc_task task, void *context, size_t part, size_t parts) {
    self->task = task;
    self->context = context;
    self->part = part;
    self->parts = parts;
    atomic_store(&self->state, POSTED);
    if (atomic_load(&self->asleep)) {
        pthread_mutex_lock(&self->lock);
        atomic_store(&self->asleep, false);
        pthread_cond_signal(&self->wake);
        pthread_mutex_unlock(&self->lock);
    }
}

/* A forked child has none of its parent's threads. */
static void forget_workers(void) {
    started = 0;
    atomic_store(&busy, false);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

/* Starts as many of the `wanted` workers as the system allows. They take none of the host's
 * signals. */
static void start_workers(size_t wanted) {
    sigset_t all, host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &host);
    for (; started < wanted; started++) {
        worker *self = &workers[started];
        *self = (worker){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, self))
            break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &host, NULL);
}

void mlc_work_alone(bool alone) {
    atomic_store(&loner, alone ? pthread_self() : (pthread_t)0);
}

void mlc_parallel(size_t parts, mlc_task task, void *context) {
    if (parts <= 1 || atomic_load_explicit(&loner, memory_order_relaxed) == pthread_self() ||
        atomic_exchange_explicit(&busy, true, memory_order_acquire)) {
        for (size_t part = 0; part < parts; part++)
            task(context, part, parts);
        return;
    }
    if (started < parts - 1)
        start_workers(parts - 1);
    const size_t helpers = started < parts - 1 ? started : parts - 1;
    for (size_t i = 0; i < helpers; i++)
        post(&workers[i], task, context, i + 1, parts);

    task(context, 0, parts);
    for (size_t part = 1; part < parts; part++)
        if (part > helpers || claim(&workers[part - 1], IDLE))
            task(context, part, parts);

    for (size_t i = 0; i < helpers; i++)
        for (size_t attempts = 0;
             atomic_load_explicit(&workers[i].state, memory_order_acquire) != IDLE; attempts++)
            pause_after(attempts);
    atomic_store_explicit(&busy, false, memory_order_release);
}
