// Options, the limits among them, and files that are no models.
#include "runtime/stage.h"

#include "base/options.h"

static ulna_status compile_only(ulna_error *error) {
    ulna_compiled *compiled;
    const ulna_status status = ulna_compile(stage.model, stage.options, &compiled, error);
    ulna_compiled_free(compiled);
    return status;
}

TEST(numbers_take_units_fractions_and_exponents) {
    static const struct {
        const char *name;
        const char *text;
        double value;
    } CASES[] = {{"max_tensor_bytes", "1.5K", 1536}, {"max_tensor_bytes", "2G", 0x1p31},
                 {"max_nodes", "1e3", 1000},         {"timeout", ".5", 0.5},
                 {"timeout", "25e-2", 0.25},         {"optimize", "0", 0}};
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        stage_option(CASES[i].name, CASES[i].text);
        assert_float_equal(ulna_options_number(stage.options, CASES[i].name), CASES[i].value, 1e-9);
    }
}

TEST(a_bad_value_is_refused_and_changes_nothing) {
    static const char *const BAD[] = {"", "-1", "two", "2x", "1.5", "1025", "2K", "1e"};
    for (size_t i = 0; i < sizeof BAD / sizeof *BAD; i++) {
        assert_fails(ulna_options_set(stage.options, "threads", BAD[i], &error),
                     ULNA_INVALID_ARGUMENT, "is not a whole number from 0 to 1024");
    }
    assert_string_equal(ulna_options_get(stage.options, "threads"), "1");
    assert_fails(ulna_options_set(stage.options, "fp16", "maybe", &error), ULNA_INVALID_ARGUMENT,
                 "option 'fp16': 'maybe' is neither");
    assert_fails(ulna_options_set(stage.options, "thread", "1", &error), ULNA_INVALID_ARGUMENT,
                 "no option 'thread'; there are backends, threads");
}

TEST(back_ends_answer_to_arm_nns_names) {
    stage_option("backends", "CpuRef, CpuAcc");
    OPEN(UNARY(NEG, INPUT(1)));
    assert_ok(ulna_session_plan(stage.session, &error));
    assert_string_equal(ulna_step_backend(ulna_session_step(stage.session, 0)), "ref");
    stage_option("backends", "cpu,npu");
    assert_fails(compile_only(&error), ULNA_INVALID_ARGUMENT, "no back end 'npu'");
}

TEST(nodes_and_tensors_are_allowed_up_to_their_limits) {
    stage_end_signature("main", TENSORS(UNARY(EXP, UNARY(NEG, INPUT(256)))));
    stage_option("max_nodes", "2");
    stage_option("max_tensor_bytes", "1K");
    assert_ok(compile_only(&error));
    stage_option("max_nodes", "1");
    assert_fails(compile_only(&error), ULNA_LIMIT_EXCEEDED, "has 2 nodes, but max_nodes is 1");
    stage_option("max_tensor_bytes", "1023");
    assert_fails(compile_only(&error), ULNA_LIMIT_EXCEEDED, "needs 1024 bytes");
}

TEST(a_run_that_asks_for_too_much_is_refused_before_it_takes_any) {
    ulna_tensor *x = INPUT(1);
    ulna_tensor *size = ulna_build_convert(stage_layer(), INPUT(1), ULNA_TYPE(ULNA_INT64));
    stage_option("max_memory", "1M");
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_broadcast, NULL, NULL, x, size));
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(1));
    stage_set_floats(1, ULNA_SHAPE(1), FLOATS(0x1p38F));
    assert_fails(ulna_session_run(stage.session, &error), ULNA_LIMIT_EXCEEDED,
                 "needs 1099511627776 bytes");
    stage_set_floats(1, ULNA_SHAPE(1), FLOATS(0x1p18F));
    assert_fails(ulna_session_run(stage.session, &error), ULNA_OUT_OF_MEMORY, "limit of 1048576");
    stage_set_floats(1, ULNA_SHAPE(1), FLOATS(0x1p17F));
    stage_run();
}

TEST(what_is_no_model_is_refused_by_name) {
    ulna_model *model;
    assert_fails(ulna_model_load(ULNA_SOURCE_DIR "/missing", NULL, &model, &error), ULNA_IO_ERROR,
                 "/missing: No such file");
    assert_fails(ulna_model_load(ULNA_SOURCE_DIR "/LICENSE", NULL, &model, &error),
                 ULNA_INVALID_MODEL, "/LICENSE: ");
    assert_fails(ulna_model_load_memory("", 0, NULL, &model, &error), ULNA_INVALID_MODEL, "empty");
    assert_null(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(numbers_take_units_fractions_and_exponents),
        STAGE_TEST(a_bad_value_is_refused_and_changes_nothing),
        STAGE_TEST(back_ends_answer_to_arm_nns_names),
        STAGE_TEST(nodes_and_tensors_are_allowed_up_to_their_limits),
        STAGE_TEST(a_run_that_asks_for_too_much_is_refused_before_it_takes_any),
        STAGE_TEST(what_is_no_model_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
