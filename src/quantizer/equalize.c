// Cross-layer equalization. A tensor has one scale and one zero point, which leave few levels to a
// channel that is weak or off centre. So the products that make a channel take a centre from it and
// multiply it by a factor, and those that read it undo that.
#include "ops/matmul.h"
#include "quantizer/channel_sets.h"

static const float MAX_GAIN = 16;
// Weights fill their levels better than activations do, and so lose less by a factor.
static const float WEIGHT_TOLERANCE = 10;

// For one set of channels.
typedef struct balance {
    float reach; // The largest share of any tensor's range that they may take on other inputs.
    // The largest share that they have of a filter that mixes channels; negative if none does.
    float weight;
    float factor;
    float centre; // Only a channel that is alone in its set has one.
} balance;

typedef struct equalizer {
    ulna_quantizer *quantizer;
    const ulna_graph *graph;
    ulna_channel_sets sets;
    balance *balances; // By set.
    ulna_arena *scratch;
} equalizer;

static balance *balance_of(const equalizer *work, const ulna_tensor *tensor, int64_t channel) {
    return &work->balances[ulna_scalable_channels(tensor)
                               ? ulna_channel_sets_of(&work->sets, tensor)[channel]
                               : ULNA_FIXED_CHANNELS];
}

static ulna_activation *activation_of(const equalizer *work, const ulna_tensor *tensor) {
    return ulna_activation_of(work->quantizer, work->graph, tensor);
}

// ---- Centres ------------------------------------------------------------------------------------

// Padding is zero whatever the centre, so no reader may have any.
static bool can_be_centred(const equalizer *work, const ulna_tensor *tensor) {
    bool can = ulna_absorbs_factors(work->quantizer, tensor->producer) &&
               !ulna_active_clamp(tensor->producer) && activation_of(work, tensor)->channel_peaks;
    for (const ulna_use *use = tensor->uses; use && can; use = use->next) {
        const ulna_node *reader = use->node;
        can = !ulna_reads_values(use) ||
              (ulna_absorbs_factors(work->quantizer, reader) &&
               (reader->op == &ulna_op_matmul ||
                (reader->op == &ulna_op_conv && ulna_has_bare_unit_window(reader))));
    }
    return can;
}

static float middle_of(ulna_range range) {
    return (range.min + range.max) / 2;
}

static void choose_centres(const equalizer *work, const ulna_tensor *tensor) {
    const ulna_peak *peaks = activation_of(work, tensor)->channel_peaks;
    for (int64_t c = 0; c < ulna_scalable_channels(tensor); c++) {
        const float centre = (middle_of(peaks[c].extreme) + middle_of(peaks[c].mean)) / 2;
        balance_of(work, tensor, c)->centre = isfinite(centre) ? centre : 0;
    }
}

// ---- Factors ------------------------------------------------------------------------------------

// Tensors that would share a scale have one peak.
static void add_peak(const equalizer *work, const ulna_tensor *tensor) {
    ulna_activation *activation = activation_of(work, tensor);
    float *peak = &ulna_set_of(activation)->peak;
    for (int64_t c = 0; activation->channel_peaks && c < ulna_scalable_channels(tensor); c++) {
        *peak = fmaxf(*peak, ulna_channel_peak(activation, c, balance_of(work, tensor, c)->centre));
    }
}

static void add_reaches(const equalizer *work, const ulna_tensor *tensor) {
    ulna_activation *activation = activation_of(work, tensor);
    const float peak = ulna_set_of(activation)->peak;
    for (int64_t c = 0; activation->channel_peaks && c < ulna_scalable_channels(tensor); c++) {
        balance *set = balance_of(work, tensor, c);
        set->reach = fmaxf(set->reach, ulna_channel_reach(activation, c, set->centre) / peak);
    }
}

static float largest_of(const float *values, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(values[i]));
    }
    return largest;
}

// A depthwise reader has a scale for each of the tensor's channels, and so no stake in the factors.
static ulna_status add_reader(const equalizer *work, const ulna_node *node, ulna_error *error) {
    const ulna_conv_weights layout = ulna_weights_layout_of(node);
    if (layout.group_inputs == 1) {
        return ULNA_OK;
    }
    const int64_t depth = layout.tap_count * layout.group_inputs;
    const float *weights = ulna_floats_of(node->inputs[1], work->scratch, error);
    float *row;
    ULNA_TRY(weights ? ULNA_OK : ULNA_OUT_OF_MEMORY);
    ULNA_TRY_NEW(row, work->scratch, depth, error);
    for (int64_t o = 0; o < layout.groups * layout.group_outputs; o++) {
        ulna_read_filter(&layout, weights, o, row);
        const float largest = largest_of(row, depth);
        const int64_t first = o / layout.group_outputs * layout.group_inputs;
        for (int64_t k = 0; largest > 0 && k < depth; k++) {
            balance *set = balance_of(work, node->inputs[0], first + k % layout.group_inputs);
            set->weight = fmaxf(set->weight, fabsf(row[k]) / largest);
        }
    }
    return ULNA_OK;
}

