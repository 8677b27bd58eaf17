// The sweep: offers nodes to rules, keeps shapes up to date, and removes dead code.
#include "passes/rewriter.h"

#include <string.h>

#include "base/arithmetic.h"
#include "ops/elementwise.h"
#include "passes/sensitivity.h"
#include "platform/platform.h"

enum {
    // No set of rules needs this many; the bound makes sure that a sweep ends whatever they do.
    MAX_REWRITES_PER_NODE = 32,
    SPARE_NODES = 1024, // For those that inlining brings in.
    // Merging origins copies them, so a node that has this many takes no more.
    MAX_ORIGINS = 32,
    // Testing all of a node's outputs whenever one loses a reader takes quadratic time. A node with
    // more than this many is found dead only when a sweep visits it.
    MAX_WATCHED_OUTPUTS = 64
};

typedef struct ulna_orphan {
    ulna_tensor *tensor;
    struct ulna_orphan *next;
} ulna_orphan;

typedef struct ulna_active_rule {
    const ulna_rule *rule; // NULL ends a list.
    void *state;
} ulna_active_rule;

void *ulna_rewrite_state(ulna_rewriter *rewriter) {
    ulna_active_rule *active = rewriter->active;
    if (!active->state) {
        active->state = active->rule->create_state(rewriter);
    }
    return active->state;
}

void *ulna_rewrite_memory(ulna_rewriter *rewriter, size_t count, size_t item_bytes) {
    ulna_builder *builder = &rewriter->builder;
    if (builder->status != ULNA_OK) {
        return NULL;
    }
    void *items = ulna_arena_allocate(&rewriter->scratch, count, item_bytes, builder->error);
    ulna_build_check(builder, items ? ULNA_OK : ULNA_OUT_OF_MEMORY);
    return items;
}

void ulna_rewrite_release(ulna_rewriter *rewriter, ulna_tensor *tensor) {
    if (!tensor) {
        return;
    }
    ulna_orphan *orphan = rewriter->spare_orphans;
    if (orphan) {
        rewriter->spare_orphans = orphan->next;
    } else {
        orphan = ulna_rewrite_memory(rewriter, 1, sizeof *orphan);
    }
    if (orphan) {
        *orphan = (ulna_orphan){tensor, rewriter->orphans};
        rewriter->orphans = orphan;
    }
}

// Adds what `other` knows about the same value.
static void learn_shape(ulna_shape *shape, const ulna_shape *other) {
    if (shape->rank == ULNA_UNKNOWN) {
        *shape = *other;
    }
    for (int axis = 0; shape->rank == other->rank && axis < shape->rank; axis++) {
        if (shape->dims[axis] == ULNA_UNKNOWN) {
            shape->dims[axis] = other->dims[axis];
        }
    }
}

bool ulna_rewrite_replace(ulna_rewriter *rewriter, ulna_tensor *tensor, ulna_tensor *replacement) {
    if (!replacement || rewriter->builder.status != ULNA_OK) {
        return true;
    }
    if (replacement->producer && !replacement->uses) {
        learn_shape(&replacement->shape, &tensor->shape);
        replacement->name = tensor->name;
        replacement->dim_names =
            replacement->shape.rank == tensor->shape.rank ? tensor->dim_names : NULL;
    }
    ulna_tensor_replace(tensor, replacement);
    ulna_rewrite_release(rewriter, tensor);
    return true;
}

bool ulna_rewrite_fuse(ulna_rewriter *rewriter, ulna_node *node, ulna_tensor *fused) {
    rewriter->heir = fused ? fused->producer : NULL;
    return ulna_rewrite_replace(rewriter, node->outputs[0], fused);
}

bool ulna_rewrite_fuse_cast(ulna_rewriter *rewriter, ulna_node *node, ulna_tensor *fused) {
    ulna_tensor *output = node->outputs[0];
    rewriter->heir = fused ? fused->producer : NULL;
    return ulna_rewrite_replace(rewriter, output,
                                ulna_build_convert(&rewriter->builder, fused, &output->type));
}

