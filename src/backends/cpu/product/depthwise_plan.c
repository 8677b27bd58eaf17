// Chooses which neighbours join a depthwise step, and divides its work and its scratch memory.
#include "backends/cpu/product/depthwise.h"

#include <string.h>

#include "backends/cpu/product/hand_over.h"
#include "ops/elementwise.h"

enum {
    MIN_BAND_ROWS = 48,
    SLICE_BYTES = 64 << 10,
    MIN_SLICE_CHANNELS = 48,
    PIECE_BYTES = 128 << 10,
    MIN_PIECE_WINDOWS = 8 // Neighbouring pieces both stage the pixels that they share.
};
// Each task recomputes the expanded lines that it shares with its neighbours. That is worth more to
// give each thread a task than to give it several.
enum {
    MIN_THREAD_LINES = 6,
    MIN_SPARE_TASK_LINES = 24
};

// The next node, if it is a convolution with packed weights that alone reads `node`'s result.
static ulna_node *next_conv(const ulna_node *node, const ulna_plan_context *context) {
    ulna_node *next = ulna_fusion_next(context, node, &ulna_op_conv);
    return next && next->packed ? next : NULL;
}

static bool can_join(const ulna_product *product) {
    return product->filter.data && product->operands.groups == 1 && !product->finishes &&
           product->store.kind != ULNA_STORE_SUMS;
}

ulna_node *ulna_depthwise_follower(const ulna_product *product, const ulna_plan_context *context) {
    ulna_node *next = can_join(product) ? next_conv(product->epilogue.last, context) : NULL;
    const ulna_filter *filter = next ? next->packed : NULL;
    if (!filter || !filter->depthwise || filter->rounds_floats || filter->fold > 1) {
        return NULL;
    }
    const ulna_operands operands = ulna_conv_operands(next);
    return ulna_operands_planes(&operands) == 1 && operands.group_outputs == 1 ? next : NULL;
}

// The next node, if it quantizes `product`'s float32 result to bytes.
static const ulna_node *next_quantizing(const ulna_product *product,
                                        const ulna_plan_context *context) {
    const ulna_node *next = ulna_fusion_next(context, product->epilogue.last, &ulna_op_convert);
    return next && product->result->type.dtype == ULNA_FLOAT32 &&
                   ulna_type_is_q8(&next->outputs[0]->type)
               ? next
               : NULL;
}

// The kernel rounds its own results for `reader`, unless an epilogue comes between. It multiplies
// by the scale's reciprocal, which moves a float sum by less than the order of its terms does.
static ulna_status take_quantizing(ulna_depthwise_step *step, const ulna_type *type,
                                   ulna_filter *reader, ulna_arena *arena, ulna_error *error) {
    ulna_product *depthwise = &step->depthwise;
    ulna_store *store = &depthwise->store;
    const float scale = ulna_type_scale(type, 0);
    if (depthwise->epilogue.chain || store->kind != ULNA_STORE_CLAMPED || !isnormal(1 / scale) ||
        scale < 0) {
        step->quantize = ulna_cpu_from_floats(depthwise->cpu, type, NULL);
        ulna_hand_over_rounding(&step->quantize.settings.rounding, type->dtype, reader);
        return ULNA_OK;
    }
    const int64_t count = depthwise->filter.set_strips * depthwise->cpu->kernels.lanes;
    float *scales;
    ULNA_TRY_NEW(scales, arena, count, error);
    for (int64_t c = 0; c < count; c++) {
        scales[c] = 1 / scale;
    }
    *store = (ulna_store){.kind = ULNA_STORE_QUANTIZED,
                          .min = -INFINITY,
                          .max = scale * UINT16_MAX,
                          .scales = scales,
                          .rounding = ulna_rounding_for(type, &depthwise->operands.clamp)};
    depthwise->output_bytes = 1;
    ulna_hand_over_rounding(&store->rounding, type->dtype, reader);
    return ULNA_OK;
}

static ulna_status take_project(ulna_depthwise_step *step, int64_t most_weight_bytes,
                                const ulna_plan_context *context, ulna_error *error) {
    const ulna_cpu *cpu = step->depthwise.cpu;
    const ulna_node *quantizing = next_quantizing(&step->depthwise, context);
    ulna_node *next = next_conv(quantizing ? quantizing : step->depthwise.epilogue.last, context);
    if (!next || ((const ulna_filter *)next->packed)->set_bytes > most_weight_bytes) {
        return ULNA_OK;
    }
    ulna_product project;
    ULNA_TRY(ulna_conv_product(cpu, next, context, &project, error));
    if (!can_join(&project) || !ulna_window_is_pointwise(&project.window)) {
        return ULNA_OK;
    }
    if (quantizing) {
        ULNA_TRY(take_quantizing(step, &quantizing->outputs[0]->type, &project.filter,
                                 context->arena, error));
    } else {
        ULNA_TRY(ulna_hand_over(&step->depthwise, &project.filter, context->arena, error));
    }
    return ulna_conv_direct(&project, context->arena, &step->project, error);
}

