// NaN, infinities, denormals and the ends of each integer type give the same results on `cpu`, with
// its best and its portable kernels, as on `ref`. Unlike the random harness, this tries every pair,
// and holds a tiny result to its own size.
#include "runtime/network.h"

#include <float.h>
#include <math.h>

#include "base/arithmetic.h"

static const double REALS[] = {
    0,       -0.0, 1,    -1,    0.5,    -2.5,    3,       0x1p-149, -0x1p-149, 0x1p-130,  FLT_MIN,
    0x1p-24, 88,   -100, 65504, 0x1p31, -0x1p63, FLT_MAX, -FLT_MAX, INFINITY,  -INFINITY, NAN};

enum {
    SIDE = ULNA_COUNT_OF(REALS),
    COUNT = SIDE * SIDE
};

typedef struct trial {
    const char *layer;
    const char *kind; // The attribute of that name, or NULL.
    int inputs;
    ulna_dtype dtype;
    ulna_dtype cast_to; // Or 0.
} trial;

static int differences;
static int comparisons;

static void set_special(ulna_tensor *tensor, int64_t index, int choice) {
    const ulna_dtype dtype = tensor->type.dtype;
    if (ulna_dtype_is_float(dtype)) {
        ulna_set_real(tensor, index, REALS[choice]);
        return;
    }
    const int64_t min = ulna_dtype_min(dtype);
    const int64_t max = ulna_dtype_max(dtype);
    const int64_t ends[] = {0,  1,  -1,  2,       -2,  7,       31,
                            32, 64, min, min + 1, max, max - 1, max / 2 + 1};
    ulna_set_integer(tensor, index, ends[choice % ULNA_COUNT_OF(ends)]);
}

// The two inputs hold every pair. So do the rows of one [COUNT, 2] input, which is reduced.
static void draw(const trial *t) {
    ulna_network *network = stage_network();
    const ulna_type *type = ulna_network_type(network, t->dtype);
    const ulna_tensor *inputs[] = {ulna_network_input(network, NULL, type, ULNA_DIMS(COUNT)),
                                   ulna_network_input(network, NULL, type, ULNA_DIMS(COUNT))};
    const ulna_tensor *y;
    if (t->kind) {
        const ulna_tensor *pairs =
            ULNA_LAYER(network, "stack", ULNA_INPUTS(inputs[0], inputs[1]), ULNA_INTS("axis", 1));
        y = ULNA_LAYER(network, t->layer, ULNA_INPUTS(pairs), ULNA_TEXT("kind", t->kind),
                       ULNA_INTS("axes", 1));
    } else if (t->cast_to) {
        y = ULNA_LAYER(network, t->layer, ULNA_INPUTS(inputs[0]),
                       ULNA_OUTPUT_TYPE(ulna_network_type(network, t->cast_to)));
    } else {
        y = ulna_network_add(network, t->layer, inputs, (size_t)t->inputs, NULL, 0);
    }
    assert_ok(stage_network_finish(network, y, &error));
}

static ulna_tensor run_on(const char *backends, const char *isa, const ulna_tensor inputs[2],
                          int64_t out_storage[COUNT]) {
    stage_option("backends", backends);
    stage_option("isa", isa);
    stage_open();
    for (size_t i = 0; i < 2; i++) {
        assert_ok(ulna_session_set_input(stage.session, i, inputs[i].data,
                                         ulna_tensor_bytes(&inputs[i]), &error));
    }
    assert_ok(
        ulna_session_set_output(stage.session, 0, out_storage, sizeof(int64_t[COUNT]), &error));
    stage_run();
    const ulna_tensor *output = ulna_session_output(stage.session, 0);
    return (ulna_tensor){.type.dtype = output->type.dtype, .data = out_storage};
}

// `slack` is an absolute error, for functions that the CPU approximates.
static bool are_alike(const ulna_tensor *expected, const ulna_tensor *actual, int64_t index,
                      double slack) {
    if (!ulna_dtype_is_float(expected->type.dtype)) {
        return ulna_get_integer(expected, index) == ulna_get_integer(actual, index);
    }
    const double want = ulna_get_real(expected, index);
    const double got = ulna_get_real(actual, index);
    const double share = ulna_dtype_bits(expected->type.dtype) == 16 ? 2e-3 : 1e-5;
    return isnan(want)
               ? isnan(got)
               : want == got || (isfinite(want) && fabs(want - got) <= share * fabs(want) + slack);
}

