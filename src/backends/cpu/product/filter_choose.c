// Chooses a product's kernel: the cheapest of those whose descriptors suit its operands.
#include <stdlib.h>

#include "backends/cpu/product/filter.h"
#include "backends/cpu/product/short_floats.h"
#include "backends/cpu/product/weight_sums.h"

enum {
    // The sum of this many products of 8-bit operands, and a bias below 256, is exact in float32.
    MAX_DEPTHWISE_TAPS = 256,
    WINOGRAD_SUM_LIMIT = 1 << 25, // Below this, its integer output transform is exact.
    // With this many channels in and out, Winograd saves more than 16-bit arithmetic would.
    WINOGRAD_CHANNELS = 32,
    DEEP_MATRIX = 256,
    LARGEST_HALF = 65504,
    PART_MULTIPLE = 16, // Of k-groups. Kernels may arrange the weights of a few together.
};

// Sums in parts are gathered in float64.
static const int64_t MAX_BIAS = INT64_C(1) << 52;

// What the choice depends on, beyond the operands' own members.
typedef struct needs {
    const ulna_cpu *cpu;
    const ulna_operands *operands;
    ulna_dtype input;
    bool has_integer_sums;
    bool has_wide_sums;    // They may overflow int32, before or after they are scaled.
    bool has_large_units;  // The second of those.
    bool has_zero_points;  // The weights, taken as int8, need them.
    bool may_compress;     // That pays by saving memory, so it is for weights that are packed once.
    uint32_t short_floats; // The properties that ulna_find_short_floats finds.
} needs;

static bool has_kernel(const ulna_operands *operands) {
    const ulna_dtype input = operands->input->type.dtype;
    const bool has_byte_weights = ulna_dtype_bits(operands->weights->type.dtype) <= 8;
    if (ulna_operands_are_dynamic(operands)) {
        return input == ULNA_FLOAT32 && has_byte_weights;
    }
    if (ulna_operands_have_float_input(operands)) {
        return ulna_dtype_is_float(input) && input != ULNA_FLOAT64;
    }
    const ulna_type *output = &operands->output->type;
    const int output_bits = ulna_dtype_bits(output->dtype);
    const ulna_tensor *bias = operands->bias;
    return has_byte_weights && (!output->quantization || output_bits == 8 || output_bits == 16) &&
           (!bias || bias->type.dtype != ULNA_INT64 || ulna_bias_reach(bias) < MAX_BIAS);
}

ulna_status ulna_filter_supports(const ulna_operands *operands, ulna_error *reason) {
    if (!has_kernel(operands)) {
        return ulna_fail(reason, ULNA_UNSUPPORTED, "no kernel for %s by %s to %s",
                         ulna_type_text(&operands->input->type).text,
                         ulna_type_text(&operands->weights->type).text,
                         ulna_type_text(&operands->output->type).text);
    }
    return ULNA_OK;
}

// The most that a weight, taken as int8, must gain to lose its zero point.
static int32_t largest_offset(const ulna_tensor *weights) {
    const int32_t middle = weights->type.dtype == ULNA_UINT8 ? 128 : 0;
    const ulna_quantization *quantization = weights->type.quantization;
    int32_t largest = 0;
    for (int64_t i = 0, count = ulna_varied_zero_points(quantization); i < count; i++) {
        largest = (int32_t)ulna_max(largest, abs(middle - quantization->zero_points[i]));
    }
    return largest;
}

// Whether a sum, scaled for an output of 8 bits, may be more than a kernel can round.
static bool has_large_units(const ulna_operands *operands) {
    const ulna_type *input = &operands->input->type;
    const ulna_type *weights = &operands->weights->type;
    if (!input->quantization || !ulna_type_is_q8(&operands->output->type)) {
        return false;
    }
    float largest = 0;
    for (int64_t i = 0; i < weights->quantization->count; i++) {
        const float scale = fabsf(weights->quantization->scales[i]);
        largest = scale > largest ? scale : largest;
    }
    const double factor = ulna_combined_scale(ulna_type_scale(input, 0), largest,
                                              ulna_type_scale(&operands->output->type, 0));
    if (factor * UINT32_MAX < ULNA_MAX_UNITS) {
        return false;
    }
    const double products = (double)ulna_operands_depth(operands) *
                            (double)(ulna_type_reach(input) * ulna_type_reach(weights));
    return !(factor * (products + (double)ulna_bias_reach(operands->bias)) < ULNA_MAX_UNITS);
}

