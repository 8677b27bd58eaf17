// Turns rows of plain sums into the less common types of result.
#include "backends/cpu/kernels/generic/store.h"

ULNA_INLINE vf32 clamp(const ulna_store *store, vf32 value) {
    return vf32_clamp(value, vf32_splat(store->min), vf32_splat(store->max));
}

ULNA_INLINE half_vi16 narrow(const ulna_finish *row, ulna_finish_kind kind, int64_t column) {
    const vi32 sums = vi32_load(row->sums + column * 4);
    if (kind == ULNA_FINISH_WORDS) {
        const vf32 steps = vf32_from_int(sums) * vf32_load(row->store.scales + column);
        return __builtin_convertvector(vi32_round(steps, vector_rounding_of(row->store.rounding)),
                                       half_vi16);
    }
    const vf32 value = clamp(&row->store, (vf32)sums);
    half_vi16 words;
    if (kind == ULNA_FINISH_HALVES) {
        vf32_store_half(&words, value);
        return words;
    }
    return __builtin_convertvector(round_to_bfloats(value), half_vi16);
}

ULNA_INLINE void finish_narrow(const ulna_finish *row, ulna_finish_kind kind) {
    for (int64_t column = 0; column < row->columns; column += LANES) {
        const half_vi16 words = narrow(row, kind, column);
        char *target = row->store.target + column * 2;
        if (row->columns - column >= LANES) {
            memcpy(target, &words, sizeof words);
        } else {
            memcpy(target, &words, (row->columns - column) * 2);
        }
    }
}

static void finish_halves(const ulna_finish *row) {
    finish_narrow(row, ULNA_FINISH_HALVES);
}

static void finish_bfloats(const ulna_finish *row) {
    finish_narrow(row, ULNA_FINISH_BFLOATS);
}

static void finish_words(const ulna_finish *row) {
    finish_narrow(row, ULNA_FINISH_WORDS);
}

static void finish_dynamic(const ulna_finish *original) {
    const ulna_finish row = *original;
    for (int64_t column = 0; column < row.columns; column += LANES) {
        const vu32 offset = (vu32)vi32_load(row.column_sums + column) * row.input_zero_point;
        const vi32 sums = (vi32)((vu32)vi32_load(row.sums + column * 4) - offset);
        const vf32 scales = row.input_scale * vf32_load(row.store.scales + column);
        const vf32 bias = vf32_load((const float *)row.store.bias + column);
        vf32_store_some(row.store.target + column * 4,
                        clamp(&row.store, vf32_from_int(sums) * scales + bias),
                        row.columns - column);
    }
}

ULNA_FILL(finish) {
    kernels->product.finish[ULNA_FINISH_HALVES] = finish_halves;
    kernels->product.finish[ULNA_FINISH_BFLOATS] = finish_bfloats;
    kernels->product.finish[ULNA_FINISH_WORDS] = finish_words;
    kernels->product.finish[ULNA_FINISH_DYNAMIC] = finish_dynamic;
}
