// Many threads at once. `make test` also runs these under ThreadSanitizer.
#include "runtime/demo.h"

#include <pthread.h>
#include <string.h>

enum {
    THREADS = 4,
    ROUNDS = 5
};

typedef struct errand {
    pthread_t thread;
    bool (*is_right)(const struct errand *self);
    int seed;
    int8_t expected[DEMO_CLASSES];
    int right_answers;
    ulna_session *session; // Its own, if the test gave it one.
} errand;

static void *repeat(void *argument) {
    errand *self = argument;
    for (int round = 0; round < ROUNDS; round++) {
        self->right_answers += self->is_right(self);
    }
    ulna_session_free(self->session);
    return NULL;
}

// The stage's session gives the answers, before any thread starts.
static void prepare(errand errands[THREADS], bool (*is_right)(const errand *)) {
    for (int i = 0; i < THREADS; i++) {
        errands[i] = (errand){.is_right = is_right, .seed = 1 + 20 * i};
        assert_int_equal(demo_classify(stage.session, errands[i].seed, errands[i].expected),
                         ULNA_OK);
    }
}

static void run_all(errand errands[THREADS]) {
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&errands[i].thread, NULL, repeat, &errands[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(errands[i].thread, NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(errands[i].right_answers, ROUNDS);
    }
}

static void run_on_every_thread(bool (*is_right)(const errand *)) {
    errand errands[THREADS];
    prepare(errands, is_right);
    run_all(errands);
}

static bool answers(const errand *self, ulna_session *session) {
    int8_t scores[DEMO_CLASSES];
    return demo_classify(session, self->seed, scores) == ULNA_OK &&
           memcmp(scores, self->expected, DEMO_CLASSES) == 0;
}

static bool answers_from(const errand *self, const ulna_compiled *compiled) {
    ulna_session *session;
    const bool is_right =
        ulna_session_create(compiled, NULL, &session, NULL) == ULNA_OK && answers(self, session);
    ulna_session_free(session);
    return is_right;
}

static bool open_and_answer(const errand *self) {
    return answers_from(self, stage.compiled);
}

TEST(sessions_with_their_own_workers_share_a_compiled_model) {
    stage_option("threads", "2");
    demo_open();
    run_on_every_thread(open_and_answer);
}

TEST(sessions_share_a_compiled_model_and_a_pool) {
    stage_option("threads", "3");
    assert_ok(ulna_options_share_threads(stage.options, &error));
    demo_open();
    run_on_every_thread(open_and_answer);
}

static bool compile_and_answer(const errand *self, const ulna_model *model) {
    ulna_compiled *compiled;
    const bool is_right = ulna_compile(model, stage.options, &compiled, NULL) == ULNA_OK &&
                          answers_from(self, compiled);
    ulna_compiled_free(compiled);
    return is_right;
}

static bool compile_the_shared_model(const errand *self) {
    return compile_and_answer(self, stage.model);
}

TEST(one_model_is_compiled_on_many_threads) {
    demo_open();
    run_on_every_thread(compile_the_shared_model);
}

static bool load_and_answer(const errand *self) {
    ulna_model *model;
    const bool is_right = ulna_model_load(DEMO_PATH, stage.options, &model, NULL) == ULNA_OK &&
                          compile_and_answer(self, model);
    ulna_model_free(model);
    return is_right;
}

TEST(models_are_loaded_and_freed_at_once_from_one_budget_and_one_pool) {
    stage_option("threads", "2");
    assert_ok(ulna_options_share_threads(stage.options, &error));
    demo_open();
    run_on_every_thread(load_and_answer);
}

static bool answer_with_own_session(const errand *self) {
    return answers(self, self->session);
}

TEST(whichever_thread_frees_the_last_session_frees_the_model) {
    demo_open();
    errand errands[THREADS];
    prepare(errands, answer_with_own_session);
    for (int i = 0; i < THREADS; i++) {
        assert_ok(ulna_session_create(stage.compiled, NULL, &errands[i].session, &error));
    }
    ulna_session_free(stage.session);
    ulna_compiled_free(stage.compiled);
    ulna_model_free(stage.model);
    stage.session = NULL;
    stage.compiled = NULL;
    stage.model = NULL;
    run_all(errands);
}

static void *cancel(void *session) {
    ulna_session_cancel(session);
    return NULL;
}

TEST(a_cancellation_at_any_moment_fails_one_run_and_spoils_no_other) {
    stage_option("threads", "2");
    demo_open();
    errand errands[THREADS];
    prepare(errands, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, cancel, stage.session), 0);
        int8_t scores[DEMO_CLASSES];
        ulna_status status;
        while ((status = demo_classify(stage.session, errands[0].seed, scores)) == ULNA_OK) {
            assert_memory_equal(scores, errands[0].expected, DEMO_CLASSES);
        }
        assert_int_equal(status, ULNA_CANCELLED);
        pthread_join(thread, NULL);
        assert_true(answers(&errands[1], stage.session));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(sessions_with_their_own_workers_share_a_compiled_model),
        STAGE_TEST(sessions_share_a_compiled_model_and_a_pool),
        STAGE_TEST(one_model_is_compiled_on_many_threads),
        STAGE_TEST(models_are_loaded_and_freed_at_once_from_one_budget_and_one_pool),
        STAGE_TEST(whichever_thread_frees_the_last_session_frees_the_model),
        STAGE_TEST(a_cancellation_at_any_moment_fails_one_run_and_spoils_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
