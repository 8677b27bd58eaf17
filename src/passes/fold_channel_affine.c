// Folds arithmetic with one constant per channel, as a bias or a batch normalization is, into the
// float32 convolution, matmul or normalization before it.
#include "ops/normalize.h"
#include "passes/match.h"
#include "passes/rules.h"
#include "passes/sizes.h"

// scales[c] * x + offsets[c], where c is the index along the last axis.
typedef struct channel_affine {
    int64_t channels;
    double *scales;
    double *offsets;
    bool has_scales;
    bool has_offsets;
} channel_affine;

static bool is_per_channel(const ulna_tensor *constant, const ulna_tensor *x) {
    const int rank = constant->shape.rank;
    return constant->is_constant && ulna_is_float32(constant) &&
           ulna_broadcasts_within(constant, x) &&
           ulna_shape_product(&constant->shape, 0, rank - 1) == 1;
}

static double channel_value(const ulna_tensor *constant, int64_t channel) {
    return ulna_get_real(constant, ulna_tensor_count(constant) > 1 ? channel : 0);
}

// What the node does to one channel of its input `side`.
static bool channel_step(const ulna_node *node, int side, int64_t channel, ulna_affine *out_step) {
    if (node->op == &ulna_op_unary) {
        return ulna_match_affine_step(node, out_step);
    }
    return ulna_binary_as_affine(node, side, channel_value(node->inputs[1 - side], channel),
                                 out_step);
}

static bool match_channel_affine(ulna_rewriter *rewriter, const ulna_node *node, int side,
                                 channel_affine *out_affine) {
    const ulna_tensor *x = node->inputs[side];
    ulna_affine step;
    channel_affine affine = {.channels = ulna_tensor_dim(x, -1)};
    if (affine.channels < 1 ||
        (node->op == &ulna_op_binary && !is_per_channel(node->inputs[1 - side], x)) ||
        !channel_step(node, side, 0, &step)) {
        return false;
    }
    affine.scales = ulna_rewrite_memory(rewriter, (size_t)affine.channels, sizeof(double));
    affine.offsets = ulna_rewrite_memory(rewriter, (size_t)affine.channels, sizeof(double));
    for (int64_t c = 0; c < affine.channels; c++) {
        if (!affine.scales || !affine.offsets || !channel_step(node, side, c, &step)) {
            return false;
        }
        affine.scales[c] = step.scale;
        affine.offsets[c] = step.offset;
        affine.has_scales |= step.scale != 1;
        affine.has_offsets |= step.offset != 0;
    }
    *out_affine = affine;
    return true;
}

// Makes the vector scales * old + offsets. `old` may be NULL, for `fallback`; `offsets` for zeros.
static ulna_tensor *build_vector(ulna_builder *builder, const channel_affine *affine,
                                 const ulna_tensor *old, double fallback, const double *offsets) {
    ulna_tensor *vector =
        ulna_build_constant(builder, ULNA_TYPE(ULNA_FLOAT32), &ULNA_SHAPE(affine->channels), NULL);
    for (int64_t c = 0; vector && c < affine->channels; c++) {
        const double scaled = affine->scales[c] * (old ? channel_value(old, c) : fallback);
        ((float *)vector->data)[c] = (float)(scaled + (offsets ? offsets[c] : 0));
    }
    return vector;
}

static ulna_tensor *build_scaled_weights(ulna_builder *builder, const ulna_node *product,
                                         const channel_affine *affine) {
    const ulna_tensor *old = product->inputs[1];
    ulna_tensor *weights = ulna_build_constant(builder, &old->type, &old->shape, old->data);
    const int axis = ulna_weights_channel_axis(product);
    const int64_t outer = ulna_shape_product(&old->shape, 0, axis);
    const int64_t inner = ulna_shape_product(&old->shape, axis + 1, old->shape.rank);
    float *weight = weights ? weights->data : NULL;
    for (int64_t o = 0; weight && o < outer; o++) {
        for (int64_t c = 0; c < affine->channels; c++) {
            const float scale = (float)affine->scales[c];
            for (int64_t i = 0; i < inner; i++) {
                *weight++ *= scale;
            }
        }
    }
    return weights;
}

static bool fold_into_product(ulna_rewriter *rewriter, ulna_node *product,
                              const channel_affine *affine) {
    const ulna_tensor *weights = product->inputs[1];
    if (affine->has_scales) {
        const double work = (double)ulna_tensor_count(weights);
        if (!weights->is_constant || !ulna_is_float32(weights) ||
            work > rewriter->budget->operations) {
            return false;
        }
        rewriter->budget->operations -= work;
        ulna_rewrite_input(rewriter, product, 1,
                           build_scaled_weights(&rewriter->builder, product, affine));
    }
    return true;
}

// Whether the producer of `x` ends with a scale (input 1) and a bias (input 2) that could change.
static bool ends_with_affine(const ulna_tensor *x) {
    const ulna_node *producer = x->producer;
    const bool is_product = ulna_is_product(producer);
    if (!ulna_is_float32(x) || x->shape.rank < 1 ||
        !(is_product || ulna_producer(x, &ulna_op_normalize)) || !ulna_has_one_value_reader(x) ||
        (producer->inputs[2] && !is_per_channel(producer->inputs[2], x))) {
        return false;
    }
    const ulna_tensor *scale = producer->inputs[1];
    if (!is_product) {
        return ulna_is_float32(producer->inputs[0]) && (!scale || is_per_channel(scale, x));
    }
    // A product of two variables is left bare, as the patterns around it expect.
    return ulna_is_fixed(scale) && ulna_weights_channel_axis(producer) >= 0 &&
           !ulna_clamp_of(producer)->enabled;
}

bool ulna_fold_channel_affine(ulna_rewriter *rewriter, ulna_node *node) {
    if (node->op != &ulna_op_binary && node->op != &ulna_op_unary) {
        return false;
    }
    const int side = node->op == &ulna_op_binary && node->inputs[0]->is_constant;
    ulna_tensor *x = node->inputs[side];
    channel_affine affine;
    if (!ends_with_affine(x) || !match_channel_affine(rewriter, node, side, &affine)) {
        return false;
    }
    ulna_builder *builder = &rewriter->builder;
    ulna_node *producer = x->producer;
    const ulna_clamp *clamp = ulna_clamp_of(node);
    if (ulna_is_product(producer)) {
        if (!fold_into_product(rewriter, producer, &affine)) {
            return false;
        }
        *ulna_clamp_of(producer) = clamp ? *clamp : (ulna_clamp){0};
    } else if (clamp && clamp->enabled) {
        return false;
    } else if (affine.has_scales) {
        ulna_rewrite_input(rewriter, producer, 1,
                           build_vector(builder, &affine, producer->inputs[1], 1, NULL));
    }
    if (affine.has_offsets || producer->inputs[2]) {
        ulna_rewrite_input(rewriter, producer, 2,
                           build_vector(builder, &affine, producer->inputs[2], 0, affine.offsets));
    }
    return ulna_rewrite_fuse(rewriter, node, x);
}
