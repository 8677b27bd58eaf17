// The vector layer for AVX2 with FMA and F16C, and for AVX-VNNI.
#ifndef ULNA_KERNELS_ISA_H
#define ULNA_KERNELS_ISA_H

#include <immintrin.h>

enum {
    LANES = 8,
    REGISTERS = 16
};

#define ULNA_EACH_LANE(item, x)                                                                    \
    item(0, x), item(1, x), item(2, x), item(3, x), item(4, x), item(5, x), item(6, x), item(7, x)

typedef float vf32 __attribute__((vector_size(32)));
typedef double vf64 __attribute__((vector_size(32)));
typedef int32_t vi32 __attribute__((vector_size(32)));
typedef uint32_t vu32 __attribute__((vector_size(32)));
typedef int8_t vi8 __attribute__((vector_size(32)));
typedef int16_t vi16 __attribute__((vector_size(32)));

ULNA_INLINE vi32 vi32_load_first(const void *source, int bytes) {
    const vi32 starts = {0, 4, 8, 12, 16, 20, 24, 28};
    const vi32 whole = (vi32)_mm256_maskload_epi32(source, (__m256i)(starts + 4 <= bytes));
    uint32_t rest = 0;
    for (int i = bytes; i & 3; i--) {
        rest = rest << 8 | ((const uint8_t *)source)[i - 1];
    }
    return bytes & 3 ? whole | ((starts == (bytes & ~3)) & (int32_t)rest) : whole;
}

// Goes by halves, since masked stores are slow on AMD's processors.
ULNA_INLINE void vi32_store_first(void *target, vi32 vector, int bytes) {
    char *next = target;
    __m128i half = _mm256_castsi256_si128((__m256i)vector);
    if (bytes & 16) {
        _mm_storeu_si128(target, half);
        half = _mm256_extracti128_si256((__m256i)vector, 1);
        next += 16;
    }
    if (bytes & 8) {
        _mm_storel_epi64((void *)next, half);
        half = _mm_unpackhi_epi64(half, half);
        next += 8;
    }
    uint64_t rest = (uint64_t)_mm_cvtsi128_si64(half);
    ULNA_UNROLL
    for (int piece = 4; piece > 0; piece /= 2) {
        if (bytes & piece) {
            memcpy(next, &rest, piece);
            rest >>= 8 * piece;
            next += piece;
        }
    }
}

ULNA_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
    return _mm256_fmadd_ps(a, b, c);
}

ULNA_INLINE vf64 vf64_fma(vf64 a, vf64 b, vf64 c) {
    return _mm256_fmadd_pd(a, b, c);
}

ULNA_INLINE void vf32_keep(vf32 *vector) {
    __asm__("" : "+x"(*vector));
}

// Compilers make a longer chain of the same.
#define HAS_INT64_MAX
ULNA_INLINE vi32 vi64_max(vi32 a, vi32 b) {
    const __m256i wins = _mm256_cmpgt_epi64((__m256i)a, (__m256i)b);
    return (vi32)_mm256_blendv_pd((__m256d)b, (__m256d)a, (__m256d)wins);
}

ULNA_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return _mm256_min_ps(a, b);
}

ULNA_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return _mm256_max_ps(a, b);
}

// `vector`, but NaN in the lanes where `a` or `b` is.
#define HAS_UNORDERED
ULNA_INLINE vf32 vf32_nan_if_unordered(vf32 vector, vf32 a, vf32 b) {
    return _mm256_or_ps(vector, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

ULNA_INLINE vf32 vf32_sqrt(vf32 vector) {
    return _mm256_sqrt_ps(vector);
}

#define HAS_ROUNDING
ULNA_INLINE vf32 vf32_round(vf32 vector) {
    return _mm256_round_ps(vector, _MM_FROUND_TO_NEAREST_INT);
}

ULNA_INLINE vf32 vf32_floor(vf32 vector) {
    return _mm256_round_ps(vector, _MM_FROUND_TO_NEG_INF);
}

ULNA_INLINE vf64 vf64_round(vf64 vector) {
    return _mm256_round_pd(vector, _MM_FROUND_TO_NEAREST_INT);
}

ULNA_INLINE vf64 vf64_floor(vf64 vector) {
    return _mm256_round_pd(vector, _MM_FROUND_TO_NEG_INF);
}

// Within 2^-11 of the result, for a positive normal number.
#define HAS_RSQRT_ESTIMATE
ULNA_INLINE vf32 vf32_rsqrt_estimate(vf32 vector) {
    return _mm256_rsqrt_ps(vector);
}

ULNA_INLINE vf64 vf64_sqrt(vf64 vector) {
    return _mm256_sqrt_pd(vector);
}

ULNA_INLINE bool vi32_any(vi32 vector) {
    return !_mm256_testz_si256((__m256i)vector, (__m256i)vector);
}

ULNA_INLINE vi8 vi8_max(vi8 a, vi8 b) {
    return (vi8)_mm256_max_epi8((__m256i)a, (__m256i)b);
}

// Each byte picks one of 16 by its low four bits; or 0, if it is negative.
#define ULNA_HAS_BYTE_SHUFFLE
ULNA_INLINE vi8 vi8_shuffle(const void *sixteen, vi8 indexes) {
    return (vi8)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(sixteen)),
                                    (__m256i)indexes);
}

