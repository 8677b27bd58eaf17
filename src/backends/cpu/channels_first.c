#include "backends/cpu/channels_first.h"

#include "ops/conv.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/sample.h"

// Whether the node moves the second axis of a tensor to the end; or, with `back`, from there.
static bool moves_channels(const ulna_node *node, bool back) {
    if (!node || node->op != &ulna_op_transpose) {
        return false;
    }
    const ulna_transpose_attrs *order = node->attrs;
    const int last = order->rank - 1;
    bool does = order->rank >= 3 && order->axes[0] == 0;
    for (int axis = 1; does && axis < last; axis++) {
        does = back ? order->axes[axis + 1] == axis : order->axes[axis] == axis + 1;
    }
    return does;
}

// The transpose's result is never stored, so it must be the first input and no other.
static ulna_node *sole_follower(const ulna_node *transpose, const ulna_plan_context *context) {
    const ulna_tensor *moved = transpose->outputs[0];
    ulna_node *next = ulna_fusion_match(context, transpose, &(ulna_fusion_pattern){.max_nodes = 1});
    return next && next->inputs[0] == moved && !moved->uses->next ? next : NULL;
}

static bool has_planar_form(const ulna_node *node) {
    return (node->op == &ulna_op_conv || node->op == &ulna_op_conv_transpose ||
            node->op == &ulna_op_pool || node->op == &ulna_op_sample) &&
           node->inputs[0]->type.dtype == ULNA_FLOAT32;
}

bool ulna_match_planar(ulna_node *node, const ulna_plan_context *context,
                       ulna_planar_nodes *out_nodes) {
    ulna_node *inner = moves_channels(node, false) ? sole_follower(node, context) : node;
    if (!inner || !has_planar_form(inner)) {
        return false;
    }
    ulna_node *back = ulna_fusion_next(context, inner, &ulna_op_transpose);
    *out_nodes = (ulna_planar_nodes){node, inner, moves_channels(back, true) ? back : inner};
    return out_nodes->last != inner || ulna_tensor_dim(inner->outputs[0], -1) == 1;
}
