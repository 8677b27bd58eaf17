// Operators that keep state in variable tensors: the RNNs, the LSTMs and SVDF.
#include "formats/tflite/layer.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/view.h"

// Where an operator has one direction's inputs. An LSTM's gates follow each other, in the order
// input, forget, cell, output. 0 means that there is no such input.
typedef struct direction {
    int weights;
    int hidden_weights;
    int bias;
    int hidden; // An LSTM's cell state is next.
    int auxiliary_weights;
    int peepholes;
    int projection; // Its bias is next.
    int norm_scales;
} direction;

typedef struct layout {
    ulna_cell cell;
    int auxiliary_input;
    direction inputs[2];
} layout;

// clang-format off
enum { RNN, BIDIRECTIONAL_RNN, LSTM, BIDIRECTIONAL_LSTM };
static const layout LAYOUTS[] = {
    {ULNA_CELL_RNN,  0,  {{1, 2, 3, 4, 0, 0, 0, 0}}},
    {ULNA_CELL_RNN,  9,  {{1, 2, 3, 4, 10, 0, 0, 0},    {5, 6, 7, 8, 11, 0, 0, 0}}},
    {ULNA_CELL_LSTM, 0,  {{1, 5, 12, 18, 0, 9, 16, 20}}},
    {ULNA_CELL_LSTM, 39, {{1, 5, 12, 35, 40, 9, 16, 0}, {18, 22, 29, 37, 44, 26, 33, 0}}},
};
// clang-format on

enum {
    LSTM_GATES = 4,
    FORGET_GATE = 1,
    UNPROJECTED_INTERMEDIATE = 4,
};

static int gate_count(const ulna_tflite_layer *layer) {
    return LAYOUTS[layer->kind].cell == ULNA_CELL_LSTM ? LSTM_GATES : 1;
}

// The input that has the graph's `gate`th gate, from the `count` that start at `first`. A coupled
// input gate has none, and the forget gate's stands in.
static int gate_input(const ulna_tflite_layer *layer, int first, int count, int gate) {
    const int offsets[LSTM_GATES] = {0, count - 1, FORGET_GATE, 2};
    const bool is_coupled = count > 1 && gate == 0 && !layer->inputs[first];
    return first + (is_coupled ? FORGET_GATE : offsets[gate]);
}

static ulna_tensor *stack_matrices(ulna_tflite_layer *layer, int first) {
    const int count = gate_count(layer);
    ulna_tensor *parts[LSTM_GATES] = {0};
    for (int gate = 0; gate < count; gate++) {
        parts[gate] = ulna_tflite_weights(layer, gate_input(layer, first, count, gate));
    }
    return count == 1 ? parts[0] : ulna_build_stack_rows(layer->builder, parts, count);
}

// `step` is what one of a bias's plain integers stands for.
static ulna_tensor *real_vector(ulna_tflite_layer *layer, int input, float step) {
    ulna_builder *builder = layer->builder;
    ulna_tensor *vector = ulna_tflite_weights(layer, input);
    if (!vector || ulna_dtype_is_float(vector->type.dtype)) {
        return vector;
    }
    ulna_tensor *real = ulna_tflite_as(builder, vector, ULNA_FLOAT32);
    return vector->type.quantization
               ? real
               : ulna_build_activation(builder, ULNA_UNARY_LINEAR, step, 0, real);
}

// `steps` may be NULL. Gives NULL if the operator has no such vectors.
static ulna_tensor *stack_vectors(ulna_tflite_layer *layer, int first, int count,
                                  const float *steps) {
    if (!first || !layer->inputs[first + count - 1]) {
        return NULL;
    }
    ulna_tensor *parts[LSTM_GATES];
    for (int gate = 0; gate < count; gate++) {
        const int input = gate_input(layer, first, count, gate);
        parts[gate] = real_vector(layer, input, steps ? steps[input - first] : 1);
    }
    return ulna_build_concat(layer->builder, parts, count, 0, NULL);
}

