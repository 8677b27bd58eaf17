// Random convolutions, matrix products, pools, resizes, and the operators of attention.
#include "harness/trial.h"

#include "ops/append.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/rope.h"

static const uint32_t REALS = ULNA_FLOATS | ULNA_QUANTIZED;

static int64_t any_channels(trial *t) {
    return trial_one_in(t, 3) ? TRIAL_PICK(t, 1, 3, 8, 16, 32, 64) : trial_int(t, 1, 40);
}

// Draws a window, its taps, and an input [batch, spatial..., channels] that it fits.
static ulna_shape draw_window(trial *t, int64_t channels, ulna_window_attrs *out_window,
                              int32_t *out_taps) {
    const int spatial = (int)TRIAL_PICK(t, 1, 2, 2, 2, 2, 2, 2, 3);
    const int64_t square = TRIAL_PICK(t, 0, 0, 1, 3, 3, spatial < 3 ? 5 : 2);
    const int64_t stride = TRIAL_PICK(t, 0, 1, 1, 2);
    *out_window = (ulna_window_attrs){.padding = trial_int(t, 0, ULNA_PADDING_SAME_LOWER)};
    ulna_shape shape = {spatial + 2, {trial_vary(t, TRIAL_PICK(t, 1, 1, 1, 2))}};
    for (int i = 0; i < spatial; i++) {
        out_taps[i] = (int32_t)(square ? square : trial_int(t, 1, 4));
        out_window->strides[i] = (int32_t)(stride ? stride : trial_int(t, 1, 3));
        out_window->dilations[i] = (int32_t)(trial_one_in(t, 8) ? trial_int(t, 2, 3) : 1);
        const int64_t extent = (out_taps[i] - 1) * out_window->dilations[i] + 1;
        const bool is_explicit = out_window->padding == ULNA_PADDING_EXPLICIT;
        out_window->pads_before[i] = is_explicit ? (int32_t)trial_int(t, 0, extent / 2) : 0;
        out_window->pads_after[i] = is_explicit ? (int32_t)trial_int(t, 0, (extent - 1) / 2) : 0;
        const int64_t most = spatial == 3 ? 2 : spatial == 2 ? 12 : TRIAL_PICK(t, 24, 24, 400);
        shape.dims[i + 1] = trial_vary(t, (is_explicit ? extent : 1) + trial_int(t, 0, most));
    }
    shape.dims[spatial + 1] = channels;
    return shape;
}

static ulna_type product_result(trial *t, const ulna_type *type) {
    return ulna_type_is_q8(type) && trial_one_in(t, 5)
               ? (ulna_type){TRIAL_PICK(t, ULNA_INT32, ULNA_FLOAT32, ULNA_FLOAT32), NULL}
               : trial_result_type(t, type);
}

// A kernel may dequantize its own result, which must not change a bit.
static void finish_product(trial *t, ulna_tensor *y) {
    if (y->type.quantization && trial_one_in(t, 3)) {
        t->tolerance = 0;
        y = TRIAL_NODE(t, &ulna_op_convert, NULL, ULNA_TYPE(ULNA_FLOAT32), y);
        y = trial_one_in(t, 2) ? y
                               : TRIAL_NODE(t, &ulna_op_unary,
                                            &(ulna_unary_attrs){.kind = ULNA_UNARY_ABS}, NULL, y);
    }
    trial_output(t, y);
}

