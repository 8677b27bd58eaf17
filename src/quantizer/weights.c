// Rounds weights to int8 or int4, symmetrically, with a scale for each output channel or block.
#include <float.h>
#include <string.h>

#include "base/half.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "quantizer/quantizer.h"

enum {
    DEFAULT_INT4_BLOCK = 32,
    MIN_HALVES = 256,
    LARGEST_HALF = 65504,
    INT4_TRIALS = 16
};

float ulna_largest_magnitude(const ulna_tensor *constant) {
    const int64_t count = (int64_t)ulna_tensor_count(constant);
    const bool is_float32 = ulna_is_float32(constant);
    uint32_t largest = 0; // A NaN's bits are above infinity's.
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        if (is_float32) {
            memcpy(&bits, (const char *)constant->data + i * sizeof bits, sizeof bits);
        } else {
            bits = ulna_float_to_bits((float)ulna_get_real(constant, i));
        }
        largest = (bits & INT32_MAX) > largest ? bits & INT32_MAX : largest;
    }
    return ulna_float_from_bits(largest);
}

bool ulna_suits_halves(const ulna_node *node) {
    const ulna_tensor *weights = ulna_weights_of(node);
    return ulna_is_float32(weights) && ulna_tensor_count(weights) >= MIN_HALVES &&
           ulna_largest_magnitude(weights) <= LARGEST_HALF;
}

void ulna_read_filter(const ulna_conv_weights *layout, const float *weights, int64_t channel,
                      float *out_row) {
    for (int64_t tap = 0; tap < layout->tap_count; tap++) {
        const float *first = weights + channel * layout->output_stride + tap * layout->tap_stride;
        for (int64_t i = 0; i < layout->group_inputs; i++) {
            *out_row++ = first[i * layout->input_stride];
        }
    }
}

// ---- Formats ------------------------------------------------------------------------------------

static bool is_read_by(const ulna_tensor *tensor, const ulna_op *op) {
    const ulna_use *use = tensor->uses;
    while (use && use->node->op != op) {
        use = use->next;
    }
    return use != NULL;
}

// An embedding table, or the matrix that makes a model's logits, which is often the same tensor.
// These lose most by 4 bits, and a table cannot have blocks.
static bool is_vocabulary(const ulna_node *node) {
    const ulna_tensor *result = node->outputs[0];
    for (const ulna_node *reader;
         (reader = ulna_value_reader(result)) &&
         (reader->op->flags & ULNA_OP_VIEW || reader->op == &ulna_op_convert);) {
        result = reader->outputs[0];
    }
    const bool is_logits = ulna_tensor_is_graph_output(result) && result->shape.rank == 3 &&
                           ulna_channel_count(result) > 8 * ulna_channel_count(node->inputs[0]);
    return is_logits || is_read_by(ulna_weights_of(node), &ulna_op_gather);
}

static bool may_have_blocks(const ulna_node *node) {
    return node->op == &ulna_op_matmul && !is_vocabulary(node);
}

ulna_dtype ulna_weights_dtype(const ulna_quantizer *quantizer, const ulna_node *node) {
    const bool is_int4 = quantizer->settings.scheme == ULNA_QUANTIZE_WEIGHTS_INT4;
    return is_int4 && may_have_blocks(node) ? ULNA_INT4 : ULNA_INT8;
}

// ---- Rounding -----------------------------------------------------------------------------------

// To nearest, for magnitudes under 2^22, in a form that vectorizes on any processor.
static float round_small(float value) {
    return value + 0x1.8p23F - 0x1.8p23F;
}

static float clamp_to(float value, float min, float max) {
    const float raised = value > min ? value : min;
    return raised < max ? raised : max;
}

static float extreme_of(const float *values, int64_t count) {
    float extreme = 0;
    for (int64_t i = 0; i < count; i++) {
        extreme = fabsf(values[i]) > fabsf(extreme) ? values[i] : extreme;
    }
    return extreme;
}

