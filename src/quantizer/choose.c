// Mixed precision: chooses the layers to quantize. A layer saves time and adds error, and a tensor
// between a float layer and an int8 one costs a conversion. For any price that is put on error, the
// best choice is a minimum cut. The search is for the lowest price that meets the limit.
#include <string.h>

#include "ops/movement.h"
#include "ops/resize.h"
#include "quantizer/min_cut.h"
#include "quantizer/quantizer.h"

enum {
    MIN_PROBE_SAMPLES = 2,
    MAX_TRIAL_SAMPLES = 256,
    PRICE_STEPS = 14
};

// Some networks lean on their largest activations, and others lose precision to stray ones. The
// outputs decide among these.
static const ulna_clipping CLIPPINGS[] = {
    {.weight = 4},
    {.weight = 64},
    {.weight = 64, .headroom = 1},
    {.weight = 0.5},
    {.weight = 4, .outlier_share = 1e-3},
    {.weight = 4, .outlier_share = 0.03},
};
enum {
    CLIPPING_COUNT = ULNA_COUNT_OF(CLIPPINGS)
};
// The samples show the error of rounding well, but that of clipping comes from rare inputs. So a
// limit on the error needs room beyond the ranges that they favour, and twice as much where those
// ignore outliers.
static const double SAFETY_HEADROOM = 1.5;
// That risk is not worth taking for little gain. A choice may use the whole limit only if it saves
// this share of the time.
static const double AMPLE_GAIN = 0.25;
// How much time the probes of single layers may take together, in the unit of a saving; and
// likewise the trials of choices.
static const double PROBE_BUDGET = 4e10;
// A layer's squared error is taken to be within these, in units of the limit's square.
static const double LEAST_HARM = 1e-6;
static const double MOST_HARM = 1e6;

typedef struct chooser {
    ulna_quantizer *quantizer;
    bool *is_worthwhile; // By candidate: it is chosen when error costs nothing.
    double total_saving;
    double float_time;
    double net_saving; // Of the latest cut, after its conversions.
} chooser;

// ---- The cut ------------------------------------------------------------------------------------

static size_t vertex_of(const ulna_quantizer *quantizer, const ulna_candidate *candidate) {
    return ULNA_CUT_FIRST_VERTEX + (size_t)(candidate - quantizer->candidates);
}

// The sink's side is float.
static size_t side_of(const ulna_quantizer *quantizer, const ulna_node *node, bool is_int8_edge) {
    const ulna_candidate *candidate = ulna_candidate_of(quantizer, node);
    if (!candidate) {
        return is_int8_edge ? ULNA_CUT_SOURCE : ULNA_CUT_SINK;
    }
    return ulna_form_is_static(candidate->form) ? vertex_of(quantizer, candidate) : ULNA_CUT_SINK;
}

// One vertex is int8 if any reader is, and another float if any is. So each conversion is charged
// once, however many read it.
static ulna_status add_conversions(const ulna_quantizer *quantizer, ulna_cut_graph *cut,
                                   const ulna_graph *graph, const ulna_tensor *tensor,
                                   ulna_error *error) {
    const ulna_activation *activation = ulna_activation_of(quantizer, graph, tensor);
    if (!activation->histogram.counts) {
        return ULNA_OK;
    }
    const ulna_quantize_settings *settings = &quantizer->settings;
    const ulna_conversion_costs costs = ulna_conversion_costs_of(tensor, activation);
    const size_t producer = side_of(quantizer, tensor->producer, settings->int8_inputs);
    const size_t any_int8 = cut->vertex_count++;
    const size_t any_float = cut->vertex_count++;
    ULNA_TRY(ulna_cut_add_edge(cut, any_int8, producer, costs.to_int8, error));
    ULNA_TRY(ulna_cut_add_edge(cut, producer, any_float, costs.to_float, error));
    for (const ulna_use *use = tensor->uses; use; use = use->next) {
        if (ulna_reads_values(use)) {
            const size_t reader = side_of(quantizer, use->node, settings->int8_outputs);
            ULNA_TRY(ulna_cut_add_edge(cut, reader, any_int8, INFINITY, error));
            ULNA_TRY(ulna_cut_add_edge(cut, any_float, reader, INFINITY, error));
        }
    }
    return ULNA_OK;
}

static double gain_of(const ulna_quantizer *quantizer, const ulna_candidate *candidate,
                      double price) {
    if (quantizer->settings.all_layers && ulna_weights_of(candidate->node)) {
        return INFINITY;
    }
    const double share = candidate->bound / quantizer->settings.max_error;
    return candidate->saving - price * fmin(fmax(share * share, LEAST_HARM), MOST_HARM);
}

