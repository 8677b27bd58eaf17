// Branches, loops, variables and signatures, and ending a run early.
#include "runtime/stage.h"

#include <pthread.h>
#include <string.h>

static ulna_tensor *read_variable(int32_t variable) {
    const ulna_node_spec spec = {.op = &ulna_op_read_variable,
                                 .attrs = &(ulna_variable_attrs){variable}};
    return ulna_build_value(stage_layer(), &spec);
}

// Adds an input to a variable that starts as 10, and gives the value from before.
static int32_t draw_accumulator(void) {
    static const float FIRST = 10;
    int32_t variable;
    assert_ok(ulna_model_add_variable(stage.model, FLOAT_TYPE, &ULNA_SHAPE(1), &FIRST, &variable,
                                      &error));
    ulna_tensor *before = read_variable(variable);
    ULNA_BUILD(stage_layer(), &ulna_op_write_variable, &(ulna_variable_attrs){variable}, NULL,
               BINARY(ADD, before, INPUT(1)));
    stage_end_signature("add", TENSORS(before));
    return variable;
}

// Counts its input up to `limit`.
static void draw_counter(float limit) {
    const int32_t condition = stage_below(limit);
    const int32_t body = stage_end_graph(TENSORS(BINARY(ADD, INPUT(1), SCALAR(1))));
    OPEN(stage_control(&ulna_op_while, condition, body, TENSORS(INPUT(1)), 1)[0]);
}

TEST(a_branch_runs_one_body_and_may_change_the_shape) {
    ulna_tensor *doubled = INPUT(2);
    const int32_t twice = stage_end_graph(TENSORS(CONCAT(0, doubled, doubled)));
    const int32_t same = stage_end_graph(TENSORS(INPUT(2)));
    ulna_tensor *holds = BINARY(LESS, INPUT(1), SCALAR(0));
    OPEN(stage_control(&ulna_op_if, twice, same, TENSORS(holds, INPUT(2)), 1)[0]);
    stage_set_floats(1, ULNA_SHAPE(2), FLOATS(1, 2));
    float buffer[4];
    for (int round = 0; round < 2; round++) {
        stage_set_floats(0, ULNA_SHAPE(1), FLOATS(1));
        stage_run();
        EXPECT(0, 1, 2);
        stage_set_floats(0, ULNA_SHAPE(1), FLOATS(-1));
        stage_run();
        EXPECT(0, 1, 2, 1, 2);
        assert_ok(ulna_session_set_output(stage.session, 0, buffer, sizeof buffer, &error));
    }
    assert_memory_equal(buffer, FLOATS(1, 2, 1, 2), sizeof buffer);
}

TEST(a_loop_may_swap_keep_and_grow_what_it_carries) {
    int32_t graphs[2];
    for (int is_body = 0; is_body < 2; is_body++) {
        ulna_tensor *a = INPUT(1);
        ulna_tensor *b = INPUT(1);
        ulna_tensor *kept = INPUT(1);
        ulna_tensor *list = INPUT(ULNA_UNKNOWN);
        graphs[is_body] =
            is_body ? stage_end_graph(TENSORS(b, BINARY(ADD, a, b), kept, CONCAT(0, list, a)))
                    : stage_end_graph(TENSORS(BINARY(LESS, a, kept)));
    }
    ulna_tensor *one = INPUT(1);
    ulna_tensor *limit = INPUT(1);
    ulna_tensor **last =
        stage_control(&ulna_op_while, graphs[0], graphs[1], TENSORS(one, one, limit, limit), 4);
    OPEN(last[3], last[2]);
    float bound = 10;
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(1));
    stage_set_floats(1, ULNA_SHAPE(1), &bound);
    stage_run();
    EXPECT(0, 10, 1, 1, 2, 3, 5, 8);
    bound = 0;
    EXPECT(1, 10);
    stage_run();
    EXPECT(0, 0);
}

