// The loops of a register-tiled GEMM, around the inner one. A kernel's file defines the constants
//
//   SUMS_ARE_FLOATS     or else they are int32
//   TAKES_ROW_SUMS      as ulna_gemm has them
//   WEIGHT_GROUP_BYTES  of one k-group of a strip
//   TILE_ROWS, WIDEST_VECTORS  the most that a tile has of each; a single row may be wider
//   STRIP_MULTIPLE      as the descriptor has it
//   FILLS_TILES         for tiles that work on pairs of rows, so that only the last has an odd one
//
// and then includes this, defines the three functions below, and gets `run_gemm`. Most files take
// some of that from gemm_by_broadcast.h or neon/gemm_by_lane.h.
#ifndef ULNA_KERNELS_GENERIC_GEMM_TILES_H
#define ULNA_KERNELS_GENERIC_GEMM_TILES_H

#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/store_tile.h"
#include "base/arithmetic.h"

enum {
    ROW_VECTORS = 8, // A single row takes a wide tile, so as to have enough sums in flight.
    STREAMED_BYTES = 128 << 10 // This many bytes of weights are likely to come from memory.
};

// Whether only the tallest tiles store their results straight from registers.
#ifdef ULNA_FEW_STORING_TILES
enum {
    FEW_STORING_TILES = true
};
#else
enum {
    FEW_STORING_TILES = IS_COMPACT
};
#endif

// The operands of one tile. While it works, it prefetches `ahead_bytes` more at each k-group.
typedef struct tile_operands {
    const char *inputs[MAX_TILE_ROWS];
    const char *weights;
    ptrdiff_t strip_stride_bytes;
    uintptr_t ahead;
    ptrdiff_t ahead_bytes;
    bool is_tuned; // A constant, for a kernel that has a second loop for some cores.
} tile_operands;

// Adds the products of every segment to a tile's sums.
ULNA_INLINE void add_products(const ulna_gemm *gemm, tile_operands *tile, int rows, int vectors,
                              tile_sums sums);
// How many rows of this width the registers hold.
ULNA_INLINE int rows_that_fit(int vectors);
// The width of the next panel.
ULNA_INLINE int tile_vectors(int64_t vectors_left);

// A panel of one vector is slow, so the panel before it takes it in or shares with it.
ULNA_INLINE int usual_tile_vectors(int64_t vectors_left) {
    return vectors_left == USUAL_TILE_VECTORS + 1 ? 3
                                                  : (int)ulna_min(vectors_left, USUAL_TILE_VECTORS);
}

ULNA_INLINE int most_rows(int vectors) {
    return vectors == ROW_VECTORS ? 1 : (int)ulna_min(rows_that_fit(vectors), TILE_ROWS);
}

// One k-group of an input row, in every lane.
ULNA_INLINE vi32 load_input(const char *input) {
    int32_t bits;
    memcpy(&bits, input, sizeof bits);
    return vi32_splat(bits);
}

ULNA_INLINE void start_sums(const ulna_gemm *gemm, int rows, int vectors, int64_t row,
                            int64_t column, tile_sums out_sums) {
    const int32_t *bias = gemm->store.bias;
    ULNA_UNROLL
    for (int v = 0; v < vectors; v++) {
        const vi32 start = bias ? vi32_load(bias + column + v * LANES) : (vi32){0};
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            out_sums[r][v] = start;
        }
    }
    if (!TAKES_ROW_SUMS && gemm->accumulates) {
        const char *earlier = gemm->store.target + row * gemm->store.stride_bytes + column * 4;
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            out_sums[i / vectors][i % vectors] = vi32_load(
                earlier + i / vectors * gemm->store.stride_bytes + i % vectors * sizeof(vi32));
        }
    }
    if (TAKES_ROW_SUMS && gemm->row_sums) {
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const vi32 factors = vi32_load(gemm->row_sum_factors + column + i % vectors * LANES);
            vi32 *sum = &out_sums[i / vectors][i % vectors];
            *sum =
                vi32_add(*sum, (vi32)((vu32)factors * (uint32_t)gemm->row_sums[row + i / vectors]));
        }
    }
}

