// Follows each channel through the nodes that hand a factor on, by union and find.
#include "quantizer/channel_sets.h"

#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/view.h"

typedef struct tracer {
    const ulna_quantizer *quantizer;
    const ulna_graph *graph;
    ulna_channel_sets *result; // Until the end, `sets` has each channel's parent.
} tracer;

static int64_t find(int64_t *parents, int64_t channel) {
    for (; parents[channel] != channel; channel = parents[channel]) {
        parents[channel] = parents[parents[channel]];
    }
    return channel;
}

static void join(const tracer *work, int64_t a, int64_t b) {
    int64_t *parents = work->result->sets;
    a = find(parents, a);
    b = find(parents, b);
    parents[ulna_max(a, b)] = ulna_min(a, b);
}

static int64_t first_channel(const tracer *work, const ulna_tensor *tensor) {
    return work->result->first_channels[tensor->id];
}

static void fix(const tracer *work, const ulna_tensor *tensor) {
    for (int64_t c = 0; tensor && c < ulna_scalable_channels(tensor); c++) {
        join(work, ULNA_FIXED_CHANNELS, first_channel(work, tensor) + c);
    }
}

// The channels of `part` are those of `whole` from `start` on, `step` apart.
static void join_part(const tracer *work, const ulna_tensor *part, const ulna_tensor *whole,
                      int64_t start, int64_t step) {
    for (int64_t c = 0; c < ulna_scalable_channels(part); c++) {
        join(work, first_channel(work, part) + c, first_channel(work, whole) + start + c * step);
    }
}

static bool join_alike(const tracer *work, const ulna_tensor *a, const ulna_tensor *b) {
    const bool are_alike = ulna_scalable_channels(a) == ulna_scalable_channels(b);
    if (are_alike) {
        join_part(work, a, b, 0, 1);
    }
    return are_alike;
}

// ---- Nodes --------------------------------------------------------------------------------------

static bool bounds_commute(float min, float max) {
    return (min == 0 || min == -INFINITY) && (max == 0 || max == INFINITY);
}

static bool is_last_axis(int32_t axis, const ulna_tensor *tensor) {
    return ulna_axis_from_start(axis, tensor->shape.rank) == tensor->shape.rank - 1;
}

// For a concat or a split.
static bool join_parts(const tracer *work, const ulna_node *node, ulna_tensor *const *parts,
                       int count, const ulna_tensor *whole) {
    const bool abut = is_last_axis(((const ulna_axis_attrs *)node->attrs)->axis, whole);
    for (int i = 0; i < count; i++) {
        const int64_t channels = ulna_scalable_channels(parts[i]);
        if (channels == 0 || (!abut && channels != ulna_scalable_channels(whole))) {
            return false;
        }
    }
    for (int64_t i = 0, start = 0; i < count; i++) {
        join_part(work, parts[i], whole, start, 1);
        start += abut ? ulna_scalable_channels(parts[i]) : 0;
    }
    return true;
}

static bool join_slice(const tracer *work, const ulna_node *node) {
    const ulna_slice_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    bool is_plain = !attrs->new_axis_mask && !attrs->shrink_mask;
    for (int i = 1; i < node->input_count; i++) {
        is_plain &= !node->inputs[i] || node->inputs[i]->is_constant;
    }
    if (is_plain) {
        ulna_slice_range ranges[ULNA_MAX_RANK];
        ulna_slice_ranges(node, ranges);
        const ulna_slice_range *channels = &ranges[x->shape.rank - 1];
        join_part(work, node->outputs[0], x, channels->start, channels->step);
    }
    return is_plain;
}

static bool join_pad(const tracer *work, const ulna_node *node) {
    const ulna_tensor *x = node->inputs[0];
    int64_t pads[ULNA_MAX_RANK][2];
    const bool adds_zeros = ulna_match_constant_pad(node, pads) &&
                            (!node->inputs[2] || (node->inputs[2]->is_constant &&
                                                  ulna_get_real(node->inputs[2], 0) == 0));
    if (adds_zeros) {
        join_part(work, x, node->outputs[0], pads[x->shape.rank - 1][0], 1);
    }
    return adds_zeros;
}

static bool join_shuffle(const tracer *work, const ulna_node *node) {
    const ulna_shuffle_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    const int64_t groups = is_last_axis(attrs->axis, x) ? attrs->groups : 1;
    const int64_t size = ulna_scalable_channels(x) / groups;
    for (int64_t c = 0; c < groups * size; c++) {
        join(work, first_channel(work, x) + c,
             first_channel(work, node->outputs[0]) + c % size * groups + c / size);
    }
    return true;
}

