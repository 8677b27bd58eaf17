// A transpose that stores whole vectors, for instruction sets whose vectors are over 16 bytes.
#ifndef ULNA_KERNELS_GENERIC_TRANSPOSE_TILE_H
#define ULNA_KERNELS_GENERIC_TRANSPOSE_TILE_H

#include "backends/cpu/kernels/generic/lanes.h"

#ifdef ULNA_HAS_LOAD_APART
// Within each 16 bytes, these alternate the elements of the lower halves or of the upper.
#define ZIP_8(lane, upper) (((lane) & ~3) + 2 * (upper) + (lane) % 2 + (lane) / 2 % 2 * LANES)
#define ZIP_4(lane, upper) (((lane) & ~3) + 2 * (upper) + (lane) % 4 / 2 + (lane) % 2 * LANES)
#define PAIR(index, count) (index), (index) + (count)
#define ZIP_2(lane, upper) PAIR(((lane) & ~3) * 2 + 4 * (upper) + (lane) % 4, 2 * LANES)
#define FIRST_BYTE(lane, upper) (((lane) & ~3) * 4 + 8 * (upper) + (lane) % 4 * 2)
#define ZIP_1(lane, upper)                                                                         \
    PAIR(FIRST_BYTE(lane, upper), 4 * LANES), PAIR(FIRST_BYTE(lane, upper) + 1, 4 * LANES)
#define ZIP(type, pattern)                                                                         \
    (vi32)(upper ? __builtin_shufflevector((type)a, (type)b, ULNA_EACH_LANE(pattern, 1))           \
                 : __builtin_shufflevector((type)a, (type)b, ULNA_EACH_LANE(pattern, 0)))

ULNA_INLINE vi32 zip(vi32 a, vi32 b, int bytes, bool upper) {
    if (bytes >= 4) {
        return bytes == 8 ? ZIP(vi32, ZIP_8) : ZIP(vi32, ZIP_4);
    }
    return bytes == 2 ? ZIP(vi16, ZIP_2) : ZIP(vi8, ZIP_1);
}

// A vector of columns by 16 bytes of rows. Each 16 bytes of the vectors is a square of its own.
// The bits of `flip` are inverted on the way.
ULNA_INLINE void transpose_tile(int bytes, const char *source, ptrdiff_t source_stride_bytes,
                                int32_t flip, char *target, ptrdiff_t target_stride_bytes) {
    const int side = 16 / bytes;
    vi32 vectors[16];
    ULNA_UNROLL
    for (int i = 0; i < side; i++) {
        vectors[i] =
            vi32_load_apart(source + i * source_stride_bytes, side * source_stride_bytes) ^ flip;
    }
    ULNA_UNROLL
    for (int round = 0; round < __builtin_ctz(side); round++) {
        vi32 zipped[16];
        ULNA_UNROLL
        for (int i = 0; i < side; i++) {
            zipped[i] = zip(vectors[i / 2], vectors[i / 2 + side / 2], bytes, i % 2);
        }
        ULNA_UNROLL
        for (int i = 0; i < side; i++) {
            vectors[i] = zipped[i];
        }
    }
    ULNA_UNROLL
    for (int i = 0; i < side; i++) {
        vi32_store(target + i * target_stride_bytes, vectors[i]);
    }
}
#endif

#endif
