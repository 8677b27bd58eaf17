// Which quantized form each node has, and how much time that would save. The times are estimates,
// not measurements, so that the same samples always give the same file.
#include "ops/attention.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/rope.h"
#include "ops/view.h"
#include "quantizer/quantizer.h"

enum {
    MIN_WEIGHTS = 1024, // Fewer are not worth storing in fewer bits for their size alone.
    // Integer kernels cannot fill a vector with fewer output channels, unless they can run it along
    // a line of the window that has this many inputs.
    VECTOR_CHANNELS = 8,
    VECTOR_DEPTH = 128
};

// All times are in that of one elementwise operation on one element.
typedef struct int8_costs {
    double multiply_saving;
    double product_output;   // To requantize a sum, and to widen it again where that is needed.
    double depthwise_output; // What these layers take more than in float.
    double binary_output;
    double other_output;
} int8_costs;

static const int8_costs INT8_COSTS[] = {
    [ULNA_PRODUCTS_WIDENED] = {0.055, 0.9, 0.9, 0.9, 0.9},
    [ULNA_PRODUCTS_PAIRED] = {0.07, 0.4, 0.9, 0.9, 0.9},
    [ULNA_PRODUCTS_DOT] = {0.1, 0.25, -0.5, 0.7, 0},
};
static const double FLOAT_MULTIPLY_COST = 0.13;
static const double STEP_COST = 1000;
static const double FUSED_QUANTIZING_COST = 0.3;
static const double FUSED_DEQUANTIZING_COST = 0.1;
static const double MOVE_SAVING = 0.35;
// A float tensor of more elements leaves the second cache, at this cost to its writer and reader.
static const double CACHED_ELEMENTS = 192 << 10;
static const double UNCACHED_COST = 0.25;
static const double WEIGHT_FETCH_SAVING = 0.3;
static const double DYNAMIC_INPUT_COST = 1.5;
static const double TABLE_ENTRY_SAVING = 0.01; // It saves only memory, so it gives way first.

ulna_activation *ulna_set_of(ulna_activation *activation) {
    for (; activation->parent; activation = activation->parent) {
        if (activation->parent->parent) {
            activation->parent = activation->parent->parent;
        }
    }
    return activation;
}

static void join_sets(ulna_activation *a, ulna_activation *b) {
    if (ulna_set_of(a) != ulna_set_of(b)) {
        ulna_set_of(a)->parent = ulna_set_of(b);
    }
}

void ulna_join_moved_tensors(const ulna_quantizer *quantizer, const ulna_node *node) {
    ulna_activation *first = ulna_activation_of(quantizer, node->graph, node->inputs[0]);
    for (int i = 1; i < node->input_count; i++) {
        if (ulna_is_operand(node, i) && !node->inputs[i]->is_constant) {
            join_sets(ulna_activation_of(quantizer, node->graph, node->inputs[i]), first);
        }
    }
    for (int i = 0; i < node->output_count; i++) {
        join_sets(ulna_activation_of(quantizer, node->graph, node->outputs[i]), first);
    }
}

// ---- Weights ------------------------------------------------------------------------------------

static bool is_quantizable(const ulna_tensor *tensor) {
    return ulna_is_float(tensor) && tensor->type.dtype != ULNA_FLOAT64;
}

// Whether it becomes the cosines or sines of a rope, which are no weights and lose much by
// rounding.
static bool is_rotation(const ulna_tensor *tensor) {
    for (const ulna_node *reader;
         (reader = ulna_value_reader(tensor)) && reader->op->flags & ULNA_OP_VIEW;) {
        tensor = reader->outputs[0];
    }
    for (const ulna_use *use = tensor->uses; use; use = use->next) {
        if (use->node->op == &ulna_op_rope && use->node->inputs[0] != tensor) {
            return true;
        }
    }
    return false;
}

