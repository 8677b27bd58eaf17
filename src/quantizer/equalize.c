// Cross-layer equalization. A tensor has one scale, which leaves few levels to its weak channels.
// Where only products make it and read it, and all between commutes with a positive factor, the
// makers' weights can multiply each channel by one and the readers' divide by it.
#include "ops/movement.h"
#include "ops/pool.h"
#include "quantizer/quantizer.h"

static const float MAX_GAIN = 16;

// For one set of tensors.
typedef struct balance {
    bool is_fixed;    // Something else makes or reads one of them.
    int64_t channels; // Of the widest, since padding may add some at the end.
    float peak;       // Of all channels.
    float *reaches;   // What each channel may come to on other inputs.
    // The largest share that each channel has of a filter that mixes channels; NULL if none does.
    float *weight_peaks;
    float *factors; // NULL to leave the set alone.
} balance;

typedef struct equalizer {
    ulna_quantizer *quantizer;
    const ulna_graph *graph;
    balance *balances; // By tensor id.
    ulna_arena *scratch;
} equalizer;

static balance *balance_of(const equalizer *work, const ulna_tensor *tensor) {
    const ulna_activation *first =
        ulna_activation_of(work->quantizer, work->graph, work->graph->tensors[0]);
    return &work->balances[ulna_set_of(ulna_activation_of(work->quantizer, work->graph, tensor)) -
                           first];
}

// ---- Sets of tensors ----------------------------------------------------------------------------

static bool bounds_commute(float min, float max) {
    return (min == 0 || min == -INFINITY) && (max == 0 || max == INFINITY);
}

static bool clamp_commutes(const ulna_node *node) {
    const ulna_clamp *clamp = ulna_active_clamp(node);
    return !clamp || bounds_commute(clamp->min, clamp->max);
}

static bool has_scalable_weights(const equalizer *work, const ulna_node *node) {
    return ulna_candidate_of(work->quantizer, node)->form == ULNA_FORM_PRODUCT;
}

// How many of the first inputs hand their channels' factors to the output.
static int passing_inputs(const ulna_node *node) {
    int64_t pads[ULNA_MAX_RANK][2];
    if (node->op == &ulna_op_unary) {
        const ulna_unary_attrs *attrs = node->attrs;
        return attrs->kind == ULNA_UNARY_LEAKY_RELU ||
               (attrs->kind == ULNA_UNARY_CLAMP && bounds_commute(attrs->alpha, attrs->beta));
    }
    if (node->op == &ulna_op_binary && clamp_commutes(node)) {
        const ulna_binary_kind kind = ((const ulna_binary_attrs *)node->attrs)->kind;
        const int count =
            kind == ULNA_BINARY_ADD || kind == ULNA_BINARY_SUB ? 2 : kind == ULNA_BINARY_PRELU;
        // An operand that broadcasts along the channels could not have a factor for each.
        bool has_channels = true;
        for (int i = 0; i < count; i++) {
            has_channels &=
                ulna_channel_count(node->inputs[i]) == ulna_channel_count(node->outputs[0]);
        }
        return has_channels ? count : 0;
    }
    if (node->op == &ulna_op_pad && ulna_match_constant_pad(node, pads)) {
        const int rank = node->inputs[0]->shape.rank;
        return rank > 0 && !pads[rank - 1][0] &&
               (!node->inputs[2] || ulna_get_real(node->inputs[2], 0) == 0);
    }
    return node->op == &ulna_op_pool && clamp_commutes(node);
}

static void join_passing(const equalizer *work) {
    ULNA_FOR_EACH_NODE (node, work->graph) {
        for (int i = 0; i < passing_inputs(node); i++) {
            ulna_join_sets(ulna_activation_of(work->quantizer, work->graph, node->inputs[i]),
                           ulna_activation_of(work->quantizer, work->graph, node->outputs[0]));
        }
    }
}

