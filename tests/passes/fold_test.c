// Clamps, pads, dilations and per-channel arithmetic folded into their neighbours.
#include "passes/sketch.h"

#include "ops/pool.h"

static ulna_tensor *begin_with_conv(void) {
    sketch_begin();
    return sketch_conv(INPUT(1, 5, 5, 2), 3);
}

static ulna_tensor *pad(ulna_tensor *x, int64_t spatial, int64_t channels, double value) {
    return NODE(pad, NULL, NULL, x,
                RESHAPE(INTS(0, 0, spatial, 0, spatial, spatial, 0, channels), 4, 2),
                SCALAR(value));
}

static ulna_tensor *pool(ulna_tensor *x, ulna_pool_kind kind, int32_t padding) {
    ulna_pool_attrs attrs = {.kind = kind, .window = ULNA_UNIT_WINDOW, .sizes = {3, 3}};
    attrs.window.pads_before[0] = padding;
    return NODE(pool, &attrs, NULL, x);
}

TEST(clamps_fold_even_if_their_ranges_do_not_meet) {
    ulna_tensor *conv = begin_with_conv();
    assert_becomes("conv", CLAMP(CLAMP(conv, 0, 6), -1, 2));
    assert_becomes("conv", CLAMP(CLAMP(conv, 0, 1), 2, 3));
    assert_becomes("conv", BINARY(MAX, SCALAR(0), conv));
}

TEST(nothing_folds_into_a_result_that_others_read) {
    ulna_tensor *conv = begin_with_conv();
    assert_becomes("conv unary", CLAMP(conv, 0, 6), conv);
    assert_becomes("conv binary", BINARY(ADD, conv, RANDOM(3)), conv);
}

TEST(batch_normalization_folds_into_weights_and_bias) {
    ulna_tensor *conv = begin_with_conv();
    assert_becomes("conv", CLAMP(BINARY(ADD, RANDOM(3), BINARY(MUL, conv, RANDOM(1, 3))), 0, 6));
    assert_becomes("conv", BINARY(SUB, RANDOM(3), conv));
    assert_becomes("matmul", BINARY(DIV, MATMUL(INPUT(4, 5), RANDOM(5, 4)), RANDOM(4)));
}

TEST(arithmetic_that_is_not_per_channel_stays) {
    ulna_tensor *conv = begin_with_conv();
    assert_becomes("conv binary", BINARY(ADD, conv, RANDOM(3, 1)));
    assert_becomes("conv binary", BINARY(ADD, conv, RANDOM(1, 1, 1, 1, 3)));
    assert_becomes("conv binary", BINARY(DIV, RANDOM(3), conv));
    assert_becomes("conv binary", BINARY(MUL, CLAMP(conv, 0, 6), RANDOM(3)));
    assert_becomes("matmul binary", BINARY(ADD, MATMUL(INPUT(4, 5), RANDOM(5, 1)), RANDOM(4)));
}

TEST(shared_weights_are_not_scaled_for_their_other_reader) {
    sketch_begin();
    ulna_tensor *weights = RANDOM(20, 10);
    assert_becomes("matmul matmul", BINARY(MUL, MATMUL(INPUT(2, 20), weights), RANDOM(10)),
                   MATMUL(INPUT(2, 20), weights));
}

TEST(only_spatial_zeros_fold_into_a_convolution) {
    sketch_begin();
    ulna_tensor *x = INPUT(1, 6, 6, 2);
    assert_becomes("conv", sketch_conv(pad(x, 2, 0, 0), 3));
    assert_becomes("pad conv", sketch_conv(pad(x, 1, 0, 0.5), 3));
    assert_becomes("pad conv", sketch_conv(pad(x, 1, 1, 0), 3));
    assert_becomes("pad conv", sketch_conv(pad(x, -1, 0, 0), 3));
}

TEST(pads_and_epilogues_reach_a_convolution_through_views) {
    sketch_begin();
    ulna_tensor *x =
        NODE(pad, NULL, NULL, INPUT(ULNA_UNKNOWN, 5, 6), RESHAPE(INTS(0, 0, 2, 0, 1, 1), 3, 2));
    ulna_tensor *conv = sketch_conv(ulna_build_unsqueeze(sketch_layer(), x, 3), 3);
    assert_becomes("unsqueeze conv reshape",
                   CLAMP(BINARY(ADD, RESHAPE(conv, 0, 30, 3), RANDOM(3)), 0, 6));
    assert_becomes("unsqueeze conv reshape binary",
                   BINARY(ADD, RESHAPE(conv, 0, 15, 6), RANDOM(6)));
}

TEST(zeros_fold_into_a_max_pool_only_if_they_cannot_win) {
    ulna_tensor *conv = begin_with_conv();
    assert_becomes("conv pool", pool(pad(CLAMP(conv, 0, 6), 1, 0, 0), ULNA_POOL_MAX, 0));
    assert_becomes("conv pad pool", pool(pad(conv, 1, 0, 0), ULNA_POOL_MAX, 0));
}

TEST(zeros_fold_into_an_average_that_would_count_all_padding) {
    sketch_begin();
    ulna_tensor *x = INPUT(1, 5, 5, 2);
    assert_becomes("pool", pool(pad(x, 1, 0, 0), ULNA_POOL_AVERAGE, 0));
    assert_becomes("pad pool", pool(pad(x, 1, 0, 0), ULNA_POOL_AVERAGE, 1));
}

TEST(a_convolution_between_batch_moves_is_dilated) {
    sketch_begin();
    ulna_tensor *spread = NODE(space_to_batch, NULL, NULL, INPUT(1, 7, 8, 2), INTS(2, 2),
                               RESHAPE(INTS(2, 3, 2, 2), 2, 2));
    ulna_tensor *conv = sketch_conv(spread, 3);
    ulna_tensor *crops = RESHAPE(INTS(0, 1, 0, 0), 2, 2);
    assert_becomes("conv", NODE(batch_to_space, NULL, NULL, conv, INTS(2, 2), crops));
    assert_becomes("space_to_batch conv batch_to_space",
                   NODE(batch_to_space, NULL, NULL, conv, INTS(4, 1), crops));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clamps_fold_even_if_their_ranges_do_not_meet),
        cmocka_unit_test(nothing_folds_into_a_result_that_others_read),
        cmocka_unit_test(batch_normalization_folds_into_weights_and_bias),
        cmocka_unit_test(arithmetic_that_is_not_per_channel_stays),
        cmocka_unit_test(shared_weights_are_not_scaled_for_their_other_reader),
        cmocka_unit_test(only_spatial_zeros_fold_into_a_convolution),
        cmocka_unit_test(pads_and_epilogues_reach_a_convolution_through_views),
        cmocka_unit_test(zeros_fold_into_a_max_pool_only_if_they_cannot_win),
        cmocka_unit_test(zeros_fold_into_an_average_that_would_count_all_padding),
        cmocka_unit_test(a_convolution_between_batch_moves_is_dilated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