// A run of tiles down one panel of columns. While they work, they prefetch the next panel's weights
// from memory, `ahead_bytes` further on at each k-group.
typedef struct tile_run {
    int64_t row;
    int64_t end_row;
    int64_t column;
    uintptr_t ahead;
    ptrdiff_t ahead_bytes;
} tile_run;

// A tile takes a line or so from each of its rows, which is no pattern that a processor predicts.
ULNA_INLINE void prefetch_results(const ulna_store *store, int rows, int vectors, int64_t row,
                                  int64_t column) {
    prefetch_tile(store->target, store->stride_bytes, rows, vectors, row, column);
    if (store->addend && store->addend != store->target) {
        prefetch_tile(store->addend, store->addend_stride_bytes, rows, vectors, row, column);
    }
}

ULNA_INLINE void run_tiles(const ulna_gemm *gemm, tile_run *run, int rows, int vectors,
                           bool is_tuned) {
    const int64_t column = run->column;
    tile_operands tile;
    tile.strip_stride_bytes = gemm->strip_stride_bytes;
    tile.ahead = run->ahead;
    tile.ahead_bytes = run->ahead_bytes;
    tile.is_tuned = is_tuned;
    for (int64_t row = run->row; row < run->end_row; row += rows) {
        if (SUMS_ARE_FLOATS && rows > 3 && gemm->rows_ahead) {
            prefetch_results(&gemm->store, rows, vectors, row + gemm->rows_ahead, column);
        }
        tile_sums sums;
        start_sums(gemm, rows, vectors, row, column, sums);
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            tile.inputs[r] = gemm->input + gemm->row_offsets[row + r];
        }
        tile.weights = gemm->weights + (size_t)column / LANES * tile.strip_stride_bytes;
        add_products(gemm, &tile, rows, vectors, sums);
        // Rows are shared evenly, so a tile this short is one of a very few.
        const bool is_rare = FEW_STORING_TILES
                                 ? rows < most_rows(vectors) || rows == 1
                                 : rows > 1 && rows + (vectors > 1) < most_rows(vectors);
        const int abilities = is_rare           ? STORES_SELDOM
                              : SUMS_ARE_FLOATS ? STORES_FLOATS
                                                : STORES_QUANTIZED;
        store_tile(&gemm->store, abilities, SUMS_ARE_FLOATS, sums, rows, vectors, row, column,
                   gemm->columns - column);
    }
    run->ahead = tile.ahead;
    run->row = run->end_row;
}

// The first column of vector `v` of a streamed tile, at turn `turn` of `share`.
ULNA_INLINE int64_t streamed_column(int64_t turn, int64_t share, int v) {
    return ((turn + v / STRIP_MULTIPLE * share) * STRIP_MULTIPLE + v % STRIP_MULTIPLE) * LANES;
}

// One row reads its weights in streams, as streams.h explains. Returns the strips that it has done.
static int64_t run_streams(const ulna_gemm *gemm) {
    const int64_t share = gemm->columns / (ROW_VECTORS * LANES);
    for (int64_t turn = 0; turn < share; turn++) {
        vi32 totals[ROW_VECTORS];
        tile_sums sums;
#pragma GCC unroll 1
        for (int v = 0; v < ROW_VECTORS; v++) {
            start_sums(gemm, 1, 1, 0, streamed_column(turn, share, v), sums);
            totals[v] = sums[0][0];
        }
        ULNA_UNROLL
        for (int v = 0; v < ROW_VECTORS; v++) {
            sums[0][v] = totals[v];
        }
        tile_operands tile = {.inputs = {gemm->input + gemm->row_offsets[0]},
                              .weights =
                                  gemm->weights + turn * STRIP_MULTIPLE * gemm->strip_stride_bytes,
                              .strip_stride_bytes = share * gemm->strip_stride_bytes,
                              .ahead = (uintptr_t)gemm->input};
        add_products(gemm, &tile, 1, ROW_VECTORS, sums);
        ULNA_UNROLL
        for (int v = 0; v < ROW_VECTORS; v++) {
            totals[v] = sums[0][v];
        }
#pragma GCC unroll 1
        for (int v = 0; v < ROW_VECTORS; v++) {
            store_ragged(&gemm->store, SUMS_ARE_FLOATS, &totals[v], 1, 1, 0,
                         streamed_column(turn, share, v), LANES);
        }
    }
    return share * ROW_VECTORS;
}

