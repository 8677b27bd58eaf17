// What the stages of post-training quantization share. quantize.c has their order.
#ifndef ULNA_QUANTIZER_QUANTIZER_H
#define ULNA_QUANTIZER_QUANTIZER_H

#include "backends/traits.h"
#include "ops/conv.h"
#include "ops/resize.h"
#include "passes/match.h"
#include "quantizer/covariance.h"
#include "quantizer/histogram.h"
#include "ulna/inspect.h"
#include "ulna/quantize.h"

// What a node becomes if it is chosen. The first three read and write int8 tensors.
typedef enum ulna_form {
    ULNA_FORM_PRODUCT,
    ULNA_FORM_ARITHMETIC,
    ULNA_FORM_MOVEMENT, // Its inputs and outputs share one scale.
    ULNA_FORM_DYNAMIC,
    ULNA_FORM_WEIGHTS, // Only its weights, or its embedding table, are quantized.
    ULNA_FORM_FLOAT,   // It cannot be chosen.
} ulna_form;

// Weights as [output channels, taps..., input channels].
typedef struct ulna_rounded_weights {
    ulna_type type;
    ulna_shape shape;
    void *data;
    float *shifts;   // What rounding takes from each output channel, on average.
    bool is_shifted; // Whether any of those is not 0.
} ulna_rounded_weights;

// A node of the float model.
typedef struct ulna_candidate {
    const ulna_node *node;
    ulna_form form;
    bool is_chosen;
    const char *reason;   // Why it is not; or NULL.
    double saving;        // In the time of one elementwise operation on one element.
    double error;         // The outputs' largest with only this chosen; NaN until measured.
    double bound;         // Of that, as ulna_measured_error has it; 0 until then.
    const float *factors; // For each channel of a product's input, as prescale.c has them; or NULL.
    // Without and with those. Each is made on first use.
    const ulna_rounded_weights *weights[2];
} ulna_candidate;

// Of the range that a channel has in each sample.
typedef struct ulna_peak {
    ulna_range extreme;
    ulna_range mean;
} ulna_peak;

// A tensor of the float model.
typedef struct ulna_activation {
    // Of a tensor that calibration has seen.
    double elements; // In an average sample.
    ulna_histogram histogram;
    double samples;
    double rows;
    double *channel_sums;
    ulna_covariance covariance; // Only if a pointwise product reads it.
    ulna_peak *channel_peaks;
    float peak; // Of its set, while that is equalized.

    struct ulna_activation *parent; // In its set, of those that are scaled alike; or NULL.
} ulna_activation;

// A sample, with what the float model makes of it.
typedef struct ulna_held_out {
    ulna_tensor *inputs;
    ulna_tensor *outputs;
} ulna_held_out;

enum {
    ULNA_MAX_QUANTIZER_COPIES = 3
};

typedef struct ulna_quantizer {
    const ulna_model *source;
    ulna_quantize_settings settings;
    ulna_options *options;
    ulna_byte_products products;
    ulna_arena arena;

    // The optimized float model. Its nodes' ids are their positions, so any copy has the same.
    ulna_model *model;
    ulna_model *copies[ULNA_MAX_QUANTIZER_COPIES]; // Each borrows from the one before.
    int copy_count;
    int signature;

    ulna_candidate *candidates; // Graph by graph, in order of id; and so are the activations.
    size_t candidate_count;
    size_t *first_candidates;
    ulna_activation *activations;
    size_t activation_count;
    size_t *first_activations;

    ulna_held_out *held_out; // The first samples, in the order of ulna_read_sample.
    size_t held_out_count;

    int32_t *zeros; // The zero points of all weights.
    int64_t zero_count;

    ulna_clipping clipping;
    bool stores_halves; // The weights of the nodes that are not chosen are float16.
} ulna_quantizer;

#define ULNA_FOR_EACH_CANDIDATE(candidate, quantizer)                                              \
    for (ulna_candidate *candidate = (quantizer)->candidates;                                      \
         (candidate) < (quantizer)->candidates + (quantizer)->candidate_count; (candidate)++)

