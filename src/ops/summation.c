// Sums of products in every combination of types that ops/product.h allows.
#include "ops/summation.h"

#include "base/arithmetic.h"
#include "graph/weight_format.h"
#include "ops/checks.h"

const char *const ulna_hybrid_names[] = {"float", "tensor", "rows", "blocks", NULL};

int64_t ulna_type_reach(const ulna_type *type) {
    const ulna_quantization *quantization = type->quantization;
    if (!quantization) {
        return UINT8_MAX;
    }
    int64_t lowest = INT32_MAX;
    int64_t highest = INT32_MIN;
    for (int64_t i = 0, count = ulna_varied_zero_points(quantization); i < count; i++) {
        lowest = ulna_min(lowest, quantization->zero_points[i]);
        highest = ulna_max(highest, quantization->zero_points[i]);
    }
    return ulna_max(ulna_dtype_max(type->dtype) - lowest, highest - ulna_dtype_min(type->dtype));
}

int64_t ulna_bias_reach(const ulna_tensor *bias) {
    if (!bias || !bias->is_constant) {
        return bias ? INT64_MAX : 0;
    }
    const int64_t count = (int64_t)ulna_tensor_count(bias);
    int64_t lowest = 0;
    int64_t highest = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t value = ulna_integer_bias(bias, i);
        lowest = ulna_min(lowest, value);
        highest = ulna_max(highest, value);
    }
    return ulna_max(highest, -ulna_max(lowest, -INT64_MAX));
}

bool ulna_sums_fit_int32(const ulna_type *input, const ulna_type *weights, const ulna_tensor *bias,
                         int64_t depth) {
    const int64_t room = INT32_MAX - (input->quantization ? ulna_bias_reach(bias) : 0);
    return room >= 0 && depth <= room / (ulna_type_reach(input) * ulna_type_reach(weights));
}

static ulna_status check_quantized(ulna_node *node, ulna_error *error) {
    const ulna_type *x = &node->inputs[0]->type;
    const ulna_tensor *bias = node->inputs[2];
    ulna_tensor *output = node->outputs[0];
    if (bias && bias->type.dtype != ULNA_INT32 && bias->type.dtype != ULNA_INT64) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the bias must be int32 or int64, not %s",
                         ulna_type_text(&bias->type).text);
    }
    if (ulna_type_equal(&output->type, ULNA_TYPE(ULNA_INT32)) ||
        ulna_type_equal(&output->type, ULNA_TYPE(ULNA_FLOAT32))) {
        return ULNA_OK;
    }
    return ulna_settle_requantized(output, x, error);
}

ulna_status ulna_summation_check(ulna_node *node, ulna_hybrid hybrid, const ulna_clamp *clamp,
                                 ulna_error *error) {
    const ulna_type *x = &node->inputs[0]->type;
    const ulna_type *weights = &node->inputs[1]->type;
    const int bits = ulna_dtype_bits(x->dtype);
    const bool is_quantized = ulna_type_is_per_tensor(x) && (bits == 8 || bits == 16);
    const bool has_half_weights =
        x->dtype == ULNA_FLOAT32 && ulna_dtype_is_16_bit_float(weights->dtype);
    const bool fits = weights->quantization ? ulna_dtype_bits(weights->dtype) <= 16 &&
                                                  (is_quantized || ulna_dtype_is_float(x->dtype))
                                            : (ulna_type_equal(x, weights) || has_half_weights) &&
                                                  ulna_type_kind(x) & (ULNA_FLOATS | ULNA_INTEGERS);
    if (!fits) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%s does not take %s with weights of %s",
                         node->op->name, ulna_type_text(x).text, ulna_type_text(weights).text);
    }
    const ulna_weight_format *format = ulna_weight_format_of(weights->dtype);
    const bool needs_floats = (format && format->activations == ULNA_FLOAT32) ||
                              (weights->quantization && weights->quantization->count > 1 &&
                               weights->quantization->block_size);
    if (needs_floats && (is_quantized || ulna_hybrid_is_dynamic(hybrid))) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "weights in blocks, or with a code book, need a float input");
    }
    ULNA_TRY(ulna_require_clamp(clamp, error));
    if (is_quantized) {
        return check_quantized(node, error);
    }
    ULNA_TRY(ulna_require_type(node->inputs[2], x, "the bias", error));
    return ulna_settle_same(node->outputs[0], x, error);
}

ulna_status ulna_summation_check_channels(const ulna_node *node, int64_t channels, int channel_axis,
                                          int block_axis, ulna_error *error) {
    const ulna_tensor *weights = node->inputs[1];
    const ulna_quantization *scales = weights->type.quantization;
    if (scales && scales->count > 1 &&
        scales->axis != (scales->block_size ? block_axis : channel_axis)) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "weights of shape %s cannot have %s along axis %d",
                         ulna_shape_text(&weights->shape).text,
                         scales->block_size ? "blocks" : "scales", scales->axis);
    }
    return ulna_require_count(node->inputs[2], channels, "the bias", error);
}

