// Between real numbers and stored integers. ONNX keeps scales and zero points apart from the plain
// integers, and the graph keeps them in the type; where they are constants, they move there.
#include "base/arithmetic.h"
#include "formats/onnx/families.h"

static int64_t parameter_count(const ulna_tensor *parameter) {
    return !parameter ? 1 : parameter->is_constant ? (int64_t)ulna_tensor_count(parameter) : 0;
}

bool ulna_onnx_quantized_type(ulna_builder *builder, const ulna_tensor *x, ulna_dtype dtype,
                              const onnx_scaling *scaling, ulna_type *out_type) {
    const int64_t scale_count = parameter_count(scaling->scale);
    const int64_t zero_count = parameter_count(scaling->zero_point);
    const int64_t count = ulna_max(scale_count, zero_count);
    const int axis = scaling->axis + (scaling->axis < 0 ? (int)ulna_max(rank_of(x), 0) : 0);
    const bool is_blocked = count > 1 && scaling->block_size > 0;
    if (!x || (scale_count != 1 && scale_count != count) ||
        (zero_count != 1 && zero_count != count) || count == 0 ||
        ulna_dtype_max(dtype) > INT32_MAX ||
        (count > 1 && (rank_of(x) == ULNA_UNKNOWN || axis < 0)) ||
        (is_blocked && !ulna_shape_is_known(&x->shape))) {
        return false;
    }
    ulna_quantization *quantization = ulna_build_memory(builder, 1, sizeof *quantization);
    float *scales = ulna_build_memory(builder, count, sizeof *scales);
    int32_t *zero_points = ulna_build_memory(builder, count, sizeof *zero_points);
    if (!quantization || !scales || !zero_points) {
        return false;
    }
    for (int64_t i = 0; i < count; i++) {
        scales[i] = scaling->scale ? (float)ulna_get_real(scaling->scale, i % scale_count) : 1;
        const double zero =
            scaling->zero_point ? ulna_get_real(scaling->zero_point, i % zero_count) : 0;
        if (!(zero >= INT32_MIN && zero <= INT32_MAX) || zero != (int32_t)zero) {
            return false;
        }
        zero_points[i] = (int32_t)zero;
    }
    *quantization = (ulna_quantization){count, count > 1 ? axis : 0,
                                        is_blocked ? scaling->block_size : 0, scales, zero_points};
    *out_type = (ulna_type){dtype, quantization};
    return ulna_type_check(out_type, &x->shape, NULL) == ULNA_OK;
}

ulna_tensor *ulna_onnx_retype(ulna_builder *builder, ulna_tensor *x, const ulna_type *type) {
    return x && x->is_constant ? ulna_onnx_retyped_constant(builder, x, type, &x->shape)
                               : ulna_build_bitcast(builder, x, type);
}

// A scale or zero point as `dtype`, shaped to broadcast with x.
static ulna_tensor *spread(ulna_builder *builder, ulna_tensor *parameter, ulna_tensor *x,
                           const onnx_scaling *scaling, ulna_dtype dtype) {
    parameter = cast(builder, parameter, dtype);
    if (parameter && ulna_shape_count(&parameter->shape) == 1) {
        return scalar(builder, parameter);
    }
    if (scaling->block_size > 0) {
        ulna_tensor *blocks =
            divide(builder, ulna_onnx_iota(builder, size_of(builder, x, scaling->axis)),
                   integer(builder, scaling->block_size));
        return ulna_build_gather(builder, parameter, blocks, scaling->axis);
    }
    return rank_of(parameter) == 1 ? ulna_onnx_along(builder, parameter, x, scaling->axis)
                                   : parameter;
}

ulna_tensor *ulna_onnx_dequantize(ulna_builder *builder, ulna_tensor *x,
                                  const onnx_scaling *scaling, ulna_dtype dtype) {
    ulna_tensor *y = cast(builder, x, dtype);
    if (scaling->zero_point) {
        y = subtract(builder, y, spread(builder, scaling->zero_point, x, scaling, dtype));
    }
    return scaling->scale ? multiply(builder, y, spread(builder, scaling->scale, x, scaling, dtype))
                          : y;
}

ulna_tensor *ulna_onnx_quantize(ulna_builder *builder, ulna_tensor *x, const onnx_scaling *scaling,
                                ulna_dtype dtype) {
    const ulna_dtype real = type_of(x)->dtype == ULNA_FLOAT64 ? ULNA_FLOAT64 : ULNA_FLOAT32;
    ulna_tensor *steps =
        divide(builder, cast(builder, x, real), spread(builder, scaling->scale, x, scaling, real));
    steps = ulna_build_unary(builder, ULNA_UNARY_ROUND, steps);
    if (scaling->zero_point) {
        steps = add(builder, steps, spread(builder, scaling->zero_point, x, scaling, real));
    }
    return cast(builder, steps, dtype); // This saturates.
}