static bool can_scale(const equalizer *work, const ulna_tensor *tensor) {
    const ulna_node *producer = tensor->producer;
    bool can = producer && (passing_inputs(producer) ||
                            (has_scalable_weights(work, producer) && clamp_commutes(producer)));
    for (const ulna_use *use = tensor->uses; use && can; use = use->next) {
        const ulna_node *reader = use->node;
        can = !ulna_reads_values(use) ||
              (reader->op && use - reader->uses <
                                 (has_scalable_weights(work, reader) ? 1 : passing_inputs(reader)));
    }
    return can;
}

// Rounding a scaled weight to 16 bits would change the float model.
static void check_member(const equalizer *work, const ulna_tensor *tensor) {
    balance *set = balance_of(work, tensor);
    set->channels = ulna_max(set->channels, ulna_channel_count(tensor));
    set->is_fixed |= !ulna_is_float32(tensor) || ulna_channel_count(tensor) == 0 ||
                     !ulna_activation_of(work->quantizer, work->graph, tensor)->channel_peaks ||
                     !can_scale(work, tensor);
}

// A channel that is weak in every sample will stay so, but one that seldom fires may yet be strong.
static float reach_of(ulna_peak peak) {
    return peak.mean > 0 ? peak.largest * (peak.largest / peak.mean) : INFINITY;
}

static ulna_status add_peaks(const equalizer *work, const ulna_tensor *tensor, ulna_error *error) {
    balance *set = balance_of(work, tensor);
    const ulna_peak *peaks =
        ulna_activation_of(work->quantizer, work->graph, tensor)->channel_peaks;
    if (set->is_fixed) {
        return ULNA_OK;
    }
    if (!set->reaches) {
        ULNA_TRY_NEW(set->reaches, work->scratch, set->channels, error);
    }
    for (int64_t c = 0; c < ulna_channel_count(tensor); c++) {
        set->peak = fmaxf(set->peak, peaks[c].largest);
        set->reaches[c] = fmaxf(set->reaches[c], reach_of(peaks[c]));
    }
    return ULNA_OK;
}

// ---- Factors ------------------------------------------------------------------------------------

static float largest_of(const float *values, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(values[i]));
    }
    return largest;
}

// A depthwise reader has a scale for each of the tensor's channels, and so no stake in the factors.
static ulna_status add_reader(const equalizer *work, const ulna_node *node, ulna_error *error) {
    balance *set = balance_of(work, node->inputs[0]);
    const ulna_conv_weights layout = ulna_weights_layout_of(node);
    if (set->is_fixed || layout.group_inputs == 1) {
        return ULNA_OK;
    }
    if (!set->weight_peaks) {
        ULNA_TRY_NEW(set->weight_peaks, work->scratch, set->channels, error);
    }
    const float *weights = ulna_floats_of(node->inputs[1], work->scratch, error);
    float *row;
    ULNA_TRY(weights ? ULNA_OK : ULNA_OUT_OF_MEMORY);
    ULNA_TRY_NEW(row, work->scratch, layout.tap_count * layout.group_inputs, error);
    for (int64_t o = 0; o < layout.groups * layout.group_outputs; o++) {
        ulna_read_filter(&layout, weights, o, row);
        const float largest = largest_of(row, layout.tap_count * layout.group_inputs);
        float *peaks = set->weight_peaks + o / layout.group_outputs * layout.group_inputs;
        for (int64_t k = 0; largest > 0 && k < layout.tap_count * layout.group_inputs; k++) {
            float *peak = &peaks[k % layout.group_inputs];
            *peak = fmaxf(*peak, fabsf(row[k]) / largest);
        }
    }
    return ULNA_OK;
}

