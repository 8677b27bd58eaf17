// Small questions that rules ask about tensors and their producers.
#include "passes/match.h"

#include <float.h>
#include <string.h>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"

enum {
    MAX_USES = 4, // Of a tensor, that are looked at.
    MAX_DEPTH = 4 // Back from it.
};

bool ulna_is_private(const ulna_tensor *tensor) {
    int count = 0;
    for (const ulna_use *use = tensor ? tensor->uses : NULL; use; use = use->next) {
        if (++count > MAX_USES || !use->node->op || use->node != tensor->uses->node) {
            return false;
        }
    }
    return count > 0;
}

ulna_node *ulna_value_reader(const ulna_tensor *tensor) {
    int count = 0;
    ulna_node *reader = NULL;
    for (const ulna_use *use = tensor ? tensor->uses : NULL; use; use = use->next) {
        if (++count > MAX_USES || !use->node->op) {
            return NULL;
        }
        if (!(use->node->op->flags & ULNA_OP_READS_SHAPE)) {
            if (reader) {
                return NULL;
            }
            reader = use->node;
        }
    }
    return reader;
}

const ulna_tensor *ulna_match_fixed(const ulna_tensor *tensor) {
    for (int i = 0; i < MAX_DEPTH && tensor && !tensor->is_constant; i++) {
        const ulna_node *node = tensor->producer;
        const bool has_one_input =
            node && node->input_count == 1 && !(node->op->flags & ULNA_OP_CONTROL);
        tensor = has_one_input ? node->inputs[0] : NULL;
    }
    return tensor && tensor->is_constant ? tensor : NULL;
}

bool ulna_is_float(const ulna_tensor *tensor) {
    return tensor && ulna_dtype_is_float(tensor->type.dtype);
}

bool ulna_is_float32(const ulna_tensor *tensor) {
    return tensor && tensor->type.dtype == ULNA_FLOAT32;
}

bool ulna_has_many_scales(const ulna_tensor *tensor) {
    return tensor && tensor->type.quantization && !ulna_type_is_per_tensor(&tensor->type);
}

ulna_tensor *ulna_match_unary(const ulna_tensor *tensor, ulna_unary_kind kind) {
    const ulna_node *node = ulna_producer(tensor, &ulna_op_unary);
    return node && ((const ulna_unary_attrs *)node->attrs)->kind == kind ? node->inputs[0] : NULL;
}

ulna_node *ulna_match_binary(const ulna_tensor *tensor, ulna_binary_kind kind) {
    ulna_node *node = ulna_producer(tensor, &ulna_op_binary);
    const ulna_binary_attrs *attrs = node ? node->attrs : NULL;
    return attrs && attrs->kind == kind && !attrs->clamp.enabled ? node : NULL;
}

ulna_tensor *ulna_match_dequantized(const ulna_tensor *tensor) {
    const ulna_node *node = ulna_producer(tensor, &ulna_op_convert);
    return node && ulna_is_float32(tensor) && node->inputs[0]->type.quantization ? node->inputs[0]
                                                                                 : NULL;
}

static ulna_tensor *skip_casts(const ulna_tensor *tensor, bool may_round) {
    for (int i = 0; i < MAX_DEPTH && ulna_is_float(tensor); i++) {
        const ulna_node *cast = ulna_producer(tensor, &ulna_op_convert);
        const ulna_tensor *source = cast ? cast->inputs[0] : NULL;
        if (!ulna_is_float(source) || (!may_round && ulna_dtype_bits(source->type.dtype) >=
                                                         ulna_dtype_bits(tensor->type.dtype))) {
            break;
        }
        tensor = source;
    }
    return (ulna_tensor *)tensor;
}

ulna_tensor *ulna_skip_casts(const ulna_tensor *tensor) {
    return skip_casts(tensor, true);
}

ulna_tensor *ulna_skip_widening(const ulna_tensor *tensor) {
    return skip_casts(tensor, false);
}

ulna_type ulna_working_type(const ulna_tensor *x, const ulna_tensor *result) {
    const ulna_dtype dtype = result->type.dtype;
    return (ulna_type){.dtype = x->type.dtype == dtype ? dtype
                                : x->type.dtype == ULNA_FLOAT64 || dtype == ULNA_FLOAT64
                                    ? ULNA_FLOAT64
                                    : ULNA_FLOAT32};
}

