// The order in which the rewrites run.
#include "base/arithmetic.h"
#include "passes/passes.h"
#include "passes/rules.h"

#define SWEEP(...) ((ulna_rule *const[]){__VA_ARGS__, NULL})

static ulna_rule *const *const SWEEPS[] = {
    SWEEP(NULL),
    SWEEP(ulna_remove_identity, ulna_fold_constant, ulna_fold_clamp),
};

// Folding may pass over the model's constants a few times, and do a little more besides.
static ulna_fold_budget budget_for(const ulna_model *model) {
    ulna_fold_budget budget = {.operations = 1 << 26, .growth_elements = 1 << 24};
    for (int g = 0; g < model->graph_count; g++) {
        const ulna_graph *graph = model->graphs[g];
        for (int t = 0; t < graph->tensor_count; t++) {
            if (graph->tensors[t]->is_constant) {
                budget.operations += 8 * (double)ulna_tensor_count(graph->tensors[t]);
            }
        }
    }
    return budget;
}

ulna_status ulna_optimize(ulna_model *model, ulna_error *error) {
    ulna_fold_budget budget = budget_for(model);
    for (int g = 0; g < model->graph_count; g++) {
        for (size_t i = 0; i < ULNA_COUNT_OF(SWEEPS); i++) {
            ULNA_TRY(ulna_sweep(model->graphs[g], SWEEPS[i], &budget, error));
        }
    }
    return ULNA_OK;
}