ulna_tensor *ulna_onnx_quantize_dynamically(ulna_builder *builder, ulna_tensor *x,
                                            onnx_scaling *out_scaling) {
    ulna_tensor *zero = number(builder, x, 0);
    ulna_tensor *low =
        minimum(builder, ulna_build_reduce(builder, ULNA_REDUCE_MIN, x, NULL, false), zero);
    ulna_tensor *high =
        maximum(builder, ulna_build_reduce(builder, ULNA_REDUCE_MAX, x, NULL, false), zero);
    ulna_tensor *scale = divide(builder, subtract(builder, high, low), number(builder, x, 255));
    *out_scaling = (onnx_scaling){
        .scale = where(builder, equal(builder, scale, zero), number(builder, x, 1), scale)};
    out_scaling->zero_point =
        ulna_onnx_quantize(builder, subtract(builder, zero, low), out_scaling, ULNA_UINT8);
    return ulna_onnx_quantize(builder, x, out_scaling, ULNA_UINT8);
}

static onnx_scaling scaling_of(const onnx_call *call) {
    return (onnx_scaling){call->inputs[1], call->inputs[2], ulna_onnx_int(call, "axis", 1),
                          ulna_onnx_int(call, "block_size", 0)};
}

static ulna_tensor *translate_quantize(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *x = call->inputs[0];
    const onnx_scaling scaling = scaling_of(call);
    const ulna_type plain = scaling.zero_point ? scaling.zero_point->type
                                               : ulna_onnx_type(call, "output_dtype", ULNA_UINT8);
    ulna_type quantized;
    if (!ulna_onnx_quantized_type(builder, x, plain.dtype, &scaling, &quantized)) {
        return ulna_onnx_quantize(builder, x, &scaling, plain.dtype);
    }
    return ulna_build_bitcast(builder, ulna_build_convert(builder, x, &quantized), &plain);
}

static ulna_tensor *translate_dequantize(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *x = call->inputs[0];
    const onnx_scaling scaling = scaling_of(call);
    const ulna_type real = ulna_onnx_type(call, "output_dtype", scaling.scale->type.dtype);
    ulna_type quantized;
    x = ulna_onnx_quantized_type(builder, x, x->type.dtype, &scaling, &quantized)
            ? ulna_onnx_retype(builder, x, &quantized)
            : ulna_onnx_dequantize(builder, x, &scaling, ULNA_FLOAT32);
    return ulna_build_convert(builder, x, &real);
}

static ulna_tensor *translate_dynamic_quantize(ulna_builder *builder, const onnx_call *call) {
    onnx_scaling scaling;
    ulna_tensor *y = ulna_onnx_quantize_dynamically(builder, call->inputs[0], &scaling);
    call->outputs[1].tensor = scaling.scale;
    call->outputs[2].tensor = scaling.zero_point;
    return y;
}

// Bytes that each hold 8 / bits numbers, the first lowest, as a matrix of those numbers.
static ulna_tensor *unpacked(ulna_builder *builder, ulna_tensor *bytes, int bits, int64_t rows) {
    if (!bytes->is_constant || bytes->type.dtype != ULNA_UINT8 || (bits != 4 && bits != 8)) {
        return ulna_build_fail(builder, ULNA_UNSUPPORTED,
                               "packed weights must be constant uint8 with 4 or 8 bits, not %s "
                               "with %d",
                               ulna_type_text(&bytes->type).text, bits);
    }
    const int64_t count = (int64_t)ulna_tensor_count(bytes) * (8 / bits);
    return ulna_onnx_retyped_constant(builder, bytes,
                                      ULNA_TYPE(bits == 4 ? ULNA_UINT4 : ULNA_UINT8),
                                      &ULNA_SHAPE(rows, count / rows));
}

// A constant [rows, blocks]. Each row of packed zero points starts on a byte, and without any they
// are the middle of the range.
static ulna_tensor *block_zero_points(ulna_builder *builder, ulna_tensor *given, int bits,
                                      int64_t rows, int64_t blocks) {
    if (!given) {
        return integer(builder, bits == 4 ? 8 : 128);
    }
    if (given->type.dtype != ULNA_UINT8) {
        return given;
    }
    const ulna_tensor *padded = unpacked(builder, given, bits, rows);
    if (dim_of(padded, 1) < blocks) {
        return ulna_build_fail(builder, ULNA_INVALID_MODEL,
                               "a row of %" PRId64 " blocks has %" PRId64 " zero points", blocks,
                               dim_of(padded, 1));
    }
    ulna_tensor *zero_points =
        ulna_build_constant(builder, &padded->type, &ULNA_SHAPE(rows, blocks), NULL);
    for (int64_t i = 0; zero_points && i < rows * blocks; i++) {
        ulna_copy_element(zero_points, i, padded, i / blocks * dim_of(padded, 1) + i % blocks);
    }
    return zero_points;
}

