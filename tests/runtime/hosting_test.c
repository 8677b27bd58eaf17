// Living in someone else's process: its memory, threads, forks and floating-point mode.
#include "runtime/stage.h"

#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char DEMO[] = ULNA_SOURCE_DIR "/demo/fashion_mnist_i8.tflite";

enum {
    CLASSES = 10,
    PIXELS = 28 * 28,
    THREADS = 4
};

static ulna_status classify(ulna_session *session, int seed, int8_t out_scores[CLASSES]) {
    int8_t picture[PIXELS];
    for (int i = 0; i < PIXELS; i++) {
        picture[i] = (int8_t)(i * seed);
    }
    ULNA_TRY(ulna_session_set_input(session, 0, picture, sizeof picture, NULL));
    ULNA_TRY(ulna_session_run(session, NULL));
    memcpy(out_scores, ulna_tensor_data(ulna_session_output(session, 0)), CLASSES);
    return ULNA_OK;
}

static void open_demo(void) {
    ulna_model_free(stage.model);
    assert_ok(ulna_model_load(DEMO, stage.options, &stage.model, &error));
    stage_open();
}

// Makes a call, and makes it again if it met the allocation that fails.
#define RETRY(call)                                                                                \
    do {                                                                                           \
        const ulna_status first_ = (call);                                                         \
        if (first_ != ULNA_OK) {                                                                   \
            assert_int_equal(first_, ULNA_OUT_OF_MEMORY);                                          \
            assert_int_equal(call, ULNA_OK);                                                       \
        }                                                                                          \
    } while (0)

// Calls `use` once for each allocation that it makes, with that one failing.
static void fail_each_allocation(void (*use)(void)) {
    const long live_blocks = stage.live_blocks;
    for (long index = 0; stage.failing_allocation < stage.allocations; index++) {
        stage.failing_allocation = stage.allocations + index;
        use();
        assert_int_equal(stage.live_blocks, live_blocks);
    }
    stage.failing_allocation = -1;
}

static void use_demo(void) {
    ulna_model *model;
    ulna_compiled *compiled;
    ulna_session *session;
    int8_t scores[2][CLASSES];
    RETRY(ulna_model_load(DEMO, stage.options, &model, NULL));
    RETRY(ulna_compile(model, stage.options, &compiled, NULL));
    RETRY(ulna_session_create(compiled, NULL, &session, NULL));
    RETRY(classify(session, 3, scores[0]));
    assert_int_equal(classify(stage.session, 3, scores[1]), ULNA_OK);
    assert_memory_equal(scores[0], scores[1], CLASSES);
    ulna_session_free(session);
    ulna_compiled_free(compiled);
    ulna_model_free(model);
}

TEST(any_allocation_may_fail_from_load_to_run) {
    open_demo();
    int8_t scores[CLASSES];
    assert_int_equal(classify(stage.session, 3, scores), ULNA_OK);
    fail_each_allocation(use_demo);
}

static void use_loop(void) {
    const float one = 1;
    RETRY(ulna_compile(stage.model, stage.options, &stage.compiled, NULL));
    RETRY(ulna_session_create(stage.compiled, NULL, &stage.session, NULL));
    RETRY(ulna_session_tie(stage.session, 0, 0, NULL));
    stage_set_floats(0, ULNA_SHAPE(1), &one);
    RETRY(ulna_session_plan(stage.session, NULL));
    RETRY(ulna_session_run(stage.session, NULL));
    RETRY(ulna_session_run(stage.session, NULL));
    EXPECT(0, 1, -1, -1, 1, -1, 1, 1, -1);
    ulna_session_free(stage.session);
    ulna_compiled_free(stage.compiled);
    stage.session = NULL;
    stage.compiled = NULL;
}

TEST(any_allocation_may_fail_in_a_loop_that_grows) {
    ulna_tensor *length = ulna_build_shape(stage_layer(), INPUT(ULNA_UNKNOWN));
    const int32_t condition = stage_end_graph(TENSORS(BINARY(LESS, length, INTS(8))));
    ulna_tensor *list = INPUT(ULNA_UNKNOWN);
    const int32_t body = stage_end_graph(TENSORS(CONCAT(0, list, UNARY(NEG, list))));
    ulna_tensor **grown =
        stage_control(&ulna_op_while, condition, body, TENSORS(INPUT(ULNA_UNKNOWN)), 1);
    stage_end_signature("main", TENSORS(grown[0]));
    fail_each_allocation(use_loop);
}

typedef struct errand {
    pthread_t thread;
    int seed;
    int8_t expected[CLASSES];
    int right_answers;
} errand;

static void *run_errand(void *argument) {
    errand *self = argument;
    for (int round = 0; round < 10; round++) {
        ulna_session *session;
        int8_t scores[CLASSES];
        self->right_answers +=
            ulna_session_create(stage.compiled, NULL, &session, NULL) == ULNA_OK &&
            classify(session, self->seed, scores) == ULNA_OK &&
            memcmp(scores, self->expected, CLASSES) == 0;
        ulna_session_free(session);
    }
    return NULL;
}

TEST(sessions_on_many_threads_share_a_model_and_a_pool) {
    stage_option("threads", "2");
    assert_ok(ulna_options_share_threads(stage.options, &error));
    open_demo();
    errand errands[THREADS];
    for (int i = 0; i < THREADS; i++) {
        errands[i] = (errand){.seed = 1 + 20 * i};
        assert_int_equal(classify(stage.session, errands[i].seed, errands[i].expected), ULNA_OK);
        assert_int_equal(pthread_create(&errands[i].thread, NULL, run_errand, &errands[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(errands[i].thread, NULL);
        assert_int_equal(errands[i].right_answers, 10);
    }
}

TEST(a_forked_child_can_run_and_free_its_parents_session) {
    stage_option("threads", "2");
    open_demo();
    int8_t scores[2][CLASSES];
    assert_int_equal(classify(stage.session, 5, scores[0]), ULNA_OK);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        const bool agrees = classify(stage.session, 5, scores[1]) == ULNA_OK &&
                            memcmp(scores[0], scores[1], CLASSES) == 0;
        ulna_session_free(stage.session);
        _exit(!agrees);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(the_callers_rounding_mode_is_neither_used_nor_changed) {
    fesetround(FE_UPWARD);
    OPEN(BINARY(ADD, INPUT(1), SCALAR(1)));
    stage_set_floats(0, ULNA_SHAPE(1), FLOATS(0x1p-30F));
    stage_run();
    const int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(mode, FE_UPWARD);
    EXPECT(0, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(any_allocation_may_fail_from_load_to_run),
        STAGE_TEST(any_allocation_may_fail_in_a_loop_that_grows),
        STAGE_TEST(sessions_on_many_threads_share_a_model_and_a_pool),
        STAGE_TEST(a_forked_child_can_run_and_free_its_parents_session),
        STAGE_TEST(the_callers_rounding_mode_is_neither_used_nor_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
