// Replaces a file through a draft, a flush and a rename.
#include "base/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_DRAFTS = 1000
};

static ulna_status cannot_write(int cause, ulna_error *error) {
    return ulna_fail(error, ULNA_IO_ERROR, "cannot write it: %s", strerror(cause));
}

static ulna_status create_draft(ulna_replacement *file, ulna_error *error) {
    const char *slash = strrchr(file->target, '/');
    const int folder_length = slash ? (int)(slash + 1 - file->target) : 0;
    for (int attempt = 0; attempt < MAX_DRAFTS; attempt++) {
        snprintf(file->draft, sizeof file->draft, "%.*s.ulna-%d-%d", folder_length, file->target,
                 (int)getpid(), attempt);
        file->descriptor = open(file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->descriptor >= 0 || errno != EEXIST) {
            break;
        }
    }
    return file->descriptor >= 0 ? ULNA_OK : cannot_write(errno, error);
}

ulna_status ulna_replacement_open(const char *path, ulna_replacement *out_file, ulna_error *error) {
    struct stat old;
    if (stat(path, &old) != 0) {
        if (errno != ENOENT || strlen(path) >= sizeof out_file->target) {
            return cannot_write(errno, error);
        }
        memcpy(out_file->target, path, strlen(path) + 1);
        return create_draft(out_file, error);
    }
    if (!S_ISREG(old.st_mode)) {
        return ulna_fail(error, ULNA_IO_ERROR, "cannot write it: it is not a plain file");
    }
    if (access(path, W_OK) != 0 || !realpath(path, out_file->target)) {
        return cannot_write(errno, error);
    }
    ULNA_TRY(create_draft(out_file, error));
    fchmod(out_file->descriptor, old.st_mode & 0777); // Not every file system has modes.
    return ULNA_OK;
}

ulna_status ulna_replacement_write(const ulna_replacement *file, uint64_t offset, const void *bytes,
                                   size_t size, ulna_error *error) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = pwrite(file->descriptor, (const char *)bytes + done, size - done,
                                       (off_t)(offset + done));
        if (written < 0 && errno != EINTR) {
            return cannot_write(errno, error);
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return ULNA_OK;
}

ulna_status ulna_replacement_close(const ulna_replacement *file, ulna_status status,
                                   ulna_error *error) {
    if (status == ULNA_OK && fsync(file->descriptor) != 0) {
        status = cannot_write(errno, error);
    }
    if (close(file->descriptor) != 0 && status == ULNA_OK) {
        status = cannot_write(errno, error);
    }
    if (status == ULNA_OK && rename(file->draft, file->target) != 0) {
        status = cannot_write(errno, error);
    }
    if (status != ULNA_OK) {
        unlink(file->draft);
    }
    return status;
}
