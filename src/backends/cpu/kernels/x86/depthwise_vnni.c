// Depthwise convolution of one line of uint8, on AVX-512's dot product of bytes.
//
// The four bytes of a lane are one channel of four lines, so one product takes a column of the
// window. A few vectors of channels slide along the line, and each column is gathered once. A
// fifth line is taken the other way: a lane has its last four pixels, so it needs only two
// products.
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/store_tile.h"

enum {
    LINES = 4,
    SUMS = 4, // A tile has this many vectors of them, whose results fill one.
    MAX_TAPS = 5,
    MAX_SPAN = 2 * (SUMS - 1) + MAX_TAPS
};

// These are constants wherever they are used.
typedef struct tile_form {
    int taps;
    int stride;
    int vectors;
} tile_form;

// Some channels, on their way along the line.
typedef struct cursor {
    const char *lines[MAX_TAPS];
    ptrdiff_t x;
    ptrdiff_t offset;
    int channels;
    vi32 weights[MAX_TAPS][SUMS];
    vi32 biases[SUMS];
    vf32 scales[SUMS];
    vi32 weight_offsets[SUMS];
    // A window with a fifth line has only one vector of channels.
    vi32 fifth;
    vi32 fifth_weights[2]; // Of its first four taps, and of the last.
    ptrdiff_t result_offset;
} cursor;

typedef struct column {
    vi32 words[SUMS];
    vi32 fifth; // Ends with this column's pixel.
} column;

// Replaces byte `index` of each lane by that lane's channel of `pixel`.
ULNA_INLINE vi32 insert_bytes(vi32 words, int index, __m512i pixel) {
    return (vi32)_mm512_mask_shuffle_epi8((__m512i)words, UINT64_C(0x1111111111111111) << index,
                                          pixel, (__m512i)(LANE_NUMBERS * 0x01010101));
}

ULNA_INLINE __m512i load_pixel(const char *channels) {
    return _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)channels));
}

// A vector of channels from `count` lines. The lanes' other bytes meet weights of zero.
ULNA_INLINE vi32 gather_vector(const char *const *lines, int count, ptrdiff_t offset) {
    vi32 words = (vi32)_mm512_shuffle_epi8(load_pixel(lines[0] + offset),
                                           (__m512i)(LANE_NUMBERS * 0x01010101));
    ULNA_UNROLL
    for (int i = 1; i < count; i++) {
        words = insert_bytes(words, i, load_pixel(lines[i] + offset));
    }
    return words;
}

// The same for four vectors of three lines, with a quarter of the loads.
ULNA_INLINE void gather_four_vectors(const cursor *at, vi32 out_words[4]) {
    const vi32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i bytes[3];
    ULNA_UNROLL
    for (int i = 0; i < 3; i++) {
        const vi32 loaded = vi32_load(at->lines[i] + at->offset);
        bytes[i] = _mm512_permutexvar_epi32((__m512i)order, (__m512i)loaded);
    }
    const __m512i pairs[2][2] = {
        {_mm512_unpacklo_epi8(bytes[0], bytes[1]), _mm512_unpacklo_epi8(bytes[2], bytes[2])},
        {_mm512_unpackhi_epi8(bytes[0], bytes[1]), _mm512_unpackhi_epi8(bytes[2], bytes[2])}};
    ULNA_UNROLL
    for (int i = 0; i < 2; i++) {
        out_words[2 * i] = (vi32)_mm512_unpacklo_epi16(pairs[i][0], pairs[i][1]);
        out_words[2 * i + 1] = (vi32)_mm512_unpackhi_epi16(pairs[i][0], pairs[i][1]);
    }
}

ULNA_INLINE void next_column(const ulna_depthwise *line, tile_form form, cursor *at,
                             column *out_column) {
    __m512i fifth = _mm512_set1_epi8(line->padding);
    if (__builtin_expect((uint64_t)at->x >= (uint64_t)line->input_pixels, 0)) {
        ULNA_UNROLL
        for (int v = 0; v < form.vectors; v++) {
            out_column->words[v] = (vi32)fifth;
        }
    } else if (form.vectors == 4) {
        gather_four_vectors(at, out_column->words);
    } else {
        ULNA_UNROLL
        for (int v = 0; v < form.vectors; v++) {
            out_column->words[v] =
                gather_vector(at->lines, (int)ulna_min(form.taps, LINES), at->offset + v * LANES);
        }
        fifth = form.taps > LINES ? load_pixel(at->lines[LINES] + at->offset) : fifth;
    }
    out_column->fifth = at->fifth = insert_bytes((vi32)((vu32)at->fifth >> 8), 3, fifth);
    advance(&at->x, 1);
    advance(&at->offset, line->pixel_bytes);
}

