// Equalization cannot pass most activation functions. Where one stays in float, its result can
// still be multiplied by a factor for each channel just before it is quantized for a product.
#include "quantizer/quantizer.h"

static const float MAX_GAIN = 32;
// The multiplication takes time, so it must take away at least this much of the rounding noise.
static const double MOST_NOISE = 0.25;
// The spread of the samples' extremes, to which a clipping's headroom applies.
static const double USUAL_VARIATION = 0.2;

ulna_status ulna_find_prescaling(ulna_quantizer *quantizer, ulna_candidate *candidate,
                                 ulna_error *error) {
    const ulna_node *node = candidate->node;
    if (candidate->form != ULNA_FORM_PRODUCT || ulna_weights_layout_of(node).groups > 1) {
        return ULNA_OK;
    }
    const ulna_tensor *x = node->inputs[0];
    const ulna_activation *input = ulna_activation_of(quantizer, node->graph, x);
    if (!input->channel_peaks || !x->producer || !ulna_is_float32(x) ||
        ulna_value_reader(x) != node) {
        return ULNA_OK;
    }
    const int64_t channels = ulna_channel_count(x);
    const float peak = fmaxf(input->histogram.range.max, -input->histogram.range.min);
    float *factors;
    ULNA_TRY_NEW(factors, &quantizer->arena, channels, error);
    double noise = 0;
    for (int64_t c = 0; c < channels; c++) {
        const float reach = ulna_channel_reach(input, c, 0);
        factors[c] = reach > 0 ? fminf(fmaxf(peak / reach, 1), MAX_GAIN) : 1;
        noise += 1 / (factors[c] * factors[c]);
    }
    candidate->factors = noise < MOST_NOISE * (double)channels ? factors : NULL;
    return ULNA_OK;
}

const float *ulna_prescaling_of(const ulna_quantizer *quantizer, const ulna_candidate *candidate) {
    return candidate->factors && !ulna_runs_in_int8(quantizer, candidate->node->inputs[0]->producer)
               ? candidate->factors
               : NULL;
}

ulna_range ulna_prescaled_range(const ulna_quantizer *quantizer, const ulna_candidate *candidate) {
    const ulna_tensor *x = candidate->node->inputs[0];
    const ulna_peak *peaks =
        ulna_activation_of(quantizer, candidate->node->graph, x)->channel_peaks;
    const float margin = (float)exp(quantizer->clipping.headroom * USUAL_VARIATION);
    ulna_range range = {0};
    for (int64_t c = 0; c < ulna_channel_count(x); c++) {
        range.min = fminf(range.min, margin * candidate->factors[c] * peaks[c].extreme.min);
        range.max = fmaxf(range.max, margin * candidate->factors[c] * peaks[c].extreme.max);
    }
    return range;
}

// A gate, as in a squeeze-and-excitation block, has few elements to multiply.
ulna_tensor *ulna_build_prescaled(ulna_builder *builder, ulna_tensor *x, const float *factors) {
    const int64_t channels = ulna_channel_count(x);
    ulna_tensor *constant = ulna_build_constant(builder, &x->type, &ULNA_SHAPE(channels), factors);
    const ulna_node *gating = ulna_match_binary(x, ULNA_BINARY_MUL);
    for (int side = 0; gating && side < 2; side++) {
        ulna_tensor *gate = gating->inputs[side];
        if (gate->shape.rank > 1 && ulna_tensor_dim(gate, -2) == 1) {
            return ulna_build_binary(builder, ULNA_BINARY_MUL, gating->inputs[!side],
                                     ulna_build_binary(builder, ULNA_BINARY_MUL, gate, constant));
        }
    }
    return ulna_build_binary(builder, ULNA_BINARY_MUL, x, constant);
}