static needs needs_of(const ulna_cpu *cpu, const ulna_operands *operands) {
    const bool is_dynamic = ulna_operands_are_dynamic(operands);
    const bool has_integer_sums = is_dynamic || !ulna_operands_have_float_input(operands);
    // A plain int32 output wraps anyway.
    const bool is_exact = is_dynamic || ulna_takes_scaled_sums(&operands->output->type);
    const bool is_large = has_large_units(operands);
    return (needs){
        .cpu = cpu,
        .operands = operands,
        .input = operands->input->type.dtype,
        .has_integer_sums = has_integer_sums,
        .has_large_units = is_large,
        .has_wide_sums =
            is_large || (has_integer_sums && is_exact &&
                         !ulna_sums_fit_int32(&operands->input->type, &operands->weights->type,
                                              operands->bias, ulna_operands_depth(operands))),
        .has_zero_points = has_integer_sums && largest_offset(operands->weights) > 0,
        .may_compress = ulna_operands_are_constant(operands) && !operands->is_blank &&
                        !operands->is_plain && ulna_operands_depth(operands) > 0,
        .short_floats = operands->properties ? *operands->properties
                                             : ulna_find_short_floats(cpu, operands, INT64_MAX),
    };
}

// Whether the channels that each vector of outputs reads, in one plane, lie within a vector.
static bool can_spread(const ulna_operands *operands, int lanes) {
    const int64_t outputs = operands->group_outputs;
    const int64_t more_groups = (lanes - 1) / outputs + (lanes % outputs != 0);
    return more_groups * operands->group_inputs < lanes &&
           (operands->group_inputs == 1 || operands->taps[ULNA_DEPTH] == 1);
}

// Few channels fill whole vectors together with those of the next pixels.
static int64_t fold_of(const ulna_operands *operands, int lanes) {
    const int64_t channels = operands->groups * operands->group_outputs;
    const bool can_fold = operands->taps_touch && !operands->is_strided && channels > 0 &&
                          (operands->taps[ULNA_WIDTH] > 1 || operands->groups > 1) &&
                          3 * channels <= 2 * lanes;
    return can_fold ? lanes >> __builtin_ctzll(channels) : 1;
}

// NULL if none can compute the product.
static const ulna_depthwise_kernel *find_depthwise(const needs *product) {
    const ulna_operands *operands = product->operands;
    const ulna_kernels *kernels = &product->cpu->kernels;
    if ((operands->groups == 1 && fold_of(operands, kernels->lanes) == 1) ||
        operands->group_inputs == 0 || operands->group_outputs == 0 ||
        !can_spread(operands, kernels->lanes)) {
        return NULL;
    }
    if (ulna_operands_have_float_input(operands)) {
        return kernels->depthwise;
    }
    if (product->has_large_units || (operands->bias && operands->bias->type.dtype != ULNA_INT32 &&
                                     ulna_bias_reach(operands->bias) > INT32_MAX)) {
        return NULL;
    }
    if (!ulna_type_is_q8(&operands->input->type) || !ulna_type_is_q8(&operands->output->type) ||
        ulna_operands_depth(operands) > MAX_DEPTHWISE_TAPS) {
        return product->has_wide_sums ? NULL : kernels->int32_depthwise;
    }
    const ulna_depthwise_kernel *dot = kernels->int8_depthwise;
    // It cannot fold pixels, but is still the quicker with half its lanes empty.
    const bool fills_lanes =
        fold_of(operands, kernels->lanes) == 1 || 2 * operands->groups >= kernels->lanes;
    const bool suits_dot = dot && fills_lanes &&
                           dot->suits(operands->groups, operands->taps[ULNA_HEIGHT],
                                      operands->taps[ULNA_WIDTH], operands->taps_touch) &&
                           operands->taps[ULNA_DEPTH] == 1 &&
                           !ulna_operands_need_spreading(operands) && !product->has_wide_sums &&
                           largest_offset(operands->weights) <= (dot->takes_offsets ? INT8_MAX : 0);
    return suits_dot ? dot : kernels->depthwise;
}

