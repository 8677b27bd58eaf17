// Reading a float, channels-last picture at places that are data.
#ifndef ULNA_OPS_SAMPLE_H
#define ULNA_OPS_SAMPLE_H

#include "ops/movement.h"
#include "ops/resize.h"

typedef struct ulna_sample_attrs {
    ulna_resize_mode mode; // Nearest rounds halves to even, and cubic has the coefficient -0.75.
    ulna_pad_mode border;  // What lies outside the picture. The constant is 0.
} ulna_sample_attrs;

// Inputs: x [batch, spatial..., channels] with one to three spatial axes, and points [batch, ...,
// a coordinate per spatial axis], in pixels from the first one's centre. The output is [batch, ...,
// channels].
extern const ulna_op ulna_op_sample;

// The pixels that one coordinate reads along its axis.
typedef struct ulna_taps {
    int count;
    int64_t positions[4];
    double weights[4];
} ulna_taps;

ulna_taps ulna_sample_taps(const ulna_sample_attrs *attrs, double coordinate, int64_t size);

// Keeps a damaged region from taking without end.
enum {
    ULNA_MAX_REGION_SAMPLES = 1024
};

typedef struct ulna_region_attrs {
    int32_t height; // The cells that a region is cut into.
    int32_t width;
    int32_t samples; // Along each axis of a cell; 0 for about one per pixel.
    float scale;     // From the regions' units to pixels.
    bool half_pixel; // Regions count from a pixel's edge. Otherwise each is at least one pixel.
    bool is_max;     // A cell is the largest weighted pixel of its samples, not their average.
} ulna_region_attrs;

// ONNX's RoiAlign. Inputs: x [batch, height, width, channels], regions [count, 4] as left, top,
// right and bottom, and each one's batch entry. The output is [count, height, width, channels].
extern const ulna_op ulna_op_region_align;

// The evenly spaced samples of one cell along one axis.
typedef struct ulna_cell_axis {
    double first;
    double step;
    int count;
} ulna_cell_axis;

// These two are for a node whose inputs have data. `pixel` counts through the whole output, and
// `axis` is 0 for the height.
ulna_status ulna_region_check_entries(const ulna_node *node, ulna_error *error);
ulna_cell_axis ulna_region_cell(const ulna_node *node, int64_t pixel, int axis);
// Within a pixel of the picture a sample takes the edge, and beyond that it is 0.
ulna_taps ulna_region_taps(const ulna_cell_axis *cell, int sample, int64_t size);

#endif
