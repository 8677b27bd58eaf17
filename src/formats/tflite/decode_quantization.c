// Decodes a tensor's scales and zero points: per-tensor, per-channel or per-block.
#include <string.h>

#include "base/arithmetic.h"
#include "formats/tflite/decode.h"
#include "ops/element.h"

// clang-format off
// The first two, a minimum and a maximum, are records of calibration.
enum { QUANTIZATION_SCALES = 2, QUANTIZATION_ZERO_POINTS, QUANTIZATION_DETAILS_TYPE,
       QUANTIZATION_DETAILS, QUANTIZATION_AXIS, QUANTIZATION_FIELDS };
enum { BLOCKWISE_SCALES, BLOCKWISE_ZERO_POINTS, BLOCKWISE_SIZE, BLOCKWISE_SHAPE, BLOCKWISE_FIELDS };
enum { DETAILS_NONE, DETAILS_CUSTOM, DETAILS_BLOCKWISE, DETAILS_MULTI_AXIS };
// clang-format on

static ulna_status new_quantization(ulna_tflite_decoder *decoder, int64_t count, float **out_scales,
                                    int32_t **out_zero_points,
                                    ulna_quantization **out_quantization) {
    uint8_t *bytes;
    ULNA_TRY(ulna_tflite_expansion(decoder, (uint64_t)count * (sizeof(float) + sizeof(int32_t)),
                                   &bytes));
    *out_scales = (float *)bytes;
    *out_zero_points = (int32_t *)bytes + count;
    ULNA_TRY_NEW(*out_quantization, decoder->lasting, 1, decoder->error);
    **out_quantization =
        (ulna_quantization){.count = count, .scales = *out_scales, .zero_points = *out_zero_points};
    return ULNA_OK;
}

// Zero points have 64 bits in the file, but if all are zero they serve as they lie, as scales do.
static bool can_borrow(ulna_flat_vector scales, ulna_flat_vector zero_points) {
    const uint8_t *zeros = zero_points.bytes;
    return zero_points.count == scales.count &&
           ((uintptr_t)scales.bytes | (uintptr_t)zeros) % sizeof(float) == 0 && zeros[0] == 0 &&
           memcmp(zeros, zeros + 1, (size_t)zero_points.count * sizeof(int64_t) - 1) == 0;
}

static ulna_status borrow_affine(ulna_tflite_decoder *decoder, ulna_flat_vector scales,
                                 ulna_flat_vector zero_points,
                                 ulna_quantization **out_quantization) {
    ULNA_TRY(ulna_tflite_charge(decoder, (uint64_t)scales.count * sizeof(int64_t)));
    ULNA_TRY_NEW(*out_quantization, decoder->lasting, 1, decoder->error);
    // Tensors share them, so that few are copied out of the file.
    decoder->zeros = zero_points.count > decoder->zeros.count ? zero_points : decoder->zeros;
    **out_quantization = (ulna_quantization){.count = scales.count,
                                             .scales = (const float *)scales.bytes,
                                             .zero_points = (const int32_t *)decoder->zeros.bytes};
    return ULNA_OK;
}

static ulna_status copy_affine(ulna_tflite_decoder *decoder, ulna_flat_vector scales,
                               ulna_flat_vector zero_points, ulna_quantization **out_quantization) {
    float *scale_values;
    int32_t *zero_values;
    ULNA_TRY(
        new_quantization(decoder, scales.count, &scale_values, &zero_values, out_quantization));
    memcpy(scale_values, scales.bytes, (size_t)scales.count * sizeof(float));
    for (int32_t i = 0; i < scales.count && zero_points.count > 0; i++) {
        int64_t zero_point;
        memcpy(&zero_point, zero_points.bytes + (zero_points.count > 1 ? i : 0) * sizeof zero_point,
               sizeof zero_point);
        zero_values[i] = (int32_t)ulna_clip(zero_point, INT32_MIN, INT32_MAX);
    }
    return ULNA_OK;
}

