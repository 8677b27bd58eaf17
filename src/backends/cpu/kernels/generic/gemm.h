// The register-tiled GEMM, written once for every kind of operand. A file that includes this makes
// a kernel with DEFINE_GEMM.
#ifndef ULNA_KERNELS_GENERIC_GEMM_H
#define ULNA_KERNELS_GENERIC_GEMM_H

#include "backends/cpu/kernels/generic/store.h"
#include "base/arithmetic.h"

// The usual tile. Others take the columns that are left over, and a single row takes a wide one so
// as to have enough sums in flight.
enum {
    TILE_ROWS = 6,
    TILE_VECTORS = REGISTERS / 8,
    ROW_VECTORS = 8,
    CACHE_LINE_BYTES = 64
};

ULNA_INLINE bool has_words(ulna_gemm_kind kind) {
    return kind == ULNA_GEMM_WORDS || kind == ULNA_GEMM_WIDE_WORDS;
}

ULNA_INLINE ptrdiff_t weight_step_bytes(ulna_gemm_kind kind) {
    return kind == ULNA_GEMM_WORDS ? LANES * 2 : LANES * 4;
}

ULNA_INLINE vi32 load_weights(ulna_gemm_kind kind, const char *weights) {
    return kind == ULNA_GEMM_WORDS ? (vi32)vi16_load_i8(weights) : vi32_load(weights);
}

ULNA_INLINE vi32 load_input(const char *input) {
    float bits;
    memcpy(&bits, input, sizeof bits);
    return (vi32)vf32_splat(bits);
}

ULNA_INLINE vi32 multiply_add(ulna_gemm_kind kind, vi32 sum, vi32 input, vi32 weights) {
#ifdef GEMM_HAS_BYTES
    if (kind == ULNA_GEMM_BYTES) {
        return vi32_dot_bytes(sum, input, weights);
    }
#endif
#ifdef GEMM_HAS_BFLOATS
    if (kind == ULNA_GEMM_NARROW) {
        return vi32_dot_bfloats(sum, input, weights);
    }
#endif
    return kind == ULNA_GEMM_FLOAT ? (vi32)vf32_fma((vf32)input, (vf32)weights, (vf32)sum)
                                   : vi32_dot_words(sum, (vi16)input, (vi16)weights);
}

ULNA_INLINE void start_sums(const ulna_gemm *gemm, ulna_gemm_kind kind, int rows, int vectors,
                            int64_t row, int64_t column, tile_sums out_sums) {
    const int32_t *bias = gemm->store.bias;
    ULNA_UNROLL
    for (int v = 0; v < vectors; v++) {
        const vi32 start = bias ? vi32_load(bias + column + v * LANES) : (vi32){0};
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            out_sums[r][v] = start;
        }
    }
    if (gemm->accumulates) {
        const char *earlier = gemm->store.target + row * gemm->store.stride_bytes + column * 4;
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            out_sums[i / vectors][i % vectors] = vi32_load(
                earlier + i / vectors * gemm->store.stride_bytes + i % vectors * sizeof(vi32));
        }
    }
    if (kind == ULNA_GEMM_BYTES && gemm->row_sums) {
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const vi32 factors = vi32_load(gemm->row_sum_factors + column + i % vectors * LANES);
            vi32 *sum = &out_sums[i / vectors][i % vectors];
            *sum =
                vi32_add(*sum, (vi32)((vu32)factors * (uint32_t)gemm->row_sums[row + i / vectors]));
        }
    }
}

ULNA_INLINE void add_step(ulna_gemm_kind kind, int rows, int vectors, const char *const *inputs,
                          ptrdiff_t offset, const char *weights, ptrdiff_t strip_stride_bytes,
                          tile_sums sums) {
    vi32 loaded[MAX_TILE_VECTORS];
    ULNA_UNROLL
    for (int v = 0; v < vectors; v++) {
        loaded[v] = load_weights(kind, weights + v * strip_stride_bytes);
    }
    ULNA_UNROLL
    for (int r = 0; r < rows; r++) {
        const vi32 input = load_input(inputs[r] + offset);
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[r][v] = multiply_add(kind, sums[r][v], input, loaded[v]);
        }
    }
}

#ifdef ULNA_HAS_GEMM_LOOP
#include "gemm_loop.h"
#else
enum {
    WIDEST_VECTORS = TILE_VECTORS + 1
};