static ulna_tensor *translate_matmul_n_bits(ulna_builder *builder, const onnx_call *call) {
    if (call->inputs[4]) {
        return ulna_build_fail(builder, ULNA_UNSUPPORTED, "MatMulNBits has group indexes");
    }
    const int64_t depth = ulna_onnx_count(call, "K");
    const int64_t columns = ulna_onnx_count(call, "N");
    const int bits = ulna_onnx_int(call, "bits", 4);
    onnx_scaling scaling = {call->inputs[2], NULL, 1, ulna_onnx_count(call, "block_size")};
    const int64_t blocks = ulna_divide_up(depth, scaling.block_size);
    scaling.zero_point = block_zero_points(builder, call->inputs[3], bits, columns, blocks);
    ulna_tensor *weights = unpacked(builder, call->inputs[1], bits, columns);
    ulna_tensor *a = call->inputs[0];
    ulna_type type;
    if (ulna_onnx_quantized_type(builder, weights, type_of(weights)->dtype, &scaling, &type)) {
        weights = ulna_onnx_retype(builder, weights, &type);
    } else {
        scaling.scale = RESHAPE(builder, scaling.scale, columns, blocks);
        if (call->inputs[3]) {
            scaling.zero_point = RESHAPE(builder, scaling.zero_point, columns, blocks);
        }
        weights = ulna_onnx_dequantize(builder, weights, &scaling, a->type.dtype);
    }
    // The weights fill their last block, so the input is made as long.
    if (depth % scaling.block_size) {
        a = ulna_onnx_pad_axis(builder, a, -1, ULNA_BUILD_INTS(builder, 0),
                               ULNA_BUILD_INTS(builder, blocks * scaling.block_size - depth), NULL);
    }
    return ULNA_BUILD(builder, &ulna_op_matmul, &(ulna_matmul_attrs){.transpose_b = true}, NULL, a,
                      weights, call->inputs[5]);
}

// Only the rows that are looked up are dequantized.
static ulna_tensor *translate_gather_blocks(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *table = call->inputs[0];
    ulna_tensor *indexes = call->inputs[1];
    onnx_scaling scaling = {call->inputs[2], call->inputs[3], -1,
                            ulna_onnx_int(call, "block_size", 128)};
    const int quantize_axis = ulna_onnx_int(call, "quantize_axis", 1);
    if (rank_of(table) != 2 || ulna_onnx_int(call, "gather_axis", 0) != 0 ||
        (quantize_axis != 1 && quantize_axis != -1)) {
        return ulna_build_fail(
            builder, ULNA_UNSUPPORTED,
            "GatherBlockQuantized must pick rows of a matrix with blocks in rows");
    }
    if (table->type.dtype == ULNA_UINT8) {
        const int bits = ulna_onnx_int(call, "bits", 4);
        const int64_t rows = ulna_onnx_dim(builder, table, 0);
        table = unpacked(builder, table, bits, rows);
        scaling.zero_point = block_zero_points(builder, scaling.zero_point, bits, rows,
                                               ulna_onnx_dim(builder, scaling.scale, 1));
    }
    scaling.scale = ulna_build_gather(builder, scaling.scale, indexes, 0);
    if (call->inputs[3]) {
        scaling.zero_point = ulna_build_gather(builder, scaling.zero_point, indexes, 0);
    }
    return ulna_onnx_dequantize(builder, ulna_build_gather(builder, table, indexes, 0), &scaling,
                                call->inputs[2]->type.dtype);
}

const onnx_operator ulna_onnx_quantization[] = {
    {"DequantizeLinear", translate_dequantize, 2, 0},
    {"DynamicQuantizeLinear", translate_dynamic_quantize, 1, 0},
    {"QuantizeLinear", translate_quantize, 2, 0},
    {"com.microsoft:DequantizeLinear", translate_dequantize, 2, 0},
    {"com.microsoft:GatherBlockQuantized", translate_gather_blocks, 3, 0},
    {"com.microsoft:MatMulNBits", translate_matmul_n_bits, 3, 0},
    {"com.microsoft:QuantizeLinear", translate_quantize, 2, 0},
    {0},
};