const ulna_tensor *ulna_weights_of(const ulna_node *node) {
    const bool is_gather = node->op == &ulna_op_gather;
    if (!is_gather && !ulna_is_product(node)) {
        return NULL;
    }
    const ulna_tensor *weights = node->inputs[!is_gather];
    if (!weights->is_constant || !is_quantizable(weights) || ulna_tensor_count(weights) == 0) {
        return NULL;
    }
    if (is_gather) {
        const ulna_gather_attrs *attrs = node->attrs;
        const bool takes_rows = weights->shape.rank == 2 && attrs->axis == 0 && !attrs->batch_dims;
        return takes_rows && !is_rotation(node->outputs[0]) ? weights : NULL;
    }
    const ulna_tensor *bias = node->inputs[2];
    const bool is_matrix =
        weights->shape.rank == 2 && !((const ulna_matmul_attrs *)node->attrs)->transpose_a;
    return (node->op != &ulna_op_matmul || is_matrix) && (!bias || bias->is_constant) ? weights
                                                                                      : NULL;
}

ulna_conv_weights ulna_weights_layout_of(const ulna_node *node) {
    const bool is_gather = node->op == &ulna_op_gather;
    if (!is_gather && node->op != &ulna_op_matmul) {
        return ulna_conv_weights_of(node);
    }
    const int64_t *dims = node->inputs[!is_gather]->shape.dims;
    const int axis = is_gather ? 0 : ulna_weights_channel_axis(node);
    return (ulna_conv_weights){.groups = 1,
                               .group_inputs = dims[1 - axis],
                               .group_outputs = dims[axis],
                               .taps = {1, 1, 1},
                               .tap_count = 1,
                               .output_stride = axis ? 1 : dims[1],
                               .input_stride = axis ? dims[1] : 1};
}

// ---- Forms --------------------------------------------------------------------------------------

// Interpolating counts too, since it stays within its input's range.
static bool only_moves_values(const ulna_node *node) {
    const ulna_op *op = node->op;
    if (op == &ulna_op_resize) {
        const ulna_resize_attrs *attrs = node->attrs;
        return attrs->coordinates != ULNA_COORDINATES_TF_CROP_AND_RESIZE &&
               attrs->mode != ULNA_RESIZE_CUBIC && !attrs->antialias;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (ulna_is_float(node->inputs[i]) && node->inputs[i]->is_constant &&
            !(op == &ulna_op_pad && ulna_get_real(node->inputs[i], 0) == 0)) {
            return false;
        }
    }
    if (op == &ulna_op_pool) {
        const ulna_pool_attrs *attrs = node->attrs;
        return attrs->kind == ULNA_POOL_MAX && !attrs->clamp.enabled;
    }
    return (op->flags & ULNA_OP_VIEW && op != &ulna_op_bitcast) || op == &ulna_op_transpose ||
           op == &ulna_op_slice || op == &ulna_op_split || op == &ulna_op_concat ||
           op == &ulna_op_pad || op == &ulna_op_channel_shuffle || op == &ulna_op_depth_to_space ||
           op == &ulna_op_space_to_depth || op == &ulna_op_space_to_batch ||
           op == &ulna_op_batch_to_space;
}

// Functions that magnify small differences, such as a logarithm or a division, are not among these.
static bool has_int8_arithmetic(const ulna_node *node) {
    if (node->op == &ulna_op_unary) {
        const ulna_unary_kind kind = ((const ulna_unary_attrs *)node->attrs)->kind;
        return kind >= ULNA_UNARY_LINEAR && kind <= ULNA_UNARY_GELU_TANH;
    }
    if (node->op == &ulna_op_binary) {
        const ulna_binary_kind kind = ((const ulna_binary_attrs *)node->attrs)->kind;
        return kind == ULNA_BINARY_ADD || kind == ULNA_BINARY_SUB || kind == ULNA_BINARY_MUL ||
               kind == ULNA_BINARY_MIN || kind == ULNA_BINARY_MAX || kind == ULNA_BINARY_PRELU;
    }
    if (node->op == &ulna_op_reduce) {
        return ((const ulna_reduce_attrs *)node->attrs)->kind == ULNA_REDUCE_MEAN;
    }
    return node->op == &ulna_op_pool;
}

// The tokens of a sequence differ too much in range to share one.
static bool multiplies_tokens(const ulna_node *node, bool has_attention) {
    return node->op == &ulna_op_matmul && (has_attention || node->inputs[0]->shape.rank != 2);
}