static void cut_into_pieces(ulna_depthwise_step *step, int64_t threads) {
    const ulna_product *depthwise = &step->depthwise;
    const ulna_window_axis *axes = depthwise->window.axes;
    const ulna_window_axis *width = &axes[ULNA_WIDTH];
    int64_t pieces = 1;
    if (axes[ULNA_HEIGHT].input == 1 && axes[ULNA_HEIGHT].output == 1) {
        const int64_t pixel_bytes =
            depthwise->columns * 4 * ulna_operands_planes(&depthwise->operands);
        const int64_t least =
            ulna_max(MIN_BAND_ROWS, MIN_PIECE_WINDOWS * ulna_window_extent(width) / width->stride);
        pieces = ulna_divide_up(width->output, ulna_max(PIECE_BYTES / pixel_bytes, 1));
        pieces = ulna_clip(width->output / least, 1, ulna_round_up(pieces, threads));
    }
    step->piece_pixels = ulna_divide_up(width->output, pieces);
    step->pieces = ulna_divide_up(width->output, step->piece_pixels);
}

static ulna_status divide_work(ulna_depthwise_step *step, const ulna_plan_context *context,
                               ulna_error *error) {
    const ulna_product *depthwise = &step->depthwise;
    const ulna_window_axis *axes = depthwise->window.axes;
    step->entries = depthwise->window.batch * axes[ULNA_DEPTH].output;
    const int64_t height = axes[ULNA_HEIGHT].output;
    const int64_t weight_bytes = step->expand ? step->expand->product.filter.set_bytes : 0;
    double cycles = ulna_product_cycles(depthwise) +
                    (step->expand ? ulna_product_cycles(&step->expand->product) : 0);
    const int64_t thread_lines = step->expand ? MIN_THREAD_LINES : 2;
    const int64_t spare_task_lines = step->expand ? MIN_SPARE_TASK_LINES : 4;
    const int64_t threads =
        ulna_min(ulna_cpu_task_count(cycles, context->threads), context->threads);
    cut_into_pieces(step, threads);
    const int64_t pictures = step->entries * step->pieces;

    // Every band reads all the weights. Even from beyond the second cache, that is quicker than
    // passing slices of the wide tensor from one core to another.
    const int64_t most_weight_bytes = depthwise->cpu->l2_bytes * (threads > 1 ? 3 : 1) / 2;
    step->slice_channels = depthwise->columns;
    if (weight_bytes <= most_weight_bytes / 2 &&
        (threads == 1 || depthwise->filter.fold > 1 || step->pieces >= threads ||
         pictures * height >= threads * thread_lines)) {
        ULNA_TRY(step->phase
                     ? ULNA_OK
                     : take_project(step, most_weight_bytes - weight_bytes, context, error));
        cycles += step->project ? ulna_product_cycles(&step->project->product) : 0;
    } else {
        const int64_t bytes = axes[ULNA_HEIGHT].input * axes[ULNA_WIDTH].input * 4 *
                              depthwise->columns / step->pieces;
        const int64_t slices = ulna_min(ulna_divide_up(bytes, SLICE_BYTES),
                                        ulna_divide_up(depthwise->columns, MIN_SLICE_CHANNELS));
        step->slice_channels = ulna_round_up(
            ulna_divide_up(depthwise->columns, ulna_round_up(ulna_max(slices, 1), threads)),
            (step->expand ? step->expand->product.filter.gemm : depthwise->cpu->kernels.float_gemm)
                ->nr);
    }
    step->slices = ulna_divide_up(depthwise->columns, step->slice_channels);

    const int64_t tasks = ulna_cpu_task_count(cycles, context->threads);
    const int64_t most_parts = ulna_max(height / spare_task_lines / context->threads, 1) *
                               (step->slices > 1 ? 1 : context->threads);
    step->line_parts =
        ulna_min(ulna_min(ulna_divide_up(tasks, pictures * step->slices), most_parts), height);
    const int64_t part_lines = ulna_divide_up(height, step->line_parts);
    // A band has fixed costs, so one of narrow pixels grows to most of the first cache.
    const int64_t input_bytes = step->slice_channels * depthwise->input_bytes *
                                ulna_min(axes[ULNA_HEIGHT].stride, 4) *
                                ulna_min(axes[ULNA_WIDTH].stride, 4);
    const int64_t band_rows = step->slices > 1 ? SLICE_BYTES / 4 / step->slice_channels
                                               : depthwise->cpu->l1_bytes * 2 / 3 / input_bytes;
    const int64_t lines =
        ulna_divide_up(ulna_max(band_rows, MIN_BAND_ROWS), axes[ULNA_WIDTH].output);
    step->band_lines = ulna_divide_up(part_lines, ulna_max(part_lines / lines, 1));
    return ULNA_OK;
}

