// Writes a file all at once or not at all: into a draft beside it, which then takes its place.
#ifndef ULNA_BASE_REPLACEMENT_H
#define ULNA_BASE_REPLACEMENT_H

#include <limits.h>

#include "base/error.h"

typedef struct ulna_replacement {
    int descriptor;
    char target[PATH_MAX];
    char draft[PATH_MAX + 32];
} ulna_replacement;

// The messages of failures do not name the file: the caller adds that. A link stays a link, and a
// file keeps its permissions.
ulna_status ulna_replacement_open(const char *path, ulna_replacement *out_file, ulna_error *error);
// What is skipped reads as zeros.
ulna_status ulna_replacement_write(const ulna_replacement *file, uint64_t offset, const void *bytes,
                                   size_t size, ulna_error *error);
// Puts the draft in place if `status` is ULNA_OK, and else removes it. Returns the outcome.
ulna_status ulna_replacement_close(const ulna_replacement *file, ulna_status status,
                                   ulna_error *error);

#endif
