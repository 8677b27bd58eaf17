// Failure at every point: each allocation, each thread, and each byte of a save. Every failure must
// be an error that leaks nothing and leaves the objects usable.
//
// Given the paths of models, it fails each allocation for those instead.
#include "runtime/demo.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mapping.h"

enum {
    MOST_INPUTS = 32
};

static const char SMALL_PATH[] = ULNA_SOURCE_DIR "/tests/formats/version_1.ulna";

static const char *model_path;
static char folder[] = "/tmp/ulna-XXXXXX";
static char saved_path[sizeof folder + 16];

// ---- Allocations --------------------------------------------------------------------------------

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

// Every input is zeros, and 1 in each open dimension.
static void set_inputs(const ulna_compiled *compiled, ulna_session *session,
                       void *out_buffers[MOST_INPUTS]) {
    assert_in_range(ulna_compiled_input_count(compiled), 0, MOST_INPUTS);
    for (size_t i = 0; i < ulna_compiled_input_count(compiled); i++) {
        ulna_tensor input = *ulna_compiled_input(compiled, i);
        input.shape.rank = abs(input.shape.rank);
        for (int axis = 0; axis < input.shape.rank; axis++) {
            input.shape.dims[axis] = llabs(input.shape.dims[axis]);
        }
        const size_t bytes = ulna_tensor_bytes(&input);
        out_buffers[i] = calloc(bytes + 1, 1);
        RETRY(ulna_session_resize_input(session, i, input.shape.dims, input.shape.rank, NULL));
        RETRY(ulna_session_set_input(session, i, out_buffers[i], bytes, NULL));
    }
}

// The stage's session, once there is one, has the right outputs.
static void use_file(void) {
    ulna_model *model;
    ulna_compiled *compiled;
    ulna_session *session;
    void *buffers[MOST_INPUTS] = {0};
    RETRY(ulna_model_load(model_path, stage.options, &model, NULL));
    RETRY(ulna_compile(model, stage.options, &compiled, NULL));
    RETRY(ulna_session_create(compiled, NULL, &session, NULL));
    set_inputs(compiled, session, buffers);
    ulna_status status = ulna_session_run(session, NULL);
    if (status == ULNA_OUT_OF_MEMORY) {
        ulna_session_reset(session);
        status = ulna_session_run(session, NULL);
    }
    assert_int_equal(status, ULNA_OK);
    stage.session = stage.session ? stage.session : session;
    for (size_t i = 0; i < ulna_compiled_output_count(compiled); i++) {
        const ulna_tensor *expected = ulna_session_output(stage.session, i);
        const ulna_tensor *actual = ulna_session_output(session, i);
        assert_true(ulna_shape_equal(&actual->shape, &expected->shape));
        assert_memory_equal(actual->data, expected->data, ulna_tensor_bytes(expected));
    }
    for (int i = 0; i < MOST_INPUTS; i++) {
        free(buffers[i]);
    }
    ulna_session_free(session == stage.session ? NULL : session);
    ulna_compiled_free(compiled);
    ulna_model_free(model);
}

static void starve_file(const char *path) {
    model_path = path;
    ulna_session_free(stage.session);
    stage.session = NULL;
    use_file();
    fail_each_allocation(use_file);
}

TEST(any_allocation_may_fail_from_load_to_run) {
    starve_file(DEMO_PATH);
    starve_file(SMALL_PATH);
}

static void any_allocation_may_fail_for_the_given_models(void **state) {
    stage_set_up(NULL);
    for (char **path = *state; *path; path++) {
        starve_file(*path);
    }
    stage_tear_down(NULL);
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

static void save(void) {
    RETRY(ulna_model_save(stage.model, saved_path, stage.options, NULL));
}

static int count_files(void) {
    struct dirent **names;
    const int count = scandir(folder, &names, NULL, NULL);
    for (int i = 0; i < count; i++) {
        free(names[i]);
    }
    free((void *)names);
    return count - 2;
}

TEST(any_allocation_may_fail_in_a_save) {
    demo_open();
    stage_option("pack", "true");
    fail_each_allocation(save);
    assert_int_equal(count_files(), 1);
    stage_option("pack", "false");
    starve_file(saved_path);
}

// ---- Threads ------------------------------------------------------------------------------------

static int threads_to_allow = -1;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's --wrap asks for these names.
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    return threads_to_allow-- == 0 ? EAGAIN
                                   : __real_pthread_create(thread, attributes, start, argument);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*)

