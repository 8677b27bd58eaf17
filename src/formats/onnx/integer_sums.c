// The int32 sums of MatMulInteger and ConvInteger, whatever their zero points are.
//
// A zero point that a type can hold goes there. Any other is taken off after the product of the
// bytes as they are, which is exact: sum (x - z) w is sum x w - z sum w, and likewise for the
// weights' zero point.
#include "formats/onnx/families.h"

enum {
    CHUNK = 32 // A loop of constant length is vectorized.
};

// These two add bytes that `flip` makes unsigned.
static void add_row(const uint8_t *restrict bytes, int64_t count, uint8_t flip,
                    uint32_t *restrict sums) {
    int64_t i = 0;
    for (; i + CHUNK <= count; i += CHUNK) {
        for (int j = 0; j < CHUNK; j++) {
            sums[i + j] += (uint8_t)(bytes[i + j] ^ flip);
        }
    }
    for (; i < count; i++) {
        sums[i] += (uint8_t)(bytes[i] ^ flip);
    }
}

static uint32_t sum_row(const uint8_t *bytes, int64_t count, uint8_t flip) {
    uint32_t parts[CHUNK] = {0};
    for (int64_t i = 0; i < count; i += CHUNK) {
        add_row(bytes + i, count - i < CHUNK ? count - i : CHUNK, flip, parts);
    }
    uint32_t sum = 0;
    for (int j = 0; j < CHUNK; j++) {
        sum += parts[j];
    }
    return sum;
}

// Folding a reduction would take longer than all the rest of a load.
static ulna_tensor *sum_constant(ulna_builder *builder, const ulna_tensor *weights, bool is_conv) {
    const int64_t channels = weights->shape.dims[is_conv ? 0 : 1];
    const int64_t depth = (int64_t)ulna_tensor_count(weights) / channels;
    const uint8_t flip = weights->type.dtype == ULNA_INT8 ? 0x80 : 0;
    const uint8_t *bytes = weights->data;
    ulna_tensor *result =
        ulna_build_constant(builder, ULNA_TYPE(ULNA_INT32), &ULNA_SHAPE(channels), NULL);
    uint32_t *sums = result ? result->data : NULL;
    for (int64_t k = 0; sums && !is_conv && k < depth; k++) {
        add_row(bytes + k * channels, channels, flip, sums);
    }
    for (int64_t c = 0; sums && c < channels; c++) {
        sums[c] += is_conv ? sum_row(bytes + c * depth, depth, flip) : 0;
        sums[c] -= (uint32_t)(depth * ((int64_t)ulna_type_zero_point(&weights->type, c) + flip));
    }
    return result;
}

// Each output channel's sum of quantized `weights`, whose scale is 1.
static ulna_tensor *sum_weights(ulna_builder *builder, ulna_tensor *weights, bool is_conv) {
    if (weights && weights->is_constant && ulna_dtype_bits(weights->type.dtype) == 8 &&
        (is_conv ? rank_of(weights) > 2 : rank_of(weights) == 2) &&
        ulna_tensor_count(weights) > 0) {
        return sum_constant(builder, weights, is_conv);
    }
    ulna_tensor *values = cast(builder, cast(builder, weights, ULNA_FLOAT32), ULNA_INT32);
    return is_conv ? ulna_build_reduce(builder, ULNA_REDUCE_SUM, values,
                                       ulna_onnx_axes_from(builder, values, 1), false)
                   : reduce_along(builder, ULNA_REDUCE_SUM, values, -2, true);
}

// `x` with a scale of 1 and `zero_point`, which may be NULL. NULL if no type can say that.
static ulna_tensor *centered(ulna_builder *builder, ulna_tensor *x, ulna_tensor *zero_point,
                             int axis) {
    const onnx_scaling scaling = {.zero_point = zero_point, .axis = axis};
    ulna_type type;
    return rank_of(zero_point) <= 1 &&
                   ulna_onnx_quantized_type(builder, x, type_of(x)->dtype, &scaling, &type)
               ? ulna_onnx_retype(builder, x, &type)
               : NULL;
}

