/* Makes the private copy of OpenBLAS a good guest. The linker's --wrap sends three of its calls
 * here, so that it starts no threads, picks a kernel by what the processor can do, and takes its
 * work buffers from those that were reserved while a failure could still be reported. */
#include "kernels/blas.h"
#include "kernels/processor.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
char *__real_getenv(const char *name);
char *__wrap_getenv(const char *name);
void *__wrap_blas_memory_alloc(int position);
void __wrap_blas_memory_free(void *buffer);
void _gfortran_concat_string(size_t length, char *joined, size_t left_length, const char *left,
                             size_t right_length, const char *right);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int xerbla_(const char *routine, const int *argument, int length);

bool mlc_blas_is_private(void) {
    return true;
}

char *__wrap_getenv(const char *name) {
    if (strcmp(name, "OPENBLAS_NUM_THREADS") == 0)
        return "1";
    char *value = __real_getenv(name);
#if defined(__x86_64__)
    /* OpenBLAS goes by model numbers, and gives processors newer than itself its slowest kernel. */
    if (!value && strcmp(name, "OPENBLAS_CORETYPE") == 0 && mlc_has_avx2())
        return mlc_has_avx512() ? "SkylakeX" : "Haswell";
#endif
    return value;
}

/* Replaces the handler that prints. LAPACK still returns the fault in `info`. */
int xerbla_(const char *routine, const int *argument, int length) {
    (void)routine, (void)argument, (void)length;
    return 0;
}

/* Fortran's `joined = left // right`, cut or padded with blanks. It is all that our LAPACK routines
 * want of libgfortran, so the host need not load that. */
void _gfortran_concat_string(size_t length, char *joined, size_t left_length, const char *left,
                             size_t right_length, const char *right) {
    memset(joined, ' ', length);
    for (size_t i = 0; i < length && i < left_length + right_length; i++)
        joined[i] = *(i < left_length ? &left[i] : &right[i - left_length]);
}

/* OpenBLAS's largest BUFFER_SIZE, and a margin. Only the pages that it touches cost memory. */
static const size_t buffer_size = ((size_t)128 << 20) + 65536;

/* The spare buffers form a list through their first words. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    void *spare;
    size_t mapped, reserved;
} buffers = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0, 0};

static void lock(void) {
    pthread_mutex_lock(&buffers.lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&buffers.lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock, unlock, unlock);
}

static void push(void *buffer) {
    *(void **)buffer = buffers.spare;
    buffers.spare = buffer;
}

static bool map_another(void) {
    void *buffer = mmap(NULL, buffer_size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (buffer == MAP_FAILED) /* NOLINT(performance-no-int-to-ptr) */
        return false;
    push(buffer);
    buffers.mapped++;
    return true;
}

mlc_status mlc_blas_reserve(size_t threads, mlc_error *error) {
    lock();
    bool enough = true;
    while (enough && buffers.mapped < buffers.reserved + threads)
        enough = map_another();
    if (enough)
        buffers.reserved += threads;
    unlock();
    return enough ? MLC_OK
                  : MLC_OUT_OF_MEMORY(error, "OpenBLAS's work buffers, which take 128 MB of "
                                             "address space for each thread");
}

void mlc_blas_release(size_t threads) {
    lock();
    buffers.reserved -= threads;
    unlock();
}

void *__wrap_blas_memory_alloc(int position) {
    (void)position;
    lock();
    while (!buffers.spare && !map_another())
        pthread_cond_wait(&buffers.returned, &buffers.lock);
    void *buffer = buffers.spare;
    buffers.spare = *(void **)buffer;
    unlock();
    return buffer;
}

void __wrap_blas_memory_free(void *buffer) {
    lock();
    push(buffer);
    pthread_cond_signal(&buffers.returned);
    unlock();
}
