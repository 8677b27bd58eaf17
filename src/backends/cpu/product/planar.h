// Float32 convolution whose vectors run along the pixels of a line, for a result that is wanted
// with its channels first. No lane is idle, however few the channels, and no transpose is needed.
//
// A block's input is staged one group at a time, padded, and with the pixels of each line sorted by
// their remainder modulo the stride. Every tap then reads a dense run, and a line of the result is
// an unpacked GEMM of the weights by those runs. A transposed convolution is one of these for each
// of its phases.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_PLANAR_H
#define ULNA_BACKENDS_CPU_PRODUCT_PLANAR_H

#include "backends/cpu/kernels/unpacked_gemm.h"
#include "backends/cpu/product/phases.h"

typedef struct ulna_planar {
    ulna_product product;
    // Pixel i of the product is the `merged` of the result from first + i * stride on.
    struct {
        int64_t size;
        int64_t first;
        int64_t stride;
    } result_axes[ULNA_MAX_SPATIAL];
    int64_t merged;
    const ulna_tensor *source;
    bool has_planar_source; // Otherwise its channels come last.

    int64_t block_lines;
    int64_t pieces; // Of a line.
    int64_t group_parts;

    // The staged input is [depth taps][channels][lines][remainders][pixels].
    int64_t run_bytes;
    int64_t line_bytes;
    int64_t channel_bytes;
    int64_t results_at; // Of a line that must be scattered; or 0.
    int64_t thread_bytes;

    ulna_unpacked_kernel kernel;
    ptrdiff_t *weight_offsets; // Of each output channel, in the packed filter.
    ptrdiff_t weight_stride_bytes;
    ptrdiff_t *depth_offsets;
    struct ulna_planar *next; // Phase.
} ulna_planar;

// Its state is an ulna_planar.
ulna_step_function ulna_planar_run;

// Pieces of a line are whole tiles, but for the last.
static inline int64_t ulna_planar_piece_start(const ulna_planar *planar, int64_t piece) {
    const int64_t width = planar->product.window.axes[ULNA_WIDTH].output;
    const int64_t tile = 4 * planar->product.cpu->kernels.lanes;
    return piece == planar->pieces ? width : width / tile * piece / planar->pieces * tile;
}

static inline int64_t ulna_planar_blocks(const ulna_planar *planar) {
    const ulna_window *window = &planar->product.window;
    return window->batch * window->axes[ULNA_DEPTH].output * planar->pieces *
           ulna_divide_up(window->axes[ULNA_HEIGHT].output, planar->block_lines);
}

// How many remainders the taps of an axis have.
static inline int64_t ulna_planar_remainders(const ulna_window_axis *axis) {
    return ulna_min(axis->stride, ulna_window_extent(axis));
}

#endif
