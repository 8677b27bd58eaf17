// What the GPU back end promises, on whichever OpenCL device there is.
#include "gpu/rig.h"

#include <pthread.h>
#include <string.h>

#include "backends/opencl/api.h"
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
    assert_ok(rig_open(model, SETTINGS("backends", "gpu", "fp16", "true"), &session, &error));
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floor_div_is_exact_in_int32_on_every_run),
        cmocka_unit_test(a_float_quotient_is_correctly_rounded),
        cmocka_unit_test(a_channel_shuffle_takes_any_axis),
        cmocka_unit_test(an_index_out_of_range_fails_only_that_run),
        cmocka_unit_test(a_declined_layer_falls_back_with_its_reason),
        cmocka_unit_test(a_caller_can_keep_its_tensors_on_the_device),
        cmocka_unit_test(fp16_keeps_the_interface_and_works_in_halves),
        cmocka_unit_test(sessions_with_changing_shapes_run_at_once),
    };
    return rig_has_device() ? cmocka_run_group_tests(tests, NULL, NULL) : RIG_SKIPPED;
}
