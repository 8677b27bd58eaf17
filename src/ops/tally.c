// Sums, products and extremes of elements of any type.
#include "ops/tally.h"

#include "base/arithmetic.h"

ulna_tally ulna_tally_start(ulna_reduce_kind kind, const ulna_type *type) {
    ulna_tally tally = {
        .kind = kind,
        .type = type,
        .is_real =
            ulna_dtype_is_float(type->dtype) || (type->quantization && kind == ULNA_REDUCE_PRODUCT),
    };
    if (kind == ULNA_REDUCE_PRODUCT) {
        tally.real = 1;
        tally.integer = 1;
    } else if (kind == ULNA_REDUCE_MAX) {
        tally.real = -INFINITY;
        tally.integer = type->quantization ? INT64_MIN : ulna_dtype_min(type->dtype);
    } else if (kind == ULNA_REDUCE_MIN) {
        tally.real = INFINITY;
        tally.integer = type->quantization           ? INT64_MAX
                        : type->dtype == ULNA_UINT64 ? -1
                                                     : ulna_dtype_max(type->dtype);
    }
    return tally;
}

static double add_real(const ulna_tally *tally, double value) {
    const double so_far = tally->real;
    switch (tally->kind) {
    case ULNA_REDUCE_PRODUCT:
        return tally->type->quantization ? (float)(so_far * value) : so_far * value;
    case ULNA_REDUCE_MAX:
        return value > so_far || isnan(value) ? value : so_far;
    case ULNA_REDUCE_MIN:
        return value < so_far || isnan(value) ? value : so_far;
    default:
        return so_far + (tally->of_squares ? value * value : value);
    }
}

static int64_t add_integer(const ulna_tally *tally, int64_t value) {
    const ulna_dtype dtype = tally->type->quantization ? ULNA_INT64 : tally->type->dtype;
    const int64_t so_far = tally->integer;
    const uint64_t bits = (uint64_t)value;
    switch (tally->kind) {
    case ULNA_REDUCE_PRODUCT:
        return (int64_t)((uint64_t)so_far * bits);
    case ULNA_REDUCE_MAX:
        return ulna_integer_less(dtype, so_far, value) ? value : so_far;
    case ULNA_REDUCE_MIN:
        return ulna_integer_less(dtype, value, so_far) ? value : so_far;
    default:
        return (int64_t)((uint64_t)so_far + (tally->of_squares ? bits * bits : bits));
    }
}

void ulna_tally_add(ulna_tally *tally, const ulna_tensor *tensor, int64_t index) {
    if (tally->is_real) {
        tally->real = add_real(tally, ulna_get_real(tensor, index));
    } else {
        tally->integer = add_integer(tally, ulna_get_steps(tensor, index));
    }
}

static float output_steps(const ulna_tally *tally, int64_t divisor, const ulna_type *output) {
    const float scale = ulna_type_scale(output, 0);
    const float ratio = ulna_combined_scale(ulna_type_scale(tally->type, 0), 1, scale);
    if (tally->is_real) {
        return (float)tally->real / scale;
    }
    return tally->of_squares ? sqrtf((float)tally->integer / (float)divisor) * ratio
                             : (float)tally->integer * (ratio / (float)divisor);
}

void ulna_tally_store(const ulna_tally *tally, int64_t count, const ulna_clamp *clamp,
                      ulna_tensor *output, int64_t index) {
    const ulna_clamp bounds = clamp ? *clamp : (ulna_clamp){0};
    const bool is_mean = tally->kind == ULNA_REDUCE_MEAN;
    const int64_t divisor = is_mean ? ulna_max(count, 1) : 1;
    if (output->type.quantization) {
        const float steps = output_steps(tally, divisor, &output->type);
        ulna_set_integer(output, index, ulna_round(steps, ulna_rounding_for(&output->type, clamp)));
    } else if (tally->is_real) {
        const double value = is_mean ? tally->real / (double)count : tally->real;
        ulna_set_real(output, index,
                      ulna_clamp_real(&bounds, tally->of_squares ? sqrt(value) : value));
    } else if (output->type.dtype == ULNA_UINT64) {
        ulna_set_wrapped(output, index, (uint64_t)tally->integer / (uint64_t)divisor, &bounds);
    } else {
        ulna_set_wrapped(output, index, (uint64_t)(tally->integer / divisor), &bounds);
    }
}
