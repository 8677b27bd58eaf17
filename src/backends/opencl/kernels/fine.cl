// Numbers for formulas that the reference kernels work out in float64.
//
// A float result needs only float32. A quantized one must come to the same step, so with PRECISE a
// number is the sum of two floats. That has about 46 bits, and needs no float64 on the device.
#include "arithmetic.cl"

#if !PRECISE

typedef float fine;

#define fine_of(x) (float)(x)
#define coarse(x) (x)
#define fine_add(a, b) ((a) + (b))
#define fine_mul(a, b) ((a) * (b))
#define fine_div(a, b) ((a) / (b))
#define fine_sqrt(x) sqrt(x)
#define fine_exp(x) exp(x)
#define fine_log(x) log(x)
#define fine_pow(a, b) pow(a, b)

#else

typedef float2 fine;
typedef fine value_f64;

#define fine_of(x) (fine)((float)(x), 0)
#define coarse(number) (number).x

// `rest` is small beside `most`, and means nothing if that is not finite.
INLINE fine fine_join(float most, float rest) {
    const float sum = most + rest;
    return isfinite(sum) ? (fine)(sum, rest - (sum - most)) : fine_of(most);
}

static fine fine_add(fine a, fine b) {
    const float sum = a.x + b.x;
    const float share = sum - a.x;
    return fine_join(sum, (a.x - (sum - share)) + (b.x - share) + (a.y + b.y));
}

static fine fine_mul(fine a, fine b) {
    const float product = a.x * b.x;
    return fine_join(product, fma(a.x, b.x, -product) + (a.x * b.y + a.y * b.x));
}

static fine fine_div(fine a, fine b) {
    const float rough = exact_divide(a.x, b.x);
    return fine_join(rough, exact_divide(fma(-rough, b.x, a.x) + (a.y - rough * b.y), b.x));
}

static fine fine_sqrt(fine x) {
    const float rough = exact_sqrt(x.x);
    return fine_join(rough, (fma(-rough, rough, x.x) + x.y) / (2 * rough));
}

// Beyond this power of e, the second float would leave the normal range.
#define FINE_REACH 70

// Taylor's series times 12!, which makes each coefficient an exact float.
static fine fine_exp(fine x) {
    if (!(fabs(x.x) < FINE_REACH)) {
        return fine_of(exp(x.x));
    }
    const fine log_2 = (fine)(0x1.62e430p-1F, -0x1.05c610p-29F);
    const float doublings = rint(x.x * M_LOG2E_F);
    const fine rest = fine_add(x, fine_mul(fine_of(-doublings), log_2));
    fine sum = fine_of(1);
    float coefficient = 1;
    UNROLL_BY(1)
    for (int n = 12; n > 0; n--) {
        coefficient *= n;
        sum = fine_add(fine_mul(sum, rest), fine_of(coefficient));
    }
    return ldexp(fine_div(sum, fine_of(coefficient)), (int)doublings);
}

static fine fine_log(fine x) {
    const float rough = log(x.x);
    if (!(fabs(rough) < FINE_REACH)) {
        return fine_of(rough);
    }
    const fine excess = fine_add(fine_mul(x, fine_exp(fine_of(-rough))), fine_of(-1));
    return fine_add(fine_add(fine_of(rough), excess), fine_of(-0.5F * excess.x * excess.x));
}

static fine fine_pow(fine base, float exponent) {
    if (exponent == 0 || all(base == fine_of(1))) {
        return fine_of(1);
    }
    if (base.x < 0 && exponent != rint(exponent)) {
        return fine_of(NAN);
    }
    const fine size = fine_exp(fine_mul(fine_of(exponent), fine_log(base.x < 0 ? -base : base)));
    return base.x < 0 && fmod(exponent, 2) != 0 ? -size : size;
}

// For |x| up to 1. Halving the angle twice makes the series short.
static fine fine_atan(fine x) {
    UNROLL_BY(1)
    for (int i = 0; i < 2; i++) {
        x = fine_div(x, fine_add(fine_of(1), fine_sqrt(fine_add(fine_of(1), fine_mul(x, x)))));
    }
    const fine square = fine_mul(x, x);
    fine sum = 0;
    UNROLL_BY(1)
    for (int n = 21; n > 0; n -= 2) {
        sum = fine_add(fine_div(fine_of(1), fine_of(n)), -fine_mul(sum, square));
    }
    return 4 * fine_mul(sum, x);
}

static fine fine_atan2(fine y, float x) {
    const fine right_angle = (fine)(0x1.921fb6p0F, -0x1.777a5cp-25F) * copysign(1.0F, y.x);
    if (fabs(y.x) > fabs(x)) {
        return fine_add(right_angle, -fine_atan(fine_div(fine_of(x), y)));
    }
    const fine angle = y.x == 0 ? y : fine_atan(fine_div(y, fine_of(x)));
    return signbit(x) ? fine_add(angle, 2 * right_angle) : angle;
}

#endif
