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

#endif