static ulna_status decode_affine(ulna_tflite_decoder *decoder, ulna_flat_table table,
                                 ulna_tflite_tensor *tensor) {
    const ulna_flat_vector scales = ulna_flat_scalars(table, QUANTIZATION_SCALES, sizeof(float));
    const ulna_flat_vector zero_points =
        ulna_flat_scalars(table, QUANTIZATION_ZERO_POINTS, sizeof(int64_t));
    // Converters give plain integers no scale, or a scale of zero.
    if (scales.count == 0 || (scales.count == 1 && ulna_flat_integer_at(scales, 0) == 0)) {
        return ULNA_OK;
    }
    if (zero_points.count > 1 && zero_points.count != scales.count) {
        return ulna_fail(decoder->error, ULNA_INVALID_MODEL, "%d scales have %d zero points",
                         scales.count, zero_points.count);
    }
    ulna_quantization *quantization;
    ULNA_TRY((can_borrow(scales, zero_points) ? borrow_affine : copy_affine)(
        decoder, scales, zero_points, &quantization));
    tensor->stored_scale_axis = ulna_flat_int32(table, QUANTIZATION_AXIS, 0);
    // A depthwise bias may repeat its weights' axis, though it has only one.
    if (scales.count > 1 && tensor->shape.rank != 1) {
        quantization->axis = tensor->stored_scale_axis;
    }
    tensor->type.quantization = quantization;
    return ULNA_OK;
}

// Without `block_shape`, blocks are runs of `block_size` along the last axis.
static ulna_status decode_block(ulna_flat_table details, const ulna_shape *shape,
                                int64_t out_block[ULNA_MAX_RANK], ulna_error *error) {
    const ulna_flat_vector sizes = ulna_flat_scalars(details, BLOCKWISE_SHAPE, sizeof(int32_t));
    if (sizes.count && sizes.count != shape->rank) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "its block_shape has %d sizes, for the shape %s", sizes.count,
                         ulna_shape_text(shape).text);
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t size = sizes.count               ? ulna_flat_integer_at(sizes, axis)
                             : axis == shape->rank - 1 ? ulna_flat_int32(details, BLOCKWISE_SIZE, 0)
                                                       : 1;
        if (size < 1) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "its blocks have the size %" PRId64, size);
        }
        out_block[axis] = ulna_clip(shape->dims[axis], 1, size);
    }
    return ULNA_OK;
}

// Another tensor, with one number for each block, or one for all.
static ulna_status decode_parameters(ulna_tflite_decoder *decoder, ulna_flat_vector tensors,
                                     int32_t index, int64_t blocks, const char *what,
                                     ulna_tensor *out_values) {
    ulna_tflite_tensor source = {0};
    if (index >= 0 && index < tensors.count) {
        ULNA_TRY(
            ulna_tflite_decode_plain_tensor(decoder, ulna_flat_table_at(tensors, index), &source));
    }
    const ulna_dtype dtype = source.type.dtype;
    const int64_t count = ulna_shape_count(&source.shape);
    if (!source.data || (!ulna_dtype_is_float(dtype) && !ulna_dtype_is_integer(dtype)) ||
        (count != 1 && count != blocks) || source.data_bytes < ulna_dtype_bytes(dtype, count)) {
        return ulna_fail(decoder->error, ULNA_INVALID_MODEL,
                         "tensor %d does not hold the %s of its %" PRId64 " blocks", index, what,
                         blocks);
    }
    *out_values =
        (ulna_tensor){.type = source.type, .shape = ULNA_SHAPE(count), .data = (void *)source.data};
    return ULNA_OK;
}

static double parameter_at(const ulna_tensor *values, int64_t block) {
    return values->data ? ulna_get_real(values, values->shape.dims[0] > 1 ? block : 0) : 0;
}

// The graph's blocks are runs along one axis, so a block that spans others repeats its scale along
// them. `runs` and `blocks` count both along each axis. Returns the block that a run lies in.
static int64_t block_of(int64_t run, const ulna_shape *runs, const ulna_shape *blocks,
                        const int64_t *block, int run_axis) {
    int64_t index = 0;
    int64_t stride = 1;
    for (int axis = runs->rank - 1; axis >= 0; axis--) {
        index += run % runs->dims[axis] / (axis == run_axis ? 1 : block[axis]) * stride;
        run /= runs->dims[axis];
        stride *= blocks->dims[axis];
    }
    return index;
}

