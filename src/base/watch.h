// What ends a run early: a cancellation, or a deadline. Long loops ask it whether to go on, and
// just stop; whoever started them then asks again, and reports the error.
#ifndef ULNA_BASE_WATCH_H
#define ULNA_BASE_WATCH_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct ulna_watch {
    atomic_bool is_cancelled; // Until ulna_watch_check has reported it.
    double timeout_seconds;   // 0 for none.
    double deadline;
} ulna_watch;

// Sets the deadline of a run that starts now.
void ulna_watch_start(ulna_watch *watch);

// Whether to stop; once true, it stays so for the run. Any thread may ask, and it is cheap enough
// for inner loops. `watch` may be NULL.
bool ulna_watch_has_fired(const ulna_watch *watch);

// Fails with ULNA_CANCELLED if the watch, which may be NULL, has fired.
ulna_status ulna_watch_check(ulna_watch *watch, ulna_error *error);

#endif
