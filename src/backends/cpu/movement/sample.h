// What sampling at points shares with sampling over regions.
#ifndef ULNA_BACKENDS_CPU_MOVEMENT_SAMPLE_H
#define ULNA_BACKENDS_CPU_MOVEMENT_SAMPLE_H

#include "backends/cpu/jobs.h"
#include "backends/cpu/kernels/sample.h"

// Adds a job whose items are the pixels of the node's output, each a blend of about `taps` pixels.
ulna_status ulna_jobs_add_pixel_blends(ulna_jobs *jobs, const ulna_node *node, ulna_job job,
                                       double taps, ulna_error *error);

#endif
