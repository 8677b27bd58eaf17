#include "backends/cpu/product/weight_sums.h"

#include <stdlib.h>

#include "backends/traits.h"
#include "base/arithmetic.h"

// Of the weights less their zero point.
typedef struct weight_sums {
    int64_t sum;
    int64_t magnitude;
} weight_sums;

// `flip` makes a weight into uint8, and `zero` is the zero point after that. It goes in blocks that
// vectorize.
static void add_weights(weight_sums *sums, const uint8_t *weights, int64_t count, int64_t stride,
                        uint8_t flip, uint8_t zero) {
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

bool ulna_sums_stay_below(const ulna_operands *operands, int64_t limit) {
    const ulna_tensor *weights = operands->weights;
    const int64_t below = ulna_unsigned_zero_point(operands->input, 0);
    const int64_t above = UINT8_MAX - below;
    const int bits = ulna_dtype_bits(weights->type.dtype);
    if (ulna_operands_depth(operands) < (limit / ulna_max(below, above)) >> bits) {
        return true;
    }
    bool are_small = bits == 8 && weights->is_constant && !operands->is_plain;
    for (int64_t c = 0; are_small && c < operands->group_outputs; c++) {
        const uint8_t *channel = (const uint8_t *)weights->data + c * operands->output_stride;
        weight_sums sums = {0};
        for (int64_t tap = 0; tap < ulna_operands_tap_count(operands); tap++) {
            add_weights(&sums, channel + ulna_operands_tap(operands, tap), operands->group_inputs,
                        operands->input_stride, ulna_sign_flip(weights->type.dtype),
                        (uint8_t)ulna_unsigned_zero_point(weights, c));
        }
        // The worst input is at one end under every positive weight, and at the other under the
        // rest.
        are_small =
            (above + below) * sums.magnitude + llabs((above - below) * sums.sum) < 2 * limit;
    }
    return are_small;
}

static bool is_large_pair(uint8_t first, uint8_t second, uint8_t flip) {
    return (uint16_t)((first ^ flip) + (second ^ flip) - (256 - ULNA_MAX_PAIR)) > 2 * ULNA_MAX_PAIR;
}

// One tap's weights, of which a dense run goes in blocks that vectorize.
static bool has_large_pair(const uint8_t *weights, int64_t count, int64_t stride, uint8_t flip) {
    enum {
        BLOCK = 32
    };
    uint8_t found = 0;
    int64_t i = 0;
    for (; stride == 1 && i + BLOCK <= count; i += BLOCK) {
        for (int j = 0; j < BLOCK; j += 2) {
            found |= is_large_pair(weights[i + j], weights[i + j + 1], flip);
        }
    }
    for (; i + 1 < count; i += 2) {
        found |= is_large_pair(weights[i * stride], weights[(i + 1) * stride], flip);
    }
    return found;
}

bool ulna_has_small_pairs(const ulna_operands *operands) {
    const uint8_t flip = ulna_sign_flip(operands->weights->type.dtype);
    const int64_t inputs = operands->group_inputs;
    const int64_t stride = operands->input_stride;
    const int64_t segment_taps = ulna_operands_segment_taps(operands);
    for (int64_t c = 0; c < operands->groups * operands->group_outputs; c++) {
        const uint8_t *column =
            (const uint8_t *)operands->weights->data + ulna_operands_column(operands, c);
        const uint8_t *last = NULL; // Of the tap before.
        for (int64_t tap = 0; tap < ulna_operands_tap_count(operands); tap++) {
            const uint8_t *weights = column + ulna_operands_tap(operands, tap);
            const int64_t left_over = tap % segment_taps * inputs % 2;
            if ((left_over && is_large_pair(*last, *weights, flip)) ||
                has_large_pair(weights + left_over * stride, inputs - left_over, stride, flip)) {
                return false;
            }
            last = weights + (inputs - 1) * stride;
        }
    }
    return true;
}
