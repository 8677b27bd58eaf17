// Large blocks ask for huge pages, and any pages can be faulted in together. Both are only advice,
// which a system may ignore.
#include "base/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 // Linux has it from 5.14, and older headers lack it.
#endif

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    // A huge page comes as quickly as this much in small ones.
    MIN_HUGE_USE_BYTES = 768 << 10,
    MIN_PREFAULTED_BYTES = 16 << 10,
};

static void advise(char *start, size_t bytes, int advice) {
    const size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise(start - lead, bytes + lead, advice);
}

void ulna_pages_prefault(char *start, size_t bytes) {
    if (bytes >= MIN_PREFAULTED_BYTES) {
        advise(start, bytes, MADV_POPULATE_WRITE);
    }
}

void *ulna_pages_allocate(void *context, size_t bytes, size_t alignment) {
    (void)context;
    void *block;
    if (bytes < HUGE_PAGE_BYTES) {
        return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
    }
    const size_t huge_bytes =
        (bytes + HUGE_PAGE_BYTES - MIN_HUGE_USE_BYTES) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if (posix_memalign(&block, HUGE_PAGE_BYTES, bytes > huge_bytes ? bytes : huge_bytes) != 0) {
        return NULL;
    }
    advise(block, huge_bytes, MADV_HUGEPAGE);
    return block;
}

void ulna_pages_free(void *context, void *block, size_t bytes) {
    (void)context;
    (void)bytes;
    free(block);
}
