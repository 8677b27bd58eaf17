// An ONNX model may use an operator that the caller registers.
#include "support/test.h"

#include "ulna/custom.h"

// y = my.Twice(x), for x of float32 [2], in Protobuf's encoding.
static const char MODEL[] = "\x08\x08"                 // The format's version.
                            "\x3A\x29"                 // The graph:
                            "\x0A\x11"                 //   a node,
                            "\x0A\x01x\x12\x01y"       //     its input and output,
                            "\x22\x05Twice\x3A\x02my"  //     its operator and domain;
                            "\x5A\x0F\x0A\x01x"        //   an input,
                            "\x12\x0A\x0A\x08\x08\x01" //     its type,
                            "\x12\x04\x0A\x02\x08\x02" //     its shape;
                            "\x62\x03\x0A\x01y";       //   an output.

enum {
    NODE_OFFSET = 6,
    NODE_BYTES = 0x11,
};

static ulna_status run_twice(void *context, const ulna_node *node, ulna_error *error) {
    (void)context;
    (void)error;
    size_t size;
    const void *options = ulna_node_custom_options(node, &size);
    assert_int_equal(size, NODE_BYTES);
    assert_memory_equal(options, MODEL + NODE_OFFSET, size);

    const float *x = ulna_tensor_data(ulna_node_input(node, 0));
    float *y = ulna_node_output_data(node, 0);
    y[0] = 2 * x[0];
    y[1] = 2 * x[1];
    return ULNA_OK;
}

TEST(an_unregistered_operator_is_reported_with_its_domain) {
    ulna_model *model;
    assert_fails(ulna_model_load_memory(MODEL, sizeof MODEL - 1, NULL, &model, &error),
                 ULNA_UNSUPPORTED, "Twice (domain my, opset 1)");
}

TEST(a_registered_operator_runs_and_sees_its_node) {
    const ulna_custom_operator twice = {
        .struct_size = sizeof twice, .name = "Twice", .run = run_twice};
    const float x[] = {1.5F, -4};
    ulna_options *options;
    ulna_model *model;
    ulna_compiled *compiled;
    ulna_session *session;
    assert_ok(ulna_options_create(&options, &error));
    assert_ok(ulna_options_add_operator(options, &twice, &error));
    assert_ok(ulna_model_load_memory(MODEL, sizeof MODEL - 1, options, &model, &error));
    assert_ok(ulna_compile(model, options, &compiled, &error));
    assert_ok(ulna_session_create(compiled, NULL, &session, &error));
    assert_ok(ulna_session_set_input(session, 0, x, sizeof x, &error));
    assert_ok(ulna_session_run(session, &error));

    const float expected[] = {3, -8};
    assert_memory_equal(ulna_tensor_data(ulna_session_output(session, 0)), expected,
                        sizeof expected);
    ulna_session_free(session);
    ulna_compiled_free(compiled);
    ulna_model_free(model);
    ulna_options_free(options);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unregistered_operator_is_reported_with_its_domain),
        cmocka_unit_test(a_registered_operator_runs_and_sees_its_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