static ulna_status solve(chooser *work, double price, ulna_arena *scratch, ulna_error *error) {
    const ulna_quantizer *quantizer = work->quantizer;
    ulna_cut_graph cut = {scratch,
                          .vertex_count = ULNA_CUT_FIRST_VERTEX + quantizer->candidate_count};
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        const size_t vertex = vertex_of(quantizer, candidate);
        const double gain = gain_of(quantizer, candidate, price);
        if (candidate->form != ULNA_FORM_FLOAT) {
            ULNA_TRY(gain > 0 ? ulna_cut_add_edge(&cut, ULNA_CUT_SOURCE, vertex, gain, error)
                              : ulna_cut_add_edge(&cut, vertex, ULNA_CUT_SINK, -gain, error));
        }
    }
    for (int g = 0; g < quantizer->model->graph_count; g++) {
        const ulna_graph *graph = quantizer->model->graphs[g];
        for (int32_t t = 0; t < graph->tensor_count; t++) {
            ULNA_TRY(add_conversions(quantizer, &cut, graph, graph->tensors[t], error));
        }
    }
    bool *is_quantized;
    ULNA_TRY(ulna_cut_solve(&cut, &is_quantized, error));
    // The cut has paid for the conversions, for the gains that it forgoes, and for the losses that
    // it takes.
    work->net_saving = -cut.cost;
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        const double gain =
            candidate->form == ULNA_FORM_FLOAT ? 0 : gain_of(quantizer, candidate, price);
        candidate->is_chosen = is_quantized[vertex_of(quantizer, candidate)];
        work->net_saving +=
            candidate->is_chosen ? candidate->saving + fmax(-gain, 0) : fmax(gain, 0);
    }
    return ULNA_OK;
}

// A higher price chooses a subset, so the count tells one choice from another.
static ulna_status choose_at(chooser *work, double price, size_t *out_count, ulna_error *error) {
    ulna_arena scratch = {.memory = work->quantizer->arena.memory};
    const ulna_status status = solve(work, price, &scratch, error);
    ulna_arena_clear(&scratch);
    *out_count = 0;
    ULNA_FOR_EACH_CANDIDATE(candidate, work->quantizer) {
        *out_count += candidate->is_chosen;
    }
    return status;
}

// ---- Trials -------------------------------------------------------------------------------------

// A rare sample can be far worse than the rest, so a small model is tried on more than the held-out
// ones.
static ulna_status try_choice(const chooser *work, ulna_measured_error *out_measured,
                              ulna_error *error) {
    ulna_quantizer *quantizer = work->quantizer;
    const double affordable = quantizer->settings.scheme == ULNA_QUANTIZE_INT8
                                  ? PROBE_BUDGET / (PRICE_STEPS * work->total_saving)
                                  : 0;
    const double count =
        fmin(fmin(affordable, MAX_TRIAL_SAMPLES), (double)quantizer->settings.sample_count);
    return ulna_measure_error(quantizer, (size_t)fmax(count, (double)quantizer->held_out_count),
                              out_measured, NULL, error);
}

// The error that the latest cut is worth.
static double allowed_error(const chooser *work) {
    const ulna_quantize_settings *settings = &work->quantizer->settings;
    const double share = work->net_saving / (AMPLE_GAIN * work->float_time);
    return settings->max_error *
           (settings->scheme == ULNA_QUANTIZE_INT8 && share < 1 ? sqrt(fmax(share, 0)) : 1);
}

static void use_clipping(ulna_quantizer *quantizer, size_t index) {
    quantizer->clipping = CLIPPINGS[index];
    const double safety = SAFETY_HEADROOM * (CLIPPINGS[index].outlier_share > 0 ? 2 : 1);
    quantizer->clipping.headroom += quantizer->settings.all_layers ? 0 : safety;
}

// Each clipping's bound, with the present choice. The first is known.
static ulna_status try_clippings(const chooser *work, double *bounds, ulna_error *error) {
    for (size_t i = 1; i < CLIPPING_COUNT; i++) {
        ULNA_TRY(ulna_show_progress(work->quantizer, "Choosing ranges", i, CLIPPING_COUNT, error));
        use_clipping(work->quantizer, i);
        ulna_measured_error measured;
        ULNA_TRY(try_choice(work, &measured, error));
        bounds[i] = measured.bound;
    }
    return ULNA_OK;
}

