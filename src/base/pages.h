// The default allocator. Page faults are most of the time that a load takes, so it cares how a
// block gets its pages.
#ifndef ULNA_BASE_PAGES_H
#define ULNA_BASE_PAGES_H

#include <stddef.h>

// The functions of a ulna_allocator.
void *ulna_pages_allocate(void *context, size_t bytes, size_t alignment);
void ulna_pages_free(void *context, void *block, size_t bytes);

// Brings in the pages under a part of a block, by the quickest way. Its content stays.
void ulna_pages_prefault(char *start, size_t bytes);

#endif