ULNA_INLINE void add_segments(const ulna_gemm *gemm, ulna_gemm_kind kind, int rows, int vectors,
                              const char *const *inputs, const char *weights,
                              ptrdiff_t strip_stride_bytes, uintptr_t *fetch, ptrdiff_t fetch_bytes,
                              tile_sums sums) {
    const int64_t segments = gemm->steps ? gemm->segments : 0;
    for (int64_t segment = 0; segment < segments; segment++) {
        ptrdiff_t offset = gemm->segment_offsets[segment];
        const ptrdiff_t end = offset + (ptrdiff_t)gemm->steps * 4;
        do {
            if (rows > 1) {
                ulna_fetch(*fetch);
                *fetch += fetch_bytes;
            }
            add_step(kind, rows, vectors, inputs, offset, weights, strip_stride_bytes, sums);
            weights += weight_step_bytes(kind);
            offset += 4;
        } while (offset != end);
    }
}

// Registers hold the sums, a step of weights, the input and, without a fused multiply-add, a
// product.
ULNA_INLINE int rows_that_fit(ulna_gemm_kind kind, int vectors) {
    return (REGISTERS - vectors - (has_words(kind) ? 2 : 1)) / vectors;
}

// A panel of one vector is slow, so the panel before it takes it in or shares with it.
ULNA_INLINE int tile_vectors(ulna_gemm_kind kind, int64_t vectors_left) {
    (void)kind;
    return vectors_left == TILE_VECTORS + 1 ? 3 : (int)ulna_min(vectors_left, TILE_VECTORS);
}

ULNA_INLINE bool works_in_pairs(ulna_gemm_kind kind) {
    (void)kind;
    return false;
}

ULNA_INLINE float step_cycles(ulna_gemm_kind kind) {
    (void)kind;
    return 0.5F;
}
#endif

#ifndef EACH_WIDE_TILE
#define EACH_WIDE_TILE(each, name, kind)
#endif

ULNA_INLINE int most_rows(ulna_gemm_kind kind, int vectors) {
    const int rows = rows_that_fit(kind, vectors);
    return vectors == ROW_VECTORS ? 1 : rows < TILE_ROWS ? rows : TILE_ROWS;
}

// A run of tiles down one panel of columns. While they work, they fetch the next panel's weights
// from memory, `fetch_bytes` further on at each step.
typedef struct tile_run {
    int64_t row;
    int64_t end_row;
    int64_t column;
    uintptr_t fetch;
    ptrdiff_t fetch_bytes;
} tile_run;

ULNA_INLINE void fetch_tile(const char *data, ptrdiff_t stride_bytes, int rows, int vectors,
                            int64_t row, int64_t column) {
    ptrdiff_t at = row * stride_bytes + column * 4;
    ULNA_UNROLL
    for (int r = 0; r < rows; r++, advance(&at, stride_bytes)) {
        ULNA_UNROLL
        for (int line = 0; line < vectors * LANES * 4; line += CACHE_LINE_BYTES) {
            ulna_fetch((uintptr_t)data + at + line);
        }
    }
}

// A tile takes a line or so from each of its rows, which is no pattern that a processor foresees.
ULNA_INLINE void fetch_results(const ulna_store *store, int rows, int vectors, int64_t row,
                               int64_t column) {
    fetch_tile(store->target, store->stride_bytes, rows, vectors, row, column);
    if (store->addend && store->addend != store->target) {
        fetch_tile(store->addend, store->addend_stride_bytes, rows, vectors, row, column);
    }
}

ULNA_INLINE void run_tiles(const ulna_gemm *gemm, tile_run *run, ulna_gemm_kind kind, int rows,
                           int vectors) {
    const int64_t column = run->column;
    const ptrdiff_t strip_stride_bytes = gemm->strip_stride_bytes;
    const ptrdiff_t fetch_bytes = run->fetch_bytes;
    uintptr_t fetch = run->fetch;
    for (int64_t row = run->row; row < run->end_row; row += rows) {
        if (ulna_gemm_is_float(kind) && rows > 3 && gemm->fetches_results) {
            fetch_results(&gemm->store, rows, vectors, row + rows, column);
        }
        tile_sums sums;
        start_sums(gemm, kind, rows, vectors, row, column, sums);
        const char *inputs[MAX_TILE_ROWS];
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            inputs[r] = gemm->input + gemm->row_offsets[row + r];
        }
        const char *weights = gemm->weights + (size_t)column / LANES * strip_stride_bytes;
        add_segments(gemm, kind, rows, vectors, inputs, weights, strip_stride_bytes, &fetch,
                     fetch_bytes, sums);
        const bool is_float = ulna_gemm_is_float(kind);
        // Rows are shared evenly, so a tile this short is one of a very few.
        const bool is_rare = rows > 1 && rows < 4 && rows + 1 < most_rows(kind, vectors);
        const int abilities = is_rare ? STORES_SELDOM : is_float ? STORES_FLOATS : STORES_QUANTIZED;
        store_tile(&gemm->store, abilities, is_float, sums, rows, vectors, row, column,
                   gemm->columns - column);
    }
    run->fetch = fetch;
    run->row = run->end_row;
}