static void convolve(trial *t, const ulna_op *op, int64_t groups, int64_t group_inputs,
                     int64_t group_outputs) {
    const ulna_type type = trial_type(t, REALS);
    const ulna_type result = product_result(t, &type);
    const bool is_hybrid = type.dtype == ULNA_FLOAT32 && trial_one_in(t, 6);
    ulna_conv_attrs attrs = {
        .groups = (int32_t)groups,
        .weight_layout = trial_int(t, 0, ULNA_WEIGHTS_IHWO),
        .hybrid = is_hybrid ? trial_int(t, 0, ULNA_HYBRID_ROWS) : ULNA_HYBRID_FLOAT,
        .clamp = result.dtype == ULNA_INT32 ? (ulna_clamp){0} : trial_clamp(t),
    };
    int32_t taps[ULNA_MAX_SPATIAL] = {0};
    ulna_tensor *x =
        trial_input(t, &type, draw_window(t, groups * group_inputs, &attrs.window, taps));
    const int last = x->shape.rank - 1;
    const int output_axis = attrs.weight_layout == ULNA_WEIGHTS_IHWO ? last : 0;
    ulna_shape shape = {.rank = last + 1};
    shape.dims[output_axis] = groups * group_outputs;
    shape.dims[attrs.weight_layout == ULNA_WEIGHTS_OIHW ? 1 : last - output_axis] = group_inputs;
    int64_t depth = group_inputs;
    for (int i = 0; i < last - 1; i++) {
        shape.dims[i + (attrs.weight_layout == ULNA_WEIGHTS_OIHW ? 2 : 1)] = taps[i];
        attrs.output_padding[i] =
            op == &ulna_op_conv ? 0 : (int32_t)trial_int(t, 0, attrs.window.strides[i] - 1);
        depth *= taps[i];
    }
    ulna_tensor *weights = trial_weights(t, &type, is_hybrid, shape, output_axis, depth);
    ulna_tensor *bias = trial_bias(t, x, weights, groups * group_outputs);
    if (trial_one_in(t, 12)) {
        weights = trial_input_in(t, &weights->type, shape, (trial_range){-0.2, 0.2});
    }
    finish_product(t, TRIAL_NODE(t, op, &attrs, &result, x, weights, bias));
}

static void conv(trial *t) {
    const int64_t groups = TRIAL_PICK(t, 1, 1, 1, 1, 2, 3);
    convolve(t, &ulna_op_conv, groups, ulna_divide_up(any_channels(t), groups),
             ulna_divide_up(any_channels(t), groups));
}

static void depthwise(trial *t) {
    convolve(t, &ulna_op_conv, any_channels(t), 1, TRIAL_PICK(t, 1, 1, 1, 2, 3));
}

// Shapes that would leave most of a vector of output channels empty.
static void narrow_conv(trial *t) {
    const ulna_op *op = trial_one_in(t, 3) ? &ulna_op_conv_transpose : &ulna_op_conv;
    if (trial_one_in(t, 2)) {
        convolve(t, op, TRIAL_PICK(t, 1, 1, 1, 2, 3),
                 trial_one_in(t, 2) ? trial_int(t, 1, 3) : any_channels(t), trial_int(t, 1, 6));
    } else {
        convolve(t, op, trial_int(t, 2, 24), TRIAL_PICK(t, 1, 1, 2, 3, 4),
                 TRIAL_PICK(t, 1, 2, 3, 4, 8));
    }
}

static void conv_transpose(trial *t) {
    convolve(t, &ulna_op_conv_transpose, TRIAL_PICK(t, 1, 1, 1, 2, 5), trial_int(t, 1, 12),
             trial_int(t, 1, 18));
}

// Many channels to few, which in float32 is one GEMM and an overlap-add.
static void narrowing_conv_transpose(trial *t) {
    convolve(t, &ulna_op_conv_transpose, 1, trial_int(t, 40, 130), trial_int(t, 1, 5));
}

// Moves the second axis to the end, or back.
static ulna_tensor *move_channels(trial *t, ulna_tensor *x, bool back) {
    const int last = x->shape.rank - 1;
    ulna_transpose_attrs order = {.rank = last + 1};
    for (int axis = 1; axis <= last; axis++) {
        order.axes[axis] = back ? (axis == 1 ? last : axis - 1) : axis % last + 1;
    }
    return TRIAL_NODE(t, &ulna_op_transpose, &order, NULL, x);
}

