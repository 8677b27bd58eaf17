// Random elementwise operators, reductions and normalizations.
#include "harness/trial.h"

#include "ops/elementwise.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

static const uint32_t REALS = ULNA_FLOATS | ULNA_QUANTIZED;

static ulna_shape any_shape(trial *t) {
    ulna_shape shape = trial_shape(t, 0, ULNA_MAX_RANK);
    if (shape.rank && trial_one_in(t, 30)) {
        shape.dims[trial_int(t, 0, shape.rank - 1)] = 0;
    }
    return trial_vary_shape(t, shape, 0);
}

static void unary(trial *t) {
    const ulna_unary_kind kind = trial_int(t, 0, ULNA_UNARY_NOT);
    const bool keeps_integers = kind <= ULNA_UNARY_SQUARE || kind == ULNA_UNARY_CLAMP;
    const ulna_type type = trial_type(t, kind == ULNA_UNARY_NOT ? ULNA_INTEGERS | ULNA_BOOLS
                                         : keeps_integers       ? ULNA_NUMBERS
                                                                : REALS);
    const ulna_type result = trial_rescaled(t, &type);
    const ulna_unary_attrs attrs = {kind, trial_float(t, -1, 1), trial_float(t, 1, 2)};
    const double reach = !ulna_dtype_is_float(type.dtype) ? 0
                         : kind == ULNA_UNARY_TAN         ? 1.4
                                                          : (double)TRIAL_PICK(t, 1, 4, 30);
    TRIAL_FINISH(t, &ulna_op_unary, &attrs, &result,
                 trial_input_in(t, &type, any_shape(t), (trial_range){-reach, reach}));
}

static void binary(trial *t) {
    const ulna_binary_kind kind =
        trial_int(t, 0, trial_one_in(t, 3) ? ULNA_BINARY_FLOOR_DIV : ULNA_BINARY_GREATER_EQUAL);
    const bool is_bitwise = kind >= ULNA_BINARY_AND && kind <= ULNA_BINARY_SHIFT_RIGHT;
    const bool compares = kind >= ULNA_BINARY_EQUAL;
    const uint32_t bools =
        (kind >= ULNA_BINARY_AND && kind <= ULNA_BINARY_XOR) || compares ? ULNA_BOOLS : 0;
    const ulna_type type = trial_type(t, bools | (is_bitwise                  ? ULNA_INTEGERS
                                                  : kind == ULNA_BINARY_ATAN2 ? REALS
                                                                              : ULNA_NUMBERS));
    const ulna_type other = trial_rescaled(t, &type);
    const ulna_type result = compares ? (ulna_type){0} : trial_result_type(t, &type);
    const ulna_binary_attrs attrs = {kind,
                                     compares || is_bitwise ? (ulna_clamp){0} : trial_clamp(t)};
    const ulna_shape shape = any_shape(t);
    ulna_tensor *a =
        trial_input(t, &type, trial_one_in(t, 5) ? trial_broadcastable(t, &shape) : shape);
    ulna_tensor *b = trial_operand(
        t, &other, trial_one_in(t, 3) ? shape : trial_broadcastable(t, &shape), (trial_range){0});
    const bool swaps = trial_one_in(t, 3);
    TRIAL_FINISH(t, &ulna_op_binary, &attrs, &result, swaps ? b : a, swaps ? a : b);
}

static void select_values(trial *t) {
    const ulna_type type = trial_type(t, ULNA_MOVABLE);
    const ulna_shape shape = any_shape(t);
    t->tolerance = 0;
    TRIAL_FINISH(t, &ulna_op_select, NULL, NULL,
                 trial_input(t, ULNA_TYPE(ULNA_BOOL), trial_broadcastable(t, &shape)),
                 trial_input(t, &type, shape),
                 trial_operand(t, &type, trial_broadcastable(t, &shape), (trial_range){0}));
}

static void convert(trial *t) {
    const ulna_type from = trial_type(t, ULNA_MOVABLE);
    const ulna_type to = trial_type(t, ULNA_MOVABLE);
    const double reach =
        ulna_dtype_is_float(from.dtype) ? (double)TRIAL_PICK(t, 3, 3, 300, 60000) : 0;
    TRIAL_FINISH(t, &ulna_op_convert, NULL, &to,
                 trial_input_in(t, &from, any_shape(t), (trial_range){-reach, reach}));
}

