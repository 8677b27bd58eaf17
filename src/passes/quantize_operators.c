// Turns dequantize, operator, quantize into the quantized operator. Conversions first move through
// whatever only moves elements, so that they meet the operators and each other.
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/view.h"
#include "passes/match.h"
#include "passes/rules.h"

// Whether the node gives input 0's elements, each once, in another order or shape.
static bool rearranges(const ulna_node *node) {
    const ulna_op *op = node->op;
    return (op->flags & ULNA_OP_VIEW && op != &ulna_op_bitcast) || op == &ulna_op_transpose ||
           op == &ulna_op_channel_shuffle || op == &ulna_op_depth_to_space ||
           op == &ulna_op_space_to_depth || op == &ulna_op_reverse;
}

static bool selects(const ulna_node *node) {
    if (node->op == &ulna_op_resize) {
        const ulna_resize_attrs *attrs = node->attrs;
        return attrs->mode == ULNA_RESIZE_NEAREST && !attrs->antialias &&
               attrs->coordinates != ULNA_COORDINATES_TF_CROP_AND_RESIZE;
    }
    return node->op == &ulna_op_slice || node->op == &ulna_op_split || node->op == &ulna_op_gather;
}

// ONNX pools quantized values as plain integers.
static bool picks_integer_maxima(const ulna_node *node) {
    const ulna_pool_attrs *attrs = node->op == &ulna_op_pool ? node->attrs : NULL;
    return attrs && attrs->kind == ULNA_POOL_MAX && !attrs->clamp.enabled &&
           ulna_dtype_is_integer(node->inputs[0]->type.dtype);
}

// The quantized tensor under a float32 one, or under a plain one with the same integers.
static ulna_tensor *match_unwrapped(const ulna_node *reader) {
    const ulna_tensor *tensor = reader->inputs[0];
    const ulna_node *cast = ulna_producer(tensor, &ulna_op_bitcast);
    ulna_tensor *source =
        cast && !tensor->type.quantization && cast->inputs[0]->type.dtype == tensor->type.dtype
            ? cast->inputs[0]
            : ulna_match_dequantized(tensor);
    const ulna_quantization *scales = source ? source->type.quantization : NULL;
    if (!scales || ulna_dtype_bits(source->type.dtype) < 8) {
        return NULL;
    }
    // A transpose carries a constant's scales along with their axis.
    const bool keeps_scales =
        reader->op == &ulna_op_transpose && source->is_constant && !scales->block_size;
    return scales->count == 1 || keeps_scales ? source : NULL;
}

// Such weights need never be transposed at all.
static bool transposes_weights_for_matmul(const ulna_node *node) {
    const ulna_node *reader = ulna_value_reader(node->outputs[0]);
    return node->op == &ulna_op_transpose && reader && reader->op == &ulna_op_matmul &&
           ulna_is_fixed(node->inputs[0]);
}

// A product can dequantize its own 16-bit results, which is quicker than storing them. That is lost
// for nothing, unless they are moved on to something that may become quantized.
static bool is_better_left(const ulna_tensor *source, const ulna_node *node) {
    if (ulna_dtype_bits(source->type.dtype) != 16 || !source->producer ||
        !ulna_is_product(source->producer)) {
        return false;
    }
    const ulna_node *reader = node;
    while (reader && reader->output_count == 1 && (rearranges(reader) || selects(reader))) {
        node = reader;
        reader = ulna_value_reader(node->outputs[0]);
    }
    return reader ? reader->op != &ulna_op_convert && !ulna_is_product(reader) &&
                        reader->output_count == 1 && !picks_integer_maxima(reader)
                  : ulna_tensor_is_graph_output(node->outputs[0]);
}

static bool sink_dequantize(ulna_rewriter *rewriter, ulna_node *node) {
    const bool commutes = rearranges(node) || selects(node) || picks_integer_maxima(node);
    ulna_tensor *source = commutes ? match_unwrapped(node) : NULL;
    ulna_clone clone;
    if (!source || transposes_weights_for_matmul(node) || is_better_left(source, node) ||
        !ulna_type_equal(&node->inputs[0]->type, &node->outputs[0]->type) ||
        !ulna_clone_begin(rewriter, node, &clone)) {
        return false;
    }
    clone.inputs[0] = source;
    for (int i = 0; i < node->output_count; i++) {
        clone.output_types[i] = (ulna_type){0};
    }
    ulna_tensor **moved = ulna_clone_build(rewriter, &clone);
    const ulna_node *unwrap = node->inputs[0]->producer;
    rewriter->builder.origins = unwrap->origins;
    for (int i = 0; moved && i < node->output_count; i++) {
        ulna_rewrite_replace(
            rewriter, node->outputs[i],
            ULNA_BUILD(&rewriter->builder, unwrap->op, NULL, &node->outputs[i]->type, moved[i]));
    }
    return true;
}

// Puts the quantization on the inputs of a node that only moves them.
static bool adapt_movement(ulna_builder *builder, ulna_clone *clone) {
    const ulna_node *node = clone->original;
    for (int i = 0; i < node->input_count; i++) {
        if (ulna_is_float32(node->inputs[i])) {
            clone->inputs[i] =
                ulna_build_convert(builder, node->inputs[i], &clone->output_types[0]);
        }
    }
    return true;
}

// Has the node read the 8-bit tensors that its first `count` inputs were dequantized from.
static bool adapt_operands(ulna_clone *clone, int count) {
    for (int i = 0; i < count; i++) {
        ulna_tensor *source = ulna_match_dequantized(clone->inputs[i]);
        if (!source || !ulna_type_is_q8(&source->type) ||
            source->type.dtype != clone->output_types[0].dtype) {
            return false;
        }
        clone->inputs[i] = source;
    }
    return true;
}