// Each turn adds the second input, negated, until there are `rows`.
static void draw_stacker(int64_t rows) {
    ulna_tensor *length = ulna_build_sizes(stage_layer(), INPUT(ULNA_UNKNOWN, ULNA_UNKNOWN), 0, 1);
    INPUT(1, ULNA_UNKNOWN);
    const int32_t condition = stage_end_graph(TENSORS(BINARY(LESS, length, INTS(rows))));
    ulna_tensor *so_far = INPUT(ULNA_UNKNOWN, ULNA_UNKNOWN);
    const int32_t body =
        stage_end_graph(TENSORS(CONCAT(0, so_far, UNARY(NEG, INPUT(1, ULNA_UNKNOWN)))));
    ulna_tensor *first = INPUT(ULNA_UNKNOWN, ULNA_UNKNOWN);
    OPEN(stage_control(&ulna_op_while, condition, body, TENSORS(first, INPUT(1, ULNA_UNKNOWN)),
                       1)[0]);
}

TEST(a_loop_lengthens_a_value_in_place_and_leaves_its_input_alone) {
    draw_stacker(3);
    const float first[] = {1, 2};
    stage_set_floats(0, ULNA_SHAPE(1, 2), first);
    for (int run = 1; run < 3; run++) {
        const float row[] = {(float)run, 4};
        stage_set_floats(1, ULNA_SHAPE(1, 2), row);
        stage_run();
        EXPECT(0, 1, 2, -row[0], -4, -row[0], -4);
    }
    assert_null(strstr(stage_steps(), "concat"));
    stage_set_floats(1, ULNA_SHAPE(1, 3), FLOATS(1, 2, 3));
    assert_fails(ulna_session_run(stage.session, &error), ULNA_INVALID_MODEL,
                 "has the shape [1,3]");
}

TEST(a_value_that_a_loop_lengthens_keeps_to_the_limit_on_tensors) {
    stage_option("max_tensor_bytes", "80");
    draw_stacker(10);
    const float values[] = {1, 2, 3};
    stage_set_floats(0, ULNA_SHAPE(0, 2), values);
    stage_set_floats(1, ULNA_SHAPE(1, 2), values);
    stage_run();
    stage_set_floats(0, ULNA_SHAPE(0, 3), values);
    stage_set_floats(1, ULNA_SHAPE(1, 3), values);
    assert_fails(ulna_session_run(stage.session, &error), ULNA_LIMIT_EXCEEDED, "needs 84 bytes");
}

TEST(a_body_that_a_branch_shares_with_a_loop_gives_its_whole_result) {
    ulna_tensor *length = ulna_build_shape(stage_layer(), INPUT(ULNA_UNKNOWN));
    const int32_t condition = stage_end_graph(TENSORS(BINARY(LESS, length, INTS(2))));
    ulna_tensor *list = INPUT(ULNA_UNKNOWN);
    const int32_t body = stage_end_graph(TENSORS(CONCAT(0, list, UNARY(NEG, list))));
    ulna_tensor *x = INPUT(1);
    ulna_tensor *pair = stage_control(&ulna_op_while, condition, body, TENSORS(x), 1)[0];
    OPEN(stage_control(&ulna_op_if, body, body, TENSORS(BINARY(LESS, x, x), pair), 1)[0]);
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(1));
    stage_run();
    EXPECT(0, 1, -1, -1, 1);
}

TEST(a_loop_of_fixed_shapes_allocates_only_in_its_first_run) {
    draw_counter(5);
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(0));
    stage_run();
    const long allocations = stage.allocations;
    stage_run();
    EXPECT(0, 5);
    assert_int_equal(stage.allocations, allocations);
}

TEST(planning_reaches_into_bodies) {
    draw_counter(5);
    assert_ok(ulna_session_plan(stage.session, &error));
    assert_string_equal(stage_steps(), "less add");
}

TEST(state_lasts_until_a_reset_and_belongs_to_one_session) {
    draw_accumulator();
    stage_open();
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(2));
    for (int run = 0; run < 3; run++) {
        stage_run();
        EXPECT(0, 10 + 2 * run);
    }
    ulna_session *first = stage.session;
    assert_ok(ulna_session_create(stage.compiled, NULL, &stage.session, &error));
    ulna_session_free(first);
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(2));
    for (int run = 0; run < 2; run++) {
        stage_run();
        EXPECT(0, 10);
        ulna_session_reset(stage.session);
    }
}

