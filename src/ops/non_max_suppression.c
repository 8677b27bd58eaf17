// Non-max suppression as an operator of its own.
#include "ops/detection.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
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

// A part is one class of one entry of the batch.
static void suppress_class(const ulna_node *node, int64_t part, ulna_overlap_test *overlaps_any,
                           ulna_candidate *scratch) {
    const ulna_suppression_attrs *attrs = node->attrs;
    const ulna_tensor *scores = node->inputs[ULNA_SCORES];
    const int32_t count = (int32_t)scores->shape.dims[2];
    const int64_t most = node->outputs[0]->shape.dims[2];
    const batch_entry entry = {node, part / scores->shape.dims[1]};
    const ulna_suppression rules = {
        .node = node,
        .find_box = read_box,
        .source = &entry,
        .overlaps_any = overlaps_any,
        .kept_boxes = scratch,
        .most = most,
        .limit = {number_or(node->inputs[OVERLAP_THRESHOLD], 0), attrs->suppress_at_threshold},
        .score_threshold = number_or(node->inputs[SCORE_THRESHOLD], -INFINITY),
        .sigma = number_or(node->inputs[SIGMA], 0)};
    ulna_candidate *kept = scratch + most;
    ulna_ranking waiting = {.items = kept + most};
    ulna_ranking_fill(&waiting, &(ulna_score_line){scores, part * count, 1, count, 0},
                      rules.score_threshold, false);
    const int64_t kept_count = ulna_suppress(&rules, &waiting, kept);

    int32_t *kept_positions = (int32_t *)node->outputs[0]->data + part * most;
    float *kept_scores = (float *)node->outputs[1]->data + part * most;
    if (most > 0) {
        memset(kept_positions, -1, most * sizeof *kept_positions);
        memset(kept_scores, 0, most * sizeof *kept_scores);
    }
    for (int64_t i = 0; i < kept_count; i++) {
        kept_positions[i] = kept[i].position;
        kept_scores[i] = kept[i].score;
    }
}

ulna_suppression_parts ulna_non_max_suppression_parts(const ulna_node *node) {
    const int64_t *dims = node->inputs[ULNA_SCORES]->shape.dims;
    const int64_t most = node->outputs[0]->shape.dims[2];
    return (ulna_suppression_parts){dims[0] * dims[1], dims[2] + 2 * most, suppress_class};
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
    .run = ulna_suppression_run,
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