typedef void tile_function(const ulna_gemm *gemm, tile_run *run);
typedef tile_function *tile_table[ROW_VECTORS + 1][MAX_TILE_ROWS + 1];

// clang-format off
#define EACH_HEIGHT(each, vectors) \
    each(1, vectors) each(2, vectors) each(3, vectors) each(4, vectors) each(5, vectors) \
    each(6, vectors)
#define EACH_TILE(each) \
    EACH_HEIGHT(each, 1) EACH_HEIGHT(each, 2) EACH_HEIGHT(each, 3) EACH_HEIGHT(each, 4) \
    EACH_HEIGHT(each, 6) each(7, 1) each(8, 1) each(1, 8)
// clang-format on

// A tile that the kernel never uses is left empty.
#define IS_USED(rows, vectors) ((vectors) <= WIDEST_VECTORS || ((rows) == 1 && (vectors) % 4 == 0))
#define DEFINE_TILE(rows, vectors)                                                                 \
    static void tile_##rows##x##vectors(const ulna_gemm *gemm, tile_run *run) {                    \
        if (IS_USED(rows, vectors) && (rows) <= most_rows(vectors)) {                              \
            run_tiles(gemm, run, rows, vectors, false);                                            \
        }                                                                                          \
    }
EACH_TILE(DEFINE_TILE)

#define TILE_OF(rows, vectors) (IS_USED(rows, vectors) ? tile_##rows##x##vectors : NULL)
#define LIST_TILE(rows, vectors) [vectors][rows] = TILE_OF(rows, vectors),
static const tile_table TILES = {EACH_TILE(LIST_TILE)};

ULNA_INLINE int panel_vectors(int64_t rows, int64_t vectors_left) {
    if (rows == 1 && vectors_left >= 4) {
        return vectors_left >= ROW_VECTORS ? ROW_VECTORS : 4;
    }
    return tile_vectors(vectors_left);
}

// Rows are shared evenly between tiles, so that none is left with too few to be efficient, unless
// only the tallest are.
ULNA_INLINE void run_panels(const ulna_gemm *gemm, const tile_table tiles) {
    const int64_t strips = ulna_divide_up(gemm->columns, LANES);
    const bool fills = FILLS_TILES || FEW_STORING_TILES;
    int planned_vectors = 0;
    int64_t count = 0;
    int64_t rows = 0;
    const bool is_streamed = gemm->rows == 1 && strips * gemm->strip_stride_bytes >= STREAMED_BYTES;
    for (int64_t strip = is_streamed ? run_streams(gemm) : 0; strip < strips;
         strip += planned_vectors) {
        const int vectors = panel_vectors(gemm->rows, strips - strip);
        if (vectors != planned_vectors) {
            planned_vectors = vectors;
            count = ulna_divide_up(gemm->rows, most_rows(vectors));
            rows = fills ? ulna_min(gemm->rows, most_rows(vectors))
                         : ulna_divide_up(gemm->rows, count);
        }
        const uint32_t panel_group_bytes = vectors * WEIGHT_GROUP_BYTES;
        tile_run run = {
            .end_row = (fills ? gemm->rows / rows : gemm->rows - count * (rows - 1)) * rows,
            .column = strip * LANES,
            .ahead = (uintptr_t)gemm->weights + (strip + vectors) * gemm->strip_stride_bytes,
            .ahead_bytes = panel_group_bytes / (uint32_t)ulna_min(count, 64),
        };
        if (gemm->ahead.bytes) {
            const int64_t share_bytes = gemm->ahead.bytes / strips;
            const int64_t k_groups = ulna_max(count * gemm->segments * gemm->k_groups, 1);
            run.ahead = gemm->ahead.start + strip * share_bytes;
            run.ahead_bytes =
                ulna_min(ulna_divide_up(vectors * share_bytes, k_groups), ULNA_LINE_BYTES);
        }
        tiles[vectors][rows](gemm, &run);
        if (run.row < gemm->rows) {
            run.end_row = gemm->rows;
            tiles[vectors][ulna_min(rows - 1, gemm->rows - run.row)](gemm, &run);
        }
    }
}

static void run_gemm(const ulna_gemm *gemm) {
    run_panels(gemm, TILES);
}

#endif
