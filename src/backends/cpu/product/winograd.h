// 3x3 convolution by Winograd's F(4x4, 3x3): a quarter of the multiplications, as 36 GEMMs.
//
// A task transforms the input of a block of tiles, and computes some panels of its columns. The
// transformed weights are four times the size of the packed ones, so they are not kept: making them
// anew costs less than fetching them from memory would. A thread holds all of them for a run if
// they are small, and else makes a piece at a time; or, for a few tiles, only in registers. Threads
// share no transforms, since reading another core's results is slower than repeating its work.
//
// In floats, a tile's outputs share their rounding errors and their NaNs. Where the output
// transform finds that this would show, as beside a no-data value, the direct algorithm makes the
// tile.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_WINOGRAD_H
#define ULNA_BACKENDS_CPU_PRODUCT_WINOGRAD_H

#include "backends/cpu/kernels/winograd.h"
#include "backends/cpu/product/conv.h"

enum {
    POINTS = ULNA_WINOGRAD_POINTS,
    SIDE = ULNA_WINOGRAD_INPUTS,
    OUTPUTS = ULNA_WINOGRAD_OUTPUTS,
    TAPS = 3 * 3,
    GROUP_TILES = ULNA_WINOGRAD_GROUP_TILES
};

// The most tiles whose input is staged at once.
enum {
    MAX_RUN_TILES = 16
};

typedef struct winograd_step {
    ulna_product product;
    const ulna_winograd_kernels *kernels;
    ulna_direct *direct; // For floats. It has no epilogue.
    bool holds_weights;
    int64_t fused_groups; // Of tiles, if one kernel both transforms and multiplies. Otherwise 0.
    bool is_staged;
    int64_t tiles_across;
    int64_t tiles_down;
    int64_t tiles;
    int64_t block_tiles;
    int64_t blocks;
    int64_t k_groups;     // Of one tap.
    int64_t piece_groups; // Of the weights that are transformed at a time.
    int64_t tap_bytes;    // In a packed strip.
    int64_t packed_group_bytes;
    int64_t panel_strips;
    int64_t panels;
    int64_t column_parts;

    // Transformed inputs are [point][tile][channel], weights [panel][point][strip][k-group], and
    // sums [point][tile][column of a panel]. The fused kernel has its own order of inputs.
    int64_t tile_bytes;
    int64_t input_point_bytes;
    int64_t input_vector_bytes;
    int64_t weight_point_bytes;
    int64_t sum_point_bytes;
    ptrdiff_t *row_offsets;
    char *zeros; // A pixel of padding.

    int64_t held_blocks_at;
    int64_t thread_bytes;
    int64_t inputs_at; // This and the rest are in a thread's scratch memory, after the direct's.
    int64_t weights_at;
    int64_t sums_at;
    int64_t staged_at;
    int64_t wide_at;
} winograd_step;

static inline int64_t vector_bytes(const winograd_step *step) {
    return step->product.cpu->kernels.lanes * 4;
}

// Its state is a winograd_step.
ulna_step_function ulna_winograd_run;

#endif
