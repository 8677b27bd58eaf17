// Finds the values that loops lengthen, and lengthens them.
#include "runtime/appends.h"

#include <string.h>

#include "ops/control.h"
#include "ops/movement.h"
#include "runtime/compiled.h"

static ulna_status infer_rows(ulna_node *node, ulna_error *error) {
    return ulna_op_duplicate.infer(node, error);
}

static ulna_status run_rows(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    return ulna_op_duplicate.run(node, scratch, error);
}

const ulna_op ulna_op_rows_to_append = {
    .name = "append",
    .flags = ULNA_OP_VIEW,
    .min_inputs = 1,
    .max_inputs = 1,
    .outputs = 1,
    .infer = infer_rows,
    .run = run_rows,
};

static bool joins_rows(const ulna_node *concat) {
    const int32_t axis = ((const ulna_axis_attrs *)concat->attrs)->axis;
    const ulna_tensor *whole = concat->outputs[0];
    return concat->input_count == 2 && ulna_dtype_bits(whole->type.dtype) >= 8 &&
           (axis == 0 || (whole->shape.rank > 0 && axis == -whole->shape.rank));
}

static void rewrite_body(const ulna_graph *body) {
    for (int i = 0; i < body->results.input_count; i++) {
        ulna_tensor *result = body->results.inputs[i];
        ulna_node *node = ulna_producer(result, &ulna_op_concat);
        if (!node || !joins_rows(node) || node->inputs[0] != body->inputs[i] ||
            result->uses->next) {
            continue;
        }
        ulna_node_set_input(node, 0, node->inputs[1]);
        ulna_node_set_input(node, 1, NULL);
        node->input_count = 1;
        node->op = &ulna_op_rows_to_append;
        result->shape = node->inputs[0]->shape;
    }
}

enum {
    AS_LOOP_BODY = 1,
    AS_OTHER = 2
};

// A graph may serve several nodes, and only a loop knows what to do with rows.
ulna_status ulna_find_appends(ulna_model *model, ulna_error *error) {
    uint8_t *roles;
    ULNA_TRY_NEW(roles, &model->arena, model->graph_count, error);
    for (int i = 0; i < model->signature_count; i++) {
        roles[model->signatures[i].graph] = AS_OTHER;
    }
    for (int g = 0; g < model->graph_count && model->graph_count > 1; g++) {
        ULNA_FOR_EACH_NODE (node, model->graphs[g]) {
            for (size_t i = 0; ulna_node_body(node, i); i++) {
                const bool is_loop_body = node->op == &ulna_op_while && i == 1;
                roles[ulna_node_body(node, i)->index] |= is_loop_body ? AS_LOOP_BODY : AS_OTHER;
            }
        }
    }
    for (int g = 0; g < model->graph_count; g++) {
        if (roles[g] == AS_LOOP_BODY) {
            rewrite_body(model->graphs[g]);
        }
    }
    return ULNA_OK;
}

// Moves the elements to the value's own buffer, with room for `bytes`. Doubling keeps the copies
// linear in all.
static ulna_status make_room(ulna_value *value, size_t bytes, ulna_memory *memory,
                             ulna_error *error) {
    if (value->buffer && bytes <= value->capacity_bytes) {
        return ulna_value_copy(value, &value->tensor, memory, error);
    }
    ulna_value larger = {0};
    if (bytes > SIZE_MAX / 2 || ulna_value_reserve(&larger, 2 * bytes, memory, NULL) != ULNA_OK) {
        ULNA_TRY(ulna_value_reserve(&larger, bytes, memory, error));
    }
    ulna_value_trade_buffers(value, &larger);
    const ulna_status status = ulna_value_copy(value, &value->tensor, memory, error);
    ulna_value_free(&larger, memory);
    return status;
}

ulna_status ulna_append_rows(ulna_value *value, const ulna_tensor *rows, double max_bytes,
                             ulna_memory *memory, ulna_error *error) {
    ulna_tensor longer = {.type = rows->type};
    ulna_node concat = {.op = &ulna_op_concat,
                        .attrs = &(ulna_axis_attrs){0},
                        .input_count = 2,
                        .output_count = 1,
                        .inputs = (ulna_tensor *[]){&value->tensor, (ulna_tensor *)rows},
                        .outputs = (ulna_tensor *[]){&longer}};
    ULNA_TRY(ulna_node_infer(&concat, error));
    ULNA_TRY(ulna_check_tensor_size(&longer, max_bytes, error));
    ULNA_TRY(make_room(value, ulna_tensor_bytes(&longer), memory, error));
    if (ulna_tensor_bytes(rows)) {
        memcpy((char *)value->buffer + ulna_tensor_bytes(&value->tensor), rows->data,
               ulna_tensor_bytes(rows));
    }
    value->tensor.shape = longer.shape;
    return ULNA_OK;
}