// As ONNX has them: with the channels first, and here with few of those and long lines.
static void planar_conv(trial *t) {
    const ulna_type *type = ULNA_TYPE(ULNA_FLOAT32);
    const bool is_transposed = trial_one_in(t, 3);
    const int64_t groups = TRIAL_PICK(t, 1, 1, 2, 5);
    const int64_t inputs = TRIAL_PICK(t, 1, 1, 2, 3, 9);
    const int64_t outputs = groups * TRIAL_PICK(t, 1, 1, 2, 3, 4, 7, 10);
    ulna_conv_attrs attrs = {
        .groups = (int32_t)groups, .weight_layout = ULNA_WEIGHTS_OIHW, .clamp = trial_clamp(t)};
    int32_t taps[ULNA_MAX_SPATIAL] = {0};
    const ulna_shape picture = draw_window(t, groups * inputs, &attrs.window, taps);
    const int last = picture.rank - 1;
    ulna_shape planes = {picture.rank, {picture.dims[0], groups * inputs}};
    ulna_shape window = {picture.rank, {outputs, inputs}};
    for (int axis = 2; axis <= last; axis++) {
        planes.dims[axis] = picture.dims[axis - 1];
        window.dims[axis] = taps[axis - 2];
    }
    planes.dims[last] = trial_vary(t, trial_int(t, 20, last == 2 ? 5000 : 150));
    ulna_tensor *x = move_channels(t, trial_input(t, type, planes), false);
    const int64_t depth = ulna_shape_product(&window, 1, window.rank);
    ulna_tensor *weights = trial_one_in(t, 8)
                               ? trial_input_in(t, type, window, (trial_range){-0.2, 0.2})
                               : trial_weights(t, type, false, window, 0, depth);
    ulna_tensor *y = TRIAL_NODE(t, is_transposed ? &ulna_op_conv_transpose : &ulna_op_conv, &attrs,
                                NULL, x, weights, trial_bias(t, x, weights, outputs));
    trial_output(t, move_channels(t, y, true));
}

// As the quantizer leaves a layer whose result goes back to float. It is large enough for Winograd.
static void conv_to_int16(trial *t) {
    const ulna_type type = trial_quantized_type(t, TRIAL_PICK(t, ULNA_INT8, ULNA_UINT8));
    const ulna_type result = trial_quantized_type(t, ULNA_INT16);
    ulna_conv_attrs attrs = {.groups = 1, .window = ULNA_UNIT_WINDOW, .clamp = trial_clamp(t)};
    attrs.window.padding = TRIAL_PICK(t, ULNA_PADDING_EXPLICIT, ULNA_PADDING_SAME_UPPER);
    const ulna_shape window = ULNA_SHAPE(trial_int(t, 30, 50), 3, 3, 2 * trial_int(t, 16, 24));
    ulna_tensor *x = trial_input(
        t, &type, ULNA_SHAPE(1, trial_int(t, 11, 18), trial_int(t, 11, 18), window.dims[3]));
    ulna_tensor *weights = trial_weights(t, &type, false, window, 0, 9 * window.dims[3]);
    finish_product(t, TRIAL_NODE(t, &ulna_op_conv, &attrs, &result, x, weights,
                                 trial_bias(t, x, weights, window.dims[0])));
}

// Much of the window lies in the padding.
static void atrous_conv(trial *t) {
    const ulna_type type = trial_type(t, REALS);
    const ulna_type result = trial_rescaled(t, &type);
    const int32_t dilation = (int32_t)trial_int(t, 2, 9);
    const ulna_conv_attrs attrs = {
        .groups = 1,
        .window = {.padding = ULNA_PADDING_SAME_LOWER,
                   .strides = {(int32_t)TRIAL_PICK(t, 1, 1, 2), 1},
                   .dilations = {dilation, TRIAL_PICK(t, 0, 1) ? dilation : 1}}};
    const ulna_shape window =
        ULNA_SHAPE(trial_int(t, 8, 20), trial_int(t, 2, 4), 3, trial_int(t, 1, 12));
    ulna_tensor *x = trial_input(
        t, &type, ULNA_SHAPE(1, trial_int(t, 1, 14), trial_int(t, 12, 18), window.dims[3]));
    ulna_tensor *weights =
        trial_weights(t, &type, false, window, 0, ulna_shape_product(&window, 1, 4));
    TRIAL_FINISH(t, &ulna_op_conv, &attrs, &result, x, weights,
                 trial_bias(t, x, weights, window.dims[0]));
}

static ulna_shape with_matrix(ulna_shape batch, int64_t rows, int64_t columns, bool transposed) {
    batch.dims[batch.rank++] = transposed ? columns : rows;
    batch.dims[batch.rank++] = transposed ? rows : columns;
    return batch;
}

