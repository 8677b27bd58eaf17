// Transposes that sink, cancel or stay.
#include "passes/sketch.h"

#include "base/arithmetic.h"
#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/pool.h"

// A convolution as an importer of channels-first models writes it.
static ulna_tensor *planar_conv(ulna_tensor *x, int64_t channels) {
    return TRANSPOSE(sketch_conv(TRANSPOSE(x, 0, 2, 3, 1), channels), 0, 3, 1, 2);
}

static ulna_tensor *begin_with_conv(void) {
    sketch_begin();
    return planar_conv(INPUT(ULNA_UNKNOWN, 2, 7, 8), 4);
}

TEST(transposes_cancel_across_a_residual_block) {
    ulna_tensor *x = begin_with_conv();
    x = CLAMP(BINARY(MUL, x, RANDOM(4, 1, 1)), 0, 6);
    ulna_tensor *padded = NODE(pad, NULL, NULL, x, RESHAPE(INTS(0, 0, 0, 0, 1, 1, 1, 1), 4, 2));
    assert_becomes("transpose conv conv binary reduce reshape",
                   RESHAPE(REDUCE(MEAN, BINARY(ADD, planar_conv(padded, 4), x), 2, 3), 0, 4));
}

TEST(transposes_cancel_across_slices_concat_and_shuffle) {
    ulna_tensor *x = begin_with_conv();
    ulna_tensor *halves[] = {ulna_build_slice(sketch_layer(), x, 1, 2, 4),
                             ulna_build_slice(sketch_layer(), x, 1, 0, 2)};
    x = RESHAPE(ulna_build_concat(sketch_layer(), halves, 2, 1, NULL), 0, 2, 2, 5, 6);
    x = RESHAPE(TRANSPOSE(x, 0, 2, 1, 3, 4), 0, 4, 5, 6);
    assert_becomes("transpose conv slice slice concat channel_shuffle conv transpose",
                   planar_conv(x, 3));
}

TEST(pixels_become_tokens_without_moving) {
    ulna_tensor *x = begin_with_conv();
    assert_becomes("transpose conv reshape", TRANSPOSE(RESHAPE(x, 0, 4, 30), 0, 2, 1));
    assert_becomes("transpose conv transpose reshape", RESHAPE(x, 0, 120));
}

TEST(a_pad_of_the_input_reaches_its_convolution) {
    sketch_begin();
    ulna_tensor *x =
        NODE(pad, NULL, NULL, INPUT(1, 2, 4, 5), RESHAPE(INTS(0, 0, 0, 0, 1, 0, 0, 2), 4, 2));
    assert_becomes("transpose conv transpose", planar_conv(x, 3));
}

TEST(a_global_pool_of_planes_needs_no_transpose) {
    sketch_begin();
    const ulna_pool_attrs global = {.kind = ULNA_POOL_AVERAGE};
    ulna_tensor *x = TRANSPOSE(INPUT(2, 3, 4, 5), 0, 2, 3, 1);
    assert_becomes("reduce", TRANSPOSE(NODE(pool, &global, NULL, x), 0, 3, 1, 2));
}

TEST(a_transpose_does_not_multiply) {
    sketch_begin();
    ulna_tensor *x = TRANSPOSE(INPUT(3, 4), 1, 0);
    assert_becomes("transpose binary", BINARY(ADD, x, INPUT(4, 3)));
    assert_becomes("transpose unary unary", UNARY(SIN, x), UNARY(COS, x));
}

TEST(moving_axes_of_size_one_is_a_reshape) {
    sketch_begin();
    assert_becomes("reshape", TRANSPOSE(INPUT(ULNA_UNKNOWN, 1, 1, 5), 0, 3, 1, 2));
}

TEST(a_matmul_reads_transposed_operands_in_place) {
    sketch_begin();
    assert_becomes("matmul",
                   MATMUL(TRANSPOSE(INPUT(2, 3, 4), 0, 2, 1), TRANSPOSE(INPUT(5, 3), 1, 0)));
    assert_becomes("transpose matmul", MATMUL(TRANSPOSE(INPUT(2, 3, 4), 2, 1, 0), INPUT(2, 5)));
}

TEST(a_dense_layer_needs_no_flattening) {
    sketch_begin();
    ulna_tensor *product = MATMUL(RESHAPE(INPUT(2, 3, 4), -1, 4), RANDOM(4, 5));
    assert_becomes("matmul", RESHAPE(product, 2, 3, 5));
    assert_becomes("reshape matmul", RESHAPE(product, 3, 2, 5));
    assert_becomes("reshape matmul reshape", RESHAPE(product, 3, 5, 2));
}

static int pick(test_random *random, int64_t count) {
    return (int)test_random_int(random, 0, count - 1);
}