// With `are_offsets`, it multiplies by those and not by the weights.
ULNA_INLINE void add_products(tile_form form, const cursor *at, const column *columns,
                              bool are_offsets, vi32 sums[SUMS]) {
    ULNA_UNROLL
    for (int i = 0; i < form.taps * form.vectors; i++) {
        const int v = i % form.vectors;
        const int tap = i / form.vectors;
        const vi32 weights = are_offsets ? at->weight_offsets[v] : at->weights[tap][v];
        ULNA_UNROLL
        for (int p = 0; p < SUMS / form.vectors; p++) {
            vi32 *sum = &sums[p * form.vectors + v];
            *sum = vi32_dot_bytes(*sum, columns[p * form.stride + tap].words[v], weights);
        }
    }
    if (form.taps > LINES) {
        const vi32 offsets = at->weight_offsets[0];
        const vi32 first = are_offsets ? offsets : at->fifth_weights[0];
        const vi32 last = are_offsets ? (vi32)((vu32)offsets << 24) : at->fifth_weights[1];
        ULNA_UNROLL
        for (int p = 0; p < SUMS; p++) {
            // Summed apart, these need not wait for the others.
            const vi32 part = vi32_dot_bytes((vi32){0}, columns[p * form.stride + 3].fifth, first);
            sums[p] =
                vi32_add(sums[p], vi32_dot_bytes(part, columns[p * form.stride + 4].fifth, last));
        }
    }
}

// Stores the first `wanted` of its pixels.
ULNA_INLINE void run_tile(const ulna_depthwise *line, tile_form form, const column *columns,
                          int64_t wanted, cursor *at) {
    vi32 sums[SUMS];
    ULNA_UNROLL
    for (int i = 0; i < SUMS; i++) {
        sums[i] = at->biases[i % form.vectors];
    }
    add_products(form, at, columns, false, sums);
    if (__builtin_expect(line->weight_offsets != NULL, 0)) {
        add_products(form, at, columns, true, sums);
    }
    vf32 scaled[SUMS];
    ULNA_UNROLL
    for (int i = 0; i < SUMS; i++) {
        scaled[i] = vf32_from_int(sums[i]) * at->scales[i % form.vectors];
    }
    const vi32 bytes = vi32_round_to_bytes(scaled, line->store.rounding);
    ULNA_UNROLL
    for (int p = 0; p < SUMS / form.vectors; p++) {
        if (p == 0 || __builtin_expect(p < wanted, 1)) {
            vi32_store_quarters(line->store.target + at->result_offset, bytes, p * form.vectors,
                                form.vectors, at->channels);
        }
        advance(&at->result_offset, line->store.stride_bytes);
    }
}

ULNA_INLINE void start_channels(const ulna_depthwise *line, tile_form form, int64_t channel,
                                cursor *at) {
    at->x = -line->pad_before;
    at->offset = at->x * line->pixel_bytes + channel;
    at->channels = (int)ulna_min(line->channels - channel, form.vectors * LANES);
    at->result_offset = channel;
    at->fifth = (vi32){0};
    ULNA_UNROLL
    for (int v = 0; v < form.vectors; v++, channel += LANES) {
        const char *strip = line->weights + (size_t)channel / LANES * line->strip_stride_bytes;
        ULNA_UNROLL
        for (int k = 0; k < form.taps; k++) {
            at->weights[k][v] = vi32_load(strip + k * sizeof(vi32));
        }
        if (form.taps > LINES) {
            vu32 singly[MAX_TAPS];
            memcpy(singly, strip + sizeof singly, sizeof singly);
            at->fifth_weights[0] =
                (vi32)(singly[0] | singly[1] << 8 | singly[2] << 16 | singly[3] << 24);
            at->fifth_weights[1] = (vi32)(singly[4] << 24);
        }
        at->biases[v] = vi32_load((const int32_t *)line->store.bias + channel);
        at->scales[v] = vf32_load(line->store.scales + channel);
        const vu32 offsets = line->weight_offsets
                                 ? (vu32)vi32_load(line->weight_offsets + channel) & 0xFF
                                 : (vu32){0};
        const vu32 pairs = offsets | offsets << 8;
        at->weight_offsets[v] = (vi32)(pairs | (form.taps == 3 ? offsets : pairs) << 16);
    }
}