static float scale_of(const ulna_tensor *tensor) {
    return tensor ? ulna_type_scale(&tensor->type, 0) : 1;
}

// With layer norm, an integer bias has ten more fractional bits than the scales that it follows.
static ulna_tensor *stack_biases(ulna_tflite_layer *layer, const direction *at) {
    float steps[LSTM_GATES] = {0};
    for (int i = 0; i < gate_count(layer); i++) {
        const ulna_tensor *norm = at->norm_scales ? layer->inputs[at->norm_scales + i] : NULL;
        steps[i] = norm ? scale_of(norm) * 0x1p-10F
                        : scale_of(layer->inputs[0]) * scale_of(layer->inputs[at->weights + i]);
    }
    return stack_vectors(layer, at->bias, gate_count(layer), steps);
}

// A file may store a state flat.
static ulna_tensor *state_matrix(ulna_tflite_layer *layer, int input, const ulna_tensor *weights,
                                 int axis) {
    ulna_tensor *state = layer->inputs[input];
    if (!state || !weights) {
        return ulna_build_fail(layer->builder, ULNA_INVALID_MODEL,
                               "%s lacks its state or its recurrent weights", layer->source->name);
    }
    const int64_t size = ulna_tflite_size(layer, weights, axis);
    return state->shape.rank == 2 && state->shape.dims[1] == size
               ? state
               : ulna_build_reshape(layer->builder, state,
                                    ULNA_BUILD_INTS(layer->builder, -1, size));
}

static ulna_recurrent_attrs attrs_of(const ulna_tflite_layer *layer, const direction *at) {
    const ulna_tflite_options *options = layer->options;
    ulna_recurrent_attrs attrs = ulna_recurrent_defaults(LAYOUTS[layer->kind].cell);
    const bool is_lstm = attrs.cell == ULNA_CELL_LSTM;
    attrs.batch_first = !options->time_major;
    attrs.cell_clip = fmaxf(options->cell_clip, 0);
    attrs.projection_clip = fmaxf(options->projection_clip, 0);
    if (is_lstm && !layer->inputs[at->weights]) {
        attrs.coupling = ULNA_COUPLING_INPUT_FROM_FORGET;
    }
    if (layer->inputs[0]->type.quantization) {
        const ulna_tflite_list inner = layer->source->intermediates;
        if (inner.count > UNPROJECTED_INTERMEDIATE) {
            const ulna_type *type =
                &ulna_tflite_declared(layer, inner, UNPROJECTED_INTERMEDIATE)->type;
            attrs.unprojected_scale = ulna_type_scale(type, 0);
            attrs.unprojected_zero_point = ulna_type_zero_point(type, 0);
        }
    } else if (options->cell_activation != ULNA_TFLITE_TANH) {
        const ulna_clamp clamp = ulna_tflite_clamp(options->cell_activation);
        for (int i = is_lstm; i < 3; i++) {
            attrs.activations[i] = ULNA_UNARY_CLAMP;
            attrs.alphas[i] = clamp.enabled ? clamp.min : -INFINITY;
            attrs.betas[i] = clamp.enabled ? clamp.max : INFINITY;
        }
    }
    return attrs;
}

static void add_lstm_inputs(ulna_tflite_layer *layer, const direction *at, float unprojected_scale,
                            ulna_tensor **inputs) {
    const ulna_tensor *forget_weights = layer->inputs[at->hidden_weights + FORGET_GATE];
    inputs[ULNA_RECURRENT_CELL] = state_matrix(layer, at->hidden + 1, forget_weights, 0);
    inputs[ULNA_RECURRENT_PEEPHOLES] = stack_vectors(layer, at->peepholes, LSTM_GATES - 1, NULL);
    inputs[ULNA_RECURRENT_NORM_SCALES] = stack_vectors(layer, at->norm_scales, LSTM_GATES, NULL);
    ulna_tensor *projection = ulna_tflite_weights(layer, at->projection);
    if (projection) {
        inputs[ULNA_RECURRENT_PROJECTION] = projection;
        inputs[ULNA_RECURRENT_PROJECTION_BIAS] =
            real_vector(layer, at->projection + 1, unprojected_scale * scale_of(projection));
    }
}

