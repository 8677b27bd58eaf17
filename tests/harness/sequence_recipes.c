// Random control flow, state, recurrent cells, signals, detections and the rarer operators.
#include "harness/trial.h"

#include "ops/control.h"
#include "ops/detection.h"
#include "ops/determinant.h"
#include "ops/movement.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/sample.h"
#include "ops/signal.h"

static ulna_tensor *floats(trial *t, ulna_shape shape, double low, double high) {
    return trial_input_in(t, ULNA_TYPE(ULNA_FLOAT32), shape, (trial_range){low, high});
}

// A new graph with an input of the type and rank of each of `likes`.
static ulna_builder start_body(trial *t, ulna_tensor *const *likes, int count) {
    ulna_graph *graph;
    assert_ok(ulna_model_add_graph(t->builder.graph->model, &graph, &error));
    ulna_builder body = ulna_build_into(graph, &t->error);
    for (int i = 0; i < count; i++) {
        const ulna_shape shape = ulna_shape_unknown(likes[i]->shape.rank);
        trial_check(t, ulna_build_input(&body, &likes[i]->type, &shape));
    }
    return body;
}

static int32_t end_body(trial *t, ulna_builder *body, ulna_tensor *const *outputs, int count) {
    ulna_build_outputs(body, outputs, count);
    trial_check(t, body->status == ULNA_OK ? body : NULL);
    return body->graph->index;
}

static void branch(trial *t) {
    ulna_tensor *inputs[] = {trial_input(t, ULNA_TYPE(ULNA_BOOL), (ulna_shape){0}),
                             floats(t, trial_vary_shape(t, trial_shape(t, 1, 4), 0), -2, 2)};
    ulna_builder first = start_body(t, inputs + 1, 1);
    ulna_builder second = start_body(t, inputs + 1, 1);
    ulna_tensor *squashed = ulna_build_unary(&first, ULNA_UNARY_TANH, first.graph->inputs[0]);
    ulna_tensor *shortened = ulna_build_slice(&second, second.graph->inputs[0], -1, 1, INT64_MAX);
    const ulna_if_attrs attrs = {end_body(t, &first, &squashed, 1),
                                 end_body(t, &second, &shortened, 1)};
    trial_finish(t, &(ulna_node_spec){&ulna_op_if, &attrs, inputs, 2, 1, NULL});
}

// Counts down, and on each turn either changes a tensor or makes it longer.
static void loop(trial *t) {
    const ulna_type *counter = ULNA_TYPE(ULNA_INT32);
    ulna_tensor *x = floats(t, trial_vary_shape(t, trial_shape(t, 1, 3), 0), -2, 2);
    ulna_tensor *inputs[] = {trial_input_in(t, counter, (ulna_shape){0}, (trial_range){0, 4}), x,
                             x};
    ulna_builder test = start_body(t, inputs, 3);
    ulna_tensor *goes_on = ulna_build_binary(&test, ULNA_BINARY_GREATER, test.graph->inputs[0],
                                             ulna_build_scalar(&test, counter, 0));
    ulna_builder body = start_body(t, inputs, 3);
    ulna_tensor **carried = body.graph->inputs;
    ulna_tensor *parts[] = {ulna_build_unary(&body, ULNA_UNARY_TANH, carried[1]), carried[2]};
    ulna_tensor *next[] = {
        ulna_build_binary(&body, ULNA_BINARY_SUB, carried[0], ulna_build_scalar(&body, counter, 1)),
        trial_one_in(t, 2) ? ulna_build_concat(&body, parts, 2, 0, NULL)
                           : ulna_build_binary(&body, ULNA_BINARY_ADD, parts[0], parts[1]),
    };
    const ulna_while_attrs attrs = {end_body(t, &test, &goes_on, 1), end_body(t, &body, next, 2)};
    trial_finish(t, &(ulna_node_spec){&ulna_op_while, &attrs, inputs, 3, 2, NULL});
}

