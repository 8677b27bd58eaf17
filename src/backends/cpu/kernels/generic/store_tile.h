// The end of every product kernel: a tile of sums, still in registers, goes to its ulna_store.
#ifndef ULNA_KERNELS_GENERIC_STORE_TILE_H
#define ULNA_KERNELS_GENERIC_STORE_TILE_H

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/generic/families.h"

enum {
    MAX_TILE_ROWS = 8,
    MAX_TILE_VECTORS = 8
};

// Sums are kept as vi32 whatever they are; `is_float` says that their bits are float32.
typedef vi32 tile_sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];

// Moves an offset on in a way that the compiler cannot see through. It would otherwise work out
// every unrolled position ahead of the loop, and keep them all on the stack.
ULNA_INLINE void advance(ptrdiff_t *offset, ptrdiff_t step) {
    *offset += step;
    __asm__("" : "+r"(*offset));
}

ULNA_INLINE bool is_quantized(ulna_store_kind kind) {
    return kind == ULNA_STORE_QUANTIZED || kind == ULNA_STORE_DEQUANTIZED;
}

ULNA_INLINE bool is_scaled(ulna_store_kind kind, bool is_float) {
    return is_float ? is_quantized(kind) : kind != ULNA_STORE_SUMS;
}

ULNA_INLINE vf32 load_scales(const ulna_store *store, ulna_store_kind kind, bool is_float,
                             int64_t column) {
    return is_scaled(kind, is_float) ? vf32_load(store->scales + column) : (vf32){0};
}

ULNA_INLINE vf32 scale_sum(bool is_float, vi32 sum, vf32 scales) {
    return (is_float ? (vf32)sum : vf32_from_int(sum)) * scales;
}

// Stores the first `count` lanes of a sum, as the results from `column` on.
ULNA_INLINE void store_result(const ulna_store *store, ulna_store_kind kind, bool is_float,
                              vi32 sum, vf32 scales, int64_t row, int64_t column, int64_t count) {
    char *target = store->target + row * store->stride_bytes;
    vf32 result = is_scaled(kind, is_float) ? scale_sum(is_float, sum, scales) : (vf32)sum;
    if (is_quantized(kind)) {
        const vector_rounding rounding = vector_rounding_of(store->rounding);
        if (kind == ULNA_STORE_QUANTIZED) {
            vi32_store_some_bytes(target + column, vi32_round(result, rounding), count);
            return;
        }
        result = vf32_round_and_scale(result, rounding, store->level);
    }
    if (kind != ULNA_STORE_SUMS) {
        if (store->addend) {
            result += vf32_load_some(store->addend + row * store->addend_stride_bytes + column * 4,
                                     count);
        }
        result = vf32_clamp(result, vf32_splat(store->min), vf32_splat(store->max));
    }
    vf32_store_some(target + column * 4, result, count);
}

ULNA_INLINE void store_vector(const ulna_store *store, ulna_store_kind kind, bool is_float,
                              vi32 sum, int64_t row, int64_t column, int64_t count) {
    store_result(store, kind, is_float, sum, load_scales(store, kind, is_float, column), row,
                 column, count);
}

// The lanes of a tile's vector number `v` that are stored, when the last has `last_lanes`.
ULNA_INLINE int64_t lanes_of(int v, int vectors, int64_t last_lanes) {
    return v == vectors - 1 ? last_lanes : LANES;
}

// Stores a tile that has been spilled to memory. Without masks, one whose last vector is not full
// goes this way, to keep the tiles small.
#define store_ragged FOR_BASE_ISA(ulna_store_ragged)
void store_ragged(const ulna_store *store, bool is_float, const vi32 *sums, int rows, int vectors,
                  int64_t row, int64_t column, int64_t columns);

ULNA_INLINE void spill_tile(const ulna_store *store, bool is_float, tile_sums sums, int rows,
                            int stored_rows, int vectors, int64_t row, int64_t column,
                            int64_t columns) {
    vi32 spilled[MAX_TILE_ROWS * MAX_TILE_VECTORS];
    ULNA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        spilled[i] = sums[i / vectors][i % vectors];
    }
    store_ragged(store, is_float, spilled, stored_rows, vectors, row, column, columns);
}

// A bound costs as much as a multiply-add, which shows in a shallow product, so an infinite one is
// left out.
ULNA_INLINE void clamp_tile(const ulna_store *store, tile_sums sums, int rows, int vectors) {
    if (store->min > -INFINITY) {
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            vi32 *sum = &sums[i / vectors][i % vectors];
            *sum = (vi32)vf32_at_least((vf32)*sum, vf32_splat(store->min));
        }
    }
    if (store->max < INFINITY) {
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            vi32 *sum = &sums[i / vectors][i % vectors];
            *sum = (vi32)vf32_at_most((vf32)*sum, vf32_splat(store->max));
        }
    }
}

ULNA_INLINE void add_and_clamp(const ulna_store *store, tile_sums sums, int rows, int vectors,
                               int64_t row, int64_t column, int64_t last_lanes) {
    if (store->addend) {
        ptrdiff_t at = row * store->addend_stride_bytes + column * 4;
        ULNA_UNROLL
        for (int r = 0; r < rows; r++, advance(&at, store->addend_stride_bytes)) {
            ULNA_UNROLL
            for (int v = 0; v < vectors; v++) {
                sums[r][v] =
                    (vi32)((vf32)sums[r][v] + vf32_load_some(store->addend + at + v * sizeof(vf32),
                                                             lanes_of(v, vectors, last_lanes)));
            }
        }
    }
    clamp_tile(store, sums, rows, vectors);
}

