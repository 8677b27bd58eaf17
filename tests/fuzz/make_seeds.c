// Writes the seeds that come from the C tests, into the folders ulna, builder and gpu_cache of the
// present one.
#include "fuzz/fuzzer.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "harness/harness.h"

enum {
    CASES = 8,
    SCRIPT_BYTES = 160
};

// Most keep their graph as it was built, and some are optimized and packed. Frees the model.
static void save_model(ulna_model *model, const char *name, int number) {
    ulna_options *options;
    assert_ok(ulna_options_create(&options, &error));
    const char *is_finished = number % 4 ? "false" : "true";
    assert_ok(ulna_options_set(options, "optimize", is_finished, &error));
    assert_ok(ulna_options_set(options, "pack", is_finished, &error));
    char path[100];
    snprintf(path, sizeof path, "ulna/%s_%d", name, number);
    (void)ulna_model_save(model, path, options, NULL); // Some tests' models are meant to fail.
    ulna_options_free(options);
    ulna_model_free(model);
}

// The recipes make no loops, branches or sequences.
static void convert_control_flow(const char *pattern) {
    glob_t paths = {0};
    glob(pattern, 0, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        ulna_model *model;
        if (ulna_model_load(paths.gl_pathv[i], NULL, &model, NULL) != ULNA_OK) {
            continue;
        }
        if (model->graph_count > 1 || model->variable_count > 0) {
            save_model(model, strchr(paths.gl_pathv[i], '/') + 1, (int)i);
        } else {
            ulna_model_free(model);
        }
    }
    globfree(&paths);
}

static void save_script(int recipe, test_random *random) {
    char path[100];
    snprintf(path, sizeof path, "builder/%s", harness_recipe(recipe)->name);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fputc(recipe, file);
    for (int i = 0; i < SCRIPT_BYTES; i++) {
        fputc((int)test_random_int(random, 0, UINT8_MAX), file);
    }
    assert_int_equal(fclose(file), 0);
}

int main(void) {
    test_random random = {1};
    for (int i = 0; harness_recipe(i); i++) {
        for (int seed = 1; seed <= CASES; seed++) {
            save_model(harness_build_case(harness_recipe(i), seed, &(trial){0}),
                       harness_recipe(i)->name, seed);
        }
        save_script(i, &random);
    }
    convert_control_flow("onnx/*");
    convert_control_flow("tflite/*");
    fuzz_use_gpu_cache("gpu_cache");
    return 0;
}
