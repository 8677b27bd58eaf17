// Choosing among a detector's overlapping boxes.
#ifndef ULNA_OPS_DETECTION_H
#define ULNA_OPS_DETECTION_H

#include "graph/build.h"

typedef struct ulna_suppression_attrs {
    bool centered;              // A box is its centre and its sizes, not two opposite corners.
    bool suppress_at_threshold; // An overlap equal to the threshold suppresses too.
} ulna_suppression_attrs;

// Inputs: boxes [batch, boxes, 4] and scores [batch, classes, boxes]; then, as single numbers, the
// most to keep of each class; and optionally the overlap (intersection over union) above which a
// box is suppressed, 0 by default, the score that a box must exceed, and the sigma of soft
// suppression, which multiplies a score by e^(-overlap^2 / (2 sigma)).
//
// Outputs, [batch, classes, min(the most to keep, boxes)]: the kept boxes' positions as int32, best
// first and ties by position, then -1s; and their float32 scores, then zeros.
extern const ulna_op ulna_op_non_max_suppression;

// Turns that operator's positions into an int64 list [kept, 3] of batch entry, class and box.
ulna_tensor *ulna_build_kept_boxes(ulna_builder *builder, ulna_tensor *positions);

typedef struct ulna_detection_attrs {
    int32_t classes; // The scores' last columns. One more, before them, is the background.
    int32_t max_detections;
    bool per_class;                // Suppress within each class, not once by each box's best score.
    int32_t detections_per_class;  // Only with `per_class`.
    int32_t classes_per_detection; // Without it, how many classes each kept box reports.
    float score_threshold;         // A score that equals it counts.
    float overlap_threshold;
    float scales[4]; // What divides the encoded y, x, height and width.
} ulna_detection_attrs;

// An SSD's last stage. Inputs, float or quantized: encoded boxes [batch, boxes, 4 or more], scores
// [batch, boxes, columns], and anchors [boxes, 4] as centre and size.
//
// Outputs, float32, with room for n = max_detections * classes_per_detection and zeros where there
// is nothing: corners [batch, n, 4], classes [batch, n], scores [batch, n], and the count [batch].
extern const ulna_op ulna_op_detection;

#endif
