// What the GPU back end promises, on whichever OpenCL device there is.
#include "gpu/rig.h"

#include <float.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "backends/opencl/queue.h"
#include "harness/harness.h"
#include "ops/attention.h"
#include "ops/indexing.h"

#define INT32 ULNA_TYPE(ULNA_INT32)
#define SET_INPUT(session, index, values)                                                          \
    assert_ok(ulna_session_set_input(session, index, values, sizeof(values), &error))

static ulna_session *open_on_gpu(ulna_tensor *output) {
    ulna_session *session;
    assert_ok(rig_open(rig_model(output), ON_GPU, &session, &error));
    return session;
}

// Runs, and checks the output and that one kernel made it.
static void expect_from_one_kernel(ulna_session *session, const void *expected) {
    assert_ok(ulna_session_run(session, &error));
    const ulna_tensor *output = ulna_session_output(session, 0);
    assert_memory_equal(ulna_tensor_data(output), expected, ulna_tensor_bytes(output));
    const ulna_step *step;
    assert_int_equal(rig_gpu_steps(session, &step), 1);
}

TEST(floor_div_is_exact_in_int32_on_every_run) {
    sketch_begin();
    ulna_tensor *a = sketch_input(INT32, ULNA_SHAPE(4));
    const ulna_binary_attrs attrs = {ULNA_BINARY_FLOOR_DIV, {true, -INFINITY, 2e7F}};
    ulna_session *session =
        open_on_gpu(NODE(binary, &attrs, NULL, a, sketch_input(INT32, ULNA_SHAPE(2, 1))));
    const int32_t dividends[] = {-7, 16777217, -16777217, INT32_MIN};
    int32_t divisors[] = {1, 2};
    SET_INPUT(session, 0, dividends);
    SET_INPUT(session, 1, divisors);
    expect_from_one_kernel(session, (int32_t[]){-7, 16777217, -16777217, INT32_MIN, //
                                                -4, 8388608, -8388609, INT32_MIN / 2});
    divisors[0] = 0;
    divisors[1] = -1;
    expect_from_one_kernel(session, (int32_t[]){0, 0, 0, 0, 7, -16777217, 16777217, INT32_MIN});
    divisors[0] = -2;
    divisors[1] = -3;
    expect_from_one_kernel(session, (int32_t[]){3, -8388609, 8388608, 20000000, //
                                                2, -5592406, 5592405, 20000000});
    ulna_session_free(session);
}

TEST(a_float_quotient_is_correctly_rounded) {
    enum {
        COUNT = 1 << 16
    };
    static float a[COUNT];
    static float b[COUNT];
    static float expected[COUNT];
    test_random random = {1};
    for (int i = 0; i < COUNT; i++) {
        b[i] = test_random_float(&random, -1000, 1000);
        a[i] = i % 2 ? b[i] * (float)i : test_random_float(&random, -1e6F, 1e6F);
        expected[i] = a[i] / b[i];
    }
    sketch_begin();
    ulna_tensor *x = INPUT(COUNT);
    ulna_session *session = open_on_gpu(BINARY(DIV, x, INPUT(COUNT)));
    SET_INPUT(session, 0, a);
    SET_INPUT(session, 1, b);
    expect_from_one_kernel(session, expected);
    ulna_session_free(session);
}

TEST(a_channel_shuffle_takes_any_axis) {
    sketch_begin();
    const ulna_shuffle_attrs attrs = {.axis = -2, .groups = 2};
    ulna_session *session = open_on_gpu(
        NODE(channel_shuffle, &attrs, NULL, sketch_input(INT32, ULNA_SHAPE(1, 1, 1, 6, 2))));
    const int32_t values[] = {0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15};
    SET_INPUT(session, 0, values);
    expect_from_one_kernel(session, (int32_t[]){0, 10, 3, 13, 1, 11, 4, 14, 2, 12, 5, 15});
    ulna_session_free(session);
}

