// Random graphs made of the blocks of real networks, which is where passes and back ends fuse.
#include "harness/trial.h"

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/view.h"

static int64_t channels_of(const ulna_tensor *x) {
    return ulna_tensor_dim(x, -1);
}

static int64_t some_channels(trial *t) {
    return trial_one_in(t, 2) ? 8 * trial_int(t, 1, 5) : trial_int(t, 2, 36);
}

static ulna_tensor *combine(trial *t, ulna_binary_kind kind, ulna_tensor *a, ulna_tensor *b) {
    const ulna_type result = trial_rescaled(t, &a->type);
    const ulna_binary_attrs attrs = {kind, trial_one_in(t, 3) ? trial_clamp(t) : (ulna_clamp){0}};
    const bool swaps = trial_one_in(t, 2) && kind != ULNA_BINARY_PRELU;
    return TRIAL_NODE(t, &ulna_op_binary, &attrs, &result, swaps ? b : a, swaps ? a : b);
}

static ulna_tensor *map(trial *t, ulna_unary_attrs attrs, ulna_tensor *x) {
    const ulna_type result = trial_rescaled(t, &x->type);
    return TRIAL_NODE(t, &ulna_op_unary, &attrs, &result, x);
}

static ulna_tensor *per_channel(trial *t, ulna_binary_kind kind, ulna_tensor *x) {
    return combine(t, kind, x,
                   trial_constant(t, &x->type, ULNA_SHAPE(channels_of(x)), (trial_range){-1, 1}));
}

static ulna_tensor *activate(trial *t, ulna_tensor *x) {
    static const ulna_unary_attrs FUNCTIONS[] = {
        {ULNA_UNARY_CLAMP, 0, INFINITY}, {ULNA_UNARY_CLAMP, 0, 6}, {ULNA_UNARY_HARD_SWISH, 0, 0},
        {ULNA_UNARY_SWISH, 1, 0},        {ULNA_UNARY_GELU, 0, 0},  {ULNA_UNARY_LEAKY_RELU, 0.1F, 0},
        {ULNA_UNARY_TANH, 0, 0},
    };
    switch (trial_int(t, 0, 7)) {
    case 0:
        return combine(t, ULNA_BINARY_MUL, x,
                       map(t, (ulna_unary_attrs){.kind = ULNA_UNARY_SIGMOID}, x));
    case 1:
        return per_channel(t, ULNA_BINARY_PRELU, x);
    case 2:
    case 3:
        return x;
    default:
        return map(t, FUNCTIONS[trial_int(t, 0, ULNA_COUNT_OF(FUNCTIONS) - 1)], x);
    }
}

// Keeps the size, over the stride. No `channels` means depthwise. Sometimes the padding is a layer
// before it, and sometimes a batch norm follows.
static ulna_tensor *convolve(trial *t, ulna_tensor *x, int64_t channels, int32_t size,
                             int32_t stride) {
    const int64_t inputs = channels ? channels_of(x) : 1;
    const int64_t outputs = channels ? channels : channels_of(x);
    ulna_conv_attrs attrs = {
        .window = {.padding = ULNA_PADDING_SAME_UPPER,
                   .strides = {stride, stride},
                   .dilations = {1, 1}},
        .groups = (int32_t)(channels_of(x) / inputs),
        .weight_layout = channels ? ULNA_WEIGHTS_OHWI : ULNA_WEIGHTS_IHWO,
        .clamp = trial_clamp(t),
    };
    if (size > 1 && trial_one_in(t, 5)) {
        const int64_t half = size / 2;
        x = TRIAL_NODE(t, &ulna_op_pad, NULL, NULL, x,
                       TRIAL_INTS(t, 0, 0, half, half, half, half, 0, 0));
        attrs.window.padding = ULNA_PADDING_EXPLICIT;
    }
    const ulna_shape shape =
        channels ? ULNA_SHAPE(outputs, size, size, inputs) : ULNA_SHAPE(1, size, size, outputs);
    ulna_tensor *weights =
        trial_weights(t, &x->type, false, shape, channels ? 0 : 3, inputs * size * size);
    const ulna_type result = trial_rescaled(t, &x->type);
    ulna_tensor *y = TRIAL_NODE(t, &ulna_op_conv, &attrs, &result, x, weights,
                                trial_bias(t, x, weights, outputs));
    if (trial_one_in(t, 30) && t->output_count < 4) {
        trial_output(t, y);
    }
    return trial_one_in(t, 8) ? per_channel(t, ULNA_BINARY_ADD, per_channel(t, ULNA_BINARY_MUL, y))
                              : y;
}

