// The microkernels behind convolution and matmul.
//
// Weights are packed in strips, each one vector of output columns wide. A strip is a run of steps,
// and a step holds, for each column, the weights for four bytes of the input's row: one float32,
// two 16-bit numbers or four uint8. Since a tile may take any number of neighbouring strips, the
// packing does not depend on any shape.
#ifndef ULNA_KERNELS_PRODUCT_H
#define ULNA_KERNELS_PRODUCT_H

#include "ops/quantized.h"

// Asks for a line to be brought into the second cache. Any address is harmless.
static inline void ulna_fetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(*-int-to-ptr)
}

// Memory that will soon be needed. It may reach outside any tensor.
typedef struct ulna_ahead {
    uintptr_t start;
    int64_t bytes;
} ulna_ahead;

typedef enum ulna_gemm_kind {
    ULNA_GEMM_FLOAT,      // float32 by float32.
    ULNA_GEMM_WORDS,      // int16 by int8.
    ULNA_GEMM_WIDE_WORDS, // int16 by int16.
    ULNA_GEMM_BYTES,      // uint8 by int8. Only where the processor has a dot product for it.
    ULNA_GEMM_NARROW, // Floats of 16 bits, to float32. Only where the processor multiplies them.
    ULNA_GEMM_KINDS,
} ulna_gemm_kind;

static inline bool ulna_gemm_is_float(ulna_gemm_kind kind) {
    return kind == ULNA_GEMM_FLOAT || kind == ULNA_GEMM_NARROW;
}

// What a kernel makes of its sums.
typedef enum ulna_store_kind {
    ULNA_STORE_SUMS,    // float32 or int32, as they are.
    ULNA_STORE_CLAMPED, // float32, with the addend, between `min` and `max`.
    ULNA_STORE_BYTES,   // Scaled and rounded to 8 bits.
    ULNA_STORE_CENTRED, // The same less the zero point, as float32: a depthwise kernel's input.
} ulna_store_kind;

// Where a kernel's results go. Arrays by column are padded to whole vectors.
typedef struct ulna_store {
    ulna_store_kind kind;
    char *target;
    ptrdiff_t stride_bytes;
    const void *bias;   // Where each column's sum starts. May be NULL, for a GEMM.
    const char *addend; // Rows of float32, which may be the target's own; or NULL.
    ptrdiff_t addend_stride_bytes;
    float min;
    float max;
    const float *scales;
    ulna_rounding rounding;
} ulna_store;

// Row r of the input is `segments` runs of `steps` steps, at
// input + row_offsets[r] + segment_offsets[s]: the lines of a convolution's window, with no copy.
typedef struct ulna_gemm {
    int64_t rows;
    int64_t columns;
    const char *input;
    const ptrdiff_t *row_offsets;
    const ptrdiff_t *segment_offsets;
    int64_t segments;
    int64_t steps;
    const char *weights;
    ptrdiff_t strip_stride_bytes;
    // For ULNA_GEMM_BYTES, if not NULL: each sum gains row_sums[row] * row_sum_factors[column],
    // which takes off the weights' zero points.
    const int32_t *row_sums;
    const int32_t *row_sum_factors;
    bool accumulates; // Sums start from those in the target, which has whole vectors, not the bias.
    ulna_store store;
    // Hints. The first says that the float32 target and addend are not likely to be in cache. The
    // second, unless it is empty, is fetched along the way in place of weights, which are.
    bool fetches_results;
    ulna_ahead ahead;
} ulna_gemm;

// How a strip of a float product's weights is compressed. With 16 bits, each step is float16. With
// 8 or 4, the strip is a run of blocks: a vector of scales, one of zero points as float32, then
// vectors whose lanes each hold a column's next 32 bits of weights.
typedef struct ulna_coding {
    int bits; // 0 if it is not compressed.
    int64_t depth;
    int64_t block_depth;
    int64_t block_bytes;
    uint32_t flip; // XORed with a lane, makes its weights signed.
} ulna_coding;

// One line of a depthwise convolution's output. The input is float32 and has no padding, but may be
// read in whole vectors of channels.
typedef struct ulna_depthwise {
    int64_t pixels;
    int64_t channels;
    const char *const *lines; // Those lines of the window that are inside the input.
    int64_t line_count;
    int64_t input_pixels;
    ptrdiff_t pixel_bytes;
    int64_t line_taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    const float *weights; // From the first of `lines`: for each vector of channels, [tap][lane].
    ptrdiff_t strip_stride_bytes;
    const float *late_bias; // If not NULL, added to the finished sums.
    int8_t padding;         // For an input of int8: its zero point.
    ulna_store store;
} ulna_depthwise;

// With dot products, a depthwise kernel takes int8 in place of float32, and whole pairs of strips.
// Its lines come in fours, with padding among them, and a weight's lane has a byte for each.
enum {
    ULNA_DEPTHWISE_LINES = 4
};

// Winograd's F(4x4, 3x3) makes a convolution of 6x6 pixels into one product at each of 36 points.
enum {
    ULNA_WINOGRAD_OUTPUTS = 4,
    ULNA_WINOGRAD_INPUTS = 6,
    ULNA_WINOGRAD_POINTS = 36
};

