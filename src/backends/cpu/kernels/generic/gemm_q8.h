// The GEMM of int8 activations by integer weights, both in blocks with a scale each. Every 32
// products are summed exactly, scaled, and added to a float32 total, so all kernels give the same
// bits. A single row unpacks the weights in registers; more share an unpacked panel.
//
// A kernel's file defines MULTIPLIES, GROUP_CYCLES (its cost) and the functions below, and gets
// `KERNEL`.
#ifndef ULNA_KERNELS_GENERIC_GEMM_Q8_H
#define ULNA_KERNELS_GENERIC_GEMM_Q8_H

#include "backends/cpu/kernels/generic/blocks.h"
#include "backends/cpu/kernels/generic/q8_groups.h"
#include "backends/cpu/kernels/generic/store_tile.h"

// A lane's sum of the products of 32 codes and inputs, four at a time, times `factor`, on top of
// `start`. The factor is 1 but for high nibbles.
ULNA_INLINE vi32 begin_sum(vi32 start);
ULNA_INLINE vi32 add_products(vi32 sum, vi32 codes, vi32 inputs);
ULNA_INLINE vi32 end_sum(vi32 sum, vi32 start, int16_t factor);

enum {
    ROW_VECTORS = 4,
    MAX_SINGLE_ROWS = 2,
    TILE_PREFETCHES = TILE_VECTORS * LANES / 8 // In each group.
};

// How weights are stored. It is a constant wherever it is used.
typedef struct weight_form {
    int bits;
    bool has_zero_points;
    bool is_unpacked;
} weight_form;

// Adds the products of a whole panel to a tile's totals, and prefetches `ahead.bytes` at a time.
ULNA_INLINE void add_groups(weight_form form, const ulna_gemm *gemm, const input_group **inputs,
                            ulna_prefetch_range ahead, tile_sums totals);

// A kernel that defines HAS_OWN_TILE has its own `add_groups`, and arranges each group for that.
#ifdef HAS_OWN_TILE
ULNA_INLINE void arrange_group(weight_form form, weight_group *weights);
#endif

// Calls `function(form, ...)` with the form of a GEMM's weights.
#define WITH_FORM(gemm, is_unpacked, function, ...)                                                \
    ((gemm)->blocks->format->bits == 4 ? WITH_BITS(gemm, 4, is_unpacked, function, __VA_ARGS__)    \
                                       : WITH_BITS(gemm, 8, is_unpacked, function, __VA_ARGS__))
#define WITH_BITS(gemm, bits, is_unpacked, function, ...)                                          \
    ((gemm)->blocks->has_zero_points                                                               \
         ? function((weight_form){bits, true, is_unpacked}, __VA_ARGS__)                           \
         : function((weight_form){bits, false, is_unpacked}, __VA_ARGS__))

// What has been taken from each code by the time that it is multiplied.
ULNA_INLINE int32_t code_origin(weight_form form) {
    const bool is_centred = form.bits == 8 || form.is_unpacked;
    return is_centred && (int)MULTIPLIES == SIGNED_BYTES ? 1 << (form.bits - 1) : 0;
}

// Four codes of each column of a strip, from the packed ones of a group.
ULNA_INLINE vi32 unpack_quad(weight_form form, const char *codes, int quad) {
    const vu32 lanes = (vu32)vi32_load(codes + quad * form.bits / 8 * sizeof(vi32));
    const vu32 bytes = form.bits == 8 ? lanes : lanes >> quad % 2 * 4 & 0x0F0F0F0FU;
    return (vi32)((vu8)bytes - (uint8_t)code_origin(form));
}

ULNA_INLINE vi32 load_zero_points(weight_form form, const ulna_block_layout *layout,
                                  const char *block) {
    return form.has_zero_points ? load_block_zero_points(layout, block) - code_origin(form)
                                : (vi32){0};
}

// What a sum needs for the weights to lose their zero point.
ULNA_INLINE vi32 correction(weight_form form, const input_group *input, vi32 zero_points) {
    const vi32 offset = vi32_splat(input->offset);
    const uint32_t middles = ((1 << (form.bits - 1)) - code_origin(form)) / MIDDLE_OF_4_BITS;
    return (vi32)(form.has_zero_points ? (vu32)(offset >> 3) * (vu32)zero_points
                                       : (vu32)offset * middles);
}

