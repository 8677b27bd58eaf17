// Reads and writes elements of any type, and finds them by position.
#include "ops/element.h"

#include "base/half.h"
#include "graph/weight_format.h"
#include "ops/elementwise.h"

typedef union element {
    float f32;
    double f64;
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    int64_t i64;
} element;

static element load(const ulna_tensor *tensor, int64_t index) {
    const uint8_t *bytes = tensor->data;
    element value = {.i64 = 0};
    const int bits = ulna_dtype_bits(tensor->type.dtype);
    switch (bits) {
    case 2:
    case 4:
        value.u8 = (uint8_t)ulna_weight_code(bytes, bits, index);
        break;
    case 8:
        value.u8 = bytes[index];
        break;
    case 16:
        memcpy(&value, bytes + index * 2, 2);
        break;
    case 32:
        memcpy(&value, bytes + index * 4, 4);
        break;
    default:
        memcpy(&value, bytes + index * 8, 8);
    }
    return value;
}

// The last element also clears the bits after it, so that equal tensors have equal bytes.
static void store_bits(ulna_tensor *tensor, int64_t index, int bits, unsigned value) {
    uint8_t *byte = (uint8_t *)tensor->data + index * bits / 8;
    const int shift = (int)(index * bits % 8);
    const unsigned mask = (1U << bits) - 1;
    const bool is_last = index + 1 == ulna_shape_count(&tensor->shape);
    *byte = (uint8_t)((*byte & ~((is_last ? 0xFFU : mask) << shift)) | (value & mask) << shift);
}

static void store(ulna_tensor *tensor, int64_t index, element value) {
    uint8_t *bytes = tensor->data;
    const int bits = ulna_dtype_bits(tensor->type.dtype);
    switch (bits) {
    case 2:
    case 4:
        store_bits(tensor, index, bits, value.u8);
        break;
    case 8:
        bytes[index] = value.u8;
        break;
    case 16:
        memcpy(bytes + index * 2, &value, 2);
        break;
    case 32:
        memcpy(bytes + index * 4, &value, 4);
        break;
    default:
        memcpy(bytes + index * 8, &value, 8);
    }
}

int64_t ulna_get_integer(const ulna_tensor *tensor, int64_t index) {
    const element value = load(tensor, index);
    switch (tensor->type.dtype) {
    case ULNA_BOOL:
        return value.u8 != 0;
    case ULNA_INT8:
        return value.i8;
    case ULNA_UINT8:
        return value.u8;
    case ULNA_INT16:
        return value.i16;
    case ULNA_UINT16:
        return value.u16;
    case ULNA_INT32:
        return value.i32;
    case ULNA_UINT32:
        return value.u32;
    case ULNA_INT64:
        return value.i64;
    default:
        break;
    }
    const ulna_weight_format *format = ulna_weight_format_of(tensor->type.dtype);
    const int64_t sign_bit = format ? ulna_weight_sign_bit(format) : 0;
    return format ? (value.u8 ^ sign_bit) - sign_bit : value.i64;
}

int64_t ulna_get_index(const ulna_tensor *tensor, int64_t index) {
    const int64_t value = ulna_get_integer(tensor, index);
    return tensor->type.dtype == ULNA_UINT64 && value < 0 ? INT64_MAX : value;
}

void ulna_set_integer(ulna_tensor *tensor, int64_t index, int64_t value) {
    const ulna_dtype dtype = tensor->type.dtype;
    const int bits = ulna_dtype_bits(dtype);
    store(tensor, index,
          dtype == ULNA_BOOL ? (element){.u8 = value != 0}
          : bits <= 8        ? (element){.u8 = (uint8_t)value}
          : bits == 16       ? (element){.u16 = (uint16_t)value}
          : bits == 32       ? (element){.u32 = (uint32_t)value}
                             : (element){.i64 = value});
}

void ulna_set_wrapped(ulna_tensor *tensor, int64_t index, uint64_t bits, const ulna_clamp *clamp) {
    ulna_set_integer(tensor, index, (int64_t)bits);
    if (clamp->enabled) {
        const int64_t wrapped = ulna_get_integer(tensor, index);
        ulna_set_integer(tensor, index, ulna_clamp_integer(clamp, tensor->type.dtype, wrapped));
    }
}