TEST(an_index_out_of_range_fails_only_that_run) {
    sketch_begin();
    ulna_tensor *x = INPUT(3);
    ulna_session *session =
        open_on_gpu(ulna_build_gather(sketch_layer(), x, sketch_input(INT32, ULNA_SHAPE(2)), 0));
    const float values[] = {5, 6, 7};
    int32_t indexes[] = {-1, 3};
    SET_INPUT(session, 0, values);
    SET_INPUT(session, 1, indexes);
    assert_fails(ulna_session_run(session, &error), ULNA_RUN_FAILED,
                 "index 3 is out of range for a size of 3");
    indexes[1] = 0;
    expect_from_one_kernel(session, (float[]){7, 5});
    ulna_session_free(session);
}

// Checks the output and the count of steps, and returns the last one's kernel.
static const char *check_steps(const ulna_model *model, int steps, double tolerance) {
    static char name[64];
    ulna_session *session;
    assert_ok(rig_open(model, ON_GPU, &session, &error));
    rig_expect_reference(model, session, tolerance);
    const ulna_step *step;
    assert_int_equal(rig_gpu_steps(session, &step), steps);
    snprintf(name, sizeof name, "%s", ulna_step_kernel(step));
    ulna_session_free(session);
    return name;
}

TEST(producers_write_straight_into_a_concat) {
    sketch_begin();
    ulna_tensor *x = INPUT(1, 5, 7, 4);
    ulna_tensor *wide = sketch_conv(x, 32);
    ulna_tensor *other = UNARY(NEG, INPUT(1, 3, 5, 16));
    const ulna_axis_attrs last = {.axis = -1};
    ulna_tensor *whole = NODE(concat, &last, NULL, wide, other, sketch_conv(x, 3));
    assert_string_not_equal(check_steps(rig_model(whole), 3, 1e-5), "copy");
}

TEST(a_large_3x3_convolution_goes_by_winograds_method) {
    const int64_t side = rig_winograd_side();
    assert_string_equal(check_steps(rig_residual_block(SKETCH_FLOAT, side, 50), 1, 2e-3),
                        "winograd");
}

// Only a device with fast local memory fuses the layers.
static void expect_fusion(ulna_tensor *output, int fused_steps, int separate_steps) {
    const ulna_model *model = rig_model(output);
    ulna_session *session;
    assert_ok(rig_open(model, ON_GPU_WITH_ONE_THREAD, &session, &error));
    rig_expect_reference(model, session, 2e-5);
    const ulna_gpu_queue *queue = session->device_queue;
    const ulna_step *step;
    assert_int_equal(rig_gpu_steps(session, &step),
                     queue->gpu->device.has_fast_local_memory ? fused_steps : separate_steps);
    ulna_session_free(session);
}

TEST(an_expansion_and_its_depthwise_convolution_agree_with_the_reference) {
    for (int stride = 1; stride <= 2; stride++) {
        sketch_begin();
        ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
        ulna_tensor *x =
            NODE(conv, &attrs, NULL, INPUT(2, 9, 10, 8), RANDOM(40, 1, 1, 8), RANDOM(40));
        attrs.groups = 40;
        attrs.window.padding = ULNA_PADDING_SAME_UPPER;
        attrs.window.strides[0] = attrs.window.strides[1] = stride;
        const int64_t taps = 1 + 2 * stride;
        x = NODE(conv, &attrs, NULL, UNARY(HARD_SWISH, x), RANDOM(40, taps, taps, 1), RANDOM(40));
        expect_fusion(x, 1, 2);
    }
}

static ulna_tensor *pointwise(ulna_tensor *x, int64_t channels, bool has_bias) {
    const ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
    ulna_tensor *weights = RANDOM(channels, 1, 1, ulna_tensor_dim(x, -1));
    return NODE(conv, &attrs, NULL, x, weights, has_bias ? RANDOM(channels) : NULL);
}

