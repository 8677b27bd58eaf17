// Lays a filter out for its kernel.
#include "backends/cpu/product/filter.h"

#include "base/half.h"

// Rounding a scale above this to float16 moves it by less than rounding the input moves a value.
static const float MIN_ROUNDED_SCALE = 0x1p-17F;

static bool fits_half(float scale, bool may_round) {
    const float rounded = ulna_float_from_half(ulna_half_from_float(scale));
    return rounded == scale ||
           (may_round && isfinite(rounded) && fabsf(scale) >= MIN_ROUNDED_SCALE);
}

static ulna_block_layout lay_out_blocks(const ulna_filter *filter, const ulna_operands *operands,
                                        int lanes) {
    const ulna_type *type = &operands->weights->type;
    const ulna_quantization *quantization = type->quantization;
    const ulna_weight_format *format = ulna_weight_format_of(type->dtype);
    const int64_t depth = operands->group_inputs;
    const bool has_blocks = quantization->count > 1 && quantization->block_size > 0;
    ulna_block_layout blocks = {
        .format = format,
        .depth = depth,
        .block_size = has_blocks ? ulna_min(quantization->block_size, depth) : depth,
        .has_half_scales = has_blocks,
    };
    const int64_t middle =
        format->codebook ? 0 : ulna_dtype_min(type->dtype) + (1 << (format->bits - 1));
    const bool may_round = filter->layout->input == ULNA_BLOCKS;
    for (int64_t i = 0; i < quantization->count; i++) {
        blocks.has_zero_points |= quantization->zero_points[i] != middle;
        blocks.has_half_scales =
            blocks.has_half_scales && fits_half(quantization->scales[i], may_round);
    }
    blocks.header_bytes = lanes * ((blocks.has_half_scales ? 2 : 4) + blocks.has_zero_points);
    blocks.block_bytes =
        blocks.header_bytes + ulna_divide_up(blocks.block_size * format->bits, 32) * lanes * 4;
    return blocks;
}

static int64_t strip_bytes(const ulna_filter *filter, int lanes) {
    const ulna_block_layout *blocks = &filter->blocks;
    if (blocks->format) {
        return ulna_divide_up(blocks->depth, blocks->block_size) * blocks->block_bytes;
    }
    return filter->segments * filter->k_groups * filter->layout->kr * lanes *
           (ulna_dtype_bits(filter->layout->weights) / 8);
}

// Without integers there is only the bias.
static void lay_out_arrays(ulna_filter *filter, bool has_integers, int lanes) {
    const int64_t bias_bytes = filter->set_strips * lanes * 4;
    const int64_t array_bytes = has_integers ? bias_bytes : 0;
    filter->bias_at = ulna_round_up(filter->set_strips * filter->strip_bytes, ULNA_ALIGNMENT);
    filter->scales_at = filter->bias_at + bias_bytes;
    filter->row_sum_factors_at = filter->scales_at + array_bytes;
    filter->column_sums_at =
        filter->row_sum_factors_at + (filter->needs_row_sums ? array_bytes : 0);
    filter->late_bias_at = filter->column_sums_at + (filter->is_dynamic ? array_bytes : 0);
    filter->wide_bias_at = filter->late_bias_at + (filter->depthwise ? array_bytes : 0);
    filter->set_bytes = ulna_round_up(
        filter->wide_bias_at + (filter->part_groups ? 2 * array_bytes : 0), ULNA_ALIGNMENT);
}

ulna_filter ulna_filter_describe(const ulna_cpu *cpu, const ulna_operands *operands) {
    const int lanes = cpu->kernels.lanes;
    ulna_filter filter = ulna_filter_choose(cpu, operands);
    const ulna_operand_layout *layout = filter.layout;
    filter.group_bytes = operands->group_inputs * layout->k_group_bytes / layout->kr;
    filter.segment_taps = filter.depthwise ? 1 : ulna_operands_segment_taps(operands);
    if (filter.depthwise) {
        // A k-group is one tap of `kr` lines.
        filter.segments = ulna_operands_planes(operands) * operands->taps[ULNA_WIDTH] *
                          ulna_divide_up(operands->taps[ULNA_HEIGHT], layout->kr);
        filter.k_groups = 1;
    } else {
        filter.segments = ulna_operands_tap_count(operands) / filter.segment_taps;
        filter.k_groups =
            ulna_divide_up(ulna_operands_segment_inputs(operands, filter.fold), layout->kr);
    }
    if (layout->weights == ULNA_BLOCKS) {
        filter.blocks = lay_out_blocks(&filter, operands, lanes);
    }
    filter.strip_bytes = strip_bytes(&filter, lanes);
    const int64_t columns =
        operands->group_outputs * filter.fold * (filter.depthwise ? operands->groups : 1);
    filter.group_strips = ulna_round_up(ulna_divide_up(columns, lanes), layout->strip_multiple);
    filter.set_strips = filter.group_strips * (filter.depthwise ? 1 : operands->groups);
    lay_out_arrays(&filter, !ulna_operands_have_float_input(operands) || filter.is_dynamic, lanes);
    return filter;
}
