// Random operators that move or pick elements.
#include "harness/trial.h"

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/view.h"

static ulna_tensor *moved_input(trial *t, ulna_shape shape) {
    const ulna_type type = trial_type(t, ULNA_MOVABLE);
    t->tolerance = 0;
    return trial_input(t, &type, shape);
}

static int any_axis(trial *t, const ulna_shape *shape) {
    return (int)trial_int(t, 0, shape->rank - 1);
}

static void transpose(trial *t) {
    const ulna_shape shape = trial_shape(t, 0, ULNA_MAX_RANK);
    ulna_transpose_attrs attrs = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t other = trial_int(t, 0, axis);
        attrs.axes[axis] = attrs.axes[other];
        attrs.axes[other] = axis;
    }
    TRIAL_FINISH(t, &ulna_op_transpose, &attrs, NULL,
                 moved_input(t, trial_vary_shape(t, shape, 0)));
}

static void slice(trial *t) {
    const ulna_shape shape = trial_shape(t, 1, 7);
    const int count = (int)trial_int(t, 1, shape.rank);
    const uint32_t all = (1U << count) - 1;
    const ulna_slice_attrs attrs = {
        .begin_mask = (uint32_t)trial_int(t, 0, all),
        .end_mask = (uint32_t)trial_int(t, 0, all),
        .new_axis_mask = trial_one_in(t, 5) ? 1U << (count - 1) : 0,
        .shrink_mask = trial_one_in(t, 4) ? (uint32_t)trial_int(t, 0, all) : 0,
    };
    int64_t lists[3][ULNA_MAX_RANK];
    for (int i = 0; i < count; i++) {
        const int64_t size = shape.dims[i];
        lists[2][i] = TRIAL_PICK(t, 1, 1, 1, 2, 3, -1, -2);
        lists[0][i] = lists[2][i] > 0 ? trial_int(t, 0, size / 3) : -1 - trial_int(t, 0, size / 3);
        lists[1][i] = lists[2][i] > 0 ? trial_int(t, size / 2, size + 2)
                                      : trial_int(t, -size - 2, -size / 2 - 1);
    }
    ulna_builder *builder = &t->builder;
    TRIAL_FINISH(t, &ulna_op_slice, &attrs, NULL, moved_input(t, trial_vary_shape(t, shape, 0)),
                 ulna_build_ints(builder, lists[0], count),
                 ulna_build_ints(builder, lists[1], count),
                 ulna_build_ints(builder, lists[2], count));
}

static void pad(trial *t) {
    const ulna_shape shape = trial_shape(t, 1, 5);
    const ulna_pad_attrs attrs = {trial_one_in(t, 3) ? ULNA_PAD_CONSTANT
                                                     : trial_int(t, 0, ULNA_PAD_WRAP)};
    int64_t amounts[2 * ULNA_MAX_RANK];
    for (int i = 0; i < 2 * shape.rank; i++) {
        amounts[i] = trial_one_in(t, 2) ? 0 : trial_int(t, shape.dims[i / 2] > 2 ? -1 : 0, 3);
    }
    ulna_tensor *x = moved_input(t, trial_vary_shape(t, shape, 0));
    TRIAL_FINISH(
        t, &ulna_op_pad, &attrs, NULL, x, ulna_build_ints(&t->builder, amounts, 2 * shape.rank),
        trial_one_in(t, 2) ? NULL : trial_operand(t, &x->type, (ulna_shape){0}, (trial_range){0}));
}

static void concat(trial *t) {
    ulna_shape shape = trial_shape(t, 1, ULNA_MAX_RANK);
    const int axis = any_axis(t, &shape);
    const int64_t most = shape.dims[axis];
    shape = trial_vary_shape(t, shape, 0);
    ulna_tensor *parts[5] = {moved_input(t, shape)};
    const int count = (int)trial_int(t, 1, 5);
    for (int i = 1; i < count; i++) {
        shape.dims[axis] = trial_int(t, 0, most + 1);
        parts[i] = trial_one_in(t, 8) ? parts[0]
                                      : trial_operand(t, &parts[0]->type, shape, (trial_range){0});
    }
    trial_output(t, ulna_build_concat(&t->builder, parts, count,
                                      trial_signed_axis(t, axis, shape.rank), NULL));
}

