// The thin layer that the kernels in generic/ are written over. They are compiled once per
// instruction set, with that set's folder on the include path to supply "isa.h".
//
// Vectors have LANES lanes of 32 bits, and C's operators work on them. portable/isa.h states what
// each function must do. Nothing needs alignment, and nothing touches memory beyond its lanes.
#ifndef ULNA_KERNELS_VECTOR_H
#define ULNA_KERNELS_VECTOR_H

#include <stdint.h>
#include <string.h>

#include "backends/cpu/kernels/table.h"

// For code that is specialized by constant arguments, and for its loops over registers.
#ifdef ULNA_PLAIN_KERNELS
#define ULNA_INLINE static inline
#define ULNA_UNROLL
#else
#define ULNA_INLINE static inline __attribute__((always_inline))
#ifdef ULNA_ROLLED_KERNELS
#define ULNA_UNROLL
#elif defined(__clang__)
// Given a count, Clang spends it before inlining has made the loop's bounds constant.
#define ULNA_UNROLL _Pragma("clang loop unroll(full)")
#else
#define ULNA_UNROLL _Pragma("GCC unroll 32")
#endif
#endif
// For a long function in a header, of which a file should have one copy at most.
#define ULNA_OUT_OF_LINE static __attribute__((noinline, unused))

// The name of one of this instruction set's symbols: ULNA_FOR_ISA(ulna_fill_gemm).
#define ULNA_FOR_ISA(name) ULNA_JOIN(name, ULNA_ISA)
#define ULNA_JOIN(name, isa) ULNA_JOIN_EXPANDED(name, isa)
#define ULNA_JOIN_EXPANDED(name, isa) name##_##isa

#include "isa.h"

// One 16-bit element for each lane.
typedef int16_t half_vi16 __attribute__((vector_size(LANES * 2)));
typedef uint16_t half_vu16 __attribute__((vector_size(LANES * 2)));

// Where the kernels are compiled for size, fewer cases have code of their own.
#ifdef __OPTIMIZE_SIZE__
enum {
    IS_COMPACT = true
};
#else
enum {
    IS_COMPACT = false
};
#endif

// Whether part of a vector costs no more to move than all of it.
#ifdef HAS_MASKS
enum {
    MASKS = true
};
#else
enum {
    MASKS = false
};
#define vi32_store_first_few vi32_store_first

// Stores `quarters` quarters of a vector, from `first` on; with masks, only `bytes` of them.
ULNA_INLINE void vi32_store_quarters(void *target, vi32 vector, int first, int quarters,
                                     int bytes) {
    (void)bytes;
    memcpy(target, (const char *)&vector + first * LANES, quarters * LANES);
}
#endif

ULNA_INLINE vf32 vf32_load(const void *source) {
    vf32 vector;
    memcpy(&vector, source, sizeof vector);
    return vector;
}

ULNA_INLINE void vf32_store(void *target, vf32 vector) {
    memcpy(target, &vector, sizeof vector);
}

ULNA_INLINE vi32 vi32_load(const void *source) {
    return (vi32)vf32_load(source);
}

ULNA_INLINE void vi32_store(void *target, vi32 vector) {
    vf32_store(target, (vf32)vector);
}

ULNA_INLINE vf32 vf32_splat(float value) {
    return value - (vf32){0};
}

ULNA_INLINE vi32 vi32_splat(int32_t value) {
    return value + (vi32){0};
}

// Sums that wrap, which C's signed ones may not.
ULNA_INLINE vi32 vi32_add(vi32 a, vi32 b) {
    return (vi32)((vu32)a + (vu32)b);
}

ULNA_INLINE vf32 vf32_from_int(vi32 vector) {
    return __builtin_convertvector(vector, vf32);
}

// `mask` is the result of a comparison.
ULNA_INLINE vf32 vf32_select(vi32 mask, vf32 if_true, vf32 if_false) {
    return (vf32)((mask & (vi32)if_true) | (~mask & (vi32)if_false));
}

#ifndef HAS_CLAMPS
// NaN stays NaN.
ULNA_INLINE vf32 vf32_at_least(vf32 vector, vf32 low) {
    return vf32_max(low, vector);
}

