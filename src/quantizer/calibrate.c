// Runs the float model on samples, and gathers statistics of every tensor that it computes.
#include "quantizer/quantizer.h"

enum {
    PEAK_SAMPLES = 128,
    FEW_SAMPLES = 24 // With more than this, what they show of a peak is trusted more.
};

typedef struct calibration calibration;

typedef ulna_status recorder(calibration *work, const ulna_tensor *declared,
                             ulna_activation *activation, const float *values, int64_t count);

// Failure is sticky, since an observer cannot fail.
struct calibration {
    ulna_quantizer *quantizer;
    const char *stage;
    recorder *record; // NULL to note only which nodes run.
    size_t first;     // The samples' positions.
    size_t end;
    ulna_arena scratch;
    ulna_status status;
    ulna_error *error;
};

static ulna_status record_peaks(calibration *work, const ulna_tensor *declared,
                                ulna_activation *activation, const float *values, int64_t count) {
    const int64_t channels = ulna_channel_count(declared);
    if (count == 0 || channels == 0) {
        return ULNA_OK;
    }
    const bool is_first = !activation->channel_peaks;
    if (is_first) {
        ULNA_TRY_NEW(activation->channel_peaks, &work->quantizer->arena, channels, work->error);
    }
    float *lows;
    float *highs;
    ULNA_TRY_NEW(lows, &work->scratch, channels, work->error);
    ULNA_TRY_NEW(highs, &work->scratch, channels, work->error);
    memcpy(lows, values, channels * sizeof *values);
    memcpy(highs, values, channels * sizeof *values);
    for (const float *row = values; row < values + count; row += channels) {
        for (int64_t c = 0; c < channels; c++) {
            lows[c] = row[c] < lows[c] ? row[c] : lows[c];
            highs[c] = row[c] > highs[c] ? row[c] : highs[c];
        }
    }
    activation->samples++;
    const float share = (float)(1 / activation->samples);
    for (int64_t c = 0; c < channels; c++) {
        ulna_peak *peak = &activation->channel_peaks[c];
        peak->extreme.min = is_first ? lows[c] : fminf(peak->extreme.min, lows[c]);
        peak->extreme.max = is_first ? highs[c] : fmaxf(peak->extreme.max, highs[c]);
        peak->mean.min += share * (lows[c] - peak->mean.min);
        peak->mean.max += share * (highs[c] - peak->mean.max);
    }
    return ULNA_OK;
}

static float distance_from(float centre, ulna_range range) {
    return fmaxf(range.max - centre, centre - range.min);
}

float ulna_channel_peak(const ulna_activation *activation, int64_t channel, float centre) {
    return distance_from(centre, activation->channel_peaks[channel].extreme);
}

// A channel that is weak in every sample will stay so, but one that seldom fires may yet be strong.
// Few samples also make channels that are alike seem to differ.
float ulna_channel_reach(const ulna_activation *activation, int64_t channel, float centre) {
    const float peak = ulna_channel_peak(activation, channel, centre);
    const float usual = distance_from(centre, activation->channel_peaks[channel].mean);
    const float doubt = (float)(FEW_SAMPLES / fmax(activation->samples, FEW_SAMPLES));
    return peak > 0 ? peak * powf(2 * peak / fmaxf(usual, 0), doubt) : 0;
}

static bool needs_covariance(const ulna_tensor *tensor) {
    const ulna_use *use = tensor->uses;
    while (use && !(use->node->op && ulna_is_pointwise(use->node))) {
        use = use->next;
    }
    return use && ulna_channel_count(tensor) > 1 &&
           ulna_channel_count(tensor) <= ULNA_MAX_COVARIED_CHANNELS;
}

static ulna_status record_distribution(calibration *work, const ulna_tensor *declared,
                                       ulna_activation *activation, const float *values,
                                       int64_t count) {
    const int64_t channels = ulna_channel_count(declared);
    if (!activation->histogram.counts) {
        ulna_arena *arena = &work->quantizer->arena;
        ULNA_TRY_NEW(activation->channel_sums, arena, channels, work->error);
        ULNA_TRY_NEW(activation->histogram.counts, arena, ULNA_HISTOGRAM_BINS, work->error);
    }
    ulna_histogram_add(&activation->histogram, values, count);
    ULNA_TRY(record_peaks(work, declared, activation, values, count));
    double *sums = activation->channel_sums;
    for (const float *row = values; channels > 0 && row < values + count; row += channels) {
        for (int64_t c = 0; c < channels; c++) {
            sums[c] += row[c];
        }
        activation->rows++;
    }
    return needs_covariance(declared)
               ? ulna_covariance_add(&activation->covariance, values, count / channels, channels,
                                     &work->quantizer->arena, work->error)
               : ULNA_OK;
}

// Whether the tensor may become int8, or a product may correct its bias by the tensor's means.
static bool needs_statistics(const ulna_quantizer *quantizer, const ulna_tensor *tensor) {
    const ulna_candidate *producer = ulna_candidate_of(quantizer, tensor->producer);
    bool is_needed = !producer || ulna_form_is_static(producer->form);
    for (const ulna_use *use = tensor->uses; use && !is_needed; use = use->next) {
        const ulna_candidate *reader = ulna_candidate_of(quantizer, use->node);
        is_needed = !reader || reader->form <= ULNA_FORM_DYNAMIC;
    }
    return is_needed && ulna_is_float(tensor);
}

