// The order in which the rewrites run.
#include <string.h>

#include "base/arithmetic.h"
#include "passes/passes.h"
#include "passes/rules.h"

#define TIDY                                                                                       \
    &ulna_rule_remove_identity, &ulna_rule_simplify_shape, &ulna_rule_simplify_view,               \
        &ulna_rule_merge_transposes, &ulna_rule_fold_constant_but_weights

static const ulna_rule *const *const SWEEPS[] = {
    // Dead code alone, so that none is folded, or counted as a reader.
    ULNA_RULES(NULL),
    // Patterns match only once repeats have merged, and conversions have cancelled between nodes
    // that move elements.
    ULNA_RULES(TIDY, &ulna_rule_inline_branch, &ulna_rule_skip_broadcast,
               &ulna_rule_keep_reduced_axes, &ulna_rule_sink_dequantize,
               &ulna_rule_cancel_dequantize, &ulna_rule_merge_repeat),
    ULNA_RULES(&ulna_rule_remove_neutral_arithmetic, &ulna_rule_fuse_square,
               &ulna_rule_fuse_activation, &ulna_rule_fuse_norm, &ulna_rule_fuse_softmax,
               &ulna_rule_fuse_shuffle, &ulna_rule_fuse_rope, &ulna_rule_append_to_cache),
    ULNA_RULES(TIDY, &ulna_rule_absorb_static_layout, &ulna_rule_sink_transpose,
               &ulna_rule_sink_transpose_through_view, &ulna_rule_unflatten_matmul,
               &ulna_rule_fuse_attention, &ulna_rule_absorb_into_attention,
               &ulna_rule_simplify_mask, &ulna_rule_merge_repeat),
    // With the transposes gone, a product meets its bias, its clamp and its conversions.
    ULNA_RULES(TIDY, &ulna_rule_absorb_casts, &ulna_rule_unflatten_matmul, &ulna_rule_clear_view,
               &ulna_rule_fuse_activation, &ulna_rule_fold_transpose_into_matmul,
               &ulna_rule_fold_channel_affine, &ulna_rule_fold_clamp, &ulna_rule_fold_pad,
               &ulna_rule_sink_dequantize, &ulna_rule_cancel_dequantize,
               &ulna_rule_quantize_operator),
    ULNA_RULES(&ulna_rule_keep_weights_quantized, &ulna_rule_fold_transpose_into_matmul),
    ULNA_RULES(&ulna_rule_fold_constant, TIDY, &ulna_rule_remove_neutral_arithmetic,
               &ulna_rule_fold_transpose_into_pool, &ulna_rule_transpose_to_view,
               &ulna_rule_slice_gather, &ulna_rule_clear_view, &ulna_rule_fold_channel_affine,
               &ulna_rule_fold_clamp, &ulna_rule_fold_pad, &ulna_rule_fuse_dilation,
               &ulna_rule_move_pointwise, &ulna_rule_unit_depthwise, &ulna_rule_compose_lookup,
               &ulna_rule_extend_concat, &ulna_rule_merge_repeat),
};

// Each of these has a sweep of its own, as a back end's rules do. A change is followed by CLEAN_UP.
static const ulna_rule *const *const LATE_RULES =
    ULNA_RULES(&ulna_rule_skip_unread, &ulna_rule_sink_into_branch);
static const ulna_rule *const *const CLEAN_UP =
    ULNA_RULES(&ulna_rule_fold_constant, TIDY, &ulna_rule_merge_repeat);
static const ulna_rule *const *const LAST_SWEEP = ULNA_RULES(&ulna_rule_order_nodes);

// What folding and inlining may add to one model, in all.
enum {
    MAX_GROWTH_ELEMENTS = 1 << 24
};

static bool has_work(const ulna_rule *rule, const ulna_graph *graph) {
    const ulna_node *node = graph->first;
    while (node && rule->may_start_at && !rule->may_start_at(node)) {
        node = node->next;
    }
    return node || !rule->may_start_at;
}

