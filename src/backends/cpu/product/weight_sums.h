// Sums over a channel's 8-bit weights.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_WEIGHT_SUMS_H
#define ULNA_BACKENDS_CPU_PRODUCT_WEIGHT_SUMS_H

#include <stdint.h>

#include "backends/cpu/product/operands.h"

// Whether no sum of 8-bit operands, without its bias, can reach `limit` in magnitude.
bool ulna_sums_stay_below(const ulna_operands *operands, int64_t limit);
// Whether the weights, which have 8 bits and need no zero point, suit a GEMM kernel that
// `needs_small_pairs`.
bool ulna_has_small_pairs(const ulna_operands *operands);

#endif
