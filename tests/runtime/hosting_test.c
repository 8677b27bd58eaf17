// Living in someone else's process: its forks, and a life of any length.
#include "runtime/demo.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// A child that hangs is ended by the alarm.
static void expect_in_child(bool (*holds)(const int8_t *), const int8_t *expected) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!holds(expected));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool runs_and_frees(const int8_t *expected) {
    int8_t scores[DEMO_CLASSES];
    const bool agrees = demo_classify(stage.session, 5, scores) == ULNA_OK &&
                        memcmp(scores, expected, DEMO_CLASSES) == 0;
    ulna_session_free(stage.session);
    return agrees;
}

static bool opens_runs_and_frees(const int8_t *expected) {
    return ulna_session_create(stage.compiled, NULL, &stage.session, NULL) == ULNA_OK &&
           runs_and_frees(expected);
}

TEST(a_forked_child_can_use_its_parents_session_and_pool) {
    stage_option("threads", "2");
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        demo_open();
        int8_t scores[DEMO_CLASSES];
        assert_int_equal(demo_classify(stage.session, 5, scores), ULNA_OK);
        expect_in_child(runs_and_frees, scores);
        expect_in_child(opens_runs_and_frees, scores);
        assert_ok(ulna_options_share_threads(stage.options, &error));
    }
}

TEST(a_million_runs_allocate_nothing) {
    OPEN(BINARY(ADD, UNARY(NEG, INPUT(2)), SCALAR(1)));
    stage_set_floats(0, ULNA_SHAPE(2), FLOATS(1, 2));
    stage_run();
    const long allocations = stage.allocations;
    int failures = 0;
    for (int i = 0; i < 1000000; i++) {
        failures += ulna_session_run(stage.session, NULL) != ULNA_OK;
    }
    assert_int_equal(failures, 0);
    assert_int_equal(stage.allocations, allocations);
    EXPECT(0, 0, -1);
}

static const char SMALL_PATH[] = ULNA_SOURCE_DIR "/tests/formats/version_1.ulna";

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        count += strstr(line, "version_1.ulna") != NULL;
    }
    fclose(maps);
    return count;
}

static int lowest_free_descriptor(void) {
    const int descriptor = open(SMALL_PATH, O_RDONLY);
    close(descriptor);
    return descriptor;
}

TEST(ten_thousand_cycles_of_load_and_free_keep_no_block_mapping_or_descriptor) {
    const long live_blocks = stage.live_blocks;
    const int descriptor = lowest_free_descriptor();
    for (int i = 0; i < 10000; i++) {
        ulna_model *model;
        ulna_compiled *compiled;
        ulna_session *session;
        assert_ok(ulna_model_load(SMALL_PATH, stage.options, &model, &error));
        assert_ok(ulna_compile(model, stage.options, &compiled, &error));
        assert_ok(ulna_session_create(compiled, NULL, &session, &error));
        assert_true(i > 0 || count_mappings() > 0);
        ulna_model_free(model);
        ulna_compiled_free(compiled);
        ulna_session_free(session);
    }
    assert_int_equal(stage.live_blocks, live_blocks);
    assert_int_equal(count_mappings(), 0);
    assert_int_equal(lowest_free_descriptor(), descriptor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(a_forked_child_can_use_its_parents_session_and_pool),
        STAGE_TEST(a_million_runs_allocate_nothing),
        STAGE_TEST(ten_thousand_cycles_of_load_and_free_keep_no_block_mapping_or_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