ulna_tensor *ulna_onnx_per_row(ulna_builder *builder, ulna_tensor *parameter) {
    return parameter && ulna_shape_count(&parameter->shape) == 1 ? scalar(builder, parameter)
           : rank_of(parameter) == 1 ? ulna_build_unsqueeze(builder, parameter, 1)
                                     : parameter;
}

// For weights that have their type already.
static ulna_tensor *sums_with(const onnx_call *call, const onnx_integer_product *product,
                              ulna_tensor *weights) {
    ulna_builder *builder = &call->importer->builder;
    const ulna_type *int32 = ULNA_TYPE(ULNA_INT32);
    const bool is_typed = !product->x_zero_point || is_number(product->x_zero_point);
    ulna_tensor *zero_point = ulna_onnx_per_row(builder, product->x_zero_point);
    ulna_tensor *x = centered(builder, product->x, is_typed ? zero_point : NULL, 0);
    if (!x || !weights) {
        return ulna_build_fail(builder, ULNA_INVALID_MODEL, "%s takes integers of 8 bits",
                               call->node->op_type);
    }
    ulna_tensor *sums;
    if (!product->is_conv) {
        sums = ULNA_BUILD(builder, &ulna_op_matmul, NULL, int32, x, weights);
    } else if (is_typed) {
        sums = ulna_onnx_conv(call, x, weights, NULL, int32, ULNA_HYBRID_FLOAT);
    } else {
        ulna_tensor *padding = ulna_build_bitcast(builder, scalar(builder, zero_point), &x->type);
        sums = ulna_onnx_conv_padded_with(call, x, weights, padding, int32);
    }
    if (is_typed) {
        return sums;
    }
    ulna_tensor *excess = multiply(builder, cast(builder, zero_point, ULNA_INT32),
                                   sum_weights(builder, weights, product->is_conv));
    return subtract(builder, sums,
                    product->is_conv ? ulna_onnx_per_channel(call, excess, sums) : excess);
}

static ulna_tensor *sums_of(const onnx_call *call, const onnx_integer_product *product) {
    ulna_builder *builder = &call->importer->builder;
    const bool is_conv = product->is_conv;
    ulna_tensor *zero_point = product->weights_zero_point;
    ulna_tensor *weights = centered(builder, product->weights, zero_point, is_conv ? 0 : -1);
    if (weights || !zero_point) {
        return sums_with(call, product, weights);
    }
    ulna_tensor *sums = sums_with(call, product, centered(builder, product->weights, NULL, 0));
    ulna_tensor *sizes =
        is_conv ? shape_of(builder, product->weights)
                : CONCAT(builder, 0, size_of(builder, product->x, -1), ULNA_BUILD_INTS(builder, 1));
    ulna_tensor *ones = expand(builder, number(builder, product->weights, 1), sizes);
    ulna_tensor *input_sums = sums_with(call, product, centered(builder, ones, NULL, 0));
    zero_point = cast(builder, zero_point, ULNA_INT32);
    zero_point = is_conv ? ulna_onnx_per_channel(call, zero_point, sums) : zero_point;
    return subtract(builder, sums, multiply(builder, input_sums, zero_point));
}

ulna_tensor *ulna_onnx_integer_sums(const onnx_call *call, onnx_integer_product product) {
    ulna_builder *builder = &call->importer->builder;
    const bool has_one_row = !product.is_conv && rank_of(product.x) == 1;
    const bool has_one_column = !product.is_conv && rank_of(product.weights) == 1;
    product.x = has_one_row ? ulna_build_unsqueeze(builder, product.x, 0) : product.x;
    product.weights =
        has_one_column ? ulna_build_unsqueeze(builder, product.weights, 1) : product.weights;
    ulna_tensor *sums = sums_of(call, &product);
    sums = has_one_row ? ulna_build_squeeze(builder, sums, -2) : sums;
    return has_one_column ? ulna_build_squeeze(builder, sums, -1) : sums;
}