// Weights [columns, depth] in blocks along the depth, as language models have.
static ulna_tensor *blocked_weights(trial *t, int64_t depth, int64_t columns) {
    const ulna_dtype dtype = TRIAL_PICK(t, ULNA_UINT4, ULNA_INT4, ULNA_INT8);
    const int32_t block_size = (int32_t)TRIAL_PICK(t, 16, 32);
    const ulna_shape blocks = ULNA_SHAPE(columns * ulna_divide_up(depth, block_size));
    const double step = 1 / sqrt((double)depth) / (double)ulna_dtype_max(dtype);
    ulna_quantization *quantization =
        trial_check(t, ulna_build_memory(&t->builder, 1, sizeof *quantization));
    float *scales = ulna_build_memory(&t->builder, blocks.dims[0], sizeof *scales);
    int32_t *zero_points =
        trial_check(t, ulna_build_memory(&t->builder, blocks.dims[0], sizeof *zero_points));
    for (int64_t i = 0; i < blocks.dims[0]; i++) {
        scales[i] = (float)step * trial_float(t, 0.5F, 1);
        zero_points[i] = dtype == ULNA_UINT4 ? (int32_t)trial_int(t, 6, 9) : 0;
    }
    *quantization = (ulna_quantization){blocks.dims[0], 1, block_size, scales, zero_points};
    return trial_constant(t, &(ulna_type){dtype, quantization}, ULNA_SHAPE(columns, depth),
                          (trial_range){0});
}

static void fully_connected(trial *t) {
    const ulna_type type = trial_type(t, REALS);
    const ulna_type result = product_result(t, &type);
    const bool is_hybrid = type.dtype == ULNA_FLOAT32 && trial_one_in(t, 3);
    const ulna_matmul_attrs attrs = {
        .transpose_a = trial_one_in(t, 10),
        .transpose_b = trial_one_in(t, 2),
        .hybrid = is_hybrid ? trial_int(t, 0, ULNA_HYBRID_ROWS) : ULNA_HYBRID_FLOAT,
        .clamp = result.dtype == ULNA_INT32 ? (ulna_clamp){0} : trial_clamp(t),
    };
    const int64_t depth = trial_int(t, 1, trial_one_in(t, 4) ? 1200 : 70);
    const int64_t columns = trial_int(t, 1, 100);
    const int64_t rows = trial_vary(t, trial_one_in(t, 3) ? 1 : trial_int(t, 1, 30));
    const ulna_shape batch = trial_one_in(t, 4) ? ULNA_SHAPE(trial_vary(t, 2)) : (ulna_shape){0};
    ulna_tensor *x =
        trial_input(t, &type,
                    trial_one_in(t, 12) ? ULNA_SHAPE(depth)
                                        : with_matrix(batch, rows, depth, attrs.transpose_a));
    const bool has_blocks = is_hybrid && attrs.hybrid == ULNA_HYBRID_FLOAT && attrs.transpose_b;
    ulna_tensor *weights =
        has_blocks ? blocked_weights(t, depth, columns)
                   : trial_weights(t, &type, is_hybrid,
                                   with_matrix((ulna_shape){0}, depth, columns, attrs.transpose_b),
                                   !attrs.transpose_b, depth);
    finish_product(t, TRIAL_NODE(t, &ulna_op_matmul, &attrs, &result, x, weights,
                                 trial_bias(t, x, weights, columns)));
}

// The second matrices outgrow the first cache.
static void wide_matmul(trial *t) {
    const ulna_type *type = ULNA_TYPE(ULNA_FLOAT32);
    const ulna_matmul_attrs attrs = {.transpose_a = trial_one_in(t, 3),
                                     .transpose_b = trial_one_in(t, 2)};
    const int64_t depth = trial_int(t, 100, 200);
    const ulna_shape a = with_matrix(ULNA_SHAPE(2), trial_int(t, 1, 16), depth, attrs.transpose_a);
    const ulna_shape b =
        with_matrix(ULNA_SHAPE(2), depth, trial_int(t, 200, 420), attrs.transpose_b);
    TRIAL_FINISH(t, &ulna_op_matmul, &attrs, NULL, trial_input(t, type, a),
                 trial_input_in(t, type, b, (trial_range){-0.1, 0.1}));
}

static void batch_matmul(trial *t) {
    const ulna_type type = trial_type(t, trial_one_in(t, 4) ? ULNA_NUMBERS : REALS);
    const ulna_type other = trial_rescaled(t, &type);
    const ulna_type result = product_result(t, &type);
    const ulna_matmul_attrs attrs = {.transpose_a = trial_one_in(t, 3),
                                     .transpose_b = trial_one_in(t, 2)};
    const int64_t depth = trial_vary(t, trial_int(t, !trial_one_in(t, 8), 24));
    ulna_shape batch = ULNA_SHAPE(trial_vary(t, trial_int(t, 1, 3)), trial_int(t, 1, 3));
    batch.rank = (int)trial_int(t, 0, 2);
    const ulna_shape a = with_matrix(trial_broadcastable(t, &batch),
                                     trial_vary(t, trial_int(t, 1, 30)), depth, attrs.transpose_a);
    const ulna_shape b = with_matrix(trial_broadcastable(t, &batch), depth,
                                     trial_vary(t, trial_int(t, 1, 40)), attrs.transpose_b);
    TRIAL_FINISH(t, &ulna_op_matmul, &attrs, &result, trial_input(t, &type, a),
                 trial_operand(t, &other, trial_one_in(t, 12) ? ULNA_SHAPE(depth) : b,
                               (trial_range){-1, 1}));
}