// Goes on from `channel` while the tile's last vector has channels, and returns where it stops.
// It works on a copy of `original`, which the compiler then knows that no result overwrites.
ULNA_INLINE int64_t slide(const ulna_depthwise *original, tile_form form, int64_t channel) {
    const ulna_depthwise line = *original;
    const int pixels = SUMS / form.vectors;
    const int kept = form.taps - form.stride; // The columns that a tile shares with the next.
    cursor at;
    ULNA_UNROLL
    for (int i = 0; i < form.taps; i++) {
        at.lines[i] = line.lines[i];
    }
    for (; line.channels - channel > (form.vectors - 1) * LANES; channel += form.vectors * LANES) {
        start_channels(&line, form, channel, &at);
        column columns[MAX_SPAN];
        ULNA_UNROLL
        for (int i = 0; i < kept; i++) {
            next_column(&line, form, &at, &columns[i]);
        }
        for (int64_t left = line.pixels; left > 0; left -= pixels) {
            ULNA_UNROLL
            for (int i = kept; i < kept + pixels * form.stride; i++) {
                next_column(&line, form, &at, &columns[i]);
            }
            run_tile(&line, form, columns, left, &at);
            ULNA_UNROLL
            for (int i = 0; i < kept; i++) {
                columns[i] = columns[pixels * form.stride + i];
            }
        }
    }
    return channel;
}

typedef int64_t slide_function(const ulna_depthwise *line, int64_t channel);

#define DEFINE_SLIDE(taps, stride, vectors)                                                        \
    ULNA_OUT_OF_LINE int64_t slide_##taps##_##stride##_##vectors(const ulna_depthwise *line,       \
                                                                 int64_t channel) {                \
        return slide(line, (tile_form){taps, stride, vectors}, channel);                           \
    }
DEFINE_SLIDE(3, 1, 1)
DEFINE_SLIDE(3, 1, 2)
DEFINE_SLIDE(3, 1, 4)
DEFINE_SLIDE(3, 2, 1)
DEFINE_SLIDE(3, 2, 2)
DEFINE_SLIDE(3, 2, 4)
DEFINE_SLIDE(5, 1, 1)
DEFINE_SLIDE(5, 2, 1)

static void run_line(const ulna_depthwise *line) {
    // By the taps and the stride, widest first.
    static slide_function *const SLIDES[2][2][3] = {
        {{slide_3_1_4, slide_3_1_2, slide_3_1_1}, {slide_3_2_4, slide_3_2_2, slide_3_2_1}},
        {{NULL, NULL, slide_5_1_1}, {NULL, NULL, slide_5_2_1}}};
    slide_function *const *slides = SLIDES[line->line_taps == 5][line->stride - 1];
    for (int64_t i = 0, channel = 0; channel < line->channels; i++) {
        if (slides[i] && line->channels - channel > ((SUMS >> i) - 1) * LANES) {
            channel = slides[i](line, channel);
        }
    }
}

static void depthwise(const ulna_depthwise *line) {
    if (line->stride <= 2) {
        run_line(line);
        return;
    }
    // A longer stride is rare, and its outputs share few columns.
    ulna_depthwise one = *line;
    one.pixels = one.stride = 1;
    for (int64_t pixel = 0; pixel < line->pixels; pixel++) {
        one.pad_before = line->pad_before - pixel * line->stride;
        one.store.target = line->store.target + pixel * line->store.stride_bytes;
        run_line(&one);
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
    .takes_offsets = true,
    .suits = suits,
    .run = depthwise,
};

ULNA_FILL(depthwise_vnni) {
    kernels->int8_depthwise = &KERNEL;
}
