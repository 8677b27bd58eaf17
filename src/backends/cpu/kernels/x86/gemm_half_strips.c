// The GEMM on VNNI for few columns. A vector has half a strip's columns, with two lanes for each,
// so it takes eight inputs at a time. That spares the empty half of a last strip, and half of the
// loads that a lone strip waits for. The two lanes are added at the end.
#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/row_sums.h"
#include "backends/cpu/kernels/generic/store_tile.h"

enum {
    KR = 8,
    ROWS = MAX_TILE_ROWS,
    HALF = LANES / 2,
    MAX_HALVES = 3
};

typedef vi32 half_sums[ROWS][MAX_HALVES];

ULNA_INLINE vi32 load_input(const char *input) {
    int64_t bits;
    memcpy(&bits, input, sizeof bits);
    return (vi32)_mm512_set1_epi64(bits);
}

// While it works, it prefetches `step_bytes` further on from `ahead` at each k-group.
ULNA_INLINE void add_products(const ulna_gemm *gemm, const ptrdiff_t *row_offsets, int64_t column,
                              int halves, uintptr_t *ahead, ptrdiff_t step_bytes, half_sums sums) {
    const char *inputs[ROWS];
    ULNA_UNROLL
    for (int r = 0; r < ROWS; r++) {
        inputs[r] = gemm->input + row_offsets[r];
    }
    const char *weights = gemm->weights + (size_t)column / LANES * gemm->strip_stride_bytes;
    for (int64_t segment = 0; segment < (gemm->k_groups ? gemm->segments : 0); segment++) {
        ptrdiff_t offset = gemm->segment_offsets[segment];
        const ptrdiff_t end = offset + gemm->k_groups * KR;
        do {
            ulna_prefetch(*ahead);
            *ahead += step_bytes;
            vi32 loaded[MAX_HALVES];
            ULNA_UNROLL
            for (int h = 0; h < halves; h++) {
                loaded[h] =
                    vi32_load(weights + h / 2 * gemm->strip_stride_bytes + h % 2 * sizeof(vi32));
            }
            ULNA_UNROLL
            for (int r = 0; r < ROWS; r++) {
                const vi32 input = load_input(inputs[r] + offset);
                ULNA_UNROLL
                for (int h = 0; h < halves; h++) {
                    sums[r][h] = vi32_dot_bytes(sums[r][h], input, loaded[h]);
                }
            }
            weights += LANES * KR;
            offset += KR;
        } while (offset != end);
    }
}

#define LANE_OF_PAIR(lane, second) (2 * (lane) + (second))

ULNA_INLINE vi32 join_halves(vi32 low, vi32 high) {
    return vi32_add(__builtin_shufflevector(low, high, ULNA_EACH_LANE(LANE_OF_PAIR, 0)),
                    __builtin_shufflevector(low, high, ULNA_EACH_LANE(LANE_OF_PAIR, 1)));
}

ULNA_INLINE void finish_sums(const ulna_gemm *gemm, half_sums parts, int64_t column, int halves,
                             const int32_t *row_sums, tile_sums out_sums) {
    const int32_t *bias = gemm->store.bias;
    ULNA_UNROLL
    for (int h = 0; h < halves; h += 2, column += LANES) {
        const vi32 start = bias ? vi32_load(bias + column) : (vi32){0};
        ULNA_UNROLL
        for (int r = 0; r < ROWS; r++) {
            out_sums[r][h / 2] =
                vi32_add(start, join_halves(parts[r][h], parts[r][h + (h + 1 < halves)]));
        }
        if (gemm->row_sums) {
            const vu32 factors = (vu32)vi32_load(gemm->row_sum_factors + column);
            ULNA_UNROLL
            for (int r = 0; r < ROWS; r++) {
                out_sums[r][h / 2] =
                    vi32_add(out_sums[r][h / 2], (vi32)(factors * (uint32_t)row_sums[r]));
            }
        }
    }
}

// A last tile with too few rows repeats one, and is stored through memory.
ULNA_INLINE void run_panel(const ulna_gemm *gemm, int64_t column, int halves) {
    const int vectors = (halves + 1) / 2;
    const int64_t turns = ulna_divide_up(gemm->rows, ROWS) * gemm->segments * gemm->k_groups;
    const ptrdiff_t step_bytes = ulna_min(gemm->ahead.bytes / ulna_max(turns, 1), ULNA_LINE_BYTES);
    uintptr_t ahead = step_bytes ? gemm->ahead.start : (uintptr_t)gemm->weights;
    for (int64_t row = 0; row < gemm->rows; row += ROWS) {
        const int64_t rows = gemm->rows - row;
        ptrdiff_t last_offsets[ROWS];
        int32_t last_sums[ROWS];
        for (int r = 0; rows < ROWS && r < ROWS; r++) {
            last_offsets[r] = gemm->row_offsets[row + (r < rows ? r : 0)];
            last_sums[r] = gemm->row_sums && r < rows ? gemm->row_sums[row + r] : 0;
        }
        half_sums parts = {0};
        add_products(gemm, rows < ROWS ? last_offsets : gemm->row_offsets + row, column, halves,
                     &ahead, step_bytes, parts);
        tile_sums sums;
        finish_sums(gemm, parts, column, halves,
                    rows < ROWS || !gemm->row_sums ? last_sums : gemm->row_sums + row, sums);
        if (rows >= ROWS) {
            store_tile(&gemm->store, STORES_QUANTIZED, false, sums, ROWS, vectors, row, column,
                       gemm->columns - column);
        } else {
            spill_tile(&gemm->store, false, sums, ROWS, (int)rows, vectors, row, column,
                       gemm->columns - column);
        }
    }
}

#define DEFINE_PANEL(halves)                                                                       \
    ULNA_OUT_OF_LINE void panel_##halves(const ulna_gemm *gemm, int64_t column) {                  \
        run_panel(gemm, column, halves);                                                           \
    }
DEFINE_PANEL(1)
DEFINE_PANEL(2)
DEFINE_PANEL(3)

static void run_gemm(const ulna_gemm *gemm) {
    for (int64_t column = 0; column < gemm->columns; column += LANES) {
        const int64_t halves = ulna_divide_up(gemm->columns - column, HALF);
        if (halves == MAX_HALVES) {
            panel_3(gemm, column);
            return;
        }
        (halves == 1 ? panel_1 : panel_2)(gemm, column);
    }
}

static const ulna_gemm_kernel KERNEL = {
    .name = "u8xi8 halves",
    .layout = {.input = ULNA_UINT8,
               .weights = ULNA_INT8,
               .sums = ULNA_INT32,
               .kr = KR,
               .k_group_bytes = KR,
               .strip_multiple = 1,
               .pack_input = FOR_BASE_ISA(ulna_convert).to[ULNA_UINT8]},
    .mr = ROWS,
    .nr = 2 * LANES,
    .cost = 0.5F,
    .halves_strips = true,
    .run = run_gemm,
    .sum_rows = sum_rows,
};

ULNA_FILL(gemm_half_strips) {
    add_gemm(kernels, &KERNEL);
}
