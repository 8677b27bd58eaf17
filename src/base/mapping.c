// Maps whole files, and notices when they change.
#include "base/mapping.h"

#include <stdatomic.h>

// A process may load thousands of models, or a model with a file for each tensor, and may have only
// 1,024 files open.
enum {
    MAX_OPEN_FILES = 64
};
static atomic_int open_files;

// Evicting a file or a part this small takes longer than reading it, and hardly lowers the peak.
// The pages are the system's cache's, which it can take back in any case.
enum {
    SMALL_FILE_BYTES = 1 << 20,
    SMALL_PART_BYTES = 64 << 10,
};

static ulna_failure map_whole(ulna_file file, ulna_mapping *out_mapping) {
    ulna_file_stamp stamp;
    ulna_failure failure = ulna_file_read_stamp(file, &stamp);
    if (failure) {
        return failure;
    }
    if (stamp.size > PTRDIFF_MAX) {
        return "too large for this processor's addresses";
    }
    const void *bytes = NULL;
    failure = stamp.size ? ulna_file_map(file, (size_t)stamp.size, &bytes) : NULL;
    if (!failure) {
        *out_mapping = (ulna_mapping){bytes, (size_t)stamp.size, stamp, true, file, NULL};
    }
    return failure;
}

static void close_file(ulna_mapping *mapping) {
    ulna_file_close(mapping->file);
    mapping->is_open = false;
    atomic_fetch_sub(&open_files, 1);
}

ulna_status ulna_mapping_open(const char *path, ulna_mapping *out_mapping, ulna_error *error) {
    ulna_file file;
    ulna_failure failure = ulna_file_open(path, &file);
    if (failure) {
        return ulna_fail(error, ULNA_IO_ERROR, "%s", failure);
    }
    failure = map_whole(file, out_mapping);
    if (failure) {
        ulna_file_close(file);
        return ulna_fail(error, ULNA_IO_ERROR, "%s", failure);
    }
    if (atomic_fetch_add(&open_files, 1) >= MAX_OPEN_FILES) {
        close_file(out_mapping);
    }
    return ULNA_OK;
}

void ulna_mapping_close(ulna_mapping *mapping) {
    if (mapping->bytes) {
        ulna_file_unmap(mapping->bytes, mapping->size);
    }
    if (mapping->is_open) {
        close_file(mapping);
    }
    *mapping = (ulna_mapping){0};
}

bool ulna_mapping_has_changed(const ulna_mapping *mapping) {
    const ulna_file_stamp *then = &mapping->stamp;
    ulna_file_stamp now;
    const ulna_failure failure = mapping->is_open ? ulna_file_read_stamp(mapping->file, &now)
                                                  : ulna_path_read_stamp(mapping->path, &now);
    return !failure && now.volume == then->volume && now.file == then->file &&
           (now.size != then->size || now.modified_nanoseconds != then->modified_nanoseconds);
}

void ulna_mapping_evict(const ulna_mapping *mapping, const void *start, size_t size) {
    const size_t offset = (uintptr_t)start - (uintptr_t)mapping->bytes;
    const bool is_worthwhile = mapping->size > SMALL_FILE_BYTES && size >= SMALL_PART_BYTES;
    if (is_worthwhile && offset < mapping->size && size <= mapping->size - offset) {
        ulna_file_evict(start, size);
    }
}