// Tries mapping the extreme value to points around -8, and fits a scale to each set of codes by
// least squares. Large weights count for more, since a network leans on them.
static float int4_scale(const float *values, int64_t count) {
    const float extreme = extreme_of(values, count);
    if (!isnormal(extreme)) {
        return 0;
    }
    float ends[INT4_TRIALS];
    float products[INT4_TRIALS] = {0};
    float squares[INT4_TRIALS] = {0};
    for (int k = 0; k < INT4_TRIALS; k++) {
        ends[k] = -6.95F - 0.15F * (float)k;
    }
    for (int64_t i = 0; i < count; i++) {
        const float value = values[i] / extreme;
        const float importance = 0.3F + fabsf(value);
        for (int k = 0; k < INT4_TRIALS; k++) {
            const float code = round_small(clamp_to(value * ends[k], -8, 7));
            products[k] += importance * value * code;
            squares[k] += importance * code * code;
        }
    }
    int best = 0;
    for (int k = 1; k < INT4_TRIALS; k++) {
        if (products[k] * products[k] * squares[best] >
            products[best] * products[best] * squares[k]) {
            best = k;
        }
    }
    // The kernels keep scales as float16.
    const float scale = extreme * products[best] / squares[best];
    const float half = ulna_float_from_half(ulna_half_from_float(scale));
    return fabsf(half - scale) < fabsf(scale) / 64 ? half : scale;
}

// Neighbouring pixels are alike, so what counts most is the sum of the errors over one input
// channel's taps. This rounds the nearest misses the other way until that is within half a level.
static void balance_taps(const float *values, float *codes, int64_t taps, int64_t stride,
                         float inverse_scale) {
    float excess = 0;
    for (int64_t k = 0; k < taps * stride; k += stride) {
        excess += codes[k] - values[k] * inverse_scale;
    }
    const float sign = excess > 0 ? 1 : -1;
    for (int64_t flips = (int64_t)round_small(fabsf(excess)); flips > 0; flips--) {
        int64_t worst = -1;
        float most = 0;
        for (int64_t k = 0; k < taps * stride; k += stride) {
            const float miss = sign * (codes[k] - values[k] * inverse_scale);
            if (miss > most && fabsf(codes[k] - sign) <= INT8_MAX) {
                most = miss;
                worst = k;
            }
        }
        if (worst >= 0) {
            codes[worst] -= sign;
        }
    }
}

typedef struct rounder {
    const ulna_node *node;
    ulna_conv_weights layout;
    int64_t depth;
    int64_t block;
    int64_t paired_run; // Unless 0, runs of this many weights are pairs within ULNA_MAX_PAIR.
    ulna_rounded_weights *result;
    float *scales;
    const ulna_activation *input; // If its statistics are to be used; else NULL.
    const float *factors;         // By which the input is prescaled; or NULL.
    float *row;                   // One output channel's weights, and their codes.
    float *codes;
    float *feedback; // The factor of the input's covariance; or NULL.
} rounder;

// Rounds the last weight first, and has the others make up for each error: Babai's nearest plane,
// as in GPTQ.
static void round_with_feedback(const rounder *work, float inverse_scale) {
    float *codes = work->codes;
    for (int64_t i = 0; i < work->depth; i++) {
        codes[i] = work->row[i] * inverse_scale;
    }
    for (int64_t i = work->depth - 1; i >= 0; i--) {
        codes[i] = round_small(clamp_to(codes[i], -INT8_MAX, INT8_MAX));
        const float miss = work->row[i] * inverse_scale - codes[i];
        const float *shares = work->feedback + i * work->depth;
        for (int64_t j = 0; j < i; j++) {
            codes[j] += shares[j] * miss;
        }
    }
}

// A channel whose weights are nearly zero must still be able to hold its bias in int32, even if the
// input's range is clipped to a small part of what was seen.
static float least_scale(const rounder *work, int64_t channel) {
    const ulna_tensor *bias = work->input ? work->node->inputs[2] : NULL;
    if (!bias) {
        return FLT_MIN;
    }
    const ulna_range range = work->input->histogram.range;
    const double input_scale = fmaxf(range.max - range.min, FLT_MIN) / (UINT8_MAX * 64.0);
    return (float)fmin(fmax(fabs(ulna_get_real(bias, channel)) / (input_scale * 0x1p29), FLT_MIN),
                       FLT_MAX);
}

// The largest magnitude of a weight, or of a pair of them.
static float largest_of(const rounder *work, const float *values, int64_t count) {
    float largest = fabsf(extreme_of(values, count));
    for (int64_t run = 0; work->paired_run && run < count; run += work->paired_run) {
        for (int64_t i = run; i + 1 < run + work->paired_run; i += 2) {
            largest = fmaxf(largest, fabsf(values[i] + values[i + 1]));
        }
    }
    return largest;
}

