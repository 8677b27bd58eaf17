// Writes a file all at once or not at all: into a draft beside it, which then takes its place.
// It needs nothing but libc, since the command compiles it too.
#ifndef ULNA_BASE_REPLACEMENT_H
#define ULNA_BASE_REPLACEMENT_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Failure is sticky: only ulna_replacement_close need be checked.
typedef struct ulna_replacement {
    const char *failure; // Its cause, which does not name the file; or NULL.
    int descriptor;
    char target[PATH_MAX];
    char draft[PATH_MAX + 32];
} ulna_replacement;

// A link stays a link, and a file keeps its permissions.
void ulna_replacement_open(const char *path, ulna_replacement *out_file);
// What is skipped reads as zeros.
void ulna_replacement_write(ulna_replacement *file, uint64_t offset, const void *bytes,
                            size_t size);
// Waits for the disk, so that even a cut in the power leaves one of the two files whole.
void ulna_replacement_flush(ulna_replacement *file);
// Puts the draft in place if it `is_wanted` and nothing failed, and else removes it. Returns the
// cause of a failure, or NULL.
const char *ulna_replacement_close(ulna_replacement *file, bool is_wanted);

#endif
