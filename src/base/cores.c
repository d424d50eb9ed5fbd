/* Counts the cores that the process may really use. */
#include "base/pool.h"
#include "base/size.h"
#include "base/text.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { PATH_SIZE = 1024 };

/* Empty if the file cannot be read. */
static mlc_text read_file(const char *folder, const char *name, char *buffer, size_t size) {
    char path[PATH_SIZE];
    mlc_format(path, sizeof path, "%s/%s", folder, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return (mlc_text){buffer, 0};
    const ssize_t length = read(file, buffer, size);
    close(file);
    return (mlc_text){buffer, length > 0 ? (size_t)length : 0};
}

/* A cgroup's own limit: version 2 keeps "quota period" in one file, version 1 in two. */
static size_t quota_in(const char *folder) {
    char first[64], second[64];
    mlc_text period = read_file(folder, "cpu.max", first, sizeof first);
    mlc_text quota = mlc_text_cut(&period, ' ');
    if (!quota.length) {
        quota = read_file(folder, "cpu.cfs_quota_us", first, sizeof first);
        period = read_file(folder, "cpu.cfs_period_us", second, sizeof second);
    }
    int64_t allowed, whole;
    if (!mlc_parse_integer(mlc_text_cut(&quota, '\n'), &allowed) ||
        !mlc_parse_integer(mlc_text_cut(&period, '\n'), &whole) || allowed <= 0 || whole <= 0)
        return SIZE_MAX;
    return mlc_divide_up((size_t)allowed, (size_t)whole);
}

/* The tightest limit on any cgroup of this process, or on one above it. */
static size_t quota(void) {
    char buffer[4096], folder[PATH_SIZE];
    size_t tightest = SIZE_MAX;
    for (mlc_text rest = read_file("/proc/self", "cgroup", buffer, sizeof buffer); rest.length;) {
        mlc_text line = mlc_text_cut(&rest, '\n'); /* id:controllers:path */
        mlc_text_cut(&line, ':');
        const mlc_text controllers = mlc_text_cut(&line, ':');
        if (controllers.length && !mlc_text_is(controllers, "cpu") &&
            !mlc_text_is(controllers, "cpu,cpuacct"))
            continue;
        mlc_format(folder, sizeof folder, "/sys/fs/cgroup%s%.*s/", controllers.length ? "/cpu" : "",
                   (int)line.length, line.start);
        for (char *slash; (slash = strrchr(folder + strlen("/sys/fs/cgroup"), '/'));) {
            *slash = '\0';
            tightest = mlc_min(tightest, quota_in(folder));
        }
    }
    return tightest;
}

static size_t cores;

static void count_cores(void) {
    long usable = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        usable = CPU_COUNT(&allowed);
#endif
    cores = mlc_clamp(mlc_min(usable > 0 ? (size_t)usable : 1, quota()), 1, MLC_MAX_THREADS);
}

size_t mlc_cores(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    return cores;
}
