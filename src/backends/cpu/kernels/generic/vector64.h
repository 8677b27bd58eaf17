// Vectors of 64-bit elements, and elementary functions of float64. No multiply-add is fused, so
// every instruction set gives the same bits.
#ifndef ULNA_KERNELS_GENERIC_VECTOR64_H
#define ULNA_KERNELS_GENERIC_VECTOR64_H

#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/vector_math.h"

enum {
    LANES_64 = LANES / 2
};

typedef float half_vf32 __attribute__((vector_size(VECTOR_BYTES / 2)));

// Converts LANES_64 elements, for the reason that ELEMENTS_OF gives.
#define TO_DOUBLES(half)                                                                           \
    vf64 doubles;                                                                                  \
    ULNA_UNROLL                                                                                    \
    for (int i = 0; i < LANES_64; i++) {                                                           \
        doubles[i] = (half)[i];                                                                    \
    }                                                                                              \
    return doubles

ULNA_INLINE vf64 vf64_load_int32(const void *source) {
    int32_t __attribute__((vector_size(VECTOR_BYTES / 2))) integers;
    memcpy(&integers, source, sizeof integers);
    TO_DOUBLES(integers);
}

ULNA_INLINE vi64 vi64_load(const void *source) {
    return (vi64)vi32_load(source);
}

ULNA_INLINE vf64 vf64_load(const void *source) {
    return (vf64)vi32_load(source);
}

ULNA_INLINE vf64 vf64_load_floats(const void *source) {
    half_vf32 floats;
    memcpy(&floats, source, sizeof floats);
    TO_DOUBLES(floats);
}

// The lower lanes of a vector, or the upper; and the inverse.
ULNA_INLINE vf64 vf64_from_floats(vf32 vector, bool upper) {
    union {
        vf32 whole;
        half_vf32 halves[2];
    } both = {vector};
    return vf64_load_floats(&both.halves[upper]);
}

ULNA_INLINE vf32 vf32_from_doubles(vf64 lower, vf64 upper) {
    return __builtin_shufflevector(__builtin_convertvector(lower, half_vf32),
                                   __builtin_convertvector(upper, half_vf32),
                                   ULNA_EACH_LANE(LANE_NUMBER, 0));
}

ULNA_INLINE vf64 vf64_splat(double value) {
    return value - (vf64){0};
}

// The low halves of the elements of two vectors, or the high ones.
#define HALF_OF_LANE(lane, half) (2 * (lane) + (half))
ULNA_INLINE vi32 vi32_halves(vi64 a, vi64 b, bool high) {
    return high ? __builtin_shufflevector((vi32)a, (vi32)b, ULNA_EACH_LANE(HALF_OF_LANE, 1))
                : __builtin_shufflevector((vi32)a, (vi32)b, ULNA_EACH_LANE(HALF_OF_LANE, 0));
}

// The inverse: stores LANES elements of 64 bits.
#define JOINED_LANE(lane, part) ((lane) / 2 + (lane) % 2 * LANES + (part)*LANES_64)
ULNA_INLINE void vi64_store_joined(void *target, vi32 low, vi32 high) {
    vi32_store(target, __builtin_shufflevector(low, high, ULNA_EACH_LANE(JOINED_LANE, 0)));
    vi32_store((char *)target + VECTOR_BYTES,
               __builtin_shufflevector(low, high, ULNA_EACH_LANE(JOINED_LANE, 1)));
}

ULNA_INLINE vf64 vf64_select(vi64 mask, vf64 if_true, vf64 if_false) {
    return (vf64)((mask & (vi64)if_true) | (~mask & (vi64)if_false));
}

ULNA_INLINE vf64 vf64_keep_where(vi64 mask, vf64 x) {
    return (vf64)(mask & (vi64)x);
}

ULNA_INLINE vf64 vf64_abs(vf64 x) {
    return (vf64)((vi64)x & INT64_MAX);
}

ULNA_INLINE vf64 vf64_with_sign(vf64 magnitude, vf64 sign) {
    return (vf64)((vi64)magnitude | ((vi64)sign & INT64_MIN));
}