// Making up for other weights may have taken a pair a level or two too far.
static void limit_pairs(const rounder *work) {
    for (int64_t run = 0; work->paired_run && run < work->depth; run += work->paired_run) {
        for (float *pair = work->codes + run; pair + 1 < work->codes + run + work->paired_run;
             pair += 2) {
            pair[0] = clamp_to(pair[0] + pair[1], -ULNA_MAX_PAIR, ULNA_MAX_PAIR) - pair[1];
        }
    }
}

static void round_channel(const rounder *work, int64_t channel) {
    const bool is_int4 = work->result->type.dtype == ULNA_INT4;
    const float lowest = is_int4 ? -8 : -INT8_MAX;
    const float highest = is_int4 ? 7 : INT8_MAX;
    float *scale = work->scales + channel * ulna_divide_up(work->depth, work->block);
    for (int64_t start = 0; start < work->depth; start += work->block, scale++) {
        const int64_t count = ulna_min(work->block, work->depth - start);
        const float *values = work->row + start;
        *scale = is_int4
                     ? int4_scale(values, count)
                     : fmaxf(largest_of(work, values, count) / highest, least_scale(work, channel));
        const float inverse = isnormal(*scale) ? 1 / *scale : 0;
        for (int64_t i = 0; i < count; i++) {
            work->codes[start + i] = round_small(clamp_to(values[i] * inverse, lowest, highest));
        }
    }
    const ulna_conv_weights *layout = &work->layout;
    if (work->feedback) {
        round_with_feedback(work, 1 / work->scales[channel]);
    } else if (work->node->op == &ulna_op_conv && layout->tap_count > 1) {
        for (int64_t i = 0; i < layout->group_inputs; i++) {
            balance_taps(work->row + i, work->codes + i, layout->tap_count, layout->group_inputs,
                         1 / work->scales[channel]);
        }
    }
}

static void store_codes(const rounder *work, int64_t channel) {
    uint8_t *bytes = work->result->data;
    const int64_t first = channel * work->depth;
    for (int64_t k = 0; k < work->depth; k++) {
        const uint8_t code = (uint8_t)(int32_t)work->codes[k];
        if (work->result->type.dtype == ULNA_INT4) {
            bytes[(first + k) / 2] |= (code & 15) << (first + k) % 2 * 4;
        } else {
            bytes[first + k] = code;
        }
    }
}

// Bias correction. In a transposed convolution each output sees only some of the taps.
static float shift_of(const rounder *work, int64_t channel) {
    if (!work->input || work->input->rows == 0 || work->node->op == &ulna_op_conv_transpose) {
        return 0;
    }
    const ulna_conv_weights *layout = &work->layout;
    const double *sums =
        work->input->channel_sums + channel / layout->group_outputs * layout->group_inputs;
    double shift = 0;
    for (int64_t k = 0; k < work->depth; k += layout->group_inputs) {
        for (int64_t i = 0; i < layout->group_inputs; i++) {
            shift += (work->row[k + i] - work->codes[k + i] * work->scales[channel]) * sums[i] *
                     (work->factors ? work->factors[i] : 1);
        }
    }
    return isfinite(shift) ? (float)(shift / work->input->rows) : 0;
}

static ulna_shape rounded_shape(const ulna_conv_weights *layout, int rank) {
    ulna_shape shape = {rank, {layout->groups * layout->group_outputs}};
    for (int axis = 1; axis < rank - 1; axis++) {
        shape.dims[axis] = layout->taps[ULNA_MAX_SPATIAL + 1 - rank + axis];
    }
    shape.dims[rank - 1] = layout->group_inputs;
    return shape;
}

// One array of zeros serves as all the zero points, and so is saved once.
static ulna_status find_zeros(ulna_quantizer *quantizer, int64_t count, const int32_t **out_zeros,
                              ulna_error *error) {
    if (count > quantizer->zero_count) {
        ULNA_TRY_NEW(quantizer->zeros, &quantizer->arena, count, error);
        quantizer->zero_count = count;
    }
    *out_zeros = quantizer->zeros;
    return ULNA_OK;
}

