// Rewrites that leave less to compute or to copy: fewer pixels, tokens or parts, and fuller
// vectors.
#include "passes/sketch.h"

#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/resize.h"

// The elements that the products of the optimized sketch make; or -1 if that is unknown.
static int64_t product_elements(ulna_tensor *const *outputs) {
    const ulna_graph *graph = sketch_optimize(outputs);
    sketch_compare(graph, 0);
    int64_t total = 0;
    ULNA_FOR_EACH_NODE (node, graph) {
        if (node->op == &ulna_op_conv || node->op == &ulna_op_matmul) {
            const int64_t count = ulna_shape_count(&node->outputs[0]->shape);
            total = count < 0 || total < 0 ? -1 : total + count;
        }
    }
    return total;
}
#define PRODUCT_ELEMENTS(...) product_elements((ulna_tensor *[]){__VA_ARGS__, NULL})

static ulna_tensor *conv(ulna_tensor *x, int64_t taps, int32_t stride, int64_t channels) {
    ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
    attrs.window.padding = ULNA_PADDING_SAME_UPPER;
    attrs.window.strides[0] = attrs.window.strides[1] = stride;
    return NODE(conv, &attrs, NULL, x, RANDOM(channels, taps, taps, ulna_tensor_dim(x, -1)),
                RANDOM(channels));
}

static ulna_tensor *bottleneck(int64_t side) {
    sketch_begin();
    ulna_tensor *x = INPUT(1, side, side, 5);
    ulna_tensor *narrow = CLAMP(conv(conv(x, 1, 1, 2), 3, 1, 3), 0, 6);
    return UNARY(TANH, BINARY(ADD, x, conv(narrow, 1, 1, 5)));
}

TEST(strided_pointwise_readers_thin_the_block_before_them) {
    for (int64_t side = 7; side <= 8; side++) {
        ulna_tensor *y = bottleneck(side);
        assert_int_equal(PRODUCT_ELEMENTS(conv(y, 1, 2, 4), conv(y, 1, 2, 6)),
                         side * side * 2 + 16 * (3 + 5 + 4 + 6));
    }
    ulna_tensor *y = bottleneck(ULNA_UNKNOWN);
    assert_becomes("slice conv conv conv binary unary conv", conv(y, 1, 2, 4));
}

TEST(a_reader_that_wants_other_pixels_keeps_them_all) {
    ulna_tensor *y = bottleneck(8);
    const int64_t block = 64 * (2 + 3 + 5);
    assert_int_equal(PRODUCT_ELEMENTS(conv(y, 1, 2, 1), y), block + 16);
    assert_int_equal(PRODUCT_ELEMENTS(conv(y, 1, 2, 1), conv(y, 1, 4, 1)), block + 16 + 4);
    assert_int_equal(PRODUCT_ELEMENTS(conv(y, 3, 2, 1)), block + 16);
}

static ulna_tensor *feed_forward(int64_t tokens, int32_t first_normalized_axis) {
    sketch_begin();
    ulna_tensor *x = BINARY(ADD, MATMUL(INPUT(2, tokens, 3), RANDOM(3, 4)), INPUT(tokens, 4));
    const ulna_normalize_attrs attrs = {
        .first_axis = first_normalized_axis, .last_axis = -1, .epsilon = 1e-3F};
    ulna_tensor *wide = MATMUL(NODE(normalize, &attrs, NULL, x, RANDOM(4)), RANDOM(4, 9));
    return BINARY(ADD, x, MATMUL(UNARY(GELU, wide), RANDOM(9, 4)));
}

static ulna_tensor *token(ulna_tensor *x, int64_t index) {
    return NODE(gather, &(ulna_gather_attrs){.axis = 1}, NULL, x,
                ulna_build_scalar(sketch_layer(), ULNA_TYPE(ULNA_INT64), (double)index));
}

TEST(only_the_token_that_is_read_goes_through_the_last_layers) {
    assert_int_equal(PRODUCT_ELEMENTS(token(feed_forward(20, -1), 3)), 2 * (4 + 9 + 4));
    ulna_tensor *y = feed_forward(20, -1);
    const ulna_slice_attrs drop_tokens = {.begin_mask = 1, .end_mask = 1, .shrink_mask = 2};
    assert_int_equal(PRODUCT_ELEMENTS(NODE(slice, &drop_tokens, NULL, y, INTS(0, -1), INTS(0, 0))),
                     2 * (4 + 9 + 4));
    for (int64_t index = -1; index <= 0; index++) {
        assert_becomes("slice slice matmul binary normalize matmul unary matmul binary gather",
                       token(feed_forward(ULNA_UNKNOWN, -1), index));
    }
}

TEST(a_pick_stops_at_a_layer_that_mixes_its_axis) {
    assert_int_equal(PRODUCT_ELEMENTS(token(feed_forward(20, 1), 3)), 2 * (20 * 4 + 9 + 4));
    ulna_tensor *y = feed_forward(20, -1);
    assert_int_equal(PRODUCT_ELEMENTS(ulna_build_slice(sketch_layer(), y, 2, 0, 1)),
                     2 * 20 * (4 + 9 + 4));
}

