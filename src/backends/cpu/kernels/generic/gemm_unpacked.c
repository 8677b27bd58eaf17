// A tile that would pass the last row or column moves back, and so needs no masks.
#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/store_tile.h"
#include "backends/cpu/kernels/unpacked_gemm.h"

enum {
    WIDE = USUAL_TILE_VECTORS,
    // So many sums hide the latency of a multiply-add, of which a cycle starts two. Eight would
    // if no load ever came late.
    SUMS_IN_FLIGHT = 10,
    TILE_START_CYCLES = 10
};

// A loop whose loads alone would fill its cycles cannot make up for one that misses the cache.
static const double LOAD_SLACK = 1.2;

typedef struct tile_position {
    int64_t rows[MAX_TILE_ROWS];
    const char *left[MAX_TILE_ROWS];
    char *targets[MAX_TILE_ROWS];
    float biases[MAX_TILE_ROWS];
    ptrdiff_t columns_bytes[MAX_TILE_VECTORS];
    const char *right;
    int64_t lanes;
} tile_position;

ULNA_INLINE void add_products(const ulna_unpacked_gemm *gemm, const tile_position *at, int rows,
                              int vectors, tile_sums out_sums) {
    vf32 sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    ULNA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        sums[i / vectors][i % vectors] = vf32_splat(at->biases[i / vectors]);
    }
    const ptrdiff_t stride_bytes = gemm->depth_stride_bytes;
    const ptrdiff_t *next = gemm->depth_offsets;
    const ptrdiff_t *end = next + gemm->depth;
    ptrdiff_t offset = 0;
    do {
        const char *right = at->right + *next;
        __asm__("" : "+r"(right));
        vf32 scalars[MAX_TILE_ROWS];
        vf32 loaded[MAX_TILE_VECTORS];
        // Registers hold the shorter side, while the longer passes by.
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const int r = rows < vectors ? i % rows : i / vectors;
            const int v = rows < vectors ? i / rows : i % vectors;
            if (r == 0) {
                loaded[v] = vf32_load_some(right + at->columns_bytes[v], at->lanes);
                vf32_keep(&loaded[v]);
            }
            if (v == 0) {
                scalars[r] = vf32_splat(*(const float *)(at->left[r] + offset));
            }
            sums[r][v] = vf32_fma(scalars[r], loaded[v], sums[r][v]);
        }
        advance(&offset, stride_bytes);
    } while (++next != end);
    ULNA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        vf32_keep(&sums[i / vectors][i % vectors]);
        out_sums[i / vectors][i % vectors] = (vi32)sums[i / vectors][i % vectors];
    }
}

ULNA_INLINE void store_sums(const ulna_store *store, const tile_position *at, int rows, int vectors,
                            tile_sums sums) {
    if (store->addend) {
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const char *addend = store->addend + at->rows[i / vectors] * store->addend_stride_bytes;
            vi32 *sum = &sums[i / vectors][i % vectors];
            *sum = (vi32)((vf32)*sum +
                          vf32_load_some(addend + at->columns_bytes[i % vectors], at->lanes));
        }
    }
    clamp_tile(store, sums, rows, vectors);
    ULNA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        vf32_store_some(at->targets[i / vectors] + at->columns_bytes[i % vectors],
                        (vf32)sums[i / vectors][i % vectors], at->lanes);
    }
}

ULNA_INLINE void run_line(const ulna_unpacked_gemm *gemm, tile_position *at, int64_t row, int rows,
                          int vectors) {
    for (int64_t column = 0; column < gemm->columns; column += vectors * LANES) {
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            at->columns_bytes[v] = 4 * ulna_min(column + v * LANES, gemm->columns - at->lanes);
        }
        if (rows > 3 && gemm->prefetches_results) {
            prefetch_tile(gemm->store.target, gemm->store.stride_bytes, rows, vectors, row + rows,
                          column);
        }
        tile_sums sums;
        add_products(gemm, at, rows, vectors, sums);
        store_sums(&gemm->store, at, rows, vectors, sums);
    }
}

// Tiles go along the rows, so that the target is written in a few long runs.
ULNA_INLINE void run_tiles(const ulna_unpacked_gemm *gemm, int rows, int vectors, int64_t lanes) {
    const float *bias = gemm->store.bias;
    tile_position at;
    at.lanes = lanes;
    for (int64_t row = 0; row < gemm->rows; row += rows) {
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            at.rows[r] = ulna_min(row + r, gemm->rows - 1);
            at.left[r] = gemm->left + gemm->row_offsets[at.rows[r]];
            at.targets[r] = gemm->store.target + at.rows[r] * gemm->store.stride_bytes;
            at.biases[r] = bias ? bias[at.rows[r]] : 0;
        }
        at.right = gemm->right;
        for (int64_t line = 0; line <= gemm->more_lines; line++) {
            run_line(gemm, &at, row, rows, vectors);
            at.right += gemm->right_line_bytes;
            ULNA_UNROLL
            for (int r = 0; r < rows; r++) {
                at.targets[r] += gemm->target_line_bytes;
            }
        }
    }
}

// By rows and vectors.
#define EACH_TILE(each)                                                                            \
    each(1, 8) each(1, 4) each(2, 4) each(3, 4) each(4, 2) each(6, WIDE) each(8, 1)

#define DEFINE_TILE(rows, vectors)                                                                 \
    static void tile_##rows##x##vectors(const ulna_unpacked_gemm *gemm) {                          \
        run_tiles(gemm, rows, vectors, LANES);                                                     \
    }
EACH_TILE(DEFINE_TILE)

static void partial_tile(const ulna_unpacked_gemm *gemm) {
    run_tiles(gemm, 4, 1, gemm->columns & (LANES - 1));
}

static double tile_cycles(int rows, int vectors, int64_t depth) {
    const int sums = rows * vectors;
    // A vector is more likely to span two cache lines the longer it is.
    const double loads = rows + (1 + (double)sizeof(vf32) / ULNA_LINE_BYTES) * vectors + 1;
    return (double)depth * fmax(fmax(sums, LOAD_SLACK * loads), SUMS_IN_FLIGHT) / 2 + sums +
           TILE_START_CYCLES;
}

static ulna_unpacked_kernel choose(int64_t rows, int64_t columns, int64_t depth) {
#define LIST_TILE(rows, vectors) {tile_##rows##x##vectors, rows, vectors},
    static const struct {
        void (*run)(const ulna_unpacked_gemm *gemm);
        int rows;
        int vectors;
    } TILES[] = {EACH_TILE(LIST_TILE)};
    if (columns < LANES) {
        return (ulna_unpacked_kernel){partial_tile,
                                      (double)ulna_divide_up(rows, 4) * tile_cycles(4, 2, depth)};
    }
    ulna_unpacked_kernel best = {.cycles = INFINITY};
    for (size_t i = 0; i < ULNA_COUNT_OF(TILES); i++) {
        const double cycles = (double)ulna_divide_up(rows, TILES[i].rows) *
                              (double)ulna_divide_up(columns, TILES[i].vectors * LANES) *
                              tile_cycles(TILES[i].rows, TILES[i].vectors, depth);
        if (cycles < best.cycles) {
            best = (ulna_unpacked_kernel){TILES[i].run, cycles};
        }
    }
    return best;
}

ULNA_FILL(gemm_unpacked) {
    kernels->choose_unpacked_gemm = choose;
}