static void compare(const trial *t, double slack) {
    static int64_t storage[4][COUNT];
    ulna_tensor inputs[2];
    for (int side = 0; side < 2; side++) {
        inputs[side] = (ulna_tensor){{t->dtype, NULL}, ULNA_SHAPE(COUNT), .data = storage[side]};
        for (int i = 0; i < COUNT; i++) {
            set_special(&inputs[side], i, side ? i / SIDE : i % SIDE);
        }
    }
    draw(t);
    const ulna_tensor expected = run_on("ref", "", inputs, storage[2]);
    static const char *const ISAS[] = {"", "portable"};
    for (size_t isa = 0; isa < ULNA_COUNT_OF(ISAS); isa++) {
        const ulna_tensor actual = run_on("cpu,ref", ISAS[isa], inputs, storage[3]);
        for (int i = 0; i < (t->inputs == 1 ? SIDE : COUNT); i++, comparisons++) {
            if (!are_alike(&expected, &actual, i, slack) && differences++ < 100) {
                print_error("%s %s of %s %g and %g is %g, not %g (%s)\n", t->layer,
                            t->kind ? t->kind : "", ulna_dtype_name(t->dtype),
                            ulna_get_real(&inputs[0], i), ulna_get_real(&inputs[1], i),
                            ulna_get_real(&actual, i), ulna_get_real(&expected, i), ISAS[isa]);
            }
        }
    }
}

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static const ulna_dtype FLOAT_TYPES[] = {ULNA_FLOAT32, ULNA_FLOAT16, 0};
static const ulna_dtype INTEGER_TYPES[] = {ULNA_INT8,   ULNA_UINT8,  ULNA_INT16,
                                           ULNA_UINT16, ULNA_INT32,  ULNA_UINT32,
                                           ULNA_INT64,  ULNA_UINT64, 0};

static void compare_all(const char *const *layers, int inputs, const ulna_dtype *dtypes,
                        double slack) {
    for (; *layers; layers++) {
        for (const ulna_dtype *dtype = dtypes; *dtype; dtype++) {
            compare(&(trial){.layer = *layers, .inputs = inputs, .dtype = *dtype}, slack);
        }
    }
}

static void expect_no_difference(void) {
    const int found = differences;
    assert_true(comparisons > 0);
    differences = comparisons = 0;
    assert_int_equal(found, 0);
}

TEST(exact_functions_of_special_floats_agree) {
    compare_all(LIST("abs", "neg", "sign", "ceil", "floor", "round", "square", "sqrt", "rsqrt",
                     "reciprocal", "relu", "bounded_relu", "log"),
                1, FLOAT_TYPES, 0);
    compare_all(LIST("add", "sub", "mul", "div", "floor_div", "floor_mod", "trunc_mod", "pow",
                     "squared_difference", "min", "max", "prelu", "atan2", "equal", "not_equal",
                     "less", "less_equal", "greater", "greater_equal"),
                2, FLOAT_TYPES, 0);
    expect_no_difference();
}

TEST(approximated_functions_of_special_floats_agree) {
    compare_all(LIST("exp", "erf", "sin", "cos", "tanh", "sigmoid", "soft_relu", "hard_swish",
                     "gelu", "gelu_tanh", "hard_sigmoid", "leaky_relu", "elu", "swish"),
                1, FLOAT_TYPES, 1e-6);
    expect_no_difference();
}

TEST(arithmetic_on_the_ends_of_integers_agrees) {
    compare_all(LIST("abs", "neg", "sign", "not"), 1, INTEGER_TYPES, 0);
    compare_all(LIST("add", "sub", "mul", "div", "floor_div", "floor_mod", "trunc_mod", "pow",
                     "squared_difference", "min", "max", "less", "greater_equal", "shift_left",
                     "shift_right"),
                2, INTEGER_TYPES, 0);
    expect_no_difference();
}

TEST(reductions_of_special_values_agree) {
    const ulna_dtype *lists[] = {FLOAT_TYPES, INTEGER_TYPES};
    for (const char *const *kind = LIST("sum", "product", "max", "min"); *kind; kind++) {
        for (size_t i = 0; i < ULNA_COUNT_OF(lists); i++) {
            for (const ulna_dtype *dtype = lists[i]; *dtype; dtype++) {
                compare(&(trial){"reduce", *kind, 2, *dtype, 0}, 0);
            }
        }
    }
    expect_no_difference();
}

TEST(casts_of_special_values_agree) {
    for (ulna_dtype from = ULNA_FLOAT32; from < ULNA_BOOL; from++) {
        for (ulna_dtype to = ULNA_FLOAT32; to <= ULNA_BOOL; to++) {
            compare(&(trial){"cast", NULL, 1, from, to}, 0);
        }
    }
    expect_no_difference();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(exact_functions_of_special_floats_agree),
        STAGE_TEST(approximated_functions_of_special_floats_agree),
        STAGE_TEST(arithmetic_on_the_ends_of_integers_agrees),
        STAGE_TEST(reductions_of_special_values_agree),
        STAGE_TEST(casts_of_special_values_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
