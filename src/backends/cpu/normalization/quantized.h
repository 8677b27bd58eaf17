// The softmax or normalization of a quantized tensor, lane by lane.
#ifndef ULNA_BACKENDS_CPU_NORMALIZATION_QUANTIZED_H
#define ULNA_BACKENDS_CPU_NORMALIZATION_QUANTIZED_H

#include "backends/cpu/jobs.h"

ulna_status ulna_jobs_add_quantized_lanes(ulna_jobs *jobs, const ulna_node *node, ulna_lanes lanes,
                                          ulna_error *error);

// The `supports` of a layer whose first input and output must stand for real numbers.
static inline ulna_status ulna_cpu_supports_reals(const ulna_cpu *cpu, const ulna_node *node,
                                                  ulna_error *reason) {
    (void)cpu;
    return ulna_cpu_takes_types(ulna_cpu_is_real(&node->inputs[0]->type) &&
                                    ulna_cpu_is_real(&node->outputs[0]->type),
                                node, reason);
}

#endif
