// Depthwise convolution of one line, for integer sums that float32 would round. Its operands are
// those of the float32 kernel, and are whole numbers.
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/generic/descriptors.h"

enum {
    PIXELS = 4
};

ULNA_INLINE vu32 load_whole(const void *floats) {
    return (vu32) __builtin_convertvector(vf32_load(floats), vi32);
}

// A tile with too few pixels computes some that it does not store.
static void run_tile(const ulna_depthwise *line, int64_t first, int64_t channel) {
    const char *weights = line->weights + channel / LANES * line->strip_stride_bytes;
    const vu32 bias = load_whole((const float *)line->store.bias + channel) +
                      load_whole(line->late_bias + channel);
    vu32 sums[PIXELS] = {bias, bias, bias, bias};
    for (int64_t i = 0; i < line->line_count; i++) {
        const char *input = line->lines[i] + channel * 4;
        for (int64_t tap = 0; tap < line->line_taps; tap++, weights += sizeof(vf32)) {
            const vu32 weight = load_whole(weights);
            ULNA_UNROLL
            for (int p = 0; p < PIXELS; p++) {
                const int64_t x =
                    (first + p) * line->stride + tap * line->dilation - line->pad_before;
                if ((uint64_t)x < (uint64_t)line->input_pixels) {
                    sums[p] += load_whole(input + x * line->pixel_bytes) * weight;
                }
            }
        }
    }
    ULNA_UNROLL
    for (int p = 0; p < PIXELS; p++) {
        if (first + p < line->pixels) {
            vf32_store_some(line->store.target + (first + p) * line->store.stride_bytes +
                                channel * 4,
                            (vf32)sums[p], line->channels - channel);
        }
    }
}

static void run(const ulna_depthwise *line) {
    for (int64_t first = 0; first < line->pixels; first += PIXELS) {
        for (int64_t channel = 0; channel < line->channels; channel += LANES) {
            run_tile(line, first, channel);
        }
    }
}

static const ulna_depthwise_kernel KERNEL = {
    .name = "i32",
    .layout = {LAYOUT_OF(ULNA_FLOAT32, ULNA_FLOAT32, ULNA_FLOAT32, 1), .strip_multiple = 1},
    .stores_int32 = true,
    .run = run,
};

ULNA_FILL(depthwise_int32) {
    kernels->int32_depthwise = &KERNEL;
}
