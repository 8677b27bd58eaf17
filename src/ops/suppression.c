// Ranks boxes in a heap, and keeps those that no better one overlaps.
#include "ops/suppression.h"

#include <math.h>

#include "ops/detection.h"
#include "ops/rules.h"

static bool is_better(ulna_candidate a, ulna_candidate b) {
    return a.score != b.score   ? a.score > b.score
           : a.label != b.label ? a.label < b.label
                                : a.position < b.position;
}

void ulna_ranking_push(ulna_ranking *heap, ulna_candidate item) {
    int64_t place = heap->count++;
    for (; place > 0 && is_better(item, heap->items[(place - 1) / 2]); place = (place - 1) / 2) {
        heap->items[place] = heap->items[(place - 1) / 2];
    }
    heap->items[place] = item;
}

ulna_candidate ulna_ranking_pop(ulna_ranking *heap) {
    ulna_candidate *items = heap->items;
    const ulna_candidate best = items[0];
    const ulna_candidate last = items[--heap->count];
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

int64_t ulna_suppress(const ulna_suppression *rules, ulna_ranking *waiting,
                      ulna_candidate *out_kept) {
    int64_t count = 0;
    while (count < rules->most && waiting->count > 0 && !ulna_node_is_interrupted(rules->node)) {
        ulna_candidate next = ulna_ranking_pop(waiting);
        const float score = next.score;
        const ulna_box own = rules->find_box(rules->source, next.position);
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
            ulna_ranking_push(waiting, next);
        }
    }
    return count;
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
