// Circular and hyperbolic functions on vectors of float32, in the manner of vector_math.h.
#ifndef ULNA_KERNELS_GENERIC_VECTOR_TRIGONOMETRY_H
#define ULNA_KERNELS_GENERIC_VECTOR_TRIGONOMETRY_H

#include "backends/cpu/kernels/generic/vector_math.h"

// Up to here, taking the multiples of pi off an angle loses nothing.
#ifdef FMA_ROUNDS_TWICE
static const float LARGEST_ANGLE = 0x1p13F;
#else
static const float LARGEST_ANGLE = 0x1p20F;
#endif

ULNA_OUT_OF_LINE vf32 mend_large_angles(vf32 sines, vf32 x, bool is_cosine) {
    for (int i = 0; i < LANES; i++) {
        if (fabsf(x[i]) > LARGEST_ANGLE) {
            sines[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
        }
    }
    return sines;
}

// Both are the sine of x - n pi or its negative, where n is whole, or for a cosine half-way
// between.
ULNA_INLINE vf32 vf32_sine(vf32 x, bool is_cosine) {
    static const float PI_PARTS[] = {0x1.92p+1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68c234p-38F};
    const vf32 size = vf32_abs(x);
    const vf32 inverse = vf32_splat((float)M_1_PI);
    const vf32 shifted = is_cosine ? vf32_fma(size, inverse, vf32_splat(0.5F)) + 0x1.8p23F
                                   : vf32_fma(size, inverse, vf32_splat(0x1.8p23F));
    const vf32 n = is_cosine ? shifted - 0x1.8p23F - 0.5F : shifted - 0x1.8p23F;
    vf32 rest = size;
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        rest = vf32_fma(n, vf32_splat(-PI_PARTS[i]), rest);
    }
    const vf32 square = rest * rest;
    const vf32 sine = vf32_fma(
        rest * square,
        POLYNOMIAL(square, -0.166666555F, 0.00833295898F, -0.000198016891F, 2.5883208e-6F), rest);
    const vf32 result =
        (vf32)((vu32)sine ^ (vu32)shifted << 31 ^ ((vu32)x & (is_cosine ? 0 : 1U << 31)));
    return __builtin_expect(vi32_any(size > LARGEST_ANGLE), false)
               ? mend_large_angles(result, x, is_cosine)
               : result;
}

ULNA_OUT_OF_LINE vf32 vf32_tan(vf32 x) {
    return vf32_sine(x, false) / vf32_sine(x, true);
}

// Finds the angle in the first octant, and reflects it.
ULNA_OUT_OF_LINE vf32 vf32_atan2(vf32 y, vf32 x) {
    const vf32 across = vf32_abs(x);
    const vf32 up = vf32_abs(y);
    const vi32 is_steep = up > across;
    const vf32 ratio = vf32_select(is_steep, across, up) / vf32_select(is_steep, up, across);
    // Two zeros, and two infinities, have no ratio.
    const vf32 t = vf32_select(up == across, vf32_keep_where(up > 0, vf32_splat(1)), ratio);
    vf32 angle = t * POLYNOMIAL(t * t, 1, -0.333323916F, 0.199742136F, -0.140413242F, 0.0996846182F,
                                -0.0602029481F, 0.0247339193F, -0.00482248987F);
    angle = vf32_select(is_steep, (float)M_PI_2 - angle, angle);
    return vf32_with_sign(vf32_select((vi32)x >> 31, (float)M_PI - angle, angle), y);
}

// Beyond a half, asin x is pi/2 - 2 asin sqrt((1 - x) / 2).
ULNA_INLINE vf32 vf32_arcsine(vf32 x, bool is_cosine) {
    const vf32 size = vf32_abs(x);
    const vi32 is_steep = size > 0.5F;
    const vf32 square = vf32_select(is_steep, 0.5F - 0.5F * size, x * x);
    const vf32 sine = vf32_with_sign(vf32_select(is_steep, vf32_sqrt(square), size), x);
    const vf32 angle = vf32_fma(sine * square,
                                POLYNOMIAL(square, 0.166667536F, 0.0749529824F, 0.0454691872F,
                                           0.0241886489F, 0.0421473645F),
                                sine);
    const vf32 right = vf32_splat((float)M_PI_2);
    return is_cosine
               ? vf32_select(is_steep, vf32_keep_where(x < 0, 2 * right) + 2 * angle, right - angle)
               : vf32_select(is_steep, vf32_with_sign(right, x) - 2 * angle, angle);
}

// e^|x| / 2 is made of two factors, since it is finite a little further than e^|x| is.
ULNA_INLINE vf32 half_exp_of_size(vf32 x) {
    const vf32 root = vf32_exp_in_range(vf32_min(vf32_splat(50), vf32_abs(x) * 0.5F), true);
    return root * 0.5F * root;
}

ULNA_OUT_OF_LINE vf32 vf32_sinh(vf32 x) {
    return vf32_with_sign(vf32_abs(half_exp_of_size(x) * vf32_expm1_of_negative(vf32_abs(x) * -2)),
                          x);
}

ULNA_OUT_OF_LINE vf32 vf32_cosh(vf32 x) {
    const vf32 half = half_exp_of_size(x);
    return half + 0.25F / half;
}

// log(1 + x), with what the sum loses put back.
ULNA_OUT_OF_LINE vf32 vf32_log1p(vf32 x) {
    const vf32 sum = x + 1;
    return vf32_log(sum) + vf32_keep_where(sum < INFINITY, (x - (sum - 1)) / sum);
}

// Where x^2 could overflow, asinh x and acosh x are both log 2x.
ULNA_INLINE vf32 inverse_hyperbolic(vf32 x, vf32 exp_less_one) {
    const vi32 is_large = x > 0x1p12F;
    return vf32_log1p(vf32_select(is_large, x - 1, exp_less_one)) +
           vf32_keep_where(is_large, vf32_splat((float)M_LN2));
}

ULNA_OUT_OF_LINE vf32 vf32_asinh(vf32 x) {
    const vf32 size = vf32_abs(x);
    return vf32_with_sign(inverse_hyperbolic(size, size + x * x / (1 + vf32_sqrt(1 + x * x))), x);
}

ULNA_OUT_OF_LINE vf32 vf32_acosh(vf32 x) {
    return inverse_hyperbolic(x, x - 1 + vf32_sqrt(x - 1) * vf32_sqrt(x + 1));
}

ULNA_OUT_OF_LINE vf32 vf32_atanh(vf32 x) {
    const vf32 size = vf32_abs(x);
    const vf32 ratio = vf32_select(size > 1, vf32_splat(NAN), 2 * size / (1 - size));
    return vf32_with_sign(0.5F * vf32_log1p(ratio), x);
}

#endif
