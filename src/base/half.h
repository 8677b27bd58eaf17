// Conversions between float32 and the two 16-bit formats. Narrowing rounds to nearest even.
#ifndef ULNA_BASE_HALF_H
#define ULNA_BASE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t ulna_float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ulna_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ulna_float_from_half(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7FFFU;
    if (magnitude < 0x0400U) {
        return ulna_float_from_bits(sign | ulna_float_to_bits((float)magnitude * 0x1p-24F));
    }
    const uint32_t exponent_shift = magnitude >= 0x7C00U ? 255 - 31 : 127 - 15;
    return ulna_float_from_bits(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

static inline uint16_t ulna_half_from_float(float value) {
    const uint32_t bits = ulna_float_to_bits(value);
    const uint32_t sign = bits >> 16 & 0x8000U;
    const uint32_t magnitude = bits & 0x7FFFFFFFU;
    if (magnitude >= ulna_float_to_bits(65520.0F)) {
        return (uint16_t)(sign | (magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U));
    }
    if (magnitude < ulna_float_to_bits(0x1p-14F)) {
        // Floats near one half are 2^-24 apart, as subnormal halves are, so the sum rounds for us.
        const float sum = ulna_float_from_bits(magnitude) + 0.5F;
        return (uint16_t)(sign | (ulna_float_to_bits(sum) - ulna_float_to_bits(0.5F)));
    }
    const uint32_t rounded = magnitude + 0x0FFFU + (magnitude >> 13 & 1U);
    return (uint16_t)(sign | (rounded - ((127U - 15U) << 23)) >> 13);
}

static inline float ulna_float_from_bfloat(uint16_t bfloat) {
    return ulna_float_from_bits((uint32_t)bfloat << 16);
}

static inline uint16_t ulna_bfloat_from_float(float value) {
    const uint32_t bits = ulna_float_to_bits(value);
    if ((bits & 0x7FFFFFFFU) > 0x7F800000U) {
        return (uint16_t)(bits >> 16 | 0x0040U);
    }
    return (uint16_t)((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}

#endif
