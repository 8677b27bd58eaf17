// Determinants, by Gaussian elimination with partial pivoting.
#include "ops/determinant.h"

#include "ops/element.h"
#include "ops/rules.h"

static ulna_status check_determinant(ulna_node *node, ulna_error *error) {
    ULNA_TRY(ulna_require_kind(node->inputs[0], ULNA_FLOATS, "the input", error));
    return ulna_settle_same(node->outputs[0], &node->inputs[0]->type, error);
}

static ulna_status infer_determinant(ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = node->inputs[0];
    if (x->shape.rank < 2 ||
        !ulna_dims_compatible(ulna_tensor_dim(x, -1), ulna_tensor_dim(x, -2))) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%s is not made of square matrices",
                         ulna_shape_text(&x->shape).text);
    }
    node->outputs[0]->shape = x->shape;
    node->outputs[0]->shape.rank -= 2;
    return ULNA_OK;
}

static double eliminate(const ulna_node *node, double *matrix, int64_t size) {
    double determinant = 1;
    for (int64_t step = 0; step < size && determinant != 0 && !ulna_node_is_interrupted(node);
         step++) {
        double *const top = matrix + step * size;
        double *const end = matrix + size * size;
        double *pivot = top;
        for (double *row = top; row < end; row += size) {
            pivot = fabs(row[step]) > fabs(pivot[step]) ? row : pivot;
        }
        determinant *= pivot == top ? pivot[step] : -pivot[step];
        for (int64_t column = step; column < size; column++) {
            const double held = top[column];
            top[column] = pivot[column];
            pivot[column] = held;
        }
        for (double *row = top + size; row < end && determinant != 0; row += size) {
            const double factor = row[step] / top[step];
            for (int64_t column = step; column < size; column++) {
                row[column] -= factor * top[column];
            }
        }
    }
    return determinant;
}

static ulna_status run_determinant(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    const int64_t size = ulna_tensor_dim(node->inputs[0], -1);
    double *matrix;
    ULNA_TRY_NEW(matrix, scratch, size * size, error);
    for (int64_t m = 0;
         m < ulna_shape_count(&node->outputs[0]->shape) && !ulna_node_is_interrupted(node); m++) {
        for (int64_t i = 0; i < size * size; i++) {
            matrix[i] = ulna_get_real(node->inputs[0], m * size * size + i);
        }
        ulna_set_real(node->outputs[0], m, eliminate(node, matrix, size));
    }
    return ULNA_OK;
}

static double determinant_operations(const ulna_node *node) {
    return ulna_operations_per_input(node) * (double)ulna_tensor_dim(node->inputs[0], -1);
}

const ulna_op ulna_op_determinant = {
    .name = "determinant",
    .min_inputs = 1,
    .max_inputs = 1,
    .outputs = 1,
    .check = check_determinant,
    .infer = infer_determinant,
    .run = run_determinant,
    .operations = determinant_operations,
};
