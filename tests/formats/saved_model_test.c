// Models come back from a .ulna file as they went in, and a damaged file does no harm.
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mapping.h"
#include "harness/harness.h"
#include "ops/registry.h"
#include "ulna/builder.h"

static char path[] = "/tmp/ulna-saved-XXXXXX";

static ulna_model *save_and_load(const ulna_model *model, const char *optimize) {
    ulna_options *options;
    ulna_model *loaded;
    assert_ok(ulna_options_create(&options, &error));
    assert_ok(ulna_options_set(options, "optimize", optimize, &error));
    assert_ok(ulna_model_save(model, path, options, &error));
    assert_ok(ulna_model_load(path, NULL, &loaded, &error));
    ulna_options_free(options);
    return loaded;
}

static size_t field_bytes(const ulna_field *field) {
    return field->count * (field->kind == ULNA_FIELD_BOOL ? sizeof(bool) : sizeof(int32_t));
}

// A member that a table left out would be lost from every saved file.
TEST(fields_have_distinct_names_and_cover_all_but_padding) {
    for (const ulna_op *const *op = ulna_ops; *op; op++) {
        char covered[512] = {0};
        memset(covered, '.', (*op)->attrs_bytes);
        for (const ulna_field *field = (*op)->fields; field && field->name; field++) {
            memset(covered + field->offset, 'x', field_bytes(field));
            for (const ulna_field *earlier = (*op)->fields; earlier != field; earlier++) {
                assert_string_not_equal(earlier->name, field->name);
            }
        }
        if (strstr(covered, "....")) {
            fail_msg("%s: %s", (*op)->name, covered);
        }
    }
}

static void assert_same_tensor(const ulna_tensor *a, const ulna_tensor *b) {
    assert_int_equal(!a, !b);
    if (a && b) {
        assert_true(ulna_type_equal(&a->type, &b->type));
        assert_string_equal(ulna_shape_text(&a->shape).text, ulna_shape_text(&b->shape).text);
        assert_int_equal(a->is_constant, b->is_constant);
        assert_memory_equal(a->data, b->data, a->is_constant ? ulna_tensor_bytes(a) : 0);
    }
}

static void check_graph_of(void *count, const ulna_node *first) {
    if (first->previous) {
        return;
    }
    ulna_model *loaded = save_and_load(first->graph->model, "false");
    const ulna_node *twin = loaded->graphs[0]->first;
    for (const ulna_node *node = first; node; node = node->next, twin = twin->next) {
        assert_ptr_equal(node->op, twin->op);
        for (const ulna_field *field = node->op->fields; field && field->name; field++) {
            assert_memory_equal((char *)node->attrs + field->offset,
                                (char *)twin->attrs + field->offset, field_bytes(field));
        }
        for (int i = 0; i < node->input_count; i++) {
            assert_same_tensor(node->inputs[i], twin->inputs[i]);
        }
        for (int i = 0; i < node->output_count; i++) {
            assert_same_tensor(node->outputs[i], twin->outputs[i]);
        }
        ++*(int *)count;
    }
    ulna_model_free(loaded);
}

TEST(random_operators_keep_their_attributes_types_and_constants) {
    int count = 0;
    harness_visit_nodes(1, check_graph_of, &count);
    assert_true(count > 0);
}

