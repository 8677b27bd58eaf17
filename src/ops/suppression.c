// Ranks boxes in a heap, and keeps those that no better one overlaps.
#include "ops/suppression.h"

#include <math.h>

#include "base/arithmetic.h"
#include "ops/checks.h"
#include "ops/detection.h"

// Only the test for a tie, which is rare, is a branch: the order of two scores is unpredictable.
static inline bool is_better(const ulna_candidate *a, const ulna_candidate *b) {
    if (__builtin_expect(a->score == b->score, 0)) {
        return a->label != b->label ? a->label < b->label : a->position < b->position;
    }
    return a->score > b->score;
}

void ulna_ranking_push(ulna_ranking *heap, ulna_candidate item) {
    int64_t place = heap->count++;
    for (; place > 0 && is_better(&item, &heap->items[(place - 1) / 2]); place = (place - 1) / 2) {
        heap->items[place] = heap->items[(place - 1) / 2];
    }
    heap->items[place] = item;
}

// Puts `item` at `place`, or as far below it as it belongs.
static void sink(const ulna_ranking *heap, int64_t place, ulna_candidate item) {
    ulna_candidate *items = heap->items;
    for (int64_t child; (child = 2 * place + 1) < heap->count; place = child) {
        child += child + 1 < heap->count && is_better(&items[child + 1], &items[child]);
        if (!is_better(&items[child], &item)) {
            break;
        }
        items[place] = items[child];
    }
    items[place] = item;
}

ulna_candidate ulna_ranking_pop(ulna_ranking *heap) {
    const ulna_candidate best = heap->items[0];
    heap->count--;
    sink(heap, 0, heap->items[heap->count]);
    return best;
}

enum {
    SCORE_BLOCK = 32
};

// A bit for each of a block of float32 scores that is at least `least`.
static uint32_t find_passing(const char *scores, float least) {
    typedef float float_lanes __attribute__((vector_size(16)));
    typedef uint32_t bit_lanes __attribute__((vector_size(16)));
    bit_lanes found = {0};
    bit_lanes bits = {1, 2, 4, 8};
#pragma GCC unroll 8
    for (int i = 0; i < SCORE_BLOCK; i += 4, bits <<= 4) {
        float_lanes four;
        memcpy(&four, scores + i * sizeof(float), sizeof four);
        found |= (bit_lanes)(four >= least) & bits;
    }
    return found[0] | found[1] | found[2] | found[3];
}

void ulna_ranking_fill(ulna_ranking *heap, const ulna_score_line *given, float threshold,
                       bool or_equal) {
    const ulna_score_line line = *given;
    const ulna_tensor scores = *line.scores;
    const bool has_bytes = ulna_type_is_q8(&scores.type);
    const uint8_t flip = scores.type.dtype == ULNA_INT8 ? 0x80 : 0;
    const float scale = has_bytes ? ulna_type_scale(&scores.type, 0) : 0;
    const int32_t zero_point = has_bytes ? ulna_type_zero_point(&scores.type, 0) + flip : 0;
    const float least = or_equal               ? threshold
                        : threshold < INFINITY ? nextafterf(threshold, INFINITY)
                                               : NAN;
    ulna_candidate *next = heap->items;
    const bool has_floats = scores.type.dtype == ULNA_FLOAT32;
    const bool has_blocks = has_floats && line.stride == 1;
    int32_t done = 0;
    for (; has_blocks && done <= line.count - SCORE_BLOCK; done += SCORE_BLOCK) {
        const char *block = (const char *)scores.data + (line.first + done) * sizeof(float);
        for (uint32_t bits = find_passing(block, least); bits; bits &= bits - 1, next++) {
            memcpy(&next->score, block + __builtin_ctz(bits) * sizeof(float), sizeof(float));
            next->position = done + __builtin_ctz(bits);
        }
    }
    // Whether a score passes is unpredictable, so each is written and only some are counted.
    for (int32_t i = done; i < line.count; i++) {
        const int64_t index = line.first + i * line.stride;
        float score;
        if (has_floats) {
            memcpy(&score, (const char *)scores.data + index * sizeof score, sizeof score);
        } else {
            score = has_bytes
                        ? ulna_dequantize(((uint8_t *)scores.data)[index] ^ flip, scale, zero_point)
                        : ulna_get_float(line.scores, index);
        }
        next->score = score;
        next->position = i;
        next += score >= least;
    }
    heap->count = next - heap->items;
    for (ulna_candidate *item = heap->items; item < next; item++) {
        item->label = line.label;
        item->compared = 0;
    }
    for (int64_t place = heap->count / 2 - 1; place >= 0; place--) {
        sink(heap, place, heap->items[place]);
    }
}

