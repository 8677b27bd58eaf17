// Evaluates the nodes behind a mask for one band. Whatever it cannot see through stays as it is.
#include "passes/mask_bands.h"

#include <string.h>

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/view.h"
#include "passes/match.h"
#include "passes/sizes.h"

enum {
    MAX_VISITS = 256
};

// How the queries and the keys run through a tensor: its axis for each, or -1 if it broadcasts
// there, and the index of the first.
typedef struct placement {
    int axes[2];
    ulna_linear_form offsets[2];
} placement;

typedef struct evaluation {
    ulna_builder *builder;
    int64_t diagonal;
    bool adds_nodes;
    int visits;
    int comparisons; // Met so far.
    bool has_failed;
    ulna_mask_bands bands;
} evaluation;

// factors[ULNA_QUERIES] * query + factors[ULNA_KEYS] * key + rest.
typedef struct position {
    int factors[2];
    ulna_linear_form rest;
} position;

static void note_extent(evaluation *self, int role, ulna_linear_form end,
                        const ulna_linear_form *offset) {
    self->has_failed |=
        self->bands.extent_count == ULNA_MAX_EXTENTS || !ulna_form_add(&end, offset, -1);
    if (!self->has_failed) {
        self->bands.extents[self->bands.extent_count++] = (struct ulna_extent){role, end};
    }
}

// ---- From a node's output to its input

static placement into_operand(const ulna_tensor *output, const ulna_tensor *input, placement at) {
    for (int role = 0; role < 2; role++) {
        const int axis = at.axes[role] - (output->shape.rank - input->shape.rank);
        at.axes[role] = at.axes[role] >= 0 && axis >= 0 && input->shape.dims[axis] != 1 ? axis : -1;
    }
    return at;
}

// The input, if a view that only adds or drops axes of size 1 made the tensor.
static ulna_tensor *into_view(const ulna_tensor *output, placement *at) {
    ulna_tensor *input = ulna_match_reshape(output);
    int sources[ULNA_MAX_RANK];
    if (!input || input->shape.rank == ULNA_UNKNOWN ||
        !ulna_map_wide_axes(output, input, sources)) {
        return NULL;
    }
    for (int role = 0; role < 2; role++) {
        at->axes[role] = at->axes[role] < 0 ? -1 : sources[at->axes[role]];
    }
    return input;
}

// The axis, if a slice takes a run of the queries or of the keys, counted from the start; else -1.
static int into_slice(evaluation *self, const ulna_node *node, placement *at) {
    const ulna_slice_attrs *attrs = node->attrs;
    const ulna_tensor *steps = node->inputs[3];
    const ulna_tensor *axes = node->inputs[4];
    ulna_linear_form begin = {0};
    ulna_linear_form end = {0};
    if (attrs->by_size || !axes || !axes->is_constant || ulna_tensor_count(axes) != 1 ||
        (steps && !(steps->is_constant && ulna_get_integer(steps, 0) == 1)) ||
        !ulna_form_add_tensor(&begin, node->inputs[1], 1) || !ulna_form_is_never_negative(&begin) ||
        !ulna_form_add_tensor(&end, node->inputs[2], 1) || !ulna_form_is_never_negative(&end)) {
        return -1;
    }
    const int axis = ulna_axis_from_start(ulna_get_integer(axes, 0), node->outputs[0]->shape.rank);
    const int role = axis == at->axes[ULNA_KEYS] ? ULNA_KEYS : ULNA_QUERIES;
    if (axis != at->axes[role] || !ulna_form_add(&at->offsets[role], &begin, 1)) {
        return -1;
    }
    note_extent(self, role, end, &at->offsets[role]);
    return axis;
}

static bool has_known_ranks(const ulna_node *node) {
    bool are_known = node->outputs[0]->shape.rank != ULNA_UNKNOWN;
    for (int i = 0; i < node->input_count; i++) {
        are_known &= !node->inputs[i] || node->inputs[i]->shape.rank != ULNA_UNKNOWN;
    }
    return are_known;
}

static const ulna_node *visit(evaluation *self, const ulna_tensor *tensor) {
    const ulna_node *node = tensor->producer;
    const bool is_plain = node && !(node->op->flags & ULNA_OP_CONTROL) && node->input_count <= 5;
    return self->visits++ < MAX_VISITS && is_plain && has_known_ranks(node) ? node : NULL;
}

// ---- Comparisons of positions

static bool add_range(evaluation *self, const ulna_node *range, const placement *at, int sign,
                      position *sum) {
    const int role = at->axes[ULNA_KEYS] == 0 ? ULNA_KEYS : ULNA_QUERIES;
    ulna_linear_form length = {0};
    if (at->axes[role] != 0 || !range->inputs[2]->is_constant ||
        ulna_get_integer(range->inputs[2], 0) != 1 ||
        !ulna_form_add_tensor(&length, range->inputs[1], 1) ||
        !ulna_form_add_tensor(&length, range->inputs[0], -1)) {
        return false;
    }
    note_extent(self, role, length, &at->offsets[role]);
    sum->factors[role] += sign;
    return ulna_form_add_tensor(&sum->rest, range->inputs[0], sign) &&
           ulna_form_add(&sum->rest, &at->offsets[role], sign);
}

