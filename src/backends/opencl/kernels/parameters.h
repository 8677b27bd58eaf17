// What the host hands to kernels by value. This file is both C and OpenCL C, so its members have
// types that are the same in both. Sizes and strides count elements, and are below 2^31.
#ifndef ULNA_BACKENDS_OPENCL_KERNELS_PARAMETERS_H
#define ULNA_BACKENDS_OPENCL_KERNELS_PARAMETERS_H

#ifdef __OPENCL_VERSION__
typedef long ulna_gpu_int64;
#else
#include <stdint.h>
typedef int64_t ulna_gpu_int64;
#endif

// Every kernel has the same buffers: the output, its own inputs, and its epilogue's operands.
enum {
    ULNA_GPU_INPUTS = 5,
    ULNA_GPU_OPERANDS = 6,
    ULNA_GPU_BUFFERS = 1 + ULNA_GPU_INPUTS + ULNA_GPU_OPERANDS,
    ULNA_GPU_SCALARS = 96,
    ULNA_GPU_COPY_AXES = 16,
    ULNA_GPU_AXES = 8,
};

// Where each tensor starts in its buffer.
typedef struct ulna_gpu_places {
    ulna_gpu_int64 bytes[ULNA_GPU_BUFFERS];
} ulna_gpu_places;

// The numbers of an epilogue: scales, bounds and the like. A kernel is sent only the SCALARS that
// it uses.
typedef struct ulna_gpu_scalars {
#ifdef __OPENCL_VERSION__
    unsigned values[SCALARS];
#else
    unsigned values[ULNA_GPU_SCALARS];
#endif
} ulna_gpu_scalars;

// The first index that was out of range.
typedef struct ulna_gpu_fault {
    ulna_gpu_int64 index;
    int is_set;
    int layer;
    int size;
    int padding;
} ulna_gpu_fault;

// Division by `value`, as a multiplication and a shift.
typedef struct ulna_gpu_divisor {
    unsigned value;
    unsigned multiplier;
    unsigned shift;
} ulna_gpu_divisor;

// One axis of an indexer through one or two tensors. Lists of them start with the innermost.
typedef struct ulna_gpu_axis {
    ulna_gpu_divisor size;
    int strides[2];
} ulna_gpu_axis;

typedef struct ulna_gpu_indexer {
    int rank;
    ulna_gpu_axis axes[ULNA_GPU_AXES];
} ulna_gpu_indexer;

// As ulna_window_axis.
typedef struct ulna_gpu_window_axis {
    ulna_gpu_divisor output;
    ulna_gpu_divisor taps;
    ulna_gpu_divisor stride;
    int input;
    int dilation;
    int pad_before;
    int pad_after;
} ulna_gpu_window_axis;

typedef struct ulna_gpu_window {
    ulna_gpu_window_axis z;
    ulna_gpu_window_axis y;
    ulna_gpu_window_axis x;
} ulna_gpu_window;

typedef struct ulna_gpu_map {
    unsigned count;
} ulna_gpu_map;

typedef struct ulna_gpu_copy {
    unsigned count;
    int offsets[2]; // The source's, then the target's; and so are the strides.
    int rank;
    ulna_gpu_axis axes[ULNA_GPU_COPY_AXES];
} ulna_gpu_copy;

// A tensor core gives a work-item two columns of every eight. With the weights' columns in this
// order, its pairs from four such tiles are eight neighbours in the output. The order is its own
// inverse.
static inline unsigned ulna_gpu_interleave(unsigned column) {
    return (column & ~30U) | (column & 6) << 2 | (column & 24) >> 2;
}

// Weights are packed as [matrices, depth, padded columns], where depth is taps by inputs. Each
// element there is a `run` of neighbours along the depth.
typedef struct ulna_gpu_pack {
    unsigned count;
    unsigned columns;
    int is_interleaved;
    ulna_gpu_divisor run;
    ulna_gpu_divisor padded_columns;
    ulna_gpu_divisor tap_columns; // All of them, unless the taps lie side by side.
    ulna_gpu_divisor inputs;
    ulna_gpu_divisor taps;
    unsigned matrix_stride;
    unsigned tap_stride;
    unsigned input_stride;
    unsigned column_stride;
    // An element's scale follows from its position before, along and after the quantized axis.
    ulna_gpu_divisor inner;
    ulna_gpu_divisor axis;
    ulna_gpu_divisor block;
    unsigned scale_strides[3];
} ulna_gpu_pack;

