// Compares a result with the reference's.
#include "harness/harness.h"

static double tolerance_for(ulna_dtype dtype, double tolerance) {
    const double coarsest = dtype == ULNA_FLOAT16 ? 4e-3 : dtype == ULNA_BFLOAT16 ? 3e-2 : 0;
    return tolerance > 0 ? fmax(tolerance, coarsest) : 0;
}

// A sum that cancels is no more exact than its terms, which the recipes keep near 1.
static double typical_size(const ulna_tensor *tensor) {
    double largest = 0.1;
    for (int64_t i = 0; i < ulna_shape_count(&tensor->shape) && largest < 1; i++) {
        largest = fmax(largest, fabs(ulna_get_real(tensor, i)));
    }
    return fmin(largest, 1);
}

static bool is_near(double expected, double actual, double limit) {
    return isfinite(expected) ? fabs(expected - actual) <= limit
           : isnan(expected)  ? isnan(actual)
                              : expected == actual;
}

bool harness_tensors_match(const ulna_tensor *expected, const ulna_tensor *actual, double tolerance,
                           ulna_error *out_why) {
    if (!ulna_type_equal(&expected->type, &actual->type) ||
        !ulna_shape_equal(&expected->shape, &actual->shape)) {
        ulna_error_set(out_why, ULNA_RUN_FAILED, "%s%s, not %s%s",
                       ulna_type_text(&actual->type).text, ulna_shape_text(&actual->shape).text,
                       ulna_type_text(&expected->type).text,
                       ulna_shape_text(&expected->shape).text);
        return false;
    }
    const bool is_float = ulna_dtype_is_float(expected->type.dtype);
    const double share = tolerance_for(expected->type.dtype, tolerance);
    const double typical = typical_size(expected);
    const int64_t count = ulna_shape_count(&expected->shape);
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++) {
        const double want =
            is_float ? ulna_get_real(expected, i) : (double)ulna_get_integer(expected, i);
        const double got =
            is_float ? ulna_get_real(actual, i) : (double)ulna_get_integer(actual, i);
        const bool matches = is_float
                                 ? is_near(want, got, share * (fabs(want) + typical))
                                 : ulna_get_integer(expected, i) == ulna_get_integer(actual, i);
        if (!matches && wrong++ == 0) {
            ulna_error_set(out_why, ULNA_RUN_FAILED, "element %" PRId64 " of %s is %.9g, not %.9g",
                           i, ulna_shape_text(&expected->shape).text, got, want);
        }
    }
    if (wrong) {
        ulna_error_append(out_why, " (%" PRId64 " of %" PRId64 " differ)", wrong, count);
    }
    return wrong == 0;
}