static void lay_out_scratch(ulna_depthwise_step *step) {
    const ulna_product *depthwise = &step->depthwise;
    const ulna_operands *operands = &depthwise->operands;
    const ulna_window_axis *height = &depthwise->window.axes[ULNA_HEIGHT];
    const ulna_window_axis *width = &depthwise->window.axes[ULNA_WIDTH];
    const int lanes = depthwise->cpu->kernels.lanes;
    const ulna_filter *filter = &depthwise->filter;
    const int64_t planes = ulna_operands_planes(operands);
    const bool spreads = ulna_operands_need_spreading(operands);
    const bool converts =
        filter->rounds_floats || !ulna_filter_reads_stored(filter, operands->input->type.dtype);
    const bool is_ragged = depthwise->columns % lanes != 0;
    const bool has_short_lines = width->input * depthwise->columns < lanes;
    step->has_ring = step->expand || converts || spreads || filter->fold > 1 || has_short_lines;
    // Bytes are quicker to convert as one dense run, and floats to read from whole cache lines.
    const int element_bytes = ulna_dtype_bits(filter->layout->input) / 8;
    const int64_t ring_channels =
        ulna_round_up(step->slice_channels, element_bytes > 1 ? lanes : 1);
    step->pixel_bytes =
        element_bytes * (step->has_ring && filter->fold == 1 ? ring_channels : depthwise->columns);
    const int64_t piece_inputs = ulna_direct_run_length(width, false, step->piece_pixels);
    // Folded lines have their padding, and room for whole vectors after it.
    const int64_t line_pixels = filter->fold > 1   ? piece_inputs + filter->fold
                                : step->pieces > 1 ? ulna_min(piece_inputs, width->input)
                                                   : width->input;
    step->line_bytes = line_pixels * step->pixel_bytes;
    if (step->has_ring) {
        step->ring_lines =
            ulna_clip(height->input, 1, ulna_direct_run_length(height, false, step->band_lines));
    }

    int64_t *bytes = &step->thread_bytes;
    *bytes = ulna_max(step->expand ? step->expand->thread_bytes : 0,
                      step->project ? step->project->thread_bytes : 0);
    const int64_t plane_bytes = step->ring_lines * step->line_bytes;
    step->ring_at = ulna_scratch_reserve(bytes, planes * plane_bytes);
    const int64_t window_lines = planes * ulna_round_up(height->taps, filter->layout->kr);
    step->lines_at = ulna_scratch_reserve(bytes, (window_lines + 1) * (int64_t)sizeof(char *));
    if (!step->has_ring && is_ragged) {
        step->last_line_at = ulna_scratch_reserve(bytes, step->line_bytes);
        step->input_bytes = (int64_t)ulna_tensor_bytes(operands->input);
    }
    if (spreads) {
        // A slice may start and end within a group.
        const int64_t groups = step->slice_channels / operands->group_outputs + 2;
        step->staged_at = ulna_scratch_reserve(bytes, step->ring_lines * line_pixels * groups *
                                                          operands->group_inputs * 4);
    } else if (converts && step->expand &&
               step->expand->product.store.kind == ULNA_STORE_QUANTIZED) {
        step->staged_at =
            ulna_scratch_reserve(bytes, step->ring_lines * line_pixels * step->slice_channels);
    }
    if (depthwise->finishes) {
        step->sums_at = ulna_scratch_reserve(bytes, step->piece_pixels * step->slice_channels * 4);
    }
    if (step->project) {
        step->band_at =
            ulna_scratch_reserve(bytes, step->band_lines * step->piece_pixels * depthwise->columns *
                                            depthwise->output_bytes);
    }
}

