// Random types, shapes and tensors for the recipes.
#include "harness/trial.h"

#include <string.h>

#include "backends/traits.h"

int64_t trial_int(trial *t, int64_t low, int64_t high) {
    const uint64_t span = (uint64_t)(high - low);
    const size_t count = span > UINT8_MAX ? sizeof(uint32_t) : 1;
    if (t->script.size < count) {
        // A size of 1 makes strides coincide, which planners take advantage of.
        const bool is_one = low == 1 && span > 6 && test_random_int(&t->random, 0, 7) == 0;
        return is_one ? 1 : test_random_int(&t->random, low, high);
    }
    uint32_t choice = 0;
    memcpy(&choice, t->script.bytes, count);
    t->script = (trial_script){t->script.bytes + count, t->script.size - count};
    return low + (int64_t)(choice % (span + 1));
}

float trial_float(trial *t, float low, float high) {
    return test_random_float(&t->random, low, high);
}

bool trial_one_in(trial *t, int odds) {
    return trial_int(t, 0, odds - 1) == 0;
}

int trial_signed_axis(trial *t, int axis, int rank) {
    return trial_one_in(t, 2) ? axis - rank : axis;
}

ulna_clamp trial_clamp(trial *t) {
    const ulna_clamp clamps[] = {{0}, {0}, {true, 0, INFINITY}, {true, 0, 6}, {true, -1, 1}};
    return clamps[trial_int(t, 0, ULNA_COUNT_OF(clamps) - 1)];
}

ulna_type trial_quantized_type(trial *t, ulna_dtype dtype) {
    const int64_t min = ulna_dtype_min(dtype);
    const int64_t span = ulna_dtype_max(dtype) - min;
    const int64_t zero_point = dtype == ULNA_INT16  ? 0
                               : trial_one_in(t, 6) ? min
                                                    : min + trial_int(t, span / 4, span * 3 / 4);
    // Powers of two make exact ties, which test the rounding.
    const float range = trial_one_in(t, 4) ? 4 : trial_float(t, 3, 8);
    return ulna_build_quantized_type(&t->builder, dtype, range / (float)(span + 1),
                                     (int32_t)zero_point);
}

ulna_type trial_type(trial *t, uint32_t kinds) {
    static const struct {
        ulna_dtype dtype;
        uint32_t kind;
        int weight;
    } CHOICES[] = {
        {ULNA_FLOAT32, ULNA_FLOATS, 16}, {ULNA_FLOAT16, ULNA_FLOATS, 3},
        {ULNA_BFLOAT16, ULNA_FLOATS, 1}, {ULNA_FLOAT64, ULNA_FLOATS, 1},
        {ULNA_INT8, ULNA_QUANTIZED, 8},  {ULNA_UINT8, ULNA_QUANTIZED, 5},
        {ULNA_INT16, ULNA_QUANTIZED, 2}, {ULNA_INT32, ULNA_INTEGERS, 5},
        {ULNA_INT64, ULNA_INTEGERS, 3},  {ULNA_INT8, ULNA_INTEGERS, 1},
        {ULNA_UINT8, ULNA_INTEGERS, 1},  {ULNA_INT16, ULNA_INTEGERS, 1},
        {ULNA_UINT16, ULNA_INTEGERS, 1}, {ULNA_UINT32, ULNA_INTEGERS, 1},
        {ULNA_UINT64, ULNA_INTEGERS, 1}, {ULNA_BOOL, ULNA_BOOLS, 3},
    };
    for (;;) {
        const int64_t i = trial_int(t, 0, ULNA_COUNT_OF(CHOICES) - 1);
        if (CHOICES[i].kind & kinds && trial_int(t, 1, 16) <= CHOICES[i].weight) {
            return CHOICES[i].kind == ULNA_QUANTIZED ? trial_quantized_type(t, CHOICES[i].dtype)
                                                     : (ulna_type){CHOICES[i].dtype, NULL};
        }
    }
}

ulna_type trial_rescaled(trial *t, const ulna_type *type) {
    return type->quantization && !trial_one_in(t, 4) ? trial_quantized_type(t, type->dtype) : *type;
}

ulna_type trial_result_type(trial *t, const ulna_type *type) {
    const ulna_type result = trial_rescaled(t, type);
    return result.quantization && trial_one_in(t, 12)
               ? ulna_build_quantized_type(&t->builder, result.dtype,
                                           ldexpf(1, -(int)trial_int(t, 24, 40)),
                                           ulna_type_zero_point(&result, 0))
               : result;
}