static void state(trial *t) {
    const ulna_type type = trial_type(t, ULNA_QUANTIZED | ULNA_INTEGERS);
    ulna_tensor *x = trial_input(t, &type, trial_shape(t, 0, 4));
    ulna_variable_attrs attrs;
    assert_ok(ulna_model_add_variable(t->builder.graph->model, &type, &x->shape, NULL,
                                      &attrs.variable, &error));
    ulna_tensor *old = ulna_build_value(
        &t->builder, &(ulna_node_spec){.op = &ulna_op_read_variable, .attrs = &attrs});
    ulna_tensor *sum = ulna_build_binary(&t->builder, ULNA_BINARY_ADD, old, x);
    trial_finish(t, &(ulna_node_spec){&ulna_op_write_variable, &attrs, &sum, 1, 0, NULL});
    trial_output(t, trial_one_in(t, 2) ? old : sum);
}

static ulna_tensor *perhaps_vector(trial *t, int64_t size) {
    return trial_one_in(t, 2)
               ? NULL
               : trial_constant(t, ULNA_TYPE(ULNA_FLOAT32), ULNA_SHAPE(size), (trial_range){-1, 1});
}

static ulna_tensor *cell_matrix(trial *t, bool is_quantized, int64_t rows, int64_t depth) {
    const float largest = 1 / sqrtf((float)depth);
    const ulna_type type = is_quantized
                               ? ulna_build_quantized_type(&t->builder, ULNA_INT8, largest / 128, 0)
                               : (ulna_type){ULNA_FLOAT32, NULL};
    return trial_constant(t, &type, ULNA_SHAPE(rows, depth), (trial_range){-largest, largest});
}

static void recurrent(trial *t) {
    ulna_recurrent_attrs attrs =
        ulna_recurrent_defaults(ulna_min(trial_int(t, 0, 4), ULNA_CELL_LSTM));
    const bool is_lstm = attrs.cell == ULNA_CELL_LSTM;
    const bool is_quantized = is_lstm && trial_one_in(t, 3);
    const bool has_int8_weights = is_quantized || trial_one_in(t, 5);
    const bool projects = is_lstm && trial_one_in(t, 3);
    attrs.batch_first = trial_one_in(t, 2);
    attrs.reverse = trial_one_in(t, 3);
    attrs.linear_before_reset = attrs.cell == ULNA_CELL_GRU && trial_one_in(t, 2);
    attrs.coupling = is_lstm && trial_one_in(t, 3) ? trial_int(t, 1, 2) : ULNA_COUPLING_NONE;
    attrs.cell_clip = is_lstm && trial_one_in(t, 3) ? 0.8F : 0;
    attrs.unprojected_scale = 1.0F / 128;

    const int64_t steps = trial_vary(t, trial_int(t, 2, 5));
    const int64_t batch = trial_vary(t, trial_int(t, 1, 3));
    const int64_t depth = trial_int(t, 1, 24);
    // Threads share a wide cell's matrices.
    const bool is_wide = trial_one_in(t, 8);
    const int64_t units = is_wide ? trial_int(t, 200, 420) : trial_int(t, 6, 24);
    const int64_t width = projects ? trial_int(t, 1, is_wide ? 300 : 20) : units;
    const int64_t rows = units * (is_lstm ? 4 : attrs.cell == ULNA_CELL_GRU ? 3 : 1);
    const ulna_type type =
        is_quantized ? trial_quantized_type(t, ULNA_INT8) : (ulna_type){ULNA_FLOAT32, NULL};
    const ulna_type cell_type = is_quantized ? trial_quantized_type(t, ULNA_INT16) : type;
    ulna_tensor *inputs[ULNA_RECURRENT_INPUTS] = {
        trial_input(t, &type,
                    attrs.batch_first ? ULNA_SHAPE(batch, steps, depth)
                                      : ULNA_SHAPE(steps, batch, depth)),
        cell_matrix(t, has_int8_weights, rows, depth),
        cell_matrix(t, has_int8_weights, rows, width),
        perhaps_vector(t, rows),
        perhaps_vector(t, rows),
        is_quantized || trial_one_in(t, 2) ? trial_input(t, &type, ULNA_SHAPE(batch, width)) : NULL,
        trial_one_in(t, 4)
            ? trial_input_in(t, ULNA_TYPE(ULNA_INT32), ULNA_SHAPE(batch), (trial_range){1, 2})
            : NULL,
    };
    if (is_lstm) {
        inputs[ULNA_RECURRENT_CELL] = trial_input(t, &cell_type, ULNA_SHAPE(batch, units));
        inputs[ULNA_RECURRENT_PEEPHOLES] = perhaps_vector(t, 3 * units);
        inputs[ULNA_RECURRENT_NORM_SCALES] = perhaps_vector(t, rows);
        inputs[ULNA_RECURRENT_PROJECTION] =
            projects ? cell_matrix(t, has_int8_weights, width, units) : NULL;
        inputs[ULNA_RECURRENT_PROJECTION_BIAS] = projects ? perhaps_vector(t, width) : NULL;
    }
    trial_finish(
        t, &(ulna_node_spec){&ulna_op_recurrent, &attrs, inputs, ULNA_RECURRENT_INPUTS, 3, NULL});
}