bool ulna_rewrite_input(ulna_rewriter *rewriter, ulna_node *node, int index, ulna_tensor *tensor) {
    if (rewriter->builder.status == ULNA_OK) {
        ulna_rewrite_release(rewriter, node->inputs[index]);
        ulna_node_set_input(node, index, tensor);
        rewriter->heir = node;
    }
    return true;
}

bool ulna_clone_begin(ulna_rewriter *rewriter, const ulna_node *node, ulna_clone *out_clone) {
    const ulna_clone clone = {
        .original = node,
        .attrs = ulna_rewrite_memory(rewriter, node->op->attrs_bytes, 1),
        .inputs = ulna_rewrite_memory(rewriter, node->input_count, sizeof(ulna_tensor *)),
        .output_types = ulna_rewrite_memory(rewriter, node->output_count, sizeof(ulna_type))};
    if (!clone.attrs || !clone.inputs || !clone.output_types) {
        return false;
    }
    memcpy(clone.attrs, node->attrs, node->op->attrs_bytes);
    memcpy(clone.inputs, node->inputs, node->input_count * sizeof(ulna_tensor *));
    for (int i = 0; i < node->output_count; i++) {
        clone.output_types[i] = node->outputs[i]->type;
    }
    *out_clone = clone;
    return true;
}

bool ulna_clone_is_valid(const ulna_clone *clone) {
    ulna_tensor output = {.type = clone->output_types[0],
                          .shape = ulna_shape_unknown(ULNA_UNKNOWN)};
    ulna_node trial = *clone->original;
    trial.attrs = clone->attrs;
    trial.inputs = clone->inputs;
    trial.outputs = (ulna_tensor *[]){&output};
    return trial.op->check(&trial, NULL) == ULNA_OK && ulna_node_infer(&trial, NULL) == ULNA_OK &&
           ulna_type_equal(&output.type, &clone->output_types[0]);
}

ulna_tensor **ulna_clone_build(ulna_rewriter *rewriter, const ulna_clone *clone) {
    const ulna_node *original = clone->original;
    return ulna_build_node(&rewriter->builder,
                           &(ulna_node_spec){original->op, clone->attrs, clone->inputs,
                                             original->input_count, original->output_count,
                                             clone->output_types});
}

ulna_tensor *ulna_clone_build_value(ulna_rewriter *rewriter, const ulna_clone *clone) {
    ulna_tensor **outputs = ulna_clone_build(rewriter, clone);
    return outputs ? outputs[0] : NULL;
}

// Control nodes have effects, so they stay.
static bool is_dead(const ulna_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i]->uses) {
            return false;
        }
    }
    return !(node->op->flags & ULNA_OP_CONTROL);
}

static bool has_room_for_origins(const ulna_node *node) {
    int count = 0;
    for (const ulna_origin *origin = node->origins; origin; origin = origin->next) {
        count++;
    }
    return count < MAX_ORIGINS;
}

void ulna_rewrite_remove(ulna_rewriter *rewriter, ulna_node *node) {
    ulna_builder *builder = &rewriter->builder;
    ulna_node *heir = rewriter->heir;
    if (heir && heir->origins != node->origins && has_room_for_origins(heir)) {
        ulna_build_check(builder, ulna_node_absorb(heir, node, builder->error));
    }
    for (int i = 0; i < node->input_count; i++) {
        ulna_rewrite_release(rewriter, node->inputs[i]);
    }
    ulna_node_remove(node);
}

static void remove_orphans(ulna_rewriter *rewriter) {
    while (rewriter->orphans) {
        ulna_orphan *orphan = rewriter->orphans;
        ulna_tensor *tensor = orphan->tensor;
        rewriter->orphans = orphan->next;
        orphan->next = rewriter->spare_orphans;
        rewriter->spare_orphans = orphan;
        if (tensor->uses) {
            continue;
        }
        ulna_node *producer = tensor->producer;
        if (producer && producer->output_count <= MAX_WATCHED_OUTPUTS && is_dead(producer)) {
            ulna_rewrite_remove(rewriter, producer);
        } else if (tensor->data && ulna_tensor_count(tensor) > ULNA_SMALL_ELEMENTS) {
            ulna_model_release_constant(rewriter->builder.graph->model, tensor);
        }
    }
    rewriter->heir = NULL;
}