// Each run doubles a total that starts at 3, in a loop, until it is no less than the input.
static ulna_model *make_doubler(void) {
    ulna_network *network;
    assert_ok(ulna_network_create(NULL, &network, &error));
    const ulna_type *f32 = ulna_network_type(network, ULNA_FLOAT32);
    const int total = ulna_network_variable(network, f32, NULL, 0, &(float){3}, sizeof(float));
    int bodies[2];
    for (int i = 0; i < 2; i++) {
        ulna_network_begin_body(network);
        const ulna_tensor *x = ulna_network_input(network, NULL, f32, NULL, 0);
        const ulna_tensor *goal = ulna_network_input(network, NULL, f32, NULL, 0);
        ulna_network_output(network, NULL,
                            ULNA_LAYER(network, i ? "add" : "less", ULNA_INPUTS(x, i ? x : goal)));
        bodies[i] = ulna_network_end_body(network);
    }
    const ulna_tensor *goal = ulna_network_input(network, "goal", f32, NULL, 0);
    const ulna_tensor *x =
        ULNA_LAYER(network, "read_variable", ULNA_NO_INPUTS, ULNA_INTS("variable", total));
    x = ULNA_LAYER(network, "while", ULNA_INPUTS(x, goal), ULNA_INTS("condition_graph", bodies[0]),
                   ULNA_INTS("body_graph", bodies[1]));
    ULNA_LAYER(network, "write_variable", ULNA_INPUTS(x), ULNA_INTS("variable", total));
    ulna_network_output(network, "total", x);
    ulna_model *model;
    assert_ok(ulna_network_finish(network, &model, &error));
    ulna_network_free(network);
    return model;
}

static float run_with(ulna_session *session, float goal) {
    assert_ok(ulna_session_set_input(session, 0, &goal, sizeof goal, &error));
    assert_ok(ulna_session_run(session, &error));
    return *(const float *)ulna_tensor_data(ulna_session_output(session, 0));
}

TEST(a_built_network_keeps_its_bodies_and_its_state) {
    ulna_model *model = make_doubler();
    ulna_model *loaded = save_and_load(model, "true");
    ulna_compiled *compiled;
    ulna_session *session;
    assert_ok(ulna_compile(loaded, NULL, &compiled, &error));
    assert_ok(ulna_session_create(compiled, NULL, &session, &error));
    assert_string_equal(ulna_tensor_name(ulna_compiled_output(compiled, 0)), "total");
    assert_float_equal(run_with(session, 20), 24, 0);
    assert_float_equal(run_with(session, 1), 24, 0);
    ulna_session_free(session);
    ulna_compiled_free(compiled);
    ulna_model_free(loaded);
    ulna_model_free(model);
}

static bool loads(const uint8_t *bytes, size_t size) {
    ulna_model *model;
    ulna_error error = {0};
    const ulna_status status = ulna_model_load_memory(bytes, size, NULL, &model, &error);
    assert_true(status == ULNA_OK || error.message[0]);
    ulna_model_free(model);
    return status == ULNA_OK;
}

static void damage_every_byte(const char *name) {
    ulna_mapping file;
    assert_ok(ulna_mapping_open(name, &file, &error));
    uint8_t *block = malloc(file.size + 1);
    assert_non_null(block);
    uint8_t *bytes = memcpy(block + 1, file.bytes, file.size);
    assert_true(loads(bytes, file.size));
    for (size_t i = 0; i < file.size; i++) {
        assert_false(loads(bytes, i));
        for (int bit = 0; bit < 8; bit++) {
            bytes[i] ^= 1 << bit;
            loads(bytes, file.size);
            bytes[i] ^= 1 << bit;
        }
    }
    free(block);
    ulna_mapping_close(&file);
}

TEST(a_cut_file_is_refused_and_a_flipped_bit_never_crashes) {
    ulna_model *model = make_doubler();
    assert_ok(ulna_model_save(model, path, NULL, &error));
    ulna_model_free(model);
    damage_every_byte(path);
    damage_every_byte(ULNA_SOURCE_DIR "/tests/formats/version_1.ulna");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_have_distinct_names_and_cover_all_but_padding),
        cmocka_unit_test(random_operators_keep_their_attributes_types_and_constants),
        cmocka_unit_test(a_built_network_keeps_its_bodies_and_its_state),
        cmocka_unit_test(a_cut_file_is_refused_and_a_flipped_bit_never_crashes),
    };
    if (close(mkstemp(path)) != 0) {
        perror(path);
        return EXIT_FAILURE;
    }
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures;
}
