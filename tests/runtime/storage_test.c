// Tensors that share memory: it must save what it promises, and never change a result.
#include "runtime/stage.h"

#include <string.h>

#include "base/arithmetic.h"
#include "ops/matmul.h"
#include "ops/normalize.h"

enum {
    MAX_TENSORS = 24,
    MAX_SIZE = 24
};

static ulna_tensor *softmax(ulna_tensor *x) {
    return ULNA_BUILD(stage_layer(), &ulna_op_softmax,
                      (&(ulna_softmax_attrs){.axis = 1, .beta = 1}), NULL, x);
}

// A product whose sums are exact in any order: each column picks one of x's.
static ulna_tensor *shuffle_columns(ulna_tensor *x, test_random *random) {
    const int64_t size = x->shape.dims[1];
    ulna_tensor *weights =
        ulna_build_constant(stage_layer(), FLOAT_TYPE, &ULNA_SHAPE(size, size), NULL);
    for (int64_t column = 0; column < size; column++) {
        ulna_set_real(weights, test_random_int(random, 0, size - 1) * size + column, 1);
    }
    return ULNA_BUILD(stage_layer(), &ulna_op_matmul, NULL, NULL, x, weights);
}

// A random layer over matrices, of the kinds that move or overwrite memory.
static ulna_tensor *draw_layer(ulna_tensor *const *tensors, int count, test_random *random) {
    ulna_tensor *x = tensors[test_random_int(random, ulna_max(count - 4, 0), count - 1)];
    const int axis = (int)test_random_int(random, 0, 1);
    const int64_t size = x->shape.dims[axis];
    const int kind = (int)test_random_int(random, 0, 7);
    for (int tries = 0; kind < 3 && tries < 8; tries++) {
        ulna_tensor *y = tensors[test_random_int(random, 0, count - 1)];
        if (kind == 0 && ulna_shape_equal(&x->shape, &y->shape)) {
            return BINARY(SUB, x, y);
        }
        if (kind && x->shape.dims[!axis] == y->shape.dims[!axis] &&
            size + y->shape.dims[axis] <= MAX_SIZE) {
            return CONCAT(axis, x, y);
        }
    }
    const int64_t begin = test_random_int(random, 0, size - 1);
    switch (kind) {
    case 3:
        return RESHAPE(x, INTS(x->shape.dims[1], x->shape.dims[0]));
    case 4:
        return ulna_build_slice(stage_layer(), x, axis, begin,
                                test_random_int(random, begin + 1, size));
    case 5:
        return shuffle_columns(x, random);
    case 6:
        return ULNA_BUILD(stage_layer(), &ulna_op_pad, NULL, NULL, x,
                          RESHAPE(INTS(size < MAX_SIZE, 0, 0, 0), INTS(2, 2)));
    default:
        return BINARY(ADD, x, SCALAR(count));
    }
}

// Each node's kernel, with a buffer for every tensor.
static void expect_plain_results(const ulna_graph *graph, float *input) {
    graph->inputs[0]->data = input;
    ULNA_FOR_EACH_NODE (node, graph) {
        ulna_tensor *output = node->outputs[0];
        output->data = ulna_arena_allocate(graph->arena, ulna_tensor_bytes(output), 1, NULL);
        assert_ok(ulna_node_run(node, stage.model->memory, &error));
    }
    for (int i = 0; i < graph->results.input_count; i++) {
        const ulna_tensor *output = graph->results.inputs[i];
        stage_expect_floats((size_t)i, output->data, ulna_tensor_count(output));
    }
}

TEST(random_graphs_give_what_separate_buffers_give) {
    for (uint64_t seed = 0; seed < 3000; seed++) {
        test_random random = {seed};
        const ulna_graph *graph = stage.builder.graph;
        ulna_tensor *tensors[MAX_TENSORS] = {INPUT(4, 4)};
        const int count = (int)test_random_int(&random, 3, MAX_TENSORS);
        for (int i = 1; i < count; i++) {
            tensors[i] = draw_layer(tensors, i, &random);
        }
        stage_option("optimize", seed % 2 ? "true" : "false");
        OPEN(tensors[count - 1], tensors[test_random_int(&random, 0, count - 1)]);
        for (int run = 0; run < 2; run++) {
            float input[16];
            for (int i = 0; i < 16; i++) {
                input[i] = (float)test_random_int(&random, -99, 99);
            }
            float original[16];
            memcpy(original, input, sizeof input);
            stage_set_floats(0, ULNA_SHAPE(4, 4), input);
            stage_run();
            expect_plain_results(graph, original);
            assert_memory_equal(input, original, sizeof input);
        }
        stage_tear_down(NULL);
        stage_set_up(NULL);
    }
}

TEST(a_concat_whose_producers_write_in_place_moves_nothing) {
    ulna_tensor *x = INPUT(8, 16);
    ulna_tensor *wide = CONCAT(1, UNARY(NEG, x), UNARY(ABS, x));
    OPEN(CONCAT(0, softmax(wide), UNARY(EXP, wide)));
    assert_ok(ulna_session_plan(stage.session, &error));
    int concats = 0;
    for (size_t i = 0; i < ulna_session_step_count(stage.session); i++) {
        const ulna_step *step = ulna_session_step(stage.session, i);
        if (strcmp(ulna_step_operators(step), "concat") == 0) {
            assert_true(ulna_step_bytes(step) == 0);
            concats++;
        }
    }
    assert_int_equal(concats, 2);
}

TEST(a_long_chain_needs_two_buffers) {
    ulna_tensor *x = INPUT(16, 16);
    for (int i = 0; i < 1000; i++) {
        x = softmax(x);
    }
    stage_option("backends", "ref");
    OPEN(x);
    assert_ok(ulna_session_plan(stage.session, &error));
    assert_int_equal(ulna_session_bytes(stage.session), sizeof(float[2][16][16]));
}

TEST(many_tensors_that_live_at_once_stay_apart) {
    enum {
        PARTS = 400
    };
    ulna_tensor *x = INPUT(1);
    ulna_tensor *parts[PARTS];
    float expected[PARTS];
    for (int i = 0; i < PARTS; i++) {
        parts[i] = BINARY(ADD, x, SCALAR(i));
        expected[i] = (float)i + 1;
    }
    stage_option("backends", "ref");
    OPEN(ulna_build_concat(stage_layer(), parts, PARTS, 0, NULL));
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(1));
    stage_run();
    stage_expect_floats(0, expected, PARTS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(random_graphs_give_what_separate_buffers_give),
        STAGE_TEST(a_concat_whose_producers_write_in_place_moves_nothing),
        STAGE_TEST(a_long_chain_needs_two_buffers),
        STAGE_TEST(many_tensors_that_live_at_once_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