ULNA_INLINE vi64 vf64_is_nan(vf64 x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

#ifndef HAS_DOUBLE_EXTREMES
// A NaN in either is the result.
ULNA_INLINE vf64 vf64_max_or_nan(vf64 a, vf64 b) {
    return vf64_select((a > b) | vf64_is_nan(a), a, b);
}

ULNA_INLINE vf64 vf64_min_or_nan(vf64 a, vf64 b) {
    return vf64_select((a < b) | vf64_is_nan(a), a, b);
}
#endif

// NaN stays NaN.
ULNA_INLINE vf64 vf64_clamp(vf64 x, vf64 low, vf64 high) {
    x = vf64_select(x < low, low, x);
    return vf64_select(x > high, high, x);
}

#ifndef HAS_ROUNDING
// Halves go to even. Doubles from 2^52 up have no fraction.
ULNA_INLINE vf64 vf64_round(vf64 x) {
    const vf64 size = vf64_abs(x);
    return vf64_select(size < 0x1p52, vf64_with_sign(size + 0x1p52 - 0x1p52, x), x);
}

ULNA_INLINE vf64 vf64_floor(vf64 x) {
    const vf64 nearest = vf64_round(x);
    return nearest - vf64_keep_where(nearest > x, vf64_splat(1));
}
#endif

ULNA_INLINE vf64 vf64_truncate(vf64 x) {
    return vf64_with_sign(vf64_floor(vf64_abs(x)), x);
}

// Only AVX-512 and NEON convert between int64 and float64. But a small integer that is added to
// the shifter lands in the low bits of its mantissa.
static const double SMALL_INTEGER_LIMIT = 0x1p51;
static const double INTEGER_SHIFTER = 0x1.8p52;

// Zero for an integer that is small.
ULNA_INLINE vu64 vi64_large_bits(vi64 x, bool is_unsigned) {
    return ((vu64)x + (is_unsigned ? 0 : UINT64_C(1) << 50)) >> 51;
}

ULNA_INLINE vf64 vf64_from_small(vi64 x) {
    return (vf64)((vu64)x + (vu64)vf64_splat(INTEGER_SHIFTER)) - INTEGER_SHIFTER;
}

// Rounds to nearest.
ULNA_INLINE vi64 vi64_from_small(vf64 x) {
    return (vi64)((vu64)(x + INTEGER_SHIFTER) - (vu64)vf64_splat(INTEGER_SHIFTER));
}

// The sum over i < count of coefficients[i * stride] x^i.
ULNA_INLINE vf64 vf64_series(vf64 x, const double *coefficients, int stride, int count) {
    vf64 sum = vf64_splat(coefficients[(count - 1) * stride]);
    ULNA_UNROLL
    for (int i = count - 2; i >= 0; i--) {
        sum = sum * x + coefficients[i * stride];
    }
    return sum;
}

// clang-format off
static const double INVERSE_FACTORIALS[] = {
    1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
    1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800, 1.0 / 87178291200,
    1.0 / 1307674368000, 1.0 / 20922789888000, 1.0 / 355687428096000, 1.0 / 6402373705728000,
    1.0 / 121645100408832000.0, 1.0 / 2432902008176640000.0, 1.0 / 51090942171709440000.0,
};
// clang-format on

// 2^n, for a whole n that a normal float64 can have as its exponent.
ULNA_INLINE vf64 vf64_power_of_two(vf64 n) {
    return (vf64)((vu64)(n + (INTEGER_SHIFTER + 1023)) << 52);
}

// x less n logarithms of 2, which is in two parts of which the first times n is exact.
ULNA_INLINE vf64 vf64_exp_rest(vf64 x, vf64 n) {
    return x - n * 0x1.62e42fee00000p-1 - n * 0x1.a39ef35793c76p-33;
}

// Step for step the exponential of ops/transcendental.h, so it may feed a quantized result.
ULNA_INLINE vf64 vf64_exp(vf64 x) {
    const vf64 bounded = vf64_clamp(x, vf64_splat(-750), vf64_splat(750));
    const vf64 n = vf64_with_sign(vf64_floor(vf64_abs(bounded * M_LOG2E) + 0.5), x);
    const vf64 rest = vf64_exp_rest(bounded, n);
    const vf64 even = vf64_series(rest * rest, INVERSE_FACTORIALS, 2, 7);
    const vf64 odd = vf64_series(rest * rest, INVERSE_FACTORIALS + 1, 2, 7);
    const vf64 half = n * 0.5 + INTEGER_SHIFTER - INTEGER_SHIFTER;
    return (even + odd * rest) * vf64_power_of_two(half) * vf64_power_of_two(n - half);
}

// e^x, to the precision and within the range of float32.
ULNA_INLINE vf64 vf64_rough_exp(vf64 x) {
    x = vf64_clamp(x, vf64_splat(-200), vf64_splat(200));
    const vf64 n = x * M_LOG2E + INTEGER_SHIFTER - INTEGER_SHIFTER;
    return vf64_series(x - n * M_LN2, INVERSE_FACTORIALS, 1, 9) * vf64_power_of_two(n);
}

// tanh x is -m / (m + 2), where m = e^-2x - 1.
ULNA_INLINE vf64 vf64_tanh(vf64 x) {
    const vf64 size = vf64_abs(x);
    const vf64 power = vf64_select(size > 20, vf64_splat(20), size) * -2;
    const vf64 n = power * M_LOG2E + INTEGER_SHIFTER - INTEGER_SHIFTER;
    const vf64 rest = vf64_exp_rest(power, n);
    const vf64 scale = vf64_power_of_two(n);
    const vf64 m = scale * rest * vf64_series(rest, INVERSE_FACTORIALS + 1, 1, 13) + (scale - 1);
    return vf64_with_sign(vf64_abs(m / (m + 2)), x);
}

// For a positive normal number. 11 terms are exact to float64, and 6 to float32.
ULNA_INLINE vf64 vf64_log_of_normal(vf64 x, int terms) {
    static const double SERIES[] = {2,        2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9, 2.0 / 11,
                                    2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
    const vu64 root_half = (vu64)vf64_splat(M_SQRT1_2);
    const vu64 bits = (vu64)x + ((vu64)vf64_splat(1) - root_half);
    const vf64 exponent = vf64_from_small((vi64)(bits >> 52) - 1023);
    const vf64 mantissa = (vf64)((bits & ((UINT64_C(1) << 52) - 1)) + root_half);
    const vf64 s = (mantissa - 1) / (mantissa + 1);
    return exponent * M_LN2 + s * vf64_series(s * s, SERIES, 1, terms);
}

#endif
