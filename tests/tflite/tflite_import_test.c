// The TFLite importer from C: damaged files, attachments, and descriptions that come from no file.
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "formats/flexbuffer.h"
#include "formats/format.h"
#include "formats/tflite/translate.h"

typedef struct file {
    uint8_t *bytes;
    size_t size;
} file;

// The demo's model, in a block that ends where it does, with `extra` after it.
static file demo_model(const void *extra, size_t extra_bytes) {
    ulna_mapping mapping = {0};
    assert_ok(ulna_mapping_open(ULNA_SOURCE_DIR "/demo/fashion_mnist_i8.tflite", &mapping, &error));
    const file copy = {malloc(mapping.size + extra_bytes), mapping.size + extra_bytes};
    memcpy(copy.bytes, mapping.bytes, mapping.size);
    memcpy(copy.bytes + mapping.size, extra, extra_bytes);
    ulna_mapping_close(&mapping);
    return copy;
}

static ulna_status try_to_load(const uint8_t *bytes, size_t size) {
    ulna_model *model = NULL;
    ulna_error error = {0};
    const ulna_status status = ulna_model_load_memory(bytes, size, NULL, &model, &error);
    assert_true(status == ULNA_OK || error.message[0]);
    ulna_model_free(model);
    return status;
}

TEST(every_truncation_is_refused) {
    const file whole = demo_model("", 0);
    assert_int_equal(try_to_load(whole.bytes, whole.size), ULNA_OK);
    // The last bytes may be padding.
    for (size_t size = 1; size < whole.size - 16; size += 1 + size / 16) {
        uint8_t *part = memcpy(malloc(size), whole.bytes, size);
        assert_int_not_equal(try_to_load(part, size), ULNA_OK);
        free(part);
    }
    free(whole.bytes);
}

// The tables lie at either end, around the weights.
TEST(corrupt_tables_load_or_fail_with_a_message) {
    const int64_t reach = 6000;
    const file model = demo_model("", 0);
    test_random random = {1};
    int refusals = 0;
    for (int trial = 0; trial < 3000; trial++) {
        const size_t distance = (size_t)test_random_int(&random, 8, reach);
        uint8_t *byte = &model.bytes[trial % 2 ? distance : model.size - distance];
        const uint8_t original = *byte;
        *byte = (uint8_t)test_random_bits(&random);
        refusals += try_to_load(model.bytes, model.size) != ULNA_OK;
        *byte = original;
    }
    assert_true(refusals > 100);
    free(model.bytes);
}

// What Python's zipfile writes for labels.txt, stored.
static const char LABELS_ZIP[] =
    "PK\3\4\24\0\0\0\0\0\0\0\41\0\41\220\42\361\10\0\0\0\10\0\0\0\12\0\0\0la"
    "bels.txtcat\12dog\12"
    "PK\1\2\24\3\24\0\0\0\0\0\0\0\41\0\41\220\42\361\10\0\0\0\10\0\0\0\12\0\0\0"
    "\0\0\0\0\0\0\0\0\200\1\0\0\0\0labels.txt"
    "PK\5\6\0\0\0\0\1\0\1\0\70\0\0\0\60\0\0\0\0\0";

TEST(stored_files_of_a_trailing_zip_become_metadata) {
    const file joined = demo_model(LABELS_ZIP, sizeof LABELS_ZIP - 1);
    ulna_model *model = NULL;
    assert_ok(ulna_model_load_memory(joined.bytes, joined.size, NULL, &model, &error));
    assert_int_equal(model->metadata_count, 1);
    assert_string_equal(model->metadata[0].name, "labels.txt");
    assert_int_equal(model->metadata[0].size, 8);
    assert_memory_equal(model->metadata[0].bytes, "cat\ndog\n", 8);
    ulna_model_free(model);
    free(joined.bytes);
}

TEST(a_damaged_zip_does_not_stop_the_model) {
    const file joined = demo_model(LABELS_ZIP, sizeof LABELS_ZIP - 1);
    for (size_t i = 1; i < sizeof LABELS_ZIP; i++) {
        joined.bytes[joined.size - i] ^= 0xFF;
        assert_int_equal(try_to_load(joined.bytes, joined.size), ULNA_OK);
        joined.bytes[joined.size - i] ^= 0xFF;
    }
    free(joined.bytes);
}

// What FlatBuffers' own writer makes of {"gain": 1.5, "mode": "SAME", "sizes": [-3, 700]}.
static const uint8_t FLEX_MAP[] = {
    103, 97,  105, 110, 0, 109, 111, 100, 101, 0,   4,  83, 65, 77, 69, 0,  115,
    105, 122, 101, 115, 0, 2,   0,   253, 255, 188, 2,  5,  5,  3,  31, 27, 17,
    0,   0,   5,   0,   0, 0,   1,   0,   0,   0,   3,  0,  0,  0,  0,  0,  192,
    63,  41,  0,   0,   0, 32,  0,   0,   0,   14,  20, 41, 15, 38, 1};

