// Runs seeded random operators and graphs on any back end, instruction set and thread count, and
// compares each with the unoptimized graph on `ref`. Integer and quantized results must be the same
// bits.
//
// Each case runs several times in one session, with new values and, if it is dynamic, new shapes.
// Inputs and outputs lie in caller's buffers against guard pages.
#ifndef ULNA_TESTS_HARNESS_HARNESS_H
#define ULNA_TESTS_HARNESS_HARNESS_H

#include "harness/trial.h"

typedef struct harness_target {
    // A case goes to the first of these alone if it can, and else to the whole list.
    const char *backends;
    const char *isa; // NULL for the best.
    int threads;
    bool fp16;
} harness_target;

typedef struct harness_plan {
    const harness_target *targets;
    int target_count;
    uint64_t seed;      // Of a recipe's first case; the others count on from it.
    int cases;          // For a recipe of weight 1.
    const char *recipe; // NULL for all.
    bool is_verbose;    // Names each case before it runs, which finds one that crashes.
    trial_script script;
    double max_operations; // A case with more is left out. 0 for no limit.
} harness_plan;

typedef struct harness_result {
    int comparisons; // Cases times targets.
    int unaided;     // Those that the first back end ran alone.
    int failures;    // Each is printed, with its graph and seed.
} harness_result;

harness_result harness_run(const harness_plan *plan);

// NULL after the last.
const trial_recipe *harness_recipe(int index);
// Of what `t` held, only its script counts.
ulna_model *harness_build_case(const trial_recipe *recipe, uint64_t seed, trial *t);

ulna_status harness_open_session(const ulna_model *model, const harness_target *target,
                                 bool optimizes, ulna_session **out_session, ulna_error *error);

// Builds the cases from seed 1 on, other than the networks, and shows each node.
typedef void harness_visitor(void *context, const ulna_node *node);
void harness_visit_nodes(int cases, harness_visitor *visit, void *context);

// Whether `actual` is `expected`, as nearly as its type allows. If not, `out_why` says where.
// `tolerance` is for float32, as a share of an element's size and of the tensor's.
bool harness_tensors_match(const ulna_tensor *expected, const ulna_tensor *actual, double tolerance,
                           ulna_error *out_why);

#endif
