// The vector layer for AVX-512 (F, BW, DQ and VL), with or without VNNI.
#ifndef ULNA_KERNELS_ISA_H
#define ULNA_KERNELS_ISA_H

#include <immintrin.h>

enum {
    LANES = 16,
    REGISTERS = 32
};

#define ULNA_EACH_LANE(item, x)                                                                    \
    item(0, x), item(1, x), item(2, x), item(3, x), item(4, x), item(5, x), item(6, x),            \
        item(7, x), item(8, x), item(9, x), item(10, x), item(11, x), item(12, x), item(13, x),    \
        item(14, x), item(15, x)

typedef float vf32 __attribute__((vector_size(64)));
typedef double vf64 __attribute__((vector_size(64)));
typedef int32_t vi32 __attribute__((vector_size(64)));
typedef uint32_t vu32 __attribute__((vector_size(64)));
typedef int8_t vi8 __attribute__((vector_size(64)));
typedef int16_t vi16 __attribute__((vector_size(64)));

#define HAS_MASKS
ULNA_INLINE uint64_t first_bytes(int bytes) {
    return bytes < 64 ? (UINT64_C(1) << bytes) - 1 : UINT64_MAX;
}

ULNA_INLINE vi32 vi32_load_first(const void *source, int bytes) {
    return (vi32)_mm512_maskz_loadu_epi8(first_bytes(bytes), source);
}

ULNA_INLINE void vi32_store_first(void *target, vi32 vector, int bytes) {
    _mm512_mask_storeu_epi8(target, first_bytes(bytes), (__m512i)vector);
}

// At most LANES bytes. A narrow store seldom crosses a cache line, which a masked one pays for too.
ULNA_INLINE void vi32_store_first_few(void *target, vi32 vector, int bytes) {
    _mm_mask_storeu_epi8(target, (uint16_t)first_bytes(bytes),
                         _mm512_castsi512_si128((__m512i)vector));
}

ULNA_INLINE void vi32_store_quarters(void *target, vi32 vector, int first, int quarters,
                                     int bytes) {
    const __m512i all = (__m512i)vector;
    const uint64_t mask = UINT64_MAX >> (64 - bytes);
    if (quarters == 4) {
        _mm512_mask_storeu_epi8(target, mask, all);
    } else if (quarters == 2) {
        _mm256_mask_storeu_epi8(target, (uint32_t)mask,
                                first ? _mm512_extracti64x4_epi64(all, 1)
                                      : _mm512_castsi512_si256(all));
    } else {
        _mm_mask_storeu_epi8(target, (uint16_t)mask,
                             first == 0   ? _mm512_castsi512_si128(all)
                             : first == 1 ? _mm512_extracti32x4_epi32(all, 1)
                             : first == 2 ? _mm512_extracti32x4_epi32(all, 2)
                                          : _mm512_extracti32x4_epi32(all, 3));
    }
}

ULNA_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
    return _mm512_fmadd_ps(a, b, c);
}

ULNA_INLINE vf64 vf64_fma(vf64 a, vf64 b, vf64 c) {
    return _mm512_fmadd_pd(a, b, c);
}

ULNA_INLINE void vf32_keep(vf32 *vector) {
#ifdef __AVX512F__
    __asm__("" : "+v"(*vector));
#endif
    (void)vector;
}

ULNA_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return _mm512_min_ps(a, b);
}

ULNA_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return _mm512_max_ps(a, b);
}

ULNA_INLINE vf32 vf32_sqrt(vf32 vector) {
    return _mm512_sqrt_ps(vector);
}

#define HAS_ROUNDING
ULNA_INLINE vf32 vf32_round(vf32 vector) {
    return _mm512_roundscale_ps(vector, _MM_FROUND_TO_NEAREST_INT);
}

ULNA_INLINE vf32 vf32_floor(vf32 vector) {
    return _mm512_roundscale_ps(vector, _MM_FROUND_TO_NEG_INF);
}

ULNA_INLINE vf64 vf64_round(vf64 vector) {
    return _mm512_roundscale_pd(vector, _MM_FROUND_TO_NEAREST_INT);
}

ULNA_INLINE vf64 vf64_floor(vf64 vector) {
    return _mm512_roundscale_pd(vector, _MM_FROUND_TO_NEG_INF);
}

// Within 2^-11 of the result, for a positive normal number.
#define HAS_RSQRT_ESTIMATE
ULNA_INLINE vf32 vf32_rsqrt_estimate(vf32 vector) {
    return _mm512_rsqrt14_ps(vector);
}

#define HAS_INT64_CONVERSIONS

#define HAS_INT64_MAX
ULNA_INLINE vi32 vi64_max(vi32 a, vi32 b) {
    return (vi32)_mm512_max_epi64((__m512i)a, (__m512i)b);
}

#define HAS_NAN_EXTREMES
ULNA_INLINE vf32 vf32_max_or_nan(vf32 total, vf32 next) {
    return _mm512_mask_max_ps(next, _mm512_cmp_ps_mask(next, next, _CMP_ORD_Q), next, total);
}

ULNA_INLINE vf32 vf32_min_or_nan(vf32 total, vf32 next) {
    return _mm512_mask_min_ps(next, _mm512_cmp_ps_mask(next, next, _CMP_ORD_Q), next, total);
}

// `vector`, but NaN in the lanes where `a` or `b` is.
#define HAS_UNORDERED
ULNA_INLINE vf32 vf32_nan_if_unordered(vf32 vector, vf32 a, vf32 b) {
    return _mm512_mask_mov_ps((vf32) ~(vi32){0}, _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), vector);
}

#define HAS_DOUBLE_EXTREMES
ULNA_INLINE vf64 vf64_max_or_nan(vf64 a, vf64 b) {
    return _mm512_mask_max_pd(a, _mm512_cmp_pd_mask(a, a, _CMP_ORD_Q), a, b);
}

