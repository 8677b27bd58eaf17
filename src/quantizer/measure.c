// Compares a quantized model with the float one on the held-out samples: its error, and its time.
#include "platform/platform.h"
#include "quantizer/quantizer.h"

// The bound is this many standard errors above the error, and at least this factor of it.
static const double STANDARD_ERRORS = 4;
static const double LEAST_MARGIN = 1.2;
static const double LEAST_CONTRAST = 0.05;

static const double TIMING_SECONDS = 0.5;
enum {
    MIN_CENTRED_CLASSES = 10, // A shorter vector is as likely a box or a pose.
    MIN_TIMED_ROUNDS = 3,
    RUNS_PER_ROUND = 3,
    MAX_TIMED_ROUNDS = 200
};

// Squared norms; or for integers, counts of the values that differ and of all.
typedef struct deviation {
    double noise;
    double signal;
} deviation;

// Of one output, over the samples.
typedef struct tally {
    deviation sum;
    double noise_squares;
    double signal_squares;
    double products;
    double offsets; // The part of the signal that is the mean of a vector of scores.
    double top_classes;
    double agreements;
} tally;

static ulna_status compare(const ulna_tensor *output, const ulna_tensor *wanted,
                           ulna_arena *scratch, deviation *out_deviation, ulna_error *error) {
    const int64_t count = (int64_t)ulna_tensor_count(wanted);
    const bool has_shape = ulna_shape_equal(&output->shape, &wanted->shape);
    deviation found = {0};
    if (ulna_is_float(wanted)) {
        const float *a = ulna_floats_of(output, scratch, error);
        const float *b = a ? ulna_floats_of(wanted, scratch, error) : NULL;
        ULNA_TRY(b ? ULNA_OK : ULNA_OUT_OF_MEMORY);
        for (int64_t i = 0; i < count; i++) {
            found.signal += isfinite(b[i]) ? (double)b[i] * b[i] : 0;
            if (has_shape && a[i] != b[i] && !(isnan(a[i]) && isnan(b[i]))) {
                const double difference = (double)a[i] - b[i];
                found.noise += isfinite(difference) ? difference * difference : INFINITY;
            }
        }
    } else {
        found.signal = (double)count;
        for (int64_t i = 0; has_shape && i < count; i++) {
            found.noise += ulna_get_real(output, i) != ulna_get_real(wanted, i);
        }
    }
    // Another number of detections, say, counts as a wholly wrong sample.
    found.noise = has_shape ? found.noise : fmax(found.signal, 1);
    *out_deviation = found;
    return ULNA_OK;
}

static int64_t top_class(const ulna_tensor *scores, int64_t first, int64_t classes) {
    int64_t best = first;
    for (int64_t i = first; i < first + classes; i++) {
        best = ulna_get_real(scores, i) > ulna_get_real(scores, best) ? i : best;
    }
    return best;
}

// Scores have one axis of classes, after any batch, and no other of more than one element.
static void tally_scores(const ulna_tensor *output, const ulna_tensor *wanted, tally *total) {
    const ulna_shape *shape = &wanted->shape;
    int64_t classes = 1;
    for (int axis = shape->rank > 1; axis < shape->rank; axis++) {
        classes = ulna_max(classes, shape->dims[axis]);
    }
    if (!ulna_is_float(wanted) || classes < 2 || !ulna_shape_equal(shape, &output->shape) ||
        ulna_shape_product(shape, shape->rank > 1, shape->rank) != classes) {
        return;
    }
    for (int64_t first = 0; first < ulna_shape_count(shape); first += classes) {
        double sum = 0;
        for (int64_t i = first; i < first + classes; i++) {
            sum += ulna_get_real(wanted, i);
        }
        total->offsets +=
            classes >= MIN_CENTRED_CLASSES && isfinite(sum) ? sum * sum / (double)classes : 0;
        total->top_classes++;
        total->agreements += top_class(output, first, classes) == top_class(wanted, first, classes);
    }
}

