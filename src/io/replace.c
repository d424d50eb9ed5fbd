/* Replacing a file: a draft beside it is written, synchronised and renamed. */
#include "io/replace.h"

#include "base/size.h"
#include "base/text.h"
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40, MOST_TRIES = 1000, DRAFT_NAME_SIZE = 48 };

static bool fail_with(int code) {
    errno = code;
    return false;
}

/* The length of the path up to and including its last slash. */
static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

/* Unlike realpath, it also finds a target that does not exist yet. */
static bool follow_links(char target[PATH_MAX], const char *path) {
    char link[PATH_MAX];
    size_t kept = 0, length = strlen(path);
    for (int hops = 0; hops < MOST_LINKS; hops++) {
        if (!length || kept + length >= PATH_MAX)
            return fail_with(length ? ENAMETOOLONG : ENOENT);
        memcpy(target + kept, hops ? link : path, length);
        target[kept + length] = 0;
        const ssize_t got = readlink(target, link, sizeof link);
        if (got < 0)
            return errno == EINVAL || errno == ENOENT;
        length = (size_t)got;
        kept = link[0] == '/' ? 0 : folder_length(target);
    }
    return fail_with(ELOOP);
}

/* Writing past the limit would raise SIGXFSZ, which ends the process. */
static bool is_within_limit(size_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur || fail_with(EFBIG);
}

/* `draft` holds the folder, and gains the name. */
static int create_draft(char *draft, mode_t mode) {
    static atomic_uint serial;
    char *name = draft + strlen(draft);
    int descriptor, tries = 0;
    do {
        mlc_format(name, DRAFT_NAME_SIZE, ".mlcore-%ld-%u.tmp", (long)getpid(), serial++);
        descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (descriptor < 0 && errno == EEXIST && ++tries < MOST_TRIES);
    return descriptor;
}

/* Only root may give a file away, and some file systems have no modes. The draft then stays with
 * its writer, and private. */
static void inherit(int descriptor, const struct stat *old) {
    const bool has_group = !fchown(descriptor, old->st_uid, old->st_gid) ||
                           !fchown(descriptor, (uid_t)-1, old->st_gid);
    const mode_t others = old->st_mode & S_IRWXO;
    (void)fchmod(descriptor,
                 old->st_mode & (S_IRWXU | (has_group ? S_IRWXG : others << 3) | others));
}

static bool write_all(int descriptor, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(descriptor, bytes + done, mlc_min(size - done, 1 << 30));
        if (written > 0)
            done += (size_t)written;
        else if (!written || errno != EINTR)
            return written ? false : fail_with(ENOSPC);
    }
    return true;
}

/* Closes the descriptor, whatever happens. */
static bool synchronize(int descriptor, bool went_well) {
    const int code = went_well && (!fsync(descriptor) || errno == EINVAL) ? 0 : errno;
    const bool is_closed = !close(descriptor) || errno == EINTR;
    return code ? fail_with(code) : is_closed;
}

static mlc_status replace(const char *target, const struct stat *old, const void *bytes,
                          size_t size, mlc_error *error) {
    char draft[PATH_MAX + DRAFT_NAME_SIZE];
    const size_t length = folder_length(target);
    mlc_format(draft, sizeof draft, "%.*s", (int)length, target);
    const int descriptor = create_draft(draft, old ? 0600 : 0666);
    if (descriptor < 0)
        return mlc_error_at(mlc_file_fault(error), error, "its folder");
    if (old)
        inherit(descriptor, old);
    if (!synchronize(descriptor, write_all(descriptor, bytes, size)) || rename(draft, target)) {
        const mlc_status status = mlc_file_fault(error);
        unlink(draft);
        return status;
    }
    /* The new name lasts once the folder is on the disk. One that may not be read cannot be. */
    draft[length] = 0;
    const int folder = open(length ? draft : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 ? errno == EACCES : synchronize(folder, true))
        return MLC_OK;
    return mlc_error_at(mlc_file_fault(error), error, "it is written, but may not survive a crash");
}

mlc_status mlc_file_replace(const char *path, const void *bytes, size_t size, mlc_error *error) {
    struct stat old;
    char target[PATH_MAX];
    const bool exists = !stat(path, &old);
    if (exists && !S_ISREG(old.st_mode))
        return MLC_FAIL(error, MLC_ERROR_FILE, "it is not a regular file");
    const bool is_allowed = exists ? !faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) : errno == ENOENT;
    if (!is_allowed || !follow_links(target, path) || !is_within_limit(size))
        return mlc_file_fault(error);
    return replace(target, exists ? &old : NULL, bytes, size, error);
}