static void fourier(trial *t) {
    const ulna_fourier_attrs attrs = {trial_one_in(t, 4) ? 0 : -2, trial_one_in(t, 3),
                                      trial_one_in(t, 2)};
    const int64_t parts = attrs.inverse ? 2 : attrs.one_sided ? 1 : trial_int(t, 1, 2);
    TRIAL_FINISH(t, &ulna_op_fourier, &attrs, NULL,
                 floats(t,
                        ULNA_SHAPE(trial_vary(t, TRIAL_PICK(t, 2, 3, 21)),
                                   trial_vary(t, TRIAL_PICK(t, 2, 7, 12, 37, 64, 100, 186)), parts),
                        -1, 1),
                 trial_one_in(t, 2) ? NULL : TRIAL_INTS(t, trial_int(t, 2, 70)));
}

static void suppression(trial *t) {
    const ulna_suppression_attrs attrs = {trial_one_in(t, 2), trial_one_in(t, 2)};
    const int64_t boxes = trial_vary(t, trial_int(t, 1, 90));
    ulna_tensor *inputs[] = {
        floats(t, ULNA_SHAPE(2, boxes, 4), 0, 1), floats(t, ULNA_SHAPE(2, 3, boxes), 0, 1),
        TRIAL_INTS(t, trial_int(t, 1, 40)), floats(t, (ulna_shape){0}, 0.1, 0.6),
        floats(t, (ulna_shape){0}, 0, 0.5)};
    trial_finish(t, &(ulna_node_spec){&ulna_op_non_max_suppression, &attrs, inputs, 5, 2, NULL});
}

static void detection(trial *t) {
    const ulna_detection_attrs attrs = {
        .classes = 3,
        .max_detections = (int32_t)trial_int(t, 1, 8),
        .per_class = trial_one_in(t, 2),
        .detections_per_class = 4,
        .classes_per_detection = (int32_t)trial_int(t, 1, 2),
        .score_threshold = 0.3F,
        .overlap_threshold = 0.4F,
        .scales = {10, 10, 5, 5},
    };
    const int64_t boxes = trial_int(t, 1, 40);
    ulna_tensor *inputs[] = {
        floats(t, ULNA_SHAPE(1, boxes, 4), -2, 2), floats(t, ULNA_SHAPE(1, boxes, 4), 0, 1),
        trial_constant(t, ULNA_TYPE(ULNA_FLOAT32), ULNA_SHAPE(boxes, 4), (trial_range){0.2, 0.8})};
    trial_finish(t, &(ulna_node_spec){&ulna_op_detection, &attrs, inputs, 3, 4, NULL});
}