static void classify(ulna_candidate *candidate, ulna_quantize_scheme scheme, bool has_attention) {
    const ulna_node *node = candidate->node;
    const ulna_tensor *weights = ulna_weights_of(node);
    const bool is_static = scheme == ULNA_QUANTIZE_INT8;
    candidate->form = ULNA_FORM_FLOAT;
    if (scheme == ULNA_QUANTIZE_WEIGHTS_FLOAT16 || node->input_count == 0 ||
        node->output_count == 0 || !is_quantizable(node->inputs[0])) {
        return;
    }
    if (weights && is_static && node->op != &ulna_op_gather) {
        candidate->form =
            multiplies_tokens(node, has_attention) ? ULNA_FORM_DYNAMIC : ULNA_FORM_PRODUCT;
    } else if (weights && ulna_tensor_count(weights) < MIN_WEIGHTS) {
        candidate->reason = "it has few weights";
    } else if (weights) {
        const bool is_dynamic = scheme == ULNA_QUANTIZE_DYNAMIC && node->op == &ulna_op_matmul;
        candidate->form = is_dynamic ? ULNA_FORM_DYNAMIC : ULNA_FORM_WEIGHTS;
    } else if (is_static && only_moves_values(node)) {
        candidate->form = ULNA_FORM_MOVEMENT;
    } else if (is_static && has_int8_arithmetic(node) && is_quantizable(node->outputs[0])) {
        candidate->form = ULNA_FORM_ARITHMETIC;
    } else if (is_static && !node->op->copies && ulna_is_float(node->outputs[0]) &&
               node->op != &ulna_op_convert && !(node->op->flags & ULNA_OP_CONTROL)) {
        candidate->reason = "it has no int8 form that is faster and accurate";
    }
}

ulna_status ulna_list_candidates(ulna_quantizer *quantizer, ulna_error *error) {
    const ulna_model *model = quantizer->model;
    ulna_arena *arena = &quantizer->arena;
    ULNA_TRY_NEW(quantizer->first_candidates, arena, model->graph_count, error);
    ULNA_TRY_NEW(quantizer->first_activations, arena, model->graph_count, error);
    quantizer->candidate_count = quantizer->activation_count = 0;
    for (int g = 0; g < model->graph_count; g++) {
        quantizer->first_candidates[g] = quantizer->candidate_count;
        quantizer->first_activations[g] = quantizer->activation_count;
        quantizer->candidate_count += (size_t)model->graphs[g]->node_count;
        quantizer->activation_count += (size_t)model->graphs[g]->tensor_count;
    }
    ULNA_TRY_NEW(quantizer->candidates, arena, quantizer->candidate_count, error);
    ULNA_TRY_NEW(quantizer->activations, arena, quantizer->activation_count, error);
    bool has_attention = false;
    for (int g = 0; g < model->graph_count; g++) {
        ULNA_FOR_EACH_NODE (node, model->graphs[g]) {
            *ulna_candidate_of(quantizer, node) = (ulna_candidate){.node = node, .error = NAN};
            has_attention |= node->op == &ulna_op_attention;
        }
    }
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        classify(candidate, quantizer->settings.scheme, has_attention);
    }
    return ULNA_OK;
}

// ---- Savings ------------------------------------------------------------------------------------

static bool is_depthwise(const ulna_conv_weights *layout) {
    return layout->groups > 1 && layout->group_inputs == 1 && layout->group_outputs == 1;
}

static bool is_gemm(const ulna_node *node) {
    return node && ulna_is_product(node) && ulna_weights_of(node) &&
           node->op != &ulna_op_conv_transpose && ulna_weights_layout_of(node).groups == 1;
}

bool ulna_is_pointwise(const ulna_node *node) {
    return is_gemm(node) && ulna_weights_layout_of(node).tap_count == 1;
}