// A product hands on the factors of one operand. The larger is seldom the gate.
static bool join_binary(const tracer *work, const ulna_node *node) {
    const ulna_binary_kind kind = ((const ulna_binary_attrs *)node->attrs)->kind;
    ulna_tensor *const *inputs = node->inputs;
    if (kind == ULNA_BINARY_MUL || kind == ULNA_BINARY_PRELU) {
        const int side = kind == ULNA_BINARY_MUL &&
                         ulna_activation_of(work->quantizer, work->graph, inputs[1])->elements >
                             ulna_activation_of(work->quantizer, work->graph, inputs[0])->elements;
        fix(work, inputs[!side]);
        return join_alike(work, inputs[side], node->outputs[0]);
    }
    return (kind == ULNA_BINARY_ADD || kind == ULNA_BINARY_SUB || kind == ULNA_BINARY_MIN ||
            kind == ULNA_BINARY_MAX) &&
           join_alike(work, inputs[0], node->outputs[0]) &&
           join_alike(work, inputs[1], node->outputs[0]);
}

// Whether each channel of the output comes from that of the first input, in proportion.
static bool keeps_channels(const ulna_node *node) {
    const ulna_tensor *x = node->inputs[0];
    if (node->op == &ulna_op_unary) {
        const ulna_unary_attrs *attrs = node->attrs;
        return attrs->kind == ULNA_UNARY_LEAKY_RELU ||
               (attrs->kind == ULNA_UNARY_CLAMP && bounds_commute(attrs->alpha, attrs->beta));
    }
    if (node->op == &ulna_op_reduce) {
        uint32_t axes;
        return ((const ulna_reduce_attrs *)node->attrs)->kind != ULNA_REDUCE_PRODUCT &&
               ulna_reduce_axes(node, &axes) && !(axes >> (x->shape.rank - 1));
    }
    if (node->op == &ulna_op_resize) {
        return ((const ulna_resize_attrs *)node->attrs)->coordinates !=
               ULNA_COORDINATES_TF_CROP_AND_RESIZE;
    }
    return node->op == &ulna_op_pool ||
           (node->op->flags & ULNA_OP_VIEW && node->op != &ulna_op_bitcast);
}

// False if it cannot follow the channels, some of which it may have joined.
static bool join_through(const tracer *work, const ulna_node *node) {
    const ulna_op *op = node->op;
    if (node->input_count == 0 || node->output_count == 0 ||
        !ulna_scalable_channels(node->inputs[0]) || !ulna_scalable_channels(node->outputs[0])) {
        return false;
    }
    if (op == &ulna_op_concat) {
        return join_parts(work, node, node->inputs, node->input_count, node->outputs[0]);
    }
    if (op == &ulna_op_binary) {
        return join_binary(work, node);
    }
    for (int i = 1; i < node->input_count; i++) {
        fix(work, node->inputs[i]);
    }
    if (op == &ulna_op_split) {
        return join_parts(work, node, node->outputs, node->output_count, node->inputs[0]);
    }
    if (op == &ulna_op_slice) {
        return join_slice(work, node);
    }
    if (op == &ulna_op_pad) {
        return join_pad(work, node);
    }
    if (op == &ulna_op_channel_shuffle) {
        return join_shuffle(work, node);
    }
    return keeps_channels(node) && join_alike(work, node->inputs[0], node->outputs[0]);
}

static void trace_node(const tracer *work, const ulna_node *node) {
    const bool takes_factors =
        ulna_absorbs_factors(work->quantizer, node) || join_through(work, node);
    const bool reads_values = !(node->op->flags & ULNA_OP_READS_SHAPE);
    for (int i = 0; !takes_factors && reads_values && i < node->input_count; i++) {
        fix(work, node->inputs[i]);
    }
    const ulna_clamp *clamp = ulna_active_clamp(node);
    for (int i = 0; i < node->output_count; i++) {
        if (!takes_factors || (clamp && !bounds_commute(clamp->min, clamp->max))) {
            fix(work, node->outputs[i]);
        }
    }
}

ulna_status ulna_find_channel_sets(const ulna_quantizer *quantizer, const ulna_graph *graph,
                                   ulna_arena *arena, ulna_channel_sets *out_sets,
                                   ulna_error *error) {
    const tracer work = {quantizer, graph, out_sets};
    *out_sets = (ulna_channel_sets){.count = 1};
    ULNA_TRY_NEW(out_sets->first_channels, arena, graph->tensor_count, error);
    for (int32_t t = 0; t < graph->tensor_count; t++) {
        out_sets->first_channels[t] = out_sets->count;
        out_sets->count += ulna_scalable_channels(graph->tensors[t]);
    }
    ULNA_TRY_NEW(out_sets->sets, arena, out_sets->count, error);
    for (int64_t c = 0; c < out_sets->count; c++) {
        out_sets->sets[c] = c;
    }
    ULNA_FOR_EACH_NODE (node, graph) {
        trace_node(&work, node);
    }
    for (int i = 0; i < graph->results.input_count; i++) {
        fix(&work, graph->results.inputs[i]);
    }
    for (int32_t t = 0; t < graph->tensor_count; t++) {
        const ulna_tensor *tensor = graph->tensors[t];
        if (!tensor->producer || !ulna_activation_of(quantizer, graph, tensor)->channel_peaks) {
            fix(&work, tensor);
        }
    }
    for (int64_t c = 0; c < out_sets->count; c++) {
        out_sets->sets[c] = find(out_sets->sets, c);
    }
    return ULNA_OK;
}