ULNA_INLINE vf32 vf32_at_most(vf32 vector, vf32 high) {
    return vf32_min(high, vector);
}

// The result of some arithmetic, whose NaN becomes `low`.
ULNA_INLINE vf32 vf32_clamp_to_number(vf32 vector, vf32 low, vf32 high) {
    return vf32_min(vf32_max(vector, low), high);
}
#endif

ULNA_INLINE vf32 vf32_clamp(vf32 vector, vf32 low, vf32 high) {
    return vf32_at_most(vf32_at_least(vector, low), high);
}

// With masks, a branch on the count is worth having only if the compiler can settle it.
ULNA_INLINE bool is_whole(int64_t count) {
    return (!MASKS || __builtin_constant_p(count)) && count >= LANES;
}

ULNA_INLINE int some_lanes(int64_t count) {
    return MASKS && count > LANES ? LANES : (int)count;
}

// These take a count of lanes, which may be LANES or more. Lanes that are not loaded are zero.
ULNA_INLINE vf32 vf32_load_some(const void *source, int64_t count) {
    return is_whole(count) ? vf32_load(source)
                           : (vf32)vi32_load_first(source, some_lanes(count) * 4);
}

ULNA_INLINE void vf32_store_some(void *target, vf32 vector, int64_t count) {
    if (is_whole(count)) {
        vf32_store(target, vector);
    } else {
        vi32_store_first(target, (vi32)vector, some_lanes(count) * 4);
    }
}

ULNA_INLINE void vi32_store_some_bytes(void *target, vi32 vector, int64_t count) {
    const vi32 bytes = vi32_low_bytes(vector);
    if (is_whole(count)) {
        memcpy(target, &bytes, LANES);
    } else {
        vi32_store_first_few(target, bytes, some_lanes(count));
    }
}

// Rounds to nearest even, and leaves each bfloat16 in the low half of its lane.
ULNA_INLINE vu32 round_to_bfloats(vf32 vector) {
    const vu32 bits = (vu32)vector;
    const vu32 is_number = (vu32)((bits & 0x7FFFFFFFU) <= 0x7F800000U);
    const vu32 rounded = bits + 0x7FFFU + (bits >> 16 & 1U);
    return ((is_number & rounded) | (~is_number & (bits | 0x00400000U))) >> 16;
}

// ulna_round, on vectors.
typedef struct vector_rounding {
    vf32 min; // Less the zero point.
    vf32 max;
    vi32 zero_point;
} vector_rounding;

ULNA_INLINE vector_rounding vector_rounding_of(ulna_rounding rounding) {
    return (vector_rounding){vf32_splat((float)(rounding.min - rounding.zero_point)),
                             vf32_splat((float)(rounding.max - rounding.zero_point)),
                             vi32_splat(rounding.zero_point)};
}

// The stored integers less the zero point.
ULNA_INLINE vi32 vi32_round_centred(vf32 units, vector_rounding rounding) {
    return vi32_nearest(vf32_clamp_to_number(units, rounding.min, rounding.max));
}

ULNA_INLINE vi32 vi32_round(vf32 units, vector_rounding rounding) {
    return vi32_round_centred(units, rounding) + rounding.zero_point;
}

// Rounds, and dequantizes by `scale`. A zero comes out positive, as it would from an integer.
ULNA_INLINE vf32 vf32_round_and_scale(vf32 units, vector_rounding rounding, float scale) {
#ifdef HAS_ROUNDING
    return vf32_fma(vf32_round(vf32_clamp_to_number(units, rounding.min, rounding.max)),
                    vf32_splat(scale), (vf32){0});
#else
    return vf32_from_int(vi32_round_centred(units, rounding)) * scale;
#endif
}

// Rounds four vectors, with no value above ULNA_MAX_UNITS, to one of bytes, in order. An
// instruction set may have a quicker way.
#ifndef HAS_ROUND_TO_BYTES
ULNA_INLINE vi32 vi32_round_to_bytes(const vf32 units[4], ulna_rounding rounding) {
    vi32 all;
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        const vi32 bytes = vi32_low_bytes(vi32_round(units[i], vector_rounding_of(rounding)));
        memcpy((char *)&all + i * LANES, &bytes, LANES);
    }
    return all;
}
#endif

#endif
