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

// Returns how many elements it did.
ULNA_INLINE int64_t quantize_whole_bytes(float scale, ulna_rounding rounding, const char *source,
                                         int64_t columns, char *target) {
    if (columns < 4 * LANES || !has_exact_reciprocal(scale)) {
        return 0;
    }
    // Both parts are positive, so that an overflow in either keeps its sign.
    const double reciprocal = 1.0 / scale;
    const float high = (float)((1 - 0x1p-24) * reciprocal);
    const float low = (float)(reciprocal - high);
    const vf32 largest = vf32_splat(scale * 0x1p20F);
    int64_t column = 0;
    for (; column + 4 * LANES <= columns; column += 4 * LANES) {
        vf32 units[4];
        ULNA_UNROLL
        for (int i = 0; i < 4; i++) {
            const vf32 x = vf32_min(largest, vf32_load(source + (column + i * LANES) * 4));
            units[i] = vf32_fma(x, vf32_splat(high), x * low);
        }
        vi32_store(target + column, vi32_round_to_bytes(units, rounding));
    }
    return column;
}

#endif
