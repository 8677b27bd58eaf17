// A 1x1 depthwise convolution is a scale and a bias for each channel: it is how TFLite keeps a
// batch normalization that it could not fold. As arithmetic, it joins the layers around it in one
// step.
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "passes/match.h"
#include "passes/rules.h"
#include "passes/sizes.h"

static ulna_tensor *build_by_channel(ulna_builder *builder, ulna_binary_attrs attrs, ulna_tensor *x,
                                     ulna_tensor *values) {
    return ULNA_BUILD(builder, &ulna_op_binary, &attrs, NULL, x,
                      ulna_build_view(builder, values, &ULNA_SHAPE(ulna_tensor_count(values))));
}

static bool unit_depthwise(ulna_rewriter *rewriter, ulna_node *node) {
    if (node->op != &ulna_op_conv || !ulna_is_float_pointwise(node)) {
        return false;
    }
    ulna_tensor *x = node->inputs[0];
    ulna_tensor *weights = node->inputs[1];
    ulna_tensor *bias = node->inputs[2];
    const ulna_conv_attrs *attrs = node->attrs;
    if (!ulna_is_float32(weights) || (int64_t)ulna_tensor_count(weights) != attrs->groups ||
        ulna_tensor_dim(x, -1) != attrs->groups || (bias && !bias->is_constant)) {
        return false;
    }
    ulna_builder *builder = &rewriter->builder;
    const ulna_binary_attrs scaling = {.kind = ULNA_BINARY_MUL,
                                       .clamp = bias ? (ulna_clamp){0} : attrs->clamp};
    const ulna_binary_attrs shifting = {.kind = ULNA_BINARY_ADD, .clamp = attrs->clamp};
    ulna_tensor *scaled = build_by_channel(builder, scaling, x, weights);
    return ulna_rewrite_replace(rewriter, node->outputs[0],
                                bias ? build_by_channel(builder, shifting, scaled, bias) : scaled);
}

const ulna_rule ulna_rule_unit_depthwise = {"unit_depthwise", .apply = unit_depthwise,
                                            .changes_rounding = true};