bool ulna_fits_attribute(double value, const ulna_tensor *tensor) {
    if (tensor->type.dtype == ULNA_FLOAT64) {
        return (float)value == value;
    }
    return value == 0 || isinf(value) || isnormal((float)value);
}

int ulna_variable_side(const ulna_node *node) {
    return node->op == &ulna_op_binary && node->inputs[0]->is_constant;
}

bool ulna_match_scalar(const ulna_node *node, int index, double *out_value) {
    const ulna_tensor *scalar = node->inputs[index];
    if (!scalar->is_constant || ulna_tensor_count(scalar) != 1 ||
        scalar->shape.rank > ulna_max(node->inputs[1 - index]->shape.rank, 0)) {
        return false;
    }
    *out_value = ulna_get_real(scalar, 0);
    return true;
}

bool ulna_binary_as_affine(const ulna_node *node, int side, double value, ulna_affine *out_map) {
    ulna_tensor *x = node->inputs[side];
    switch (((const ulna_binary_attrs *)node->attrs)->kind) {
    case ULNA_BINARY_ADD:
        *out_map = (ulna_affine){x, 1, value};
        return isfinite(value);
    case ULNA_BINARY_SUB:
        *out_map = side == 0 ? (ulna_affine){x, 1, -value} : (ulna_affine){x, -1, value};
        return isfinite(value);
    case ULNA_BINARY_MUL:
        *out_map = (ulna_affine){x, value, 0};
        return isfinite(value);
    case ULNA_BINARY_DIV:
        *out_map = (ulna_affine){x, 1 / value, 0};
        return side == 0 && fabs(value) >= FLT_MIN && isfinite(value);
    default:
        return false;
    }
}

static bool match_affine_binary(const ulna_node *node, ulna_affine *out_map) {
    const int side = ulna_variable_side(node);
    double value;
    return ulna_match_scalar(node, 1 - side, &value) &&
           ulna_binary_as_affine(node, side, value, out_map);
}

static bool match_affine_unary(const ulna_node *node, ulna_affine *out_map) {
    const ulna_unary_attrs *attrs = node->attrs;
    *out_map = attrs->kind == ULNA_UNARY_NEG
                   ? (ulna_affine){node->inputs[0], -1, 0}
                   : (ulna_affine){node->inputs[0], attrs->alpha, attrs->beta};
    return attrs->kind == ULNA_UNARY_NEG || attrs->kind == ULNA_UNARY_LINEAR;
}

bool ulna_match_affine_node(const ulna_node *node, ulna_affine *out_map) {
    if (!node || (node->op != &ulna_op_binary && node->op != &ulna_op_unary) ||
        !ulna_is_float(node->inputs[0])) {
        return false;
    }
    return (node->op == &ulna_op_binary ? match_affine_binary : match_affine_unary)(node,
                                                                                    out_map) &&
           isfinite(out_map->scale) && isfinite(out_map->offset);
}

bool ulna_match_scaling(const ulna_node *node, ulna_affine *out_map) {
    return !ulna_active_clamp(node) && ulna_match_affine_node(node, out_map) &&
           out_map->offset == 0 && out_map->scale > 1e-6 && out_map->scale < 1e6;
}

static ulna_affine match_affine_chain(ulna_tensor *tensor, bool allows_offset) {
    ulna_affine total = {tensor, 1, 0};
    for (int i = 0; tensor && i < MAX_DEPTH; i++) {
        const ulna_node *node = total.x->producer;
        ulna_affine map = {ulna_skip_widening(total.x), 1, 0};
        if ((i > 0 && !ulna_is_private(total.x)) || ulna_active_clamp(node) ||
            (map.x == total.x && !ulna_match_affine_node(node, &map)) ||
            (map.offset != 0 && !allows_offset)) {
            break;
        }
        total =
            (ulna_affine){map.x, total.scale * map.scale, total.scale * map.offset + total.offset};
    }
    return total;
}

ulna_affine ulna_match_affine(ulna_tensor *tensor) {
    return match_affine_chain(tensor, true);
}