static size_t best_clipping(const double *bounds, bool may_ignore_outliers) {
    size_t best = 0;
    for (size_t i = 1; i < CLIPPING_COUNT; i++) {
        const bool is_allowed = may_ignore_outliers || CLIPPINGS[i].outlier_share == 0;
        best = is_allowed && bounds[i] < bounds[best] ? i : best;
    }
    return best;
}

// Moving one tensor loses nothing. Joining several may, since they then share a scale.
static bool may_add_error(const ulna_candidate *candidate) {
    const ulna_op *op = candidate->node->op;
    return candidate->form != ULNA_FORM_MOVEMENT || op == &ulna_op_concat || op == &ulna_op_resize;
}

// Measures the error of each layer that is worth quantizing, with all the others in float.
static ulna_status probe_layers(const chooser *work, ulna_error *error) {
    ulna_quantizer *quantizer = work->quantizer;
    size_t total = 0;
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        total += work->is_worthwhile[candidate - quantizer->candidates] && may_add_error(candidate);
        candidate->is_chosen = false;
    }
    const double affordable = PROBE_BUDGET / ((double)total * work->total_saving + 1);
    const size_t samples =
        (size_t)fmin(fmax(affordable, MIN_PROBE_SAMPLES), (double)quantizer->held_out_count);
    size_t done = 0;
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        if (work->is_worthwhile[candidate - quantizer->candidates] && may_add_error(candidate)) {
            ULNA_TRY(ulna_show_progress(quantizer, "Measuring each layer", done++, total, error));
            ulna_measured_error measured;
            candidate->is_chosen = true;
            ULNA_TRY(ulna_measure_error(quantizer, samples, &measured, NULL, error));
            candidate->is_chosen = false;
            candidate->error = measured.error;
            candidate->bound = measured.bound;
        }
    }
    return ULNA_OK;
}

// One end of the search.
typedef struct bracket {
    double price;
    size_t count;
    bool is_worth_its_error;
} bracket;

// From a choice that fails, finds the lowest price whose choice meets the limit; or with
// `weighs_gain`, is worth its error. That choice may be of no layers.
static ulna_status bisect(chooser *work, bool weighs_gain, bracket *choice, double *least_error,
                          ulna_error *error) {
    ulna_quantizer *quantizer = work->quantizer;
    bracket over = *choice;
    bracket within = {work->total_saving / LEAST_HARM, 0, true};
    for (int step = 0; step < PRICE_STEPS; step++) {
        ULNA_TRY(ulna_show_progress(quantizer,
                                    weighs_gain ? "Weighing the gain" : "Choosing layers", step,
                                    PRICE_STEPS, error));
        bracket middle = {sqrt(over.price * within.price), 0, within.is_worth_its_error};
        ULNA_TRY(choose_at(work, middle.price, &middle.count, error));
        bool is_within = middle.count <= within.count;
        if (!is_within && middle.count < over.count) {
            ulna_measured_error measured;
            ULNA_TRY(try_choice(work, &measured, error));
            middle.is_worth_its_error = measured.bound <= allowed_error(work);
            is_within = weighs_gain ? middle.is_worth_its_error
                                    : measured.bound <= quantizer->settings.max_error;
            *least_error = fmin(*least_error, measured.bound);
        }
        *(is_within ? &within : &over) = middle;
    }
    *choice = within;
    return ULNA_OK;
}

// Starts from a choice of `count` layers that has too much error. A smaller choice is also allowed
// less, and so may fail where a larger one passes. The first search therefore heeds only the limit.
static ulna_status search_price(chooser *work, size_t count, double *least_error,
                                ulna_error *error) {
    ULNA_TRY(probe_layers(work, error));
    bracket choice = {work->total_saving * LEAST_HARM, count, false};
    ULNA_TRY(bisect(work, false, &choice, least_error, error));
    if (!choice.is_worth_its_error) {
        ULNA_TRY(bisect(work, true, &choice, least_error, error));
    }
    return choose_at(work, choice.price, &count, error);
}

static double chosen_saving(const ulna_quantizer *quantizer) {
    double saving = 0;
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        saving += candidate->is_chosen ? fabs(candidate->saving) : 0;
    }
    return saving;
}