static inline const ulna_graph *ulna_entry_graph(const ulna_quantizer *quantizer) {
    return quantizer->model->graphs[quantizer->model->signatures[quantizer->signature].graph];
}

// NULL for a graph's results, or for no node.
static inline ulna_candidate *ulna_candidate_of(const ulna_quantizer *quantizer,
                                                const ulna_node *node) {
    return node && node->op
               ? &quantizer->candidates[quantizer->first_candidates[node->graph->index] + node->id]
               : NULL;
}

static inline ulna_activation *ulna_activation_of(const ulna_quantizer *quantizer,
                                                  const ulna_graph *graph,
                                                  const ulna_tensor *tensor) {
    return &quantizer->activations[quantizer->first_activations[graph->index] + tensor->id];
}

static inline bool ulna_form_is_static(ulna_form form) {
    return form <= ULNA_FORM_MOVEMENT;
}

// Whether the node, which may be NULL, is chosen to read and write int8 tensors.
static inline bool ulna_runs_in_int8(const ulna_quantizer *quantizer, const ulna_node *node) {
    const ulna_candidate *candidate = ulna_candidate_of(quantizer, node);
    return candidate && candidate->is_chosen && ulna_form_is_static(candidate->form);
}

// Whether a use is of the tensor's values, and not of its shape alone.
static inline bool ulna_reads_values(const ulna_use *use) {
    return !use->node->op || !(use->node->op->flags & ULNA_OP_READS_SHAPE);
}

// The size of the last axis; 0 if it is unknown.
static inline int64_t ulna_channel_count(const ulna_tensor *tensor) {
    return tensor->shape.rank > 0 ? ulna_max(ulna_tensor_dim(tensor, -1), 0) : 0;
}

// Whether input `index` holds values, and not sizes or the like.
static inline bool ulna_is_operand(const ulna_node *node, int index) {
    return ulna_is_float(node->inputs[index]) && (index == 0 || node->op != &ulna_op_resize);
}

// quantize.c
ulna_status ulna_show_progress(const ulna_quantizer *quantizer, const char *stage, size_t done,
                               size_t total, ulna_error *error);

// candidates.c
// Makes the tables for `quantizer->model`, and gives each node its form.
ulna_status ulna_list_candidates(ulna_quantizer *quantizer, ulna_error *error);
// After any calibration: sets each saving, and rules out the nodes that lack statistics.
void ulna_estimate_savings(const ulna_quantizer *quantizer);
// These times are in the unit of a saving.
typedef struct ulna_conversion_costs {
    double to_int8;
    double to_float;
} ulna_conversion_costs;
ulna_conversion_costs ulna_conversion_costs_of(const ulna_tensor *tensor,
                                               const ulna_activation *activation);
double ulna_estimate_float_time(const ulna_quantizer *quantizer);
// The constant matrix or filter of a product, or the table of a gather; NULL for any other node.
const ulna_tensor *ulna_weights_of(const ulna_node *node);
// Such weights as those of a convolution: a matmul's have one tap, and a table's rows are outputs.
ulna_conv_weights ulna_weights_layout_of(const ulna_node *node);
// Whether those are a plain matrix, which multiplies each row of the input alone.
bool ulna_is_pointwise(const ulna_node *node);
// The sets of activations, by union and find.
ulna_activation *ulna_set_of(ulna_activation *activation);
// Joins those that a node of ULNA_FORM_MOVEMENT reads and writes.
void ulna_join_moved_tensors(const ulna_quantizer *quantizer, const ulna_node *node);

// samples.c
// Reads the sample at `position`, in an order of which every start is spread over all samples, and
// checks it. The tensors last until the next call.
ulna_status ulna_read_sample(const ulna_quantizer *quantizer, size_t position,
                             ulna_tensor *out_inputs, ulna_error *error);
ulna_status ulna_open_session(const ulna_quantizer *quantizer, const ulna_model *model,
                              bool optimizes, ulna_session **out_session, ulna_error *error);