// Earlier rewrites may have settled some of the node's inputs, which must then be checked even if
// its own shape is known.
static void update_shape(ulna_builder *builder, ulna_node *node) {
    if (node->op->flags & ULNA_OP_CONTROL) {
        return;
    }
    const ulna_shape before = node->outputs[0]->shape;
    builder->status = ulna_node_infer(node, builder->error);
    learn_shape(&node->outputs[0]->shape, &before);
}

static double trace_start(const ulna_optimizer *optimizer) {
    return optimizer->trace ? ulna_clock_seconds() : 0;
}

static bool may_rewrite(const ulna_optimizer *optimizer, const ulna_rule *rule) {
    return rule->is_required || optimizer->rewrite_count < optimizer->max_rewrites;
}

static ulna_status record(ulna_optimizer *optimizer, const ulna_rule *rule, const ulna_node *node,
                          double start, ulna_error *error) {
    optimizer->rewrite_count++;
    return optimizer->trace ? optimizer->trace(optimizer->context, rule, node, start, error)
                            : ULNA_OK;
}

static bool has_sensitive_output(const ulna_rewriter *rewriter, const ulna_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const int32_t id = node->outputs[i]->id;
        if (id < rewriter->sensitive_capacity && rewriter->is_sensitive[id]) {
            return true;
        }
    }
    return false;
}

// Marks the tensors from `first` on, which a rule has made for a sensitive result.
static void mark_sensitive(ulna_rewriter *rewriter, int32_t first) {
    const int32_t count = rewriter->builder.graph->tensor_count;
    if (count > rewriter->sensitive_capacity) {
        const int32_t capacity = (int32_t)ulna_min(2 * (int64_t)count, INT32_MAX);
        bool *grown = ulna_rewrite_memory(rewriter, capacity, sizeof *grown);
        if (!grown) {
            return;
        }
        memcpy(grown, rewriter->is_sensitive, rewriter->sensitive_capacity * sizeof *grown);
        rewriter->is_sensitive = grown;
        rewriter->sensitive_capacity = capacity;
    }
    for (int32_t id = first; id < count; id++) {
        rewriter->is_sensitive[id] = true;
    }
}

static void find_sensitive(ulna_rewriter *rewriter) {
    ulna_builder *builder = &rewriter->builder;
    const int32_t count = builder->graph->tensor_count;
    rewriter->is_sensitive = ulna_rewrite_memory(rewriter, count, sizeof(bool));
    if (rewriter->is_sensitive) {
        rewriter->sensitive_capacity = count;
        builder->status = ulna_find_sensitive_tensors(builder->graph, rewriter->is_sensitive,
                                                      &rewriter->scratch, builder->error);
    }
}

static bool may_offer(const ulna_optimizer *optimizer, const ulna_rule *rule, const ulna_node *node,
                      bool is_sensitive) {
    return may_rewrite(optimizer, rule) && !(is_sensitive && rule->changes_rounding) &&
           (!optimizer->is_filtering || optimizer->backend_filter(optimizer->context, rule, node));
}

static bool visit(ulna_optimizer *optimizer, ulna_rewriter *rewriter, ulna_node *node,
                  ulna_active_rule *rules) {
    ulna_builder *builder = &rewriter->builder;
    if (is_dead(node)) {
        ulna_rewrite_remove(rewriter, node);
        return true;
    }
    if (optimizer->settled_graph != node->graph ||
        optimizer->settled_count != optimizer->rewrite_count) {
        update_shape(builder, node);
    }
    const bool is_sensitive = has_sensitive_output(rewriter, node);
    const int32_t first_new_tensor = builder->graph->tensor_count;
    const bool takes_any = !is_sensitive && !optimizer->is_filtering &&
                           optimizer->rewrite_count < optimizer->max_rewrites;
    for (; rules->rule && builder->status == ULNA_OK; rules++) {
        const ulna_rule *rule = rules->rule;
        const double start = trace_start(optimizer);
        rewriter->active = rules;
        if (!(takes_any || may_offer(optimizer, rule, node, is_sensitive)) ||
            !rule->apply(rewriter, node)) {
            continue;
        }
        if (is_sensitive) {
            mark_sensitive(rewriter, first_new_tensor);
        }
        if (builder->status == ULNA_OK) {
            builder->status = record(optimizer, rule, node, start, builder->error);
        }
        return true;
    }
    return false;
}

