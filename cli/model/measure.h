// Runs a model over and over, for the commands that time it.
#ifndef CLI_MODEL_MEASURE_H
#define CLI_MODEL_MEASURE_H

#include "base/timing.h"
#include "model/engine.h"

extern const flag measure_flags[];

typedef struct measurement {
    double first_run_seconds;
    size_t run_count;
    timing_summary run;
    // A summary for each of the session's steps, zero unless `by_step`. The caller frees it.
    timing_summary *steps;
} measurement;

// Warms up, then times runs for as long as the flags say.
measurement measure(const engine *loaded, const arguments *given, bool by_step);

#endif