static void split(trial *t) {
    const ulna_shape shape = trial_shape(t, 1, ULNA_MAX_RANK);
    const ulna_axis_attrs attrs = {any_axis(t, &shape)};
    const int64_t third = shape.dims[attrs.axis] / 3;
    ulna_tensor *inputs[] = {moved_input(t, trial_vary_shape(t, shape, 0)),
                             trial_one_in(t, 2) ? NULL
                                                : TRIAL_INTS(t, trial_int(t, 0, third), -1, third)};
    trial_finish(t, &(ulna_node_spec){&ulna_op_split, &attrs, inputs, 2,
                                      inputs[1] ? 3 : (int)trial_int(t, 1, 4), NULL});
}

static void tile(trial *t) {
    const ulna_shape shape = trial_shape(t, 0, 5);
    TRIAL_FINISH(
        t, &ulna_op_tile, NULL, NULL, moved_input(t, trial_vary_shape(t, shape, 0)),
        trial_operand(t, ULNA_TYPE(ULNA_INT32), ULNA_SHAPE(shape.rank), (trial_range){1, 2}));
}

static void broadcast(trial *t) {
    const ulna_shape shape = trial_vary_shape(t, trial_shape(t, 0, ULNA_MAX_RANK), 0);
    ulna_tensor *sizes = ulna_build_shape(&t->builder, moved_input(t, shape));
    TRIAL_FINISH(t, &ulna_op_broadcast, NULL, NULL, moved_input(t, trial_broadcastable(t, &shape)),
                 sizes);
}

static void reverse(trial *t) {
    const ulna_shape shape = trial_shape(t, 1, ULNA_MAX_RANK);
    TRIAL_FINISH(t, &ulna_op_reverse, NULL, NULL, moved_input(t, trial_vary_shape(t, shape, 0)),
                 TRIAL_INTS(t, any_axis(t, &shape), any_axis(t, &shape) - shape.rank));
}

static void channel_shuffle(trial *t) {
    ulna_shape shape = trial_shape(t, 1, ULNA_MAX_RANK);
    const int axis = trial_one_in(t, 2) ? shape.rank - 1 : any_axis(t, &shape);
    const ulna_shuffle_attrs attrs = {trial_signed_axis(t, axis, shape.rank),
                                      (int32_t)trial_int(t, 1, 4)};
    shape.dims[axis] *= attrs.groups;
    TRIAL_FINISH(t, &ulna_op_channel_shuffle, &attrs, NULL,
                 moved_input(t, trial_vary_shape(t, shape, 1U << axis)));
}

static void depth_moves(trial *t) {
    const ulna_depth_attrs attrs = {(int32_t)trial_int(t, 1, 3), trial_one_in(t, 2)};
    ulna_shape shape = trial_shape(t, 4, 4);
    shape.dims[3] *= attrs.block * attrs.block;
    ulna_tensor *wide = TRIAL_NODE(t, &ulna_op_depth_to_space, &attrs, NULL,
                                   moved_input(t, trial_vary_shape(t, shape, 1U << 3)));
    trial_output(t, wide);
    const ulna_depth_attrs back = {attrs.block, trial_one_in(t, 2)};
    TRIAL_FINISH(t, &ulna_op_space_to_depth, &back, NULL, wide);
}