// One group of a few strips: unpacked, or else packed and `stride_bytes` apart.
typedef struct group_codes {
    const weight_group *unpacked;
    const char *packed;
    ptrdiff_t stride_bytes;
    const vi32 *zero_points;
} group_codes;

ULNA_INLINE void add_quad(weight_form form, int rows, int vectors, group_codes weights, int quad,
                          int nibble, const input_group *const *inputs, tile_sums sums) {
    vi32 codes[MAX_TILE_VECTORS];
    ULNA_UNROLL
    for (int v = 0; v < vectors; v++) {
        codes[v] = form.is_unpacked
                       ? weights.unpacked->codes[quad][v]
                       : unpack_quad(form, weights.packed + v * weights.stride_bytes, quad);
        if ((int)MULTIPLIES == NIBBLES && form.bits == 8) {
            codes[v] = (vi32)((vu32)codes[v] >> 4 * nibble & 0x0F0F0F0FU);
        }
    }
    ULNA_UNROLL
    for (int r = 0; r < rows; r++) {
        int32_t four;
        memcpy(&four, inputs[r]->values + quad * sizeof four, sizeof four);
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[r][v] = add_products(sums[r][v], codes[v], vi32_splat(four));
        }
    }
}

// The exact sums of one group.
ULNA_INLINE void multiply_group(weight_form form, int rows, int vectors, group_codes weights,
                                const input_group *const *inputs, tile_sums out_sums) {
    const int passes = (int)MULTIPLIES == NIBBLES ? form.bits / 4 : 1;
    ULNA_UNROLL
    for (int pass = 0; pass < passes; pass++) {
        tile_sums sums;
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            sums[i / vectors][i % vectors] =
                begin_sum(correction(form, inputs[i / vectors], weights.zero_points[i % vectors]));
        }
        // Unrolled, a tile's two passes would be most of this kernel's code.
        const int unrolled_quads = passes > 1 && rows > 1 ? 0 : QUADS;
        ULNA_UNROLL
        for (int quad = 0; quad < unrolled_quads; quad++) {
            add_quad(form, rows, vectors, weights, quad, pass, inputs, sums);
        }
#pragma GCC unroll 1
        for (int quad = unrolled_quads; quad < QUADS; quad++) {
            add_quad(form, rows, vectors, weights, quad, pass, inputs, sums);
        }
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const int r = i / vectors;
            const int v = i % vectors;
            const vi32 start =
                pass ? out_sums[r][v] : correction(form, inputs[r], weights.zero_points[v]);
            out_sums[r][v] = end_sum(sums[r][v], start, pass ? 16 : 1);
        }
    }
}

ULNA_INLINE vf32 add_scaled(vf32 total, vi32 sum, vf32 scales, const input_group *input) {
    return vf32_fma(vf32_from_int(sum), scales * input->scale, total);
}

ULNA_INLINE const input_group *input_row(const ulna_gemm *gemm, int64_t row) {
    return (const input_group *)(gemm->input + gemm->row_offsets[row]);
}

ULNA_INLINE vf32 load_bias(const ulna_gemm *gemm, int64_t column) {
    return vf32_load((const float *)gemm->store.bias + column);
}

ULNA_INLINE void store_totals(const ulna_gemm *gemm, const vi32 *totals, int vectors, int64_t row,
                              int64_t column) {
    const int64_t columns = ulna_min(gemm->columns - column, vectors * LANES);
    store_ragged(&gemm->store, true, totals, 1, (int)ulna_divide_up(columns, LANES), row, column,
                 columns);
}

// A place in a strip.
typedef struct group_cursor {
    const char *block;
    const char *codes;
} group_cursor;

ULNA_INLINE group_cursor first_group(const ulna_gemm *gemm, int64_t column) {
    const char *block = gemm->weights + (uint64_t)column / LANES * gemm->strip_stride_bytes;
    return (group_cursor){block, block + gemm->blocks->header_bytes};
}

ULNA_INLINE void next_group(weight_form form, const ulna_block_layout *layout, group_cursor *at) {
    at->codes += form.bits * sizeof(vi32);
    if (at->codes == at->block + layout->block_bytes) {
        *at = (group_cursor){at->codes, at->codes + layout->header_bytes};
    }
}