// A factor that helps the tensor hurts the weights that mix its channels, so the two share it.
static ulna_status choose_factors(balance *set, ulna_arena *scratch, ulna_error *error) {
    const float largest = set->is_fixed ? 0 : set->peak;
    if (!isnormal(largest)) {
        return ULNA_OK;
    }
    ULNA_TRY_NEW(set->factors, scratch, set->channels, error);
    for (int64_t c = 0; c < set->channels; c++) {
        const float gain = largest / fminf(fmaxf(set->reaches[c], largest / MAX_GAIN), largest);
        set->factors[c] =
            set->weight_peaks ? sqrtf(gain * fmaxf(set->weight_peaks[c], 1 / MAX_GAIN)) : gain;
    }
    return ULNA_OK;
}

// ---- Weights ------------------------------------------------------------------------------------

static float *replace_constant(ulna_builder *builder, ulna_node *node, int index,
                               ulna_arena *scratch) {
    const ulna_tensor *old = node->inputs[index];
    const float *values = ulna_floats_of(old, scratch, builder->error);
    ulna_build_check(builder, values ? ULNA_OK : ULNA_OUT_OF_MEMORY);
    ulna_tensor *copy = ulna_build_constant(builder, &old->type, &old->shape, values);
    if (copy) {
        ulna_node_set_input(node, index, copy);
    }
    return copy ? copy->data : NULL;
}

static ulna_status scale_product(const equalizer *work, ulna_node *node, ulna_error *error) {
    const float *divisors = balance_of(work, node->inputs[0])->factors;
    const float *factors = balance_of(work, node->outputs[0])->factors;
    if (!divisors && !factors) {
        return ULNA_OK;
    }
    const ulna_conv_weights layout = ulna_weights_layout_of(node);
    ulna_builder builder = ulna_build_before(node, error);
    float *weights = replace_constant(&builder, node, 1, work->scratch);
    float *bias = node->inputs[2] ? replace_constant(&builder, node, 2, work->scratch) : NULL;
    for (int64_t o = 0; weights && o < layout.groups * layout.group_outputs; o++) {
        const float factor = factors ? factors[o] : 1;
        const int64_t first_channel = o / layout.group_outputs * layout.group_inputs;
        for (int64_t i = 0; i < layout.group_inputs; i++) {
            const float ratio = divisors ? factor / divisors[first_channel + i] : factor;
            float *taps = weights + o * layout.output_stride + i * layout.input_stride;
            for (int64_t tap = 0; tap < layout.tap_count; tap++) {
                taps[tap * layout.tap_stride] *= ratio;
            }
        }
        if (bias) {
            bias[o] *= factor;
        }
    }
    return builder.status;
}

static ulna_status equalize_graph(equalizer work, ulna_error *error) {
    const int32_t tensor_count = work.graph->tensor_count;
    ULNA_TRY_NEW(work.balances, work.scratch, tensor_count, error);
    join_passing(&work);
    for (int32_t t = 0; t < tensor_count; t++) {
        check_member(&work, work.graph->tensors[t]);
    }
    for (int32_t t = 0; t < tensor_count; t++) {
        ULNA_TRY(add_peaks(&work, work.graph->tensors[t], error));
    }
    ULNA_FOR_EACH_NODE (node, work.graph) {
        ULNA_TRY(has_scalable_weights(&work, node) ? add_reader(&work, node, error) : ULNA_OK);
    }
    for (int32_t t = 0; t < tensor_count; t++) {
        ULNA_TRY(choose_factors(&work.balances[t], work.scratch, error));
    }
    ULNA_FOR_EACH_NODE (node, work.graph) {
        ULNA_TRY(has_scalable_weights(&work, node) ? scale_product(&work, node, error) : ULNA_OK);
    }
    return ULNA_OK;
}

ulna_status ulna_equalize(ulna_quantizer *quantizer, ulna_error *error) {
    ulna_arena scratch = {.memory = quantizer->arena.memory};
    ulna_status status = ULNA_OK;
    for (int g = 0; status == ULNA_OK && g < quantizer->model->graph_count; g++) {
        status = equalize_graph(
            (equalizer){quantizer, quantizer->model->graphs[g], .scratch = &scratch}, error);
        ulna_arena_clear(&scratch);
    }
    return status;
}
