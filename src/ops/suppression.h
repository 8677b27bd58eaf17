// What the two operators of ops/detection.h share: ranking boxes, and dropping those that overlap a
// better one.
#ifndef ULNA_OPS_SUPPRESSION_H
#define ULNA_OPS_SUPPRESSION_H

#include "ops/element.h"

// The first inputs of both.
enum {
    ULNA_BOXES,
    ULNA_SCORES
};

typedef struct ulna_box {
    float low[2];
    float high[2];
} ulna_box;

typedef struct ulna_candidate {
    float score;
    int32_t label; // With `position`, this breaks ties.
    int32_t position;
    int32_t compared; // With how many of the kept boxes.
} ulna_candidate;

// A binary heap with the best candidate on top.
typedef struct ulna_ranking {
    ulna_candidate *items;
    int64_t count;
} ulna_ranking;

typedef struct ulna_suppression {
    const ulna_node *node;
    // Few boxes come up before enough are kept, so they are worked out only then.
    ulna_box (*find_box)(const void *source, int32_t position);
    const void *source;
    ulna_box *kept_boxes; // Room for as many as are kept.
    int64_t most;
    float overlap_threshold;
    bool suppress_at_threshold;
    float score_threshold;
    float sigma; // Positive for soft suppression.
} ulna_suppression;

static inline float ulna_get_float(const ulna_tensor *tensor, int64_t index) {
    return (float)ulna_get_real(tensor, index);
}

void ulna_ranking_push(ulna_ranking *heap, ulna_candidate item);
ulna_candidate ulna_ranking_pop(ulna_ranking *heap);

// Takes from `waiting`, and returns how many it keeps. A softened score waits its turn again.
int64_t ulna_suppress(const ulna_suppression *rules, ulna_ranking *waiting,
                      ulna_candidate *out_kept);
double ulna_suppression_operations(const ulna_node *node);

ulna_status ulna_require_numbers(const ulna_node *node, ulna_error *error);
// Positions must also fit in int32.
ulna_status ulna_require_box_shape(const char *what, const ulna_tensor *tensor,
                                   const ulna_shape *expected, ulna_error *error);

#endif