static ulna_tensor *side_by_side(ulna_builder *builder, ulna_tensor *left, ulna_tensor *right) {
    return ulna_build_concat(builder, (ulna_tensor *[]){left, right}, 2, -1,
                             ULNA_TYPE(ULNA_FLOAT32));
}

// An auxiliary input with weights of its own joins the input. Without them, it is the backward
// direction's input.
static ulna_tensor *build_direction(ulna_tflite_layer *layer, ulna_tensor *x, bool is_backward) {
    ulna_builder *builder = layer->builder;
    const layout *places = &LAYOUTS[layer->kind];
    const direction *at = &places->inputs[is_backward];
    ulna_recurrent_attrs attrs = attrs_of(layer, at);
    attrs.reverse = is_backward;

    ulna_tensor *weights = stack_matrices(layer, at->weights);
    ulna_tensor *auxiliary =
        places->auxiliary_input ? layer->inputs[places->auxiliary_input] : NULL;
    if (auxiliary && layer->inputs[at->auxiliary_weights + gate_count(layer) - 1]) {
        x = side_by_side(builder, x, auxiliary);
        weights = side_by_side(builder, weights, stack_matrices(layer, at->auxiliary_weights));
    } else if (auxiliary && is_backward) {
        x = auxiliary;
    }
    ulna_tensor *hidden_weights = stack_matrices(layer, at->hidden_weights);
    ulna_tensor *inputs[ULNA_RECURRENT_INPUTS] = {x, weights, hidden_weights};
    inputs[ULNA_RECURRENT_INPUT_BIAS] = stack_biases(layer, at);
    inputs[ULNA_RECURRENT_HIDDEN] = state_matrix(layer, at->hidden, hidden_weights, 1);
    if (attrs.cell == ULNA_CELL_LSTM) {
        add_lstm_inputs(layer, at, attrs.unprojected_scale, inputs);
    }
    ulna_tensor **outputs =
        ulna_build_node(builder, &(ulna_node_spec){&ulna_op_recurrent, &attrs, inputs,
                                                   ULNA_RECURRENT_INPUTS, 3, NULL});
    if (!outputs) {
        return NULL;
    }
    ulna_tflite_update_state(layer, at->hidden, outputs[1]);
    if (attrs.cell == ULNA_CELL_LSTM) {
        ulna_tflite_update_state(layer, at->hidden + 1, outputs[2]);
    }
    return outputs[0];
}

// An input of rank 2 is a single step.
static ulna_tensor *one_way(ulna_tflite_layer *layer) {
    ulna_builder *builder = layer->builder;
    if (layer->options->basic_kernel || layer->options->diagonal_weights) {
        return ulna_build_fail(builder, ULNA_UNSUPPORTED, "the LSTM has %s",
                               layer->options->basic_kernel ? "the basic kernel"
                                                            : "diagonal weights");
    }
    ulna_tensor *x = layer->inputs[0];
    if (x->shape.rank != 2) {
        return build_direction(layer, x, false);
    }
    const int time_axis = layer->options->time_major ? 0 : 1;
    ulna_tensor *y = build_direction(layer, ulna_build_unsqueeze(builder, x, time_axis), false);
    return ulna_build_squeeze(builder, y, time_axis);
}

static ulna_tensor *two_way(ulna_tflite_layer *layer) {
    ulna_tensor *outputs[2];
    outputs[0] = build_direction(layer, layer->inputs[0], false);
    outputs[1] = build_direction(layer, layer->inputs[0], true);
    if (layer->options->merge_outputs) {
        outputs[0] = side_by_side(layer->builder, outputs[0], outputs[1]);
    }
    return ulna_tflite_bind_outputs(layer, outputs, layer->options->merge_outputs ? 1 : 2);
}