static bool has_winograd_window(const ulna_operands *operands) {
    return operands->groups == 1 && operands->taps_touch && !operands->is_strided &&
           operands->taps[ULNA_DEPTH] == 1 && operands->taps[ULNA_HEIGHT] == 3 &&
           operands->taps[ULNA_WIDTH] == 3;
}

// Whether Winograd is likely to spare most of the work.
static bool is_deep_for_winograd(const ulna_operands *operands) {
    return has_winograd_window(operands) && operands->group_inputs >= WINOGRAD_CHANNELS / 2;
}

// Whether the option fp16 lets the weights be kept as `dtype`: they must not overflow it.
static bool may_round_weights(const needs *product, ulna_dtype dtype) {
    const ulna_operands *operands = product->operands;
    const ulna_tensor *weights = operands->weights;
    if (!product->cpu->allows_halves || weights->type.dtype != ULNA_FLOAT32) {
        return product->cpu->allows_halves &&
               (weights->type.dtype == ULNA_FLOAT16 || weights->type.dtype == dtype);
    }
    if (dtype != ULNA_FLOAT16 || operands->properties) {
        return dtype != ULNA_FLOAT16 || *operands->properties & ULNA_HAS_SMALL_WEIGHTS;
    }
    float min;
    float max;
    product->cpu->kernels.convert->span(weights->data, (int64_t)ulna_tensor_count(weights), &min,
                                        &max);
    return min >= -LARGEST_HALF && max <= LARGEST_HALF;
}

static bool takes_blocks(const needs *product, const ulna_gemm_kernel *kernel) {
    const ulna_operands *operands = product->operands;
    const ulna_type *type = &operands->weights->type;
    const ulna_weight_format *format = ulna_weight_format_of(type->dtype);
    if (!type->quantization || !format || !(kernel->block_bits & format->bits) ||
        ulna_operands_tap_count(operands) > 1 || operands->phase_outputs ||
        type->quantization->block_size % kernel->layout.kr != 0) {
        return false;
    }
    return kernel->layout.input == ULNA_FLOAT32 ||
           (operands->hybrid == ULNA_HYBRID_BLOCKS && format->activations == ULNA_INT8 &&
            operands->groups == 1);
}

static bool takes_floats(const needs *product, const ulna_gemm_kernel *kernel) {
    const ulna_operands *operands = product->operands;
    const ulna_operand_layout *layout = &kernel->layout;
    if (layout->weights == ULNA_FLOAT32) {
        return true;
    }
    // A segment must fill its k-groups: a weight of zero does not cancel whatever float follows.
    if (!product->may_compress || ulna_operands_segment_inputs(operands, 1) % layout->kr != 0) {
        return false;
    }
    if (layout->weights == ULNA_BLOCKS) {
        return takes_blocks(product, kernel);
    }
    if (layout->input == ULNA_FLOAT32) {
        return operands->weights->type.dtype == layout->weights ||
               product->short_floats & ulna_short_float_property(layout->weights) ||
               (layout->weights == ULNA_FLOAT16 && may_round_weights(product, layout->weights));
    }
    const bool is_for_winograd =
        has_winograd_window(operands) &&
        ulna_min(operands->group_inputs, operands->group_outputs) >= WINOGRAD_CHANNELS;
    return !is_for_winograd && may_round_weights(product, layout->weights);
}

static bool has_winograd_sums(const needs *product) {
    const ulna_operands *operands = product->operands;
    return ulna_type_is_q8(&operands->input->type) &&
           ulna_takes_scaled_sums(&operands->output->type) && operands->group_inputs % 2 == 0 &&
           !product->has_wide_sums &&
           (operands->properties ? *operands->properties & ULNA_HAS_SMALL_SUMS
                                 : ulna_sums_stay_below(operands, WINOGRAD_SUM_LIMIT));
}

