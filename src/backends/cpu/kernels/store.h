// What the kernels of convolution and matmul do with their sums.
#ifndef ULNA_KERNELS_STORE_H
#define ULNA_KERNELS_STORE_H

#include "ops/quantized.h"

typedef enum ulna_store_kind {
    ULNA_STORE_SUMS,    // float32 or int32, as they are.
    ULNA_STORE_CLAMPED, // float32, with the addend, between `min` and `max`. int32 sums are scaled.
    ULNA_STORE_QUANTIZED,   // Scaled and rounded to 8 bits. `max` keeps float32 sums in range.
    ULNA_STORE_DEQUANTIZED, // Rounded to 8 or 16 bits, made float32 by `level`, and then as
                            // CLAMPED.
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
    float level;
} ulna_store;

// Plain sums, on their way to a result that a GEMM cannot store itself.
typedef struct ulna_finish {
    int64_t rows;
    int64_t columns;
    const char *sums;
    ptrdiff_t sums_stride_bytes;
    bool has_float_sums; // Otherwise they are int32.
    ulna_store store;
    // For an input that was quantized as it came, whose result is float32. The store's bias is then
    // float32, and is added here. The zero point, times `column_sums`, is taken from int32 sums.
    // For any other input, that is NULL.
    float input_scale;
    int32_t input_zero_point;
    const int32_t *column_sums;
} ulna_finish;

typedef void ulna_finish_kernel(const ulna_finish *finish);

typedef struct ulna_finish_kernels {
    ulna_finish_kernel *to[ULNA_UINT16 + 1]; // By the result's type.
    // For sums beyond int32, which are made in parts: adds int32 `sums` to `earlier` totals, which
    // may be `out_totals`, and replaces each sum by its total as float32. It takes whole vectors.
    void (*accumulate)(char *sums, const double *earlier, int64_t count, double *out_totals);
} ulna_finish_kernels;

#endif
