// The direct algorithm: a product as a GEMM whose rows are read straight from the input's lines.
//
// It works in blocks of rows. If the input needs padding or another type, the lines that a block
// sees are first staged, once each, in the thread's scratch memory.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_DIRECT_H
#define ULNA_BACKENDS_CPU_PRODUCT_DIRECT_H

#include "backends/cpu/product/product.h"

// How one spatial axis is laid out for the kernel.
typedef struct ulna_direct_axis {
    bool taps_apart;        // Each tap has its own run, one position for each output.
    ptrdiff_t stride_bytes; // Between positions.
    ptrdiff_t output_bytes; // Between what neighbouring outputs read,
    ptrdiff_t tap_bytes;    // and neighbouring taps.
} ulna_direct_axis;

typedef struct ulna_direct {
    ulna_product product;
    // A batched matmul sets these: the first input row, and the set of weights, of each batch
    // entry.
    const int64_t *entry_rows;
    const int64_t *entry_sets;
    // For a dynamic filter: how many of the input's pixels share a range. That is whole batch
    // entries, unless each row of a matmul has its own.
    int64_t range_pixels;
    bool range_per_row;

    bool is_staged;
    bool skips_padding; // A block has only lines that see the same taps, and multiplies no others.
    int64_t block_rows; // Whole lines, or else part of one. If preset, it is a limit.
    ulna_direct_axis axes[ULNA_MAX_SPATIAL];
    ptrdiff_t *row_offsets;
    ptrdiff_t *folded_offsets; // Those of the first of each `fold` rows, if the filter folds them.
    ptrdiff_t *segment_offsets;

    // A thread's scratch memory starts with the staged input.
    int64_t sums_at;
    int64_t row_sums_at;
    int64_t totals_at;
    int64_t kernel_scratch_at;
    int64_t thread_bytes;

    // These are for a step of its own.
    int64_t row_parts;
    int64_t column_parts;
    int64_t ranges_at;
    int64_t rows_ahead;      // For ulna_gemm.
    int64_t ahead_row_bytes; // A block prefetches this much of the next one's input for each row.
    int64_t halo_bytes;      // How far a window reaches past the input that lies under its output.
} ulna_direct;

// What changes from run to run.
typedef struct ulna_direct_run {
    const ulna_direct *direct;
    const char *input;
    int64_t first_pixel; // The input's pixel that is at `input`.
    const char *packed;
    const ulna_dynamic_range *ranges;
    char *scratch;             // The step's.
    ulna_prefetch_range ahead; // What the caller will read after the block; or empty.
} ulna_direct_run;

// Fills in the layout, for a `direct` whose product is set.
ulna_status ulna_direct_plan(ulna_direct *direct, ulna_arena *arena, ulna_error *error);

// Computes a block of any size, epilogue and all. Its columns start a strip.
void ulna_direct_compute(const ulna_direct_run *run, const ulna_block *block, char *thread_scratch);

// Stages what `lines` lines of `pixels` outputs see, from the output at `position` in the batch
// entry whose input starts at `first_pixel`.
void ulna_direct_stage(const ulna_direct_run *run, int64_t first_pixel,
                       const int64_t position[ULNA_MAX_SPATIAL], int64_t lines, int64_t pixels,
                       char *out_staged);

// For a step that reads the whole input: lays out its scratch memory, and returns the bytes. Then,
// on each run, the second packs the filter and finds the ranges, if there is need.
int64_t ulna_direct_lay_out_step(ulna_direct *direct, int threads);
ulna_direct_run ulna_direct_prepare(const ulna_direct *direct, const char *input,
                                    const ulna_run_context *context);

// For a step that is this one product: cuts the result into tasks; and, on each run, does them.
void ulna_direct_share(ulna_direct *direct, int threads);
void ulna_direct_execute(const ulna_direct_run *run, ulna_pool *pool);

// The positions that an axis stages for `outputs` outputs; for each tap, if they are apart.
static inline int64_t ulna_direct_run_length(const ulna_window_axis *axis, bool taps_apart,
                                             int64_t outputs) {
    return taps_apart ? outputs
                      : (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

// A block goes to the kernel this many columns at a time, so that its epilogue finds it in cache.
enum {
    ULNA_DIRECT_COLUMNS = 384,
    ULNA_DIRECT_VECTOR_COLUMNS = 16 * ULNA_DIRECT_COLUMNS,
    ULNA_DIRECT_WIDE_ROWS = 24 // And this many rows, if its sums are made in parts.
};

// Runs `gemm` for a product that `finishes`. Its first column is `packed_column` in the arrays of
// `set`, and `range` is that of its first row, or NULL.
void ulna_direct_multiply_and_finish(const ulna_direct *direct, const ulna_gemm *gemm,
                                     const char *set, int64_t packed_column,
                                     const ulna_dynamic_range *range, char *thread_scratch);

static inline int64_t ulna_direct_sums_stride_bytes(const ulna_product *product) {
    const int64_t columns = product->filter.group_strips * product->cpu->kernels.lanes;
    return 4 * ulna_min(columns, ULNA_DIRECT_COLUMNS);
}

// Threads divide the columns at multiples of this.
static inline int64_t ulna_direct_column_unit(const ulna_product *product) {
    return product->operands.groups > 1 ? product->operands.group_outputs
                                        : product->filter.gemm->nr;
}

static inline int64_t ulna_direct_input_pixels(const ulna_product *product) {
    const int64_t channels = product->operands.groups * product->operands.group_inputs;
    return channels ? ulna_shape_count(&product->operands.input->shape) / channels : product->rows;
}

#endif
