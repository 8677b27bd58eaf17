// Files mapped into memory, read-only.
#ifndef ULNA_BASE_MAPPING_H
#define ULNA_BASE_MAPPING_H

#include "base/error.h"

typedef struct ulna_mapping {
    const uint8_t *bytes;
    size_t size;
} ulna_mapping;

// The message of a failure does not name the file: the caller adds that.
ulna_status ulna_mapping_open(const char *path, ulna_mapping *out_mapping, ulna_error *error);
void ulna_mapping_close(ulna_mapping *mapping);

// Lets go of the pages under a range that will not be read soon; they are still readable. Does
// nothing if the range is not in the mapping.
void ulna_mapping_evict(const ulna_mapping *mapping, const void *start, size_t size);

#endif