// Its transforms, for one kind of number. Those of inputs and weights work on whole vectors.
typedef struct ulna_winograd_kernels {
    // One tile's `bytes` of channels, from 36 pixels to 36 points.
    void (*input)(const char *const *pixels, int64_t bytes, char *out_points,
                  ptrdiff_t point_stride_bytes);
    // `steps` steps of a strip of each of 9 taps, to a strip at each point. Unless `is_wide`,
    // the weights are int8 or float16.
    void (*weights)(const char *taps, ptrdiff_t tap_stride_bytes, bool is_wide, int64_t steps,
                    char *out_points, ptrdiff_t point_stride_bytes);
    // One tile's sums, to its first `lines` lines of `pixels` pixels. Pixel x of line y is the
    // store's row `first_row + y * line_rows + x`.
    void (*output)(const char *points, ptrdiff_t point_stride_bytes, int64_t columns,
                   const ulna_store *store, int64_t first_row, int64_t line_rows, int lines,
                   int pixels);
} ulna_winograd_kernels;

// The results that a GEMM cannot store itself, made from one row of its plain sums.
typedef enum ulna_finish_kind {
    ULNA_FINISH_HALVES,
    ULNA_FINISH_BFLOATS,
    ULNA_FINISH_WORDS,   // Scaled and rounded to 16 bits.
    ULNA_FINISH_DYNAMIC, // Float32, for an input that was quantized as it came.
    ULNA_FINISH_KINDS,
} ulna_finish_kind;

typedef struct ulna_finish {
    int64_t columns;
    const char *sums;
    ulna_store store; // For ULNA_FINISH_DYNAMIC its bias is float32, and is added here.
    float input_scale;
    int32_t input_zero_point; // Times `column_sums`, it is taken from the sums.
    const int32_t *column_sums;
} ulna_finish;

// Rows of elements on their way to the form that a kernel reads or a tensor has.
typedef struct ulna_rows {
    int64_t rows;
    int64_t columns;
    const char *source;
    ptrdiff_t source_stride_bytes;
    char *target;
    ptrdiff_t target_stride_bytes;
    uint8_t flip;       // 8-bit elements are XORed with this, which makes int8 into uint8,
    int32_t zero_point; // and lose this when they are widened.
    float scale;        // For quantizing.
} ulna_rows;

// These may write up to a vector past each row of the target.
typedef enum ulna_stage_kind {
    ULNA_STAGE_FLOATS,
    ULNA_STAGE_HALVES_TO_FLOATS,
    ULNA_STAGE_BFLOATS_TO_FLOATS,
    ULNA_STAGE_BYTES_TO_FLOATS,
    ULNA_STAGE_BYTES_TO_WORDS,
    ULNA_STAGE_BYTES,
    ULNA_STAGE_WORDS,
    ULNA_STAGE_FLOATS_TO_WORDS, // Quantized to uint8, less the zero point.
    ULNA_STAGE_FLOATS_TO_BYTES,
    ULNA_STAGE_FLOATS_ROUNDED, // Quantized likewise, and dequantized again.
    ULNA_STAGE_FLOATS_TO_HALVES,
    ULNA_STAGE_FLOATS_TO_BFLOATS,
    ULNA_STAGE_KINDS,
} ulna_stage_kind;

typedef void ulna_gemm_kernel(const ulna_gemm *gemm);

// The format of ULNA_GEMM_NARROW.
typedef struct ulna_narrow_format {
    ulna_dtype dtype; // Float16 or bfloat16.
    int strips;       // How many strips share their vectors. A GEMM starts at a multiple of this.
    // Writes strip number `strip` of `out_strips`, from one of `2 * steps` vectors of float32.
    void (*pack)(const float *plain, int64_t steps, int64_t strip, char *out_strips);
} ulna_narrow_format;

typedef struct ulna_product_kernels {
    int tile_rows; // A block of a multiple of these rows, and of these columns, wastes no tile.
    int tile_columns;
    ulna_gemm_kernel *gemm[ULNA_GEMM_KINDS];
    float step_cycles[ULNA_GEMM_KINDS]; // For the planner: of one step of one row and one strip.
    ulna_narrow_format narrow;
    // 0x80 if ULNA_GEMM_BYTES takes its input as int8: what a uint8 is XORed with, and so loses.
    uint8_t byte_flip;
    // If not NULL, puts a finished strip for ULNA_GEMM_BYTES in the order that the kernel reads.
    void (*arrange_bytes)(char *strip, int64_t segments, int64_t steps);
    // The sum of each input row's bytes; only its first `run_bytes` in each segment.
    void (*sum_rows)(const ulna_gemm *gemm, int64_t run_bytes, int32_t *out_sums);
    // For compressed weights: a GEMM of one segment, worth using for a row or two; and the strip of
    // float32 that other GEMMs need.
    void (*multiply_coded)(const ulna_coding *coding, const ulna_gemm *gemm);
    void (*decode)(const ulna_coding *coding, const char *strip, float *out_strip);
    void (*depthwise)(const ulna_depthwise *line);
    void (*depthwise_bytes)(const ulna_depthwise *line); // May be NULL. It stores only bytes.
    ulna_winograd_kernels winograd_floats;
    ulna_winograd_kernels winograd_words;
    void (*finish[ULNA_FINISH_KINDS])(const ulna_finish *row);
    void (*stage[ULNA_STAGE_KINDS])(const ulna_rows *rows);
    // Widens `*out_min` and `*out_max` to take in the floats.
    void (*span)(const float *values, int64_t count, float *out_min, float *out_max);
    // Writes `steps` steps of a strip from one row for each of `columns` columns, which may be
    // fewer than a vector has. A step is `step_bytes`, 2 or 4, of each row.
    void (*interleave)(const char *source, ptrdiff_t column_stride_bytes, int columns,
                       int64_t steps, int step_bytes, char *out_strip);
} ulna_product_kernels;

#endif