static ulna_tensor *average_space(trial *t, ulna_tensor *x) {
    if (trial_one_in(t, 2)) {
        return TRIAL_NODE(t, &ulna_op_pool, &(ulna_pool_attrs){.kind = ULNA_POOL_AVERAGE}, NULL, x);
    }
    return trial_check(
        t, ulna_build_reduce(&t->builder, ULNA_REDUCE_MEAN, x, TRIAL_INTS(t, 1, 2), true));
}

static ulna_tensor *squeeze_excite(trial *t, ulna_tensor *x) {
    const ulna_unary_attrs gate = {
        trial_one_in(t, 2) ? ULNA_UNARY_SIGMOID : ULNA_UNARY_HARD_SIGMOID, 1.0F / 6, 0.5F};
    ulna_tensor *squeezed = activate(t, convolve(t, average_space(t, x), 8, 1, 1));
    return combine(t, ULNA_BINARY_MUL, x,
                   map(t, gate, convolve(t, squeezed, channels_of(x), 1, 1)));
}

static ulna_tensor *inverted_bottleneck(trial *t, ulna_tensor *x) {
    const int32_t stride = (int32_t)TRIAL_PICK(t, 1, 1, 2);
    ulna_tensor *wide =
        activate(t, convolve(t, x, ulna_min(channels_of(x) * trial_int(t, 1, 4), 100), 1, 1));
    wide = activate(t, convolve(t, wide, 0, (int32_t)TRIAL_PICK(t, 3, 3, 5), stride));
    wide = trial_one_in(t, 4) ? squeeze_excite(t, wide) : wide;
    return stride == 1 ? combine(t, ULNA_BINARY_ADD, convolve(t, wide, channels_of(x), 1, 1), x)
                       : convolve(t, wide, some_channels(t), 1, 1);
}

static ulna_tensor *residual(trial *t, ulna_tensor *x) {
    const int32_t stride = (int32_t)TRIAL_PICK(t, 1, 1, 2);
    ulna_tensor *y = activate(t, convolve(t, x, some_channels(t), 3, stride));
    y = convolve(t, y, channels_of(x), (int32_t)TRIAL_PICK(t, 1, 3), 1);
    return activate(t, combine(t, ULNA_BINARY_ADD, y,
                               stride == 1 ? x : convolve(t, x, channels_of(x), 1, stride)));
}

static ulna_tensor *pool_3x3(trial *t, ulna_tensor *x, int32_t stride) {
    const ulna_pool_attrs attrs = {
        .kind = trial_int(t, 0, ULNA_POOL_AVERAGE),
        .window = {.padding = ULNA_PADDING_SAME_UPPER,
                   .strides = {stride, stride},
                   .dilations = {1, 1}},
        .sizes = {3, 3},
    };
    return TRIAL_NODE(t, &ulna_op_pool, &attrs, NULL, x);
}

static ulna_tensor *inception(trial *t, ulna_tensor *x) {
    ulna_tensor *branches[] = {
        convolve(t, x, trial_int(t, 1, 20), 1, 1),
        activate(t, convolve(t, x, trial_int(t, 1, 20), 3, 1)),
        trial_one_in(t, 2) ? pool_3x3(t, x, 1) : convolve(t, x, 0, 3, 1),
        x,
    };
    return trial_check(t,
                       ulna_build_concat(&t->builder, branches, (int)trial_int(t, 2, 4), -1, NULL));
}

static ulna_tensor *shuffle_unit(trial *t, ulna_tensor *x) {
    ulna_tensor *even = convolve(t, x, 2 * trial_int(t, 1, 16), 1, 1);
    ulna_tensor **halves = trial_check(
        t, ulna_build_node(&t->builder, &(ulna_node_spec){&ulna_op_split, &(ulna_axis_attrs){3},
                                                          &even, 1, 2, NULL}));
    ulna_tensor *parts[] = {
        halves[0], convolve(t, convolve(t, halves[1], 0, 3, 1), channels_of(halves[1]), 1, 1)};
    const ulna_shuffle_attrs attrs = {3, 2};
    return TRIAL_NODE(t, &ulna_op_channel_shuffle, &attrs, NULL,
                      ulna_build_concat(&t->builder, parts, 2, 3, NULL));
}

