// Turns sums that are in memory into results: spilled tiles, and rows of the less common types.
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/store_tile.h"
#include "backends/cpu/kernels/store.h"

typedef double lane_doubles __attribute__((vector_size(LANES * sizeof(double))));

ULNA_INLINE void store_spilled(const ulna_store *original, ulna_store_kind kind, bool is_float,
                               const vi32 *sums, int rows, int vectors, int64_t row, int64_t column,
                               int64_t columns) {
    const ulna_store store = *original;
    const int64_t whole = columns < vectors * LANES ? columns / LANES : vectors;
    for (int r = 0; r < rows; r++) {
        for (int v = 0; v < whole; v++) {
            store_vector(&store, kind, is_float, sums[r * vectors + v], row + r, column + v * LANES,
                         LANES);
        }
    }
    for (int r = 0; r < rows && whole < vectors; r++) {
        store_vector(&store, kind, is_float, sums[r * vectors + whole], row + r,
                     column + whole * LANES, columns & (LANES - 1));
    }
}

void store_ragged(const ulna_store *store, bool is_float, const vi32 *sums, int rows, int vectors,
                  int64_t row, int64_t column, int64_t columns) {
    if (store->kind == ULNA_STORE_CLAMPED && is_float) {
        store_spilled(store, ULNA_STORE_CLAMPED, true, sums, rows, vectors, row, column, columns);
    } else if (store->kind == ULNA_STORE_QUANTIZED && !is_float) {
        store_spilled(store, ULNA_STORE_QUANTIZED, false, sums, rows, vectors, row, column,
                      columns);
    } else {
        store_spilled(store, store->kind, is_float, sums, rows, vectors, row, column, columns);
    }
}

ULNA_INLINE vf32 clamp(const ulna_store *store, vf32 value) {
    return vf32_clamp(value, vf32_splat(store->min), vf32_splat(store->max));
}

ULNA_INLINE vf32 scale(const ulna_finish *row, vi32 sums, int64_t column) {
    return scale_sum(row->has_float_sums, sums, vf32_load(row->store.scales + column));
}

ULNA_INLINE vf32 dequantize(const ulna_finish *row, vi32 sums, int64_t column) {
    const vu32 offset = (vu32)vi32_load(row->column_sums + column) * row->input_zero_point;
    const vf32 exact =
        row->has_float_sums ? (vf32)sums : vf32_from_int((vi32)((vu32)sums - offset));
    return exact * (row->input_scale * vf32_load(row->store.scales + column)) +
           vf32_load((const float *)row->store.bias + column);
}

ULNA_INLINE void finish_vector(const ulna_finish *row, ulna_dtype dtype, int64_t column,
                               int64_t count) {
    vi32 value = vi32_load(row->sums + column * 4);
    if (dtype == ULNA_INT8 || dtype == ULNA_INT16) {
        value = vi32_round(scale(row, value, column), vector_rounding_of(row->store.rounding));
    } else if (dtype == ULNA_FLOAT32) {
        value = (vi32)clamp(&row->store, row->column_sums ? dequantize(row, value, column)
                                                          : scale(row, value, column));
    } else {
        value = (vi32)clamp(&row->store, (vf32)value);
    }
    store_lanes(dtype, row->store.target + column * lane_bytes(dtype), value, count);
}

#define DEFINE_FINISH(name, dtype)                                                                 \
    static void name(const ulna_finish *original) {                                                \
        ulna_finish row = *original;                                                               \
        for (; row.rows > 0; row.rows--) {                                                         \
            EACH_VECTOR(row.columns, finish_vector, &row, dtype);                                  \
            row.sums += row.sums_stride_bytes;                                                     \
            row.store.target += row.store.stride_bytes;                                            \
        }                                                                                          \
    }
DEFINE_FINISH(to_float32, ULNA_FLOAT32)
DEFINE_FINISH(to_float16, ULNA_FLOAT16)
DEFINE_FINISH(to_bfloat16, ULNA_BFLOAT16)
DEFINE_FINISH(to_8_bits, ULNA_INT8)
DEFINE_FINISH(to_16_bits, ULNA_INT16)

static void accumulate(char *sums, const double *earlier, int64_t count, double *out_totals) {
    for (int64_t i = 0; i < count; i += LANES, sums += sizeof(vi32)) {
        lane_doubles totals;
        memcpy(&totals, earlier + i, sizeof totals);
        totals += __builtin_convertvector(vi32_load(sums), lane_doubles);
        memcpy(out_totals + i, &totals, sizeof totals);
        vf32_store(sums, __builtin_convertvector(totals, vf32));
    }
}

static const ulna_finish_kernels KERNELS = {
    .to = {[ULNA_FLOAT32] = to_float32,
           [ULNA_FLOAT16] = to_float16,
           [ULNA_BFLOAT16] = to_bfloat16,
           [ULNA_INT8] = to_8_bits,
           [ULNA_UINT8] = to_8_bits,
           [ULNA_INT16] = to_16_bits,
           [ULNA_UINT16] = to_16_bits},
    .accumulate = accumulate,
};

ULNA_FILL(finish) {
    kernels->finish = &KERNELS;
}