typedef void tile_function(const ulna_gemm *gemm, tile_run *run);
typedef tile_function *const tile_table[ROW_VECTORS + 1][TILE_ROWS + 1];

ULNA_INLINE int panel_vectors(ulna_gemm_kind kind, int64_t rows, int64_t vectors_left) {
    if (rows == 1 && vectors_left >= 4) {
        return vectors_left >= ROW_VECTORS ? ROW_VECTORS : 4;
    }
    return tile_vectors(kind, vectors_left);
}

// Rows are shared evenly between tiles, so that none is left with too few to be efficient. Tiles
// that work in pairs of rows are filled instead, so that only the last can have an odd one.
ULNA_INLINE void run_gemm(const ulna_gemm *gemm, ulna_gemm_kind kind, tile_table tiles) {
    const int64_t strips = ulna_divide_up(gemm->columns, LANES);
    int planned_vectors = 0;
    int64_t count = 0;
    int64_t rows = 0;
    for (int64_t strip = 0; strip < strips; strip += planned_vectors) {
        const int vectors = panel_vectors(kind, gemm->rows, strips - strip);
        if (vectors != planned_vectors) {
            planned_vectors = vectors;
            count = ulna_divide_up(gemm->rows, most_rows(kind, vectors));
            rows = works_in_pairs(kind) ? ulna_min(gemm->rows, most_rows(kind, vectors))
                                        : ulna_divide_up(gemm->rows, count);
        }
        const uint32_t panel_step_bytes = vectors * weight_step_bytes(kind);
        tile_run run = {
            .end_row =
                (works_in_pairs(kind) ? gemm->rows / rows : gemm->rows - count * (rows - 1)) * rows,
            .column = strip * LANES,
            .fetch = (uintptr_t)gemm->weights + (strip + vectors) * gemm->strip_stride_bytes,
            .fetch_bytes = panel_step_bytes / (uint32_t)ulna_min(count, 64),
        };
        if (gemm->ahead.bytes) {
            const int64_t share_bytes = gemm->ahead.bytes / strips;
            const int64_t steps = ulna_max(count * gemm->segments * gemm->steps, 1);
            run.fetch = gemm->ahead.start + strip * share_bytes;
            run.fetch_bytes =
                ulna_min(ulna_divide_up(vectors * share_bytes, steps), CACHE_LINE_BYTES);
        }
        tiles[vectors][rows](gemm, &run);
        if (run.row < gemm->rows) {
            run.end_row = gemm->rows;
            tiles[vectors][ulna_min(rows - 1, gemm->rows - run.row)](gemm, &run);
        }
    }
}

// clang-format off
#define EACH_TILE(each, name, kind) \
    each(name, kind, 1, 1) each(name, kind, 2, 1) each(name, kind, 3, 1) \
    each(name, kind, 4, 1) each(name, kind, 5, 1) each(name, kind, 6, 1) \
    each(name, kind, 1, 2) each(name, kind, 2, 2) each(name, kind, 3, 2) \
    each(name, kind, 4, 2) each(name, kind, 5, 2) each(name, kind, 6, 2) \
    each(name, kind, 1, 3) each(name, kind, 2, 3) each(name, kind, 3, 3) \
    each(name, kind, 4, 3) each(name, kind, 5, 3) each(name, kind, 6, 3) \
    each(name, kind, 1, 4) each(name, kind, 2, 4) each(name, kind, 3, 4) \
    each(name, kind, 4, 4) each(name, kind, 5, 4) each(name, kind, 6, 4) \
    each(name, kind, 1, 8) EACH_WIDE_TILE(each, name, kind)
// clang-format on

// A tile that this instruction set never uses is left empty.
#define DEFINE_TILE(name, kind, rows, vectors)                                                     \
    static void name##_##rows##x##vectors(const ulna_gemm *gemm, tile_run *run) {                  \
        if (rows <= most_rows(kind, vectors) && (rows == 1 || vectors <= WIDEST_VECTORS)) {        \
            run_tiles(gemm, run, kind, rows, vectors);                                             \
        }                                                                                          \
    }
#define LIST_TILE(name, kind, rows, vectors) [vectors][rows] = name##_##rows##x##vectors,

#define DEFINE_GEMM(name, kind)                                                                    \
    EACH_TILE(DEFINE_TILE, name, kind)                                                             \
    static void name(const ulna_gemm *gemm) {                                                      \
        static tile_table tiles = {EACH_TILE(LIST_TILE, name, kind)};                              \
        run_gemm(gemm, kind, tiles);                                                               \
    }

ULNA_INLINE void fill_gemm(ulna_kernels *kernels, ulna_gemm_kind kind, ulna_gemm_kernel *kernel) {
    kernels->product.gemm[kind] = kernel;
    kernels->product.step_cycles[kind] = step_cycles(kind);
}

#endif
