// Takes the harness's nodes and gives their attributes, sizes and lists extreme values. Each must
// then be refused with a message, or else run. The sanitizers watch for the rest.
#include "harness/harness.h"

#include <string.h>

enum {
    MAX_ELEMENTS = 20000
};

typedef struct tester {
    test_random random;
    int refused;
    int ran;
} tester;

static bool one_in(tester *t, int odds) {
    return test_random_int(&t->random, 1, odds) == 1;
}

static int64_t extreme(tester *t) {
    static const int64_t VALUES[] = {
        0,         0,        1,  -1, 2,    -2,        3,         7,
        8,         9,        -9, 33, 1000, INT32_MAX, INT32_MIN, INT64_C(1) << 47,
        INT64_MAX, INT64_MIN};
    return VALUES[test_random_int(&t->random, 0, ULNA_COUNT_OF(VALUES) - 1)];
}

static void spoil_attributes(tester *t, const ulna_op *op, char *attrs) {
    static const float REALS[] = {0, -1, 1e30F, -1e30F, 1e-40F, INFINITY, NAN};
    for (const ulna_field *field = op->fields; field && field->name; field++) {
        const int64_t index = test_random_int(&t->random, 0, field->count - 1);
        if (!one_in(t, 8)) {
            continue;
        }
        if (field->kind == ULNA_FIELD_BOOL) {
            ((bool *)(attrs + field->offset))[index] ^= true;
        } else if (field->kind == ULNA_FIELD_FLOAT) {
            ((float *)(attrs + field->offset))[index] =
                REALS[test_random_int(&t->random, 0, ULNA_COUNT_OF(REALS) - 1)];
        } else {
            ((int32_t *)(attrs + field->offset))[index] = (int32_t)extreme(t);
        }
    }
}

// A constant that is much like `original`.
static ulna_tensor *spoil_input(tester *t, ulna_builder *builder, const ulna_tensor *original) {
    ulna_shape shape = original->shape;
    ulna_type type = original->type;
    shape.rank = one_in(t, 12) || shape.rank < 0
                     ? (int)test_random_int(&t->random, 0, ULNA_MAX_RANK)
                     : shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        const bool is_new = axis >= original->shape.rank || shape.dims[axis] < 0 || one_in(t, 16);
        shape.dims[axis] = is_new ? test_random_int(&t->random, 0, 3) : shape.dims[axis];
    }
    if (one_in(t, 16)) {
        type = (ulna_type){test_random_int(&t->random, ULNA_FLOAT32, ULNA_COMPLEX64), NULL};
    }
    ulna_tensor *input = ulna_shape_count(&shape) > MAX_ELEMENTS
                             ? NULL
                             : ulna_build_constant(builder, &type, &shape, NULL);
    const int64_t count = input ? ulna_shape_count(&shape) : 0;
    for (int64_t i = 0;
         original->is_constant && i < ulna_min(count, ulna_shape_count(&original->shape)); i++) {
        ulna_set_real(input, i, ulna_get_real(original, i));
    }
    if (count && one_in(t, 2)) {
        ulna_set_real(input, test_random_int(&t->random, 0, count - 1),
                      one_in(t, 12) ? NAN : (double)extreme(t));
    }
    return input;
}

static bool is_small(const ulna_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        if (ulna_tensor_count(node->outputs[i]) > MAX_ELEMENTS) {
            return false;
        }
    }
    return true;
}

static void try_spoiled(void *context, const ulna_node *original) {
    tester *t = context;
    if (original->op->flags & ULNA_OP_CONTROL) {
        return;
    }
    ulna_model *model;
    ulna_graph *graph;
    assert_ok(ulna_model_create(original->graph->model->memory, NULL, &model, &error));
    assert_ok(ulna_model_add_graph(model, &graph, &error));
    ulna_error why = {0};
    ulna_builder builder = ulna_build_into(graph, &why);
    char *attrs = ulna_build_memory(&builder, original->op->attrs_bytes, 1);
    spoil_attributes(t, original->op, memcpy(attrs, original->attrs, original->op->attrs_bytes));
    ulna_tensor *inputs[TRIAL_MAX_INPUTS] = {0};
    ulna_type types[TRIAL_MAX_INPUTS] = {0};
    for (int i = 0; i < original->input_count; i++) {
        inputs[i] = original->inputs[i] && !one_in(t, 40)
                        ? spoil_input(t, &builder, original->inputs[i])
                        : NULL;
    }
    types[0] = one_in(t, 2) ? original->outputs[0]->type : types[0];
    ulna_build_node(&builder, &(ulna_node_spec){original->op, attrs, inputs, original->input_count,
                                                original->output_count, types});
    if (builder.status == ULNA_OK && graph->last && is_small(graph->last)) {
        assert_true(ulna_node_is_foldable(graph->last));
        builder.status = ulna_node_fold(graph->last, &why);
    }
    assert_true(builder.status == ULNA_OK || why.message[0]);
    t->refused += builder.status != ULNA_OK;
    t->ran += builder.status == ULNA_OK;
    ulna_model_free(model);
}

TEST(an_operator_with_extreme_values_is_refused_or_runs) {
    tester t = {.random = {7}};
    harness_visit_nodes(150, try_spoiled, &t);
    assert_true(t.refused > 1000);
    assert_true(t.ran > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_operator_with_extreme_values_is_refused_or_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