// Down and up again, as in a feature pyramid.
static ulna_tensor *pyramid(trial *t, ulna_tensor *x) {
    const ulna_resize_attrs attrs = {.mode = trial_int(t, 0, ULNA_RESIZE_LINEAR),
                                     .coordinates = ULNA_COORDINATES_HALF_PIXEL,
                                     .axis_count = 2,
                                     .axes = {1, 2}};
    ulna_tensor *small = convolve(t, pool_3x3(t, x, 2), channels_of(x), 1, 1);
    return combine(t, ULNA_BINARY_ADD, x,
                   TRIAL_NODE(t, &ulna_op_resize, &attrs, NULL, small,
                              ulna_build_sizes(&t->builder, x, 1, 3)));
}

// Layers between transposes, as a channels-first format leaves them.
static ulna_tensor *channels_first(trial *t, ulna_tensor *x) {
    ulna_builder *builder = &t->builder;
    ulna_tensor *first = trial_check(t, ulna_build_channels_first(builder, x, 4));
    ulna_tensor *other =
        trial_check(t, ulna_build_channels_first(builder, convolve(t, x, 0, 3, 1), 4));
    ulna_tensor *offsets =
        trial_constant(t, &x->type, ULNA_SHAPE(channels_of(x), 1, 1), (trial_range){0});
    ulna_tensor *parts[] = {combine(t, ULNA_BINARY_ADD, first, other),
                            combine(t, ULNA_BINARY_SUB, other, offsets)};
    ulna_tensor *joined = ulna_build_concat(builder, parts, 2, 1, NULL);
    return trial_check(
        t, ulna_build_channels_last(builder, ulna_build_slice(builder, joined, 1, 1, 41), 4));
}

static ulna_tensor *dense(trial *t, ulna_tensor *x, int64_t columns) {
    const ulna_matmul_attrs attrs = {.transpose_b = true};
    const ulna_type result = trial_rescaled(t, &x->type);
    ulna_tensor *weights =
        trial_weights(t, &x->type, false, ULNA_SHAPE(columns, channels_of(x)), 0, channels_of(x));
    return TRIAL_NODE(t, &ulna_op_matmul, &attrs, &result, x, weights,
                      trial_bias(t, x, weights, columns));
}

static ulna_tensor *softmax(trial *t, ulna_tensor *x) {
    const ulna_softmax_attrs attrs = {.axis = -1, .beta = 1};
    return TRIAL_NODE(t, &ulna_op_softmax, &attrs, NULL, x);
}

// Rounding adds up over the layers, and Winograd has more of it.
static ulna_tensor *picture(trial *t, int64_t least_size, int64_t most_size, int64_t channels) {
    t->tolerance = 5e-4;
    const ulna_dtype dtype =
        TRIAL_PICK(t, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_INT8, ULNA_INT8, ULNA_UINT8);
    const ulna_type type =
        dtype == ULNA_FLOAT32 ? (ulna_type){dtype, NULL} : trial_quantized_type(t, dtype);
    const ulna_shape shape =
        ULNA_SHAPE(TRIAL_PICK(t, 1, 1, 1, 2), trial_int(t, least_size, most_size),
                   trial_int(t, least_size, most_size), channels);
    return trial_input(t, &type, trial_vary_shape(t, shape, 1U << 3 | (channels > 3)));
}

static void network(trial *t) {
    static ulna_tensor *(*const BLOCKS[])(trial *, ulna_tensor *) = {
        inverted_bottleneck, inverted_bottleneck, residual, residual,       inception,
        shuffle_unit,        squeeze_excite,      pyramid,  channels_first,
    };
    ulna_tensor *x = activate(
        t, convolve(t, picture(t, 4, 20, 3), some_channels(t), 3, (int32_t)TRIAL_PICK(t, 1, 2, 2)));
    for (int64_t blocks = trial_int(t, 1, 3); blocks > 0; blocks--) {
        x = BLOCKS[trial_int(t, 0, ULNA_COUNT_OF(BLOCKS) - 1)](t, x);
    }
    trial_output(t, x);
    if (trial_one_in(t, 3)) {
        ulna_tensor *features =
            ulna_build_reshape(&t->builder, average_space(t, x), TRIAL_INTS(t, -1, channels_of(x)));
        trial_output(t, softmax(t, dense(t, trial_check(t, features), 10)));
    }
}

// Large enough for Winograd, for bands of rows, and for every thread to have work.
static void wide_block(trial *t) {
    if (trial_one_in(t, 2)) {
        trial_output(t, inverted_bottleneck(t, picture(t, 28, 56, TRIAL_PICK(t, 12, 16, 24))));
        return;
    }
    ulna_tensor *x = picture(t, 7, 22, trial_one_in(t, 2) ? 64 : trial_int(t, 32, 72));
    ulna_tensor *y = convolve(t, x, channels_of(x), 3, 1);
    trial_output(t, activate(t, trial_one_in(t, 2) ? combine(t, ULNA_BINARY_ADD, y, x) : y));
}

