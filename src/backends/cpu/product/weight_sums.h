// Sums over a channel's 8-bit weights.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_WEIGHT_SUMS_H
#define ULNA_BACKENDS_CPU_PRODUCT_WEIGHT_SUMS_H

#include <stdint.h>
#include <stdlib.h>

#include "backends/cpu/product/operands.h"

// Of the weights less their zero point.
typedef struct ulna_weight_sums {
    int64_t sum;
    int64_t magnitude;
} ulna_weight_sums;

// `flip` makes a weight into uint8, and `zero` is the zero point after that. It goes in blocks that
// vectorize, and is inline so that a sum which is not read costs nothing.
static inline void ulna_weight_sums_add(ulna_weight_sums *sums, const uint8_t *weights,
                                        int64_t count, int64_t stride, uint8_t flip, uint8_t zero) {
    enum {
        BLOCK = 32
    };
    int64_t i = 0;
    for (; stride == 1 && i + BLOCK <= count; i += BLOCK) {
        uint16_t sum = 0;
        uint16_t magnitude = 0;
        for (int j = 0; j < BLOCK; j++) {
            const uint8_t weight = weights[i + j] ^ flip;
            sum += weight;
            magnitude +=
                (uint8_t)((weight > zero ? weight : zero) - (weight < zero ? weight : zero));
        }
        sums->sum += sum - BLOCK * zero;
        sums->magnitude += magnitude;
    }
    for (; i < count; i++) {
        const int weight = (weights[i * stride] ^ flip) - zero;
        sums->sum += weight;
        sums->magnitude += abs(weight);
    }
}

// Whether no sum of 8-bit operands, without its bias, can reach `limit` in magnitude.
bool ulna_sums_stay_below(const ulna_operands *operands, int64_t limit);
// Whether the weights, which have 8 bits and need no zero point, suit a GEMM kernel that
// `needs_small_pairs`.
bool ulna_has_small_pairs(const ulna_operands *operands);

#endif
