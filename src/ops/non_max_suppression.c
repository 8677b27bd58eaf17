// Non-max suppression as an operator of its own.
#include "ops/detection.h"

#include <math.h>

#include "base/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/rules.h"
#include "ops/suppression.h"
#include "ops/view.h"

enum {
    MOST = ULNA_SCORES + 1,
    OVERLAP_THRESHOLD,
    SCORE_THRESHOLD,
    SIGMA,
    SUPPRESSION_INPUTS
};

static ulna_status check_suppression(ulna_node *node, ulna_error *error) {
    ULNA_TRY(ulna_require_numbers(node, error));
    ULNA_TRY(ulna_require_kind(node->inputs[MOST], ULNA_INTEGERS, "the most to keep", error));
    node->outputs[0]->type = *ULNA_TYPE(ULNA_INT32);
    node->outputs[1]->type = *ULNA_TYPE(ULNA_FLOAT32);
    return ULNA_OK;
}

static ulna_status infer_suppression(ulna_node *node, ulna_error *error) {
    const ulna_tensor *boxes = node->inputs[ULNA_BOXES];
    const ulna_tensor *most = node->inputs[MOST];
    ULNA_TRY(
        ulna_require_box_shape("boxes", boxes, &ULNA_SHAPE(ULNA_UNKNOWN, ULNA_UNKNOWN, 4), error));
    ULNA_TRY(ulna_require_box_shape(
        "scores", node->inputs[ULNA_SCORES],
        &ULNA_SHAPE(boxes->shape.dims[0], ULNA_UNKNOWN, boxes->shape.dims[1]), error));
    for (int i = MOST; i < SUPPRESSION_INPUTS; i++) {
        ULNA_TRY(ulna_require_count(node->inputs[i], 1, "each limit", error));
    }
    ulna_shape shape = node->inputs[ULNA_SCORES]->shape;
    shape.dims[2] = most->data && shape.dims[2] != ULNA_UNKNOWN
                        ? ulna_clip(ulna_get_integer(most, 0), 0, shape.dims[2])
                        : ULNA_UNKNOWN;
    node->outputs[0]->shape = node->outputs[1]->shape = shape;
    return ULNA_OK;
}

typedef struct batch_entry {
    const ulna_node *node;
    int64_t index;
} batch_entry;

static ulna_box read_box(const void *source, int32_t position) {
    const batch_entry *entry = source;
    const ulna_tensor *boxes = entry->node->inputs[ULNA_BOXES];
    const bool centered = ((const ulna_suppression_attrs *)entry->node->attrs)->centered;
    const int64_t start = 4 * (entry->index * boxes->shape.dims[1] + position);
    ulna_box result;
    for (int axis = 0; axis < 2; axis++) {
        const float first = ulna_get_float(boxes, start + axis);
        const float second = ulna_get_float(boxes, start + 2 + axis);
        result.low[axis] = centered ? first - second / 2 : fminf(first, second);
        result.high[axis] = centered ? first + second / 2 : fmaxf(first, second);
    }
    return result;
}

static float number_or(const ulna_tensor *number, float fallback) {
    return number ? ulna_get_float(number, 0) : fallback;
}

static ulna_status run_suppression(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    const ulna_suppression_attrs *attrs = node->attrs;
    const ulna_tensor *scores = node->inputs[ULNA_SCORES];
    const int64_t classes = scores->shape.dims[1];
    const int64_t count = scores->shape.dims[2];
    batch_entry entry = {.node = node};
    ulna_suppression rules = {.node = node,
                              .find_box = read_box,
                              .source = &entry,
                              .most = node->outputs[0]->shape.dims[2],
                              .overlap_threshold = number_or(node->inputs[OVERLAP_THRESHOLD], 0),
                              .suppress_at_threshold = attrs->suppress_at_threshold,
                              .score_threshold =
                                  number_or(node->inputs[SCORE_THRESHOLD], -INFINITY),
                              .sigma = number_or(node->inputs[SIGMA], 0)};
    ulna_ranking waiting;
    ulna_candidate *kept;
    ULNA_TRY_NEW(rules.kept_boxes, scratch, (size_t)rules.most, error);
    ULNA_TRY_NEW(waiting.items, scratch, (size_t)count, error);
    ULNA_TRY_NEW(kept, scratch, (size_t)rules.most, error);

    for (int64_t row = 0; row < scores->shape.dims[0] * classes && !ulna_node_is_interrupted(node);
         row++) {
        entry.index = row / classes;
        waiting.count = 0;
        for (int32_t i = 0; i < count; i++) {
            const float score = ulna_get_float(scores, row * count + i);
            if (score > rules.score_threshold) {
                ulna_ranking_push(&waiting, (ulna_candidate){.score = score, .position = i});
            }
        }
        const int64_t kept_count = ulna_suppress(&rules, &waiting, kept);
        for (int64_t i = 0; i < rules.most; i++) {
            const ulna_candidate result =
                i < kept_count ? kept[i] : (ulna_candidate){.position = -1};
            ulna_set_integer(node->outputs[0], row * rules.most + i, result.position);
            ulna_set_real(node->outputs[1], row * rules.most + i, result.score);
        }
    }
    return ULNA_OK;
}

static const ulna_field SUPPRESSION_FIELDS[] = {
    ULNA_BOOL_FIELD(ulna_suppression_attrs, centered),
    ULNA_BOOL_FIELD(ulna_suppression_attrs, suppress_at_threshold),
    {0},
};

const ulna_op ulna_op_non_max_suppression = {
    .name = "non_max_suppression",
    .min_inputs = 3,
    .max_inputs = SUPPRESSION_INPUTS,
    .outputs = 2,
    .shape_inputs = ULNA_INPUT(MOST),
    .attrs_bytes = sizeof(ulna_suppression_attrs),
    .fields = SUPPRESSION_FIELDS,
    .check = check_suppression,
    .infer = infer_suppression,
    .run = run_suppression,
    .operations = ulna_suppression_operations,
};

ulna_tensor *ulna_build_kept_boxes(ulna_builder *builder, ulna_tensor *positions) {
    ulna_tensor *zero = ulna_build_scalar(builder, ULNA_TYPE(ULNA_INT32), 0);
    ulna_tensor *is_kept = ulna_build_binary(builder, ULNA_BINARY_GREATER_EQUAL, positions, zero);
    ulna_tensor *places = ULNA_BUILD(builder, &ulna_op_nonzero, NULL, NULL, is_kept);
    ulna_tensor *boxes = ULNA_BUILD(builder, &ulna_op_gather_nd, NULL, NULL, positions, places);
    ulna_tensor *columns[2];
    columns[0] = ulna_build_slice(builder, places, 1, 0, 2);
    columns[1] = ulna_build_unsqueeze(builder, boxes, 1);
    return ulna_build_concat(builder, columns, 2, 1, NULL);
}
