// A 1x1 convolution mixes channels, and an average or a resize mixes pixels, so either may go
// first. This puts the convolution where there are fewer pixels.
#include <string.h>

#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "passes/match.h"
#include "passes/rules.h"

// An average that counted padding would shrink the bias.
static bool is_shrinking_average(const ulna_node *pool) {
    const ulna_pool_attrs *attrs = pool->attrs;
    bool shrinks = false;
    bool pads = attrs->window.padding != ULNA_PADDING_EXPLICIT;
    for (int i = 0; i < pool->inputs[0]->shape.rank - 2; i++) {
        shrinks |= attrs->window.strides[i] != 1;
        pads |= attrs->window.pads_before[i] || attrs->window.pads_after[i];
        // A window that held only padding would lose the bias too.
        if (attrs->window.strides[i] != 0 &&
            (attrs->window.dilations[i] != 1 ||
             ulna_max(attrs->window.pads_before[i], attrs->window.pads_after[i]) >=
                 attrs->sizes[i])) {
            return false;
        }
    }
    return attrs->kind == ULNA_POOL_AVERAGE && ulna_is_float32(pool->outputs[0]) && shrinks &&
           !(pads && attrs->count_padding);
}

// Builds `node` again on another first input, with another clamp.
static ulna_tensor *rebuild(ulna_rewriter *rewriter, const ulna_node *node, ulna_tensor *x,
                            ulna_clamp clamp) {
    ulna_clone clone;
    if (!ulna_clone_begin(rewriter, node, &clone)) {
        return NULL;
    }
    clone.inputs[0] = x;
    rewriter->builder.origins = node->origins;
    ulna_tensor *result = ulna_clone_build_value(rewriter, &clone);
    if (result && result->producer) {
        *ulna_clamp_of(result->producer) = clamp;
    }
    return result;
}

static bool pool_first(ulna_rewriter *rewriter, ulna_node *pool) {
    const ulna_node *conv = ulna_producer(pool->inputs[0], &ulna_op_conv);
    if (!conv || !ulna_is_private(pool->inputs[0]) || ulna_active_clamp(conv) ||
        conv->inputs[0]->is_constant || !ulna_is_float_pointwise(conv) ||
        !is_shrinking_average(pool)) {
        return false;
    }
    ulna_tensor *pooled = rebuild(rewriter, pool, conv->inputs[0], (ulna_clamp){0});
    return ulna_rewrite_replace(rewriter, pool->outputs[0],
                                rebuild(rewriter, conv, pooled, *ulna_clamp_of(pool)));
}

// Whether it makes at least twice the pixels, from weights that add up to 1, and leaves the
// channels.
static bool is_enlarging(const ulna_node *resize) {
    const ulna_resize_attrs *attrs = resize->attrs;
    const ulna_tensor *x = resize->inputs[0];
    const ulna_tensor *scales = resize->inputs[2];
    const int64_t count = ulna_shape_count(&x->shape);
    bool enlarges = attrs->coordinates != ULNA_COORDINATES_TF_CROP_AND_RESIZE &&
                    attrs->aspect == ULNA_ASPECT_STRETCH && !x->is_constant && count > 0 &&
                    ulna_shape_count(&resize->outputs[0]->shape) >= 2 * count &&
                    ulna_tensor_dim(x, -1) == ulna_tensor_dim(resize->outputs[0], -1);
    for (int i = 0; enlarges && scales && i < (int)ulna_tensor_count(scales); i++) {
        const int rank = x->shape.rank;
        const int axis = attrs->axis_count ? ulna_axis_from_start(attrs->axes[i], rank) : i;
        enlarges = scales->is_constant && (axis != rank - 1 || ulna_get_real(scales, i) == 1);
    }
    return enlarges;
}

// The sizes that a resize lists, for a result of this shape.
static ulna_tensor *build_sizes(ulna_builder *builder, const ulna_resize_attrs *attrs,
                                const ulna_shape *shape) {
    int64_t sizes[ULNA_MAX_RANK];
    memcpy(sizes, shape->dims, sizeof sizes);
    for (int i = 0; i < attrs->axis_count; i++) {
        sizes[i] = shape->dims[ulna_axis_from_start(attrs->axes[i], shape->rank)];
    }
    return ulna_build_ints(builder, sizes, attrs->axis_count ? attrs->axis_count : shape->rank);
}

static bool resize_last(ulna_rewriter *rewriter, ulna_node *conv) {
    const ulna_node *resize = ulna_producer(conv->inputs[0], &ulna_op_resize);
    ulna_clone clone;
    if (!resize || !ulna_is_private(conv->inputs[0]) || !ulna_is_float_pointwise(conv) ||
        !is_enlarging(resize) || !ulna_clone_begin(rewriter, resize, &clone)) {
        return false;
    }
    // A clamp passes only a resize that blends nothing.
    ulna_builder *builder = &rewriter->builder;
    const ulna_clamp clamp = *ulna_clamp_of(conv);
    const bool blends = ((const ulna_resize_attrs *)resize->attrs)->mode != ULNA_RESIZE_NEAREST;
    clone.inputs[0] = rebuild(rewriter, conv, resize->inputs[0], blends ? (ulna_clamp){0} : clamp);
    if (clone.inputs[1]) {
        clone.inputs[1] = build_sizes(builder, resize->attrs, &conv->outputs[0]->shape);
    }
    builder->origins = resize->origins;
    ulna_tensor *result = ulna_clone_build_value(rewriter, &clone);
    if (blends && clamp.enabled) {
        result = ulna_build_activation(builder, ULNA_UNARY_CLAMP, clamp.min, clamp.max, result);
    }
    return ulna_rewrite_replace(rewriter, conv->outputs[0], result);
}

static bool move_pointwise(ulna_rewriter *rewriter, ulna_node *node) {
    return (node->op == &ulna_op_pool && pool_first(rewriter, node)) ||
           (node->op == &ulna_op_conv && resize_last(rewriter, node));
}

const ulna_rule ulna_rule_move_pointwise = {"move_pointwise", .apply = move_pointwise,
                                            .changes_rounding = true};