static ulna_status sweep_each(ulna_optimizer *optimizer, ulna_graph *graph,
                              const ulna_rule *const *rules, bool is_filtered, ulna_error *error) {
    for (; rules && *rules; rules++) {
        if (!has_work(*rules, graph)) {
            continue;
        }
        const double earlier_rewrites = optimizer->rewrite_count;
        optimizer->is_filtering = is_filtered;
        ULNA_TRY(ulna_sweep(optimizer, graph, ULNA_RULES(*rules), error));
        optimizer->is_filtering = false;
        if (optimizer->rewrite_count > earlier_rewrites) {
            ULNA_TRY(ulna_sweep(optimizer, graph, CLEAN_UP, error));
        }
    }
    return ULNA_OK;
}

static ulna_status optimize_graph(ulna_optimizer *optimizer, ulna_graph *graph,
                                  const ulna_rule *const *backend_rules, ulna_error *error) {
    for (size_t i = 0; i < ULNA_COUNT_OF(SWEEPS); i++) {
        ULNA_TRY(ulna_sweep(optimizer, graph, SWEEPS[i], error));
    }
    ULNA_TRY(sweep_each(optimizer, graph, LATE_RULES, false, error));
    ULNA_TRY(sweep_each(optimizer, graph, backend_rules, optimizer->backend_filter != NULL, error));
    return ulna_sweep(optimizer, graph, LAST_SWEEP, error);
}

// The first in alphabetical order of `best` and those of the rules' names that come after `last`.
static const char *next_name_in(const ulna_rule *const *rules, const char *last, const char *best) {
    for (; rules && *rules; rules++) {
        const char *name = (*rules)->name;
        best = strcmp(name, last) > 0 && (!best || strcmp(name, best) < 0) ? name : best;
    }
    return best;
}

// Steps through the names of all the rules, from "" to NULL.
static const char *next_name(const ulna_rule *const *backend_rules, const char *last) {
    const char *best = next_name_in(backend_rules, last, NULL);
    for (size_t i = 0; i < ULNA_COUNT_OF(SWEEPS); i++) {
        best = next_name_in(SWEEPS[i], last, best);
    }
    return next_name_in(LAST_SWEEP, last, next_name_in(LATE_RULES, last, best));
}

static ulna_status check_name(const char *name, size_t length,
                              const ulna_rule *const *backend_rules, ulna_error *error) {
    for (const char *known = ""; (known = next_name(backend_rules, known));) {
        if (strncmp(name, known, length) == 0 && !known[length]) {
            return ULNA_OK;
        }
    }
    ulna_error_set(error, ULNA_INVALID_ARGUMENT,
                   "option 'disable_rules': there is no rule '%.*s'; there are",
                   (int)ulna_min((int64_t)length, 100), name);
    const char *separator = "";
    for (const char *known = ""; (known = next_name(backend_rules, known)); separator = ",") {
        ulna_error_append(error, "%s %s", separator, known);
    }
    return ULNA_INVALID_ARGUMENT;
}

ulna_status ulna_optimize(ulna_model *model, ulna_optimize_settings settings, ulna_error *error) {
    ulna_optimizer optimizer = {
        .budget = {.operations = model->limits.max_folding - model->limits.folding,
                   .growth_elements = MAX_GROWTH_ELEMENTS},
        .runs_required_only = !ulna_options_flag(settings.options, "optimize"),
        .disabled_rules = ulna_options_get(settings.options, "disable_rules"),
        .max_rewrites = ulna_options_number(settings.options, "max_rewrites"),
        .trace = settings.trace,
        .backend_filter = settings.backend_filter,
        .context = settings.context};
    for (const char *name = optimizer.disabled_rules; name && *name; name += *name == ',') {
        const size_t length = strcspn(name, ",");
        ULNA_TRY(check_name(name, length, settings.backend_rules, error));
        name += length;
    }
    for (int g = 0; g < model->graph_count; g++) {
        ULNA_TRY(optimize_graph(&optimizer, model->graphs[g], settings.backend_rules, error));
    }
    return ULNA_OK;
}