TEST(flexbuffer_map_gives_values_by_key) {
    const ulna_flex map = ulna_flex_root(FLEX_MAP, sizeof FLEX_MAP);
    const ulna_flex sizes = ulna_flex_find(map, "sizes");
    assert_true(ulna_flex_number(ulna_flex_find(map, "gain"), 0) == 1.5);
    assert_true(ulna_flex_is_text(ulna_flex_find(map, "mode"), "SAME"));
    assert_int_equal(ulna_flex_int32(ulna_flex_at(sizes, 0), 0), -3);
    assert_int_equal(ulna_flex_int32(ulna_flex_at(sizes, 1), 0), 700);
    assert_int_equal(ulna_flex_int32(ulna_flex_at(sizes, 2), 9), 9);
    assert_int_equal(ulna_flex_int32(ulna_flex_find(map, "size"), 9), 9);
}

TEST(flexbuffer_that_has_lost_its_start_lacks_its_first_key) {
    for (size_t lost = 1; lost < sizeof FLEX_MAP; lost++) {
        const size_t size = sizeof FLEX_MAP - lost;
        uint8_t *rest = memcpy(malloc(size), FLEX_MAP + lost, size);
        assert_int_equal(ulna_flex_int32(ulna_flex_find(ulna_flex_root(rest, size), "gain"), 9), 9);
        free(rest);
    }
}

static ulna_status multiply_by_gain(void *context, const ulna_node *node, ulna_error *error) {
    (void)context, (void)error;
    size_t size;
    const uint8_t *options = ulna_node_custom_options(node, &size);
    const double gain = ulna_flex_number(ulna_flex_find(ulna_flex_root(options, size), "gain"), 0);
    const float *x = node->inputs[0]->data;
    float *y = ulna_node_output_data(node, 0);
    for (size_t i = 0; i < ulna_tensor_count(node->inputs[0]); i++) {
        y[i] = (float)gain * x[i];
    }
    return ULNA_OK;
}

// A model of one custom operator, on two floats.
static ulna_status translate_custom(const char *name, const ulna_options *options,
                                    ulna_model **out_model, ulna_error *error) {
    const ulna_tflite_tensor vector = {.name = "", .type.dtype = ULNA_FLOAT32, .shape = {1, {2}}};
    const ulna_tflite_operator operation = {.name = name,
                                            .is_custom = true,
                                            .inputs = {(int32_t[]){0}, 1},
                                            .outputs = {(int32_t[]){1}, 1},
                                            .custom_options = FLEX_MAP,
                                            .custom_options_bytes = sizeof FLEX_MAP};
    const ulna_tflite_subgraph subgraph = {.tensors = (ulna_tflite_tensor[]){vector, vector},
                                           .tensor_count = 2,
                                           .operators = &operation,
                                           .operator_count = 1,
                                           .inputs = operation.inputs,
                                           .outputs = operation.outputs};
    ulna_memory *memory;
    ULNA_TRY(ulna_memory_create(NULL, 0, &memory, error));
    const ulna_status status = ulna_model_create(memory, NULL, out_model, error);
    ulna_memory_release(memory);
    ULNA_TRY(status);
    const ulna_tflite_description description = {.subgraphs = &subgraph, .subgraph_count = 1};
    return ulna_tflite_translate(&description, options, *out_model, error);
}

static void expect_gain_from(const char *name) {
    ulna_options *options = NULL;
    ulna_model *model = NULL;
    ulna_compiled *compiled = NULL;
    ulna_session *session = NULL;
    const ulna_custom_operator custom = {
        .struct_size = sizeof custom, .name = name, .run = multiply_by_gain};
    const float x[] = {2, -4};
    assert_ok(ulna_options_create(&options, &error));
    assert_ok(ulna_options_add_operator(options, &custom, &error));
    assert_ok(translate_custom(name, options, &model, &error));
    assert_ok(ulna_compile(model, NULL, &compiled, &error));
    assert_ok(ulna_session_create(compiled, NULL, &session, &error));
    assert_ok(ulna_session_set_input(session, 0, x, sizeof x, &error));
    assert_ok(ulna_session_run(session, &error));
    assert_memory_equal(ulna_tensor_data(ulna_session_output(session, 0)), ((float[]){3, -6}),
                        sizeof x);
    ulna_session_free(session);
    ulna_compiled_free(compiled);
    ulna_model_free(model);
    ulna_options_free(options);
}

TEST(registered_operator_runs_with_its_options) {
    expect_gain_from("Gain");
}

TEST(registered_operator_replaces_ulnas_own) {
    expect_gain_from("MaxPool3D");
}

TEST(unregistered_operator_is_named) {
    ulna_model *model = NULL;
    assert_fails(translate_custom("Gain", NULL, &model, &error), ULNA_UNSUPPORTED, "Gain (custom)");
    ulna_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(corrupt_tables_load_or_fail_with_a_message),
        cmocka_unit_test(stored_files_of_a_trailing_zip_become_metadata),
        cmocka_unit_test(a_damaged_zip_does_not_stop_the_model),
        cmocka_unit_test(flexbuffer_map_gives_values_by_key),
        cmocka_unit_test(flexbuffer_that_has_lost_its_start_lacks_its_first_key),
        cmocka_unit_test(registered_operator_runs_with_its_options),
        cmocka_unit_test(registered_operator_replaces_ulnas_own),
        cmocka_unit_test(unregistered_operator_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