// A batch of matrix products. A convolution has one per group, with a row per output pixel.
typedef struct ulna_gpu_product {
    unsigned rows;
    unsigned columns;
    unsigned depth;
    unsigned padded_columns;
    unsigned row_stride; // Of the input; for a convolution, between its pixels.
    unsigned depth_stride;
    unsigned output_row_stride;
    unsigned output_matrix_stride;
    unsigned channel_matrix_stride; // How far each matrix moves along the output's channels.
    int zero_point;
    ulna_gpu_divisor row_tiles;
    ulna_gpu_divisor column_tiles;
    ulna_gpu_divisor inputs;   // The channels of one tap.
    ulna_gpu_indexer matrices; // Through the input and the packed weights.
    ulna_gpu_window window;
} ulna_gpu_product;

// The same in tiles of one output, always with a window, and counted in elements, not runs.
typedef struct ulna_gpu_plain_product {
    unsigned count;
    unsigned first_weight;
    int is_interleaved;
    ulna_gpu_divisor run;
    ulna_gpu_product product;
} ulna_gpu_plain_product;

// Rows times a matrix, each row apart.
typedef struct ulna_gpu_matvec {
    unsigned depth;
    unsigned columns;
    unsigned padded_columns;
    unsigned packets; // Of eight columns, in one group. A power of two.
    float epsilon;
    float zero_point;   // Of compressed weights that all have the same.
    unsigned scales_at; // Where their parts start, in words.
    unsigned zero_points_at;
    unsigned code_book_at;
    ulna_gpu_divisor block; // The depth that shares a scale.
    ulna_gpu_divisor rows;
} ulna_gpu_matvec;

// Compressed weights, on their way to the packed layout.
typedef struct ulna_gpu_expansion {
    unsigned count; // Of words.
    ulna_gpu_divisor packets;
    ulna_gpu_matvec matrix;
} ulna_gpu_expansion;

// Winograd's weights are matrices of [inputs, padded columns]: the transformed ones, the nine taps
// as they were, and one that starts with each input's gain, the size of its largest weight.
enum {
    ULNA_GPU_WINOGRAD_PRODUCTS = 36,
    ULNA_GPU_WINOGRAD_TAPS = ULNA_GPU_WINOGRAD_PRODUCTS,
    ULNA_GPU_WINOGRAD_GAINS = ULNA_GPU_WINOGRAD_TAPS + 9,
    ULNA_GPU_WINOGRAD_MATRICES,
};

// A convolution cut into tiles of 4 by 4 outputs.
typedef struct ulna_gpu_winograd {
    unsigned count; // Of the elements in one of the matrices that are made or used up.
    unsigned inputs;
    unsigned padded_columns;
    unsigned input_height;
    unsigned input_width;
    unsigned output_height;
    unsigned output_width;
    int top; // The padding.
    int left;
    ulna_gpu_divisor channels; // Of those matrices.
    ulna_gpu_divisor row_tiles;
    ulna_gpu_divisor column_tiles;
} ulna_gpu_winograd;

// A window over each channel apart: a depthwise convolution, or pooling.
typedef struct ulna_gpu_stencil {
    unsigned count;
    unsigned channels; // Of the input.
    unsigned padded_columns;
    int zero_point;
    float scale;
    ulna_gpu_divisor packets; // Of the output's channels.
    ulna_gpu_divisor multiplier;
    ulna_gpu_divisor row_tiles;
    ulna_gpu_divisor column_tiles;
    ulna_gpu_window window;
} ulna_gpu_stencil;

// The end of a transposed convolution, whose sums are [pixels, groups, taps, a group's channels].
typedef struct ulna_gpu_overlap_add {
    unsigned count;
    unsigned pixel_stride;
    unsigned group_stride;
    ulna_gpu_divisor group_channels;
    ulna_gpu_divisor packets; // Of the output's channels.
    ulna_gpu_window window;
} ulna_gpu_overlap_add;

// A pointwise convolution and its activation, inside a kernel that goes on to later layers.
typedef struct ulna_gpu_inner_conv {
    unsigned depth;
    unsigned columns;
    unsigned padded_columns;
    int is_interleaved;
    float low;
    float high;
    float alpha;
    float beta;
} ulna_gpu_inner_conv;

