// Looking at graphs, steps, events and each layer's output.
#include "runtime/stage.h"

#include <stdio.h>
#include <string.h>

// Layer 0 is the input.
static void open_chain(void) {
    ulna_tensor *x = UNARY(NEG, INPUT(2));
    x = ulna_build_activation(stage_layer(), ULNA_UNARY_LEAKY_RELU, 0.5F, 0, x);
    OPEN(UNARY(SQUARE, x));
    static const float VALUES[] = {4, 8};
    stage_set_floats(0, ULNA_SHAPE(2), VALUES);
}

static void note_output(void *context, const ulna_node *node, size_t index,
                        const ulna_tensor *tensor) {
    char *notes = context;
    snprintf(notes + strlen(notes), 32, "%d.%zu=%g ", ulna_node_layer_id(node, 0), index,
             *(const float *)ulna_tensor_data(tensor));
}

TEST(an_observer_sees_the_layers_that_are_otherwise_fused) {
    open_chain();
    char notes[128] = "";
    stage_run();
    ulna_session_set_observer(stage.session, note_output, notes);
    stage_run();
    ulna_session_set_observer(stage.session, NULL, NULL);
    stage_run();
    assert_string_equal(notes, "1.0=-4 2.0=-2 3.0=4 ");
    assert_string_equal(stage_steps(), "neg+leaky_relu+square");
}

TEST(a_fused_step_lists_its_layers_and_outer_tensors) {
    open_chain();
    stage_run();
    const ulna_step *step = ulna_session_step(stage.session, 0);
    assert_true(ulna_step_start(step) == 0);
    assert_int_equal(ulna_step_node_count(step), 3);
    assert_int_equal(ulna_step_layer_count(step), 3);
    assert_int_equal(ulna_step_layer_id(step, 2), 3);
    assert_null(ulna_step_layer_name(step, 3));
    assert_int_equal(ulna_step_input_count(step), 1);
    assert_int_equal(ulna_step_output_count(step), 1);
    assert_true(ulna_step_operations(step) == 6 && ulna_step_bytes(step) == 16);
    ulna_session_set_profiling(stage.session, true);
    stage_run();
    assert_true(ulna_step_start(step) > 0);
}

TEST(parameters_read_as_text_and_as_numbers) {
    open_chain();
    const ulna_node *node = ulna_node_next(ulna_graph_first_node(ulna_model_graph(stage.model, 0)));
    static const char EXPECTED[] = "kind=leaky_relu alpha=0.5 beta=0";
    char text[64];
    assert_int_equal(ulna_node_parameters(node, text, sizeof text), strlen(EXPECTED));
    assert_string_equal(text, EXPECTED);
    assert_int_equal(ulna_node_parameters(node, text, 5), strlen(EXPECTED));
    assert_string_equal(text, "kind");
    double alpha;
    assert_true(ulna_node_parameter(node, "alpha", 0, &alpha) && alpha == 0.5);
    assert_false(ulna_node_parameter(node, "alpha", 1, &alpha));
    assert_null(ulna_compiled_node_backend(stage.compiled, node));
}

TEST(events_cover_loading_compiling_and_packing) {
    ulna_model_free(stage.model);
    assert_ok(ulna_model_load(ULNA_SOURCE_DIR "/demo/fashion_mnist_i8.tflite", NULL, &stage.model,
                              &error));
    stage_open();
    const size_t count = ulna_compiled_event_count(stage.compiled);
    assert_string_equal(ulna_event_name(ulna_compiled_event(stage.compiled, 0)), "load");
    assert_string_equal(ulna_event_name(ulna_compiled_event(stage.compiled, count - 1)), "compile");
    const ulna_node *packed = ulna_event_node(ulna_compiled_event(stage.compiled, count - 2));
    assert_string_equal(ulna_compiled_node_backend(stage.compiled, packed), "cpu");
    assert_null(ulna_compiled_event(stage.compiled, count));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(an_observer_sees_the_layers_that_are_otherwise_fused),
        STAGE_TEST(a_fused_step_lists_its_layers_and_outer_tensors),
        STAGE_TEST(parameters_read_as_text_and_as_numbers),
        STAGE_TEST(events_cover_loading_compiling_and_packing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