static void batch_moves(trial *t) {
    const ulna_shape shape = trial_shape(t, 3, 5);
    const int spatial = (int)trial_int(t, 1, shape.rank - 2);
    int64_t blocks[3];
    int64_t pads[6];
    int64_t crops[6];
    for (int i = 0; i < spatial; i++) {
        blocks[i] = trial_int(t, 1, 3);
        pads[2 * i] = crops[2 * i + 1] = trial_int(t, 0, 2);
        const int64_t size = pads[2 * i] + shape.dims[i + 1];
        pads[2 * i + 1] = crops[2 * i] = ulna_round_up(size, blocks[i]) - size;
    }
    ulna_tensor *block_sizes = ulna_build_ints(&t->builder, blocks, spatial);
    ulna_tensor *batched =
        TRIAL_NODE(t, &ulna_op_space_to_batch, NULL, NULL,
                   moved_input(t, trial_vary_shape(t, shape, ((1U << spatial) - 1) << 1)),
                   block_sizes, ulna_build_ints(&t->builder, pads, 2 * spatial));
    trial_output(t, batched);
    TRIAL_FINISH(t, &ulna_op_batch_to_space, NULL, NULL, batched, block_sizes,
                 ulna_build_ints(&t->builder, crops, 2 * spatial));
}

// Flattens as exporters do, with sizes that come from the input's shape.
static void views(trial *t) {
    ulna_builder *builder = &t->builder;
    ulna_tensor *x = moved_input(t, trial_vary_shape(t, trial_shape(t, 1, 7), 0));
    ulna_tensor *sizes[] = {ulna_build_sizes(builder, x, 0, trial_int(t, 0, x->shape.rank)),
                            TRIAL_INTS(t, -1)};
    ulna_tensor *flat =
        ulna_build_reshape(builder, x, ulna_build_concat(builder, sizes, 2, 0, NULL));
    trial_output(t, flat);
    trial_output(t, ulna_build_squeeze(builder, ulna_build_unsqueeze(builder, x, -1), -1));
    trial_output(t, ulna_build_bitcast(builder, x, ULNA_TYPE(ULNA_UINT8)));
    trial_output(t, ulna_build_shape(builder, flat));
}

static ulna_tensor *indexes_below(trial *t, ulna_shape shape, int64_t size) {
    return trial_operand(t, ULNA_TYPE(TRIAL_PICK(t, ULNA_INT32, ULNA_INT64)), shape,
                         (trial_range){(double)-size, (double)size - 1});
}

static void gather(trial *t) {
    const ulna_shape shape = trial_shape(t, 1, 5);
    const int axis = any_axis(t, &shape);
    const ulna_gather_attrs attrs = {trial_signed_axis(t, axis, shape.rank),
                                     trial_one_in(t, 4) ? (int32_t)trial_int(t, 0, axis) : 0};
    const ulna_shape varied = trial_vary_shape(t, shape, 0);
    ulna_shape indexes = varied;
    indexes.rank = attrs.batch_dims;
    for (int64_t extra = trial_int(t, 0, 2); extra > 0; extra--) {
        indexes.dims[indexes.rank++] = trial_int(t, 1, 4);
    }
    TRIAL_FINISH(t, &ulna_op_gather, &attrs, NULL, moved_input(t, varied),
                 indexes_below(t, indexes, shape.dims[axis]));
}

// Gathers, and scatters new values to the same places.
static void gather_and_scatter(trial *t, bool by_elements) {
    const ulna_shape shape = trial_shape(t, 1, 5);
    const ulna_scatter_attrs attrs = {trial_int(t, 0, ULNA_SCATTER_MAX), any_axis(t, &shape)};
    const ulna_type type =
        trial_type(t, attrs.kind == ULNA_SCATTER_UPDATE ? ULNA_MOVABLE : ULNA_NUMBERS);
    ulna_shape listed = by_elements ? shape : ULNA_SHAPE(trial_int(t, 1, 3), attrs.axis + 1);
    int64_t size = shape.dims[attrs.axis];
    for (int axis = 0; axis < shape.rank; axis++) {
        if (by_elements) {
            listed.dims[axis] = trial_int(t, 1, axis == attrs.axis ? 3 : shape.dims[axis]);
        } else if (axis < attrs.axis) {
            size = ulna_min(size, shape.dims[axis]);
        }
    }
    ulna_tensor *x = trial_input(t, &type, trial_vary_shape(t, shape, by_elements ? 0 : ~1U));
    ulna_tensor *indexes = indexes_below(t, listed, size);
    ulna_tensor *picked = TRIAL_NODE(t, by_elements ? &ulna_op_gather_elements : &ulna_op_gather_nd,
                                     &(ulna_gather_attrs){.axis = attrs.axis}, NULL, x, indexes);
    trial_output(t, picked);
    TRIAL_FINISH(t, by_elements ? &ulna_op_scatter_elements : &ulna_op_scatter_nd, &attrs, NULL, x,
                 indexes, trial_input(t, &type, picked->shape));
}