// The bias of one channel in units of the sum. False if it leaves the sum no room in int32, or if
// rounding moves it by more than a sixteenth of the output's scale.
static bool quantize_bias(const ulna_tensor *bias, int64_t channel, double sum_scale,
                          double output_scale, int32_t *out_units) {
    double units = ulna_get_real(bias, channel) / sum_scale;
    if (bias->type.quantization) {
        // Files round the product of the scales to float32, which must not disturb a large bias.
        const double ratio = ulna_type_scale(&bias->type, channel) / sum_scale;
        units =
            (double)(ulna_get_integer(bias, channel) - ulna_type_zero_point(&bias->type, channel)) *
            (fabs(ratio - 1) < 1e-6 ? 1 : ratio);
    }
    const double rounded = rint(units);
    if (!(fabs(rounded) < 0x1p30 && fabs((rounded - units) * sum_scale) <= output_scale / 16)) {
        return false;
    }
    *out_units = (int32_t)rounded;
    return true;
}

static bool adapt_bias(ulna_rewriter *rewriter, ulna_clone *clone) {
    const ulna_tensor *dequantized = ulna_match_dequantized(clone->inputs[2]);
    const ulna_tensor *bias = dequantized ? dequantized : clone->inputs[2];
    const ulna_quantization *scales = clone->inputs[1]->type.quantization;
    const int64_t channels = (int64_t)ulna_tensor_count(bias);
    if (!bias->is_constant || (scales->count != 1 && scales->count != channels) ||
        (dequantized && bias->type.quantization->block_size)) {
        return false;
    }
    int32_t *units = ulna_rewrite_memory(rewriter, (size_t)channels, sizeof *units);
    for (int64_t c = 0; units && c < channels; c++) {
        const double sum_scale = (double)ulna_type_scale(&clone->inputs[0]->type, 0) *
                                 ulna_type_scale(&clone->inputs[1]->type, c);
        if (!quantize_bias(bias, c, sum_scale, ulna_type_scale(&clone->output_types[0], 0),
                           &units[c])) {
            return false;
        }
    }
    clone->inputs[2] =
        ulna_build_constant(&rewriter->builder, ULNA_TYPE(ULNA_INT32), &bias->shape, units);
    return clone->inputs[2] != NULL;
}

static bool adapt_product(ulna_rewriter *rewriter, ulna_clone *clone) {
    clone->inputs[0] = ulna_match_dequantized(clone->inputs[0]);
    clone->inputs[1] = ulna_match_dequantized(clone->inputs[1]);
    return clone->inputs[0] && clone->inputs[1] &&
           (!clone->inputs[2] || adapt_bias(rewriter, clone));
}

static bool adapt_quantized(ulna_rewriter *rewriter, ulna_clone *clone) {
    const ulna_node *node = clone->original;
    const ulna_op *op = node->op;
    if (rearranges(node) || op == &ulna_op_concat || op == &ulna_op_pad) {
        return adapt_movement(&rewriter->builder, clone);
    }
    const bool reads_one = op == &ulna_op_unary || op == &ulna_op_pool || op == &ulna_op_reduce ||
                           op == &ulna_op_softmax || op == &ulna_op_resize;
    const bool is_adapted = ulna_is_product(node)   ? adapt_product(rewriter, clone)
                            : op == &ulna_op_binary ? adapt_operands(clone, 2)
                                                    : reads_one && adapt_operands(clone, 1);
    return is_adapted && ulna_clone_is_valid(clone);
}

// Whether the node quantizes float32 to 8 or 16 bits, all of which float32 holds, with one scale.
static bool quantizes(const ulna_node *node) {
    if (node->op != &ulna_op_convert || !ulna_is_float32(node->inputs[0])) {
        return false;
    }
    const ulna_type *type = &node->outputs[0]->type;
    const int bits = ulna_dtype_bits(type->dtype);
    return ulna_type_is_per_tensor(type) && (bits == 8 || bits == 16);
}

static bool cancel_dequantize(ulna_rewriter *rewriter, ulna_node *node) {
    ulna_tensor *source = quantizes(node) ? ulna_match_dequantized(node->inputs[0]) : NULL;
    return source && ulna_rewrite_replace(
                         rewriter, node->outputs[0],
                         ulna_build_convert(&rewriter->builder, source, &node->outputs[0]->type));
}

static bool quantize_operator(ulna_rewriter *rewriter, ulna_node *node) {
    if (!quantizes(node)) {
        return false;
    }
    const ulna_tensor *real = node->inputs[0];
    ulna_clone clone;
    if (!real->producer || real->producer->output_count != 1 || !ulna_is_private(real) ||
        !ulna_clone_begin(rewriter, real->producer, &clone)) {
        return false;
    }
    clone.output_types[0] = node->outputs[0]->type;
    if (!adapt_quantized(rewriter, &clone)) {
        return false;
    }
    rewriter->builder.origins = real->producer->origins;
    return ulna_rewrite_fuse(rewriter, node, ulna_clone_build_value(rewriter, &clone));
}

const ulna_rule ulna_rule_sink_dequantize = {"sink_dequantize", .apply = sink_dequantize};

const ulna_rule ulna_rule_cancel_dequantize = {"cancel_dequantize", .apply = cancel_dequantize};

const ulna_rule ulna_rule_quantize_operator = {"quantize_operator", .apply = quantize_operator};
