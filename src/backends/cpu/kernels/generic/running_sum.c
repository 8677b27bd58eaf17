// Running sums, with the vectors across the columns. Floats are summed in float64.
#include "backends/cpu/kernels/generic/vector64.h"
#include "backends/cpu/kernels/reduction.h"

// Wide rows are taken a few at a time, so that memory is read nearly in order.
enum {
    BLOCK_ROWS = 8,
    NARROW_BLOCK_ROWS = 32,
    ALIASED_BYTES = 4096, // Rows that are a multiple of this apart compete for the cache's sets.
};

ULNA_INLINE int bytes_of(ulna_dtype dtype) {
    return dtype == ULNA_FLOAT32 || dtype == ULNA_INT32 ? 4 : 8;
}

// Adds a vector to `totals`, which are two vectors for float32, and returns them as it is stored.
ULNA_INLINE vi32 add_vector(ulna_dtype dtype, vi32 totals[2], vi32 values) {
    if (dtype == ULNA_FLOAT32) {
        totals[0] = (vi32)((vf64)totals[0] + vf64_from_floats((vf32)values, false));
        totals[1] = (vi32)((vf64)totals[1] + vf64_from_floats((vf32)values, true));
        return (vi32)vf32_from_doubles((vf64)totals[0], (vf64)totals[1]);
    }
    totals[0] = dtype == ULNA_FLOAT64 ? (vi32)((vf64)totals[0] + (vf64)values)
                : dtype == ULNA_INT64 ? (vi32)((vu64)totals[0] + (vu64)values)
                                      : vi32_add(totals[0], values);
    return totals[0];
}

ULNA_INLINE void sum_strip(ulna_dtype dtype, const char *source, char *target, int64_t rows,
                           ptrdiff_t stride_bytes, int bytes, vi32 kept[2]) {
    vi32 totals[2] = {kept[0], kept[1]};
    int64_t row = 0;
    // A whole vector of a short row reaches into later ones, which are written after it.
    const int64_t spared_rows = bytes == VECTOR_BYTES   ? 0
                                : stride_bytes == bytes ? VECTOR_BYTES / bytes
                                                        : rows;
    for (; row < rows - spared_rows; row++) {
        const ptrdiff_t offset = row * stride_bytes;
        if (dtype != ULNA_FLOAT32) {
            vi32_store(target + offset, add_vector(dtype, totals, vi32_load(source + offset)));
            continue;
        }
        ULNA_UNROLL
        for (int i = 0; i < 2; i++) {
            if (i == 1 && bytes <= VECTOR_BYTES / 2) {
                continue;
            }
            const ptrdiff_t at = offset + i * sizeof(half_vf32);
            totals[i] = (vi32)((vf64)totals[i] + vf64_load_floats(source + at));
            const half_vf32 floats = __builtin_convertvector((vf64)totals[i], half_vf32);
            memcpy(target + at, &floats, sizeof floats);
        }
    }
    for (; row < rows; row++) {
        const ptrdiff_t offset = row * stride_bytes;
        const vi32 values = vi32_load_first(source + offset, bytes);
        vi32_store_first(target + offset, add_vector(dtype, totals, values), bytes);
    }
    kept[0] = totals[0];
    kept[1] = totals[1];
}

#define SUM_COLUMN(type, total_type)                                                               \
    total_type total = 0;                                                                          \
    _Pragma("GCC unroll 4") for (int64_t row = 0; row < sums.rows; row++) {                        \
        type value;                                                                                \
        memcpy(&value, sums.source + row * sums.stride_bytes, sizeof value);                       \
        total += value;                                                                            \
        value = (type)total;                                                                       \
        memcpy(sums.target + row * sums.stride_bytes, &value, sizeof value);                       \
    }

ULNA_INLINE void sum_columns(ulna_dtype dtype, ulna_running_sums sums) {
    if (sums.columns == 1 && dtype == ULNA_FLOAT32) {
        SUM_COLUMN(float, double)
    } else if (sums.columns == 1 && dtype == ULNA_FLOAT64) {
        SUM_COLUMN(double, double)
    } else if (sums.columns == 1 && dtype == ULNA_INT32) {
        SUM_COLUMN(uint32_t, uint32_t)
    } else if (sums.columns == 1) {
        SUM_COLUMN(uint64_t, uint64_t)
    } else {
        vi32 totals[ULNA_RUNNING_SUM_COLUMNS / LANES_64][2];
        const int64_t row_bytes = sums.columns * bytes_of(dtype);
        const int64_t block = row_bytes <= VECTOR_BYTES                ? sums.rows
                              : row_bytes <= 4 * VECTOR_BYTES          ? NARROW_BLOCK_ROWS
                              : sums.stride_bytes % ALIASED_BYTES == 0 ? BLOCK_ROWS / 4
                                                                       : BLOCK_ROWS;
        memset(totals, 0, ulna_divide_up(row_bytes, VECTOR_BYTES) * sizeof totals[0]);
        for (int64_t row = 0; row < sums.rows; row += block) {
            for (int64_t at = 0; at < row_bytes; at += VECTOR_BYTES) {
                // The last strip of a wide row overlaps the one before it.
                const ptrdiff_t offset =
                    row * sums.stride_bytes + ulna_clip(row_bytes - VECTOR_BYTES, 0, at);
                sum_strip(dtype, sums.source + offset, sums.target + offset,
                          ulna_min(block, sums.rows - row), sums.stride_bytes,
                          (int)ulna_min(VECTOR_BYTES, row_bytes), totals[at / VECTOR_BYTES]);
            }
        }
    }
}

ULNA_INLINE void sum_planes(ulna_dtype dtype, ulna_running_sums sums) {
    for (; sums.planes > 0; sums.planes--) {
        sum_columns(dtype, sums);
        sums.source += sums.plane_bytes;
        sums.target += sums.plane_bytes;
    }
}

static void running_sums(const ulna_running_sums *sums) {
    if (sums->dtype == ULNA_FLOAT32) {
        sum_planes(ULNA_FLOAT32, *sums);
    } else if (sums->dtype == ULNA_FLOAT64) {
        sum_planes(ULNA_FLOAT64, *sums);
    } else if (ulna_dtype_bits(sums->dtype) == 32) {
        sum_planes(ULNA_INT32, *sums);
    } else {
        sum_planes(ULNA_INT64, *sums);
    }
}

ULNA_FILL(running_sum) {
    kernels->running_sums = running_sums;
}