// Whether a depthwise layer makes the tensor, with any activation, for a pointwise one alone.
static bool is_within_separable_conv(const ulna_tensor *tensor) {
    const ulna_node *reader = ulna_value_reader(tensor);
    const ulna_node *producer = tensor->producer;
    if (producer && (producer->op == &ulna_op_unary || producer->op == &ulna_op_binary) &&
        ulna_value_reader(producer->inputs[0]) == producer) {
        producer = producer->inputs[0]->producer;
    }
    if (!ulna_is_pointwise(reader) || !producer || producer->op != &ulna_op_conv) {
        return false;
    }
    const ulna_conv_weights layout = ulna_weights_layout_of(producer);
    return is_depthwise(&layout);
}

static double uncached_cost(const ulna_tensor *tensor, double elements) {
    return elements > CACHED_ELEMENTS && !is_within_separable_conv(tensor)
               ? UNCACHED_COST * elements
               : 0;
}

// Quantizing is a step, unless it is within a separable convolution. After a product, so is an
// elementwise node that had been its epilogue. Dequantizing is a step too, unless a GEMM does it.
ulna_conversion_costs ulna_conversion_costs_of(const ulna_tensor *tensor,
                                               const ulna_activation *activation) {
    const ulna_node *producer = tensor->producer;
    const ulna_node *reader = ulna_value_reader(tensor);
    const bool is_epilogue = producer && ulna_is_product(producer) && reader &&
                             (reader->op == &ulna_op_binary || reader->op == &ulna_op_unary);
    const double step = (is_epilogue ? 2 : 1) * (activation->elements + STEP_COST);
    const double uncached = uncached_cost(tensor, activation->elements);
    return (ulna_conversion_costs){
        uncached + (is_within_separable_conv(tensor) ? FUSED_QUANTIZING_COST * activation->elements
                                                     : step),
        uncached + (is_gemm(producer) ? FUSED_DEQUANTIZING_COST * activation->elements : step)};
}

static double count_multiplies(const ulna_node *node, double inputs, double outputs) {
    const ulna_conv_weights layout = ulna_weights_layout_of(node);
    return node->op == &ulna_op_conv_transpose
               ? inputs * (double)(layout.tap_count * layout.group_outputs)
               : outputs * (double)(layout.tap_count * layout.group_inputs);
}

static double product_saving(const int8_costs *costs, const ulna_candidate *candidate,
                             double inputs, double outputs) {
    const ulna_node *node = candidate->node;
    const ulna_conv_weights layout = ulna_weights_layout_of(node);
    const double weights = (double)ulna_tensor_count(node->inputs[1]);
    const double multiplies = count_multiplies(node, inputs, outputs);
    if (is_depthwise(&layout)) {
        // Only these windows have kernels on dot products.
        const int64_t side = layout.taps[ULNA_WIDTH];
        const bool is_usual = (side == 3 || side == 5) && layout.tap_count == side * side;
        return -(is_usual ? costs : &INT8_COSTS[ULNA_PRODUCTS_WIDENED])->depthwise_output * outputs;
    }
    const bool fills_vectors = layout.group_outputs >= VECTOR_CHANNELS / 2 ||
                               layout.taps[ULNA_WIDTH] * layout.group_inputs >= VECTOR_DEPTH;
    const double gain = fills_vectors ? costs->multiply_saving : -costs->multiply_saving;
    const double dynamic_cost =
        candidate->form == ULNA_FORM_DYNAMIC ? DYNAMIC_INPUT_COST * inputs + STEP_COST : 0;
    return gain * multiplies + WEIGHT_FETCH_SAVING * weights - costs->product_output * outputs -
           dynamic_cost;
}

// For each output. A quantized PReLU also divides.
static double arithmetic_cost(const int8_costs *costs, const ulna_node *node) {
    if (node->op != &ulna_op_binary) {
        return costs->other_output;
    }
    const bool is_prelu = ((const ulna_binary_attrs *)node->attrs)->kind == ULNA_BINARY_PRELU;
    return costs->binary_output * (is_prelu ? 2 : 1);
}