static float overlap(const ulna_box *a, const ulna_box *b) {
    // Most pairs miss each other, and fminf and fmaxf are calls.
    for (int axis = 0; axis < 2; axis++) {
        if (a->high[axis] <= b->low[axis] || b->high[axis] <= a->low[axis]) {
            return 0;
        }
    }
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

static ulna_box box_at(const ulna_box_list *list, int64_t index) {
    return (ulna_box){{list->low[0][index], list->low[1][index]},
                      {list->high[0][index], list->high[1][index]}};
}

static bool is_within(float share, ulna_overlap_limit limit) {
    return limit.is_exclusive ? share < limit.threshold : share <= limit.threshold;
}

static bool overlaps_any(const ulna_box_list *list, const ulna_box *box, ulna_overlap_limit limit) {
    for (int64_t i = 0; i < list->count; i++) {
        const ulna_box other = box_at(list, i);
        if (!is_within(overlap(box, &other), limit)) {
            return true;
        }
    }
    return false;
}

// Lowers a score for each box that has been kept since it last waited. False if it drops out.
static bool soften(const ulna_suppression *rules, const ulna_box_list *kept, const ulna_box *box,
                   ulna_candidate *candidate) {
    for (int64_t i = kept->count - 1; i >= candidate->compared; i--) {
        const ulna_box other = box_at(kept, i);
        const float share = overlap(box, &other);
        candidate->score *= expf(-0.5F / rules->sigma * share * share);
        if (!is_within(share, rules->limit) || !(candidate->score > rules->score_threshold)) {
            return false;
        }
    }
    candidate->compared = (int32_t)kept->count;
    return true;
}

int64_t ulna_suppress(const ulna_suppression *rules, ulna_ranking *waiting,
                      ulna_candidate *out_kept) {
    float *room = rules->kept_boxes;
    const int64_t most = rules->most;
    ulna_box_list kept = {.low = {room, room + most}, .high = {room + 2 * most, room + 3 * most}};
    while (kept.count < most && waiting->count > 0 && !ulna_node_is_interrupted(rules->node)) {
        ulna_candidate next = ulna_ranking_pop(waiting);
        const float score = next.score;
        const ulna_box box = rules->find_box(rules->source, next.position);
        const bool survives = rules->sigma > 0 ? soften(rules, &kept, &box, &next)
                                               : !rules->overlaps_any(&kept, &box, rules->limit);
        if (survives && next.score == score) {
            for (int axis = 0; axis < 2; axis++) {
                kept.low[axis][kept.count] = box.low[axis];
                kept.high[axis][kept.count] = box.high[axis];
            }
            out_kept[kept.count++] = next;
        } else if (survives) {
            ulna_ranking_push(waiting, next);
        }
    }
    return kept.count;
}

ulna_suppression_parts ulna_suppression_parts_of(const ulna_node *node) {
    return node->op == &ulna_op_detection ? ulna_detection_parts(node)
                                          : ulna_non_max_suppression_parts(node);
}

ulna_status ulna_suppression_run(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    const ulna_suppression_parts parts = ulna_suppression_parts_of(node);
    ulna_candidate *items;
    ULNA_TRY_NEW(items, scratch, (size_t)ulna_min(parts.scratch_items, PTRDIFF_MAX), error);
    for (int64_t part = 0; part < parts.count && !ulna_node_is_interrupted(node); part++) {
        parts.run(node, part, overlaps_any, items);
    }
    return ULNA_OK;
}

ulna_status ulna_require_numbers(const ulna_node *node, ulna_error *error) {
    for (int i = 0; i < node->input_count; i++) {
        ULNA_TRY(ulna_require_kind(node->inputs[i], ULNA_NUMBERS, "each input", error));
    }
    return ULNA_OK;
}

ulna_status ulna_require_box_shape(const char *what, const ulna_tensor *tensor,
                                   const ulna_shape *expected, ulna_error *error) {
    if (!ulna_shape_compatible(&tensor->shape, expected) || ulna_tensor_count(tensor) > INT32_MAX) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the %s are %s, not %s", what,
                         ulna_shape_text(&tensor->shape).text, ulna_shape_text(expected).text);
    }
    return ULNA_OK;
}

// Few boxes ever meet in a real run. Folding has no timeout, so it is told the worst.
double ulna_suppression_operations(const ulna_node *node) {
    const ulna_tensor *scores = node->inputs[ULNA_SCORES];
    if (!scores->is_constant) {
        return (double)ulna_tensor_count(scores);
    }
    const double boxes = (double)ulna_tensor_dim(node->inputs[ULNA_BOXES], 1) + 1;
    const int class_axis = node->op == &ulna_op_detection ? 2 : 1;
    return (double)(ulna_tensor_dim(scores, 0) * ulna_tensor_dim(scores, class_axis)) * boxes *
           boxes;
}
