// GEMMs on float32 whose weights stay compressed in memory, as 16-bit floats or in blocks. A single
// row decodes them in registers; several rows share a decoded copy of a few strips.
#include "backends/cpu/kernels/generic/blocks.h"
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/store_tile.h"
#include "backends/cpu/kernels/generic/streams.h"
#include "base/arithmetic.h"

enum {
    ROW_STRIPS = 4,
    PANEL_COLUMNS = USUAL_TILE_VECTORS * LANES
};

// A way to turn codes into values. It is a constant wherever it is used.
typedef struct decoder {
    int bits;
    bool has_codebook; // Of 4 bits.
} decoder;

// Calls `function(decoder, ...)` with the decoder for a format.
#define WITH_DECODER(format, function, ...)                                                        \
    ((format)->codebook    ? function((decoder){4, true}, __VA_ARGS__)                             \
     : (format)->bits == 2 ? function((decoder){2, false}, __VA_ARGS__)                            \
     : (format)->bits == 4 ? function((decoder){4, false}, __VA_ARGS__)                            \
                           : function((decoder){8, false}, __VA_ARGS__))

ULNA_INLINE vf32 look_up(const float codebook[16], vi32 codes) {
    vf32 values = vf32_permute(vf32_load(codebook), codes);
    ULNA_UNROLL
    for (int first = LANES; first < 16; first += LANES) {
        values = vf32_select((codes & 15) >= first,
                             vf32_permute(vf32_load(codebook + first), codes), values);
    }
    return values;
}

// Integers are taken about their middle code, so that zero points cancel little in a sum.
ULNA_INLINE int32_t middle_code(decoder how) {
    return how.has_codebook ? 0 : 1 << (how.bits - 1);
}

ULNA_INLINE vi32 load_codes(decoder how, const char *lanes) {
    return vi32_load(lanes) ^ (int32_t)(middle_code(how) * (UINT32_MAX / ((1U << how.bits) - 1)));
}

// The value of code `index` of those in each lane.
ULNA_INLINE vf32 extract(decoder how, const ulna_block_layout *layout, vi32 codes, int index) {
    const int shift = index % 4 * 8 + index / 4 * how.bits;
    return how.has_codebook
               ? look_up(layout->format->codebook, codes >> shift)
               : vf32_from_int((vi32)((vu32)codes << (32 - how.bits - shift)) >> (32 - how.bits));
}

ULNA_INLINE vf32 load_offsets(decoder how, const ulna_block_layout *layout, const char *block) {
    return layout->has_zero_points
               ? vf32_from_int(load_block_zero_points(layout, block) - middle_code(how))
               : (vf32){0};
}

ULNA_INLINE void decode_blocks(decoder how, const ulna_block_layout *layout, const char *block,
                               float *out_strip) {
    for (int64_t first = 0; first < layout->depth; first += layout->block_size) {
        const vf32 scales = load_block_scales(layout, block);
        const vf32 offsets = load_offsets(how, layout, block);
        const char *lanes = block + layout->header_bytes;
        const int64_t end = ulna_min(first + layout->block_size, layout->depth);
        for (int64_t k = first; k < end; k += 32 / how.bits, lanes += sizeof(vi32)) {
            const vi32 codes = load_codes(how, lanes);
            ULNA_UNROLL
            for (int i = 0; i < 32 / how.bits; i++) {
                if (k + i < end) {
                    vf32_store(out_strip + (k + i) * LANES,
                               (extract(how, layout, codes, i) - offsets) * scales);
                }
            }
        }
        block += layout->block_bytes;
    }
}

// Here and below, `stored` is a 16-bit float type, or ULNA_BLOCKS.
ULNA_INLINE void decode_strip(ulna_dtype stored, const ulna_gemm *gemm, const char *strip,
                              float *out_strip) {
    const int64_t depth = gemm->segments * gemm->k_groups;
    if (stored == ULNA_BLOCKS) {
        const ulna_block_layout layout = *gemm->blocks;
        WITH_DECODER(layout.format, decode_blocks, &layout, strip, out_strip);
        return;
    }
    for (int64_t k = 0; k < depth; k++) {
        vi32_store(out_strip + k * LANES, load_lanes(stored, strip + k * LANES * 2, LANES));
    }
}

