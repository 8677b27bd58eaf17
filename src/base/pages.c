// Large blocks ask for huge pages, and any pages can be faulted in together. Both are only advice,
// which a system may ignore.
#include "base/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 // Linux has it from 5.14, and older headers lack it.
#endif

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    // A huge page comes as quickly as this much in small ones.
    MIN_HUGE_USE_BYTES = 768 << 10,
    MIN_PREFAULTED_BYTES = 16 << 10,
};

// A huge page takes a fraction of this, and its worth of small ones a little less.
static const double SLOW_HUGE_PAGE_SECONDS = 0.002;

static void advise(char *start, size_t bytes, int advice) {
    const size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise(start - lead, bytes + lead, advice);
}

// Faults in `bytes`, which lie within one huge page. That is slow if the kernel must first compact
// memory, or a virtual machine ask its host for some. Then small pages are better for the `rest`.
static void populate(char *start, size_t bytes, size_t rest_bytes) {
    const double began = ulna_clock_seconds();
    advise(start, bytes, MADV_POPULATE_WRITE);
    if (rest_bytes && ulna_clock_seconds() - began > SLOW_HUGE_PAGE_SECONDS) {
        advise(start + bytes, rest_bytes, MADV_NOHUGEPAGE);
    }
}

void ulna_pages_prefault(char *start, size_t bytes) {
    while (bytes >= MIN_PREFAULTED_BYTES) {
        const size_t page_rest = HUGE_PAGE_BYTES - (uintptr_t)start % HUGE_PAGE_BYTES;
        const size_t part = bytes < page_rest ? bytes : page_rest;
        bytes -= part;
        populate(start, part, bytes);
        start += part;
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
    populate(block, HUGE_PAGE_BYTES, huge_bytes - HUGE_PAGE_BYTES); // Its header is written next.
    return block;
}

void ulna_pages_free(void *context, void *block, size_t bytes) {
    (void)context;
    (void)bytes;
    free(block);
}
