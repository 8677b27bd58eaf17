// The checks and the reference arithmetic of ops/product.h, for convolution and matmul. Both have
// the inputs x, weights and bias.
//
// Operands are widened once, so that one loop serves every type, and weights come a panel of output
// channels at a time, so that they stay in the cache.
#ifndef ULNA_OPS_SUMMATION_H
#define ULNA_OPS_SUMMATION_H

#include "ops/element.h"
#include "ops/product.h"

enum {
    ULNA_PANEL_CHANNELS = 32
};

extern const char *const ulna_hybrid_names[];

ulna_status ulna_summation_check(ulna_node *node, ulna_hybrid hybrid, const ulna_clamp *clamp,
                                 ulna_error *error);
// Checks the bias's size and where the weights' scales run. An axis of -1 allows none.
ulna_status ulna_summation_check_channels(const ulna_node *node, int64_t channels, int channel_axis,
                                          int block_axis, ulna_error *error);

// An operand or a sum. Integers have their zero point taken off, and wrap.
typedef union ulna_term {
    double real;
    uint64_t integer;
} ulna_term;

typedef struct ulna_summation {
    const ulna_node *node;
    const ulna_clamp *clamp;
    ulna_rounding rounding;
    bool is_integer;
    ulna_term *input;
    // For an input that is quantized as it comes: the runs that share a scale, and the scales.
    ulna_lanes rows;
    float *row_scales;
} ulna_summation;

// `rows` are the input's, for ULNA_HYBRID_ROWS.
ulna_status ulna_summation_start(const ulna_node *node, ulna_hybrid hybrid, const ulna_clamp *clamp,
                                 ulna_lanes rows, ulna_arena *scratch,
                                 ulna_summation *out_summation, ulna_error *error);
ulna_term ulna_summation_weight(const ulna_summation *summation, int64_t index, int64_t channel);
// Adds `depth` inputs, `stride` apart from `first`, times weights [depth, width] to `width` sums.
void ulna_summation_add(const ulna_summation *summation, int64_t first, int64_t stride,
                        int64_t depth, const ulna_term *weights, int64_t width, ulna_term *sums);
// Turns a sum into the output's element `index`. `row` counts the lanes of `rows`.
void ulna_summation_store(const ulna_summation *summation, ulna_term sum, int64_t row,
                          int64_t channel, int64_t index);

#endif
