// Buffers between pages that cannot be touched, so that a step past either end is a crash.
#ifndef ULNA_TESTS_SUPPORT_FENCED_H
#define ULNA_TESTS_SUPPORT_FENCED_H

#include "support/test.h"

typedef struct fenced_buffer {
    void *data;
    char *pages;
    size_t page_bytes; // Of all the pages, the two fences too.
} fenced_buffer;

// The buffer touches the fence after it, or else the one before. It starts full of rubbish.
fenced_buffer fenced_allocate(size_t bytes, bool touches_end);
void fenced_make_read_only(const fenced_buffer *buffer);
// Accepts a zeroed buffer, and leaves one.
void fenced_free(fenced_buffer *buffer);

#endif