// Threads share these by rows or by columns, and the light layers after them follow suit.
static void shared_block(trial *t) {
    const bool is_narrow = trial_one_in(t, 2);
    ulna_tensor *x = is_narrow ? picture(t, 24, 40, trial_int(t, 17, 80))
                               : picture(t, 3, 10, trial_int(t, 130, 330));
    x = convolve(t, x, 0, (int32_t)TRIAL_PICK(t, 3, 3, 5), (int32_t)TRIAL_PICK(t, 1, 1, 2));
    trial_output(t, squeeze_excite(t, x));
}

// Mixed precision: a pointwise layer goes back to float, before a depthwise one or after it.
static void mixed_block(trial *t) {
    const ulna_type type = trial_quantized_type(t, TRIAL_PICK(t, ULNA_INT8, ULNA_UINT8));
    ulna_tensor *x = trial_input(
        t, &type, ULNA_SHAPE(1, trial_int(t, 4, 40), trial_int(t, 4, 40), some_channels(t)));
    x = convolve(t, trial_one_in(t, 2) ? convolve(t, x, 0, 3, 1) : x, some_channels(t), 1, 1);
    x = activate(t, TRIAL_NODE(t, &ulna_op_convert, NULL, ULNA_TYPE(ULNA_FLOAT32), x));
    trial_output(t, convolve(t, x, 0, 3, (int32_t)trial_int(t, 1, 2)));
}

// Mixed precision: only the pointwise layer of a separable block is quantized, and its result may
// have 16 bits or be float. The depthwise sums, and their quotients by the scale, are exact, so
// that every kernel rounds them alike.
static void float_stream(trial *t) {
    const ulna_type *floats = ULNA_TYPE(ULNA_FLOAT32);
    const ulna_type sixty_fourths = ulna_build_quantized_type(&t->builder, ULNA_INT8, 0x1p-6F, 0);
    const int64_t channels = trial_one_in(t, 4) ? trial_int(t, 2, 130) : some_channels(t);
    const ulna_shape shape =
        ULNA_SHAPE(trial_int(t, 1, 2), trial_int(t, 1, 40), trial_int(t, 1, 40), channels);
    ulna_tensor *x =
        TRIAL_NODE(t, &ulna_op_convert, NULL, floats, trial_input(t, &sixty_fourths, shape));
    ulna_tensor *taps =
        trial_constant(t, floats, ULNA_SHAPE(1, 3, 3, channels), (trial_range){-0.5, 0.5});
    for (int64_t i = 0; i < 9 * channels; i++) {
        ulna_set_real(taps, i, round(ulna_get_real(taps, i) * 16) / 16);
    }
    const ulna_conv_attrs depthwise = {
        .window = {.padding = ULNA_PADDING_SAME_UPPER, .strides = {1, 1}, .dilations = {1, 1}},
        .groups = (int32_t)channels,
        .weight_layout = ULNA_WEIGHTS_IHWO,
        .clamp = trial_clamp(t),
    };
    const ulna_type any = trial_quantized_type(t, TRIAL_PICK(t, ULNA_INT8, ULNA_UINT8));
    const ulna_type bytes = ulna_build_quantized_type(&t->builder, any.dtype,
                                                      ldexpf(1, ilogbf(ulna_type_scale(&any, 0))),
                                                      ulna_type_zero_point(&any, 0));
    ulna_tensor *y = TRIAL_NODE(t, &ulna_op_conv, &depthwise, NULL, x, taps);
    // After an epilogue, the results are quantized where they lie.
    y = trial_one_in(t, 2) ? map(t, (ulna_unary_attrs){.kind = ULNA_UNARY_ABS}, y) : y;
    y = TRIAL_NODE(t, &ulna_op_convert, NULL, &bytes, y);

    const ulna_conv_attrs pointwise = {.window = depthwise.window,
                                       .groups = 1,
                                       .weight_layout = ULNA_WEIGHTS_OHWI,
                                       .clamp = trial_clamp(t)};
    const ulna_type result = trial_one_in(t, 2) ? *floats
                             : trial_one_in(t, 2)
                                 ? ulna_build_quantized_type(&t->builder, ULNA_INT16, 1e-4F, 0)
                                 : trial_rescaled(t, &bytes);
    ulna_tensor *weights =
        trial_weights(t, &bytes, false, ULNA_SHAPE(channels, 1, 1, channels), 0, channels);
    y = TRIAL_NODE(t, &ulna_op_conv, &pointwise, &result, y, weights,
                   trial_bias(t, y, weights, channels));
    y = result.quantization ? TRIAL_NODE(t, &ulna_op_convert, NULL, floats, y) : y;
    trial_output(t, activate(t, combine(t, ULNA_BINARY_ADD, y, x)));
}