static bool add_position(evaluation *self, ulna_tensor *tensor, placement at, int sign,
                         position *sum) {
    if (ulna_shape_count(&tensor->shape) == 1) {
        return ulna_form_add_tensor(&sum->rest, tensor, sign);
    }
    const ulna_node *node = ulna_holds_positions(tensor) ? visit(self, tensor) : NULL;
    if (!node) {
        return false;
    }
    if (node->op == &ulna_op_range) {
        return add_range(self, node, &at, sign, sum);
    }
    ulna_tensor *first = node->inputs[0];
    if (node->op == &ulna_op_broadcast || node->op == &ulna_op_convert) {
        return add_position(self, first, into_operand(tensor, first, at), sign, sum);
    }
    const bool adds = ulna_match_binary(tensor, ULNA_BINARY_ADD);
    if (adds || ulna_match_binary(tensor, ULNA_BINARY_SUB)) {
        ulna_tensor *second = node->inputs[1];
        return add_position(self, first, into_operand(tensor, first, at), sign, sum) &&
               add_position(self, second, into_operand(tensor, second, at), adds ? sign : -sign,
                            sum);
    }
    return into_view(tensor, &at) && add_position(self, first, at, sign, sum);
}

static void note_edge(evaluation *self, ulna_linear_form edge) {
    ulna_mask_bands *bands = &self->bands;
    const int64_t constant = edge.constant;
    if (bands->edge_count == 0) {
        bands->base = edge;
        bands->base.constant = 0;
    }
    int i = 0;
    while (i < bands->edge_count && bands->edges[i] < constant) {
        i++;
    }
    const bool is_new = i == bands->edge_count || bands->edges[i] != constant;
    self->has_failed |= !ulna_form_add(&edge, &bands->base, -1) || edge.term_count > 0 ||
                        (is_new && bands->edge_count == ULNA_MAX_EDGES);
    if (is_new && !self->has_failed) {
        memmove(&bands->edges[i + 1], &bands->edges[i],
                (size_t)(bands->edge_count++ - i) * sizeof *bands->edges);
        bands->edges[i] = constant;
    }
}

// The node's value in the band, if it compares a key's position with a query's; else NULL.
static ulna_tensor *compare_positions(evaluation *self, const ulna_node *node, placement at) {
    const ulna_binary_kind kind = ((const ulna_binary_attrs *)node->attrs)->kind;
    if (kind < ULNA_BINARY_LESS) {
        return NULL;
    }
    // Every order is brought to the form `difference <= 0`.
    const int sign = kind == ULNA_BINARY_LESS || kind == ULNA_BINARY_LESS_EQUAL ? 1 : -1;
    position difference = {.rest.constant =
                               kind == ULNA_BINARY_LESS || kind == ULNA_BINARY_GREATER};
    const int earlier_extents = self->bands.extent_count;
    bool is_found = true;
    for (int i = 0; i < 2 && is_found; i++) {
        ulna_tensor *operand = node->inputs[i];
        is_found = add_position(self, operand, into_operand(node->outputs[0], operand, at),
                                i == 0 ? sign : -sign, &difference);
    }
    const int direction = difference.factors[ULNA_KEYS];
    // It holds up to the diagonal -rest, or from the diagonal rest on.
    ulna_linear_form edge = {.constant = direction > 0 ? 0 : -1};
    if (!is_found || direction * direction != 1 || difference.factors[ULNA_QUERIES] != -direction ||
        !ulna_form_add(&edge, &difference.rest, -direction)) {
        self->bands.extent_count = earlier_extents;
        return NULL;
    }
    note_edge(self, edge);
    self->comparisons++;
    return ulna_build_scalar(self->builder, ULNA_TYPE(ULNA_BOOL),
                             (self->diagonal <= edge.constant) == (direction > 0));
}

// ---- The nodes between those and the mask

static bool is_scalar(const ulna_tensor *tensor) {
    return tensor && tensor->is_constant && tensor->shape.rank == 0;
}

static bool equals(const ulna_tensor *tensor, double value) {
    return is_scalar(tensor) && ulna_get_real(tensor, 0) == value;
}

// The operand that an elementwise node gives whatever the others are; else -1.
static int deciding_operand(const ulna_node *node, ulna_tensor *const *operands) {
    const ulna_tensor *output = node->outputs[0];
    if (node->op == &ulna_op_select) {
        const bool are_alike = is_scalar(operands[1]) && ulna_is_float(output) &&
                               equals(operands[2], ulna_get_real(operands[1], 0));
        return equals(operands[0], false) ? 2 : equals(operands[0], true) || are_alike ? 1 : -1;
    }
    const bool is_bool = output->type.dtype == ULNA_BOOL;
    const bool is_and = is_bool && ulna_match_binary(output, ULNA_BINARY_AND);
    const bool is_or = is_bool && ulna_match_binary(output, ULNA_BINARY_OR);
    const bool is_sum = ulna_is_float(output) && ulna_match_binary(output, ULNA_BINARY_ADD);
    for (int i = 0; i < 2 && (is_and || is_or || is_sum); i++) {
        if (equals(operands[i], is_sum ? -INFINITY : (double)is_or)) {
            return i;
        }
        if (equals(operands[i], is_and)) {
            return 1 - i;
        }
    }
    return -1;
}