static const char *lack_of_statistics(const ulna_quantizer *quantizer, const ulna_node *node,
                                      ulna_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++) {
        if (ulna_is_float(tensors[i]) && !tensors[i]->is_constant) {
            const ulna_activation *seen = ulna_activation_of(quantizer, node->graph, tensors[i]);
            if (!seen->histogram.counts) {
                return "its range is unknown: it reads an input of a branch or a loop";
            }
            if (!ulna_histogram_is_finite(&seen->histogram)) {
                return "it meets values that are not finite";
            }
        }
    }
    return NULL;
}

static const char *obstacle_to(const ulna_quantizer *quantizer, const ulna_candidate *candidate) {
    const ulna_node *node = candidate->node;
    if (quantizer->settings.sample_count > 0 &&
        ulna_activation_of(quantizer, node->graph, node->outputs[0])->elements == 0) {
        return "no sample reaches it";
    }
    for (int i = 0; i < node->input_count; i++) {
        const ulna_tensor *input = node->inputs[i];
        if (ulna_is_float(input) && input->is_constant &&
            !isfinite(ulna_largest_magnitude(input))) {
            return "it has constants that are not finite";
        }
    }
    if (!ulna_form_is_static(candidate->form)) {
        return NULL;
    }
    const char *lack = lack_of_statistics(quantizer, node, node->inputs, node->input_count);
    return lack ? lack : lack_of_statistics(quantizer, node, node->outputs, node->output_count);
}

static double saving_of(const ulna_quantizer *quantizer, const int8_costs *costs,
                        const ulna_candidate *candidate) {
    const ulna_node *node = candidate->node;
    if (quantizer->settings.scheme != ULNA_QUANTIZE_INT8) {
        return (double)ulna_tensor_count(ulna_weights_of(node));
    }
    const double inputs = ulna_activation_of(quantizer, node->graph, node->inputs[0])->elements;
    const double outputs = ulna_activation_of(quantizer, node->graph, node->outputs[0])->elements;
    const double uncached =
        uncached_cost(node->inputs[0], inputs) + uncached_cost(node->outputs[0], outputs);
    switch (candidate->form) {
    case ULNA_FORM_PRODUCT:
        return uncached + product_saving(costs, candidate, inputs, outputs);
    case ULNA_FORM_DYNAMIC:
        return product_saving(costs, candidate, inputs, outputs);
    case ULNA_FORM_WEIGHTS:
        return TABLE_ENTRY_SAVING * (double)ulna_tensor_count(node->inputs[0]);
    case ULNA_FORM_ARITHMETIC: // It is mostly worth quantizing to spare conversions.
        return uncached - arithmetic_cost(costs, node) * outputs;
    default: // A view moves nothing, and a concat's inputs are often written in place.
        return node->op->flags & ULNA_OP_VIEW || node->op == &ulna_op_concat
                   ? 0
                   : uncached + MOVE_SAVING * fmax(inputs, outputs);
    }
}

double ulna_estimate_float_time(const ulna_quantizer *quantizer) {
    double time = 0;
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        const ulna_node *node = candidate->node;
        const double outputs =
            node->output_count
                ? ulna_activation_of(quantizer, node->graph, node->outputs[0])->elements
                : 0;
        time += node->op->flags & ULNA_OP_VIEW || outputs == 0
                    ? 0
                    : outputs + 2 * uncached_cost(node->outputs[0], outputs);
        if (ulna_is_product(node) && ulna_weights_of(node)) {
            const double inputs =
                ulna_activation_of(quantizer, node->graph, node->inputs[0])->elements;
            time += FLOAT_MULTIPLY_COST * count_multiplies(node, inputs, outputs);
        }
    }
    return time;
}

void ulna_estimate_savings(const ulna_quantizer *quantizer) {
    const int8_costs *costs = &INT8_COSTS[quantizer->products];
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        if (candidate->form == ULNA_FORM_FLOAT) {
            continue;
        }
        const char *obstacle = obstacle_to(quantizer, candidate);
        if (obstacle) {
            candidate->reason = candidate->form == ULNA_FORM_MOVEMENT ? NULL : obstacle;
            candidate->form = ULNA_FORM_FLOAT;
        } else {
            candidate->saving = saving_of(quantizer, costs, candidate);
        }
    }
}
