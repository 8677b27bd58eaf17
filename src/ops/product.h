// What convolution and matmul share: sums of products of an input with weights, plus a bias.
//
//   input          weights        bias    output
//   float          the same       same    the same
//   float32        16-bit float   float   float32
//   float          quantized      float   float: hybrid, as ulna_hybrid says
//   quantized      quantized      int     quantized, with one scale
//   quantized      quantized      int     float32: the scaled sum, not rounded to a level
//   quantized      quantized      int     plain int32: the sum itself
//   plain integer  the same       same    the same, wrapping (matmul only)
//
// A quantized input has one scale and 8 or 16 bits. Weights have 16 bits or one of the formats of
// graph/weight_format.h, and one scale, or one per output channel; only a hybrid matmul's may have
// blocks, along the summed axis. The bias, one per output channel, is int32 or int64 in units of
// the input's scale times the weights'.
//
// With zero points taken off, the sum and its bias are exact, in int64. The output is
// ulna_round((float)sum * ulna_combined_scale(input's, channel's, output's)), where a float32
// output has a scale of 1 and is only clamped. Only a plain int32 output wraps, as ONNX's
// MatMulInteger does.
#ifndef ULNA_OPS_PRODUCT_H
#define ULNA_OPS_PRODUCT_H

#include <string.h>

#include "ops/element.h"

typedef enum ulna_hybrid {
    // The weights are dequantized, and the sum is in floating point.
    ULNA_HYBRID_FLOAT,
    // The input is quantized as it comes, by ulna_dynamic_range_of: as a whole, or each row of a
    // matmul and each batch entry of a convolution apart. The integer sum is then scaled:
    // (float)sum * (input's scale * channel's scale) + bias. The weights have no blocks.
    ULNA_HYBRID_TENSOR,
    ULNA_HYBRID_ROWS,
    // As ULNA_HYBRID_FLOAT, but a back end may first round each block of a row of the input to
    // int8, by the block's largest magnitude, and the weights' scales to float16.
    ULNA_HYBRID_BLOCKS,
} ulna_hybrid;

// Whether the input is quantized as it comes, by rule.
static inline bool ulna_hybrid_is_dynamic(ulna_hybrid hybrid) {
    return hybrid == ULNA_HYBRID_TENSOR || hybrid == ULNA_HYBRID_ROWS;
}

// Whether a quantized input's sums are scaled for an output of this type.
static inline bool ulna_takes_scaled_sums(const ulna_type *output) {
    return output->quantization || output->dtype == ULNA_FLOAT32;
}

// ulna_get_integer, with the usual type inline: a model has tens of thousands of channels. A bias
// of NULL is 0.
static inline int64_t ulna_integer_bias(const ulna_tensor *bias, int64_t channel) {
    if (!bias || bias->type.dtype != ULNA_INT32) {
        return bias ? ulna_get_integer(bias, channel) : 0;
    }
    int32_t value;
    memcpy(&value, (const char *)bias->data + channel * sizeof value, sizeof value);
    return value;
}

// The largest magnitude of a quantized type's values, less their zero point. A float counts as the
// uint8 that it becomes.
int64_t ulna_type_reach(const ulna_type *type);
// The largest magnitude in an integer bias, which may be NULL. INT64_MAX unless it is a constant.
int64_t ulna_bias_reach(const ulna_tensor *bias);
// Whether the types prove that `depth` integer products and the bias always add up within int32.
bool ulna_sums_fit_int32(const ulna_type *input, const ulna_type *weights, const ulna_tensor *bias,
                         int64_t depth);

#endif