static bool takes_pairs(const needs *product) {
    const ulna_operands *operands = product->operands;
    if (!product->may_compress || product->has_zero_points || operands->sets != 1 ||
        ulna_dtype_bits(operands->weights->type.dtype) != 8) {
        return false;
    }
    return operands->properties
               ? *operands->properties & ULNA_HAS_SMALL_PAIRS
               : ulna_has_small_pairs(operands) &&
                     !(is_deep_for_winograd(operands) && has_winograd_sums(product));
}

// Sums in parts need the operands without the zero points that a kernel on bytes takes off after.
static bool takes_integers(const needs *product, const ulna_gemm_kernel *kernel) {
    if (product->has_wide_sums &&
        (ulna_dtype_bits(kernel->layout.input) == 8 || kernel->runs_along_depth)) {
        return false;
    }
    // Half strips are for a tile of many rows, whose input is not to be staged for their sake.
    const ulna_operands *operands = product->operands;
    if (kernel->halves_strips &&
        (operands->width_stride == 0 ||
         ulna_operands_segment_inputs(operands, 1) % kernel->layout.kr == kernel->layout.kr / 2)) {
        return false;
    }
    if (kernel->needs_small_pairs) {
        return takes_pairs(product);
    }
    if (!product->has_zero_points || kernel->layout.weights == ULNA_INT16) {
        return true;
    }
    // Beside a kernel on int16 weights, row sums only save memory, which counts in a deep matrix.
    const bool saves_memory = ulna_operands_tap_count(product->operands) == 1 &&
                              product->operands->group_inputs >= DEEP_MATRIX &&
                              ulna_dtype_bits(product->input) != 16 && !product->has_wide_sums;
    return kernel->sum_rows && (ulna_dtype_bits(kernel->layout.input) == 8 || saves_memory);
}

// For one pixel of one group. Winograd is likely to spare a wide enough kernel most of its work.
static double gemm_cycles(const needs *product, const ulna_gemm_kernel *kernel) {
    const ulna_operands *operands = product->operands;
    const int64_t taps = ulna_operands_segment_taps(operands);
    const double cycles = ulna_gemm_row_cycles(
        kernel, product->cpu->kernels.lanes, operands->group_outputs,
        ulna_operands_tap_count(operands) / taps,
        ulna_divide_up(ulna_operands_segment_inputs(operands, 1), kernel->layout.kr));
    const bool forgoes_winograd =
        kernel->runs_along_depth && !product->has_integer_sums && is_deep_for_winograd(operands);
    return forgoes_winograd ? 2.5 * cycles : cycles;
}

// Likewise. Its multiply-adds are seldom at their peak, and each plane must be spread.
static double depthwise_cycles(const needs *product, const ulna_depthwise_kernel *kernel) {
    const ulna_operands *operands = product->operands;
    const int lanes = product->cpu->kernels.lanes;
    const int64_t fold = fold_of(operands, lanes);
    const int64_t vectors =
        ulna_divide_up(fold * operands->groups * operands->group_outputs, lanes);
    const double tap_cycles = kernel->stores_int32 ? 2 : fold > 1 ? 1 : 0.8;
    const double vector_cycles = (double)ulna_operands_depth(operands) * tap_cycles +
                                 1.5 * (double)operands->group_inputs + 2;
    return vector_cycles * (double)vectors / (double)(fold * operands->groups);
}

// Of two that cost the same, the one with smaller weights is better.
static bool is_better(const needs *product, const ulna_gemm_kernel *kernel,
                      const ulna_gemm_kernel *other) {
    const double cycles = gemm_cycles(product, kernel);
    const double other_cycles = gemm_cycles(product, other);
    return cycles != other_cycles
               ? cycles < other_cycles
               : ulna_dtype_bits(kernel->layout.weights) < ulna_dtype_bits(other->layout.weights);
}

// Every instruction set has float32 and int16 kernels, which between them take anything.
static const ulna_gemm_kernel *choose_gemm(const needs *product) {
    const ulna_kernels *kernels = &product->cpu->kernels;
    const ulna_gemm_kernel *best = NULL;
    for (int i = 0; i < kernels->gemm_count; i++) {
        const ulna_gemm_kernel *kernel = kernels->gemms[i];
        if ((kernel->layout.sums == ULNA_INT32) == product->has_integer_sums &&
            kernel->layout.pack_input[product->input] &&
            (!best || is_better(product, kernel, best)) &&
            (product->has_integer_sums ? takes_integers : takes_floats)(product, kernel)) {
            best = kernel;
        }
    }
    return best;
}