static float quantize_row(const ulna_tensor *x, ulna_lanes rows, int64_t row, ulna_term *terms) {
    float min = 0;
    float max = 0;
    for (int64_t i = 0; i < rows.size; i++) {
        const float value = (float)ulna_get_real(x, ulna_lane_index(rows, row, i));
        min = fminf(min, value);
        max = fmaxf(max, value);
    }
    const ulna_dynamic_range range = ulna_dynamic_range_of(min, max);
    const ulna_rounding rounding = {range.zero_point, 0, UINT8_MAX};
    for (int64_t i = 0; i < rows.size; i++) {
        const int64_t index = ulna_lane_index(rows, row, i);
        const int64_t stored = ulna_quantize((float)ulna_get_real(x, index), range.scale, rounding);
        terms[index].integer = (uint64_t)(stored - range.zero_point);
    }
    return range.scale;
}

ulna_status ulna_summation_start(const ulna_node *node, ulna_hybrid hybrid, const ulna_clamp *clamp,
                                 ulna_lanes rows, ulna_arena *scratch,
                                 ulna_summation *out_summation, ulna_error *error) {
    const ulna_tensor *x = node->inputs[0];
    const int64_t count = ulna_shape_count(&x->shape);
    const bool is_float = ulna_dtype_is_float(x->type.dtype);
    const bool is_dynamic =
        is_float && node->inputs[1]->type.quantization && ulna_hybrid_is_dynamic(hybrid);
    ulna_summation summation = {
        .node = node,
        .clamp = clamp,
        .rounding = ulna_rounding_for(&node->outputs[0]->type, clamp),
        .is_integer = !is_float || is_dynamic,
        .rows = hybrid == ULNA_HYBRID_ROWS ? rows : (ulna_lanes){1, count, 1},
    };
    ULNA_TRY_NEW(summation.input, scratch, count, error);
    if (is_dynamic) {
        const int64_t row_count = summation.rows.outer * summation.rows.inner;
        ULNA_TRY_NEW(summation.row_scales, scratch, row_count, error);
        for (int64_t row = 0; row < row_count; row++) {
            summation.row_scales[row] = quantize_row(x, summation.rows, row, summation.input);
        }
    }
    for (int64_t i = 0; i < count && !is_dynamic; i++) {
        summation.input[i] = is_float ? (ulna_term){.real = ulna_get_real(x, i)}
                                      : (ulna_term){.integer = (uint64_t)ulna_get_centered(x, i)};
    }
    *out_summation = summation;
    return ULNA_OK;
}

ulna_term ulna_summation_weight(const ulna_summation *summation, int64_t index, int64_t channel) {
    const ulna_tensor *weights = summation->node->inputs[1];
    if (!summation->is_integer) {
        return (ulna_term){.real = ulna_get_real(weights, index)};
    }
    return (ulna_term){.integer = (uint64_t)ulna_get_integer(weights, index) -
                                  (uint64_t)ulna_type_zero_point(&weights->type, channel)};
}

void ulna_summation_add(const ulna_summation *summation, int64_t first, int64_t stride,
                        int64_t depth, const ulna_term *weights, int64_t width, ulna_term *sums) {
    for (int64_t k = 0; k < depth; k++, weights += width) {
        const ulna_term x = summation->input[first + k * stride];
        if (summation->is_integer) {
            for (int64_t j = 0; j < width; j++) {
                sums[j].integer += x.integer * weights[j].integer;
            }
        } else {
            for (int64_t j = 0; j < width; j++) {
                sums[j].real += x.real * weights[j].real;
            }
        }
    }
}

static void store_float(const ulna_summation *summation, ulna_term sum, int64_t row,
                        int64_t channel, int64_t index) {
    const ulna_node *node = summation->node;
    double value = sum.real;
    if (summation->row_scales) {
        const bool is_shared = summation->rows.outer * summation->rows.inner == 1;
        const float scale = summation->row_scales[is_shared ? 0 : row] *
                            ulna_type_scale(&node->inputs[1]->type, channel);
        value = (float)(int64_t)sum.integer * scale;
    }
    if (node->inputs[2]) {
        value += ulna_get_real(node->inputs[2], channel);
    }
    ulna_set_real(node->outputs[0], index, ulna_clamp_real(summation->clamp, value));
}

void ulna_summation_store(const ulna_summation *summation, ulna_term sum, int64_t row,
                          int64_t channel, int64_t index) {
    const ulna_node *node = summation->node;
    const ulna_type *x = &node->inputs[0]->type;
    ulna_tensor *output = node->outputs[0];
    if (ulna_dtype_is_float(x->dtype)) {
        store_float(summation, sum, row, channel, index);
        return;
    }
    const uint64_t total =
        sum.integer + (node->inputs[2] ? (uint64_t)ulna_get_integer(node->inputs[2], channel) : 0);
    if (!ulna_takes_scaled_sums(&output->type)) {
        ulna_set_wrapped(output, index, total, summation->clamp);
        return;
    }
    const float exact = (float)(int64_t)total;
    const float scale =
        ulna_combined_scale(ulna_type_scale(x, 0), ulna_type_scale(&node->inputs[1]->type, channel),
                            ulna_type_scale(&output->type, 0));
    if (output->type.quantization) {
        ulna_set_integer(output, index, ulna_round(exact * scale, summation->rounding));
    } else {
        ulna_set_real(output, index, ulna_clamp_real(summation->clamp, exact * scale));
    }
}
