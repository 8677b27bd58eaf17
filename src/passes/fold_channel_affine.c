// Folds arithmetic with one constant per channel, as a bias or a batch normalization is, into the
// float convolution, matmul or normalization before it.
#include "ops/normalize.h"
#include "passes/match.h"
#include "passes/rules.h"
#include "passes/sizes.h"

// Past this factor, either way, scaled weights could overflow or vanish where the results do not.
static const double MAX_SCALE = 0x1p80;

// What `node` does to its input `side`: a scale and an offset for each index along the last axis.
typedef struct channel_affine {
    const ulna_node *node;
    int side;
    int64_t channels;
    bool has_scales;
    bool has_offsets;
} channel_affine;

static bool is_per_channel(const ulna_tensor *constant, const ulna_tensor *x) {
    const int rank = constant->shape.rank;
    return constant->is_constant && ulna_is_float(constant) &&
           ulna_broadcasts_within(constant, x) &&
           ulna_shape_product(&constant->shape, 0, rank - 1) == 1;
}

static double channel_value(const ulna_tensor *constant, int64_t channel) {
    return ulna_get_real(constant, ulna_tensor_count(constant) > 1 ? channel : 0);
}

static bool channel_map(const channel_affine *affine, int64_t channel, ulna_affine *out_map) {
    const ulna_node *node = affine->node;
    if (node->op == &ulna_op_unary) {
        return ulna_match_affine_node(node, out_map);
    }
    const double value = channel_value(node->inputs[1 - affine->side], channel);
    return ulna_binary_as_affine(node, affine->side, value, out_map);
}

static bool match_channel_affine(const ulna_node *node, int side, channel_affine *out_affine) {
    const ulna_tensor *x = node->inputs[side];
    const ulna_tensor *constant = node->op == &ulna_op_binary ? node->inputs[1 - side] : NULL;
    *out_affine = (channel_affine){.node = node, .side = side, .channels = ulna_tensor_dim(x, -1)};
    if (out_affine->channels < 1 || (constant && !is_per_channel(constant, x))) {
        return false;
    }
    for (int64_t c = 0; c < (constant ? ulna_shape_count(&constant->shape) : 1); c++) {
        ulna_affine map;
        if (!channel_map(out_affine, c, &map) || fabs(map.scale) > MAX_SCALE ||
            (map.scale != 0 && fabs(map.scale) < 1 / MAX_SCALE)) {
            return false;
        }
        out_affine->has_scales |= map.scale != 1;
        out_affine->has_offsets |= map.offset != 0;
    }
    return true;
}

// The new value of a bias, or else of a scale, after the affine map. `old` may be NULL.
static double mapped_value(const channel_affine *affine, const ulna_tensor *old, bool is_bias,
                           int64_t channel) {
    ulna_affine map = {0};
    channel_map(affine, channel, &map);
    const double value = old ? channel_value(old, channel) : is_bias ? 0 : 1;
    return map.scale * value + (is_bias ? map.offset : 0);
}

// Whether the new values are all finite in the node's type, and, if that has 16 bits, exact.
static bool vector_fits(const channel_affine *affine, const ulna_tensor *old, bool is_bias) {
    double storage;
    ulna_tensor element = {.type = affine->node->outputs[0]->type, .data = &storage};
    const bool may_round = ulna_dtype_bits(element.type.dtype) > 16;
    for (int64_t c = 0; c < affine->channels; c++) {
        const double value = mapped_value(affine, old, is_bias, c);
        ulna_set_real(&element, 0, value);
        const double stored = ulna_get_real(&element, 0);
        if (may_round ? !isfinite(stored) : stored != value) {
            return false;
        }
    }
    return true;
}

static ulna_tensor *build_vector(ulna_builder *builder, const channel_affine *affine,
                                 const ulna_tensor *old, bool is_bias) {
    ulna_tensor *vector = ulna_build_constant(builder, &affine->node->outputs[0]->type,
                                              &ULNA_SHAPE(affine->channels), NULL);
    for (int64_t c = 0; vector && c < affine->channels; c++) {
        ulna_set_real(vector, c, mapped_value(affine, old, is_bias, c));
    }
    return vector;
}

