// For kernels that read memory once, in order. A core gets half as much again from it in a few long
// streams as in one, so each vector of a single row's tile works through its own share of the
// strips.
#ifndef ULNA_KERNELS_GENERIC_STREAMS_H
#define ULNA_KERNELS_GENERIC_STREAMS_H

#include "backends/cpu/kernels/vector.h"

enum {
    STREAM_LEAD_BYTES = 1536
};

// For a loop that reads `bytes` at `address`, and then those that follow. Any address is harmless.
ULNA_INLINE void prefetch_stream(uintptr_t address, int bytes) {
    ULNA_UNROLL
    for (int at = 0; at < bytes; at += ULNA_LINE_BYTES) {
        __builtin_prefetch(
            (const void *)(address + STREAM_LEAD_BYTES + at)); // NOLINT(*-int-to-ptr)
    }
}

#endif