static void special_values(trial *t) {
    static void (*const RECIPES[])(trial *) = {unary, unary, binary, binary, convert};
    t->has_specials = true;
    RECIPES[trial_int(t, 0, ULNA_COUNT_OF(RECIPES) - 1)](t);
}

static void lookup(trial *t) {
    const ulna_type from = trial_quantized_type(t, TRIAL_PICK(t, ULNA_INT8, ULNA_UINT8));
    const ulna_type to = trial_type(t, trial_one_in(t, 4) ? ULNA_MOVABLE : ULNA_QUANTIZED);
    TRIAL_FINISH(t, &ulna_op_lookup, NULL, NULL, trial_input(t, &from, any_shape(t)),
                 trial_constant(t, &to, ULNA_SHAPE(256), (trial_range){0}));
}

// Long float sums and products stay near 1, and so within the tolerance.
static trial_range tame_range(const ulna_type *type, bool is_product) {
    return !ulna_dtype_is_float(type->dtype) ? (trial_range){0}
           : is_product                      ? (trial_range){0.99, 1.01}
                                             : (trial_range){-0.25, 0.5};
}

static void reduce(trial *t) {
    const ulna_reduce_attrs attrs = {trial_int(t, 0, ULNA_REDUCE_MIN), trial_one_in(t, 2),
                                     trial_one_in(t, 2)};
    const ulna_type type =
        trial_type(t, ULNA_NUMBERS | (attrs.kind >= ULNA_REDUCE_MAX ? ULNA_BOOLS : 0));
    const ulna_type result = trial_rescaled(t, &type);
    const ulna_shape shape = any_shape(t);
    int64_t axes[4];
    const int count = shape.rank ? (int)trial_int(t, !trial_one_in(t, 4), 3) : 0;
    for (int i = 0; i < count; i++) {
        axes[i] = trial_int(t, -shape.rank, shape.rank - 1);
    }
    TRIAL_FINISH(
        t, &ulna_op_reduce, &attrs, &result,
        trial_input_in(t, &type, shape, tame_range(&type, attrs.kind == ULNA_REDUCE_PRODUCT)),
        trial_one_in(t, 10) ? NULL : ulna_build_ints(&t->builder, axes, count));
}

// An input with no empty axis, and one of its axes.
static ulna_tensor *input_with_axis(trial *t, const ulna_type *type, trial_range range,
                                    int32_t *out_axis) {
    const ulna_shape shape = trial_shape(t, 1, ULNA_MAX_RANK);
    *out_axis = trial_one_in(t, 2) ? -1 : (int32_t)trial_int(t, -shape.rank, shape.rank - 1);
    return trial_input_in(t, type, trial_vary_shape(t, shape, 0), range);
}

static void arg_reduce(trial *t) {
    ulna_arg_reduce_attrs attrs = {0, trial_one_in(t, 2), trial_one_in(t, 2), trial_one_in(t, 3)};
    const ulna_type type = trial_type(t, ULNA_NUMBERS);
    ulna_tensor *x = input_with_axis(t, &type, (trial_range){0}, &attrs.axis);
    TRIAL_FINISH(t, &ulna_op_arg_reduce, &attrs, ULNA_TYPE(TRIAL_PICK(t, ULNA_INT32, ULNA_INT64)),
                 x);
}

static void cumulate(trial *t) {
    const ulna_cumulate_attrs attrs = {trial_one_in(t, 4), trial_one_in(t, 2), trial_one_in(t, 2)};
    const ulna_type type = trial_type(t, ULNA_NUMBERS);
    int32_t axis;
    ulna_tensor *x = input_with_axis(t, &type, tame_range(&type, attrs.is_product), &axis);
    TRIAL_FINISH(t, &ulna_op_cumulate, &attrs, NULL, x, TRIAL_INTS(t, axis));
}

static void cumulate_rows(trial *t) {
    const ulna_cumulate_attrs attrs = {false, trial_one_in(t, 2), trial_one_in(t, 2)};
    const ulna_shape shape = ULNA_SHAPE(trial_int(t, 6, 40), trial_int(t, 12, 70));
    TRIAL_FINISH(t, &ulna_op_cumulate, &attrs, NULL, trial_input(t, ULNA_TYPE(ULNA_FLOAT32), shape),
                 TRIAL_INTS(t, 1));
}

