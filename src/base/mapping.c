// Maps files with mmap.
#include "base/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// Reading a small model touches most of its file, which is then quicker to map all at once.
enum {
    MAX_PREFAULTED_BYTES = 1 << 20
};

static ulna_status map_descriptor(int descriptor, ulna_mapping *out_mapping, ulna_error *error) {
    struct stat about;
    if (fstat(descriptor, &about) != 0) {
        return ulna_fail(error, ULNA_IO_ERROR, "%s", strerror(errno));
    }
    if (!S_ISREG(about.st_mode)) {
        return ulna_fail(error, ULNA_IO_ERROR, "not a regular file");
    }
    if (about.st_size > PTRDIFF_MAX) {
        return ulna_fail(error, ULNA_IO_ERROR, "too large for this processor's addresses");
    }
    const size_t size = (size_t)about.st_size;
    const int flags = MAP_PRIVATE | (size <= MAX_PREFAULTED_BYTES ? MAP_POPULATE : 0);
    void *bytes = size ? mmap(NULL, size, PROT_READ, flags, descriptor, 0) : NULL;
    if (bytes == MAP_FAILED) {
        return ulna_fail(error, ULNA_IO_ERROR, "%s", strerror(errno));
    }
    *out_mapping = (ulna_mapping){bytes, size};
    return ULNA_OK;
}

ulna_status ulna_mapping_open(const char *path, ulna_mapping *out_mapping, ulna_error *error) {
    // Without O_NONBLOCK, opening a named pipe waits for a writer.
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return ulna_fail(error, ULNA_IO_ERROR, "%s", strerror(errno));
    }
    const ulna_status status = map_descriptor(descriptor, out_mapping, error);
    close(descriptor);
    return status;
}

void ulna_mapping_close(ulna_mapping *mapping) {
    if (mapping->bytes) {
        munmap((void *)mapping->bytes, mapping->size);
    }
    *mapping = (ulna_mapping){0};
}

void ulna_mapping_evict(const ulna_mapping *mapping, const void *start, size_t size) {
    const size_t offset = (uintptr_t)start - (uintptr_t)mapping->bytes;
    if (offset < mapping->size && size <= mapping->size - offset) {
        const size_t lead = offset % (size_t)sysconf(_SC_PAGESIZE);
        madvise((char *)start - lead, size + lead, MADV_DONTNEED);
    }
}
