// What each step of a run cost, and the forms in which that is reported.
#ifndef CLI_REPORT_PROFILE_H
#define CLI_REPORT_PROFILE_H

#include "model/engine.h"

// One step, or the sum of all those with one kernel.
typedef struct cost {
    const ulna_step *step;
    size_t index;
    size_t step_count;
    double seconds, operations, bytes;
} cost;

typedef struct profile {
    const engine *engine;
    cost *steps; // In the order in which to list them.
    size_t count;
    double total_seconds;
    const char *statistic; // How many runs' times became one.
    size_t run_count;
    double run_seconds;
} profile;

// One page that needs no other file: the graph, coloured by time and by back end, and the steps.
void profile_write_html(FILE *stream, const profile *times);
// Chrome's trace events for loading, compiling, and the session's last profiled run.
void profile_write_trace(FILE *stream, const engine *loaded);

#endif