// Most are small, with a last axis that leaves a remainder of any vector. A few are large enough to
// be shared among threads.
ulna_shape trial_shape(trial *t, int min_rank, int max_rank) {
    const int64_t usual_rank = ulna_clip(4, min_rank, max_rank);
    ulna_shape shape = {
        .rank = (int)trial_int(t, min_rank, trial_one_in(t, 4) ? max_rank : usual_rank)};
    const bool is_large = !t->is_dynamic && trial_one_in(t, 16);
    int64_t room = is_large ? 80000 : 600;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        const int64_t most = is_large ? (axis == 0 ? room : 70)
                             : axis == shape.rank - 1 && trial_one_in(t, 2) ? 70
                                                                            : 6;
        shape.dims[axis] = trial_int(t, 1, ulna_min(most, room));
        room /= shape.dims[axis];
    }
    return shape;
}

int64_t trial_vary(trial *t, int64_t size) {
    if (!t->is_dynamic || t->varying_count == 3 || trial_one_in(t, 3)) {
        return size;
    }
    t->least[t->varying_count] = size;
    return -2 - t->varying_count++;
}

ulna_shape trial_vary_shape(trial *t, ulna_shape shape, uint32_t fixed_axes) {
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] =
            fixed_axes >> axis & 1 ? shape.dims[axis] : trial_vary(t, shape.dims[axis]);
    }
    return shape;
}

ulna_shape trial_broadcastable(trial *t, const ulna_shape *whole) {
    ulna_shape shape = {0};
    for (int axis = trial_one_in(t, 2) ? 0 : (int)trial_int(t, 0, whole->rank); axis < whole->rank;
         axis++) {
        shape.dims[shape.rank++] = trial_one_in(t, 3) ? 1 : whole->dims[axis];
    }
    return shape;
}

// Plain integers are mostly small, and sometimes at the ends of their type.
static int64_t usual_integer(test_random *random, const ulna_type *type) {
    const int64_t min = ulna_dtype_min(type->dtype);
    const int64_t max = ulna_dtype_max(type->dtype);
    if (type->quantization || type->dtype == ULNA_BOOL) {
        return test_random_int(random, min, max);
    }
    const int64_t rare[] = {min, max, 0, -1, (int64_t)test_random_bits(random)};
    const int64_t choice = test_random_int(random, 0, 39);
    return choice < 5 ? rare[choice] : test_random_int(random, ulna_max(min, -20), 20);
}

void trial_fill(test_random *random, ulna_tensor *tensor, trial_range range) {
    const bool is_usual = range.low == range.high;
    const int64_t count = ulna_shape_count(&tensor->shape);
    for (int64_t i = 0; i < count; i++) {
        if (ulna_dtype_is_float(tensor->type.dtype)) {
            ulna_set_real(tensor, i,
                          test_random_float(random, is_usual ? -2 : (float)range.low,
                                            is_usual ? 2 : (float)range.high));
        } else if (is_usual || tensor->type.quantization) {
            ulna_set_integer(tensor, i, usual_integer(random, &tensor->type));
        } else {
            ulna_set_integer(tensor, i,
                             test_random_int(random, (int64_t)range.low, (int64_t)range.high));
        }
    }
}

void trial_add_specials(trial *t, ulna_tensor *tensor) {
    static const float SPECIALS[] = {0,      -0.0F, 1,      -1,       0.5F,      100, -100,
                                     1e-20F, 1e30F, -1e30F, INFINITY, -INFINITY, NAN};
    for (int64_t i = 0; i < ulna_shape_count(&tensor->shape); i++) {
        if (ulna_dtype_is_float(tensor->type.dtype) && trial_one_in(t, 3)) {
            ulna_set_real(tensor, i, SPECIALS[trial_int(t, 0, ULNA_COUNT_OF(SPECIALS) - 1)]);
        }
    }
}

void *trial_check(trial *t, void *built) {
    if (t->builder.status != ULNA_OK || !built) {
        test_fail(&t->error, __FILE__, __LINE__);
    }
    return built;
}

static ulna_shape declared(ulna_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = ulna_max(shape.dims[axis], ULNA_UNKNOWN);
    }
    return shape;
}

ulna_tensor *trial_input_in(trial *t, const ulna_type *type, ulna_shape shape, trial_range range) {
    const int index = t->builder.graph->input_count;
    assert_in_range(index, 0, TRIAL_MAX_INPUTS - 1);
    t->input_shapes[index] = shape;
    t->input_ranges[index] = range;
    shape = declared(shape);
    return trial_check(t, ulna_build_input(&t->builder, type, &shape));
}

ulna_tensor *trial_input(trial *t, const ulna_type *type, ulna_shape shape) {
    return trial_input_in(t, type, shape, (trial_range){0});
}