static ulna_tensor *halve(ulna_tensor *x, ulna_pool_kind kind, int32_t counted_padding) {
    ulna_pool_attrs attrs = {
        .kind = kind, .window = ULNA_UNIT_WINDOW, .sizes = {2, 2}, .count_padding = true};
    attrs.window.strides[0] = attrs.window.strides[1] = 2;
    attrs.window.pads_before[0] = counted_padding;
    return NODE(pool, &attrs, NULL, x);
}

TEST(an_average_goes_before_a_pointwise_convolution) {
    sketch_begin();
    ulna_tensor *y = conv(INPUT(1, 6, 6, 5), 1, 1, 3);
    assert_becomes("pool conv", CLAMP(halve(y, ULNA_POOL_AVERAGE, 0), 0, 1));
    assert_becomes("conv pool", halve(y, ULNA_POOL_AVERAGE, 1));
    assert_becomes("conv pool", halve(y, ULNA_POOL_MAX, 0));
    assert_becomes("conv pool", halve(CLAMP(y, 0, 1), ULNA_POOL_AVERAGE, 0));
}

static ulna_tensor *scale_channels(int32_t stride, bool has_bias) {
    sketch_begin();
    ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 5, .clamp = {true, 0, 1}};
    attrs.window.strides[0] = stride;
    return NODE(conv, &attrs, NULL, INPUT(1, 4, 4, 5), RANDOM(5, 1, 1, 1),
                has_bias ? RANDOM(5) : NULL);
}

TEST(a_depthwise_convolution_of_one_tap_is_arithmetic) {
    assert_becomes("binary binary", scale_channels(1, true));
    assert_becomes("binary", scale_channels(1, false));
    assert_becomes("conv", scale_channels(2, true));
}

static ulna_tensor *resize(ulna_resize_mode mode, int64_t side, int64_t channels) {
    sketch_begin();
    const ulna_resize_attrs attrs = {.mode = mode, .coordinates = ULNA_COORDINATES_HALF_PIXEL};
    return NODE(resize, &attrs, NULL, INPUT(1, 4, 4, 5), INTS(1, side, side, channels));
}

TEST(a_pointwise_convolution_goes_before_an_enlargement) {
    assert_becomes("conv resize", CLAMP(conv(resize(ULNA_RESIZE_NEAREST, 8, 5), 1, 1, 3), 0, 1));
    assert_becomes("conv resize unary",
                   CLAMP(conv(resize(ULNA_RESIZE_LINEAR, 7, 5), 1, 1, 3), 0, 1));
    assert_becomes("resize conv", conv(resize(ULNA_RESIZE_LINEAR, 2, 5), 1, 1, 3));
    assert_becomes("resize conv", conv(resize(ULNA_RESIZE_LINEAR, 8, 6), 1, 1, 3));
    assert_becomes("resize conv", conv(resize(ULNA_RESIZE_LINEAR, 8, 5), 3, 1, 3));
}

static ulna_tensor *join(ulna_tensor *const *parts, int count, int axis) {
    return ulna_build_concat(sketch_layer(), parts, count, axis, NULL);
}

// How many parts the last output joins.
static int count_last_parts(ulna_tensor *const *outputs) {
    const ulna_graph *graph = sketch_optimize(outputs);
    sketch_compare(graph, 0);
    return graph->results.inputs[graph->results.input_count - 1]->producer->input_count;
}

TEST(a_concat_extends_only_one_that_is_its_prefix_on_its_axis) {
    sketch_begin();
    ulna_tensor *parts[] = {INPUT(2, 3), INPUT(2, 3), INPUT(2, 3), INPUT(2, 3), INPUT(2, 3)};
    ulna_tensor *two = join(parts, 2, 1);
    ulna_tensor *three = join(parts, 3, 1);
    ulna_tensor *four = join(parts, 4, 1);
    assert_int_equal(count_last_parts((ulna_tensor *[]){two, three, four, join(parts, 5, 1), NULL}),
                     2);
    assert_int_equal(count_last_parts((ulna_tensor *[]){two, join(parts, 3, 0), NULL}), 3);
    assert_int_equal(count_last_parts((ulna_tensor *[]){two, three, join(parts + 1, 3, 1), NULL}),
                     3);
    parts[0] = parts[4];
    assert_int_equal(count_last_parts((ulna_tensor *[]){two, three, join(parts, 4, 1), NULL}), 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strided_pointwise_readers_thin_the_block_before_them),
        cmocka_unit_test(a_reader_that_wants_other_pixels_keeps_them_all),
        cmocka_unit_test(only_the_token_that_is_read_goes_through_the_last_layers),
        cmocka_unit_test(a_pick_stops_at_a_layer_that_mixes_its_axis),
        cmocka_unit_test(a_depthwise_convolution_of_one_tap_is_arithmetic),
        cmocka_unit_test(an_average_goes_before_a_pointwise_convolution),
        cmocka_unit_test(a_pointwise_convolution_goes_before_an_enlargement),
        cmocka_unit_test(a_concat_extends_only_one_that_is_its_prefix_on_its_axis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
