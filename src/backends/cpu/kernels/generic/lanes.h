// Moves elements of any type up to 32 bits to and from the lanes of a vector, and loops over rows.
#ifndef ULNA_KERNELS_GENERIC_LANES_H
#define ULNA_KERNELS_GENERIC_LANES_H

#include "backends/cpu/kernels/generic/families.h"
#include "base/arithmetic.h"

enum {
    VECTOR_BYTES = LANES * 4
};

typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));

// Copies of an element of 1, 2, 4 or 8 bytes.
ULNA_INLINE vi32 vi32_repeat(const void *element, int bytes) {
    uint64_t pattern = *(const uint8_t *)element * UINT64_C(0x0101010101010101);
    if (bytes == 2) {
        pattern = *(uint16_t *)memcpy(&(uint16_t){0}, element, 2) * UINT64_C(0x0001000100010001);
    } else if (bytes == 4) {
        pattern = *(uint32_t *)memcpy(&(uint32_t){0}, element, 4) * UINT64_C(0x0000000100000001);
    } else if (bytes == 8) {
        memcpy(&pattern, element, sizeof pattern);
    }
    return (vi32)(pattern + (vu64){0});
}

// Calls `body(..., column, count)` for each vector of a row. The count is the constant LANES but at
// a ragged end.
#define EACH_VECTOR(columns, body, ...)                                                            \
    do {                                                                                           \
        int64_t column_ = 0;                                                                       \
        for (; column_ + LANES <= (columns); column_ += LANES) {                                   \
            body(__VA_ARGS__, column_, LANES);                                                     \
        }                                                                                          \
        if (column_ < (columns)) {                                                                 \
            body(__VA_ARGS__, column_, ((columns)-column_) & (LANES - 1));                         \
        }                                                                                          \
    } while (0)

// The elements of a vector of LANES, for one of a wider type. GCC 12 makes one instruction of this,
// and four of __builtin_convertvector.
#define ELEMENT_OF(lane, vector) (vector)[lane]
#define ELEMENTS_OF(vector) ULNA_EACH_LANE(ELEMENT_OF, vector)

#define LANE_NUMBER(lane, unused) (lane)
#define LANE_NUMBERS ((vi32){ULNA_EACH_LANE(LANE_NUMBER, 0)})

// Leaves in every lane of `vector` the result of `combine(a, b)` over all of them.
#define LANE_PARTNER(lane, distance) ((lane) ^ ((distance) % LANES))
#define COMBINE_AT(vector, combine, distance)                                                      \
    if ((distance) < LANES) {                                                                      \
        (vector) = combine(vector, __builtin_shufflevector(                                        \
                                       vector, vector, ULNA_EACH_LANE(LANE_PARTNER, distance)));   \
    }
#define COMBINE_LANES(vector, combine)                                                             \
    COMBINE_AT(vector, combine, 8)                                                                 \
    COMBINE_AT(vector, combine, 4) COMBINE_AT(vector, combine, 2) COMBINE_AT(vector, combine, 1)

ULNA_INLINE vf32 vf32_add(vf32 a, vf32 b) {
    return a + b;
}

ULNA_INLINE float vf32_sum_lanes(vf32 vector) {
    COMBINE_LANES(vector, vf32_add)
    return vector[0];
}

// The lanes at even places of two vectors laid end to end, or those at odd places.
#define EVERY_OTHER_LANE(lane, first) (2 * (lane) + (first))
#define EVERY_OTHER(a, b, first)                                                                   \
    __builtin_shufflevector(a, b, ULNA_EACH_LANE(EVERY_OTHER_LANE, first))

// Adds lanes that hold float32, or else int32, which wrap.
ULNA_INLINE vi32 add_as(bool is_float, vi32 a, vi32 b) {
    return is_float ? (vi32)((vf32)a + (vf32)b) : vi32_add(a, b);
}

// Lane i is the sum of the lanes of vector i, of LANES vectors, which are overwritten.
ULNA_INLINE vi32 sum_each(bool is_float, vi32 *vectors) {
    ULNA_UNROLL
    for (int i = 0; i < LANES - 1; i++) {
        const vi32 a = vectors[2 * i % LANES];
        const vi32 b = vectors[(2 * i + 1) % LANES];
        vectors[i] = add_as(is_float, EVERY_OTHER(a, b, 0), EVERY_OTHER(a, b, 1));
    }
    return vectors[LANES - 2];
}

ULNA_INLINE vf32 vf32_sum_each(const vf32 *vectors) {
    vi32 lanes[LANES];
    ULNA_UNROLL
    for (int i = 0; i < LANES; i++) {
        lanes[i] = (vi32)vectors[i];
    }
    return (vf32)sum_each(true, lanes);
}

ULNA_INLINE int lane_bytes(ulna_dtype dtype) {
    if (dtype == ULNA_INT8 || dtype == ULNA_UINT8 || dtype == ULNA_BOOL) {
        return 1;
    }
    return dtype == ULNA_FLOAT32 || dtype == ULNA_INT32 ? 4 : 2;
}

// Integers are extended to int32, and floats to float32. Lanes from `count` on are zero.
ULNA_INLINE vi32 load_lanes(ulna_dtype dtype, const void *source, int64_t count) {
    vi32 part;
    if (count < LANES) {
        part = vi32_load_first(source, (int)count * lane_bytes(dtype));
        source = &part;
        __asm__("" : "+r"(source) : "m"(part)); // Or GCC would extract each element.
    }
    if (lane_bytes(dtype) == 1) {
        return dtype == ULNA_INT8 ? vi32_load_i8(source) : vi32_load_u8(source);
    }
    if (lane_bytes(dtype) == 4) {
        return vi32_load(source);
    }
    if (dtype == ULNA_FLOAT16) {
        return (vi32)vf32_load_half(source);
    }
    half_vu16 shorts;
    memcpy(&shorts, source, sizeof shorts);
    if (dtype == ULNA_INT16) {
        return (vi32){ELEMENTS_OF((half_vi16)shorts)};
    }
    return (vi32)((vu32)(vi32){ELEMENTS_OF(shorts)} << (dtype == ULNA_BFLOAT16 ? 16 : 0));
}

// The inverse. Integers keep their low bits.
ULNA_INLINE void store_lanes(ulna_dtype dtype, void *target, vi32 lanes, int64_t count) {
    vi32 packed = lanes;
    if (lane_bytes(dtype) == 1) {
        packed = vi32_low_bytes(lanes);
    } else if (dtype == ULNA_FLOAT16) {
        vf32_store_half(&packed, (vf32)lanes);
    } else if (lane_bytes(dtype) == 2) {
        const vu32 bits = dtype == ULNA_BFLOAT16 ? round_to_bfloats((vf32)lanes) : (vu32)lanes;
        const half_vu16 shorts = __builtin_convertvector(bits, half_vu16);
        memcpy(&packed, &shorts, sizeof shorts);
    }
    if (count < LANES) {
        vi32_store_first(target, packed, (int)count * lane_bytes(dtype));
    } else {
        memcpy(target, &packed, LANES * lane_bytes(dtype));
    }
}

#endif
