// Replaces a file through a draft and a rename.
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

// Keeps errno as the cause, if this is the first call to fail. True while none has.
static bool require(ulna_replacement *file, bool has_succeeded) {
    if (!has_succeeded && !file->failure) {
        file->failure = strerror(errno);
    }
    return !file->failure;
}

static bool create_draft(ulna_replacement *file) {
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
    return require(file, file->descriptor >= 0);
}

void ulna_replacement_open(const char *path, ulna_replacement *out_file) {
    out_file->failure = NULL;
    out_file->descriptor = -1;
    struct stat old;
    if (stat(path, &old) != 0) {
        if (require(out_file, errno == ENOENT && strlen(path) < sizeof out_file->target)) {
            memcpy(out_file->target, path, strlen(path) + 1);
            create_draft(out_file);
        }
    } else if (!S_ISREG(old.st_mode)) {
        out_file->failure = "it is not a plain file";
    } else if (require(out_file, access(path, W_OK) == 0 && realpath(path, out_file->target)) &&
               create_draft(out_file)) {
        fchmod(out_file->descriptor, old.st_mode & 0777); // Not every file system has modes.
    }
}

void ulna_replacement_write(ulna_replacement *file, uint64_t offset, const void *bytes,
                            size_t size) {
    for (size_t done = 0; done < size && !file->failure;) {
        const ssize_t written = pwrite(file->descriptor, (const char *)bytes + done, size - done,
                                       (off_t)(offset + done));
        require(file, written >= 0 || errno == EINTR);
        done += written > 0 ? (size_t)written : 0;
    }
}

void ulna_replacement_flush(ulna_replacement *file) {
    require(file, file->failure || fsync(file->descriptor) == 0);
}

const char *ulna_replacement_close(ulna_replacement *file, bool is_wanted) {
    if (file->descriptor >= 0) {
        const bool is_in_place = require(file, close(file->descriptor) == 0) && is_wanted &&
                                 require(file, rename(file->draft, file->target) == 0);
        if (!is_in_place) {
            unlink(file->draft);
        }
    }
    return file->failure;
}