static ulna_tensor *build_scaled_weights(ulna_rewriter *rewriter, const ulna_node *product,
                                         const channel_affine *affine) {
    const ulna_tensor *old = product->inputs[1];
    ulna_tensor *scales = build_vector(&rewriter->builder, affine, NULL, false);
    ulna_tensor *weights =
        ulna_build_constant(&rewriter->builder, &old->type, &old->shape, old->data);
    if (!scales || !weights) {
        return NULL;
    }
    const int axis = ulna_weights_channel_axis(product);
    const int64_t outer = ulna_shape_product(&old->shape, 0, axis);
    const int64_t inner = ulna_shape_product(&old->shape, axis + 1, old->shape.rank);
    float *weight = weights->data;
    for (int64_t o = 0; o < outer; o++) {
        for (int64_t c = 0; c < affine->channels; c++) {
            const float scale = ((const float *)scales->data)[c];
            for (int64_t i = 0; i < inner; i++) {
                *weight++ *= scale;
            }
        }
    }
    ulna_rewrite_release(rewriter, scales);
    return weights;
}

// Whether the producer of `x` ends with a scale (input 1) and a bias (input 2) that could change.
static bool ends_with_affine(const ulna_tensor *x) {
    const ulna_node *producer = x->producer;
    const bool is_product = ulna_is_product(producer);
    if (!ulna_is_float(x) || x->shape.rank < 1 ||
        !(is_product || ulna_producer(x, &ulna_op_normalize)) || !ulna_value_reader(x) ||
        (producer->inputs[2] && !is_per_channel(producer->inputs[2], x))) {
        return false;
    }
    const ulna_tensor *scale = producer->inputs[1];
    if (!is_product) {
        return ulna_type_equal(&producer->inputs[0]->type, &x->type) &&
               (!scale || is_per_channel(scale, x));
    }
    // A product of two variables is left bare, as the patterns around it expect.
    return ulna_is_float(producer->inputs[0]) && ulna_is_fixed(scale) &&
           ulna_weights_channel_axis(producer) >= 0 && !ulna_active_clamp(producer);
}

// Whether the producer can take the map, and the budget can pay for it.
static bool can_fold(const ulna_node *producer, const channel_affine *affine,
                     ulna_fold_budget *budget) {
    const bool is_product = ulna_is_product(producer);
    const ulna_tensor *weights = is_product && affine->has_scales ? producer->inputs[1] : NULL;
    const double work =
        (double)affine->channels + (weights ? (double)ulna_tensor_count(weights) : 0);
    if ((weights && !(weights->is_constant && ulna_is_float32(weights))) ||
        (ulna_active_clamp(affine->node) && !is_product) || work > budget->operations) {
        return false;
    }
    budget->operations -= work;
    return vector_fits(affine, producer->inputs[2], true) &&
           (is_product || vector_fits(affine, producer->inputs[1], false));
}

static bool fold_channel_affine(ulna_rewriter *rewriter, ulna_node *node) {
    if (node->op != &ulna_op_binary && node->op != &ulna_op_unary) {
        return false;
    }
    const int side = ulna_variable_side(node);
    ulna_tensor *x = node->inputs[side];
    ulna_node *producer = x->producer;
    channel_affine affine;
    if (!ends_with_affine(x) || !match_channel_affine(node, side, &affine) ||
        !can_fold(producer, &affine, rewriter->budget)) {
        return false;
    }
    ulna_builder *builder = &rewriter->builder;
    if (affine.has_scales) {
        ulna_rewrite_input(rewriter, producer, 1,
                           ulna_is_product(producer)
                               ? build_scaled_weights(rewriter, producer, &affine)
                               : build_vector(builder, &affine, producer->inputs[1], false));
    }
    if (affine.has_offsets || producer->inputs[2]) {
        ulna_rewrite_input(rewriter, producer, 2,
                           build_vector(builder, &affine, producer->inputs[2], true));
    }
    if (ulna_clamp_of(producer) && ulna_clamp_of(node)) {
        *ulna_clamp_of(producer) = *ulna_clamp_of(node);
    }
    return ulna_rewrite_fuse(rewriter, node, x);
}

const ulna_rule ulna_rule_fold_channel_affine = {
    "fold_channel_affine", .apply = fold_channel_affine, .changes_rounding = true};