static void by_coordinates(trial *t) {
    gather_and_scatter(t, false);
}

static void by_elements(trial *t) {
    gather_and_scatter(t, true);
}

static void update_slice(trial *t) {
    const ulna_shape shape = trial_shape(t, 1, 5);
    ulna_shape part = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        part.dims[axis] = trial_int(t, 1, shape.dims[axis]);
    }
    ulna_tensor *x = moved_input(t, trial_vary_shape(t, shape, 0));
    TRIAL_FINISH(t, &ulna_op_update_slice, NULL, NULL, x, trial_input(t, &x->type, part),
                 indexes_below(t, ULNA_SHAPE(shape.rank), 6));
}

static void reverse_sequence(trial *t) {
    const ulna_shape shape = trial_shape(t, 2, 5);
    const int batch = any_axis(t, &shape);
    const ulna_reverse_sequence_attrs attrs = {batch, (batch + 1) % shape.rank};
    const ulna_shape varied = trial_vary_shape(t, shape, 0);
    TRIAL_FINISH(t, &ulna_op_reverse_sequence, &attrs, NULL, moved_input(t, varied),
                 trial_operand(t, ULNA_TYPE(ULNA_INT32), ULNA_SHAPE(varied.dims[batch]),
                               (trial_range){0, (double)shape.dims[attrs.time_axis]}));
}

// Both give shapes that depend on data.
static void nonzero(trial *t) {
    ulna_tensor *x = moved_input(t, trial_vary_shape(t, trial_shape(t, 1, 4), 0));
    TRIAL_FINISH(t, &ulna_op_gather_nd, NULL, NULL, x,
                 TRIAL_NODE(t, &ulna_op_nonzero, NULL, NULL, x));
}

static void range(trial *t) {
    const ulna_type type = {TRIAL_PICK(t, ULNA_FLOAT32, ULNA_INT32, ULNA_INT64), NULL};
    const ulna_shape scalar = {0};
    const trial_range steps = trial_one_in(t, 4) ? (trial_range){-3, -1} : (trial_range){1, 3};
    TRIAL_FINISH(t, &ulna_op_range, NULL, NULL,
                 trial_operand(t, &type, scalar, (trial_range){-9, 9}),
                 trial_input_in(t, &type, scalar, (trial_range){-50, 200}),
                 trial_operand(t, &type, scalar, steps));
}

const trial_recipe movement_recipes[] = {
    {"transpose", transpose, 3},
    {"slice", slice, 2},
    {"pad", pad, 2},
    {"concat", concat, 2},
    {"split", split, 1},
    {"tile", tile, 1},
    {"broadcast", broadcast, 1},
    {"reverse", reverse, 1},
    {"channel_shuffle", channel_shuffle, 2},
    {"depth_moves", depth_moves, 1},
    {"batch_moves", batch_moves, 1},
    {"views", views, 1},
    {"gather", gather, 2},
    {"by_coordinates", by_coordinates, 1},
    {"by_elements", by_elements, 1},
    {"update_slice", update_slice, 1},
    {"reverse_sequence", reverse_sequence, 1},
    {"nonzero", nonzero, 1},
    {"range", range, 1},
    {0},
};
