// Merges transposes with each other, with matmuls and global pools, or into views.
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/view.h"
#include "passes/match.h"
#include "passes/permutation.h"
#include "passes/rules.h"
#include "passes/sizes.h"

static bool merge_transposes(ulna_rewriter *rewriter, ulna_node *node) {
    ulna_permutation order;
    ulna_permutation earlier;
    ulna_tensor *x =
        node->op == &ulna_op_transpose ? ulna_match_transpose(node->outputs[0], &order) : NULL;
    if (!x || !(ulna_match_transpose(x, &earlier) ||
                ulna_permutation_equal(order, ulna_permutation_identity(order.rank)))) {
        return false;
    }
    return ulna_rewrite_replace(rewriter, node->outputs[0],
                                ulna_build_permuted(&rewriter->builder, x, order));
}

static bool transpose_to_view(ulna_rewriter *rewriter, ulna_node *node) {
    ulna_builder *builder = &rewriter->builder;
    ulna_permutation order;
    ulna_tensor *x =
        node->op == &ulna_op_transpose ? ulna_match_transpose(node->outputs[0], &order) : NULL;
    if (!x || ulna_has_many_scales(x) || ulna_permutation_moves_data(order, &x->shape)) {
        return false;
    }
    ulna_shape shape = x->shape;
    for (int axis = 0; axis < order.rank; axis++) {
        shape.dims[axis] = x->shape.dims[order.axes[axis]];
    }
    return ulna_rewrite_replace(rewriter, node->outputs[0],
                                ulna_build_unit_axes(builder, x, &x->shape, &shape));
}

static bool fold_transpose_into_matmul(ulna_rewriter *rewriter, ulna_node *node) {
    for (int i = 0; node->op == &ulna_op_matmul && i < 2; i++) {
        ulna_permutation order;
        ulna_tensor *operand = node->inputs[i];
        // ONNX transposes quantized weights as plain integers.
        const ulna_node *cast = ulna_producer(operand, &ulna_op_bitcast);
        const bool is_wrapped = cast && ulna_type_is_per_tensor(&operand->type) &&
                                cast->inputs[0]->type.dtype == operand->type.dtype;
        ulna_tensor *source = ulna_match_transpose(is_wrapped ? cast->inputs[0] : operand, &order);
        if (source && order.rank >= 2 &&
            ulna_permutation_equal(order, ulna_permutation_swap(order.rank, order.rank - 2))) {
            ulna_matmul_attrs *attrs = node->attrs;
            bool *flag = i == 0 ? &attrs->transpose_a : &attrs->transpose_b;
            *flag = !*flag;
            source = is_wrapped ? ulna_build_bitcast(&rewriter->builder, source, &operand->type)
                                : source;
            return ulna_rewrite_input(rewriter, node, i, source);
        }
    }
    return false;
}

// A reduction can read the axes where they lie.
static bool fold_transpose_into_pool(ulna_rewriter *rewriter, ulna_node *node) {
    const ulna_pool_attrs *pool = node->attrs;
    ulna_permutation order;
    ulna_tensor *x = node->op == &ulna_op_pool && ulna_value_reader(node->inputs[0]) == node
                         ? ulna_match_transpose(node->inputs[0], &order)
                         : NULL;
    if (!x || pool->window.strides[0] != 0 || pool->kind == ULNA_POOL_L2 || pool->clamp.enabled) {
        return false;
    }
    int64_t axes[ULNA_MAX_RANK];
    for (int axis = 1; axis < order.rank - 1; axis++) {
        axes[axis - 1] = order.axes[axis];
    }
    ulna_builder *builder = &rewriter->builder;
    const ulna_reduce_attrs attrs = {
        pool->kind == ULNA_POOL_MAX ? ULNA_REDUCE_MAX : ULNA_REDUCE_MEAN, .keep_dims = true};
    ulna_tensor *reduced = ULNA_BUILD(builder, &ulna_op_reduce, &attrs, &node->outputs[0]->type, x,
                                      ulna_build_ints(builder, axes, order.rank - 2));
    return ulna_rewrite_replace(rewriter, node->outputs[0],
                                ulna_build_permuted(builder, reduced, order));
}

const ulna_rule ulna_rule_merge_transposes = {"merge_transposes", .apply = merge_transposes};

const ulna_rule ulna_rule_fold_transpose_into_matmul = {"fold_transpose_into_matmul",
                                                        .apply = fold_transpose_into_matmul};

const ulna_rule ulna_rule_fold_transpose_into_pool = {
    "fold_transpose_into_pool", .apply = fold_transpose_into_pool, .changes_rounding = true};

const ulna_rule ulna_rule_transpose_to_view = {"transpose_to_view", .apply = transpose_to_view};