// The first case has ragged packets and no bias. The second has several groups to a picture, and
// slices that do not fill them.
TEST(an_excitation_and_its_product_agree_with_the_reference) {
    const ulna_shape shapes[] = {ULNA_SHAPE(3, 2, 3, 5), ULNA_SHAPE(1, 9, 7, 72)};
    for (int i = 0; i < 2; i++) {
        sketch_begin();
        ulna_tensor *x = sketch_input(ULNA_TYPE(ULNA_FLOAT32), shapes[i]);
        ulna_tensor *gates = UNARY(HARD_SWISH, pointwise(REDUCE(MEAN, x, 1, 2), 3 + 17 * i, i));
        gates = UNARY(SIGMOID, pointwise(gates, shapes[i].dims[3], i));
        expect_fusion(BINARY(ADD, BINARY(MUL, gates, x), x), 2, 4);
    }
}

static void check_long_attention(ulna_dtype dtype, int64_t size, int64_t value_size,
                                 bool is_masked) {
    sketch_begin();
    const ulna_type *type = ULNA_TYPE(dtype);
    const ulna_attention_attrs attrs = {.scale = 0.4F, .causal = is_masked};
    ulna_tensor *query = sketch_input(type, ULNA_SHAPE(1, 2, 70, size));
    ulna_tensor *key = sketch_input(type, ULNA_SHAPE(1, 1, 139, size));
    ulna_tensor *value = sketch_input(type, ULNA_SHAPE(1, 1, 139, value_size));
    ulna_tensor *mask = is_masked ? sketch_input(type, ULNA_SHAPE(70, 139)) : NULL;
    check_steps(rig_model(NODE(attention, &attrs, NULL, query, key, value, mask)), 1, 2e-5);
}

TEST(attention_takes_many_tiles_of_queries_keys_and_columns) {
    check_long_attention(ULNA_FLOAT32, 68, 132, true);
    check_long_attention(ULNA_FLOAT16, 48, 32, true);
    check_long_attention(ULNA_FLOAT16, 64, 64, false); // Hopper has a kernel of its own for these.
}

// Every pair of these meets in one kernel for each operator.
static const float EXTREME_FLOATS[] = {0,       -0.0F,   1,        -3,       FLT_TRUE_MIN, -1e-40F,
                                       FLT_MIN, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY,    NAN};
static const int32_t EXTREME_INTEGERS[] = {
    0, 1, -1, 2, -7, 31, 32, 64, INT32_MAX, INT32_MIN, INT32_MIN + 1, 1 << 24};

static void expect_extremes_as_on_ref(const ulna_type *type, const void *values) {
    const int64_t count = ULNA_COUNT_OF(EXTREME_FLOATS);
    // A processor takes a second to build each kernel.
    const bool takes_all = strcmp(rig_default_device().kind, "gpu") == 0;
    for (ulna_binary_kind kind = 0; kind <= ULNA_BINARY_MAX; kind++) {
        if (!takes_all && kind != ULNA_BINARY_DIV && kind != ULNA_BINARY_MAX) {
            continue;
        }
        sketch_begin();
        ulna_tensor *a = sketch_input(type, ULNA_SHAPE(count));
        const ulna_binary_attrs attrs = {.kind = kind};
        const ulna_model *model =
            rig_model(NODE(binary, &attrs, NULL, a, sketch_input(type, ULNA_SHAPE(count, 1))));
        ulna_session *sessions[2];
        for (int i = 0; i < 2; i++) {
            assert_ok(
                rig_open(model, SETTINGS("backends", i ? "gpu" : "ref"), &sessions[i], &error));
            for (size_t k = 0; k < 2; k++) {
                assert_ok(
                    ulna_session_set_input(sessions[i], k, values, sizeof EXTREME_FLOATS, &error));
            }
            assert_ok(ulna_session_run(sessions[i], &error));
        }
        ulna_error why;
        if (!harness_tensors_match(ulna_session_output(sessions[0], 0),
                                   ulna_session_output(sessions[1], 0),
                                   kind == ULNA_BINARY_POW ? 1e-5 : 0, &why)) {
            fail_msg("%s: %s", ulna_op_binary.fields[0].names[kind], why.message);
        }
        ulna_session_free(sessions[0]);
        ulna_session_free(sessions[1]);
    }
}

