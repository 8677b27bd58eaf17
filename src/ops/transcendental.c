// Transcendental functions that give the same bits on every system. Each reduces its argument and
// sums a series.
#include "ops/transcendental.h"

#include <math.h>
#include <string.h>

// For an exponent that a normal float64 can have.
static double power_of_two(int64_t exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

// Loading a quantized network calls this for each entry of its tables, so it is kept quick.
static double own_exp(double x) {
    static const double INVERSE_FACTORIALS[] = {
        1,
        1,
        1.0 / 2,
        1.0 / 6,
        1.0 / 24,
        1.0 / 120,
        1.0 / 720,
        1.0 / 5040,
        1.0 / 40320,
        1.0 / 362880,
        1.0 / 3628800,
        1.0 / 39916800,
        1.0 / 479001600,
        1.0 / 6227020800,
    };
    if (!(fabs(x) < 750)) {
        return x < 0 ? 0 : x * INFINITY;
    }
    // The logarithm of 2 in two parts, of which the first times `doublings` is exact.
    const int doublings = (int)(x * M_LOG2E + copysign(0.5, x));
    const double rest = x - doublings * 0x1.62e42fee00000p-1 - doublings * 0x1.a39ef35793c76p-33;
    const double square = rest * rest;
    double even = 0;
    double odd = 0;
    for (int n = 12; n >= 0; n -= 2) {
        even = even * square + INVERSE_FACTORIALS[n];
        odd = odd * square + INVERSE_FACTORIALS[n + 1];
    }
    return (even + odd * rest) * power_of_two(doublings / 2) *
           power_of_two(doublings - doublings / 2);
}

// x + sign x^3 / 3 + x^5 / 5 + ...: the arctangent or its hyperbolic twin, for |x| up to 0.2.
static double odd_series(double x, double sign) {
    double sum = 0;
    for (int n = 25; n >= 1; n -= 2) {
        sum = 1.0 / n + sum * sign * x * x;
    }
    return sum * x;
}

static double own_log(double x) {
    if (!(x > 0) || isinf(x)) {
        return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    }
    int exponent;
    double mantissa = frexp(x, &exponent);
    if (mantissa < M_SQRT1_2) {
        mantissa *= 2;
        exponent--;
    }
    return exponent * M_LN2 + 2 * odd_series((mantissa - 1) / (mantissa + 1), 1);
}

static double own_erf(double x) {
    if (!(fabs(x) < 6)) {
        return isnan(x) ? x : copysign(1, x);
    }
    double term = x;
    double sum = 0;
    for (int n = 3; sum + term != sum; n += 2) {
        sum += term;
        term *= 2 * x * x / n;
    }
    return M_2_SQRTPI * own_exp(-x * x) * sum;
}

// The series of the sine if `first_power` is 1, and of the cosine if it is 0.
static double circular(double x, int first_power) {
    const double angle = remainder(x, 2 * M_PI);
    double sum = 1;
    for (int n = 30 + first_power; n >= 2; n -= 2) {
        sum = 1 - sum * angle * angle / (n * (n - 1));
    }
    return first_power ? sum * angle : sum;
}

static double own_atan(double x) {
    if (fabs(x) > 1) {
        return copysign(M_PI_2, x) - own_atan(1 / x);
    }
    const double half = x / (1 + sqrt(1 + x * x));
    return 4 * odd_series(half / (1 + sqrt(1 + half * half)), -1);
}

static double own_atan2(double y, double x) {
    const double angle = y == 0 && !isnan(x) ? y : own_atan(y / x);
    return signbit(x) ? angle + copysign(M_PI, y) : angle;
}

static double own_pow(double base, double exponent) {
    if (exponent == 0 || base == 1) {
        return 1;
    }
    if (base < 0 && exponent != rint(exponent)) {
        return NAN;
    }
    const double magnitude = own_exp(exponent * own_log(fabs(base)));
    return base < 0 && fmod(exponent, 2) != 0 ? -magnitude : magnitude;
}

#define DERIVED(name, formula)                                                                     \
    static double own_##name(double x) {                                                           \
        return formula;                                                                            \
    }

DERIVED(expm1, own_exp(x) - 1)
DERIVED(log1p, own_log(1 + x))
DERIVED(erfc, 1 - own_erf(x))
DERIVED(sin, circular(x, 1))
DERIVED(cos, circular(x, 0))
DERIVED(tan, circular(x, 1) / circular(x, 0))
DERIVED(asin, own_atan2(x, sqrt((1 - x) * (1 + x))))
DERIVED(acos, own_atan2(sqrt((1 - x) * (1 + x)), x))
DERIVED(sinh, (own_exp(x) - own_exp(-x)) / 2)
DERIVED(cosh, (own_exp(x) + own_exp(-x)) / 2)
DERIVED(tanh, copysign(1 - 2 / (own_exp(2 * fabs(x)) + 1), x))
DERIVED(asinh, copysign(own_log(fabs(x) + sqrt(x * x + 1)), x))
DERIVED(acosh, x < 1 ? NAN : own_log(x + sqrt((x - 1) * (x + 1))))
DERIVED(atanh, own_log((1 + x) / (1 - x)) / 2)

const ulna_math *ulna_math_for(const ulna_type *result) {
    static const ulna_math OWN = {
        own_exp,  own_expm1, own_log,   own_log1p, own_erf,  own_erfc,  own_sin,
        own_cos,  own_tan,   own_asin,  own_acos,  own_atan, own_sinh,  own_cosh,
        own_tanh, own_asinh, own_acosh, own_atanh, own_pow,  own_atan2,
    };
    static const ulna_math SYSTEM = {
        exp,  expm1, log,  log1p, erf,  erfc,  sin,   cos,   tan, asin,
        acos, atan,  sinh, cosh,  tanh, asinh, acosh, atanh, pow, atan2,
    };
    return result->quantization ? &OWN : &SYSTEM;
}