// Passes along ROW_VECTORS strips that are `gap` columns apart.
ULNA_INLINE void multiply_row(weight_form form, const ulna_gemm *gemm, int64_t row, int64_t column,
                              int64_t gap) {
    const ulna_block_layout layout = *gemm->blocks;
    const ptrdiff_t stride_bytes = gap / LANES * gemm->strip_stride_bytes;
    vi32 totals[ROW_VECTORS];
    ULNA_UNROLL
    for (int v = 0; v < ROW_VECTORS; v++) {
        totals[v] = (vi32)load_bias(gemm, column + v * gap);
        ulna_prefetch((uintptr_t)gemm->store.bias + (column + v * gap) * 4 + ULNA_LINE_BYTES);
    }
    group_cursor at = first_group(gemm, column);
    const input_group *input = input_row(gemm, row);
    for (const input_group *end = input + gemm->k_groups; input < end; input++) {
        vi32 zero_points[ROW_VECTORS];
        ULNA_UNROLL
        for (int v = 0; v < ROW_VECTORS; v++) {
            prefetch_stream((uintptr_t)at.codes + v * stride_bytes, (form.bits * 4 + 2) * LANES);
            zero_points[v] = load_zero_points(form, &layout, at.block + v * stride_bytes);
        }
        tile_sums sums;
        multiply_group(form, 1, ROW_VECTORS,
                       (group_codes){NULL, at.codes, stride_bytes, zero_points}, &input, sums);
        ULNA_UNROLL
        for (int v = 0; v < ROW_VECTORS; v++) {
            const vf32 scales = load_block_scales(&layout, at.block + v * stride_bytes);
            totals[v] = (vi32)add_scaled((vf32)totals[v], sums[0][v], scales, input);
        }
        next_group(form, &layout, &at);
    }
    ULNA_UNROLL
    for (int v = 0; v < ROW_VECTORS; v++) {
        if (column + v * gap < gemm->columns) {
            store_totals(gemm, (const vi32[]){totals[v]}, 1, row, column + v * gap);
        }
    }
}

static void run_row(const ulna_gemm *gemm, int64_t row, int64_t column, int64_t gap) {
    WITH_FORM(gemm, false, multiply_row, gemm, row, column, gap);
}

// Reads the weights in streams.
static void gemv(const ulna_gemm *gemm) {
    const int64_t gap = ulna_divide_up(gemm->columns, ROW_VECTORS * LANES) * LANES;
    for (int64_t column = 0; column < gap; column += LANES) {
        for (int64_t row = 0; row < gemm->rows; row++) {
            run_row(gemm, row, column, gap);
        }
    }
}

ULNA_INLINE void unpack_panel(weight_form form, const ulna_gemm *gemm, int64_t column) {
    const ulna_block_layout layout = *gemm->blocks;
    const ptrdiff_t stride_bytes = gemm->strip_stride_bytes;
    group_cursor at = first_group(gemm, column);
    weight_group *group = (weight_group *)gemm->scratch;
    for (const weight_group *end = group + gemm->k_groups; group < end; group++) {
        ULNA_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            group->scales[v] = load_block_scales(&layout, at.block + v * stride_bytes);
            group->zero_points[v] = load_zero_points(form, &layout, at.block + v * stride_bytes);
            ULNA_UNROLL
            for (int quad = 0; quad < QUADS; quad++) {
                group->codes[quad][v] = unpack_quad(form, at.codes + v * stride_bytes, quad);
            }
        }
#ifdef HAS_OWN_TILE
        arrange_group(form, group);
#endif
        next_group(form, &layout, &at);
    }
}

ULNA_INLINE void prefetch_for_group(ulna_prefetch_range *ahead) {
    ULNA_UNROLL
    for (int i = 0; i < TILE_PREFETCHES; i++, ahead->start += ahead->bytes) {
        ulna_prefetch(ahead->start);
    }
}

