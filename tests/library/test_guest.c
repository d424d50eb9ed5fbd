/* The library as a guest in its host's process: threads, forks and memory limits. */
#include "support.h"

#include <dirent.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 256, COLUMNS = 200 };

static const mlc_dataset *data;
static const mlc_model *shared;
static const double *alone;

static mlc_model *fitted(const char *steps) {
    mlc_model *model = model_of("network", "epochs=1 threads=4 batch_size=128", steps);
    ok(mlc_model_fit(model, data, NULL, &fault));
    return model;
}

static void make_data(void) {
    data = dataset_of(mlc_matrix_f64(normals(ROWS * COLUMNS), ROWS, COLUMNS),
                      mlc_vector_f64(normals(ROWS), ROWS));
}

static void in_child(bool (*check)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!check());
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

static size_t count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    size_t count = 0;
    for (struct dirent *task; tasks && (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    if (tasks)
        closedir(tasks);
    return count;
}

static void skip_unless_observable(void) {
    if (!mlc_library_info()->blas_is_private || MLC_SANITIZED || access("/proc/self", R_OK))
        skip();
}

/* These two come first, while the library has started no threads and mapped no buffers. */
TEST(loading_and_small_work_start_no_thread) {
    skip_unless_observable();
    ok(mlc_model_build(model_of("network", "", "dense units=1"), 1, &(int64_t){3}, &fault));
    assert_int_equal(count_threads(), 1);
}

static bool runs_out_of_address_space_gracefully(void) {
    unsigned long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%lu", &pages) != 1 || fclose(file))
        return false;
    const rlim_t limit = pages * (rlim_t)getpagesize() + (64 << 20);
    return !setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) &&
           mlc_model_fit(model_of("network", "", "dense units=300; dense"), data, NULL, &fault) ==
               MLC_ERROR_MEMORY &&
           strstr(fault.message, "work buffers") &&
           mlc_model_fit(model_of("linear", "", ""), data, NULL, &fault) == MLC_ERROR_MEMORY;
}

TEST(no_room_for_the_blas_is_an_error) {
    skip_unless_observable();
    make_data();
    in_child(runs_out_of_address_space_gracefully);
}

static bool fits_to_the_same_bits(void) {
    return same_bits(fitted("dense units=400 activation=relu; dense"), shared);
}

TEST(a_forked_child_fits_to_the_same_bits) {
    make_data();
    shared = fitted("dense units=400 activation=relu; dense");
    in_child(fits_to_the_same_bits);
    assert_true(fits_to_the_same_bits());
}

/* Counts its argument down to 0, unless a call goes wrong. */
static void *predict_repeatedly(void *argument) {
    double values[ROWS] = {0};
    const mlc_array output = mlc_vector_f64(values, ROWS);
    for (int *left = argument; *left > 0; --*left)
        if (mlc_model_predict(shared, data, &output, NULL) ||
            memcmp((void *)values, (const void *)alone, sizeof values) != 0)
            break;
    return NULL;
}

static void predict_on(size_t count, int times) {
    pthread_t *threads = zeros(count, sizeof *threads);
    int *left = zeros(count, sizeof *left);
    for (size_t i = 0; i < count; i++) {
        left[i] = times;
        assert_int_equal(pthread_create(&threads[i], NULL, predict_repeatedly, &left[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(left[i], 0);
}

TEST(host_threads_share_a_model) {
    make_data();
    shared = fitted("dense units=64 activation=relu; dense");
    alone = predictions_of(shared, data, ROWS, 1);
    predict_on(8, 1000);
    if (mlc_library_info()->blas_is_private)
        predict_on(300, 5);
}

TEST(the_library_describes_itself) {
    const mlc_info *info = mlc_library_info();
    assert_non_null(strstr(info->blas, "OpenBLAS"));
    assert_true(info->cores >= 1 && info->cores <= sysconf(_SC_NPROCESSORS_ONLN));
    const char *kernel = getenv("OPENBLAS_CORETYPE"), *isa = getenv("MLCORE_ISA");
    if (kernel)
        assert_int_equal(strcasecmp(info->blas_kernel, kernel), 0);
    if (isa && strcmp(isa, "baseline") == 0)
        assert_string_equal(info->instruction_set, isa);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(loading_and_small_work_start_no_thread), TIDY(no_room_for_the_blas_is_an_error),
        TIDY(a_forked_child_fits_to_the_same_bits),   TIDY(host_threads_share_a_model),
        TIDY(the_library_describes_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