TEST(nan_infinities_and_denormals_behave_as_on_the_reference) {
    expect_extremes_as_on_ref(SKETCH_FLOAT, EXTREME_FLOATS);
}

TEST(the_ends_of_int32_behave_as_on_the_reference) {
    expect_extremes_as_on_ref(INT32, EXTREME_INTEGERS);
}

// Every term is 255 * 127, and the output's scale is 2^26 times theirs.
static void expect_quantized_sum(int64_t depth, int32_t bias, int8_t expected) {
    sketch_begin();
    const ulna_type input = ulna_build_quantized_type(sketch_layer(), ULNA_UINT8, 1, 0);
    const ulna_type weights = ulna_build_quantized_type(sketch_layer(), ULNA_INT8, 1, 0);
    const ulna_type output = ulna_build_quantized_type(sketch_layer(), ULNA_INT8, 0x1p26F, 0);
    static uint8_t values[1 << 17];
    memset(values, 127, sizeof values);
    ulna_tensor *x = sketch_input(&input, ULNA_SHAPE(1, depth));
    ulna_tensor *b = ulna_build_constant(sketch_layer(), &weights, &ULNA_SHAPE(depth, 1), values);
    ulna_tensor *c = ulna_build_constant(sketch_layer(), INT32, &ULNA_SHAPE(1), &bias);
    ulna_session *session = open_on_gpu(NODE(matmul, NULL, &output, x, b, c));
    static uint8_t inputs[sizeof values];
    memset(inputs, 255, sizeof inputs);
    assert_ok(ulna_session_set_input(session, 0, inputs, (size_t)depth, &error));
    expect_from_one_kernel(session, &expected);
    ulna_session_free(session);
}

TEST(a_quantized_sum_does_not_wrap_at_the_end_of_int32) {
    expect_quantized_sum(4, INT32_MAX, 32);
    expect_quantized_sum(1 << 17, 0, 63);
}

TEST(a_declined_layer_falls_back_with_its_reason) {
    sketch_begin();
    ulna_tensor *wide = CONVERT(sketch_conv(INPUT(1, 24, 24, 32), 32), ULNA_TYPE(ULNA_FLOAT64));
    const ulna_model *model = rig_model(wide);
    ulna_session *session;
    assert_fails(rig_open(model, ON_GPU, &session, &error), ULNA_UNSUPPORTED, "float64");
    assert_ok(rig_open(model, SETTINGS("backends", "gpu,ref"), &session, &error));
    assert_ok(rig_run(model, session, 1, &error));
    const ulna_step *step;
    assert_int_equal(rig_gpu_steps(session, &step), 1);
    step = ulna_session_step(session, ulna_session_step_count(session) - 1);
    assert_string_equal(ulna_step_backend(step), "ref");
    assert_non_null(strstr(ulna_step_fallback_reason(step), "does not compute with float64"));
    ulna_session_free(session);
}

TEST(a_caller_can_keep_its_tensors_on_the_device) {
    sketch_begin();
    ulna_session *session = open_on_gpu(UNARY(NEG, INPUT(4)));
    ulna_opencl cl;
    assert_ok(ulna_opencl_open(&cl, &error));
    float values[32] = {1, 2, 3, 4};
    cl_mem buffer = cl.CreateBuffer(ulna_session_opencl_context(session), CL_MEM_COPY_HOST_PTR,
                                    sizeof values, values, NULL);
    assert_ok(ulna_session_set_device_input(session, 0, buffer, 0, 16, &error));
    assert_ok(ulna_session_set_device_output(session, 0, buffer, 64, 16, &error));
    assert_ok(ulna_session_run(session, &error));
    assert_int_equal(cl.EnqueueReadBuffer(ulna_session_opencl_queue(session), buffer, CL_TRUE, 0,
                                          sizeof values, values, 0, NULL, NULL),
                     CL_SUCCESS);
    const float expected[32] = {1, 2, 3, 4, [16] = -1, -2, -3, -4};
    assert_memory_equal(values, expected, sizeof values);
    assert_int_equal(ulna_session_step_count(session), 1);
    cl.ReleaseMemObject(buffer);
    ulna_session_free(session);
}