TEST(a_quantized_variable_starts_at_its_zero_point) {
    const ulna_type type = ulna_build_quantized_type(stage_layer(), ULNA_INT8, 0.5F, -3);
    int32_t variable;
    assert_ok(ulna_model_add_variable(stage.model, &type, &ULNA_SHAPE(2), NULL, &variable, &error));
    OPEN(read_variable(variable));
    stage_run();
    assert_memory_equal(ulna_session_output(stage.session, 0)->data, ((int8_t[]){-3, -3}), 2);
}

TEST(signatures_can_share_their_state) {
    stage_end_signature("peek", TENSORS(read_variable(draw_accumulator())));
    stage_open();
    ulna_session *adder = stage.session;
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(5));
    stage.session = NULL;
    stage_option("signature", "peek");
    stage_open();
    assert_ok(ulna_session_share_state(stage.session, adder, &error));
    assert_ok(ulna_session_run(adder, &error));
    ulna_session_free(adder);
    stage_run();
    EXPECT(0, 15);

    ulna_compiled *compiled;
    stage_option("signature", "poke");
    assert_fails(ulna_compile(stage.model, stage.options, &compiled, &error), ULNA_INVALID_ARGUMENT,
                 "no signature 'poke'; there are 'add', 'peek'");
}

// A float32 stops growing at 2^24, so the counter never gets there.
static const float NEVER = 1e30F;

TEST(a_timeout_ends_an_endless_loop) {
    stage_option("timeout", "0.25");
    draw_counter(NEVER);
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(0));
    assert_fails(ulna_session_run(stage.session, &error), ULNA_CANCELLED, "timeout of 0.25 s");
    stage_set_floats(0, ULNA_SHAPE(1), &NEVER);
    stage_run();
}

static void *cancel(void *session) {
    ulna_session_cancel(session);
    return NULL;
}

TEST(another_thread_can_cancel_one_run) {
    draw_counter(NEVER);
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(0));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel, stage.session), 0);
    assert_fails(ulna_session_run(stage.session, &error), ULNA_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
    stage_set_floats(0, ULNA_SHAPE(1), &NEVER);
    stage_run();
}

TEST(nesting_is_allowed_up_to_its_limit) {
    const int32_t condition = stage_below(3);
    int32_t body = stage_end_graph(TENSORS(BINARY(ADD, INPUT(1), SCALAR(1))));
    for (int depth = 1; depth < 5; depth++) {
        body = stage_end_graph(
            TENSORS(stage_control(&ulna_op_while, condition, body, TENSORS(INPUT(1)), 1)[0]));
    }
    stage_option("max_nesting", "5");
    OPEN(stage_control(&ulna_op_while, condition, body, TENSORS(INPUT(1)), 1)[0]);
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(0));
    stage_run();
    EXPECT(0, 3);
    stage_option("max_nesting", "4");
    ulna_compiled *compiled;
    assert_fails(ulna_compile(stage.model, stage.options, &compiled, &error), ULNA_LIMIT_EXCEEDED,
                 "max_nesting, which is 4");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(a_branch_runs_one_body_and_may_change_the_shape),
        STAGE_TEST(a_loop_may_swap_keep_and_grow_what_it_carries),
        STAGE_TEST(a_loop_lengthens_a_value_in_place_and_leaves_its_input_alone),
        STAGE_TEST(a_value_that_a_loop_lengthens_keeps_to_the_limit_on_tensors),
        STAGE_TEST(a_body_that_a_branch_shares_with_a_loop_gives_its_whole_result),
        STAGE_TEST(a_loop_of_fixed_shapes_allocates_only_in_its_first_run),
        STAGE_TEST(planning_reaches_into_bodies),
        STAGE_TEST(state_lasts_until_a_reset_and_belongs_to_one_session),
        STAGE_TEST(a_quantized_variable_starts_at_its_zero_point),
        STAGE_TEST(signatures_can_share_their_state),
        STAGE_TEST(a_timeout_ends_an_endless_loop),
        STAGE_TEST(another_thread_can_cancel_one_run),
        STAGE_TEST(nesting_is_allowed_up_to_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
