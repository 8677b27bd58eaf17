// Asking for memory before it is needed.
#ifndef ULNA_KERNELS_PREFETCH_H
#define ULNA_KERNELS_PREFETCH_H

#include "backends/cpu/kernels/table.h"

// Asks for a line to be brought into the second cache. Any address is harmless.
static inline void ulna_prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(*-int-to-ptr)
}

// Memory that will soon be needed. It may reach outside any tensor.
typedef struct ulna_prefetch_range {
    uintptr_t start;
    int64_t bytes;
} ulna_prefetch_range;

// For a step that has no loop of its own in which to spread the requests.
static inline void ulna_prefetch_at_once(ulna_prefetch_range range) {
    for (int64_t at = 0; at < range.bytes; at += ULNA_LINE_BYTES) {
        ulna_prefetch(range.start + at);
    }
}

#endif
