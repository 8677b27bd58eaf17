// The table of data types, and checks on quantization.
#include "graph/type.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "graph/weight_format.h"

typedef enum dtype_family {
    OTHER,
    FLOAT,
    INTEGER
} dtype_family;

typedef struct dtype_facts {
    const char *name;
    int bits;
    dtype_family family;
    int64_t min;
    int64_t max;
} dtype_facts;

static const dtype_facts DTYPES[] = {
    [ULNA_FLOAT32] = {"float32", 32, FLOAT, 0, 0},
    [ULNA_FLOAT16] = {"float16", 16, FLOAT, 0, 0},
    [ULNA_BFLOAT16] = {"bfloat16", 16, FLOAT, 0, 0},
    [ULNA_FLOAT64] = {"float64", 64, FLOAT, 0, 0},
    [ULNA_INT8] = {"int8", 8, INTEGER, INT8_MIN, INT8_MAX},
    [ULNA_UINT8] = {"uint8", 8, INTEGER, 0, UINT8_MAX},
    [ULNA_INT16] = {"int16", 16, INTEGER, INT16_MIN, INT16_MAX},
    [ULNA_UINT16] = {"uint16", 16, INTEGER, 0, UINT16_MAX},
    [ULNA_INT32] = {"int32", 32, INTEGER, INT32_MIN, INT32_MAX},
    [ULNA_UINT32] = {"uint32", 32, INTEGER, 0, UINT32_MAX},
    [ULNA_INT64] = {"int64", 64, INTEGER, INT64_MIN, INT64_MAX},
    [ULNA_UINT64] = {"uint64", 64, INTEGER, 0, INT64_MAX},
    [ULNA_BOOL] = {"bool", 8, OTHER, 0, 1},
    [ULNA_INT4] = {"int4", 4, INTEGER, -8, 7},
    [ULNA_UINT4] = {"uint4", 4, INTEGER, 0, 15},
    [ULNA_COMPLEX64] = {"complex64", 64, OTHER, 0, 0},
};

static dtype_facts facts_of(ulna_dtype dtype) {
    if ((size_t)dtype < ULNA_COUNT_OF(DTYPES)) {
        return DTYPES[dtype];
    }
    const ulna_weight_format *format = ulna_weight_format_of(dtype);
    if (!format) {
        return (dtype_facts){0};
    }
    const int64_t min = -(int64_t)ulna_weight_sign_bit(format);
    return (dtype_facts){format->name, format->bits, INTEGER, min, min + (1 << format->bits) - 1};
}

const char *ulna_dtype_name(ulna_dtype dtype) {
    return facts_of(dtype).name;
}

int ulna_dtype_bits(ulna_dtype dtype) {
    return facts_of(dtype).bits;
}

bool ulna_dtype_is_float(ulna_dtype dtype) {
    return facts_of(dtype).family == FLOAT;
}

bool ulna_dtype_is_integer(ulna_dtype dtype) {
    return facts_of(dtype).family == INTEGER;
}

int64_t ulna_dtype_min(ulna_dtype dtype) {
    return facts_of(dtype).min;
}

int64_t ulna_dtype_max(ulna_dtype dtype) {
    return facts_of(dtype).max;
}

size_t ulna_dtype_bytes(ulna_dtype dtype, int64_t count) {
    return (size_t)((count * facts_of(dtype).bits + 7) / 8);
}

bool ulna_type_equal(const ulna_type *a, const ulna_type *b) {
    const ulna_quantization *p = a->quantization;
    const ulna_quantization *q = b->quantization;
    if (a->dtype != b->dtype || !p || !q || p == q) {
        return a->dtype == b->dtype && p == q;
    }
    const size_t count = (size_t)p->count;
    return p->count == q->count &&
           (count == 1 || (p->axis == q->axis && p->block_size == q->block_size)) &&
           memcmp(p->scales, q->scales, count * sizeof *p->scales) == 0 &&
           memcmp(p->zero_points, q->zero_points, count * sizeof *p->zero_points) == 0;
}

ulna_label ulna_type_text(const ulna_type *type) {
    const char *name = ulna_dtype_name(type->dtype);
    const char *manner = ulna_type_is_per_tensor(type) ? "quantized " : "per-channel ";
    ulna_label label;
    snprintf(label.text, sizeof label.text, "%s%s", type->quantization ? manner : "",
             name ? name : "untyped");
    return label;
}

static ulna_status check_scale_count(const ulna_quantization *quantization, const ulna_shape *shape,
                                     ulna_error *error) {
    if (quantization->count == 1) {
        return ULNA_OK;
    }
    const int axis = quantization->axis;
    if (axis < 0 || (shape->rank != ULNA_UNKNOWN && axis >= shape->rank)) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "scales run along axis %d of shape %s", axis,
                         ulna_shape_text(shape).text);
    }
    int64_t expected = shape->rank == ULNA_UNKNOWN ? ULNA_UNKNOWN : shape->dims[axis];
    if (quantization->block_size > 0 && expected != ULNA_UNKNOWN) {
        ulna_shape blocks = *shape;
        blocks.dims[axis] = ulna_divide_up(expected, quantization->block_size);
        expected = ulna_shape_count(&blocks);
    }
    if (quantization->count < 1 || quantization->block_size < 0 ||
        !ulna_dims_compatible(quantization->count, expected)) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%" PRId64 " scales do not fit axis %d of %s",
                         quantization->count, axis, ulna_shape_text(shape).text);
    }
    return ULNA_OK;
}

int64_t ulna_varied_zero_points(const ulna_quantization *quantization) {
    const int32_t *values = quantization->zero_points;
    const int64_t count = quantization->count;
    return count > 1 && memcmp(values, values + 1, (size_t)(count - 1) * sizeof *values) == 0
               ? 1
               : count;
}

ulna_status ulna_type_check(const ulna_type *type, const ulna_shape *shape, ulna_error *error) {
    const dtype_facts facts = facts_of(type->dtype);
    if (!facts.name) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%d is not a data type", (int)type->dtype);
    }
    const ulna_quantization *quantization = type->quantization;
    if (!quantization) {
        return ULNA_OK;
    }
    if (facts.family != INTEGER) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%s cannot be quantized", facts.name);
    }
    ULNA_TRY(check_scale_count(quantization, shape, error));
    // A channel or block of weights may be all zero, or have its sign in the scale.
    const float below = quantization->count == 1 ? 0 : -INFINITY;
    for (int64_t i = 0; i < quantization->count; i++) {
        const float scale = quantization->scales[i];
        if (!(scale > below && scale < INFINITY)) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "%g cannot be a scale", scale);
        }
    }
    for (int64_t i = 0, count = ulna_varied_zero_points(quantization); i < count; i++) {
        const int32_t zero_point = quantization->zero_points[i];
        if (zero_point < facts.min || zero_point > facts.max) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "zero point %d is outside the range of %s",
                             zero_point, facts.name);
        }
    }
    return ULNA_OK;
}
