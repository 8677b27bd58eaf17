// Non-max suppression, and the post-processing of an SSD around it.
#include "ops/detection.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "ops/element.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/rules.h"
#include "ops/view.h"

// ---- Suppression --------------------------------------------------------------------------------

typedef struct box {
    float low[2];
    float high[2];
} box;

typedef struct candidate {
    float score;
    int32_t label; // With `position`, this breaks ties.
    int32_t position;
    int32_t compared; // With how many of the kept boxes.
} candidate;

// A binary heap with the best candidate on top.
typedef struct ranking {
    candidate *items;
    int64_t count;
} ranking;

typedef struct suppression {
    const ulna_node *node;
    // Few boxes come up before enough are kept, so they are worked out only then.
    box (*find_box)(const void *source, int32_t position);
    const void *source;
    box *kept_boxes; // Room for as many as are kept.
    int64_t most;
    float overlap_threshold;
    bool suppress_at_threshold;
    float score_threshold;
    float sigma; // Positive for soft suppression.
} suppression;

static bool is_better(candidate a, candidate b) {
    return a.score != b.score   ? a.score > b.score
           : a.label != b.label ? a.label < b.label
                                : a.position < b.position;
}

static void push(ranking *heap, candidate item) {
    int64_t place = heap->count++;
    for (; place > 0 && is_better(item, heap->items[(place - 1) / 2]); place = (place - 1) / 2) {
        heap->items[place] = heap->items[(place - 1) / 2];
    }
    heap->items[place] = item;
}

static candidate pop(ranking *heap) {
    candidate *items = heap->items;
    const candidate best = items[0];
    const candidate last = items[--heap->count];
    int64_t place = 0;
    for (int64_t child = 1; child < heap->count; place = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && is_better(items[child + 1], items[child]);
        if (!is_better(items[child], last)) {
            break;
        }
        items[place] = items[child];
    }
    items[place] = last;
    return best;
}

static float overlap(const box *a, const box *b) {
    float area_a = 1;
    float area_b = 1;
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        area_a *= a->high[axis] - a->low[axis];
        area_b *= b->high[axis] - b->low[axis];
        shared *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
    }
    return area_a > 0 && area_b > 0 ? shared / (area_a + area_b - shared) : 0;
}

// Takes from `waiting`, and returns how many it keeps. A softened score waits its turn again.
static int64_t suppress(const suppression *rules, ranking *waiting, candidate *out_kept) {
    int64_t count = 0;
    while (count < rules->most && waiting->count > 0 && !ulna_node_is_interrupted(rules->node)) {
        candidate next = pop(waiting);
        const float score = next.score;
        const box own = rules->find_box(rules->source, next.position);
        bool survives = true;
        for (int64_t i = count - 1; survives && i >= next.compared; i--) {
            const float share = overlap(&own, &rules->kept_boxes[i]);
            survives = rules->suppress_at_threshold ? share < rules->overlap_threshold
                                                    : share <= rules->overlap_threshold;
            if (rules->sigma > 0) {
                next.score *= expf(-0.5F / rules->sigma * share * share);
                survives = survives && next.score > rules->score_threshold;
            }
        }
        next.compared = (int32_t)count;
        if (survives && next.score == score) {
            rules->kept_boxes[count] = own;
            out_kept[count++] = next;
        } else if (survives) {
            push(waiting, next);
        }
    }
    return count;
}

static float real_at(const ulna_tensor *tensor, int64_t index) {
    return (float)ulna_get_real(tensor, index);
}

static ulna_status check_real_inputs(const ulna_node *node, ulna_error *error) {
    for (int i = 0; i < node->input_count; i++) {
        ULNA_TRY(ulna_require_kind(node->inputs[i], ULNA_NUMBERS, "each input", error));
    }
    return ULNA_OK;
}

static ulna_status check_shape(const char *what, const ulna_tensor *tensor,
                               const ulna_shape *expected, ulna_error *error) {
    if (!ulna_shape_compatible(&tensor->shape, expected) || ulna_tensor_count(tensor) > INT32_MAX) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the %s are %s, not %s", what,
                         ulna_shape_text(&tensor->shape).text, ulna_shape_text(expected).text);
    }
    return ULNA_OK;
}

