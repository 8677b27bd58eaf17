// What a tensor's elements are, and what they stand for.
#ifndef ULNA_GRAPH_TYPE_H
#define ULNA_GRAPH_TYPE_H

#include "graph/shape.h"

// A stored integer q stands for scale * (q - zero_point). Immutable, and shared between tensors.
typedef struct ulna_quantization {
    // 1 for the whole tensor; else one per index along `axis`; or, with a block size, an array of
    // the tensor's shape with `axis` divided by the block size, rounded up.
    int64_t count;
    int32_t axis; // Never negative.
    int32_t block_size;
    // Both are NULL in a compiled model for blocks that the CPU has packed.
    const float *scales;
    const int32_t *zero_points;
} ulna_quantization;

typedef struct ulna_type {
    ulna_dtype dtype;                      // 0 until the producer's check has settled it.
    const ulna_quantization *quantization; // NULL for plain numbers.
} ulna_type;

#define ULNA_TYPE(dtype) (&(const ulna_type){dtype, NULL})

bool ulna_dtype_is_float(ulna_dtype dtype);
bool ulna_dtype_is_integer(ulna_dtype dtype);
static inline bool ulna_dtype_is_16_bit_float(ulna_dtype dtype) {
    return dtype == ULNA_FLOAT16 || dtype == ULNA_BFLOAT16;
}
// The range of an integer type or bool. For uint64 the maximum is INT64_MAX.
int64_t ulna_dtype_min(ulna_dtype dtype);
int64_t ulna_dtype_max(ulna_dtype dtype);
// The bytes that `count` elements fill.
size_t ulna_dtype_bytes(ulna_dtype dtype, int64_t count);

bool ulna_type_equal(const ulna_type *a, const ulna_type *b);
// As "float32" or "quantized int8".
ulna_label ulna_type_text(const ulna_type *type);
// Checks the data type, and that the quantization is valid and fits the shape.
ulna_status ulna_type_check(const ulna_type *type, const ulna_shape *shape, ulna_error *error);

// How many of the zero points to read so as to see every value: 1 if all are alike, as is usual.
int64_t ulna_varied_zero_points(const ulna_quantization *quantization);

static inline bool ulna_type_is_per_tensor(const ulna_type *type) {
    return type->quantization && type->quantization->count == 1;
}

// Whether this is int8 or uint8 with one scale: the type of a quantized network's activations.
static inline bool ulna_type_is_q8(const ulna_type *type) {
    return (type->dtype == ULNA_INT8 || type->dtype == ULNA_UINT8) && ulna_type_is_per_tensor(type);
}

// The scale and zero point of a channel or block. A single one serves any `index`, and a plain
// type has scale 1 and zero point 0.
static inline float ulna_type_scale(const ulna_type *type, int64_t index) {
    const ulna_quantization *quantization = type->quantization;
    return quantization ? quantization->scales[quantization->count > 1 ? index : 0] : 1.0F;
}

static inline int32_t ulna_type_zero_point(const ulna_type *type, int64_t index) {
    const ulna_quantization *quantization = type->quantization;
    return quantization ? quantization->zero_points[quantization->count > 1 ? index : 0] : 0;
}

#endif