static void record(calibration *work, const ulna_graph *graph, const ulna_tensor *declared,
                   const ulna_tensor *tensor) {
    ulna_activation *activation = ulna_activation_of(work->quantizer, graph, declared);
    const int64_t count = (int64_t)ulna_tensor_count(tensor);
    activation->elements += (double)count / (double)(work->end - work->first);
    if (work->status == ULNA_OK && work->record && needs_statistics(work->quantizer, declared)) {
        const float *values = ulna_floats_of(tensor, &work->scratch, work->error);
        work->status =
            values ? work->record(work, declared, activation, values, count) : ULNA_OUT_OF_MEMORY;
        ulna_arena_clear(&work->scratch);
    }
}

// The compiled model's nodes have the float model's ids, but for those that compiling added.
static void observe(void *context, const ulna_node *node, size_t index, const ulna_tensor *tensor) {
    calibration *work = context;
    const ulna_graph *graph = work->quantizer->model->graphs[node->graph->index];
    if (node->id < graph->node_count) {
        const ulna_node *original = ulna_candidate_of(work->quantizer, node)->node;
        record(work, graph, original->outputs[index], tensor);
    }
}

static ulna_status run_samples(calibration *work, ulna_session *session, ulna_error *error) {
    ulna_quantizer *quantizer = work->quantizer;
    const ulna_graph *graph = ulna_entry_graph(quantizer);
    ulna_tensor *inputs;
    ULNA_TRY_NEW(inputs, &quantizer->arena, graph->input_count, error);
    ulna_session_set_observer(session, observe, work);
    for (size_t position = work->first; position < work->end; position++) {
        ULNA_TRY(ulna_show_progress(quantizer, work->stage, position - work->first,
                                    work->end - work->first, error));
        ULNA_TRY(ulna_read_sample(quantizer, position, inputs, error));
        for (int i = 0; i < graph->input_count; i++) {
            record(work, graph, graph->inputs[i], &inputs[i]);
        }
        ULNA_TRY(ulna_run_sample(quantizer, session, inputs, error));
        ULNA_TRY(work->status);
    }
    return ULNA_OK;
}

static ulna_status gather_statistics(calibration work, ulna_error *error) {
    work.scratch.memory = work.quantizer->arena.memory;
    work.error = error;
    ulna_session *session;
    ULNA_TRY(ulna_open_session(work.quantizer, work.quantizer->model, false, &session, error));
    const ulna_status status = run_samples(&work, session, error);
    ulna_session_free(session);
    return status;
}

ulna_status ulna_find_channel_peaks(ulna_quantizer *quantizer, ulna_error *error) {
    const size_t first = quantizer->held_out_count;
    const size_t end =
        (size_t)ulna_min((int64_t)first + PEAK_SAMPLES, (int64_t)quantizer->settings.sample_count);
    return gather_statistics(
        (calibration){quantizer, "Balancing the channels", record_peaks, first, .end = end}, error);
}

// The values beyond which an activation function no longer changes, to well within one level.
static ulna_range saturation_of(const ulna_unary_attrs *attrs) {
    const float a = attrs->alpha;
    const float b = attrs->beta;
    switch (attrs->kind) {
    case ULNA_UNARY_CLAMP:
        return (ulna_range){fminf(a, 0), fmaxf(b, 0)};
    case ULNA_UNARY_HARD_SIGMOID:
        return a > 0 ? (ulna_range){fminf(-b / a, 0), fmaxf((1 - b) / a, 0)}
                     : (ulna_range){-INFINITY, INFINITY};
    case ULNA_UNARY_HARD_SWISH:
        return (ulna_range){-3, INFINITY};
    case ULNA_UNARY_SIGMOID:
        return (ulna_range){-12, 12};
    case ULNA_UNARY_TANH:
        return (ulna_range){-5, 5};
    case ULNA_UNARY_SWISH:
        return (ulna_range){a > 0 ? -10 / a : -INFINITY, INFINITY};
    case ULNA_UNARY_GELU:
    case ULNA_UNARY_GELU_TANH:
        return (ulna_range){-4, INFINITY};
    default:
        return (ulna_range){-INFINITY, INFINITY};
    }
}

ulna_status ulna_calibrate(ulna_quantizer *quantizer, ulna_error *error) {
    if (quantizer->settings.scheme != ULNA_QUANTIZE_INT8) {
        return gather_statistics((calibration){quantizer, "Finding the layers that run",
                                               .end = quantizer->held_out_count},
                                 error);
    }
    ULNA_TRY(gather_statistics((calibration){quantizer, "Calibrating", record_distribution,
                                             quantizer->held_out_count,
                                             .end = quantizer->settings.sample_count},
                               error));
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        const ulna_node *node = candidate->node;
        ULNA_TRY(ulna_find_prescaling(quantizer, candidate, error));
        if (node->op == &ulna_op_unary && ulna_value_reader(node->inputs[0]) == node) {
            ulna_histogram *seen =
                &ulna_activation_of(quantizer, node->graph, node->inputs[0])->histogram;
            if (seen->counts) {
                ulna_histogram_clamp(seen, saturation_of(node->attrs));
            }
        }
    }
    return ULNA_OK;
}