typedef struct ulna_gpu_excitation {
    ulna_gpu_inner_conv narrow;
    ulna_gpu_inner_conv wide;
    unsigned elements;      // Of a picture,
    ulna_gpu_divisor parts; // which this many groups share.
    ulna_gpu_divisor channels;
} ulna_gpu_excitation;

// A pointwise convolution and its activation, before the depthwise one that `window` is for.
typedef struct ulna_gpu_pointwise_depthwise {
    ulna_gpu_inner_conv first;
    ulna_gpu_divisor blocks; // Of channels.
    ulna_gpu_divisor patch;  // The side of a group's outputs,
    ulna_gpu_divisor region; // and of the inputs that they see.
    ulna_gpu_divisor row_tiles;
    ulna_gpu_divisor column_tiles;
    ulna_gpu_window window;
} ulna_gpu_pointwise_depthwise;

// A tensor as lines of elements. A line has one or more parts, each the work of `lanes` work-items.
typedef struct ulna_gpu_lines {
    unsigned count;
    unsigned length;
    ulna_gpu_divisor parts;
    unsigned part_length;
    unsigned lanes;
    unsigned lane_step; // How far apart a part's work-items are in their group.
    int zero_point;
    float scale;
    float factor; // The kernel says what this is.
    ulna_gpu_indexer across;
    ulna_gpu_indexer along;
} ulna_gpu_lines;

typedef struct ulna_gpu_rows {
    unsigned count;
    unsigned length;
    float epsilon;
} ulna_gpu_rows;

// One round of a top-k, which merges sorted runs this many at a time.
enum {
    ULNA_GPU_MERGED_RUNS = 16
};

// The input as [outer, length, inner]. Each line has `runs`, each the best of `span` elements.
typedef struct ulna_gpu_top_k {
    unsigned count;
    unsigned length;
    unsigned span;
    ulna_gpu_divisor inner;
    ulna_gpu_divisor runs;
    ulna_gpu_divisor places; // In a run, though the last may not fill them.
    unsigned merged_runs;
    unsigned merged_places;
} ulna_gpu_top_k;

// The elements that a gather takes from x, or that a scatter puts there.
typedef struct ulna_gpu_picks {
    unsigned count;
    int layer;
    ulna_gpu_indexer indexer; // Through x, and through the indexes' lists of coordinates.
    int sizes[ULNA_GPU_AXES]; // For each coordinate of a list.
    int strides[ULNA_GPU_AXES];
    // The picks as [outer, turns, inner]. Only those in one run of turns can be the same element.
    ulna_gpu_divisor turns;
    ulna_gpu_divisor inner;
    int zero_point;
    float scale;
} ulna_gpu_picks;

typedef struct ulna_gpu_resized_axis {
    ulna_gpu_divisor inner; // The output's elements in each position.
    ulna_gpu_divisor size;
    unsigned taps;
    unsigned first; // Its place in the tables of positions and weights.
    unsigned stride;
} ulna_gpu_resized_axis;

typedef struct ulna_gpu_resize {
    unsigned count;
    ulna_gpu_indexer others;                   // Along the axes that stay as they are.
    ulna_gpu_resized_axis axes[ULNA_GPU_AXES]; // The outermost first.
} ulna_gpu_resize;

typedef struct ulna_gpu_local_response {
    unsigned count;
    unsigned window_count;
    ulna_gpu_divisor inner;  // The elements within the window's innermost axis.
    ulna_gpu_indexer window; // An axis's second stride is the window's size along it.
    int before;
    int zero_point;
    float scale;
    float k;
    float alpha;
    float beta;
} ulna_gpu_local_response;

typedef struct ulna_gpu_attention {
    unsigned queries;
    unsigned keys;
    int reach_before;
    int reach_after;
    float scale;
    float softcap;
    ulna_gpu_divisor parts; // The groups that share a query's keys.
    ulna_gpu_divisor column_tiles;
    ulna_gpu_divisor query_tiles;
    ulna_gpu_divisor heads;
    ulna_gpu_divisor heads_per_key;
    // Between batch entries, heads and tokens; and for the mask, keys.
    unsigned query_strides[3];
    unsigned key_strides[3];
    unsigned value_strides[3];
    unsigned output_strides[3];
    unsigned mask_strides[4];
    unsigned offsets[3]; // Of the first query, key and value.
} ulna_gpu_attention;