// A factor that helps the tensor hurts the weights that mix its channels, so the two share it.
static float factor_for(const balance *set) {
    const float gain = set->reach > 0 ? 1 / fminf(fmaxf(set->reach, 1 / MAX_GAIN), 1) : 1;
    const float tolerated = WEIGHT_TOLERANCE * fmaxf(set->weight, 1 / MAX_GAIN);
    return set->weight < 0 ? gain : fminf(gain, sqrtf(gain * tolerated));
}

// ---- Weights ------------------------------------------------------------------------------------

// `values` may be NULL, for zeros.
static float *replace_constant(ulna_builder *builder, ulna_node *node, int index,
                               const ulna_shape *shape, ulna_arena *scratch) {
    const ulna_tensor *old = node->inputs[index];
    const float *values = old ? ulna_floats_of(old, scratch, builder->error) : NULL;
    ulna_build_check(builder, values || !old ? ULNA_OK : ULNA_OUT_OF_MEMORY);
    ulna_tensor *copy = ulna_build_constant(builder, ULNA_TYPE(ULNA_FLOAT32), shape, values);
    if (copy) {
        ulna_node_set_input(node, index, copy);
    }
    return copy ? copy->data : NULL;
}

static ulna_status rescale_product(const equalizer *work, ulna_node *node, ulna_error *error) {
    const ulna_conv_weights layout = ulna_weights_layout_of(node);
    const int64_t outputs = layout.groups * layout.group_outputs;
    ulna_builder builder = ulna_build_before(node, error);
    float *weights = replace_constant(&builder, node, 1, &node->inputs[1]->shape, work->scratch);
    float *bias = replace_constant(&builder, node, 2, &ULNA_SHAPE(outputs), work->scratch);
    for (int64_t o = 0; bias && o < outputs; o++) {
        const balance *output = balance_of(work, node->outputs[0], o);
        const int64_t first_channel = o / layout.group_outputs * layout.group_inputs;
        double offset = (double)bias[o] - output->centre;
        for (int64_t i = 0; i < layout.group_inputs; i++) {
            const balance *input = balance_of(work, node->inputs[0], first_channel + i);
            const float ratio = output->factor / input->factor;
            float *taps = weights + o * layout.output_stride + i * layout.input_stride;
            offset += input->centre != 0 ? (double)input->centre * taps[0] : 0;
            for (int64_t tap = 0; tap < layout.tap_count; tap++) {
                taps[tap * layout.tap_stride] *= ratio;
            }
        }
        bias[o] = (float)(offset * output->factor);
    }
    return builder.status;
}

static ulna_status choose_balances(equalizer *work, ulna_error *error) {
    const ulna_graph *graph = work->graph;
    ULNA_TRY_NEW(work->balances, work->scratch, work->sets.count, error);
    for (int64_t i = 0; i < work->sets.count; i++) {
        work->balances[i].weight = -1;
    }
    ULNA_FOR_EACH_NODE (node, graph) {
        if (ulna_candidate_of(work->quantizer, node)->form == ULNA_FORM_MOVEMENT) {
            ulna_join_moved_tensors(work->quantizer, node);
        }
        ULNA_TRY(ulna_absorbs_factors(work->quantizer, node) ? add_reader(work, node, error)
                                                             : ULNA_OK);
    }
    for (int32_t t = 0; t < graph->tensor_count; t++) {
        if (can_be_centred(work, graph->tensors[t])) {
            choose_centres(work, graph->tensors[t]);
        }
        add_peak(work, graph->tensors[t]);
    }
    for (int32_t t = 0; t < graph->tensor_count; t++) {
        add_reaches(work, graph->tensors[t]);
    }
    for (int64_t i = 0; i < work->sets.count; i++) {
        work->balances[i].factor = factor_for(&work->balances[i]);
    }
    work->balances[ULNA_FIXED_CHANNELS] = (balance){.factor = 1};
    return ULNA_OK;
}

static ulna_status equalize_graph(equalizer work, ulna_error *error) {
    ULNA_TRY(ulna_find_channel_sets(work.quantizer, work.graph, work.scratch, &work.sets, error));
    ULNA_TRY(choose_balances(&work, error));
    ULNA_FOR_EACH_NODE (node, work.graph) {
        ULNA_TRY(ulna_absorbs_factors(work.quantizer, node) ? rescale_product(&work, node, error)
                                                            : ULNA_OK);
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