static ulna_tensor *evaluate(evaluation *self, ulna_tensor *tensor, placement at);

// The two below give NULL in place of what would need new nodes, unless the evaluation adds them
// and has met a comparison since it had met `comparisons`.
static bool may_build(const evaluation *self, int comparisons) {
    return self->adds_nodes && self->comparisons > comparisons;
}

static ulna_tensor *evaluate_elementwise(evaluation *self, const ulna_node *node, placement at) {
    const int comparisons = self->comparisons;
    ulna_tensor *operands[3] = {0};
    bool are_scalars = true;
    for (int i = 0; i < node->input_count; i++) {
        ulna_tensor *input = node->inputs[i];
        operands[i] = evaluate(self, input, into_operand(node->outputs[0], input, at));
        are_scalars &= is_scalar(operands[i]);
    }
    const int decider = deciding_operand(node, operands);
    if (decider >= 0) {
        return operands[decider];
    }
    const ulna_node_spec spec = {node->op,          node->attrs, operands,
                                 node->input_count, 1,           &node->outputs[0]->type};
    return are_scalars || may_build(self, comparisons) ? ulna_build_value(self->builder, &spec)
                                                       : NULL;
}

static ulna_tensor *evaluate_movement(evaluation *self, const ulna_node *node, placement at) {
    const int comparisons = self->comparisons;
    const ulna_tensor *output = node->outputs[0];
    ulna_tensor *const *inputs = node->inputs;
    if (node->op == &ulna_op_broadcast) {
        return evaluate(self, inputs[0], into_operand(output, inputs[0], at));
    }
    const int sliced = node->op == &ulna_op_slice ? into_slice(self, node, &at) : -1;
    ulna_tensor *x = sliced >= 0 || into_view(output, &at) ? evaluate(self, inputs[0], at) : NULL;
    if (!x || is_scalar(x) || !may_build(self, comparisons)) {
        return is_scalar(x) ? x : NULL;
    }
    if (sliced < 0) {
        return ulna_build_unit_axes(self->builder, x, &inputs[0]->shape, &output->shape);
    }
    return x->shape.dims[sliced] == 1 ? x
                                      : ULNA_BUILD(self->builder, node->op, node->attrs, NULL, x,
                                                   inputs[1], inputs[2], inputs[3], inputs[4]);
}

// A constant scalar, or a tensor of the same rank that broadcasts to this one.
static ulna_tensor *evaluate(evaluation *self, ulna_tensor *tensor, placement at) {
    ulna_builder *builder = self->builder;
    if (tensor->is_constant && ulna_tensor_count(tensor) == 1) {
        return ulna_build_constant(builder, &tensor->type, &(ulna_shape){0}, tensor->data);
    }
    const int comparisons = self->comparisons;
    const int extents = self->bands.extent_count;
    const ulna_node *node = tensor->type.quantization ? NULL : visit(self, tensor);
    ulna_tensor *value =
        node && node->op == &ulna_op_binary ? compare_positions(self, node, at) : NULL;
    if (node && !value) {
        value = node->op->flags & ULNA_OP_ELEMENTWISE ? evaluate_elementwise(self, node, at)
                                                      : evaluate_movement(self, node, at);
    }
    if (is_scalar(value)) {
        return value;
    }
    if (self->comparisons == comparisons) {
        self->bands.extent_count = extents;
        return tensor;
    }
    while (self->adds_nodes && value && value->shape.rank < tensor->shape.rank) {
        value = ulna_build_unsqueeze(builder, value, 0);
    }
    return value;
}

static ulna_tensor *evaluate_mask(evaluation *self, ulna_tensor *mask) {
    const ulna_tensor scores = {.shape = ulna_shape_unknown(mask->shape.rank)};
    const placement at = {.axes = {mask->shape.rank - 2, mask->shape.rank - 1}};
    return mask->shape.rank < 2 ? NULL : evaluate(self, mask, into_operand(&scores, mask, at));
}

bool ulna_find_mask_bands(ulna_builder *builder, ulna_tensor *mask, ulna_mask_bands *out_bands) {
    evaluation self = {.builder = builder};
    evaluate_mask(&self, mask);
    *out_bands = self.bands;
    return !self.has_failed && self.bands.edge_count > 0;
}

ulna_tensor *ulna_mask_constant_in_band(ulna_builder *builder, ulna_tensor *mask,
                                        int64_t diagonal) {
    ulna_tensor *value = evaluate_mask(&(evaluation){builder, .diagonal = diagonal}, mask);
    return is_scalar(value) ? value : NULL;
}

ulna_tensor *ulna_build_mask_in_band(ulna_builder *builder, ulna_tensor *mask, int64_t diagonal) {
    return evaluate_mask(&(evaluation){builder, .diagonal = diagonal, .adds_nodes = true}, mask);
}
