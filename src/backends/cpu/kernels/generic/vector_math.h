// Elementary functions on vectors of float32. They are within a few units in the last place, but
// may differ between instruction sets, so they are not for quantized arithmetic. NaN stays NaN.
//
// Coefficients that are not those of a series are minimax fits of the relative error.
#ifndef ULNA_KERNELS_GENERIC_VECTOR_MATH_H
#define ULNA_KERNELS_GENERIC_VECTOR_MATH_H

#include "backends/cpu/kernels/vector.h"
#include "base/arithmetic.h"

ULNA_INLINE vf32 horner(vf32 x, const float *coefficients, int count) {
    vf32 sum = vf32_splat(coefficients[count - 1]);
    ULNA_UNROLL
    for (int i = count - 2; i >= 0; i--) {
        sum = vf32_fma(sum, x, vf32_splat(coefficients[i]));
    }
    return sum;
}

// The coefficients start with the constant term.
#define POLYNOMIAL(x, ...)                                                                         \
    horner(x, (const float[]){__VA_ARGS__}, ULNA_COUNT_OF(((const float[]){__VA_ARGS__})))

ULNA_INLINE vf32 vf32_abs(vf32 x) {
    return (vf32)((vi32)x & INT32_MAX);
}

ULNA_INLINE vf32 vf32_with_sign(vf32 magnitude, vf32 sign) {
    return (vf32)((vi32)magnitude | ((vi32)sign & INT32_MIN));
}

ULNA_INLINE vf32 vf32_keep_where(vi32 mask, vf32 x) {
    return (vf32)(mask & (vi32)x);
}

ULNA_INLINE vf32 vf32_limit(vf32 x, float low, float high) {
    return vf32_clamp(x, vf32_splat(low), vf32_splat(high));
}