// ---- The operator on its own --------------------------------------------------------------------

enum {
    BOXES,
    SCORES,
    MOST,
    OVERLAP_THRESHOLD,
    SCORE_THRESHOLD,
    SIGMA,
    SUPPRESSION_INPUTS,
    ANCHORS = 2
};

static ulna_status check_suppression(ulna_node *node, ulna_error *error) {
    ULNA_TRY(check_real_inputs(node, error));
    ULNA_TRY(ulna_require_kind(node->inputs[MOST], ULNA_INTEGERS, "the most to keep", error));
    node->outputs[0]->type = *ULNA_TYPE(ULNA_INT32);
    node->outputs[1]->type = *ULNA_TYPE(ULNA_FLOAT32);
    return ULNA_OK;
}

static ulna_status infer_suppression(ulna_node *node, ulna_error *error) {
    const ulna_tensor *boxes = node->inputs[BOXES];
    const ulna_tensor *most = node->inputs[MOST];
    ULNA_TRY(check_shape("boxes", boxes, &ULNA_SHAPE(ULNA_UNKNOWN, ULNA_UNKNOWN, 4), error));
    ULNA_TRY(check_shape("scores", node->inputs[SCORES],
                         &ULNA_SHAPE(boxes->shape.dims[0], ULNA_UNKNOWN, boxes->shape.dims[1]),
                         error));
    for (int i = MOST; i < SUPPRESSION_INPUTS; i++) {
        ULNA_TRY(ulna_require_count(node->inputs[i], 1, "each limit", error));
    }
    ulna_shape shape = node->inputs[SCORES]->shape;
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

static box read_box(const void *source, int32_t position) {
    const batch_entry *entry = source;
    const ulna_tensor *boxes = entry->node->inputs[BOXES];
    const bool centered = ((const ulna_suppression_attrs *)entry->node->attrs)->centered;
    const int64_t start = 4 * (entry->index * boxes->shape.dims[1] + position);
    box result;
    for (int axis = 0; axis < 2; axis++) {
        const float first = real_at(boxes, start + axis);
        const float second = real_at(boxes, start + 2 + axis);
        result.low[axis] = centered ? first - second / 2 : fminf(first, second);
        result.high[axis] = centered ? first + second / 2 : fmaxf(first, second);
    }
    return result;
}

static float number_or(const ulna_tensor *number, float fallback) {
    return number ? real_at(number, 0) : fallback;
}

static ulna_status run_suppression(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    const ulna_suppression_attrs *attrs = node->attrs;
    const ulna_tensor *scores = node->inputs[SCORES];
    const int64_t classes = scores->shape.dims[1];
    const int64_t count = scores->shape.dims[2];
    batch_entry entry = {.node = node};
    suppression rules = {.node = node,
                         .find_box = read_box,
                         .source = &entry,
                         .most = node->outputs[0]->shape.dims[2],
                         .overlap_threshold = number_or(node->inputs[OVERLAP_THRESHOLD], 0),
                         .suppress_at_threshold = attrs->suppress_at_threshold,
                         .score_threshold = number_or(node->inputs[SCORE_THRESHOLD], -INFINITY),
                         .sigma = number_or(node->inputs[SIGMA], 0)};
    ranking waiting;
    candidate *kept;
    ULNA_TRY_NEW(rules.kept_boxes, scratch, (size_t)rules.most, error);
    ULNA_TRY_NEW(waiting.items, scratch, (size_t)count, error);
    ULNA_TRY_NEW(kept, scratch, (size_t)rules.most, error);

    for (int64_t row = 0; row < scores->shape.dims[0] * classes && !ulna_node_is_interrupted(node);
         row++) {
        entry.index = row / classes;
        waiting.count = 0;
        for (int32_t i = 0; i < count; i++) {
            const float score = real_at(scores, row * count + i);
            if (score > rules.score_threshold) {
                push(&waiting, (candidate){.score = score, .position = i});
            }
        }
        const int64_t kept_count = suppress(&rules, &waiting, kept);
        for (int64_t i = 0; i < rules.most; i++) {
            const candidate result = i < kept_count ? kept[i] : (candidate){.position = -1};
            ulna_set_integer(node->outputs[0], row * rules.most + i, result.position);
            ulna_set_real(node->outputs[1], row * rules.most + i, result.score);
        }
    }
    return ULNA_OK;
}

// Few boxes ever meet in a real run. Folding has no timeout, so it is told the worst.
static double suppression_operations(const ulna_node *node) {
    const ulna_tensor *scores = node->inputs[SCORES];
    if (!scores->is_constant) {
        return (double)ulna_tensor_count(scores);
    }
    const double boxes = (double)ulna_tensor_dim(node->inputs[BOXES], 1) + 1;
    const int class_axis = node->op == &ulna_op_detection ? 2 : 1;
    return (double)(ulna_tensor_dim(scores, 0) * ulna_tensor_dim(scores, class_axis)) * boxes *
           boxes;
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
    .operations = suppression_operations,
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

// ---- An SSD's post-processing -------------------------------------------------------------------

typedef struct detector {
    const ulna_node *node;
    const ulna_detection_attrs *attrs;
    int64_t entry; // Of the batch.
    int32_t box_count;
    ranking waiting;
    candidate *kept;
    box *kept_boxes;
    ranking finalists;
} detector;

static ulna_status check_detection(ulna_node *node, ulna_error *error) {
    const ulna_detection_attrs *attrs = node->attrs;
    ULNA_TRY(check_real_inputs(node, error));
    if (attrs->classes < 1 || attrs->max_detections < 0 || attrs->classes_per_detection < 1 ||
        (attrs->per_class && attrs->detections_per_class < 1)) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "cannot keep %d detections of %d classes, with %d classes for each and %d "
                         "for each class",
                         attrs->max_detections, attrs->classes, attrs->classes_per_detection,
                         attrs->detections_per_class);
    }
    for (int i = 0; i < 4; i++) {
        if (!(attrs->scales[i] > 0)) {
            return ulna_fail(error, ULNA_INVALID_MODEL,
                             "%g cannot be the scale of a box's encoding", attrs->scales[i]);
        }
        node->outputs[i]->type = *ULNA_TYPE(ULNA_FLOAT32);
    }
    return ULNA_OK;
}

