// RNN, GRU and LSTM. The graph's operator runs one direction, so a bidirectional node is two.
#include "ops/recurrent.h"
#include "formats/onnx/families.h"

enum {
    X,
    INPUT_WEIGHTS,
    HIDDEN_WEIGHTS,
    BIASES,
    LENGTHS,
    FIRST_HIDDEN,
    FIRST_CELL,
    PEEPHOLES,
    WEIGHT_SCALINGS, // Of a quantized LSTM: a scale and a zero point for each set of weights.
};

enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL,
};

// The lists of alphas and betas have entries only for the activations that take them.
static void read_activations(const onnx_call *call, int direction, ulna_recurrent_attrs *attrs) {
    static const int counts[] = {[ULNA_CELL_RNN] = 1, [ULNA_CELL_GRU] = 2, [ULNA_CELL_LSTM] = 3};
    const int count = counts[attrs->cell];
    const onnx_attribute *listed = ulna_onnx_attribute(call, "activations");
    const onnx_floats alphas = ulna_onnx_floats(call, "activation_alpha");
    const onnx_floats betas = ulna_onnx_floats(call, "activation_beta");
    int next_alpha = 0;
    int next_beta = 0;
    for (int i = 0; listed && i < listed->strings.count && i < (direction + 1) * count; i++) {
        ulna_unary_attrs unary;
        const int parameters =
            ulna_onnx_activation(&call->importer->builder, listed->strings.items[i], &unary);
        attrs->activations[i % count] = unary.kind;
        attrs->alphas[i % count] =
            parameters > 0 && next_alpha < alphas.count ? alphas.items[next_alpha++] : unary.alpha;
        attrs->betas[i % count] =
            parameters > 1 && next_beta < betas.count ? betas.items[next_beta++] : unary.beta;
    }
}

// One direction's part of an input that may be left out.
static ulna_tensor *part_of(const onnx_call *call, int input, int axis, int direction) {
    ulna_tensor *whole = call->inputs[input];
    return whole ? entry(&call->importer->builder, whole, axis, direction) : NULL;
}

static ulna_tensor **run_direction(const onnx_call *call, int direction, bool reverse) {
    ulna_builder *builder = &call->importer->builder;
    ulna_recurrent_attrs attrs = ulna_recurrent_defaults(call->kind);
    attrs.reverse = reverse;
    attrs.batch_first = ulna_onnx_int(call, "layout", 0);
    attrs.linear_before_reset = ulna_onnx_int(call, "linear_before_reset", 0);
    attrs.gate_clip = ulna_onnx_float(call, "clip", 0);
    if (ulna_onnx_int(call, "input_forget", 0)) {
        attrs.coupling = ULNA_COUPLING_FORGET_FROM_INPUT;
    }
    read_activations(call, direction, &attrs);

    ulna_tensor *inputs[ULNA_RECURRENT_INPUTS] = {
        [ULNA_RECURRENT_X] = call->inputs[X],
        [ULNA_RECURRENT_INPUT_WEIGHTS] = part_of(call, INPUT_WEIGHTS, 0, direction),
        [ULNA_RECURRENT_HIDDEN_WEIGHTS] = part_of(call, HIDDEN_WEIGHTS, 0, direction),
        [ULNA_RECURRENT_HIDDEN] = part_of(call, FIRST_HIDDEN, attrs.batch_first, direction),
        [ULNA_RECURRENT_LENGTHS] = call->inputs[LENGTHS],
        [ULNA_RECURRENT_CELL] = part_of(call, FIRST_CELL, attrs.batch_first, direction),
        [ULNA_RECURRENT_PEEPHOLES] = part_of(call, PEEPHOLES, 0, direction),
    };
    if (call->inputs[BIASES]) {
        ulna_tensor *halves = RESHAPE(builder, part_of(call, BIASES, 0, direction), 2, -1);
        inputs[ULNA_RECURRENT_INPUT_BIAS] = entry(builder, halves, 0, 0);
        inputs[ULNA_RECURRENT_HIDDEN_BIAS] = entry(builder, halves, 0, 1);
    }
    return ulna_build_node(builder, &(ulna_node_spec){&ulna_op_recurrent, &attrs, inputs,
                                                      ULNA_RECURRENT_INPUTS, 3, NULL});
}

static ulna_tensor *translate_recurrent(ulna_builder *builder, const onnx_call *call) {
    const int way = ulna_onnx_choice(call, "direction", "forward reverse bidirectional", FORWARD);
    const bool batch_first = ulna_onnx_int(call, "layout", 0);
    for (int direction = 0; direction < (way == BIDIRECTIONAL ? 2 : 1); direction++) {
        ulna_tensor **results = run_direction(call, direction, way == REVERSE || direction == 1);
        for (int i = 0; results && i < (call->kind == ULNA_CELL_LSTM ? 3 : 2); i++) {
            const int axis = (i == 0) + batch_first;
            ulna_tensor *part = ulna_build_unsqueeze(builder, results[i], axis);
            ulna_tensor **whole = &call->outputs[i].tensor;
            *whole = direction ? CONCAT(builder, axis, *whole, part) : part;
        }
    }
    return NULL;
}

// The weights are stored [direction, input, gate], with a scale for each direction or each gate.
// They are dequantized once, and the inputs are never rounded.
static ulna_tensor *translate_quantized_lstm(ulna_builder *builder, const onnx_call *call) {
    for (int i = 0; i < 2; i++) {
        ulna_tensor *const *scaling = call->inputs + WEIGHT_SCALINGS + 2 * i;
        if (!scaling[0] || !scaling[1]) {
            return ulna_build_fail(builder, ULNA_INVALID_MODEL,
                                   "its weights lack a scale or a zero point");
        }
        ulna_tensor *stored = cast(builder, call->inputs[INPUT_WEIGHTS + i], ULNA_FLOAT32);
        ulna_tensor *zero_points =
            RESHAPE(builder, cast(builder, scaling[1], ULNA_FLOAT32), 0, 1, -1);
        ulna_tensor *weights = multiply(builder, subtract(builder, stored, zero_points),
                                        RESHAPE(builder, scaling[0], 0, 1, -1));
        call->inputs[INPUT_WEIGHTS + i] = TRANSPOSE(builder, weights, 0, 2, 1);
    }
    return translate_recurrent(builder, call);
}

const onnx_operator ulna_onnx_recurrent[] = {
    {"GRU", translate_recurrent, 3, ULNA_CELL_GRU},
    {"LSTM", translate_recurrent, 3, ULNA_CELL_LSTM},
    {"RNN", translate_recurrent, 3, ULNA_CELL_RNN},
    {"com.microsoft:DynamicQuantizeLSTM", translate_quantized_lstm, 3, ULNA_CELL_LSTM},
    {0},
};