TEST(fp16_keeps_the_interface_and_works_in_halves) {
    const ulna_model *model = rig_residual_block(SKETCH_FLOAT, 5, 8);
    ulna_session *session;
    // The GPU need not be first in the list.
    assert_ok(
        rig_open(model, SETTINGS("backends", "VsiNpu,gpu", "fp16", "true"), &session, &error));
    rig_expect_reference(model, session, 2e-2);
    const ulna_step *step;
    assert_int_equal(rig_gpu_steps(session, &step), 2);
    assert_int_equal(ulna_tensor_dtype(ulna_step_input(step, 0)), ULNA_FLOAT16);
    ulna_session_free(session);
}

typedef struct worker {
    pthread_t thread;
    ulna_compiled *compiled;
    float base;
    int right_answers;
} worker;

enum {
    WORKERS = 3,
    TURNS = 20
};

// Sums a row of another length in each turn.
static void *work(void *argument) {
    worker *self = argument;
    ulna_session *session = NULL;
    ulna_status status = ulna_session_create(self->compiled, NULL, &session, NULL);
    float values[TURNS];
    for (int64_t length = 1; length <= TURNS && status == ULNA_OK; length++) {
        values[length - 1] = self->base;
        status = ulna_session_resize_input(session, 0, &length, 1, NULL);
        status = status ? status
                        : ulna_session_set_input(session, 0, values, length * sizeof(float), NULL);
        status = status ? status : ulna_session_run(session, NULL);
        const float *sum = status ? NULL : ulna_tensor_data(ulna_session_output(session, 0));
        self->right_answers += sum && *sum == self->base * (float)length;
    }
    ulna_session_free(session);
    return NULL;
}

TEST(sessions_with_changing_shapes_run_at_once) {
    sketch_begin();
    ulna_compiled *compiled;
    assert_ok(
        rig_compile(rig_model(REDUCE(SUM, INPUT(ULNA_UNKNOWN), 0)), ON_GPU, &compiled, &error));
    worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (worker){.compiled = compiled, .base = (float)i + 1};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        assert_int_equal(workers[i].right_answers, TURNS);
    }
    ulna_compiled_free(compiled);
}

// An argument is a pattern for the tests to run.
int main(int count, char **arguments) {
    cmocka_set_test_filter(count > 1 ? arguments[1] : NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floor_div_is_exact_in_int32_on_every_run),
        cmocka_unit_test(a_float_quotient_is_correctly_rounded),
        cmocka_unit_test(a_channel_shuffle_takes_any_axis),
        cmocka_unit_test(an_index_out_of_range_fails_only_that_run),
        cmocka_unit_test(producers_write_straight_into_a_concat),
        cmocka_unit_test(a_large_3x3_convolution_goes_by_winograds_method),
        cmocka_unit_test(an_expansion_and_its_depthwise_convolution_agree_with_the_reference),
        cmocka_unit_test(an_excitation_and_its_product_agree_with_the_reference),
        cmocka_unit_test(attention_takes_many_tiles_of_queries_keys_and_columns),
        cmocka_unit_test(nan_infinities_and_denormals_behave_as_on_the_reference),
        cmocka_unit_test(the_ends_of_int32_behave_as_on_the_reference),
        cmocka_unit_test(a_quantized_sum_does_not_wrap_at_the_end_of_int32),
        cmocka_unit_test(a_declined_layer_falls_back_with_its_reason),
        cmocka_unit_test(a_caller_can_keep_its_tensors_on_the_device),
        cmocka_unit_test(fp16_keeps_the_interface_and_works_in_halves),
        cmocka_unit_test(sessions_with_changing_shapes_run_at_once),
    };
    return cmocka_run_group_tests(tests, rig_require_device, NULL);
}