static ulna_status infer_detection(ulna_node *node, ulna_error *error) {
    const ulna_detection_attrs *attrs = node->attrs;
    const ulna_tensor *boxes = node->inputs[BOXES];
    const ulna_tensor *scores = node->inputs[SCORES];
    const bool has_keypoints = boxes->shape.rank == 3 && boxes->shape.dims[2] > 4;
    const bool has_background = scores->shape.rank == 3 && scores->shape.dims[2] > attrs->classes;
    ULNA_TRY(check_shape("boxes", boxes,
                         &ULNA_SHAPE(ULNA_UNKNOWN, ULNA_UNKNOWN, has_keypoints ? ULNA_UNKNOWN : 4),
                         error));
    const int64_t batch = boxes->shape.dims[0];
    const int64_t count = boxes->shape.dims[1];
    ULNA_TRY(check_shape("scores", scores,
                         &ULNA_SHAPE(batch, count, (int64_t)attrs->classes + has_background),
                         error));
    ULNA_TRY(check_shape("anchors", node->inputs[ANCHORS], &ULNA_SHAPE(count, 4), error));
    const int64_t room = (int64_t)attrs->max_detections * attrs->classes_per_detection;
    node->outputs[0]->shape = ULNA_SHAPE(batch, room, 4);
    node->outputs[1]->shape = node->outputs[2]->shape = ULNA_SHAPE(batch, room);
    node->outputs[3]->shape = ULNA_SHAPE(batch);
    return ULNA_OK;
}