typedef struct ulna_gpu_append_sizes {
    unsigned count;
    int layer;
    int zero; // The stored value that pads the past.
    unsigned past_slots;
    unsigned update_slots;
    unsigned output_slots;
    ulna_gpu_divisor slot_size;
    ulna_gpu_divisor turns; // The work-items that share a lane's slots.
    ulna_gpu_divisor lanes_per_start;
} ulna_gpu_append_sizes;

typedef struct ulna_gpu_rope {
    unsigned count;
    unsigned pairs;
    ulna_gpu_divisor size;
    ulna_gpu_indexer rows; // Through the tables.
} ulna_gpu_rope;

typedef struct ulna_gpu_source_view {
    unsigned offset;
    ulna_gpu_indexer indexer;
} ulna_gpu_source_view;

typedef struct ulna_gpu_rope_append {
    ulna_gpu_source_view sources[3]; // The queries, keys and values.
    ulna_gpu_rope ropes[2];
    ulna_gpu_append_sizes appends[2];
} ulna_gpu_rope_append;

// A recurrent layer's vectors are all in one table, which also has a scale and a zero point for
// each row of each matrix.
enum {
    ULNA_GPU_INPUT_BIAS,
    ULNA_GPU_HIDDEN_BIAS,
    ULNA_GPU_PEEPHOLES,
    ULNA_GPU_NORM_SCALES,
    ULNA_GPU_PROJECTION_BIAS,
    ULNA_GPU_INPUT_SCALES,
    ULNA_GPU_HIDDEN_SCALES,
    ULNA_GPU_PROJECTION_SCALES,
    ULNA_GPU_RECURRENT_PARTS,
};

typedef struct ulna_gpu_scaling {
    float scale;
    int zero_point;
    float low; // The range of steps.
    float high;
} ulna_gpu_scaling;

// As ulna_recurrent_sizes and ulna_recurrent_attrs. A clip is infinite if there is none.
typedef struct ulna_gpu_recurrent {
    unsigned steps;
    unsigned units;
    unsigned width;
    ulna_gpu_divisor shares; // The groups of each batch entry.
    unsigned share_units;
    unsigned step_stride;
    unsigned batch_stride;
    unsigned gate_rows;
    unsigned most_rows; // Of any matrix, in whole packets.
    int layer;
    unsigned parts[ULNA_GPU_RECURRENT_PARTS];
    ulna_gpu_scaling input;
    ulna_gpu_scaling hidden;
    ulna_gpu_scaling cell;
    ulna_gpu_scaling unprojected;
    float alphas[3];
    float betas[3];
    float gate_clip;
    float cell_clip;
    float projection_clip;
} ulna_gpu_recurrent;

// For both operators of ops/detection.h.
typedef struct ulna_gpu_detection {
    unsigned boxes;
    unsigned box_stride;
    unsigned classes;
    unsigned columns; // Of the scores.
    unsigned most;    // To keep in one suppression.
    unsigned max_detections;
    unsigned classes_per_detection;
    float score_threshold;
    float overlap_threshold;
    float scales[4];
} ulna_gpu_detection;

// The tensors as [outer, bins, inner, parts].
typedef struct ulna_gpu_fourier {
    unsigned count;
    unsigned length;
    float residue; // See ops/signal.h.
    unsigned input_bins;
    ulna_gpu_divisor output_bins;
    ulna_gpu_divisor inner;
} ulna_gpu_fourier;

typedef struct ulna_gpu_sample {
    unsigned count;
    ulna_gpu_divisor channels;
    ulna_gpu_divisor points; // Of each batch entry.
    int sizes[3];
} ulna_gpu_sample;

typedef struct ulna_gpu_regions {
    unsigned count;
    int layer;
    int batch;
    int height;
    int width;
    ulna_gpu_divisor channels;
    ulna_gpu_divisor rows; // Of cells.
    ulna_gpu_divisor columns;
    int samples;
    int max_samples;
    float scale;
} ulna_gpu_regions;

typedef struct ulna_gpu_random {
    unsigned count;
    unsigned seed;
} ulna_gpu_random;

typedef struct ulna_gpu_determinant {
    unsigned size;
} ulna_gpu_determinant;

#endif