// The depthwise kernel would wait for memory, which the pointwise one leaves idle. Alone, it stops
// to prefetch if its pixels are so wide that the processor does not foresee its reads.
static void plan_prefetches(ulna_depthwise_step *step) {
    const ulna_product *depthwise = &step->depthwise;
    const ulna_cpu *cpu = depthwise->cpu;
    const ulna_tensor *input = depthwise->operands.input;
    const ulna_window_axis *axes = depthwise->window.axes;
    const bool pays = step->project ? ulna_is_uncached(cpu, input) &&
                                          step->project->product.filter.set_bytes <= cpu->l1_bytes
                                    : !step->has_ring && step->slices == 1 &&
                                          step->pixel_bytes >= 4 * ULNA_LINE_BYTES &&
                                          ulna_is_far_from_cached(cpu, input);
    if (pays && !step->expand && step->pieces == 1 && axes[ULNA_DEPTH].input == 1) {
        step->ahead_line_bytes =
            (int64_t)ulna_tensor_bytes(input) / (depthwise->window.batch * axes[ULNA_HEIGHT].input);
    }
}

static ulna_status make_tables(ulna_depthwise_step *step, ulna_arena *arena, ulna_error *error) {
    const ulna_product *depthwise = &step->depthwise;
    const ulna_operands *operands = &depthwise->operands;
    const bool takes_bytes = ulna_dtype_bits(depthwise->filter.layout->input) == 8;
    if (takes_bytes || ulna_operands_planes(operands) > 1) {
        ULNA_TRY_NEW(step->padding, arena, step->line_bytes + ULNA_ALIGNMENT, error);
        const ulna_type *type = &operands->input->type;
        const int32_t zero_point =
            ulna_filter_zero_point(&depthwise->filter, type->dtype, ulna_type_zero_point(type, 0));
        memset(step->padding, takes_bytes ? zero_point : 0, step->line_bytes + ULNA_ALIGNMENT);
    }
    if (ulna_operands_need_spreading(operands)) {
        const int64_t count = depthwise->filter.set_strips * depthwise->cpu->kernels.lanes;
        ULNA_TRY_NEW(step->first_inputs, arena, count, error);
        for (int64_t c = 0; c < count; c++) {
            step->first_inputs[c] = (int32_t)(c / operands->group_outputs * operands->group_inputs);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_depthwise_lay_out(ulna_depthwise_step *step, const ulna_plan_context *context,
                                   int64_t *out_scratch_bytes, ulna_error *error) {
    ULNA_TRY(divide_work(step, context, error));
    lay_out_scratch(step);
    plan_prefetches(step);
    *out_scratch_bytes = ulna_scratch_for_threads(context->threads, &step->thread_bytes);
    ulna_product_reserve_filter(&step->depthwise, context->threads, out_scratch_bytes);
    if (step->depthwise.filter.rounds_floats) {
        step->ranges_at = ulna_scratch_reserve(
            out_scratch_bytes, step->depthwise.window.batch * (int64_t)sizeof(ulna_dynamic_range));
    }
    return make_tables(step, context->arena, error);
}

ulna_status ulna_depthwise_plan(const ulna_product *expand, const ulna_product *depthwise,
                                const ulna_plan_context *context, ulna_step_spec *out_step,
                                ulna_error *error) {
    ulna_depthwise_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    step->depthwise = *depthwise;
    if (expand) {
        ULNA_TRY(ulna_conv_direct(expand, context->arena, &step->expand, error));
        ULNA_TRY(
            ulna_hand_over(&step->expand->product, &step->depthwise.filter, context->arena, error));
    }
    int64_t scratch_bytes;
    ULNA_TRY(ulna_depthwise_lay_out(step, context, &scratch_bytes, error));
    ulna_product *last = step->project ? &step->project->product : &step->depthwise;
    ULNA_TRY(ulna_hand_product_on(last, context, error));
    const int64_t parts = step->entries * step->line_parts * step->pieces;
    last->result->split = ulna_split_of(parts * step->slices, parts == 1);
    if (last->filter.fold == 1) {
        ulna_product_place(last, false, context);
    }
    *out_step =
        (ulna_step_spec){.run = ulna_depthwise_run, .state = step, .last = last->epilogue.last};
    static const char *const NAMES[2][2] = {{"depthwise", "depthwise+gemm"},
                                            {"gemm+depthwise", "gemm+depthwise+gemm"}};
    return ulna_product_finish_step(expand ? expand : last, NAMES[!!expand][!!step->project],
                                    scratch_bytes, context, out_step, error);
}