#ifndef HAS_OWN_TILE
// The totals stay in memory, which leaves the registers to the sums.
ULNA_INLINE void add_groups(weight_form form, const ulna_gemm *gemm, const input_group **inputs,
                            ulna_prefetch_range ahead, tile_sums totals) {
    const weight_group *weights = (const weight_group *)gemm->scratch;
    for (const weight_group *end = weights + gemm->k_groups; weights < end; weights++) {
        prefetch_for_group(&ahead);
        __asm__("" : "+m"(*(tile_sums *)totals));
        tile_sums sums;
        const group_codes codes = {.unpacked = weights, .zero_points = weights->zero_points};
        multiply_group(form, TILE_ROWS, TILE_VECTORS, codes, inputs, sums);
        ULNA_UNROLL
        for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) {
            const int r = i / TILE_VECTORS;
            const int v = i % TILE_VECTORS;
            totals[r][v] =
                (vi32)add_scaled((vf32)totals[r][v], sums[r][v], weights->scales[v], inputs[r]);
        }
        ULNA_UNROLL
        for (int r = 0; r < TILE_ROWS; r++) {
            inputs[r]++;
        }
    }
}
#endif

// Rows past the last repeat it.
ULNA_INLINE void multiply_panel_rows(const ulna_gemm *gemm, int64_t row, int64_t column,
                                     ulna_prefetch_range ahead) {
    const int rows = (int)ulna_min(TILE_ROWS, gemm->rows - row);
    const input_group *inputs[TILE_ROWS];
    tile_sums totals;
    ULNA_UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        inputs[r] = input_row(gemm, row + ulna_min(r, rows - 1));
        ULNA_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            totals[r][v] = (vi32)load_bias(gemm, column + v * LANES);
        }
    }
    WITH_FORM(gemm, true, add_groups, gemm, inputs, ahead, totals);
    if (rows == TILE_ROWS && gemm->columns - column >= TILE_VECTORS * LANES) {
        store_tile(&gemm->store, STORES_FLOATS, true, totals, TILE_ROWS, TILE_VECTORS, row, column,
                   TILE_VECTORS * LANES);
        return;
    }
    for (int r = 0; r < rows; r++) {
        store_totals(gemm, totals[r], TILE_VECTORS, row + r, column);
    }
}

// Each of its tiles prefetches a share of the next panel, `step.bytes` at a time.
ULNA_OUT_OF_LINE void run_panel(const ulna_gemm *gemm, int64_t rows, int64_t column) {
    WITH_FORM(gemm, true, unpack_panel, gemm, column);
    const int64_t steps = gemm->k_groups * TILE_PREFETCHES;
    const int64_t panel_bytes = TILE_VECTORS * gemm->strip_stride_bytes;
    ulna_prefetch_range step = {
        (uintptr_t)first_group(gemm, column).block + panel_bytes,
        ulna_min(ulna_divide_up(panel_bytes, steps * ulna_divide_up(rows, TILE_ROWS)),
                 ULNA_LINE_BYTES)};
    for (int64_t row = 0; row < rows; row += TILE_ROWS, step.start += steps * step.bytes) {
        multiply_panel_rows(gemm, row, column, step);
    }
}

static void run(const ulna_gemm *gemm) {
    const int64_t last_rows = gemm->rows % TILE_ROWS;
    const int64_t tiled_rows = gemm->rows - (last_rows <= MAX_SINGLE_ROWS ? last_rows : 0);
    for (int64_t first = 0; first < gemm->columns; first += ROW_VECTORS * LANES) {
        const int64_t end = ulna_min(first + ROW_VECTORS * LANES, gemm->columns);
        for (int64_t column = first; tiled_rows && column < end; column += TILE_VECTORS * LANES) {
            run_panel(gemm, tiled_rows, column);
        }
        for (int64_t row = tiled_rows; row < gemm->rows; row++) {
            run_row(gemm, row, first, LANES);
        }
    }
}

static ulna_convert_kernel *const PACK_INPUT[ULNA_CONVERTED_DTYPES] = {[ULNA_FLOAT32] = quantize};

static const ulna_gemm_kernel KERNEL = {
    .name = "q8x",
    .layout = {.input = ULNA_BLOCKS,
               .weights = ULNA_BLOCKS,
               .sums = ULNA_FLOAT32,
               .kr = KR,
               .k_group_bytes = sizeof(input_group),
               .strip_multiple = ROW_VECTORS,
               .pack_input = PACK_INPUT},
    .mr = TILE_ROWS,
    .nr = ROW_VECTORS * LANES,
    .cost = GROUP_CYCLES,
    .run = run,
    .gemv = gemv,
    .scratch_bytes = sizeof(weight_group),
    .block_bits = 4 | 8,
    .pack_codes = pack_codes,
};

#endif