ULNA_INLINE void multiply_panels(ulna_dtype stored, const ulna_gemm *whole) {
    const int64_t depth = whole->segments * whole->k_groups;
    ulna_gemm panel = *whole;
    panel.weights = whole->scratch;
    panel.strip_stride_bytes = depth * (int64_t)sizeof(vf32);
    for (int64_t column = 0; column < whole->columns; column += PANEL_COLUMNS) {
        panel.columns = ulna_min(whole->columns - column, PANEL_COLUMNS);
        for (int64_t i = 0; i < panel.columns; i += LANES) {
            decode_strip(stored, whole,
                         whole->weights + (column + i) / LANES * whole->strip_stride_bytes,
                         (float *)whole->scratch + i * depth);
        }
        panel.store.target = whole->store.target + column * 4;
        panel.store.bias = (const float *)whole->store.bias + column;
        panel.store.addend = whole->store.addend ? whole->store.addend + column * 4 : NULL;
        // What comes from memory next is the following panel, before it is decoded.
        const int64_t panel_bytes = USUAL_TILE_VECTORS * whole->strip_stride_bytes;
        panel.ahead = (ulna_prefetch_range){
            (uintptr_t)whole->weights + (column / PANEL_COLUMNS + 1) * panel_bytes, panel_bytes};
        FOR_BASE_ISA(ulna_gemm_f32).run(&panel);
    }
}

// One row, and a few strips that it passes along together.
typedef struct row_tile {
    const float *input;
    const char *weights;
    ptrdiff_t strip_stride_bytes;
    vf32 sums[ROW_STRIPS];
} row_tile;

// Adds code `index` of the next vector of each strip to a block's sums.
ULNA_INLINE void add_code(decoder how, const ulna_block_layout *layout, int index, row_tile *block,
                          vf32 *input_sum) {
    const vf32 value = vf32_splat(block->input[index]);
    *input_sum += value;
    ULNA_UNROLL
    for (int s = 0; s < ROW_STRIPS; s++) {
        const vi32 codes = load_codes(how, block->weights + s * block->strip_stride_bytes);
        block->sums[s] = vf32_fma(extract(how, layout, codes, index), value, block->sums[s]);
    }
}

// A block's scale and zero point are applied to its sum, not to each weight.
ULNA_INLINE void add_blocks(decoder how, const ulna_block_layout *layout, row_tile *tile) {
    for (int64_t first = 0; first < layout->depth; first += layout->block_size) {
        row_tile block = {.input = tile->input + first,
                          .weights = tile->weights + layout->header_bytes,
                          .strip_stride_bytes = tile->strip_stride_bytes};
        vf32 input_sum = {0};
        int64_t left = ulna_min(layout->block_size, layout->depth - first);
        for (; left >= 32 / how.bits; left -= 32 / how.bits) {
            ULNA_UNROLL
            for (int i = 0; i < 32 / how.bits; i++) {
                add_code(how, layout, i, &block, &input_sum);
            }
            block.input += 32 / how.bits;
            block.weights += sizeof(vi32);
        }
#pragma GCC unroll 1
        for (int i = 0; i < left; i++) {
            add_code(how, layout, i, &block, &input_sum);
        }
        ULNA_UNROLL
        for (int s = 0; s < ROW_STRIPS; s++) {
            const char *header = tile->weights + s * tile->strip_stride_bytes;
            const vf32 sum = layout->has_zero_points
                                 ? block.sums[s] - load_offsets(how, layout, header) * input_sum
                                 : block.sums[s];
            tile->sums[s] = vf32_fma(sum, load_block_scales(layout, header), tile->sums[s]);
        }
        tile->weights += layout->block_bytes;
    }
}

ULNA_INLINE void add_halves(ulna_dtype stored, int64_t depth, row_tile *tile) {
    for (int64_t k = 0; k < depth; k++, tile->weights += LANES * 2) {
        ULNA_UNROLL
        for (int s = 0; s < ROW_STRIPS; s++) {
            const char *weights = tile->weights + s * tile->strip_stride_bytes;
            if ((k * LANES * 2) % ULNA_LINE_BYTES == 0) {
                prefetch_stream((uintptr_t)weights, ULNA_LINE_BYTES);
            }
            tile->sums[s] = vf32_fma((vf32)load_lanes(stored, weights, LANES),
                                     vf32_splat(tile->input[k]), tile->sums[s]);
        }
    }
}