static int64_t get_centered(const ulna_tensor *tensor, int64_t index, int64_t channel) {
    return (int64_t)((uint64_t)ulna_get_integer(tensor, index) -
                     (uint64_t)ulna_type_zero_point(&tensor->type, channel));
}

int64_t ulna_get_centered(const ulna_tensor *tensor, int64_t index) {
    return get_centered(tensor, index, 0);
}

static __attribute__((noinline)) double get_any_real(const ulna_tensor *tensor, int64_t index) {
    if (tensor->type.quantization) {
        const int64_t channel = ulna_scale_index(tensor, index);
        const ulna_weight_format *format = ulna_weight_format_of(tensor->type.dtype);
        const float value = format && format->codebook
                                ? format->codebook[load(tensor, index).u8] -
                                      (float)ulna_type_zero_point(&tensor->type, channel)
                                : (float)get_centered(tensor, index, channel);
        return value * ulna_type_scale(&tensor->type, channel);
    }
    switch (tensor->type.dtype) {
    case ULNA_COMPLEX64:
        return load(tensor, index).f32;
    case ULNA_FLOAT16:
        return ulna_float_from_half(load(tensor, index).u16);
    case ULNA_BFLOAT16:
        return ulna_float_from_bfloat(load(tensor, index).u16);
    case ULNA_FLOAT64:
        return load(tensor, index).f64;
    case ULNA_UINT64:
        return (double)(uint64_t)ulna_get_integer(tensor, index);
    default:
        return (double)ulna_get_integer(tensor, index);
    }
}

// Folding a model's constants is mostly this, on float32.
double ulna_get_real(const ulna_tensor *tensor, int64_t index) {
    if (tensor->type.dtype != ULNA_FLOAT32) {
        return get_any_real(tensor, index);
    }
    float value;
    memcpy(&value, (const char *)tensor->data + index * sizeof value, sizeof value);
    return value;
}

// An inexact result gets an odd last bit, so that converting it to fewer bits rounds only once.
static float round_to_odd(double value) {
    const float nearest = (float)value;
    if (nearest == value || !isfinite(nearest)) {
        return nearest;
    }
    const uint32_t toward_zero = ulna_float_to_bits(nearest) - (fabsf(nearest) > fabs(value));
    return ulna_float_from_bits(toward_zero | 1U);
}

int64_t ulna_saturate(double value, ulna_dtype dtype) {
    if (dtype == ULNA_UINT64 && value >= 0x1p63) {
        return (int64_t)(value >= 0x1p64 ? UINT64_MAX : (uint64_t)value);
    }
    const int64_t min = ulna_dtype_min(dtype);
    const int64_t max = ulna_dtype_max(dtype);
    return isnan(value)           ? 0
           : value <= (double)min ? min
           : value >= (double)max ? max
                                  : (int64_t)value;
}

void ulna_set_real(ulna_tensor *tensor, int64_t index, double value) {
    const ulna_type *type = &tensor->type;
    if (type->quantization) {
        const int64_t channel = ulna_scale_index(tensor, index);
        ulna_rounding rounding = ulna_rounding_for(type, NULL);
        rounding.zero_point = ulna_type_zero_point(type, channel);
        ulna_set_integer(tensor, index,
                         ulna_quantize((float)value, ulna_type_scale(type, channel), rounding));
        return;
    }
    element rounded = {.i64 = 0};
    switch (type->dtype) {
    case ULNA_FLOAT32:
        memcpy((char *)tensor->data + index * sizeof(float), &(float){(float)value}, sizeof(float));
        return;
    case ULNA_COMPLEX64:
        rounded.f32 = (float)value;
        break;
    case ULNA_FLOAT16:
        rounded.u16 = ulna_half_from_float(round_to_odd(value));
        break;
    case ULNA_BFLOAT16:
        rounded.u16 = ulna_bfloat_from_float(round_to_odd(value));
        break;
    case ULNA_FLOAT64:
        rounded.f64 = value;
        break;
    case ULNA_BOOL:
        rounded.u8 = value != 0;
        break;
    default:
        ulna_set_integer(tensor, index, ulna_saturate(value, type->dtype));
        return;
    }
    store(tensor, index, rounded);
}