static box decode_box(const void *source, int32_t position) {
    const detector *job = source;
    const ulna_tensor *encoded = job->node->inputs[BOXES];
    const ulna_tensor *anchors = job->node->inputs[ANCHORS];
    const int64_t first = (job->entry * job->box_count + position) * encoded->shape.dims[2];
    box result;
    for (int axis = 0; axis < 2; axis++) {
        const double size = ulna_get_real(anchors, 4 * position + 2 + axis);
        const double shift = ulna_get_real(encoded, first + axis) / job->attrs->scales[axis];
        const double growth =
            ulna_get_real(encoded, first + 2 + axis) / job->attrs->scales[2 + axis];
        const float centre = (float)(shift * size + ulna_get_real(anchors, 4 * position + axis));
        const float half = (float)(0.5 * exp(growth) * size);
        result.low[axis] = centre - half;
        result.high[axis] = centre + half;
    }
    return result;
}

static int64_t score_index(const detector *job, int32_t position, int32_t label) {
    const int64_t columns = job->node->inputs[SCORES]->shape.dims[2];
    return (job->entry * job->box_count + position + 1) * columns - job->attrs->classes + label;
}

static candidate candidate_at(const detector *job, int32_t position, int32_t label) {
    const float score = real_at(job->node->inputs[SCORES], score_index(job, position, label));
    return (candidate){.score = score, .label = label, .position = position};
}

// Of the bytes XORed with `flip`, in blocks that vectorize. The last overlaps the one before.
static uint8_t largest_byte(const uint8_t *bytes, int32_t count, uint8_t flip) {
    enum {
        BLOCK = 16
    };
    uint8_t lanes[BLOCK] = {0};
    for (int32_t i = 0; count < BLOCK && i < count; i++) {
        lanes[i] = bytes[i] ^ flip;
    }
    for (int32_t i = 0; count >= BLOCK && i < count; i += BLOCK) {
        const uint8_t *block = bytes + ulna_min(i, count - BLOCK);
        for (int lane = 0; lane < BLOCK; lane++) {
            const uint8_t value = block[lane] ^ flip;
            lanes[lane] = value > lanes[lane] ? value : lanes[lane];
        }
    }
    uint8_t largest = 0;
    for (int lane = 0; lane < BLOCK; lane++) {
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    }
    return largest;
}

// This reads every score, so the usual types do without the accessor.
static float best_score(const detector *job, int32_t position) {
    const ulna_tensor *scores = job->node->inputs[SCORES];
    const int64_t first = score_index(job, position, 0);
    const int32_t classes = job->attrs->classes;
    if (ulna_type_is_q8(&scores->type)) {
        const uint8_t flip = scores->type.dtype == ULNA_INT8 ? 0x80 : 0;
        const int32_t best =
            largest_byte((const uint8_t *)scores->data + first, classes, flip) - flip;
        return ulna_dequantize(best, ulna_type_scale(&scores->type, 0),
                               ulna_type_zero_point(&scores->type, 0));
    }
    float best = -INFINITY;
    for (int32_t label = 0; label < classes; label++) {
        float score;
        if (scores->type.dtype == ULNA_FLOAT32) {
            memcpy(&score, (const char *)scores->data + (first + label) * sizeof score,
                   sizeof score);
        } else {
            score = real_at(scores, first + label);
        }
        best = score > best ? score : best;
    }
    return best;
}

// Suppresses by one class's scores; or, for a negative label, by each box's best.
static int64_t keep_boxes(detector *job, int32_t label, int64_t most) {
    job->waiting.count = 0;
    for (int32_t i = 0; i < job->box_count; i++) {
        const candidate next = label < 0 ? (candidate){.score = best_score(job, i), .position = i}
                                         : candidate_at(job, i, label);
        if (next.score >= job->attrs->score_threshold) {
            push(&job->waiting, next);
        }
    }
    const suppression rules = {.node = job->node,
                               .find_box = decode_box,
                               .source = job,
                               .kept_boxes = job->kept_boxes,
                               .most = most,
                               .overlap_threshold = job->attrs->overlap_threshold};
    return suppress(&rules, &job->waiting, job->kept);
}

