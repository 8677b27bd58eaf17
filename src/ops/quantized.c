// The parts of the quantized arithmetic that are worked out once per node, and clamps.
#include "ops/quantized.h"

#include "base/arithmetic.h"
#include "ops/element.h"

ulna_rounding ulna_rounding_for(const ulna_type *output, const ulna_clamp *clamp) {
    const ulna_rounding whole = {
        .zero_point = ulna_type_zero_point(output, 0),
        .min = (int32_t)ulna_max(ulna_dtype_min(output->dtype), INT32_MIN),
        .max = (int32_t)ulna_min(ulna_dtype_max(output->dtype), INT32_MAX),
    };
    if (!clamp || !clamp->enabled) {
        return whole;
    }
    const float scale = ulna_type_scale(output, 0);
    return (ulna_rounding){whole.zero_point, ulna_quantize(clamp->min, scale, whole),
                           ulna_quantize(clamp->max, scale, whole)};
}

ulna_dynamic_range ulna_dynamic_range_of(float min, float max) {
    const float low = min < 0 ? min : 0;
    const float unit = ((max > 0 ? max : 0) - low) / 255;
    const float scale = unit > 0 && isfinite(unit) ? unit : 1;
    return (ulna_dynamic_range){scale, ulna_quantize(-low, scale, (ulna_rounding){0, 0, 255})};
}

double ulna_clamp_real(const ulna_clamp *clamp, double value) {
    if (!clamp->enabled) {
        return value;
    }
    const double raised = value < clamp->min ? clamp->min : value;
    return raised > clamp->max ? clamp->max : raised;
}

// The integer of `dtype` that is nearest to a whole number.
static int64_t nearest_integer(ulna_dtype dtype, double whole) {
    int64_t storage = 0;
    ulna_tensor scalar = {.type = {dtype, NULL}, .data = &storage};
    ulna_set_real(&scalar, 0, whole);
    return ulna_get_integer(&scalar, 0);
}

int64_t ulna_clamp_integer(const ulna_clamp *clamp, ulna_dtype dtype, int64_t value) {
    if (!clamp->enabled) {
        return value;
    }
    const int64_t min = nearest_integer(dtype, ceilf(clamp->min));
    const int64_t max = nearest_integer(dtype, floorf(clamp->max));
    const int64_t raised = ulna_integer_less(dtype, value, min) ? min : value;
    return ulna_integer_less(dtype, max, raised) ? max : raised;
}
