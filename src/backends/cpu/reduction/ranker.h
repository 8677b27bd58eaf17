// Shows arg_reduce and top_k each lane of their input as a dense row, ready for its keys.
#ifndef ULNA_BACKENDS_CPU_REDUCTION_RANKER_H
#define ULNA_BACKENDS_CPU_REDUCTION_RANKER_H

#include "backends/cpu/jobs.h"
#include "backends/cpu/kernels/ranking.h"

typedef struct ulna_ranker {
    const ulna_ranking_kernels *kernels;
    const ulna_node *node;
    ulna_lanes lanes;
    int vector_lanes;
} ulna_ranker;

typedef struct ulna_ranking {
    int axis;
    bool smallest_first;
    void (*visit)(const ulna_ranker *ranker, const ulna_ranked_row *row, int64_t lane,
                  void *scratch);
    int64_t scratch_bytes;
    double cycles; // For each element.
} ulna_ranking;

ulna_status ulna_jobs_add_ranking(ulna_jobs *jobs, const ulna_node *node,
                                  const ulna_ranking *ranking, ulna_error *error);

ulna_status ulna_jobs_add_arg_reduce(ulna_jobs *jobs, ulna_node *node, ulna_error *error);

// For a node whose last output has the positions.
ulna_cpu_supports ulna_cpu_supports_ranking;

#endif
