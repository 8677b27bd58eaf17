// Depthwise convolution of one line of int8, with dot products.
//
// The four bytes of a lane are one channel of four lines, so one sdot takes a column of the window.
// A tile is two vectors of channels wide, and each column is gathered once for all its outputs.
// Loads and arithmetic are volatile to keep their order, since the tile leaves few registers free.
enum {
    VECTORS = 2,
    LINES = 4,
    MAX_KNOWN_TAPS = 5
};

#include "backends/cpu/kernels/generic/depthwise_tiles.h"

// Eight channels of one pixel of four lines.
typedef struct column {
    vi32 vectors[VECTORS];
} column;

typedef int8_t eight_bytes __attribute__((vector_size(8), aligned(1), may_alias));

// The same as it is in memory.
typedef struct raw_column {
    int8x8_t lines[LINES];
} raw_column;

// The part of a window that a tile takes at a time.
typedef struct line_group {
    const char *lines[LINES];
    const char *weights;
    ptrdiff_t strip_stride_bytes;
    ptrdiff_t pixel_bytes;
    const int8_t *padding;
} line_group;

ULNA_INLINE raw_column load_column(const line_group *group, ptrdiff_t offset, bool is_padding) {
    raw_column raw;
    if (__builtin_expect(is_padding, 0)) {
        const int8x8_t padding = vld1_dup_s8(group->padding);
        return (raw_column){{padding, padding, padding, padding}};
    }
    ULNA_UNROLL
    for (int i = 0; i < LINES; i++) {
        raw.lines[i] = *(const volatile eight_bytes *)(group->lines[i] + offset);
    }
    return raw;
}

// Before the intrinsic for the first zips, compilers clear each load's upper half.
ULNA_INLINE column transpose(raw_column raw) {
    vi16 upper;
    vi16 lower;
    column zipped;
    __asm__ volatile("zip1 %0.16b, %1.16b, %2.16b"
                     : "=w"(upper)
                     : "w"(raw.lines[0]), "w"(raw.lines[1]));
    __asm__ volatile("zip1 %0.16b, %1.16b, %2.16b"
                     : "=w"(lower)
                     : "w"(raw.lines[2]), "w"(raw.lines[3]));
    __asm__ volatile("zip1 %0.8h, %1.8h, %2.8h" : "=w"(zipped.vectors[0]) : "w"(upper), "w"(lower));
    __asm__ volatile("zip2 %0.8h, %1.8h, %2.8h" : "=w"(zipped.vectors[1]) : "w"(upper), "w"(lower));
    return zipped;
}

ULNA_INLINE column load_weights(const line_group *group, int64_t tap) {
    const char *weights = group->weights + tap * sizeof(vi32);
    return (column){{vi32_load(weights), vi32_load(weights + group->strip_stride_bytes)}};
}

ULNA_INLINE void add_column(column input, column weights, vi32 *sums) {
    ULNA_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        __asm__ volatile("sdot %0.4s, %1.16b, %2.16b"
                         : "+w"(sums[v])
                         : "w"(input.vectors[v]), "w"(weights.vectors[v]));
    }
}

ULNA_INLINE void add_group(const line_group *group, ptrdiff_t offset, int64_t missing_before,
                           int64_t missing_after, int pixels, int taps, int stride,
                           tile_sums sums) {
    column weights[MAX_KNOWN_TAPS];
    ULNA_UNROLL
    for (int tap = 0; tap < taps; tap++) {
        weights[tap] = load_weights(group, tap);
    }
    const int span = (pixels - 1) * stride + taps;
    raw_column next = load_column(group, offset, missing_before > 0);
    ULNA_UNROLL
    for (int x = 0; x < span; x++) {
        const column input = transpose(next);
        // Loading a column ahead keeps an in-order core from waiting for it.
        const int from_end = span - 2 - x;
        if (from_end >= 0) {
            advance(&offset, group->pixel_bytes);
            next = load_column(group, offset,
                               (x + 1 < taps / 2 && x + 1 < missing_before) ||
                                   (from_end < taps / 2 && from_end < missing_after));
        }
        ULNA_UNROLL
        for (int p = 0; p < pixels; p++) {
            const int tap = x - p * stride;
            if (tap >= 0 && tap < taps) {
                add_column(input, weights[tap], sums[p]);
            }
        }
    }
}

ULNA_INLINE void add_any_group(const ulna_depthwise *line, const line_group *group, int64_t channel,
                               int64_t first_x, int pixels, tile_sums sums) {
    for (int64_t tap = 0; tap < line->line_taps; tap++) {
        const column weights = load_weights(group, tap);
        ULNA_UNROLL
        for (int p = 0; p < pixels; p++) {
            const int64_t x = first_x + p * line->stride + tap * line->dilation;
            const bool is_padding = (uint64_t)x >= (uint64_t)line->input_pixels;
            add_column(transpose(load_column(group, channel + x * group->pixel_bytes, is_padding)),
                       weights, sums[p]);
        }
    }
}

ULNA_INLINE void run_pixels(const ulna_depthwise *line, int64_t first, int pixels, int taps,
                            int stride) {
    const int64_t first_x = first * line->stride - line->pad_before;
    const int64_t missing_after = first_x + (pixels - 1) * stride + taps - line->input_pixels;
    line_group group = {.strip_stride_bytes = line->strip_stride_bytes,
                        .pixel_bytes = line->pixel_bytes,
                        .padding = &line->padding};
    for (int64_t channel = 0; channel < line->channels; channel += VECTORS * LANES) {
        tile_sums sums;
        ULNA_UNROLL
        for (int i = 0; i < pixels * VECTORS; i++) {
            sums[i / VECTORS][i % VECTORS] =
                vi32_load((const int32_t *)line->store.bias + channel + i % VECTORS * LANES);
        }
        group.weights = line->weights + channel / LANES * group.strip_stride_bytes;
        for (int64_t i = 0; i < line->line_count; i += LINES) {
            ULNA_UNROLL
            for (int j = 0; j < LINES; j++) {
                group.lines[j] = line->lines[i + j];
            }
            ptrdiff_t start = channel;
            advance(&start, first_x * group.pixel_bytes);
            if (taps) {
                add_group(&group, start, -first_x, missing_after, pixels, taps, stride, sums);
            } else {
                add_any_group(line, &group, channel, first_x, pixels, sums);
            }
            group.weights += (taps ? taps : line->line_taps) * sizeof(vi32);
        }
        store_bytes(&line->store, false, sums, pixels, VECTORS, first, channel, LANES);
    }
}

// Dot products pay from three lines up.
static bool suits(int64_t channels, int64_t lines, int64_t line_taps, bool taps_touch) {
    (void)line_taps;
    (void)taps_touch;
    return lines >= 3 && channels % (VECTORS * LANES) == 0;
}

static const ulna_depthwise_kernel KERNEL = {
    .name = "i8",
    .layout = {LAYOUT_OF(ULNA_INT8, ULNA_INT8, ULNA_INT32, LINES), .strip_multiple = VECTORS},
    .suits = suits,
    .run = depthwise,
};

ULNA_FILL(depthwise_i8) {
    kernels->int8_depthwise = &KERNEL;
}
