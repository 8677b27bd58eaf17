// The depthwise microkernels, and their descriptor.
#ifndef ULNA_KERNELS_DEPTHWISE_H
#define ULNA_KERNELS_DEPTHWISE_H

#include "backends/cpu/kernels/gemm.h"

// One line of a depthwise convolution's output. The input has no padding at its sides, but may be
// read in whole vectors of channels.
typedef struct ulna_depthwise {
    int64_t pixels;
    int64_t channels;
    // For float32, those lines of the window that are inside the input. For bytes, all of them,
    // with lines of padding among them; more of those follow, up to a multiple of `kr`. There is
    // room for one more, which a kernel may read but does not follow.
    const char *const *lines;
    int64_t line_count;
    int64_t input_pixels;
    ptrdiff_t pixel_bytes;
    int64_t line_taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    // From the first of `lines`. A strip has a k-group for each tap of each `kr` lines.
    const char *weights;
    ptrdiff_t strip_stride_bytes;
    const float *late_bias; // If not NULL, added to the finished float32 sums.
    // If not NULL: what each weight of a channel gains, which takes off its zero point.
    const int32_t *weight_offsets;
    int8_t padding;   // For an input of bytes: its zero point.
    ulna_store store; // A kernel with int32 sums takes only ULNA_STORE_QUANTIZED.
} ulna_depthwise;

struct ulna_depthwise_kernel {
    const char *name;
    ulna_operand_layout layout;
    bool stores_int32;  // It needs the late bias, and takes only ULNA_STORE_SUMS.
    bool takes_offsets; // It takes `weight_offsets` that fit int8.
    // For a kernel on bytes, which need not take every window: whether it is the one for this.
    bool (*suits)(int64_t channels, int64_t lines, int64_t line_taps, bool taps_touch);
    void (*run)(const ulna_depthwise *line);
};

#endif