static ulna_status tally_sample(const ulna_quantizer *quantizer, const ulna_session *session,
                                const ulna_tensor *wanted, tally *tallies, ulna_error *error) {
    ulna_arena scratch = {.memory = quantizer->arena.memory};
    ulna_status status = ULNA_OK;
    for (int i = 0; status == ULNA_OK && i < ulna_entry_graph(quantizer)->results.input_count;
         i++) {
        const ulna_tensor *output = ulna_session_output(session, i);
        deviation found = {0};
        status = compare(output, &wanted[i], &scratch, &found, error);
        tally *total = &tallies[i];
        total->sum = (deviation){total->sum.noise + found.noise, total->sum.signal + found.signal};
        total->noise_squares += found.noise * found.noise;
        total->signal_squares += found.signal * found.signal;
        total->products += found.noise * found.signal;
        tally_scores(output, &wanted[i], total);
    }
    ulna_arena_clear(&scratch);
    return status;
}

// The standard error is that of a ratio of two sums.
static ulna_measured_error summarize(const tally *total, double samples, bool is_float) {
    if (total->sum.noise == 0) {
        return (ulna_measured_error){0};
    }
    const double ratio = total->sum.noise / total->sum.signal;
    const double residuals =
        total->noise_squares - ratio * (2 * total->products - ratio * total->signal_squares);
    const double variance = samples > 1 ? fmax(residuals, 0) * samples / (samples - 1) : 0;
    const double high = ratio + STANDARD_ERRORS * sqrt(variance) / total->sum.signal;
    const double error = is_float ? sqrt(ratio) : ratio;
    // What all scores have in common tells no class from another, and must not hide their error.
    const double strictness =
        1 / sqrt(fmax(1 - total->offsets / total->sum.signal, LEAST_CONTRAST));
    return (ulna_measured_error){
        error, strictness * fmax(is_float ? sqrt(high) : high, LEAST_MARGIN * error)};
}

// The caller frees both, even after a failure: the session may read the model's constants.
typedef struct trial {
    ulna_model *model;
    ulna_session *session;
} trial;

static ulna_status open_trial(ulna_quantizer *quantizer, trial *out_trial, ulna_error *error) {
    *out_trial = (trial){0};
    ULNA_TRY(ulna_rewrite_chosen(quantizer, true, &out_trial->model, error));
    return ulna_open_session(quantizer, out_trial->model, true, &out_trial->session, error);
}

static void close_trial(trial *opened) {
    ulna_session_free(opened->session);
    ulna_model_free(opened->model);
}

static ulna_status tally_held_out(const ulna_quantizer *quantizer, ulna_session *session,
                                  size_t count, tally *tallies, ulna_error *error) {
    for (size_t s = 0; s < count; s++) {
        const ulna_held_out *sample = &quantizer->held_out[s];
        ULNA_TRY(ulna_run_sample(quantizer, session, sample->inputs, error));
        ULNA_TRY(tally_sample(quantizer, session, sample->outputs, tallies, error));
    }
    return ULNA_OK;
}

// These are not kept, so each is read again and run by the source model too.
static ulna_status tally_others(ulna_quantizer *quantizer, ulna_session *session,
                                ulna_session *source, size_t end, tally *tallies,
                                ulna_error *error) {
    const ulna_graph *graph = ulna_entry_graph(quantizer);
    ulna_tensor *inputs;
    ulna_tensor *wanted;
    ULNA_TRY_NEW(inputs, &quantizer->arena, graph->input_count, error);
    ULNA_TRY_NEW(wanted, &quantizer->arena, graph->results.input_count, error);
    for (size_t position = quantizer->held_out_count; position < end; position++) {
        ULNA_TRY(ulna_read_sample(quantizer, position, inputs, error));
        ULNA_TRY(ulna_run_sample(quantizer, source, inputs, error));
        ULNA_TRY(ulna_run_sample(quantizer, session, inputs, error));
        for (int i = 0; i < graph->results.input_count; i++) {
            wanted[i] = *ulna_session_output(source, i);
        }
        ULNA_TRY(tally_sample(quantizer, session, wanted, tallies, error));
    }
    return ULNA_OK;
}

