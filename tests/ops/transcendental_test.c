// Our own transcendental functions, against the system's.
#include "support/test.h"

#include <math.h>

#include "base/arithmetic.h"
#include "ops/transcendental.h"

static const ulna_math *own_math(void) {
    return ulna_math_for(&(ulna_type){ULNA_INT8, &(ulna_quantization){.count = 1}});
}

static void expect_near(double actual, double expected, const char *name, double x) {
    const bool is_near = isfinite(expected)
                             ? fabs(actual - expected) <= 1e-12 * fmax(fabs(expected), 1)
                         : isnan(expected) ? isnan(actual)
                                           : actual == expected;
    if (!is_near) {
        fail_msg("%s(%.17g) is %.17g, not %.17g", name, x, actual, expected);
    }
}

#define EXPECT_SAME(name, x) expect_near(own_math()->name(x), name(x), #name, x)

static void expect_all_same(double x) {
    EXPECT_SAME(exp, x);
    EXPECT_SAME(expm1, x);
    EXPECT_SAME(log, x);
    EXPECT_SAME(log1p, x);
    EXPECT_SAME(erf, x);
    EXPECT_SAME(erfc, x);
    EXPECT_SAME(sin, x);
    EXPECT_SAME(cos, x);
    EXPECT_SAME(tan, x);
    EXPECT_SAME(asin, x);
    EXPECT_SAME(acos, x);
    EXPECT_SAME(atan, x);
    EXPECT_SAME(sinh, x);
    EXPECT_SAME(cosh, x);
    EXPECT_SAME(tanh, x);
    EXPECT_SAME(asinh, x);
    EXPECT_SAME(acosh, x);
    EXPECT_SAME(atanh, x);
}

TEST(functions_of_one_value_agree_with_the_system) {
    for (int step = -400; step <= 400; step++) {
        expect_all_same(step / 32.0);
    }
    const double edges[] = {1e-30, 300, -300, 1000, -1000, INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < ULNA_COUNT_OF(edges); i++) {
        expect_all_same(edges[i]);
    }
}

TEST(functions_of_two_values_agree_with_the_system) {
    for (int i = -12; i <= 12; i++) {
        for (int j = -12; j <= 12; j++) {
            expect_near(own_math()->pow(i / 4.0, j / 2.0), pow(i / 4.0, j / 2.0), "pow", i / 4.0);
            expect_near(own_math()->atan2(i, j), atan2(i, j), "atan2", i);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_of_one_value_agree_with_the_system),
        cmocka_unit_test(functions_of_two_values_agree_with_the_system),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