static void plain_matmul(trial *t) {
    const ulna_type type = {.dtype = TRIAL_PICK(t, ULNA_FLOAT64, ULNA_INT32, ULNA_UINT64)};
    const ulna_matmul_attrs attrs = {.transpose_b = trial_one_in(t, 2), .clamp = trial_clamp(t)};
    const int64_t depth = trial_int(t, 1, 600);
    const int64_t columns = trial_int(t, 1, 80);
    const trial_range range = {-1, type.dtype == ULNA_FLOAT64 ? 1 : 9};
    const ulna_shape b = with_matrix((ulna_shape){0}, depth, columns, attrs.transpose_b);
    TRIAL_FINISH(t, &ulna_op_matmul, &attrs, NULL,
                 trial_input(t, &type, ULNA_SHAPE(trial_vary(t, TRIAL_PICK(t, 1, 5, 14)), depth)),
                 trial_operand(t, &type, b, range),
                 trial_one_in(t, 2) ? trial_operand(t, &type, ULNA_SHAPE(columns), range) : NULL);
}

static void pool(trial *t) {
    ulna_pool_attrs attrs = {
        .kind = TRIAL_PICK(t, ULNA_POOL_MAX, ULNA_POOL_MAX, ULNA_POOL_AVERAGE, ULNA_POOL_AVERAGE,
                           ULNA_POOL_L2),
        .ceil_mode = trial_one_in(t, 3),
        .count_padding = trial_one_in(t, 2),
        .clamp = trial_clamp(t),
    };
    const ulna_type type = trial_type(t, REALS);
    const ulna_type result = trial_one_in(t, 2) ? type : trial_rescaled(t, &type);
    const ulna_shape shape = draw_window(t, any_channels(t), &attrs.window, attrs.sizes);
    if (trial_one_in(t, 8)) {
        attrs.window = (ulna_window_attrs){0};
    }
    TRIAL_FINISH(t, &ulna_op_pool, &attrs, &result, trial_input(t, &type, shape));
}

static void planar_pool(trial *t) {
    ulna_pool_attrs attrs = {.kind = TRIAL_PICK(t, ULNA_POOL_MAX, ULNA_POOL_AVERAGE),
                             .ceil_mode = trial_one_in(t, 3),
                             .count_padding = trial_one_in(t, 2)};
    const ulna_shape picture = draw_window(t, 1, &attrs.window, attrs.sizes);
    const int last = picture.rank - 1;
    ulna_shape planes = {picture.rank, {picture.dims[0], trial_int(t, 1, 5)}};
    for (int axis = 2; axis <= last; axis++) {
        planes.dims[axis] = picture.dims[axis - 1];
        attrs.window.dilations[axis - 2] = 1;
    }
    planes.dims[last] = trial_vary(t, trial_int(t, 10, trial_one_in(t, 4) ? 1500 : 100));
    const bool is_global = trial_one_in(t, 4);
    attrs.window = is_global ? (ulna_window_attrs){0} : attrs.window;
    const ulna_type type = is_global ? trial_type(t, REALS) : *ULNA_TYPE(ULNA_FLOAT32);
    const ulna_type result = trial_rescaled(t, &type);
    ulna_tensor *x = move_channels(t, trial_input(t, &type, planes), false);
    trial_output(t, move_channels(t, TRIAL_NODE(t, &ulna_op_pool, &attrs, &result, x), true));
}