ULNA_INLINE vf64 vf64_min_or_nan(vf64 a, vf64 b) {
    return _mm512_mask_min_pd(a, _mm512_cmp_pd_mask(a, a, _CMP_ORD_Q), a, b);
}

ULNA_INLINE vf64 vf64_sqrt(vf64 vector) {
    return _mm512_sqrt_pd(vector);
}

ULNA_INLINE bool vi32_any(vi32 vector) {
    return _mm512_test_epi32_mask((__m512i)vector, (__m512i)vector) != 0;
}

ULNA_INLINE vi8 vi8_max(vi8 a, vi8 b) {
    return (vi8)_mm512_max_epi8((__m512i)a, (__m512i)b);
}

// Each byte picks one of 16 by its low four bits; or 0, if it is negative.
#define ULNA_HAS_BYTE_SHUFFLE
ULNA_INLINE vi8 vi8_shuffle(const void *sixteen, vi8 indexes) {
    return (vi8)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(sixteen)),
                                    (__m512i)indexes);
}

ULNA_INLINE vf32 vf32_permute(vf32 vector, vi32 indexes) {
    return _mm512_permutexvar_ps((__m512i)indexes, vector);
}

// Each byte picks one of the 16 at `source`; or 0, if it is 0x80.
#define ULNA_HAS_SHUFFLE_16
typedef uint8_t bytes_16 __attribute__((vector_size(16)));
ULNA_INLINE bytes_16 shuffle_16(const void *source, bytes_16 picks) {
    return (bytes_16)_mm_shuffle_epi8(_mm_loadu_si128(source), (__m128i)picks);
}

// Each 16 bytes of the vector come from a place of their own.
#define ULNA_HAS_LOAD_APART
ULNA_INLINE vi32 vi32_load_apart(const void *source, ptrdiff_t stride_bytes) {
    const char *at = source;
    __m512i all = _mm512_castsi128_si512(_mm_loadu_si128(source));
    all = _mm512_inserti32x4(all, _mm_loadu_si128((const void *)(at + stride_bytes)), 1);
    all = _mm512_inserti32x4(all, _mm_loadu_si128((const void *)(at + 2 * stride_bytes)), 2);
    return (vi32)_mm512_inserti32x4(all, _mm_loadu_si128((const void *)(at + 3 * stride_bytes)), 3);
}

ULNA_INLINE vi32 vi32_nearest(vf32 vector) {
    return (vi32)_mm512_cvtps_epi32(vector);
}

ULNA_INLINE vi32 vi32_load_u8(const void *source) {
    return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128(source));
}

ULNA_INLINE vi32 vi32_load_i8(const void *source) {
    return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128(source));
}

ULNA_INLINE vi16 vi16_load_u8(const void *source) {
    return (vi16)_mm512_cvtepu8_epi16(_mm256_loadu_si256(source));
}

ULNA_INLINE vi16 vi16_load_i8(const void *source) {
    return (vi16)_mm512_cvtepi8_epi16(_mm256_loadu_si256(source));
}

ULNA_INLINE vi32 vi32_low_bytes(vi32 vector) {
    return (vi32)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)vector));
}

// Saturating packs do the lower clamp, on 32 values at a time, and the upper one is on bytes.
#define HAS_ROUND_TO_BYTES
ULNA_INLINE vi32 vi32_round_to_bytes(const vf32 units[4], ulna_rounding rounding) {
    const __m512i lift = _mm512_set1_epi16((int16_t)(rounding.zero_point - rounding.min));
    __m512i pairs[2];
    ULNA_UNROLL
    for (int i = 0; i < 2; i++) {
        pairs[i] = _mm512_adds_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(units[2 * i]),
                                                        _mm512_cvtps_epi32(units[2 * i + 1])),
                                     lift);
    }
    const int span = rounding.max - rounding.min;
    __m512i levels = _mm512_packus_epi16(pairs[0], pairs[1]);
    if (!__builtin_constant_p(span) || span != UINT8_MAX) {
        levels = _mm512_min_epu8(levels, _mm512_set1_epi8((char)span));
    }
    const __m512i bytes = _mm512_add_epi8(levels, _mm512_set1_epi8((char)rounding.min));
    const vi32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vi32)_mm512_permutexvar_epi32((__m512i)order, bytes);
}

ULNA_INLINE vf32 vf32_load_half(const void *source) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
}

ULNA_INLINE void vf32_store_half(void *target, vf32 vector) {
    _mm256_storeu_si256(target, _mm512_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT));
}

ULNA_INLINE vi32 vi32_dot_int16(vi32 sum, vi16 a, vi16 b) {
    sum = (vi32)_mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)a, (__m512i)b));
#ifdef __AVX512F__
    // Left alone, compilers make all of a tile's products first, and run out of registers.
    __asm__ volatile("" : "+v"(sum));
#endif
    return sum;
}

// Each int16 is the products of two uint8 of `a` with two int8 of `b`. It saturates.
ULNA_INLINE vi16 vi16_dot_bytes(vi32 a, vi32 b) {
    return (vi16)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
}

// Adds to each lane, wrapping, the products of its four uint8 of `a` with its four int8 of `b`.
#ifdef __AVX512VNNI__
ULNA_INLINE vi32 vi32_dot_bytes(vi32 sum, vi32 a, vi32 b) {
    // With the intrinsic, GCC copies each sum to another register and back on every turn.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#endif

// Adds to each lane the products of its two bfloat16 of `a` with its two of `b`.
#ifdef __AVX512BF16__
ULNA_INLINE vi32 vi32_dot_bfloats(vi32 sum, vi32 a, vi32 b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#endif

#endif