ULNA_INLINE vi32 vf32_is_nan(vf32 x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

#ifndef HAS_ROUNDING
// Halves go to even. Floats from 2^23 up have no fraction.
ULNA_INLINE vf32 vf32_round(vf32 x) {
    const vf32 size = vf32_abs(x);
    return vf32_select(size < 0x1p23F, vf32_with_sign(size + 0x1p23F - 0x1p23F, x), x);
}

ULNA_INLINE vf32 vf32_floor(vf32 x) {
    const vf32 nearest = vf32_round(x);
    return nearest - vf32_keep_where(nearest > x, vf32_splat(1));
}
#endif

#ifndef HAS_NAN_EXTREMES
// NaN if either is. A mask of ones is a NaN.
ULNA_INLINE vf32 vf32_max_or_nan(vf32 total, vf32 next) {
    return (vf32)((vi32)vf32_max(next, total) | vf32_is_nan(next));
}

ULNA_INLINE vf32 vf32_min_or_nan(vf32 total, vf32 next) {
    return (vf32)((vi32)vf32_min(next, total) | vf32_is_nan(next));
}
#endif

// Whether every lane is positive, finite and not subnormal.
ULNA_INLINE bool vf32_all_normal(vf32 x) {
    return !vi32_any((vi32)((((vu32)x + 0x00800000U) | ((vu32)x - 0x00800000U)) & 0x80000000U));
}

// An estimate and a step of Newton's method keep the divider out of it.
ULNA_INLINE vf32 vf32_rsqrt(vf32 x) {
#ifdef HAS_RSQRT_ESTIMATE
    const vf32 estimate = vf32_rsqrt_estimate(x);
    const vf32 refined =
        vf32_fma(vf32_fma(-(x * estimate), estimate, vf32_splat(1)), estimate * 0.5F, estimate);
    return __builtin_expect(vf32_all_normal(x), true)
               ? refined
               : vf32_select((x >= 0x1p-126F) & (x < INFINITY), refined, 1 / vf32_sqrt(x));
#else
    return 1 / vf32_sqrt(x);
#endif
}

ULNA_INLINE vf32 vf32_whole_power(vf32 x, int exponent) {
    vf32 power = x;
    for (int i = 1; i < exponent; i++) {
        power *= x;
    }
    return power;
}

static const float LOG2_E = 1.44269504F;
// Added to a float, this rounds it to an integer n, and leaves n + 127 in the low bits.
static const float EXPONENT_SHIFTER = 0x1.8p23F + 127;

// e^x = 2^n (1 + rest * slope)
typedef struct exp_parts {
    vu32 exponent; // n + 127, in the low bits.
    vf32 rest;
    vf32 slope;
} exp_parts;

// Unless it `is_precise`, the relative error may grow by 3e-9 |x|. For a negative x, that is much
// only where e^x is tiny.
ULNA_INLINE exp_parts split_exp(vf32 x, bool is_precise) {
#ifdef FMA_ROUNDS_TWICE
    is_precise = true;
#endif
    const vf32 shifted = vf32_fma(x, vf32_splat(LOG2_E), vf32_splat(EXPONENT_SHIFTER));
    const vf32 n = shifted - EXPONENT_SHIFTER;
    vf32 rest = vf32_fma(n, vf32_splat(is_precise ? -0x1.62e4p-1F : -0.693147181F), x);
    rest = is_precise ? vf32_fma(n, vf32_splat(-1.42860682e-6F), rest) : rest;
    return (exp_parts){
        (vu32)shifted, rest,
        POLYNOMIAL(rest, 1, 0.499992305F, 0.166671151F, 0.0418902974F, 0.00831252145F)};
}

// For x from -88, which gives 0, to 89, which gives infinity.
ULNA_INLINE vf32 vf32_exp_in_range(vf32 x, bool is_precise) {
    const exp_parts parts = split_exp(x, is_precise);
    return (vf32)(parts.exponent << 23) * vf32_fma(parts.rest, parts.slope, vf32_splat(1));
}

// Results too small to be normal numbers may be 0.
ULNA_INLINE vf32 vf32_exp_of_negative(vf32 x) {
    return vf32_exp_in_range(vf32_max(vf32_splat(-88), x), false);
}

// Applies 2^n in two halves, to reach both ends of the range.
ULNA_INLINE vf32 vf32_exp(vf32 x) {
    const exp_parts parts = split_exp(vf32_limit(x, -104, 89), true);
    const vu32 both = parts.exponent + 127;
    const vu32 half = both >> 1;
    return vf32_fma(parts.rest, parts.slope, vf32_splat(1)) * (vf32)(half << 23) *
           (vf32)((both - half) << 23);
}

// e^x - 1, for x up to 0. With the 1 gone, it needs a more precise slope.
ULNA_INLINE vf32 vf32_expm1_of_negative(vf32 x) {
    const exp_parts parts = split_exp(vf32_max(vf32_splat(-20), x), false);
    const vf32 power = (vf32)(parts.exponent << 23);
    const vf32 slope = POLYNOMIAL(parts.rest, 1, 0.49999997F, 0.166665435F, 0.0416672006F,
                                  0.00836658012F, 0.00138825097F);
    return vf32_fma(power * parts.rest, slope, power - 1);
}

// log(1 + x) as 2 atanh(x / (2 + x)), for x from -1/2 to 1.
ULNA_INLINE vf32 vf32_log1p_near_zero(vf32 x) {
    const vf32 s = x / (x + 2);
    return s * POLYNOMIAL(s * s, 2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
}

// log(x / 2^halvings), for a positive normal x.
ULNA_INLINE vf32 vf32_log_of_normal(vf32 x, vi32 halvings) {
    const uint32_t root_half_bits = 0x3F3504F3;
    const vu32 bits = (vu32)x - root_half_bits;
    const vf32 exponent = vf32_from_int(((vi32)bits >> 23) - halvings);
    const vf32 mantissa = (vf32)((bits & 0x7FFFFF) + root_half_bits);
    const vf32 s = (mantissa - 1) / (mantissa + 1);
    return vf32_fma(s, POLYNOMIAL(s * s, 2, 2.0F / 3, 2.0F / 5, 0.2921F), exponent * 0.693147181F);
}

ULNA_OUT_OF_LINE vf32 vf32_log_of_any(vf32 x) {
    const vi32 is_subnormal = x < 0x1p-126F;
    const vf32 result =
        vf32_log_of_normal(vf32_select(is_subnormal, x * 0x1p23F, x), is_subnormal & 23);
    const vf32 edge =
        vf32_select(x == 0, vf32_splat(-INFINITY), vf32_select(x < 0, vf32_splat(NAN), x));
    return vf32_select((x > 0) & (x < INFINITY), result, edge);
}

ULNA_INLINE vf32 vf32_log(vf32 x) {
    return __builtin_expect(vf32_all_normal(x), true) ? vf32_log_of_normal(x, (vi32){0})
                                                      : vf32_log_of_any(x);
}

ULNA_INLINE vf32 vf32_sigmoid(vf32 x) {
    const exp_parts parts = split_exp(-vf32_limit(x, -89, 40), true);
    const vf32 one = vf32_splat(1);
    return 1 / vf32_fma((vf32)(parts.exponent << 23), vf32_fma(parts.rest, parts.slope, one), one);
}

// Where the fits of tanh and erf end, they are within rounding of 1; beyond, they pass it.
ULNA_INLINE vf32 vf32_tanh(vf32 x) {
    x = vf32_limit(x, -10, 10);
    const vf32 square = x * x;
    const vf32 odd =
        x * POLYNOMIAL(square, 1, 0.133810184F, 0.0034955795F, 2.06089406e-5F, 1.3354465e-8F);
    const vf32 even =
        POLYNOMIAL(square, 1, 0.46714334F, 0.0258769493F, 0.000328562073F, 7.77647795e-7F);
    return vf32_limit(odd / even, -1, 1);
}

ULNA_INLINE vf32 vf32_erf(vf32 x) {
    x = vf32_limit(x, -4.2F, 4.2F);
    const vf32 square = x * x;
    const vf32 odd = x * POLYNOMIAL(square, 1.12837915F, 0.190408407F, 0.0527489589F,
                                    0.00376569499F, 0.000284883549F, 2.05005959e-6F);
    const vf32 even = POLYNOMIAL(square, 1, 0.502077798F, 0.114109895F, 0.0149693729F,
                                 0.00116255275F, 3.80914727e-5F);
    return vf32_limit(odd / even, -1, 1);
}

ULNA_INLINE vf32 vf32_softplus(vf32 x) {
    return vf32_max(vf32_splat(0), x) + vf32_log1p_near_zero(vf32_exp_of_negative(-vf32_abs(x)));
}

// The activations that follow gate x by a number from 0 to 1. They can be a fifth of a network's
// time, so the gate is made to a small absolute error, which costs less than a relative one.

// 1 / (1 + 2^t). The power of t's fraction is a ratio, which shares the one division.
ULNA_INLINE vf32 logistic_gate(vf32 t) {
    t = vf32_limit(t, -60, 128);
    const vf32 shifted = t + EXPONENT_SHIFTER;
    const vf32 rest = t - (shifted - EXPONENT_SHIFTER);
    const vf32 even = vf32_fma(rest, rest, vf32_splat(25.0391128F));
    const vf32 above = vf32_fma(rest, vf32_splat(8.67784094F), even);
    const vf32 below = vf32_fma(rest, vf32_splat(-8.67784094F), even);
    return below / vf32_fma((vf32)((vu32)shifted << 23), above, below);
}

ULNA_INLINE vf32 vf32_swish(vf32 x, vf32 steepness) {
    return x * logistic_gate(x * (steepness * -LOG2_E));
}

// (1 + tanh u) / 2 is sigmoid(2 u).
ULNA_INLINE vf32 vf32_gelu_tanh(vf32 x) {
    return x * logistic_gate(x * POLYNOMIAL(x * x, -1.59576912F * LOG2_E, -0.0713548163F * LOG2_E));
}

// The normal distribution's tail is fitted as a polynomial to the power of -16.
ULNA_INLINE vf32 vf32_gelu(vf32 x) {
    vf32 power = POLYNOMIAL(vf32_abs(x), 1.04427378F, 0.0520718115F, 0.0220940108F, 0.00339317523F,
                            6.23618926e-5F, 4.32160332e-5F, 6.61337321e-6F);
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        power *= power;
    }
    const vf32 unit_step = vf32_keep_where(~((vi32)x >> 31), vf32_splat(1));
    return x * vf32_abs(unit_step - 1 / power);
}

#endif