// A layer norm, spelled out as exporters do.
static ulna_tensor *layer_norm(trial *t, ulna_tensor *x) {
    ulna_builder *builder = &t->builder;
    ulna_tensor *axes = TRIAL_INTS(t, -1);
    ulna_tensor *centred = ulna_build_binary(
        builder, ULNA_BINARY_SUB, x, ulna_build_reduce(builder, ULNA_REDUCE_MEAN, x, axes, true));
    ulna_tensor *squares = ulna_build_binary(builder, ULNA_BINARY_POW, centred,
                                             ulna_build_scalar(builder, &x->type, 2));
    ulna_tensor *variance = ulna_build_binary(
        builder, ULNA_BINARY_ADD, ulna_build_reduce(builder, ULNA_REDUCE_MEAN, squares, axes, true),
        ulna_build_scalar(builder, &x->type, 1e-3));
    ulna_tensor *y = ulna_build_binary(builder, ULNA_BINARY_DIV, centred,
                                       ulna_build_unary(builder, ULNA_UNARY_SQRT, variance));
    return per_channel(t, ULNA_BINARY_ADD, per_channel(t, ULNA_BINARY_MUL, trial_check(t, y)));
}

// Projects [batch, tokens, width], parts the width among heads, and orders the axes.
static ulna_tensor *project_heads(trial *t, ulna_tensor *x, int64_t heads, const int32_t *axes) {
    ulna_tensor *parted = TRIAL_NODE(t, &ulna_op_reshape, &(ulna_reshape_attrs){true}, NULL,
                                     dense(t, x, channels_of(x)), TRIAL_INTS(t, 0, 0, heads, -1));
    return ulna_build_transpose(&t->builder, parted, axes, 4);
}

static void transformer(trial *t) {
    static const int32_t HEADS_FIRST[] = {0, 2, 1, 3};
    static const int32_t TOKENS_LAST[] = {0, 2, 3, 1};
    ulna_builder *builder = &t->builder;
    const int64_t heads = trial_int(t, 1, 3);
    const int64_t width = heads * TRIAL_PICK(t, 8, 12, 16);
    const int64_t tokens = trial_vary(t, trial_int(t, 1, 20));
    ulna_tensor *x =
        trial_input(t, ULNA_TYPE(ULNA_FLOAT32), ULNA_SHAPE(trial_int(t, 1, 2), tokens, width));
    ulna_tensor *scores =
        TRIAL_NODE(t, &ulna_op_matmul, NULL, NULL, project_heads(t, x, heads, HEADS_FIRST),
                   project_heads(t, x, heads, TOKENS_LAST));
    scores = ulna_build_binary(builder, ULNA_BINARY_DIV, scores,
                               ulna_build_scalar(builder, &x->type, 4));
    if (trial_one_in(t, 2)) {
        scores = ulna_build_binary(builder, ULNA_BINARY_ADD, scores,
                                   trial_input(t, &x->type, ULNA_SHAPE(1, 1, 1, tokens)));
    }
    ulna_tensor *mixed = TRIAL_NODE(t, &ulna_op_matmul, NULL, NULL, softmax(t, scores),
                                    project_heads(t, x, heads, HEADS_FIRST));
    mixed = TRIAL_NODE(t, &ulna_op_reshape, &(ulna_reshape_attrs){true}, NULL,
                       ulna_build_transpose(builder, mixed, HEADS_FIRST, 4),
                       TRIAL_INTS(t, 0, 0, width));
    x = layer_norm(t, combine(t, ULNA_BINARY_ADD, dense(t, mixed, width), x));
    trial_output(
        t, combine(t, ULNA_BINARY_ADD, dense(t, activate(t, dense(t, x, 2 * width)), width), x));
}

const trial_recipe network_recipes[] = {
    {"network", network, 6},
    {"wide_block", wide_block, 1},
    {"shared_block", shared_block, 1},
    {"mixed_block", mixed_block, 1},
    {"float_stream", float_stream, 1},
    {"transformer", transformer, 1},
    {0},
};
