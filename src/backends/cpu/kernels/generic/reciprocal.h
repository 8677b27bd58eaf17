// Quantizes to bytes without the divider, which is several times slower than the multiplier.
#ifndef ULNA_KERNELS_GENERIC_RECIPROCAL_H
#define ULNA_KERNELS_GENERIC_RECIPROCAL_H

#include "backends/cpu/kernels/generic/lanes.h"

// A reciprocal in two parts gives a quotient within 2^-46 of the true one, before it is rounded to
// float32. The two could give different bytes only on either side of a point that is half an ulp
// from k + 0.5. No quotient comes that near, unless the scale's low 16 bits are almost 0 or 2^16.
ULNA_INLINE bool has_exact_reciprocal(float scale) {
#ifdef FMA_ROUNDS_TWICE
    (void)scale;
    return false;
#else
    uint32_t bits;
    memcpy(&bits, &scale, sizeof bits);
    const int low = (int16_t)bits;
    return scale > 0x1p-60F && scale < 0x1p60F && (low == 0 || low >= 32 || low <= -32);
#endif
}

typedef struct reciprocal {
    float high; // Both parts are positive, so that an overflow in either keeps its sign.
    float low;
    float largest; // Holds back what would overflow an integer, and so is the upper clamp too.
    ulna_rounding rounding;
} reciprocal;

ULNA_INLINE vi32 quantize_block(reciprocal by, const char *source) {
    vf32 units[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        const vf32 x = vf32_min(vf32_splat(by.largest), vf32_load(source + i * sizeof(vf32)));
        units[i] = vf32_fma(x, vf32_splat(by.high), x * by.low);
    }
    return vi32_round_to_bytes(units, by.rounding);
}

// Returns how many elements it did.
ULNA_INLINE int64_t quantize_whole_bytes(float scale, ulna_rounding rounding, const char *source,
                                         int64_t columns, char *target) {
    enum {
        BLOCK = 4 * LANES
    };
    if (columns < BLOCK || !has_exact_reciprocal(scale)) {
        return 0;
    }
    const double inverse = 1.0 / scale;
    const float high = (float)((1 - 0x1p-24) * inverse);
    const reciprocal by = {high,
                           (float)(inverse - high),
                           scale * (float)(rounding.max - rounding.zero_point),
                           {rounding.zero_point, rounding.min, rounding.min + UINT8_MAX}};
    // Two halves side by side keep more cache misses in flight. They share an odd middle block.
    // In place, the second half would overwrite the first, so neighbouring blocks are taken.
    const bool is_in_place = target == source;
    const int64_t turn = is_in_place ? 2 * BLOCK : BLOCK;
    const int64_t whole = columns & -turn;
    const int64_t gap = is_in_place ? BLOCK : columns / BLOCK / 2 * BLOCK;
    for (int64_t column = 0; gap + column < whole; column += turn) {
        const vi32 first = quantize_block(by, source + column * 4);
        const vi32 second = quantize_block(by, source + (gap + column) * 4);
        vi32_store(target + column, first);
        vi32_store(target + gap + column, second);
    }
    return whole;
}

#endif