void ulna_copy_element(ulna_tensor *target, int64_t target_index, const ulna_tensor *source,
                       int64_t source_index) {
    store(target, target_index, load(source, source_index));
}

void ulna_copy_elements(ulna_tensor *target, int64_t target_index, const ulna_tensor *source,
                        int64_t source_index, int64_t count) {
    const int bytes = ulna_dtype_bits(target->type.dtype) / 8;
    if (bytes && count) {
        memcpy((char *)target->data + target_index * bytes,
               (const char *)source->data + source_index * bytes, (size_t)(count * bytes));
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        ulna_copy_element(target, target_index + i, source, source_index + i);
    }
}

int64_t ulna_scale_index(const ulna_tensor *tensor, int64_t index) {
    const ulna_quantization *quantization = tensor->type.quantization;
    if (!quantization || quantization->count == 1) {
        return 0;
    }
    const ulna_lanes lanes = ulna_lanes_of(&tensor->shape, quantization->axis, quantization->axis);
    const int64_t position = index / lanes.inner % lanes.size;
    const int64_t block_size = quantization->block_size;
    if (block_size == 0) {
        return position;
    }
    const int64_t blocks = (lanes.size + block_size - 1) / block_size;
    const int64_t outer = index / lanes.inner / lanes.size;
    return (outer * blocks + position / block_size) * lanes.inner + index % lanes.inner;
}

ulna_tensor *ulna_build_scalar(ulna_builder *builder, const ulna_type *type, double value) {
    ulna_tensor *scalar = ulna_build_constant(builder, type, &(ulna_shape){0}, NULL);
    if (!scalar) {
        return NULL;
    }
    ulna_set_real(scalar, 0, value);
    if (builder->defers_rounding && ulna_dtype_is_16_bit_float(type->dtype) && !isnan(value) &&
        ulna_get_real(scalar, 0) != value) {
        return ulna_build_convert(builder,
                                  ulna_build_scalar(builder, ULNA_TYPE(ULNA_FLOAT32), value), type);
    }
    return scalar;
}

int64_t ulna_strided_offset(const ulna_shape *shape, const int64_t *strides, int64_t index) {
    int64_t offset = 0;
    for (int axis = shape->rank - 1; axis >= 0 && index; axis--) {
        const int64_t size = shape->dims[axis];
        const int64_t outer = size == 1 ? index : index < size ? 0 : index / size;
        offset += (index - outer * size) * strides[axis];
        index = outer;
    }
    return offset;
}

void ulna_broadcast_strides(const ulna_shape *shape, int rank, int64_t out_strides[ULNA_MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = rank - 1, own = shape->rank - 1; axis >= 0; axis--, own--) {
        const int64_t size = own >= 0 ? shape->dims[own] : 1;
        out_strides[axis] = size == 1 ? 0 : stride;
        stride *= size;
    }
}

ulna_broadcaster ulna_broadcaster_of(const ulna_tensor *tensor, const ulna_shape *whole) {
    const int64_t count = ulna_shape_count(&tensor->shape);
    ulna_broadcaster part = {.whole = count == 1 ? (ulna_shape){0} : *whole,
                             .is_whole = count == ulna_shape_count(whole)};
    ulna_broadcast_strides(&tensor->shape, whole->rank, part.strides);
    return part;
}

ulna_lanes ulna_lanes_of(const ulna_shape *shape, int first_axis, int last_axis) {
    const int first = ulna_axis_from_start(first_axis, shape->rank);
    const int end = ulna_axis_from_start(last_axis, shape->rank) + 1;
    return (ulna_lanes){ulna_shape_product(shape, 0, first), ulna_shape_product(shape, first, end),
                        ulna_shape_product(shape, end, shape->rank)};
}
