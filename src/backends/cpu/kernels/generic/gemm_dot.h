// A GEMM for few columns, whose vectors run along the depth: each result is one dot product. A
// kernel's file that has 4-byte k-groups of weights includes this after its constants, and gets
// DOT_KERNEL for a second descriptor, which uses the same `multiply_add`.
#ifndef ULNA_KERNELS_GENERIC_GEMM_DOT_H
#define ULNA_KERNELS_GENERIC_GEMM_DOT_H

#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/store_tile.h"

// NOLINTNEXTLINE(readability-redundant-declaration): not every kernel has gemm_k_group.h.
ULNA_INLINE vi32 multiply_add(vi32 sum, vi32 input, vi32 weights);

enum {
    DOT_SUMS = REGISTERS / 2,
    DOT_COLUMNS = 4,
    DOT_ROW_COLUMNS = 8,      // For a single row.
    DOT_BATCH = 32 * DOT_SUMS // Results are stored about this many at a time.
};

ULNA_INLINE void add_dots(const char *const *inputs, const char *weights, ptrdiff_t offset,
                          ptrdiff_t column_bytes, int64_t count, int rows, int columns,
                          vi32 sums[DOT_SUMS]) {
    vi32 loaded[DOT_ROW_COLUMNS];
    ULNA_UNROLL
    for (int c = 0; c < columns; c++) {
        loaded[c] = (vi32)vf32_load_some(weights + c * column_bytes, count);
    }
    ULNA_UNROLL
    for (int r = 0; r < rows; r++) {
        vf32 input = vf32_load_some(inputs[r] + offset, count);
        vf32_keep(&input);
        ULNA_UNROLL
        for (int c = 0; c < columns; c++) {
            sums[r * columns + c] = multiply_add(sums[r * columns + c], (vi32)input, loaded[c]);
        }
    }
}

// `sums` are those of `rows` rows, side by side. They are stored as one row if they are so in the
// target too.
ULNA_INLINE void store_dots_as(ulna_store store, ulna_store_kind kind, const int32_t *sums,
                               int64_t row, int64_t rows, int64_t column, int columns) {
    const int element_bytes = kind == ULNA_STORE_QUANTIZED ? 1 : 4;
    float scales[LANES + DOT_ROW_COLUMNS] = {0};
    for (int i = 0; is_scaled(kind, SUMS_ARE_FLOATS) && i < LANES + columns; i++) {
        scales[i] = store.scales[column + i % columns];
    }
    const bool is_dense = store.stride_bytes == columns * element_bytes &&
                          (!store.addend || store.addend_stride_bytes == columns * 4);
    const int64_t length = is_dense ? rows * columns : columns;
    const int turn = LANES % columns;
    for (int64_t r = row; r < row + (is_dense ? 1 : rows); r++, sums += columns) {
        for (int64_t c = 0, phase = 0; c < length; c += LANES) {
            store_result(&store, kind, SUMS_ARE_FLOATS, vi32_load(sums + c),
                         vf32_load(scales + phase), r, column + c, length - c);
            phase += phase + turn < columns ? turn : turn - columns;
        }
    }
}

static void store_dots(const ulna_store *store, const int32_t *sums, int64_t row, int64_t rows,
                       int64_t column, int columns) {
    if (SUMS_ARE_FLOATS && !IS_COMPACT && store->kind == ULNA_STORE_CLAMPED) {
        store_dots_as(*store, ULNA_STORE_CLAMPED, sums, row, rows, column, columns);
    } else {
        store_dots_as(*store, store->kind, sums, row, rows, column, columns);
    }
}

// A tile with too few rows repeats its last. Its results lie side by side, row after row.
ULNA_INLINE void run_dot_panel(const ulna_gemm *gemm, int64_t column, int rows, int columns) {
    int32_t biases[DOT_SUMS + LANES] = {0};
    for (int i = 0; gemm->store.bias && i < rows * columns; i++) {
        biases[i] = ((const int32_t *)gemm->store.bias)[column + i % columns];
    }
    int32_t results[DOT_BATCH + DOT_SUMS + LANES];
    int64_t stored_rows = 0;
    const ptrdiff_t column_bytes = gemm->strip_stride_bytes / LANES;
    const int64_t rest = gemm->k_groups % LANES;
    const ptrdiff_t whole_bytes = (gemm->k_groups - rest) * 4;
    for (int64_t row = 0; row < gemm->rows; row += rows) {
        const char *inputs[DOT_SUMS];
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            inputs[r] = gemm->input + gemm->row_offsets[ulna_min(row + r, gemm->rows - 1)];
        }
        vi32 sums[DOT_SUMS] = {{0}};
        const char *weights = gemm->weights + column * column_bytes;
        for (int64_t segment = 0; segment < gemm->segments; segment++) {
            const ptrdiff_t start = gemm->segment_offsets[segment];
            for (ptrdiff_t at = 0; at < whole_bytes; advance(&at, sizeof(vi32))) {
                add_dots(inputs, weights + at, start + at, column_bytes, LANES, rows, columns,
                         sums);
            }
            if (rest) {
                add_dots(inputs, weights + whole_bytes, start + whole_bytes, column_bytes, rest,
                         rows, columns, sums);
            }
            weights += gemm->k_groups * 4;
        }
        ULNA_UNROLL
        for (int i = 0; i < rows * columns; i += LANES) {
            vi32_store(results + (row - stored_rows) * columns + i,
                       add_as(SUMS_ARE_FLOATS, sum_each(SUMS_ARE_FLOATS, sums + i),
                              vi32_load(biases + i)));
        }
        const int64_t ready = ulna_min(row + rows, gemm->rows) - stored_rows;
        if (ready * columns >= DOT_BATCH || row + rows >= gemm->rows) {
            store_dots(&gemm->store, results, stored_rows, ready, column, columns);
            stored_rows += ready;
        }
    }
}

static void run_dots(const ulna_gemm *gemm) {
    int64_t column = 0;
    for (; gemm->rows == 1 && column + DOT_ROW_COLUMNS <= gemm->columns;
         column += DOT_ROW_COLUMNS) {
        run_dot_panel(gemm, column, 1, DOT_ROW_COLUMNS);
    }
    for (; column + DOT_COLUMNS <= gemm->columns; column += DOT_COLUMNS) {
        run_dot_panel(gemm, column, DOT_SUMS / DOT_COLUMNS, DOT_COLUMNS);
    }
    if (gemm->columns - column == 3) {
        run_dot_panel(gemm, column, DOT_SUMS / 3, 3);
    } else if (gemm->columns - column == 2) {
        run_dot_panel(gemm, column, DOT_SUMS / 2, 2);
    } else if (gemm->columns - column == 1) {
        run_dot_panel(gemm, column, DOT_SUMS, 1);
    }
}

#define DOT_KERNEL(input_type, weight_type, sum_type, elements)                                    \
    .layout = {LAYOUT_OF(input_type, weight_type, sum_type, elements), .strip_multiple = 1},       \
    .mr = DOT_SUMS, .nr = LANES, .runs_along_depth = true, .run = run_dots

#endif