static void top_k(trial *t) {
    ulna_top_k_attrs attrs = {.smallest = trial_one_in(t, 3)};
    const ulna_type type = trial_type(t, ULNA_NUMBERS);
    ulna_tensor *x = input_with_axis(t, &type, (trial_range){0}, &attrs.axis);
    const double most = (double)ulna_clip(ulna_tensor_dim(x, attrs.axis), 1, 100);
    ulna_tensor *inputs[] = {
        x, trial_operand(t, ULNA_TYPE(ULNA_INT32), (ulna_shape){0}, (trial_range){0, most})};
    const ulna_type types[] = {type, {TRIAL_PICK(t, ULNA_INT32, ULNA_INT64), NULL}};
    t->tolerance = 0;
    trial_finish(t, &(ulna_node_spec){&ulna_op_top_k, &attrs, inputs, 2, 2, types});
}

static void softmax(trial *t) {
    ulna_softmax_attrs attrs = {.beta = trial_one_in(t, 2) ? 1 : trial_float(t, 0.2F, 3),
                                .is_log = trial_one_in(t, 4)};
    const ulna_type type = trial_type(t, REALS);
    const float step = (attrs.is_log ? 16.0F : 1.0F) / (type.dtype == ULNA_INT16 ? 65536 : 256);
    const int64_t zero_point =
        attrs.is_log ? ulna_dtype_max(type.dtype) : ulna_dtype_min(type.dtype);
    const ulna_type result =
        type.quantization
            ? ulna_build_quantized_type(&t->builder, type.dtype, step, (int32_t)zero_point)
            : type;
    ulna_tensor *x = input_with_axis(t, &type, (trial_range){-5, 5}, &attrs.axis);
    TRIAL_FINISH(t, &ulna_op_softmax, &attrs, &result, x);
}

static void normalize(trial *t) {
    const ulna_type type = trial_type(t, trial_one_in(t, 2) ? REALS : ULNA_FLOATS);
    const ulna_type result = trial_rescaled(t, &type);
    const ulna_shape shape = trial_vary_shape(t, trial_shape(t, 1, 5), 0);
    const int last = trial_one_in(t, 2) ? shape.rank - 1 : (int)trial_int(t, 0, shape.rank - 1);
    const int first = trial_one_in(t, 2) ? last : (int)trial_int(t, 0, last);
    const ulna_normalize_attrs attrs = {trial_int(t, 0, ULNA_NORMALIZE_L2),
                                        trial_signed_axis(t, first, shape.rank),
                                        trial_signed_axis(t, last, shape.rank), 1e-3F};
    ulna_shape affine = trial_one_in(t, 3) ? trial_broadcastable(t, &shape)
                                           : ULNA_SHAPE(shape.dims[shape.rank - 1]);
    if (first > 0 && trial_one_in(t, 3)) { // As in an instance norm with its channels first.
        affine.rank = shape.rank - first + 1;
        for (int axis = 0; axis < affine.rank; axis++) {
            affine.dims[axis] = axis == 0 ? shape.dims[first - 1] : 1;
        }
    }
    TRIAL_FINISH(t, &ulna_op_normalize, &attrs, &result, trial_input(t, &type, shape),
                 trial_one_in(t, 3) ? NULL : trial_operand(t, &type, affine, (trial_range){0}),
                 trial_one_in(t, 3) ? NULL : trial_operand(t, &type, affine, (trial_range){0}));
}

static void local_response(trial *t) {
    const ulna_type type = trial_type(t, REALS);
    const ulna_local_response_attrs attrs = {
        .within_channel = trial_one_in(t, 3),
        .before = (int32_t)trial_int(t, 0, 3),
        .after = (int32_t)trial_int(t, 0, 3),
        .k = trial_float(t, 1, 2),
        .alpha = trial_float(t, 0.01F, 0.5F),
        .beta = (float)TRIAL_PICK(t, 50, 75, 63) / 100,
    };
    TRIAL_FINISH(t, &ulna_op_local_response, &attrs, NULL,
                 trial_input(t, &type, trial_vary_shape(t, trial_shape(t, 3, 4), 0)));
}

const trial_recipe elementwise_recipes[] = {
    {"unary", unary, 12},
    {"binary", binary, 10},
    {"select", select_values, 1},
    {"convert", convert, 4},
    {"special_values", special_values, 8},
    {"lookup", lookup, 1},
    {"reduce", reduce, 5},
    {"arg_reduce", arg_reduce, 1},
    {"cumulate", cumulate, 1},
    {"cumulate_rows", cumulate_rows, 1},
    {"top_k", top_k, 1},
    {"softmax", softmax, 2},
    {"normalize", normalize, 2},
    {"local_response", local_response, 1},
    {0},
};