static void resize(trial *t) {
    const bool is_exotic = trial_one_in(t, 3);
    const ulna_resize_attrs attrs = {
        .mode = trial_int(t, 0, is_exotic ? ULNA_RESIZE_CUBIC : ULNA_RESIZE_LINEAR),
        .coordinates = trial_int(
            t, 0, is_exotic ? ULNA_COORDINATES_TF_CROP_AND_RESIZE : ULNA_COORDINATES_HALF_PIXEL),
        .rounding = trial_int(t, 0, ULNA_NEAREST_HALF_UP),
        .aspect = is_exotic && trial_one_in(t, 4) ? ULNA_ASPECT_NOT_LARGER : ULNA_ASPECT_STRETCH,
        .axis_count = 2,
        .axes = {trial_one_in(t, 4) ? 3 : 1, 2},
        .cubic_coefficient = -0.75F,
        .extrapolation = 0.5F,
        .exclude_outside = is_exotic && trial_one_in(t, 3),
        .antialias = is_exotic && trial_one_in(t, 3),
    };
    const ulna_type type = trial_type(t, attrs.mode == ULNA_RESIZE_NEAREST ? ULNA_MOVABLE : REALS);
    const ulna_shape shape =
        ULNA_SHAPE(trial_int(t, 1, 2), trial_int(t, 2, 9), trial_int(t, 2, 9), trial_int(t, 2, 20));
    const ulna_type *real = ULNA_TYPE(ULNA_FLOAT32);
    const bool by_scales = trial_one_in(t, 3);
    const bool crops = attrs.coordinates == ULNA_COORDINATES_TF_CROP_AND_RESIZE;
    TRIAL_FINISH(
        t, &ulna_op_resize, &attrs, NULL, trial_input(t, &type, trial_vary_shape(t, shape, 0)),
        by_scales ? NULL
                  : trial_operand(t, ULNA_TYPE(ULNA_INT32), ULNA_SHAPE(2), (trial_range){1, 18}),
        by_scales ? trial_constant(t, real, ULNA_SHAPE(2), (trial_range){0.5, 2.5}) : NULL,
        crops ? trial_constant(t, real, ULNA_SHAPE(4), (trial_range){-0.2, 1.2}) : NULL);
}

static ulna_tensor *head_vectors(trial *t, const ulna_type *type, int64_t batch, int64_t heads,
                                 int64_t tokens, int64_t size, bool tokens_first) {
    return trial_input(
        t, type,
        ULNA_SHAPE(batch, tokens_first ? tokens : heads, tokens_first ? heads : tokens, size));
}

// One integer for all the batch or for each entry; or, half of the time, NULL.
static ulna_tensor *per_entry(trial *t, int64_t entries, trial_range range) {
    const ulna_type type = {.dtype = (ulna_dtype)TRIAL_PICK(t, ULNA_INT32, ULNA_INT64)};
    return trial_one_in(t, 2)
               ? NULL
               : trial_operand(t, &type, ULNA_SHAPE(trial_one_in(t, 2) ? 1 : entries), range);
}

static ulna_tensor *attention_mask(trial *t, const ulna_type *type, const ulna_shape *scores) {
    if (trial_one_in(t, 2)) {
        return NULL;
    }
    const ulna_shape shape = trial_broadcastable(t, scores);
    return trial_one_in(t, 2) ? trial_operand(t, ULNA_TYPE(ULNA_BOOL), shape, (trial_range){0})
                              : trial_operand(t, type, shape, (trial_range){-8, 0});
}

static void attention(trial *t) {
    const ulna_type type = trial_type(t, ULNA_FLOATS);
    const ulna_type cached = trial_one_in(t, 4) ? (ulna_type){.dtype = ULNA_FLOAT16} : type;
    const int64_t size = TRIAL_PICK(t, 3, 8, 20, 32, 64);
    ulna_attention_attrs attrs = {.scale = 1 / sqrtf((float)size)};
    bool *flags[] = {&attrs.causal, &attrs.query_tokens_first, &attrs.key_tokens_first,
                     &attrs.value_tokens_first, &attrs.output_tokens_first};
    for (size_t i = 0; i < ULNA_COUNT_OF(flags); i++) {
        *flags[i] = trial_one_in(t, 2);
    }
    attrs.left_window = (int32_t)TRIAL_PICK(t, 0, 0, 0, 1, 7, 100);
    attrs.right_window = (int32_t)TRIAL_PICK(t, 0, 0, 0, 3);
    attrs.softcap = trial_one_in(t, 6) ? 1.5F : 0;
    const int64_t key_heads = trial_int(t, 1, 2);
    const int64_t entries = trial_int(t, 1, 2);
    const int64_t heads = key_heads * trial_int(t, 1, 4);
    const bool decodes = trial_one_in(t, 3);
    const int64_t queries = trial_vary(t, decodes ? 1 : trial_int(t, 1, 20));
    const int64_t least_keys = trial_int(t, 1, decodes ? 450 : trial_one_in(t, 8) ? 120 : 40);
    const int64_t keys = trial_vary(t, least_keys);
    ulna_tensor *query =
        head_vectors(t, &type, entries, heads, queries, size, attrs.query_tokens_first);
    ulna_tensor *key =
        head_vectors(t, &cached, entries, key_heads, keys, size, attrs.key_tokens_first);
    const int64_t value_size = trial_one_in(t, 4) ? 7 : size;
    ulna_tensor *value = head_vectors(t, &cached, trial_one_in(t, 6) ? 1 : entries, key_heads, keys,
                                      value_size, attrs.value_tokens_first);
    ulna_tensor *mask = attention_mask(t, &type, &ULNA_SHAPE(entries, heads, queries, keys));
    ulna_tensor *lengths = per_entry(t, entries, (trial_range){0, (double)least_keys + 2});
    ulna_tensor *starts = per_entry(t, entries, (trial_range){-2, (double)least_keys});
    TRIAL_FINISH(t, &ulna_op_attention, &attrs, NULL, query, key, value, mask, lengths, starts);
}