// Runs from a fresh state.
ulna_status ulna_run_sample(const ulna_quantizer *quantizer, ulna_session *session,
                            const ulna_tensor *inputs, ulna_error *error);
// Keeps the first samples, and the source model's outputs for them.
ulna_status ulna_hold_out_samples(ulna_quantizer *quantizer, ulna_error *error);
// A float tensor's values as aligned float32, in place if they are that already. NULL on failure.
const float *ulna_floats_of(const ulna_tensor *tensor, ulna_arena *scratch, ulna_error *error);

// calibrate.c. Both run the samples that are not held out.
ulna_status ulna_find_channel_peaks(ulna_quantizer *quantizer, ulna_error *error);
ulna_status ulna_calibrate(ulna_quantizer *quantizer, ulna_error *error);
// How far a channel is from `centre` at most: in the samples, and as it may be on other inputs.
float ulna_channel_peak(const ulna_activation *activation, int64_t channel, float centre);
float ulna_channel_reach(const ulna_activation *activation, int64_t channel, float centre);

// equalize.c: rescales the channels between the float model's products, and changes no output. The
// tables must then be made again.
ulna_status ulna_equalize(ulna_quantizer *quantizer, ulna_error *error);

// prescale.c
// After calibration: sets the candidate's factors, if they are worth having.
ulna_status ulna_find_prescaling(ulna_quantizer *quantizer, ulna_candidate *candidate,
                                 ulna_error *error);
// Those, if the present choice has the candidate's input in float; or NULL.
const float *ulna_prescaling_of(const ulna_quantizer *quantizer, const ulna_candidate *candidate);
ulna_range ulna_prescaled_range(const ulna_quantizer *quantizer, const ulna_candidate *candidate);
ulna_tensor *ulna_build_prescaled(ulna_builder *builder, ulna_tensor *x, const float *factors);

// weights.c
// Those that the present choice needs.
ulna_status ulna_round_weights(ulna_quantizer *quantizer, ulna_candidate *candidate,
                               const ulna_rounded_weights **out_weights, ulna_error *error);
ulna_dtype ulna_weights_dtype(const ulna_quantizer *quantizer, const ulna_node *node);
// One output channel's weights, as [taps, input channels].
void ulna_read_filter(const ulna_conv_weights *layout, const float *weights, int64_t channel,
                      float *out_row);
// Of a float constant; NaN if it has one.
float ulna_largest_magnitude(const ulna_tensor *constant);
// Whether the node's weights are worth keeping as float16, and do not overflow it.
bool ulna_suits_halves(const ulna_node *node);

// rewrite.c: a copy of the float model, with the chosen nodes quantized. A trial keeps the float
// model's inputs and outputs, and rounds those that are to be int8 inside.
ulna_status ulna_rewrite_chosen(ulna_quantizer *quantizer, bool is_trial, ulna_model **out_model,
                                ulna_error *error);

// measure.c
typedef struct ulna_measured_error {
    double error; // The largest of any output.
    double bound; // What the error on other samples is unlikely to pass.
} ulna_measured_error;

// Tries the present choice on the first `count` samples. The error and `out_outputs`, which may be
// NULL, are from those that are held out; any others can only raise the bound.
ulna_status ulna_measure_error(ulna_quantizer *quantizer, size_t count,
                               ulna_measured_error *out_measured,
                               ulna_quantized_output *out_outputs, ulna_error *error);
ulna_status ulna_measure_times(ulna_quantizer *quantizer, ulna_quantize_report *report,
                               ulna_error *error);

// choose.c: sets each candidate's `is_chosen` and `reason`, and the quantizer's last two members.
ulna_status ulna_choose_layers(ulna_quantizer *quantizer, ulna_error *error);

// report.c. The caller frees the report, even after a failure.
ulna_status ulna_make_report(ulna_quantizer *quantizer, const ulna_model *quantized,
                             ulna_quantize_report **out_report, ulna_error *error);

#endif