ULNA_INLINE void dequantize_tile(const ulna_store *store, tile_sums sums, int rows, int vectors,
                                 int64_t column) {
    ULNA_UNROLL
    for (int v = 0; v < vectors; v++) {
        const vf32 scales = vf32_load(store->scales + column + v * LANES);
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            sums[r][v] = (vi32)scale_sum(false, sums[r][v], scales);
        }
    }
    if (store->kind == ULNA_STORE_DEQUANTIZED) {
        const vector_rounding rounding = vector_rounding_of(store->rounding);
        ULNA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            vi32 *sum = &sums[i / vectors][i % vectors];
            *sum = (vi32)vf32_round_and_scale((vf32)*sum, rounding, store->level);
        }
    }
}

// Works on a copy of `original`, which the compiler then knows that no result overwrites.
ULNA_INLINE void store_rows(const ulna_store *original, tile_sums sums, int rows, int vectors,
                            int64_t row, int64_t column, int64_t last_lanes) {
    const ulna_store store = *original;
    ptrdiff_t at = row * store.stride_bytes + column * 4;
    ULNA_UNROLL
    for (int r = 0; r < rows; r++, advance(&at, store.stride_bytes)) {
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            vf32_store_some(store.target + at + v * sizeof(vi32), (vf32)sums[r][v],
                            lanes_of(v, vectors, last_lanes));
        }
    }
}

// Rounds four vectors at a time. Only with masks may the last of a row have fewer than LANES.
ULNA_INLINE void store_bytes(const ulna_store *original, bool is_float, tile_sums sums, int rows,
                             int vectors, int64_t row, int64_t column, int64_t last_lanes) {
    const ulna_store store = *original;
    const int width = MASKS && vectors == 3 ? 4 : vectors;
    // Neighbours in a row are stored together.
    const int together = width % 4 == 0 ? 4 : width % 2 == 0 ? 2 : 1;
    const int count = rows * width;
    vf32 scales[MAX_TILE_VECTORS];
    ULNA_UNROLL
    for (int v = 0; v < vectors; v++) {
        scales[v] = vf32_load(store.scales + column + v * LANES);
    }
    ptrdiff_t at = row * store.stride_bytes + column;
    ULNA_UNROLL
    for (int first = 0; first < count; first += 4) {
        vf32 scaled[4];
        ULNA_UNROLL
        for (int i = first; i < first + 4; i++) {
            const int used = i < count && i % width < vectors ? i : first;
            scaled[i - first] =
                scale_sum(is_float, sums[used / width][used % width], scales[used % width]);
        }
        const vi32 bytes = vi32_round_to_bytes(scaled, store.rounding);
        const int end = first + 4 < count ? first + 4 : count;
        ULNA_UNROLL
        for (int i = first; i < end; i += together) {
            const int v = i % width;
            const bool ends_row = v + together == width;
            vi32_store_quarters(store.target + at + v * LANES, bytes, i - first, together,
                                ends_row ? (vectors - 1 - v) * LANES + (int)last_lanes
                                         : together * LANES);
            if (ends_row) {
                advance(&at, store.stride_bytes);
            }
        }
    }
}

// What a tile has code for.
enum {
    STORES_FLOATS = 1,
    STORES_QUANTIZED = 2,
    STORES_SELDOM = 4
};

// `abilities` says which kinds of store, beyond plain sums, to make code for. With STORES_SELDOM
// there is none, and the tile goes through memory.
ULNA_INLINE void store_tile(const ulna_store *store, int abilities, bool is_float, tile_sums sums,
                            int rows, int vectors, int64_t row, int64_t column, int64_t columns) {
    const int64_t last =
        MASKS && columns < vectors * LANES ? columns - (vectors - 1) * LANES : LANES;
    if (abilities & STORES_SELDOM || (!MASKS && columns < vectors * LANES)) {
        spill_tile(store, is_float, sums, rows, rows, vectors, row, column, columns);
        return;
    }
    const bool to_bytes = abilities & STORES_QUANTIZED && store->kind == ULNA_STORE_QUANTIZED;
    if (abilities && store->kind != ULNA_STORE_SUMS && (is_float || !to_bytes)) {
        if (!is_float) {
            dequantize_tile(store, sums, rows, vectors, column);
        }
        add_and_clamp(store, sums, rows, vectors, row, column, last);
    }
    if (to_bytes) {
        store_bytes(store, is_float, sums, rows, vectors, row, column, last);
    } else {
        store_rows(store, sums, rows, vectors, row, column, last);
    }
}

ULNA_INLINE void prefetch_tile(const char *data, ptrdiff_t stride_bytes, int rows, int vectors,
                               int64_t row, int64_t column) {
    ptrdiff_t at = row * stride_bytes + column * 4;
    ULNA_UNROLL
    for (int r = 0; r < rows; r++, advance(&at, stride_bytes)) {
        ULNA_UNROLL
        for (int line = 0; line < vectors * LANES * 4; line += ULNA_LINE_BYTES) {
            ulna_prefetch((uintptr_t)data + at + line);
        }
    }
}

#endif