// Windows that overlap can share a row of a GEMM, where that fills lanes which would be empty. Only
// with integers do the weights of zero cancel whatever they meet.
static int64_t gemm_fold_of(const needs *product, const ulna_gemm_kernel *kernel) {
    const ulna_operands *operands = product->operands;
    const int kr = kernel->layout.kr;
    if (ulna_operands_have_float_input(operands) || kernel->layout.weights != ULNA_INT8 ||
        product->has_zero_points || product->has_wide_sums || kernel->runs_along_depth ||
        kernel->needs_small_pairs || operands->width_stride == 0 || operands->group_outputs == 0 ||
        operands->width_stride >= ulna_operands_segment_taps(operands)) {
        return 1;
    }
    // A line that the fold does not divide is slower for it. An unknown one is likely to be even.
    const int64_t width = operands->output_width ? operands->output_width : 2;
    int64_t fold = 1;
    for (; 2 * fold * operands->group_outputs <= product->cpu->kernels.lanes &&
           width % (2 * fold) == 0;
         fold *= 2) {
        const int64_t k_groups = ulna_divide_up(ulna_operands_segment_inputs(operands, fold), kr);
        if (2 * ulna_divide_up(ulna_operands_segment_inputs(operands, 2 * fold), kr) >
            3 * k_groups) {
            break;
        }
    }
    return fold;
}

static bool suits_winograd(const needs *product, const ulna_gemm_kernel *kernel) {
    const ulna_operands *operands = product->operands;
    const ulna_operand_layout *layout = &kernel->layout;
    if (!has_winograd_window(operands) || operands->phase_outputs || kernel->runs_along_depth) {
        return false;
    }
    if (layout->input == ULNA_FLOAT32) {
        return product->input != ULNA_BFLOAT16 && layout->weights != ULNA_BFLOAT16;
    }
    return layout->input == ULNA_INT16 && has_winograd_sums(product);
}

// A part is summed in int32 from the input as the kernel has it, which is never beyond int16.
static int64_t part_groups(const needs *product, const ulna_operand_layout *layout) {
    const int64_t input_reach = ulna_dtype_bits(product->input) == 16 ? -INT16_MIN : UINT8_MAX;
    const int64_t groups =
        INT32_MAX / input_reach / ulna_type_reach(&product->operands->weights->type) / layout->kr;
    return groups - groups % PART_MULTIPLE;
}

ulna_filter ulna_filter_choose(const ulna_cpu *cpu, const ulna_operands *operands) {
    const needs product = needs_of(cpu, operands);
    const bool is_dynamic = ulna_operands_are_dynamic(operands);
    const ulna_gemm_kernel *gemm = choose_gemm(&product);
    const ulna_depthwise_kernel *depthwise = find_depthwise(&product);
    ulna_filter filter = {0};
    if (depthwise && (!ulna_operands_need_spreading(operands) ||
                      depthwise_cycles(&product, depthwise) < gemm_cycles(&product, gemm))) {
        filter.depthwise = depthwise;
        filter.fold =
            depthwise == cpu->kernels.int8_depthwise ? 1 : fold_of(operands, cpu->kernels.lanes);
        filter.layout = &filter.depthwise->layout;
        filter.rounds_floats = is_dynamic;
    } else {
        filter.gemm = gemm;
        filter.layout = &filter.gemm->layout;
        filter.is_dynamic = is_dynamic;
        filter.part_groups = product.has_wide_sums ? part_groups(&product, filter.layout) : 0;
        filter.suits_winograd = suits_winograd(&product, gemm);
        filter.fold = filter.suits_winograd ? 1 : gemm_fold_of(&product, gemm);
    }
    filter.needs_row_sums = product.has_zero_points && filter.layout->weights == ULNA_INT8;
    filter.pack_input = filter.rounds_floats ? cpu->kernels.convert->fake_quantize
                                             : filter.layout->pack_input[product.input];
    filter.flip = ulna_sign_flip(product.input) ^ ulna_sign_flip(filter.layout->input);
    return filter;
}
