// The microkernels behind convolution and matmul.
//
// Weights are packed in strips, each one vector of output columns wide. A strip is a run of steps,
// and a step holds, for each column, the weights for four bytes of the input's row: one float, two
// int16 or four uint8. Since a tile may take any number of neighbouring strips, the packing does
// not depend on any shape.
#ifndef ULNA_KERNELS_PRODUCT_H
#define ULNA_KERNELS_PRODUCT_H

#include "ops/quantized.h"

typedef enum ulna_gemm_kind {
    ULNA_GEMM_FLOAT,      // float32 by float32.
    ULNA_GEMM_WORDS,      // int16 by int8.
    ULNA_GEMM_WIDE_WORDS, // int16 by int16.
    ULNA_GEMM_BYTES,      // uint8 by int8. Only where the processor has a dot product for it.
    ULNA_GEMM_KINDS,
} ulna_gemm_kind;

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
    ulna_store store;
} ulna_gemm;

// One line of a depthwise convolution's output. The input is float32, padded, with pixels of whole
// vectors; the weights are [vector of channels][tap][lane].
typedef struct ulna_depthwise {
    int64_t pixels;
    int64_t channels;
    const char *const *lines; // One for each line of the window.
    int64_t line_count;
    int64_t line_taps;
    int64_t stride;
    int64_t dilation;
    ptrdiff_t pixel_bytes;
    const float *weights;
    ulna_store store;
} ulna_depthwise;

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
    ULNA_STAGE_WORDS_TO_FLOATS,
    ULNA_STAGE_FLOATS_TO_WORDS, // Quantized to uint8, less the zero point.
    ULNA_STAGE_FLOATS_TO_BYTES,
    ULNA_STAGE_KINDS,
} ulna_stage_kind;

typedef void ulna_gemm_kernel(const ulna_gemm *gemm);

typedef struct ulna_product_kernels {
    int tile_rows; // A block of a multiple of these rows, and of these columns, wastes no tile.
    int tile_columns;
    ulna_gemm_kernel *gemm[ULNA_GEMM_KINDS];
    // The sum of each input row's bytes; only its first `run_bytes` in each segment.
    void (*sum_rows)(const ulna_gemm *gemm, int64_t run_bytes, int32_t *out_sums);
    void (*depthwise)(const ulna_depthwise *line);
    void (*stage[ULNA_STAGE_KINDS])(const ulna_rows *rows);
    // Widens `*out_min` and `*out_max` to take in the floats.
    void (*span)(const float *values, int64_t count, float *out_min, float *out_max);
    // Writes `steps` steps of a strip from one row for each of `columns` columns, which may be
    // fewer than a vector has. A step is `step_bytes`, 2 or 4, of each row.
    void (*interleave)(const char *source, ptrdiff_t column_stride_bytes, int columns,
                       int64_t steps, int step_bytes, char *out_strip);
} ulna_product_kernels;

#endif
