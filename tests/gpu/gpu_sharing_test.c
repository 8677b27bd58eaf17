// Layers so long that several groups share them, in passes. The harness's cases are too small.
#include "gpu/rig.h"

#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/recurrent.h"

static void expect_reference(ulna_tensor *output, double tolerance) {
    const ulna_model *model = rig_model(output);
    ulna_session *session;
    assert_ok(rig_open(model, ON_GPU_WITH_ONE_THREAD, &session, &error));
    rig_expect_reference(model, session, tolerance);
    ulna_session_free(session);
}

static void a_long_line_is_normalized(void **state) {
    (void)state;
    sketch_begin();
    const ulna_normalize_attrs attrs = {ULNA_NORMALIZE_STANDARD, -1, -1, 1e-5F};
    expect_reference(NODE(normalize, &attrs, NULL, INPUT(2, 9004), RANDOM(9004), NULL), 1e-5);
}

static void a_softmax_runs_down_long_columns(void **state) {
    (void)state;
    sketch_begin();
    const ulna_softmax_attrs attrs = {.axis = 0, .beta = 1};
    expect_reference(NODE(softmax, &attrs, NULL, INPUT(2501, 3)), 1e-5);
}

// Bytes have many ties.
static void the_first_of_equal_maxima_wins_in_a_long_line(void **state) {
    (void)state;
    sketch_begin();
    ulna_tensor *x = sketch_input(ULNA_TYPE(ULNA_INT8), ULNA_SHAPE(9001));
    expect_reference(NODE(arg_reduce, &(ulna_arg_reduce_attrs){0}, NULL, x), 0);
}

static void top_k_merges_in_several_rounds_and_keeps_ties_in_order(void **state) {
    (void)state;
    sketch_begin();
    ulna_tensor *inputs[] = {sketch_input(ULNA_TYPE(ULNA_INT8), ULNA_SHAPE(2, 531, 2)), INTS(37)};
    const ulna_node_spec spec = {
        &ulna_op_top_k, &(ulna_top_k_attrs){.axis = 1}, inputs, 2, 2, NULL};
    expect_reference(ulna_build_node(sketch_layer(), &spec)[1], 0);
}

static void running_sums_carry_from_stretch_to_stretch(void **state) {
    (void)state;
    sketch_begin();
    const ulna_cumulate_attrs attrs = {.exclusive = true, .reverse = true};
    ulna_tensor *x = sketch_input(ULNA_TYPE(ULNA_INT32), ULNA_SHAPE(1001, 3));
    expect_reference(NODE(cumulate, &attrs, NULL, x, INTS(0)), 0);
}

static void the_last_of_many_updates_to_an_element_wins(void **state) {
    (void)state;
    int64_t places[300];
    for (int i = 0; i < 300; i++) {
        places[i] = i * i % 23;
    }
    sketch_begin();
    ulna_tensor *indexes =
        ulna_build_constant(sketch_layer(), ULNA_TYPE(ULNA_INT64), &ULNA_SHAPE(300, 1), places);
    expect_reference(NODE(scatter_nd, NULL, NULL, INPUT(23, 2), indexes, INPUT(300, 2)), 0);
}

// Element 0 gets a third of them, and the others a few each. Another order would round otherwise.
static void many_updates_are_added_in_their_order(void **state) {
    (void)state;
    int64_t places[600];
    for (int i = 0; i < 600; i++) {
        places[i] = i % 3 ? i * i % 97 : 0;
    }
    sketch_begin();
    const ulna_scatter_attrs add = {.kind = ULNA_SCATTER_ADD, .axis = 1};
    ulna_tensor *lists =
        ulna_build_constant(sketch_layer(), ULNA_TYPE(ULNA_INT64), &ULNA_SHAPE(600, 1), places);
    ulna_tensor *elements =
        ulna_build_constant(sketch_layer(), ULNA_TYPE(ULNA_INT64), &ULNA_SHAPE(2, 150, 2), places);
    ulna_tensor *rows = NODE(scatter_nd, &add, NULL, INPUT(97, 2), lists, INPUT(600, 2));
    expect_reference(
        BINARY(SUB, NODE(scatter_elements, &add, NULL, INPUT(2, 97, 2), elements, INPUT(2, 150, 2)),
               rows),
        0);
}

static ulna_tensor *small_weights(int64_t rows, int64_t columns) {
    return BINARY(MUL, RANDOM(rows, columns), SCALAR(0.1));
}

// The second entry ends early, and its last h must outlast the later passes.
static void a_wide_cell_takes_a_pass_for_each_step(void **state) {
    (void)state;
    enum {
        UNITS = 132
    };
    sketch_begin();
    ulna_recurrent_attrs attrs = ulna_recurrent_defaults(ULNA_CELL_LSTM);
    attrs.reverse = true;
    ulna_tensor *inputs[ULNA_RECURRENT_INPUTS] = {
        INPUT(3, 2, 5), small_weights(4 * UNITS, 5), small_weights(4 * UNITS, UNITS),
        [ULNA_RECURRENT_HIDDEN] = INPUT(2, UNITS), [ULNA_RECURRENT_LENGTHS] = INTS(3, 2)};
    const ulna_node_spec spec = {&ulna_op_recurrent,    &attrs, inputs,
                                 ULNA_RECURRENT_INPUTS, 3,      NULL};
    ulna_tensor **outputs = ulna_build_node(sketch_layer(), &spec);
    expect_reference(BINARY(ADD, outputs[0], outputs[1]), 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_line_is_normalized),
        cmocka_unit_test(a_softmax_runs_down_long_columns),
        cmocka_unit_test(the_first_of_equal_maxima_wins_in_a_long_line),
        cmocka_unit_test(top_k_merges_in_several_rounds_and_keeps_ties_in_order),
        cmocka_unit_test(running_sums_carry_from_stretch_to_stretch),
        cmocka_unit_test(the_last_of_many_updates_to_an_element_wins),
        cmocka_unit_test(many_updates_are_added_in_their_order),
        cmocka_unit_test(a_wide_cell_takes_a_pass_for_each_step),
    };
    return cmocka_run_group_tests(tests, rig_require_device, NULL);
}