ULNA_INLINE vf32 vf32_permute(vf32 vector, vi32 indexes) {
    return _mm256_permutevar8x32_ps(vector, (__m256i)indexes);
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
    const __m128i second = _mm_loadu_si128((const void *)((const char *)source + stride_bytes));
    return (vi32)_mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(source)), second,
                                         1);
}

ULNA_INLINE vi32 vi32_nearest(vf32 vector) {
    return (vi32)_mm256_cvtps_epi32(vector);
}

ULNA_INLINE vi32 vi32_load_u8(const void *source) {
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64(source));
}

ULNA_INLINE vi32 vi32_load_i8(const void *source) {
    return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64(source));
}

ULNA_INLINE vi16 vi16_load_u8(const void *source) {
    return (vi16)_mm256_cvtepu8_epi16(_mm_loadu_si128(source));
}

ULNA_INLINE vi16 vi16_load_i8(const void *source) {
    return (vi16)_mm256_cvtepi8_epi16(_mm_loadu_si128(source));
}

ULNA_INLINE vi32 vi32_low_bytes(vi32 vector) {
    const __m256i halves = _mm256_shuffle_epi8((__m256i)vector, _mm256_set1_epi32(0x0C080400));
    return (vi32)_mm256_castsi128_si256(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

// Saturating packs do the lower clamp, on sixteen values at a time.
#define HAS_ROUND_TO_BYTES
ULNA_INLINE vi32 vi32_round_to_bytes(const vf32 units[4], ulna_rounding rounding) {
    const __m256i lift = _mm256_set1_epi16((int16_t)(rounding.zero_point - rounding.min));
    __m256i pairs[2];
    ULNA_UNROLL
    for (int i = 0; i < 2; i++) {
        pairs[i] = _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(units[2 * i]),
                                                        _mm256_cvtps_epi32(units[2 * i + 1])),
                                     lift);
    }
    const int span = rounding.max - rounding.min;
    __m256i levels = _mm256_packus_epi16(pairs[0], pairs[1]);
    if (!__builtin_constant_p(span) || span != UINT8_MAX) {
        levels = _mm256_min_epu8(levels, _mm256_set1_epi8((char)span));
    }
    const __m256i bytes = _mm256_add_epi8(levels, _mm256_set1_epi8((char)rounding.min));
    return (vi32)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

ULNA_INLINE vf32 vf32_load_half(const void *source) {
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
}

ULNA_INLINE void vf32_store_half(void *target, vf32 vector) {
    _mm_storeu_si128(target, _mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT));
}

ULNA_INLINE vi32 vi32_dot_int16(vi32 sum, vi16 a, vi16 b) {
    sum = (vi32)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b));
    // Left alone, compilers make all of a tile's products first, and run out of registers.
    __asm__ volatile("" : "+x"(sum));
    return sum;
}

// Each int16 is the products of two uint8 of `a` with two int8 of `b`. It saturates.
ULNA_INLINE vi16 vi16_dot_bytes(vi32 a, vi32 b) {
    return (vi16)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
}

#ifdef __AVXVNNI__
// Adds to each lane, wrapping, the products of its four uint8 of `a` with its four int8 of `b`.
ULNA_INLINE vi32 vi32_dot_bytes(vi32 sum, vi32 a, vi32 b) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}
#endif

#endif