ulna_tensor *trial_constant(trial *t, const ulna_type *type, ulna_shape shape, trial_range range) {
    ulna_tensor *constant = trial_check(t, ulna_build_constant(&t->builder, type, &shape, NULL));
    trial_fill(&t->random, constant, range);
    return constant;
}

ulna_tensor *trial_operand(trial *t, const ulna_type *type, ulna_shape shape, trial_range range) {
    const ulna_shape known = declared(shape);
    return ulna_shape_is_known(&known) && trial_one_in(t, 3)
               ? trial_constant(t, type, shape, range)
               : trial_input_in(t, type, shape, range);
}

// Some kernels need that. A few weights are left as they are, which those must notice.
static void keep_pairs_small(trial *t, const ulna_tensor *weights) {
    const int64_t count = (int64_t)ulna_tensor_count(weights);
    for (int64_t i = 0; i < count; i++) {
        int8_t *weight = (int8_t *)weights->data + i;
        if (!trial_one_in(t, (int)count)) {
            *weight = (int8_t)ulna_clip(*weight, -ULNA_MAX_PAIR / 2, ULNA_MAX_PAIR / 2);
        }
    }
}

ulna_tensor *trial_weights(trial *t, const ulna_type *type, bool is_hybrid, ulna_shape shape,
                           int channel_axis, int64_t depth) {
    const float largest = 1.7F / sqrtf((float)ulna_max(depth, 1));
    if (!type->quantization && !is_hybrid) {
        return trial_constant(t, type, shape,
                              ulna_dtype_is_float(type->dtype) ? (trial_range){-largest, largest}
                                                               : (trial_range){0});
    }
    const ulna_dtype dtype = trial_one_in(t, 12) ? TRIAL_PICK(t, ULNA_INT4, ULNA_INT8, ULNA_UINT8)
                             : type->dtype == ULNA_UINT8 ? ULNA_UINT8
                                                         : ULNA_INT8;
    const int64_t count = trial_one_in(t, dtype == ULNA_UINT8 ? 6 : 1) && !trial_one_in(t, 4)
                              ? shape.dims[channel_axis]
                              : 1;
    const bool is_offset = dtype == ULNA_UINT8 || (dtype == ULNA_INT8 && trial_one_in(t, 10));
    ulna_quantization *quantization = ulna_build_memory(&t->builder, 1, sizeof *quantization);
    float *scales = ulna_build_memory(&t->builder, count, sizeof *scales);
    int32_t *zero_points =
        trial_check(t, ulna_build_memory(&t->builder, count, sizeof *zero_points));
    for (int64_t i = 0; i < count; i++) {
        scales[i] = largest * trial_float(t, 0.5F, 1) / (dtype == ULNA_INT4 ? 8 : 128);
        zero_points[i] =
            (dtype == ULNA_UINT8 ? 128 : 0) + (is_offset ? (int32_t)trial_int(t, -12, 12) : 0);
    }
    *quantization = (ulna_quantization){count, channel_axis, 0, scales, zero_points};
    ulna_tensor *weights =
        trial_constant(t, &(ulna_type){dtype, quantization}, shape, (trial_range){0});
    if (dtype == ULNA_INT8 && trial_one_in(t, 2)) {
        keep_pairs_small(t, weights);
    }
    return weights;
}

ulna_tensor *trial_bias(trial *t, const ulna_tensor *x, const ulna_tensor *weights,
                        int64_t channels) {
    if (trial_one_in(t, 5)) {
        return NULL;
    }
    if (!x->type.quantization) {
        return trial_constant(t, &x->type, ULNA_SHAPE(channels), (trial_range){-1, 1});
    }
    const double steps = 0.5 / ulna_type_scale(&x->type, 0) / ulna_type_scale(&weights->type, 0);
    const ulna_dtype dtype = x->type.dtype == ULNA_INT16 ? ULNA_INT64 : ULNA_INT32;
    return trial_constant(t, ULNA_TYPE(dtype), ULNA_SHAPE(channels), (trial_range){-steps, steps});
}

void trial_output(trial *t, ulna_tensor *tensor) {
    assert_in_range(t->output_count, 0, TRIAL_MAX_INPUTS - 1);
    t->outputs[t->output_count++] = trial_check(t, tensor);
}

void trial_finish(trial *t, const ulna_node_spec *spec) {
    ulna_tensor **outputs = trial_check(t, ulna_build_node(&t->builder, spec));
    for (int i = 0; i < (spec->op->outputs == ULNA_MANY ? spec->output_count : spec->op->outputs);
         i++) {
        trial_output(t, outputs[i]);
    }
}
