// Convolutions, pools and samples are defined with the channels last, so those of an ONNX graph's
// edges stand between transposes. A planar step does the work of all three nodes with the channels
// first.
#ifndef ULNA_BACKENDS_CPU_CHANNELS_FIRST_H
#define ULNA_BACKENDS_CPU_CHANNELS_FIRST_H

#include "backends/cpu/cpu.h"

// Where there is no transpose, `first` or `last` is `inner`.
typedef struct ulna_planar_nodes {
    ulna_node *first;
    ulna_node *inner;
    ulna_node *last;
} ulna_planar_nodes;

// False unless `node` starts such a run on float32, whose result has its channels first or only
// one.
bool ulna_match_planar(ulna_node *node, const ulna_plan_context *context,
                       ulna_planar_nodes *out_nodes);

// These leave `out_step` as it is if the nodes are quicker apart.
typedef ulna_status ulna_planar_planner(const ulna_cpu *cpu, const ulna_planar_nodes *nodes,
                                        const ulna_plan_context *context, ulna_step_spec *out_step,
                                        ulna_error *error);
ulna_planar_planner ulna_planar_conv_try;
ulna_planar_planner ulna_planar_pool_try;
ulna_planar_planner ulna_planar_sample_try;

#endif
