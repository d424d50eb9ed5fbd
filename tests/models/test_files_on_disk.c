/* Saving to and loading from paths, in a folder of the test's own. The linker sends the library's
 * writes here. */
#include "files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "/tmp/mlcore-files-XXXXXX";
static char events[64]; /* a letter for each call */
static size_t failing_event = SIZE_MAX;
static int failure = ENOSPC;

static bool fails_now(char event) {
    const size_t count = strlen(events);
    if (count + 1 < sizeof events)
        events[count] = event;
    errno = count == failing_event ? failure : errno;
    return count == failing_event;
}

static void fail_at(size_t event, int code) {
    memset(events, 0, sizeof events);
    failing_event = event;
    failure = code;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
ssize_t __real_write(int descriptor, const void *bytes, size_t size);
int __real_rename(const char *from, const char *to);

/* Every write falls short. */
ssize_t __wrap_write(int descriptor, const void *bytes, size_t size) {
    return fails_now('w') ? -1 : __real_write(descriptor, bytes, size < 700 ? size : 700);
}

int __wrap_fsync(int descriptor) {
    struct stat facts;
    return fstat(descriptor, &facts) || fails_now(S_ISDIR(facts.st_mode) ? 'D' : 'F') ? -1 : 0;
}

int __wrap_rename(const char *from, const char *to) {
    return fails_now('R') ? -1 : __real_rename(from, to);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static size_t count_entries(const char *path, bool removes) {
    size_t count = 0;
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            count += !removes || unlinkat(dirfd(listing), entry->d_name,
                                          entry->d_type == DT_DIR ? AT_REMOVEDIR : 0);
    if (listing)
        closedir(listing);
    return count;
}

static mlc_model *some_model(const char *kind) {
    count_entries(folder, true);
    fail_at(SIZE_MAX, 0);
    return fitted_to(plain_rows(), kind, "", "");
}

static void holds(const char *path, const mlc_model *model) {
    mlc_model *loaded;
    ok(mlc_model_load(&loaded, path, &fault));
    assert_true(same_bytes(image_of(kept_model(loaded), false), image_of(model, false)));
}

static mode_t mode_of(const char *path) {
    struct stat facts;
    assert_int_equal(lstat(path, &facts), 0);
    return facts.st_mode;
}

TEST(a_failure_at_any_step_leaves_the_old_file_and_no_other) {
    const mlc_model *old = some_model("logistic"), *next = some_model("gaussian");
    ok(mlc_model_save(next, "model", &fault));
    const size_t steps = strlen(events);
    assert_string_equal(events + steps - 5, "wwFRD");
    ok(mlc_model_save(old, "model", &fault));
    const size_t descriptors = count_entries("/proc/self/fd", false);
    for (size_t step = 0; step < steps; step++) {
        fail_at(step, ENOSPC);
        fails(mlc_model_save(next, "model", &fault), MLC_ERROR_FILE,
              step + 1 < steps ? "model: No space left" : "written, but may not survive");
        holds("model", step + 1 < steps ? old : next);
        assert_int_equal(count_entries(".", false), 1);
    }
    assert_int_equal(count_entries("/proc/self/fd", false), descriptors);
    fail_at(1, EINTR);
    ok(mlc_model_save_checkpoint(old, "model", &fault));
    holds("model", old);
}

TEST(a_limit_on_file_size_is_an_error_and_no_signal) {
    const mlc_model *model = some_model("linear");
    ok(mlc_model_save(model, "model", &fault));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
    const mlc_status status = mlc_model_save(model, "model", &fault);
    setrlimit(RLIMIT_FSIZE, &usual);
    fails(status, MLC_ERROR_FILE, "model: File too large");
    holds("model", model);
}

TEST(a_new_file_obeys_umask_and_an_old_one_keeps_its_mode) {
    const mlc_model *model = some_model("linear");
    umask(027);
    ok(mlc_model_save(model, "model", &fault));
    assert_int_equal(mode_of("model") & 0777, 0640);
    chmod("model", 0664);
    ok(mlc_model_save(model, "model", &fault));
    assert_int_equal(mode_of("model") & 0777, 0664);
    chmod("model", 0444);
    if (geteuid())
        fails(mlc_model_save(model, "model", &fault), MLC_ERROR_FILE, "Permission denied");
}

TEST(links_are_followed_even_to_a_file_that_is_not_there_yet) {
    const mlc_model *first = some_model("linear"), *second = some_model("kmeans");
    assert_false(mkdir("inner", 0700) || symlink("inner/link", "latest") ||
                 symlink("../model", "inner/link") || symlink("loop", "loop"));
    ok(mlc_model_save(first, "latest", &fault));
    holds("model", first);
    ok(mlc_model_save(second, "latest", &fault));
    holds("model", second);
    assert_true(S_ISLNK(mode_of("latest")) && S_ISLNK(mode_of("inner/link")));
    fails(mlc_model_save(first, "loop", &fault), MLC_ERROR_FILE, "symbolic links");
    unlink("inner/link");
}

TEST(only_regular_files_are_read_or_replaced) {
    mlc_model *model = some_model("linear"), *loaded;
    assert_false(mkfifo("pipe", 0600) || mkdir("folder", 0700));
    const char *const cases[][2] = {{"pipe", "pipe: it is not a regular file"},
                                    {"folder", "folder: it is not a regular file"},
                                    {"absent/model", "absent/model: "},
                                    {"", "No such file"}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        fails(mlc_model_save(model, cases[c][0], &fault), MLC_ERROR_FILE, cases[c][1]);
        fails(mlc_model_load(&loaded, cases[c][0], &fault), MLC_ERROR_FILE, cases[c][1]);
    }
    assert_true(S_ISFIFO(mode_of("pipe")));
    fails(mlc_model_save(NULL, "model", &fault), MLC_ERROR_ARGUMENT, "`model` is NULL");
    fails(mlc_model_save(model, NULL, &fault), MLC_ERROR_ARGUMENT, "`path` is NULL");
    fails(mlc_model_load(&loaded, NULL, &fault), MLC_ERROR_ARGUMENT, "`path` is NULL");
    fails(mlc_model_load_memory(&loaded, "", -1, &fault), MLC_ERROR_ARGUMENT, "size");
}

TEST(a_file_that_is_cut_short_at_any_length_is_named) {
    mlc_model *model = some_model("perceptron"), *loaded;
    ok(mlc_model_save(model, "model", &fault));
    assert_int_equal(truncate("model", 1 << 30), 0);
    fails(mlc_model_load(&loaded, "model", &fault), MLC_ERROR_FILE, "model: it is too long");
    for (size_t size = image_of(model, false).size; size--;) {
        assert_int_equal(truncate("model", (off_t)size), 0);
        fails(mlc_model_load(&loaded, "model", &fault), MLC_ERROR_FILE, "model: it is cut short");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_failure_at_any_step_leaves_the_old_file_and_no_other),
        TIDY(a_limit_on_file_size_is_an_error_and_no_signal),
        TIDY(a_new_file_obeys_umask_and_an_old_one_keeps_its_mode),
        TIDY(links_are_followed_even_to_a_file_that_is_not_there_yet),
        TIDY(only_regular_files_are_read_or_replaced),
        TIDY(a_file_that_is_cut_short_at_any_length_is_named),
    };
    if (!mkdtemp(folder) || chdir(folder))
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    count_entries(folder, true);
    return failures + (rmdir(folder) != 0);
}