// The elements that arithmetic works on: real numbers, or else integers less their zero point.
static ulna_tensor *working_values(ulna_builder *builder, ulna_tensor *x, bool as_integers) {
    if (!x || !as_integers) {
        return ulna_tflite_as(builder, x, ULNA_FLOAT32);
    }
    const ulna_type wide = ulna_build_quantized_type(builder, ULNA_INT32, scale_of(x), 0);
    return ulna_tflite_plain(builder, ulna_build_convert(builder, x, &wide));
}

// Each filter's feature joins a queue, which is weighed over time; a unit sums `rank` filters.
static ulna_tensor *svdf(ulna_tflite_layer *layer) {
    enum {
        X,
        FEATURE_WEIGHTS,
        TIME_WEIGHTS,
        BIAS,
        STATE
    };
    ulna_builder *builder = layer->builder;
    ulna_tensor *state = layer->inputs[STATE];
    ulna_tensor *time_weights = ulna_tflite_weights(layer, TIME_WEIGHTS);
    const int64_t filters = ulna_tflite_size(layer, time_weights, 0);
    const int64_t memory = ulna_tflite_size(layer, time_weights, 1);
    const int32_t rank = layer->options->rank;
    if (!state || rank < 1 || filters % rank != 0) {
        return ulna_build_fail(builder, ULNA_INVALID_MODEL,
                               "SVDF needs a state, and a rank (%d) that divides its %" PRId64
                               " filters",
                               rank, filters);
    }
    ulna_tensor *weights = ulna_tflite_weights(layer, FEATURE_WEIGHTS);
    ulna_tensor *features =
        ULNA_BUILD(builder, &ulna_op_matmul, &(ulna_matmul_attrs){.transpose_b = true},
                   &state->type, layer->inputs[X], weights);
    ulna_tensor *queue =
        ulna_build_reshape(builder, state, ULNA_BUILD_INTS(builder, -1, filters, memory));
    ulna_tensor *parts[2];
    parts[0] = ulna_build_slice(builder, queue, 2, 1, memory);
    parts[1] = ulna_build_unsqueeze(builder, features, 2);
    queue = ulna_build_concat(builder, parts, 2, 2, NULL);
    ulna_tflite_update_state(layer, STATE, queue);

    const bool is_quantized = state->type.quantization;
    queue = working_values(builder, queue, is_quantized);
    ulna_tensor *y = ulna_build_binary(builder, ULNA_BINARY_MUL, queue,
                                       working_values(builder, time_weights, is_quantized));
    y = ulna_build_reshape(builder, y, ULNA_BUILD_INTS(builder, -1, filters / rank, rank * memory));
    y = ulna_build_reduce(builder, ULNA_REDUCE_SUM, y, ULNA_BUILD_INTS(builder, 2), false);
    if (layer->inputs[BIAS]) {
        y = ulna_build_binary(builder, ULNA_BINARY_ADD, y, layer->inputs[BIAS]);
    }
    if (!is_quantized) {
        return ulna_tflite_apply_clamp(layer, y);
    }
    // As in LiteRT, the output's range is the only activation.
    const ulna_type sum =
        ulna_build_quantized_type(builder, ULNA_INT32, scale_of(state) * scale_of(time_weights), 0);
    return ulna_build_bitcast(builder, y, &sum);
}

const ulna_tflite_rule ulna_tflite_recurrent_rules[] = {
    {"RNN", one_way, 3, RNN, 0},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", one_way, 3, RNN, 0},
    {"BIDIRECTIONAL_SEQUENCE_RNN", two_way, 3, BIDIRECTIONAL_RNN, ULNA_TFLITE_ANY_OUTPUTS},
    {"LSTM", one_way, 1, LSTM, 0},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", one_way, 1, LSTM, 0},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", two_way, 1, BIDIRECTIONAL_LSTM, ULNA_TFLITE_ANY_OUTPUTS},
    {"SVDF", svdf, 3, 0, 0},
    {0},
};