static void rope(trial *t) {
    const ulna_type type = trial_type(t, ULNA_FLOATS);
    ulna_rope_attrs attrs = {.interleaved = trial_one_in(t, 2)};
    attrs.full_tables = trial_one_in(t, 2);
    const int64_t pairs = TRIAL_PICK(t, 1, 3, 8, 20, 32);
    ulna_shape shape = trial_shape(t, 2, 4);
    shape = trial_vary_shape(t, shape, 1U << (shape.rank - 1));
    shape.dims[shape.rank - 1] = 2 * pairs + TRIAL_PICK(t, 0, 0, 5);
    ulna_shape table = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        table.dims[axis] = trial_one_in(t, 2) ? 1 : shape.dims[axis];
    }
    table.dims[table.rank - 1] = attrs.full_tables ? 2 * pairs : pairs;
    ulna_tensor *x = trial_input(t, &type, shape);
    ulna_tensor *cosines = trial_operand(t, &type, table, (trial_range){-1, 1});
    ulna_tensor *sines = trial_operand(t, &type, table, (trial_range){-1, 1});
    TRIAL_FINISH(t, &ulna_op_rope, &attrs, NULL, x, cosines, sines);
}

static void append(trial *t) {
    const ulna_type type = trial_type(t, REALS | ULNA_INTEGERS);
    ulna_shape shape = trial_shape(t, 2, 4);
    const int axis = (int)trial_int(t, 1, shape.rank - 1);
    const ulna_axis_attrs attrs = {trial_signed_axis(t, axis, shape.rank)};
    ulna_tensor *update = trial_input(t, &type, shape);
    const int64_t slots = shape.dims[axis] + trial_int(t, 1, 9);
    ulna_tensor *starts =
        per_entry(t, shape.dims[0], (trial_range){0, (double)(slots - shape.dims[axis])});
    ulna_tensor *length = starts && trial_one_in(t, 2) ? TRIAL_INTS(t, slots) : NULL;
    shape.dims[axis] = trial_vary(t, length ? trial_int(t, 0, slots + 2) : slots);
    ulna_tensor *past = trial_input(t, &type, shape);
    TRIAL_FINISH(t, &ulna_op_append, &attrs, NULL, past, update, starts, length);
}

const trial_recipe layer_recipes[] = {
    {"conv", conv, 6},
    {"depthwise", depthwise, 4},
    {"narrow_conv", narrow_conv, 3},
    {"narrowing_conv_transpose", narrowing_conv_transpose, 2},
    {"conv_transpose", conv_transpose, 2},
    {"planar_conv", planar_conv, 2},
    {"conv_to_int16", conv_to_int16, 1},
    {"atrous_conv", atrous_conv, 1},
    {"wide_matmul", wide_matmul, 1},
    {"fully_connected", fully_connected, 4},
    {"batch_matmul", batch_matmul, 3},
    {"plain_matmul", plain_matmul, 1},
    {"pool", pool, 4},
    {"planar_pool", planar_pool, 1},
    {"resize", resize, 3},
    {"attention", attention, 2},
    {"rope", rope, 1},
    {"append", append, 1},
    {0},
};
