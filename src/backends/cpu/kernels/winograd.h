// The transforms of Winograd's F(4x4, 3x3), which makes a convolution of 6x6 pixels into one
// product at each of 36 points.
#ifndef ULNA_KERNELS_WINOGRAD_H
#define ULNA_KERNELS_WINOGRAD_H

#include "backends/cpu/kernels/gemm.h"

enum {
    ULNA_WINOGRAD_OUTPUTS = 4,
    ULNA_WINOGRAD_INPUTS = 6,
    ULNA_WINOGRAD_POINTS = 36,
    ULNA_WINOGRAD_GROUP_TILES = 4,
    ULNA_WINOGRAD_MAX_STRIPS = 5 // That `output` takes at once.
};

// Every input reaches some output, so a no-data value such as 65535 shows as pixels whose sum of
// squares dwarfs that of others. Within this ratio to the tile's mean, a pixel's relative error is
// at most about ten times the usual.
enum {
    ULNA_WINOGRAD_MAX_ENERGY_RATIO = 128
};

// For one type of number. The transforms of inputs and weights work on whole vectors.
typedef struct ulna_winograd_kernels {
    const ulna_gemm_kernel *gemm; // It multiplies what they make.
    // One tile's `bytes` of channels, from 36 pixels to 36 points.
    void (*input)(const char *const *pixels, int64_t bytes, char *out_points,
                  ptrdiff_t point_stride_bytes, ptrdiff_t vector_stride_bytes);
    // `k_groups` of a strip of each of 9 taps, to a strip at each point. The taps are of the GEMM's
    // type or, if `is_compressed`, of half its width: float16 or int8.
    void (*weights)(const char *taps, ptrdiff_t tap_stride_bytes, bool is_compressed,
                    int64_t k_groups, char *out_points, ptrdiff_t point_stride_bytes);
    // One tile's sums, to its first `lines` lines of `pixels` pixels. Pixel x of line y is the
    // store's row `first_row + y * line_rows + x`. Plain integer sums are stored as a whole tile,
    // from row 0.
    //
    // In floats, each output has the rounding error of the tile's largest. If that would swamp one
    // of them, or if any is not finite, this stores nothing and returns false.
    bool (*output)(const char *points, ptrdiff_t point_stride_bytes, int64_t columns,
                   const ulna_store *store, int64_t first_row, int64_t line_rows, int lines,
                   int pixels);
} ulna_winograd_kernels;

// The sums at all 36 points, for one strip of float32 taps and some groups of tiles.
typedef struct ulna_winograd_fused {
    const char *taps;
    ptrdiff_t tap_stride_bytes;
    int64_t channels;
    int64_t groups;
    const float *inputs; // As [vector of channels][group][point][tile][lane].
    char *sums;
    ptrdiff_t point_stride_bytes;
    ptrdiff_t tile_stride_bytes;
} ulna_winograd_fused;

#endif
