// Depthwise convolution of one line of uint8, on AVX-512's dot product of bytes.
//
// The four bytes of a lane are one channel of four lines, so one product takes a column of the
// window. A vector of channels slides along the line, and each column is gathered once.
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/store_tile.h"

enum {
    LINES = 4,
    PIXELS = 4, // Their results fill a vector.
    MAX_TAPS = 5,
    MAX_GROUPS = 2,
    MAX_SPAN = 2 * (PIXELS - 1) + MAX_TAPS
};

// A vector of channels from `count` lines. The lanes' other bytes meet weights of zero.
ULNA_INLINE vi32 load_group(const ulna_depthwise *line, const char *const *lines, int count,
                            int64_t x, ptrdiff_t offset) {
    if (__builtin_expect((uint64_t)x >= (uint64_t)line->input_pixels, 0)) {
        return (vi32)_mm512_set1_epi8(line->padding);
    }
    const __m512i picks = (__m512i)(LANE_NUMBERS * 0x01010101);
    __m512i words = {0};
    ULNA_UNROLL
    for (int i = 0; i < count; i++) {
        const __m512i copies =
            _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(lines[i] + offset)));
        words = i == 0 ? _mm512_shuffle_epi8(copies, picks)
                       : _mm512_mask_shuffle_epi8(words, UINT64_C(0x1111111111111111) << i, copies,
                                                  picks);
    }
    return (vi32)words;
}

// A vector of channels, on its way along the line.
typedef struct cursor {
    const char *lines[MAX_TAPS];
    ptrdiff_t x;
    ptrdiff_t offset;
    const char *weights;
    vi32 bias;
    vf32 scales;
    int lanes;
    ptrdiff_t result_offset;
} cursor;

// A pixel of each group of LINES lines.
typedef struct column {
    vi32 groups[MAX_GROUPS];
} column;

ULNA_INLINE column next_column(const ulna_depthwise *line, int taps, cursor *at) {
    column loaded;
    ULNA_UNROLL
    for (int i = 0; i < taps; i += LINES) {
        loaded.groups[i / LINES] =
            load_group(line, at->lines + i, (int)ulna_min(taps - i, LINES), at->x, at->offset);
    }
    advance(&at->x, 1);
    advance(&at->offset, line->pixel_bytes);
    return loaded;
}

// Computes PIXELS outputs, and stores the first `wanted`.
ULNA_INLINE void run_tile(const ulna_store *store, const column *columns, int taps, int stride,
                          int64_t wanted, cursor *at) {
    const int groups = (taps + LINES - 1) / LINES;
    vi32 sums[PIXELS] = {at->bias, at->bias, at->bias, at->bias};
    ULNA_UNROLL
    for (int k = 0; k < taps * groups; k++) {
        const int tap = k / groups;
        const int group = k % groups;
        const vi32 weights = vi32_load(at->weights + (group * taps + tap) * sizeof(vi32));
        ULNA_UNROLL
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = vi32_dot_bytes(sums[p], columns[p * stride + tap].groups[group], weights);
        }
    }
    vf32 scaled[PIXELS];
    ULNA_UNROLL
    for (int p = 0; p < PIXELS; p++) {
        scaled[p] = vf32_from_int(sums[p]) * at->scales;
    }
    const vi32 bytes = vi32_round_to_bytes(scaled, store->rounding);
    ULNA_UNROLL
    for (int p = 0; p < PIXELS; p++, advance(&at->result_offset, store->stride_bytes)) {
        if (p == 0 || __builtin_expect(p < wanted, 1)) {
            vi32_store_quarters(store->target + at->result_offset, bytes, p, 1, at->lanes);
        }
    }
}

// Works on a copy of `original`, which the compiler then knows that no result overwrites.
ULNA_INLINE void slide(const ulna_depthwise *original, int taps, int stride) {
    const ulna_depthwise line = *original;
    const int kept = taps - stride; // The columns that a tile shares with the next.
    cursor at = {.weights = line.weights};
    ULNA_UNROLL
    for (int i = 0; i < taps; i++) {
        at.lines[i] = line.lines[i];
    }
    for (int64_t channel = 0; channel < line.channels; channel += LANES) {
        at.x = -line.pad_before;
        at.offset = at.x * line.pixel_bytes + channel;
        at.bias = vi32_load((const int32_t *)line.store.bias + channel);
        at.scales = vf32_load(line.store.scales + channel);
        at.lanes = (int)ulna_min(line.channels - channel, LANES);
        at.result_offset = channel;
        column columns[MAX_SPAN];
        ULNA_UNROLL
        for (int i = 0; i < kept; i++) {
            columns[i] = next_column(&line, taps, &at);
        }
        for (int64_t left = line.pixels; left > 0; left -= PIXELS) {
            ULNA_UNROLL
            for (int i = kept; i < kept + PIXELS * stride; i++) {
                columns[i] = next_column(&line, taps, &at);
            }
            run_tile(&line.store, columns, taps, stride, left, &at);
            ULNA_UNROLL
            for (int i = 0; i < kept; i++) {
                columns[i] = columns[PIXELS * stride + i];
            }
        }
        at.weights += line.strip_stride_bytes;
    }
}

#define DEFINE_SLIDE(taps, stride)                                                                 \
    ULNA_OUT_OF_LINE void slide_##taps##_##stride(const ulna_depthwise *line) {                    \
        slide(line, taps, stride);                                                                 \
    }
DEFINE_SLIDE(3, 1)
DEFINE_SLIDE(3, 2)
DEFINE_SLIDE(5, 1)
DEFINE_SLIDE(5, 2)

static void depthwise(const ulna_depthwise *line) {
    if (line->stride <= 2) {
        static void (*const SLIDES[2][2])(const ulna_depthwise *) = {{slide_3_1, slide_3_2},
                                                                     {slide_5_1, slide_5_2}};
        SLIDES[line->line_taps == 5][line->stride - 1](line);
        return;
    }
    // A longer stride is rare, and its outputs share few columns.
    ulna_depthwise one = *line;
    one.pixels = one.stride = 1;
    for (int64_t pixel = 0; pixel < line->pixels; pixel++) {
        one.pad_before = line->pad_before - pixel * line->stride;
        one.store.target = line->store.target + pixel * line->store.stride_bytes;
        (line->line_taps == 5 ? slide_5_1 : slide_3_1)(&one);
    }
}

// On other windows, gathering costs what the dot products save.
static bool suits(int64_t channels, int64_t lines, int64_t line_taps, bool taps_touch) {
    (void)channels;
    return taps_touch && lines == line_taps && (lines == 3 || lines == 5);
}

static const ulna_depthwise_kernel KERNEL = {
    .name = "u8xi8",
    .layout = {LAYOUT_OF(ULNA_UINT8, ULNA_INT8, ULNA_INT32, LINES), .strip_multiple = 1},
    .suits = suits,
    .run = depthwise,
};

ULNA_FILL(depthwise_vnni) {
    kernels->int8_depthwise = &KERNEL;
}
