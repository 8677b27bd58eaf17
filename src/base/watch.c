// Tells whether a run was cancelled or is past its deadline.
#include "base/watch.h"

#include "base/clock.h"

// It lags by a few milliseconds, and takes a few nanoseconds to read.
static double coarse_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void ulna_watch_start(ulna_watch *watch) {
    if (watch->timeout_seconds > 0) {
        watch->deadline = ulna_clock_seconds() + watch->timeout_seconds;
    }
}

bool ulna_watch_has_fired(const ulna_watch *watch) {
    return watch && (atomic_load_explicit(&watch->is_cancelled, memory_order_relaxed) ||
                     (watch->timeout_seconds > 0 && coarse_seconds() > watch->deadline));
}

ulna_status ulna_watch_check(ulna_watch *watch, ulna_error *error) {
    if (!ulna_watch_has_fired(watch)) {
        return ULNA_OK;
    }
    if (atomic_exchange(&watch->is_cancelled, false)) {
        return ulna_fail(error, ULNA_CANCELLED, "the run was cancelled");
    }
    return ulna_fail(error, ULNA_CANCELLED, "the run passed its timeout of %g s",
                     watch->timeout_seconds);
}