// Passes along strips that are `gap` columns apart. With no gap, they are all the same one.
ULNA_INLINE void multiply_row(ulna_dtype stored, const ulna_gemm *gemm, int64_t row, int64_t column,
                              int64_t gap) {
    row_tile tile = {
        .input = (const float *)(gemm->input + gemm->row_offsets[row] + gemm->segment_offsets[0]),
        .weights = gemm->weights + column / LANES * gemm->strip_stride_bytes,
        .strip_stride_bytes = gap / LANES * gemm->strip_stride_bytes,
    };
    ULNA_UNROLL
    for (int s = 0; s < ROW_STRIPS; s++) {
        tile.sums[s] = vf32_load((const float *)gemm->store.bias + column + s * gap);
    }
    if (stored == ULNA_BLOCKS) {
        WITH_DECODER(gemm->blocks->format, add_blocks, gemm->blocks, &tile);
    } else {
        add_halves(stored, gemm->k_groups, &tile);
    }
    ULNA_UNROLL
    for (int s = 0; s < ROW_STRIPS; s++) {
        if (s == 0 || gap) {
            store_ragged(&gemm->store, true, (const vi32[]){(vi32)tile.sums[s]}, 1, 1, row,
                         column + s * gap, gemm->columns - column - s * gap);
        }
    }
}

// Reads the weights in streams, and then the strips that are left over.
ULNA_INLINE void multiply_rows(ulna_dtype stored, const ulna_gemm *gemm) {
    const int64_t gap = ulna_divide_up(gemm->columns, LANES) / ROW_STRIPS * LANES;
    for (int64_t column = 0; column < gemm->columns;) {
        for (int64_t row = 0; row < gemm->rows; row++) {
            multiply_row(stored, gemm, row, column, column < gap ? gap : 0);
        }
        column += LANES;
        column = column == gap ? ROW_STRIPS * gap : column;
    }
}

#define DEFINE_RUNS(name, stored)                                                                  \
    static void run_##name(const ulna_gemm *gemm) {                                                \
        multiply_panels(stored, gemm);                                                             \
    }                                                                                              \
    static void gemv_##name(const ulna_gemm *gemm) {                                               \
        multiply_rows(stored, gemm);                                                               \
    }
DEFINE_RUNS(halves, ULNA_FLOAT16)
DEFINE_RUNS(bfloats, ULNA_BFLOAT16)
DEFINE_RUNS(blocks, ULNA_BLOCKS)

ULNA_INLINE void pack_strip(ulna_dtype stored, const char *plain, int64_t depth, int64_t index,
                            char *out_strips) {
    for (int64_t k = 0; k < depth; k++) {
        store_lanes(stored, out_strips + (index * depth + k) * LANES * 2,
                    vi32_load(plain + k * sizeof(vf32)), LANES);
    }
}

static void pack_halves(const char *plain, int64_t segments, int64_t k_groups, int64_t index,
                        char *out_strips) {
    pack_strip(ULNA_FLOAT16, plain, segments * k_groups, index, out_strips);
}

static void pack_bfloats(const char *plain, int64_t segments, int64_t k_groups, int64_t index,
                         char *out_strips) {
    pack_strip(ULNA_BFLOAT16, plain, segments * k_groups, index, out_strips);
}

#define DECODING_KERNEL(name)                                                                      \
    .mr = USUAL_TILE_ROWS, .nr = PANEL_COLUMNS, .cost = 0.5F, .run = run_##name,                   \
    .gemv = gemv_##name, .scratch_bytes = PANEL_COLUMNS * sizeof(float)

static const ulna_gemm_kernel HALVES = {
    .name = "f32xf16",
    .layout = {LAYOUT_OF(ULNA_FLOAT32, ULNA_FLOAT16, ULNA_FLOAT32, 1), .strip_multiple = 1,
               .pack_weights = pack_halves},
    DECODING_KERNEL(halves),
};

static const ulna_gemm_kernel BFLOATS = {
    .name = "f32xbf16",
    .layout = {LAYOUT_OF(ULNA_FLOAT32, ULNA_BFLOAT16, ULNA_FLOAT32, 1), .strip_multiple = 1,
               .pack_weights = pack_bfloats},
    DECODING_KERNEL(bfloats),
};

static const ulna_gemm_kernel BLOCKS = {
    .name = "f32x",
    .layout = {LAYOUT_OF(ULNA_FLOAT32, ULNA_BLOCKS, ULNA_FLOAT32, 1), .strip_multiple = 1},
    DECODING_KERNEL(blocks),
    .block_bits = 2 | 4 | 8,
    .pack_codes = pack_codes,
};

ULNA_FILL(gemm_compressed) {
    add_gemm(kernels, &HALVES);
    add_gemm(kernels, &BFLOATS);
    add_gemm(kernels, &BLOCKS);
}