ulna_affine ulna_match_scaled(ulna_tensor *tensor) {
    return match_affine_chain(tensor, false);
}

bool ulna_match_constant_pad(const ulna_node *pad, int64_t out_amounts[ULNA_MAX_RANK][2]) {
    const int rank = pad->inputs[0]->shape.rank;
    bool is_found = rank > 0 && ((const ulna_pad_attrs *)pad->attrs)->mode == ULNA_PAD_CONSTANT;
    for (int i = 1; is_found && i < pad->input_count; i++) {
        const ulna_tensor *input = pad->inputs[i];
        is_found = !input || (input->is_constant && ulna_tensor_count(input) > 0);
    }
    memset(out_amounts, 0, ULNA_MAX_RANK * sizeof *out_amounts);
    const ulna_tensor *axes = pad->inputs[3];
    for (int64_t i = 0; is_found && i < ulna_shape_count(&pad->inputs[1]->shape); i++) {
        const int64_t axis =
            axes ? ulna_axis_from_start(ulna_get_integer(axes, i / 2), rank) : i / 2;
        out_amounts[axis][i % 2] = ulna_get_integer(pad->inputs[1], i);
        is_found = out_amounts[axis][i % 2] >= 0;
    }
    return is_found;
}

ulna_clamp *ulna_clamp_of(const ulna_node *node) {
    if (node->op == &ulna_op_conv || node->op == &ulna_op_conv_transpose) {
        return &((ulna_conv_attrs *)node->attrs)->clamp;
    }
    if (node->op == &ulna_op_matmul) {
        return &((ulna_matmul_attrs *)node->attrs)->clamp;
    }
    if (node->op == &ulna_op_binary) {
        return &((ulna_binary_attrs *)node->attrs)->clamp;
    }
    return node->op == &ulna_op_pool ? &((ulna_pool_attrs *)node->attrs)->clamp : NULL;
}

const ulna_clamp *ulna_active_clamp(const ulna_node *node) {
    const ulna_clamp *clamp = node ? ulna_clamp_of(node) : NULL;
    return clamp && clamp->enabled ? clamp : NULL;
}

bool ulna_is_product(const ulna_node *node) {
    return node && (node->op == &ulna_op_conv || node->op == &ulna_op_conv_transpose ||
                    node->op == &ulna_op_matmul);
}

int ulna_weights_channel_axis(const ulna_node *node) {
    const int rank = node->inputs[1]->shape.rank;
    if (rank < 2) {
        return -1;
    }
    if (node->op == &ulna_op_matmul) {
        return ((const ulna_matmul_attrs *)node->attrs)->transpose_b ? rank - 2 : rank - 1;
    }
    const ulna_conv_attrs *attrs = node->attrs;
    return attrs->weight_layout == ULNA_WEIGHTS_IHWO ? rank - 1 : 0;
}

ulna_hybrid ulna_hybrid_of(const ulna_node *product) {
    return product->op == &ulna_op_matmul ? ((const ulna_matmul_attrs *)product->attrs)->hybrid
                                          : ((const ulna_conv_attrs *)product->attrs)->hybrid;
}

// SAME padding adds nothing around a single tap.
bool ulna_has_bare_unit_window(const ulna_node *conv) {
    const ulna_window_attrs *window = &((const ulna_conv_attrs *)conv->attrs)->window;
    for (int i = 0; i < conv->inputs[1]->shape.rank - 2; i++) {
        if (window->padding == ULNA_PADDING_EXPLICIT &&
            (window->pads_before[i] || window->pads_after[i])) {
            return false;
        }
    }
    return ulna_conv_weights_of(conv).tap_count == 1;
}

bool ulna_is_float_pointwise(const ulna_node *conv) {
    const ulna_conv_attrs *attrs = conv->attrs;
    bool is_pointwise = ulna_is_float32(conv->inputs[0]) && attrs->hybrid == ULNA_HYBRID_FLOAT &&
                        conv->inputs[1]->is_constant && ulna_has_bare_unit_window(conv);
    for (int i = 0; i < conv->inputs[1]->shape.rank - 2; i++) {
        is_pointwise = is_pointwise && attrs->window.strides[i] == 1;
    }
    return is_pointwise;
}
