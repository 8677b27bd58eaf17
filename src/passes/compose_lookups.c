// Replaces elementwise nodes that lead from one 8-bit tensor to another with one look-up. The table
// comes from running those nodes on all 256 values, so the bits are the same.
#include "passes/match.h"
#include "passes/rules.h"

enum {
    MAX_NODES = 12,
    MAX_INPUTS = 3,
    TABLE_SIZE = 256
};

// An expression in one variable. Its nodes come after those that they read.
typedef struct expression {
    ulna_tensor *variable;
    const ulna_node *nodes[MAX_NODES];
    int node_count;
} expression;

static bool is_byte(const ulna_tensor *tensor) {
    return (tensor->type.dtype == ULNA_INT8 || tensor->type.dtype == ULNA_UINT8) &&
           !ulna_has_many_scales(tensor);
}

static int index_of(const expression *found, const ulna_node *node) {
    for (int i = 0; i < found->node_count; i++) {
        if (found->nodes[i] == node) {
            return i;
        }
    }
    return -1;
}

static bool collect_node(expression *found, const ulna_node *node, int depth);

// A byte is the variable, unless only this expression reads it and it can be followed further back.
static bool collect_input(expression *found, ulna_tensor *input, int depth) {
    const ulna_node *producer = input->producer;
    const expression before = *found;
    if (ulna_maps_elements(producer) && (!is_byte(input) || ulna_is_private(input)) &&
        collect_node(found, producer, depth + 1)) {
        return true;
    }
    *found = before;
    found->variable = found->variable ? found->variable : input;
    return is_byte(input) && found->variable == input;
}

static bool collect_node(expression *found, const ulna_node *node, int depth) {
    if (index_of(found, node) >= 0) {
        return true;
    }
    const ulna_tensor *output = node->outputs[0];
    if (depth >= MAX_NODES || node->input_count > MAX_INPUTS || ulna_has_many_scales(output)) {
        return false;
    }
    for (int i = 0; i < (node->op == &ulna_op_lookup ? 1 : node->input_count); i++) {
        ulna_tensor *input = node->inputs[i];
        if (input->is_constant ? ulna_tensor_count(input) != 1
                               : !collect_input(found, input, depth)) {
            return false;
        }
    }
    if (found->node_count == MAX_NODES) {
        return false;
    }
    found->nodes[found->node_count++] = node;
    return true;
}

static ulna_tensor column_of(const ulna_type *type, void *data) {
    return (ulna_tensor){.type = *type, .shape = ULNA_SHAPE(TABLE_SIZE), .data = data};
}

static ulna_tensor *build_table(ulna_builder *builder, const expression *found) {
    uint8_t bytes[TABLE_SIZE];
    for (int i = 0; i < TABLE_SIZE; i++) {
        bytes[i] = (uint8_t)i;
    }
    ulna_tensor variable = column_of(&found->variable->type, bytes);
    uint64_t storage[MAX_NODES][TABLE_SIZE];
    ulna_tensor results[MAX_NODES];
    for (int n = 0; n < found->node_count && builder->status == ULNA_OK; n++) {
        ulna_node node = *found->nodes[n];
        ulna_tensor constants[MAX_INPUTS];
        ulna_tensor *inputs[MAX_INPUTS];
        for (int i = 0; i < node.input_count; i++) {
            const ulna_tensor *input = node.inputs[i];
            const int source = index_of(found, input->producer);
            constants[i] = *input;
            constants[i].shape = ULNA_SHAPE((int64_t)ulna_tensor_count(input));
            inputs[i] = input->is_constant         ? &constants[i]
                        : input == found->variable ? &variable
                                                   : &results[source];
        }
        results[n] = column_of(&node.outputs[0]->type, storage[n]);
        node.inputs = inputs;
        node.outputs = (ulna_tensor *[]){&results[n]};
        builder->status = ulna_node_run(&node, builder->graph->model->memory, builder->error);
    }
    const int last = found->node_count - 1;
    return ulna_build_constant(builder, &found->nodes[last]->outputs[0]->type,
                               &ULNA_SHAPE(TABLE_SIZE), storage[last]);
}

static bool compose_lookup(ulna_rewriter *rewriter, ulna_node *node) {
    expression found = {0};
    if (!ulna_maps_elements(node) || !is_byte(node->outputs[0]) || !collect_node(&found, node, 0) ||
        found.node_count < 2 || !found.variable || found.variable->shape.rank == ULNA_UNKNOWN ||
        found.variable->shape.rank != node->outputs[0]->shape.rank) {
        return false;
    }
    ulna_builder *builder = &rewriter->builder;
    return ulna_rewrite_fuse(rewriter, node,
                             ULNA_BUILD(builder, &ulna_op_lookup, NULL, &node->outputs[0]->type,
                                        found.variable, build_table(builder, &found)));
}

const ulna_rule ulna_rule_compose_lookup = {"compose_lookup", .apply = compose_lookup};