static ulna_measured_error find_worst(const ulna_node *results, const tally *tallies, size_t count,
                                      ulna_quantized_output *out_outputs) {
    ulna_measured_error worst = {0};
    for (int i = 0; i < results->input_count; i++) {
        const tally *total = &tallies[i];
        const ulna_measured_error found =
            summarize(total, (double)count, ulna_is_float(results->inputs[i]));
        worst.error = fmax(worst.error, found.error);
        worst.bound = fmax(worst.bound, found.bound);
        if (out_outputs) {
            out_outputs[i].error = found.error;
            out_outputs[i].agreement =
                total->top_classes > 0 ? total->agreements / total->top_classes : NAN;
        }
    }
    return worst;
}

ulna_status ulna_measure_error(ulna_quantizer *quantizer, size_t count,
                               ulna_measured_error *out_measured,
                               ulna_quantized_output *out_outputs, ulna_error *error) {
    const ulna_node *results = &ulna_entry_graph(quantizer)->results;
    const size_t held_out = count < quantizer->held_out_count ? count : quantizer->held_out_count;
    tally *tallies;
    ULNA_TRY_NEW(tallies, &quantizer->arena, results->input_count, error);
    trial opened;
    ulna_session *source = NULL;
    ulna_status status = open_trial(quantizer, &opened, error);
    status = status ? status : tally_held_out(quantizer, opened.session, held_out, tallies, error);
    *out_measured = find_worst(results, tallies, held_out, out_outputs);
    if (status == ULNA_OK && count > held_out) {
        status = ulna_open_session(quantizer, quantizer->source, true, &source, error);
        status = status ? status
                        : tally_others(quantizer, opened.session, source, count, tallies, error);
        out_measured->bound =
            fmax(out_measured->bound, find_worst(results, tallies, count, NULL).bound);
    }
    ulna_session_free(source);
    close_trial(&opened);
    return status;
}

// ---- Time ---------------------------------------------------------------------------------------

static ulna_status time_round(const ulna_quantizer *quantizer, ulna_session *session,
                              double *fastest, ulna_error *error) {
    ULNA_TRY(ulna_run_sample(quantizer, session, quantizer->held_out[0].inputs, error));
    for (int run = 1; run < RUNS_PER_ROUND; run++) {
        const double start = ulna_clock_seconds();
        ULNA_TRY(ulna_session_run(session, error));
        *fastest = fmin(*fastest, ulna_clock_seconds() - start);
    }
    return ULNA_OK;
}

// The two take turns, so that a busy machine slows both alike.
static ulna_status time_both(const ulna_quantizer *quantizer, ulna_session *before,
                             ulna_session *after, ulna_quantize_report *report, ulna_error *error) {
    const double end = ulna_clock_seconds() + TIMING_SECONDS;
    for (int round = 0;
         round < MIN_TIMED_ROUNDS || (round < MAX_TIMED_ROUNDS && ulna_clock_seconds() < end);
         round++) {
        ULNA_TRY(time_round(quantizer, before, &report->seconds_before, error));
        ULNA_TRY(time_round(quantizer, after, &report->seconds_after, error));
    }
    return ULNA_OK;
}

ulna_status ulna_measure_times(ulna_quantizer *quantizer, ulna_quantize_report *report,
                               ulna_error *error) {
    ulna_session *before;
    ULNA_TRY(ulna_open_session(quantizer, quantizer->source, true, &before, error));
    trial after;
    ulna_status status = open_trial(quantizer, &after, error);
    if (status == ULNA_OK) {
        status = time_both(quantizer, before, after.session, report, error);
    }
    close_trial(&after);
    ulna_session_free(before);
    return status;
}