static ulna_status decode_blockwise(ulna_tflite_decoder *decoder, ulna_flat_vector tensors,
                                    ulna_flat_table details, ulna_tflite_tensor *tensor) {
    ulna_error *error = decoder->error;
    int64_t block[ULNA_MAX_RANK] = {1};
    ULNA_TRY(ulna_flat_check_fields(details, ULNA_FLAT_FIRST(BLOCKWISE_FIELDS),
                                    "BlockwiseQuantization", error));
    ULNA_TRY(decode_block(details, &tensor->shape, block, error));
    ulna_shape blocks = tensor->shape;
    int run_axis = (int)ulna_max(blocks.rank - 1, 0);
    for (int axis = 0; axis < blocks.rank; axis++) {
        blocks.dims[axis] = ulna_divide_up(blocks.dims[axis], block[axis]);
        run_axis = block[axis] > 1 ? axis : run_axis;
    }
    ulna_shape runs = tensor->shape;
    runs.dims[run_axis] = blocks.dims[run_axis];

    const int64_t block_count = ulna_shape_count(&blocks);
    ulna_tensor scales;
    ulna_tensor zero_points = {0};
    const int32_t scale_index = ulna_flat_int32(details, BLOCKWISE_SCALES, 0);
    ULNA_TRY(decode_parameters(decoder, tensors, scale_index, block_count, "scales", &scales));
    // Some writers leave the field at its default of 0, and that tensor is then no fit for it.
    const int32_t zero_index = ulna_flat_int32(details, BLOCKWISE_ZERO_POINTS, 0);
    if (zero_index >= 0 && zero_index != scale_index) {
        const ulna_status status = decode_parameters(decoder, tensors, zero_index, block_count,
                                                     "zero points", &zero_points);
        if (zero_index == 0 &&
            (status != ULNA_OK || zero_points.shape.dims[0] != scales.shape.dims[0] ||
             zero_points.data == tensor->data)) {
            zero_points.data = NULL;
        } else {
            ULNA_TRY(status);
        }
    }
    const int64_t count = ulna_shape_count(&runs);
    float *run_scales;
    int32_t *run_zero_points;
    ulna_quantization *quantization;
    ULNA_TRY(new_quantization(decoder, count, &run_scales, &run_zero_points, &quantization));
    for (int64_t run = 0; run < count; run++) {
        const int64_t index =
            count == block_count ? run : block_of(run, &runs, &blocks, block, run_axis);
        const double zero_point = parameter_at(&zero_points, index);
        if (zero_point != floor(zero_point) || fabs(zero_point) > INT32_MAX) {
            return ulna_fail(error, ULNA_UNSUPPORTED, "its zero point %g is not an integer",
                             zero_point);
        }
        run_scales[run] = (float)parameter_at(&scales, index);
        run_zero_points[run] = (int32_t)zero_point;
    }
    tensor->has_block_shape = ulna_flat_scalars(details, BLOCKWISE_SHAPE, sizeof(int32_t)).count;
    quantization->axis = run_axis;
    quantization->block_size = count > 1 ? (int32_t)block[run_axis] : 0;
    tensor->type.quantization = quantization;
    return ULNA_OK;
}

ulna_status ulna_tflite_decode_quantization(ulna_tflite_decoder *decoder, ulna_flat_vector tensors,
                                            ulna_flat_table table, ulna_tflite_tensor *tensor) {
    ULNA_TRY(ulna_flat_check_fields(table, ULNA_FLAT_FIRST(QUANTIZATION_FIELDS),
                                    "QuantizationParameters", decoder->error));
    const uint8_t kind = ulna_flat_byte(table, QUANTIZATION_DETAILS_TYPE, 0);
    if (kind == DETAILS_NONE) {
        return decode_affine(decoder, table, tensor);
    }
    if (kind == DETAILS_BLOCKWISE) {
        return decode_blockwise(decoder, tensors, ulna_flat_child(table, QUANTIZATION_DETAILS),
                                tensor);
    }
    return ulna_fail(decoder->error, ULNA_UNSUPPORTED, "it has %s",
                     kind == DETAILS_CUSTOM       ? "CustomQuantization"
                     : kind == DETAILS_MULTI_AXIS ? "MultiAxisQuantization"
                                                  : "an unknown kind of QuantizationDetails");
}