// Writes the best finalists, from a given place on, and returns how many there were.
static int64_t report(detector *job, int64_t place, int64_t most) {
    ulna_tensor *const *outputs = job->node->outputs;
    const int64_t count = ulna_min(most, job->finalists.count);
    const int64_t first = job->entry * outputs[1]->shape.dims[1] + place;
    for (int64_t i = first; i < first + count; i++) {
        const candidate best = pop(&job->finalists);
        ((box *)outputs[0]->data)[i] = decode_box(job, best.position);
        ulna_set_real(outputs[1], i, best.label);
        ulna_set_real(outputs[2], i, best.score);
    }
    job->finalists.count = 0;
    return count;
}

static int64_t detect_per_class(detector *job, int64_t most_per_class) {
    for (int32_t label = 0; label < job->attrs->classes && job->box_count > 0; label++) {
        const int64_t count = keep_boxes(job, label, most_per_class);
        for (int64_t i = 0; i < count; i++) {
            push(&job->finalists, job->kept[i]);
        }
    }
    return report(job, 0, job->attrs->max_detections);
}

static int64_t detect_once(detector *job) {
    const ulna_detection_attrs *attrs = job->attrs;
    const int64_t count = keep_boxes(job, -1, attrs->max_detections);
    for (int64_t i = 0; i < count; i++) {
        for (int32_t label = 0; label < attrs->classes; label++) {
            push(&job->finalists, candidate_at(job, job->kept[i].position, label));
        }
        report(job, i * attrs->classes_per_detection, attrs->classes_per_detection);
    }
    return count;
}

static ulna_status run_detection(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    const ulna_detection_attrs *attrs = node->attrs;
    const ulna_shape *shape = &node->inputs[BOXES]->shape;
    detector job = {.node = node, .attrs = attrs, .box_count = (int32_t)shape->dims[1]};
    const int64_t most_per_class =
        ulna_min(attrs->per_class ? attrs->detections_per_class : 1, job.box_count);
    ULNA_TRY_NEW(job.kept_boxes, scratch, (size_t)job.box_count, error);
    ULNA_TRY_NEW(job.waiting.items, scratch, (size_t)job.box_count, error);
    ULNA_TRY_NEW(job.kept, scratch, (size_t)job.box_count, error);
    ULNA_TRY_NEW(job.finalists.items, scratch, (size_t)(attrs->classes * most_per_class), error);
    for (int i = 0; i < 3 && ulna_tensor_count(node->outputs[i]) > 0; i++) {
        memset(node->outputs[i]->data, 0, ulna_tensor_bytes(node->outputs[i]));
    }
    for (; job.entry < shape->dims[0]; job.entry++) {
        const int64_t count =
            attrs->per_class ? detect_per_class(&job, most_per_class) : detect_once(&job);
        ulna_set_real(node->outputs[3], job.entry, (double)count);
    }
    return ULNA_OK;
}

static const ulna_field DETECTION_FIELDS[] = {
    ULNA_INT_FIELD(ulna_detection_attrs, classes),
    ULNA_INT_FIELD(ulna_detection_attrs, max_detections),
    ULNA_BOOL_FIELD(ulna_detection_attrs, per_class),
    ULNA_INT_FIELD(ulna_detection_attrs, detections_per_class),
    ULNA_INT_FIELD(ulna_detection_attrs, classes_per_detection),
    ULNA_FLOAT_FIELD(ulna_detection_attrs, score_threshold),
    ULNA_FLOAT_FIELD(ulna_detection_attrs, overlap_threshold),
    ULNA_FLOAT_FIELD(ulna_detection_attrs, scales),
    {0},
};

const ulna_op ulna_op_detection = {
    .name = "detection",
    .min_inputs = 3,
    .max_inputs = 3,
    .outputs = 4,
    .attrs_bytes = sizeof(ulna_detection_attrs),
    .fields = DETECTION_FIELDS,
    .check = check_detection,
    .infer = infer_detection,
    .run = run_detection,
    .operations = suppression_operations,
};