// Clipping outliers may be best with every layer quantized, and yet spoil one sample at each layer,
// so that few can be chosen. This searches again with another clipping, and keeps the better
// choice.
static ulna_status search_again(chooser *work, size_t count, size_t clipping, double *least_error,
                                ulna_error *error) {
    ulna_quantizer *quantizer = work->quantizer;
    const ulna_clipping first_clipping = quantizer->clipping;
    const double first_saving = chosen_saving(quantizer);
    ulna_candidate *first;
    ULNA_TRY_NEW(first, &quantizer->arena, quantizer->candidate_count, error);
    memcpy(first, quantizer->candidates, quantizer->candidate_count * sizeof *first);
    use_clipping(quantizer, clipping);
    ULNA_TRY(search_price(work, count, least_error, error));
    if (chosen_saving(quantizer) <= first_saving) {
        quantizer->clipping = first_clipping;
        memcpy(quantizer->candidates, first, quantizer->candidate_count * sizeof *first);
    }
    return ULNA_OK;
}

static ulna_status meet_limit(chooser *work, size_t count, ulna_error *error) {
    ulna_quantizer *quantizer = work->quantizer;
    const double limit = quantizer->settings.max_error;
    ulna_measured_error measured;
    ULNA_TRY(ulna_show_progress(quantizer, "Measuring the error", 0, 1, error));
    ULNA_TRY(try_choice(work, &measured, error));
    double bounds[CLIPPING_COUNT] = {measured.bound};
    size_t best = 0;
    if (quantizer->settings.scheme == ULNA_QUANTIZE_INT8 && count > 0) {
        ULNA_TRY(try_clippings(work, bounds, error));
        best = best_clipping(bounds, true);
        use_clipping(quantizer, best);
    }
    double least_error = bounds[best];
    if (quantizer->settings.all_layers || least_error <= allowed_error(work)) {
        return ULNA_OK;
    }
    ULNA_TRY(search_price(work, count, &least_error, error));
    if (CLIPPINGS[best].outlier_share > 0 && chosen_saving(quantizer) < work->total_saving / 2) {
        ULNA_TRY(search_again(work, count, best_clipping(bounds, false), &least_error, error));
    }
    if (chosen_saving(quantizer) == 0 && least_error > limit) {
        return ulna_fail(error, ULNA_LIMIT_EXCEEDED,
                         "no layer can be quantized within a max error of %g; the least that was "
                         "reached, with its margin, is %.2g. Nothing was written",
                         limit, least_error);
    }
    return ULNA_OK;
}

// The layers that stay in float keep their weights in float16, if the limit has room for that.
static ulna_status try_halves(const chooser *work, ulna_error *error) {
    ulna_quantizer *quantizer = work->quantizer;
    bool has_any = false;
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        has_any = has_any || (!candidate->is_chosen && ulna_suits_halves(candidate->node));
    }
    quantizer->stores_halves = has_any;
    if (has_any) {
        ulna_measured_error measured;
        ULNA_TRY(try_choice(work, &measured, error));
        quantizer->stores_halves = measured.bound <= quantizer->settings.max_error;
    }
    return ULNA_OK;
}

static void give_reasons(const chooser *work) {
    ULNA_FOR_EACH_CANDIDATE(candidate, work->quantizer) {
        if (!candidate->is_chosen && !candidate->reason && candidate->form != ULNA_FORM_FLOAT &&
            candidate->form != ULNA_FORM_MOVEMENT) {
            candidate->reason = work->is_worthwhile[candidate - work->quantizer->candidates]
                                    ? "it adds too much error for the time that it saves"
                                    : "it would not be faster";
        }
    }
}

ulna_status ulna_choose_layers(ulna_quantizer *quantizer, ulna_error *error) {
    chooser work = {.quantizer = quantizer,
                    .total_saving = 1,
                    .float_time = ulna_estimate_float_time(quantizer)};
    ULNA_TRY_NEW(work.is_worthwhile, &quantizer->arena, quantizer->candidate_count, error);
    use_clipping(quantizer, 0);
    quantizer->stores_halves = quantizer->settings.scheme == ULNA_QUANTIZE_WEIGHTS_FLOAT16;
    size_t count;
    ULNA_TRY(choose_at(&work, 0, &count, error));
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        work.is_worthwhile[candidate - quantizer->candidates] = candidate->is_chosen;
    }
    work.total_saving += chosen_saving(quantizer);
    if (quantizer->held_out_count > 0) {
        ULNA_TRY(meet_limit(&work, count, error));
        if (!quantizer->stores_halves && !quantizer->settings.all_layers) {
            ULNA_TRY(try_halves(&work, error));
        }
    }
    give_reasons(&work);
    return ULNA_OK;
}
