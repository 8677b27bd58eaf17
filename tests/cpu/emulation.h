// Included before each kernel file, this makes AVX-512 and VNNI code run on AVX2, by SIMDe.
#ifndef ULNA_TESTS_CPU_EMULATION_H
#define ULNA_TESTS_CPU_EMULATION_H

#include <immintrin.h>
#include <string.h>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512VBMI_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// Specialized copies of emulated code would take minutes to compile.
#define always_inline unused

// The real one is inline assembly. Which operand is unsigned matters, and is the same here.
#define vi32_dot_bytes(sum, a, b)                                                                  \
    (*(vi32 *)emulate_dot_bytes((vi32[]){sum}, (vi32[]){a}, (vi32[]){b}, sizeof(vi32)))

static __attribute__((noinline, unused)) void *emulate_dot_bytes(void *sums, const void *a,
                                                                 const void *b, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(__m256i); i++) {
        __m256i *sum = (__m256i *)sums + i;
        *sum = simde_mm256_dpbusd_epi32(*sum, ((const __m256i *)a)[i], ((const __m256i *)b)[i]);
    }
    return sums;
}

// SIMDe 0.7 has no vdpbf16ps. By Intel's manual it adds the upper product and then the lower,
// rounding each sum to nearest even, with denormals taken and given as zero.
#define vi32_dot_bfloats(sum, a, b)                                                                \
    (*(vi32 *)emulate_dot_bfloats((vi32[]){sum}, (vi32[]){a}, (vi32[]){b}, sizeof(vi32)))

static __attribute__((noinline, unused)) void *emulate_dot_bfloats(void *sums, const void *a,
                                                                   const void *b, size_t bytes) {
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    for (size_t i = 0; i < bytes / sizeof(__m256); i++) {
        const __m256i x = ((const __m256i *)a)[i];
        const __m256i y = ((const __m256i *)b)[i];
        const __m256i upper = _mm256_set1_epi32(~0xFFFF);
        __m256 *sum = (__m256 *)sums + i;
        *sum = _mm256_fmadd_ps((__m256)(x & upper), (__m256)(y & upper), *sum);
        *sum = _mm256_fmadd_ps((__m256)_mm256_slli_epi32(x, 16), (__m256)_mm256_slli_epi32(y, 16),
                               *sum);
    }
    _mm_setcsr(mode);
    return sums;
}

// SIMDe 0.7 gives this alias the wrong arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

// What SIMDe 0.7 lacks, from two halves of AVX2 or by bytes.
typedef union emulated {
    __m512i integers;
    __m512 floats;
    __m256i integer_halves[2];
    __m256 float_halves[2];
    __m128i quarters[4];
    int32_t lanes[16];
    char bytes[64];
} emulated;

#define BY_HALVES(result, low, high) (((emulated){.result = {low, high}}))
#define WIDEN_HALVES(widen, low, high) BY_HALVES(integer_halves, widen(low), widen(high)).integers
#define HALF(vector, index) _mm256_extracti128_si256(vector, index)
#define FLOAT_HALF(vector, index) ((emulated){.floats = (vector)}).float_halves[index]

#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32(x) WIDEN_HALVES(_mm256_cvtepi8_epi32, x, _mm_srli_si128(x, 8))
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(x) WIDEN_HALVES(_mm256_cvtepu8_epi32, x, _mm_srli_si128(x, 8))
#undef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16(x) WIDEN_HALVES(_mm256_cvtepu8_epi16, HALF(x, 0), HALF(x, 1))
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32(x) WIDEN_HALVES(_mm256_cvtps_epi32, FLOAT_HALF(x, 0), FLOAT_HALF(x, 1))
#undef _mm512_rsqrt14_ps
#define _mm512_rsqrt14_ps(x)                                                                       \
    BY_HALVES(float_halves, _mm256_rsqrt_ps(FLOAT_HALF(x, 0)), _mm256_rsqrt_ps(FLOAT_HALF(x, 1)))  \
        .floats
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps(x)                                                                         \
    BY_HALVES(float_halves, _mm256_cvtph_ps(HALF(x, 0)), _mm256_cvtph_ps(HALF(x, 1))).floats
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode)                                                                   \
    _mm256_set_m128i(_mm256_cvtps_ph(FLOAT_HALF(x, 1), mode),                                      \
                     _mm256_cvtps_ph(FLOAT_HALF(x, 0), mode))

#undef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(x) emulate_low_bytes(&(emulated){x})
static __attribute__((noinline, unused)) __m128i emulate_low_bytes(emulated *vector) {
    for (int i = 0; i < 16; i++) {
        vector->bytes[i] = (char)vector->lanes[i];
    }
    return vector->quarters[0];
}

#undef _mm512_maskz_loadu_epi8
#define _mm512_maskz_loadu_epi8(mask, source)                                                      \
    ((emulated *)emulate_masked_copy(&(emulated){0}, source, mask))->integers
#undef _mm_mask_storeu_epi8
#define _mm_mask_storeu_epi8(target, mask, x) emulate_masked_copy(target, (__m128i[]){x}, mask)
#undef _mm256_mask_storeu_epi8
#define _mm256_mask_storeu_epi8(target, mask, x) emulate_masked_copy(target, (__m256i[]){x}, mask)
#undef _mm512_castsi512_si128
#define _mm512_castsi512_si128(x) ((emulated){x}).quarters[0]
#undef _mm512_mask_storeu_epi8
#define _mm512_mask_storeu_epi8(target, mask, x) emulate_masked_copy(target, &(emulated){x}, mask)
static __attribute__((noinline, unused)) void *emulate_masked_copy(void *target, const void *source,
                                                                   uint64_t mask) {
    for (int i = 0; i < 64; i++) {
        if (mask >> i & 1) {
            ((char *)target)[i] = ((const char *)source)[i];
        }
    }
    return target;
}

#endif