static void determinant(trial *t) {
    const int64_t size = trial_vary(t, trial_int(t, 1, 12));
    TRIAL_FINISH(t, &ulna_op_determinant, NULL, NULL,
                 floats(t, ULNA_SHAPE(trial_int(t, 1, 4), size, size), -1, 1));
}

// A heavy diagonal keeps the matrices far from singular.
static void inverse(trial *t) {
    static const float diagonal[3][3] = {{4, 0, 0}, {0, 4, 0}, {0, 0, 4}};
    ulna_tensor *x = ulna_build_binary(
        &t->builder, ULNA_BINARY_ADD, floats(t, ULNA_SHAPE(trial_int(t, 1, 4), 3, 3), -1, 1),
        ulna_build_constant(&t->builder, ULNA_TYPE(ULNA_FLOAT32), &ULNA_SHAPE(3, 3), diagonal));
    TRIAL_FINISH(t, &ulna_op_inverse, NULL, NULL, x);
}

static void random_numbers(trial *t) {
    const ulna_random_attrs attrs = {trial_one_in(t, 2), (uint32_t)trial_int(t, 0, 999)};
    TRIAL_FINISH(t, &ulna_op_random, &attrs, NULL, TRIAL_INTS(t, 3, trial_int(t, 1, 40)),
                 trial_input_in(t, ULNA_TYPE(ULNA_INT64), (ulna_shape){0}, (trial_range){0, 99}));
}

static ulna_tensor *small_picture(trial *t) {
    return floats(t, ULNA_SHAPE(2, trial_vary(t, 6), trial_vary(t, 7), trial_int(t, 1, 20)), -1, 1);
}

static void sample(trial *t) {
    const ulna_sample_attrs attrs = {trial_int(t, 0, ULNA_RESIZE_CUBIC),
                                     trial_int(t, 0, ULNA_PAD_EDGE)};
    if (trial_one_in(t, 2)) {
        TRIAL_FINISH(t, &ulna_op_sample, &attrs, NULL, small_picture(t),
                     floats(t, ULNA_SHAPE(2, 3, 5, 2), -3, 9));
        return;
    }
    ulna_tensor *points =
        floats(t, ULNA_SHAPE(2, trial_int(t, 1, 9), trial_int(t, 1, 11), 2), -3, 33);
    ulna_tensor *x = floats(t, ULNA_SHAPE(2, trial_int(t, 1, 6), trial_vary(t, 27), 30), -1, 1);
    x = ulna_build_transpose(&t->builder, x, (int32_t[]){0, 2, 3, 1}, 4);
    x = TRIAL_NODE(t, &ulna_op_sample, &attrs, NULL, x, points);
    trial_output(t, ulna_build_transpose(&t->builder, x, (int32_t[]){0, 3, 1, 2}, 4));
}

static void region_align(trial *t) {
    const ulna_region_attrs attrs = {2,
                                     (int32_t)TRIAL_PICK(t, 1, 3, 3, 35),
                                     (int32_t)TRIAL_PICK(t, 0, 0, 1, 2, 9),
                                     0.5F,
                                     trial_one_in(t, 2),
                                     trial_one_in(t, 3)};
    TRIAL_FINISH(t, &ulna_op_region_align, &attrs, NULL, small_picture(t),
                 floats(t, ULNA_SHAPE(3, 4), 0, 14),
                 trial_input_in(t, ULNA_TYPE(ULNA_INT64), ULNA_SHAPE(3), (trial_range){0, 1}));
}

const trial_recipe sequence_recipes[] = {
    {"branch", branch, 1},
    {"loop", loop, 1},
    {"state", state, 1},
    {"recurrent", recurrent, 2},
    {"fourier", fourier, 1},
    {"suppression", suppression, 1},
    {"detection", detection, 1},
    {"determinant", determinant, 1},
    {"inverse", inverse, 1},
    {"random", random_numbers, 1},
    {"sample", sample, 1},
    {"region_align", region_align, 1},
    {0},
};
