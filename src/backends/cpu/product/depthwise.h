// Depthwise convolution, in one step with the convolution before it and the pointwise one after.
// It also serves small groups, whose input channels it first spreads to their outputs' lanes; and
// few channels, by folding neighbouring pixels into them.
//
// A task works down its lines in bands. The wide tensors between the three nodes exist only as a
// ring of input lines and a band of output lines, which stay in cache. Where the picture has too
// few lines or the weights are too large for that, tasks take slices of the channels, and the node
// after is left to a step of its own. A signal of one long line is cut into pieces.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_DEPTHWISE_H
#define ULNA_BACKENDS_CPU_PRODUCT_DEPTHWISE_H

#include "backends/cpu/cast.h"
#include "backends/cpu/product/conv.h"

typedef struct ulna_depthwise_step {
    ulna_product depthwise;
    ulna_direct *expand; // Either may be NULL.
    ulna_direct *project;
    ulna_mapper quantize;           // Of a float32 band, for `project`. Its kernel may be NULL.
    const ulna_phase_layout *phase; // Where the results go, for a transposed convolution; or NULL.
    bool has_ring;                  // If not, lines are read where they lie in the input.
    char *padding;                  // A line of it, if the kernel may need one.
    int32_t *first_inputs;          // Of each output channel's group, if they need spreading.

    int64_t entries; // A volume has one for each output position in its depth.
    int64_t line_parts;
    int64_t pieces;
    int64_t piece_pixels;
    int64_t slices;
    int64_t slice_channels;
    int64_t band_lines;
    int64_t ring_lines; // Of each plane.
    int64_t pixel_bytes;
    int64_t line_bytes;
    int64_t input_bytes;      // Of the whole tensor.
    int64_t ahead_line_bytes; // Of the input, if that is prefetched. Otherwise 0.

    // In a thread's scratch memory, after the direct algorithm's.
    int64_t ring_at;
    int64_t staged_at;    // Lines on their way to the ring.
    int64_t last_line_at; // Unless 0: for the input's last line, which the kernel reads past.
    int64_t sums_at;
    int64_t band_at;
    int64_t lines_at;
    int64_t thread_bytes;
    int64_t ranges_at; // One for each batch entry, if the input is quantized as it comes.
} ulna_depthwise_step;

// Completes a step that has its `depthwise`, `expand` and `phase`, and gives the size of its
// scratch memory.
ulna_status ulna_depthwise_lay_out(ulna_depthwise_step *step, const ulna_plan_context *context,
                                   int64_t *out_scratch_bytes, ulna_error *error);

// Its state is an ulna_depthwise_step.
ulna_step_function ulna_depthwise_run;

#endif