static ulna_status allocate_result(ulna_quantizer *quantizer, rounder *work, ulna_error *error) {
    const ulna_dtype dtype = ulna_weights_dtype(quantizer, work->node);
    const int given = quantizer->settings.block_size;
    const int block = given ? given : dtype == ULNA_INT4 ? DEFAULT_INT4_BLOCK : 0;
    const bool has_blocks = block > 0 && block < work->depth && may_have_blocks(work->node);
    work->block = has_blocks ? block : work->depth;

    ulna_arena *arena = &quantizer->arena;
    const ulna_shape shape = rounded_shape(&work->layout, ulna_weights_of(work->node)->shape.rank);
    const int64_t count = shape.dims[0] * ulna_divide_up(work->depth, work->block);
    ulna_quantization *quantization;
    uint8_t *data;
    ULNA_TRY_NEW(quantization, arena, 1, error);
    ULNA_TRY_NEW(work->scales, arena, count, error);
    ULNA_TRY_NEW(data, arena, ulna_dtype_bytes(dtype, ulna_shape_count(&shape)), error);
    ULNA_TRY_NEW(work->result, arena, 1, error);
    *quantization = (ulna_quantization){.count = count,
                                        .axis = has_blocks,
                                        .block_size = has_blocks * block,
                                        .scales = work->scales};
    *work->result = (ulna_rounded_weights){{dtype, quantization}, shape, .data = data};
    ULNA_TRY_NEW(work->result->shifts, arena, shape.dims[0], error);
    return find_zeros(quantizer, count, &quantization->zero_points, error);
}

static ulna_status round_all(ulna_quantizer *quantizer, rounder *work, ulna_arena *scratch,
                             ulna_error *error) {
    ULNA_TRY(allocate_result(quantizer, work, error));
    ULNA_TRY_NEW(work->row, scratch, work->depth, error);
    ULNA_TRY_NEW(work->codes, scratch, work->depth, error);
    if (work->input && work->input->covariance.products && ulna_is_pointwise(work->node)) {
        ULNA_TRY(ulna_covariance_factor(&work->input->covariance, work->factors, scratch,
                                        &work->feedback, error));
    }
    const float *weights = ulna_floats_of(ulna_weights_of(work->node), scratch, error);
    for (int64_t o = 0; weights && o < work->result->shape.dims[0]; o++) {
        ulna_read_filter(&work->layout, weights, o, work->row);
        for (int64_t k = 0; work->factors && k < work->depth; k++) {
            work->row[k] /= work->factors[k % work->layout.group_inputs];
        }
        round_channel(work, o);
        limit_pairs(work);
        store_codes(work, o);
        work->result->shifts[o] = shift_of(work, o);
        work->result->is_shifted |= work->result->shifts[o] != 0;
    }
    return weights ? ULNA_OK : ULNA_OUT_OF_MEMORY;
}

// Tied weights are stored once, even if the file has two copies or one is transposed.
static void share_with_equal(const ulna_quantizer *quantizer, ulna_rounded_weights *weights) {
    const size_t bytes = ulna_dtype_bytes(weights->type.dtype, ulna_shape_count(&weights->shape));
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        const ulna_rounded_weights *other = candidate->weights[0];
        if (other && ulna_shape_equal(&other->shape, &weights->shape) &&
            ulna_type_equal(&other->type, &weights->type) &&
            memcmp(other->data, weights->data, bytes) == 0) {
            weights->type = other->type;
            weights->data = other->data;
            return;
        }
    }
}

ulna_status ulna_round_weights(ulna_quantizer *quantizer, ulna_candidate *candidate,
                               const ulna_rounded_weights **out_weights, ulna_error *error) {
    const float *factors = ulna_prescaling_of(quantizer, candidate);
    const ulna_rounded_weights **rounded = &candidate->weights[factors != NULL];
    if (*rounded) {
        *out_weights = *rounded;
        return ULNA_OK;
    }
    const ulna_node *node = candidate->node;
    rounder work = {.node = node, .layout = ulna_weights_layout_of(node), .factors = factors};
    work.depth = work.layout.tap_count * work.layout.group_inputs;
    // Weights that may be tied are rounded without regard to any one reader's input.
    const bool may_be_tied = candidate->form != ULNA_FORM_PRODUCT && is_vocabulary(node);
    const ulna_activation *input = ulna_activation_of(quantizer, node->graph, node->inputs[0]);
    work.input = input->histogram.counts && !may_be_tied ? input : NULL;
    if (quantizer->products == ULNA_PRODUCTS_PAIRED && candidate->form <= ULNA_FORM_DYNAMIC &&
        work.layout.groups == 1 && !may_be_tied) {
        work.paired_run = work.layout.taps[ULNA_WIDTH] * work.layout.group_inputs;
    }

    ulna_arena scratch = {.memory = quantizer->arena.memory};
    const ulna_status status = round_all(quantizer, &work, &scratch, error);
    ulna_arena_clear(&scratch);
    ULNA_TRY(status);
    share_with_equal(quantizer, work.result);
    *out_weights = *rounded = work.result;
    return ULNA_OK;
}
