// A steady clock.
#ifndef ULNA_BASE_CLOCK_H
#define ULNA_BASE_CLOCK_H

#include <time.h>

static inline double ulna_clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
