// What convolution and matmul share: sums of products of an input with weights, plus a bias.
//
//   input          weights        bias    output
//   float          the same       same    the same
//   float          quantized      float   float: hybrid, as ulna_hybrid says
//   quantized      quantized      int     quantized, with one scale
//   quantized      quantized      int     plain int32: the sum itself
//   plain integer  the same       same    the same, wrapping (matmul only)
//
// A quantized input has one scale and 8 or 16 bits. Weights have 4, 8 or 16 bits, and one scale, or
// one per output channel; only a hybrid matmul's may have blocks, along the summed axis. The bias,
// one per output channel, is int32 or int64 in steps of the input's scale times the weights'.
//
// With zero points taken off, the sum and bias are exact: in wrapping int32 for an 8-bit input,
// else int64. The output is ulna_round((float)sum * ulna_combined_scale(input's, channel's,
// output's)).
#ifndef ULNA_OPS_PRODUCT_H
#define ULNA_OPS_PRODUCT_H

#include "graph/op.h"
#include "ops/quantized.h"

typedef enum ulna_hybrid {
    // The weights are dequantized, and the sum is in floating point.
    ULNA_HYBRID_FLOAT,
    // The input is quantized as it comes, by ulna_dynamic_range_of: as a whole, or each row of a
    // matmul and each batch entry of a convolution apart. The integer sum is then scaled:
    // (float)sum * (input's scale * channel's scale) + bias. The weights have no blocks.
    ULNA_HYBRID_TENSOR,
    ULNA_HYBRID_ROWS,
} ulna_hybrid;

#endif