static void visit_all(ulna_optimizer *optimizer, ulna_rewriter *rewriter, ulna_active_rule *rules) {
    ulna_graph *graph = rewriter->builder.graph;
    int64_t rewrites_left = ((int64_t)graph->node_count + SPARE_NODES) * MAX_REWRITES_PER_NODE;
    const double earlier_rewrites = optimizer->rewrite_count;
    ulna_node *node = graph->first;
    while (node && rewrites_left > 0 && rewriter->builder.status == ULNA_OK) {
        const ulna_node *previous = node->previous;
        rewriter->builder = ulna_build_before(node, rewriter->builder.error);
        if (!visit(optimizer, rewriter, node, rules)) {
            node = ulna_prefetch_ahead(node, node->next);
            continue;
        }
        rewrites_left--;
        node = previous ? previous->next : graph->first;
        remove_orphans(rewriter);
        while (node && !node->graph) {
            node = node->next;
        }
    }
    optimizer->settled_graph = graph;
    optimizer->settled_count = earlier_rewrites;
}

static ulna_status apply_to_graph(ulna_optimizer *optimizer, const ulna_rule *rule,
                                  ulna_graph *graph, ulna_error *error) {
    const double start = trace_start(optimizer);
    bool has_changed = false;
    if (may_rewrite(optimizer, rule)) {
        ULNA_TRY(rule->apply_to_graph(graph, &has_changed, error));
    }
    return has_changed ? record(optimizer, rule, NULL, start, error) : ULNA_OK;
}

static bool is_enabled(const ulna_optimizer *optimizer, const ulna_rule *rule) {
    for (const char *name = optimizer->disabled_rules; name && *name; name += *name == ',') {
        const size_t length = strcspn(name, ",");
        if (strncmp(name, rule->name, length) == 0 && !rule->name[length]) {
            return false;
        }
        name += length;
    }
    return rule->is_required || !optimizer->runs_required_only;
}

static ulna_active_rule *activate(const ulna_optimizer *optimizer, ulna_rewriter *rewriter,
                                  const ulna_rule *const *rules) {
    size_t count = 0;
    while (rules[count]) {
        count++;
    }
    ulna_active_rule *active = ulna_rewrite_memory(rewriter, count + 1, sizeof *active);
    for (ulna_active_rule *next = active; active && *rules; rules++) {
        if (is_enabled(optimizer, *rules)) {
            next++->rule = *rules;
            if ((*rules)->changes_rounding && !rewriter->is_sensitive) {
                find_sensitive(rewriter);
            }
        }
    }
    return active;
}

ulna_status ulna_sweep(ulna_optimizer *optimizer, ulna_graph *graph, const ulna_rule *const *rules,
                       ulna_error *error) {
    ulna_rewriter rewriter = {.builder = ulna_build_into(graph, error),
                              .scratch = {.memory = graph->model->memory},
                              .budget = &optimizer->budget};
    ulna_active_rule *active = activate(optimizer, &rewriter, rules);
    if (active && active->rule && active->rule->apply_to_graph) {
        rewriter.builder.status = apply_to_graph(optimizer, active->rule, graph, error);
    } else if (active && (active->rule || (!rules[0] && !optimizer->runs_required_only))) {
        visit_all(optimizer, &rewriter, active);
    }
    ulna_arena_clear(&rewriter.scratch);
    return rewriter.builder.status;
}
