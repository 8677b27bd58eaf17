// Depthwise convolution of one line. Quantized layers use it too: their sums are small enough to be
// exact in float32, whose multiply-add is one instruction.
#include "backends/cpu/kernels/generic/store.h"

enum {
    ABILITIES = STORES_FLOATS | STORES_QUANTIZED
};

// With the taps and stride known, each input pixel is loaded once for all the outputs that see it.
ULNA_INLINE void add_line(const char *input, ptrdiff_t pixel_bytes, const float *weights,
                          int pixels, int taps, int stride, tile_sums sums) {
    vf32 loaded[8];
    ULNA_UNROLL
    for (int tap = 0; tap < taps; tap++) {
        loaded[tap] = vf32_load(weights + tap * LANES);
    }
    ULNA_UNROLL
    for (int x = 0; x < (pixels - 1) * stride + taps; x++) {
        vf32 value = vf32_load(input);
        vf32_keep(&value);
        input += pixel_bytes;
        ULNA_UNROLL
        for (int p = 0; p < pixels; p++) {
            const int tap = x - p * stride;
            if (tap >= 0 && tap < taps) {
                sums[p][0] = (vi32)vf32_fma(value, loaded[tap], (vf32)sums[p][0]);
            }
        }
    }
}

ULNA_INLINE void add_any_line(const ulna_depthwise *line, const char *input, const float *weights,
                              int pixels, tile_sums sums) {
    for (int64_t tap = 0; tap < line->line_taps; tap++) {
        const vf32 weight = vf32_load(weights + tap * LANES);
        ULNA_UNROLL
        for (int p = 0; p < pixels; p++) {
            const int64_t x = p * line->stride + tap * line->dilation;
            const vf32 value = vf32_load(input + x * line->pixel_bytes);
            sums[p][0] = (vi32)vf32_fma(value, weight, (vf32)sums[p][0]);
        }
    }
}

// `taps` is 0 for any window.
ULNA_INLINE void run_pixels(const ulna_depthwise *line, int64_t first, int pixels, int taps,
                            int stride) {
    const ptrdiff_t pixel_bytes = line->pixel_bytes;
    const float *weights = line->weights;
    for (int64_t channel = 0; channel < line->channels; channel += LANES) {
        tile_sums sums;
        ULNA_UNROLL
        for (int p = 0; p < pixels; p++) {
            sums[p][0] = vi32_load((const float *)line->store.bias + channel);
        }
        const ptrdiff_t offset = first * line->stride * pixel_bytes + channel * 4;
        int64_t i = 0;
        do {
            if (taps) {
                add_line(line->lines[i] + offset, pixel_bytes, weights, pixels, taps, stride, sums);
            } else {
                add_any_line(line, line->lines[i] + offset, weights, pixels, sums);
            }
            weights += (taps ? taps : line->line_taps) * LANES;
        } while (++i < line->line_count);
        store_tile(&line->store, ABILITIES, true, sums, pixels, 1, first, channel,
                   line->channels - channel);
    }
}

// Groups of seven and eight pixels make up most widths exactly.
ULNA_INLINE void run_line(const ulna_depthwise *line, int taps, int stride) {
    for (int64_t first = 0; first < line->pixels;) {
        const int64_t left = line->pixels - first;
        if (left >= 8 && left % 7 != 0) {
            run_pixels(line, first, 8, taps, stride);
            first += 8;
        } else if (left >= 7) {
            run_pixels(line, first, 7, taps, stride);
            first += 7;
        } else if (left >= 3) {
            run_pixels(line, first, 3, taps, stride);
            first += 3;
        } else {
            run_pixels(line, first, 1, taps, stride);
            first += 1;
        }
    }
}

static void depthwise(const ulna_depthwise *line) {
    const int64_t taps = line->dilation == 1 ? line->line_taps : 0;
    if (taps == 3 && line->stride == 1) {
        run_line(line, 3, 1);
    } else if (taps == 3 && line->stride == 2) {
        run_line(line, 3, 2);
    } else if (taps == 5 && line->stride == 1) {
        run_line(line, 5, 1);
    } else if (taps == 5 && line->stride == 2) {
        run_line(line, 5, 2);
    } else if (taps == 7 && line->stride == 1) {
        run_line(line, 7, 1);
    } else {
        run_line(line, 0, 0);
    }
}

ULNA_FILL(depthwise) {
    kernels->product.depthwise = depthwise;
}