TEST(any_thread_may_fail_to_start) {
    demo_open();
    int8_t scores[2][DEMO_CLASSES];
    assert_int_equal(demo_classify(stage.session, 3, scores[0]), ULNA_OK);
    stage_option("threads", "4");
    const long live_blocks = stage.live_blocks;
    for (int started = 0; started < 3; started++) {
        ulna_session *session;
        threads_to_allow = started;
        assert_fails(stage_try_compile(&error), ULNA_OUT_OF_MEMORY, "cannot start 4 threads");
        threads_to_allow = started;
        assert_fails(ulna_session_create(stage.compiled, stage.options, &session, &error),
                     ULNA_OUT_OF_MEMORY, "cannot start 4 threads");
        threads_to_allow = started;
        assert_fails(ulna_options_share_threads(stage.options, &error), ULNA_OUT_OF_MEMORY,
                     "cannot start 4 threads");
        assert_int_equal(stage.live_blocks, live_blocks);
    }
    stage_open();
    assert_int_equal(demo_classify(stage.session, 3, scores[1]), ULNA_OK);
    assert_memory_equal(scores[0], scores[1], DEMO_CLASSES);
}

// ---- Saving -------------------------------------------------------------------------------------

// Saves in a child whose files cannot pass `bytes`. There it is killed, unless it ignores SIGXFSZ
// and so meets an error as on a full disk. Returns the child's status.
static int save_within(size_t bytes, void (*on_signal)(int)) {
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGXFSZ, on_signal);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes});
        _exit(ulna_model_save(stage.model, saved_path, stage.options, NULL));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static bool is_saved(const ulna_mapping *expected) {
    ulna_mapping file;
    assert_ok(ulna_mapping_open(saved_path, &file, &error));
    const bool is_same =
        file.size == expected->size && memcmp(file.bytes, expected->bytes, file.size) == 0;
    ulna_mapping_close(&file);
    return is_same;
}

TEST(a_full_disk_or_a_kill_during_a_save_leaves_the_old_file_whole) {
    enum {
        CUTS = 16
    };
    ulna_mapping fresh;
    ulna_mapping old;
    demo_open();
    save();
    assert_ok(ulna_mapping_open(saved_path, &fresh, &error));
    assert_ok(ulna_mapping_open(SMALL_PATH, &old, &error));
    assert_int_equal(unlink(saved_path), 0);
    FILE *file = fopen(saved_path, "wb");
    assert_int_equal(fwrite(old.bytes, 1, old.size, file), old.size);
    assert_int_equal(fclose(file), 0);

    for (size_t cut = 0; cut <= CUTS; cut++) {
        const int status = save_within((fresh.size - 1) * cut / CUTS, SIG_IGN);
        assert_true(WIFEXITED(status) && WEXITSTATUS(status) == ULNA_IO_ERROR);
        assert_true(is_saved(&old));
        assert_int_equal(count_files(), 1);
    }
    for (size_t cut = 0; cut <= CUTS; cut++) {
        assert_true(WIFSIGNALED(save_within((fresh.size - 1) * cut / CUTS, SIG_DFL)));
        assert_true(is_saved(&old));
    }
    assert_int_equal(save_within(fresh.size, SIG_DFL), 0);
    assert_true(is_saved(&fresh));
    ulna_mapping_close(&fresh);
    ulna_mapping_close(&old);
}

static int make_folder(void **state) {
    (void)state;
    assert_non_null(mkdtemp(folder));
    snprintf(saved_path, sizeof saved_path, "%s/model.ulna", folder);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

// A save that was killed leaves its draft.
static int remove_folder(void **state) {
    (void)state;
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int main(int count, char **arguments) {
    const struct CMUnitTest given[] = {
        cmocka_unit_test_prestate(any_allocation_may_fail_for_the_given_models, arguments + 1),
    };
    const struct CMUnitTest tests[] = {
        STAGE_TEST(any_allocation_may_fail_from_load_to_run),
        STAGE_TEST(any_allocation_may_fail_in_a_loop_that_grows),
        STAGE_TEST(any_allocation_may_fail_in_a_save),
        STAGE_TEST(any_thread_may_fail_to_start),
        STAGE_TEST(a_full_disk_or_a_kill_during_a_save_leaves_the_old_file_whole),
    };
    return count > 1 ? cmocka_run_group_tests(given, NULL, NULL)
                     : cmocka_run_group_tests(tests, make_folder, remove_folder);
}
