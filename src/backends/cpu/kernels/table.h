// The table of microkernels for one processor. A microkernel has no state, allocation or threads.
#ifndef ULNA_KERNELS_TABLE_H
#define ULNA_KERNELS_TABLE_H

#include "ops/quantized.h"
#include "platform/platform.h"

typedef struct ulna_rows ulna_rows;
typedef struct ulna_gemm ulna_gemm;
struct ulna_map;
struct ulna_map_settings;
struct ulna_running_sums;
struct ulna_unpacked_kernel;
struct ulna_winograd_fused;
typedef struct ulna_gemm_kernel ulna_gemm_kernel;
typedef struct ulna_depthwise_kernel ulna_depthwise_kernel;

enum {
    ULNA_MAX_GEMMS = 16,
    ULNA_LINE_BYTES = 64, // Of the cache.
    // Kernels round to 8 bits through int32, so a result must be under this many of its scale.
    ULNA_MAX_UNITS = 1 << 30,
};

typedef struct ulna_kernels {
    ulna_features features; // Those that its kernels need.
    const char *isa;
    int lanes;
    const struct ulna_unary_kernels *unary; // These six are in map.h.
    const struct ulna_binary_kernels *binary;
    const struct ulna_double_kernels *doubles;
    const struct ulna_integer_kernels *integers;
    const struct ulna_cast_kernels *cast;
    const struct ulna_gate_kernels *gates;
    // Bytes to bytes, by the settings' ulna_byte_table.
    void (*look_up)(const struct ulna_map *map, const struct ulna_map_settings *settings);
    void (*running_sums)(const struct ulna_running_sums *sums); // In reduction.h.
    const struct ulna_blend_kernels *blend; // Each of these is in the header of its name.
    const struct ulna_box_kernels *boxes;
    const struct ulna_fourier_kernels *fourier;
    const struct ulna_plain_algebra_kernels *plain_algebra;
    const struct ulna_attention_kernels *attention;
    const struct ulna_reduction_kernels *reduction;
    const struct ulna_ranking_kernels *ranking;
    const struct ulna_movement_kernels *movement;
    const struct ulna_sample_kernels *sample;
    const struct ulna_strip_kernels *strips;
    const struct ulna_normalization_kernels *normalization;
    const struct ulna_convert_kernels *convert;
    const struct ulna_finish_kernels *finish; // In store.h.
    const struct ulna_winograd_kernels *float_winograd;
    const struct ulna_winograd_kernels *int16_winograd;
    const struct ulna_winograd_1d_kernels *winograd_1d;
    const ulna_depthwise_kernel *depthwise;       // On float32.
    const ulna_depthwise_kernel *int32_depthwise; // The same, on whole numbers, with int32 sums.
    // Gives each element of a row of float32 the one of the source that `indexes` names, counting
    // from the first of them. Those of a vector rise, by less than `lanes` in all. It reads and
    // writes whole vectors.
    void (*spread)(const ulna_rows *rows, const int32_t *indexes);
    const ulna_gemm_kernel *float_gemm;
    const struct ulna_sparse_gemv *sparse_gemv;
    const ulna_gemm_kernel *float_dots; // It also reads a plain matrix with a row for each column.
    struct ulna_unpacked_kernel (*choose_unpacked_gemm)(int64_t rows, int64_t columns,
                                                        int64_t depth); // In unpacked_gemm.h.

    // From here on, instruction sets differ in what they have.
    const ulna_depthwise_kernel *int8_depthwise;                   // May be NULL.
    void (*fused_winograd)(const struct ulna_winograd_fused *job); // Likewise.
    const ulna_gemm_kernel *gemms[ULNA_MAX_GEMMS];
    int gemm_count;
} ulna_kernels;

// Fills the table for the best instruction set that the processor has, up to `cap` unless that is
// NULL.
ulna_status ulna_kernels_select(const char *cap, ulna_kernels *out_kernels, ulna_error *error);

#endif