static ulna_tensor *random_transpose(test_random *random, ulna_tensor *x) {
    int32_t axes[ULNA_MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const int other = pick(random, axis + 1);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    return ulna_build_transpose(sketch_layer(), x, axes, x->shape.rank);
}

// Joins `axis` with the next, or splits it if it is even, by sizes that are computed in the graph.
static ulna_tensor *random_reshape(test_random *random, ulna_tensor *x, int axis) {
    const int64_t size = x->shape.dims[axis];
    const bool splits = size % 2 == 0 && x->shape.rank < 6 && pick(random, 2);
    ulna_tensor *parts[] = {ulna_build_sizes(sketch_layer(), x, 0, axis),
                            splits ? INTS(2, size / 2) : INTS(-1),
                            ulna_build_sizes(sketch_layer(), x, axis + 2 - splits, ULNA_MAX_RANK)};
    return ulna_build_reshape(sketch_layer(), x,
                              ulna_build_concat(sketch_layer(), parts, 3, 0, NULL));
}

static ulna_tensor *random_step(test_random *random, ulna_tensor *x) {
    const int axis = pick(random, x->shape.rank);
    const int64_t last = ulna_tensor_dim(x, -1);
    const bool keeps = x->shape.rank == 1 || pick(random, 2);
    switch (pick(random, 14)) {
    case 0:
        return BINARY(SUB, x, RANDOM(ulna_max(last, 1)));
    case 1:
        return BINARY(SUB, REDUCE(MAX, x, axis), x);
    case 2:
        return ulna_build_reduce(sketch_layer(), ULNA_REDUCE_MEAN, x, INTS(axis), keeps);
    case 3:
        return NODE(softmax, (&(ulna_softmax_attrs){axis, 1, false}), NULL, x);
    case 4:
        return NODE(concat, &(ulna_axis_attrs){axis}, NULL, x, UNARY(SIN, x));
    case 5:
        return ulna_build_slice(sketch_layer(), x, axis, -2, INT32_MAX);
    case 6:
        return ulna_build_gather(
            sketch_layer(), x, keeps ? INTS(0, -1) : ulna_build_squeeze(sketch_layer(), INTS(0), 0),
            axis);
    case 7:
        return x->shape.rank < 6 ? ulna_build_unsqueeze(sketch_layer(), x, axis) : x;
    case 8:
        return NODE(normalize, (&(ulna_normalize_attrs){ULNA_NORMALIZE_RMS, axis, -1, 0.1F}), NULL,
                    x);
    case 9:
    case 10:
        return random_reshape(random, x, axis);
    default:
        return random_transpose(random, x);
    }
}

TEST(random_chains_of_transposes_keep_their_results) {
    test_random random = {7};
    for (int round = 0; round < 1500; round++) {
        sketch_begin();
        ulna_shape shape = {.rank = 2 + pick(&random, 3)};
        for (int axis = 0; axis < shape.rank; axis++) {
            const int size = pick(&random, 5);
            shape.dims[axis] = size ? size : ULNA_UNKNOWN;
        }
        ulna_tensor *middle = sketch_input(SKETCH_FLOAT, shape);
        ulna_tensor *x = random_transpose(&random, middle);
        for (int step = 0; step < 8; step++) {
            x = random_step(&random, x);
            middle = step == round % 16 ? x : middle;
        }
        sketch_compare(sketch_optimize((ulna_tensor *[]){x, middle, NULL}), 0);
    }
}

TEST(an_empty_tensor_keeps_whatever_shape_it_is_given) {
    sketch_begin();
    ulna_tensor *flat = ulna_build_reshape(sketch_layer(), INPUT(2, 0, 4), INTS(0, 4));
    ulna_tensor *y = ulna_build_reshape(sketch_layer(), MATMUL(flat, RANDOM(4, 5)), INTS(2, 0, 7));
    assert_becomes("reshape matmul reshape", y);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes_cancel_across_a_residual_block),
        cmocka_unit_test(transposes_cancel_across_slices_concat_and_shuffle),
        cmocka_unit_test(pixels_become_tokens_without_moving),
        cmocka_unit_test(a_pad_of_the_input_reaches_its_convolution),
        cmocka_unit_test(a_global_pool_of_planes_needs_no_transpose),
        cmocka_unit_test(a_transpose_does_not_multiply),
        cmocka_unit_test(moving_axes_of_size_one_is_a_reshape),
        cmocka_unit_test(a_matmul_reads_transposed_operands_in_place),
        cmocka_unit_test(a_dense_layer_needs_no_flattening),
        cmocka_unit_test(random_chains_of_transposes_keep_their_results),
        cmocka_unit_test(an_empty_tensor_keeps_whatever_shape_it_is_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
