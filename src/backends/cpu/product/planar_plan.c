// Decides whether a convolution is quicker with its channels first, and lays out a planar step.
#include "backends/cpu/channels_first.h"
#include "backends/cpu/product/conv.h"
#include "backends/cpu/product/planar.h"

enum {
    MIN_PIECE_PIXELS = 128,
    MAX_PIECE_PIXELS = 2048,
    LINE_CYCLES = 40, // To start on one line of one group,
    RUN_CYCLES = 16   // and on staging a run of one channel.
};

// For each element.
static const double TRANSPOSING_CYCLES = 0.8;
static const double COPYING_CYCLES = 0.2;
static const double SORTING_CYCLES = 0.6;

// The kernel takes each weight from where the filter has it, so that must be plain float32.
static bool has_plain_floats(const ulna_product *product) {
    const ulna_filter *filter = &product->filter;
    return product->operands.input->type.dtype == ULNA_FLOAT32 &&
           product->store.kind == ULNA_STORE_CLAMPED && !filter->rounds_floats &&
           filter->layout->weights == ULNA_FLOAT32 && !filter->layout->pack_weights &&
           ulna_operands_depth(&product->operands) > 0;
}

// False if the staged input would be too large for the cache.
static bool lay_out_blocks(ulna_planar *planar, int threads) {
    const ulna_product *product = &planar->product;
    const ulna_cpu *cpu = product->cpu;
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const ulna_window_axis *width = &product->window.axes[ULNA_WIDTH];
    const int64_t planes = ulna_operands_planes(&product->operands);
    const int64_t remainders = ulna_planar_remainders(width);
    const int64_t reach = (ulna_window_extent(width) - 1) / width->stride;
    const double pixel_bytes =
        4.0 * (double)planes * (double)remainders * (double)ulna_window_extent(height);
    if (pixel_bytes * (double)(ulna_min(width->output, 2 * MIN_PIECE_PIXELS) + reach) >
        (double)cpu->l2_bytes) {
        return false;
    }
    const int64_t most_pixels = ulna_clip(cpu->l1_bytes / (int64_t)pixel_bytes,
                                          MIN_PIECE_PIXELS + reach, MAX_PIECE_PIXELS + reach);
    planar->pieces = ulna_max(width->output / most_pixels, 1);
    const int64_t longest = width->output - ulna_planar_piece_start(planar, planar->pieces - 1);
    planar->run_bytes = 4 * (longest + reach);
    if (planar->run_bytes > 2 * ULNA_LINE_BYTES) {
        planar->run_bytes = ulna_round_up(planar->run_bytes, ULNA_LINE_BYTES);
    }
    planar->line_bytes = remainders * planar->run_bytes;

    // Neighbouring bands both stage the lines that they share.
    const int64_t line_step = height->taps == 1 ? 1 : height->stride;
    const int64_t lines = ulna_max(cpu->l1_bytes / 2 / (planes * planar->line_bytes * line_step),
                                   4 * (ulna_window_extent(height) - 1) / line_step);
    const int64_t tasks = ulna_cpu_task_count(ulna_product_cycles(product), threads);
    const int64_t least_bands = product->operands.groups < tasks ? tasks / planar->pieces : 1;
    planar->block_lines = ulna_divide_up(
        height->output, ulna_max(ulna_divide_up(height->output, ulna_max(lines, 1)), least_bands));
    planar->group_parts =
        ulna_min(ulna_divide_up(tasks, ulna_planar_blocks(planar)), product->operands.groups);
    planar->channel_bytes =
        ulna_odd_lines(planar->line_bytes *
                       ulna_direct_run_length(height, height->taps == 1, planar->block_lines));
    planar->thread_bytes = planes * planar->channel_bytes;
    if (planar->result_axes[ULNA_WIDTH].stride > 1) {
        planar->results_at = ulna_scratch_reserve(
            &planar->thread_bytes, product->operands.group_outputs * planar->run_bytes);
    }
    planar->kernel = cpu->kernels.choose_unpacked_gemm(
        product->operands.group_outputs,
        planar->pieces > 1 ? ulna_planar_piece_start(planar, 1) : width->output,
        ulna_operands_depth(&product->operands));
    return true;
}

static double planar_cycles(const ulna_planar *planar) {
    const ulna_product *product = &planar->product;
    const ulna_window_axis *width = &product->window.axes[ULNA_WIDTH];
    const bool is_dense = width->stride == 1 &&
                          (planar->has_planar_source || ulna_tensor_dim(planar->source, -1) == 1);
    const double staged =
        (double)ulna_planar_blocks(planar) *
        (double)(ulna_operands_planes(&product->operands) * planar->channel_bytes) / 4;
    const double staging_cycles =
        (is_dense ? COPYING_CYCLES : SORTING_CYCLES) + 4.0 * RUN_CYCLES / (double)planar->run_bytes;
    const int64_t lines = product->rows / width->output * planar->pieces;
    // Two phases interleave by one shuffle, and a lone one is stored an element at a time.
    const int passes = planar->merged == 1 ? 4 : planar->merged == 2 ? 1 : 2;
    const double scattering_cycles =
        (double)planar->run_bytes / 4 * passes * SORTING_CYCLES + RUN_CYCLES;
    const double line_cycles =
        planar->kernel.cycles + LINE_CYCLES +
        (planar->results_at
             ? LINE_CYCLES + (double)product->operands.group_outputs * scattering_cycles
             : 0);
    return (double)product->operands.groups *
           ((double)lines * line_cycles + staged * staging_cycles);
}

// With the channels last. The factors are fitted to times on AVX2.
static double usual_cycles(const ulna_planar *planar, int threads) {
    const ulna_product *product = &planar->product;
    const ulna_operands *operands = &product->operands;
    const ulna_filter *filter = &product->filter;
    double share = 1.15; // Of the product's own estimate.
    if (filter->depthwise) {
        const double taps = (double)ulna_operands_tap_count(operands);
        share = ulna_operands_need_spreading(operands) ? 4 : 1.15 + 12 / fmax(taps, 9);
    } else if (planar->results_at) {
        share = 1;
    } else if (ulna_winograd_pays(product, threads)) {
        share = 0.35 + 6.0 / (double)operands->group_inputs;
    } else if (ulna_winograd_1d_pays(product, threads)) {
        share = 0.8;
    }
    const int64_t groups = filter->gemm ? operands->groups : 1;
    const bool is_ragged = product->columns / groups * filter->fold % product->cpu->kernels.lanes;
    const double storing_cycles = (double)(product->rows * groups) * (is_ragged ? 8 : 2);
    return (share * ulna_product_cycles(product) + storing_cycles) / (double)filter->fold;
}

static ulna_status make_tables(ulna_planar *planar, ulna_arena *arena, ulna_error *error) {
    const ulna_product *product = &planar->product;
    const ulna_operands *operands = &product->operands;
    const ulna_filter *filter = &product->filter;
    const int lanes = product->cpu->kernels.lanes;
    const bool has_dots = ulna_filter_runs_along_depth(filter);
    planar->weight_stride_bytes = has_dots ? 4 : 4 * lanes;
    ULNA_TRY_NEW(planar->weight_offsets, arena, product->columns, error);
    for (int64_t c = 0; c < product->columns; c++) {
        const int64_t padding =
            filter->gemm ? filter->group_strips * lanes - operands->group_outputs : 0;
        const int64_t column = c + c / operands->group_outputs * padding;
        planar->weight_offsets[c] = column / lanes * filter->strip_bytes +
                                    column % lanes * (has_dots ? filter->strip_bytes / lanes : 4);
    }

    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const ulna_window_axis *width = &product->window.axes[ULNA_WIDTH];
    const int64_t taps = ulna_operands_tap_count(operands);
    const int64_t inputs = operands->group_inputs;
    ULNA_TRY_NEW(planar->depth_offsets, arena, taps * inputs, error);
    for (int64_t k = 0; k < taps * inputs; k++) {
        const int64_t channel = filter->gemm ? k % inputs : k / taps;
        const int64_t tap = filter->gemm ? k / inputs : k % taps;
        const int64_t x = tap % width->taps * width->dilation;
        const int64_t y = tap / width->taps % height->taps * height->dilation;
        const int64_t plane = tap / width->taps / height->taps;
        planar->depth_offsets[k] = (plane * inputs + channel) * planar->channel_bytes +
                                   y * planar->line_bytes + x % width->stride * planar->run_bytes +
                                   x / width->stride * 4;
    }
    return ULNA_OK;
}

static ulna_planar describe(const ulna_cpu *cpu, const ulna_planar_nodes *nodes, int64_t index) {
    const ulna_node *conv = nodes->inner;
    const bool is_transposed = conv->op == &ulna_op_conv_transpose;
    ulna_window window = ulna_conv_window(conv);
    ulna_conv_phase phase = {.merged = 1};
    if (is_transposed) {
        phase = ulna_conv_phase_of(cpu, conv, index);
    } else {
        const ulna_operands operands = ulna_conv_operands(conv);
        const ulna_shape *shape = &operands.input->shape;
        if (ulna_window_is_pointwise(&window)) {
            window =
                ulna_window_of_rows(window.batch, ulna_shape_product(shape, 1, shape->rank - 1));
        }
        phase.product = ulna_product_of(cpu, &operands, conv->packed, &window);
    }
    ulna_planar planar = {.product = phase.product,
                          .merged = phase.merged,
                          .source = nodes->first->inputs[0],
                          .has_planar_source = nodes->first != conv};
    planar.product.result = nodes->last->outputs[0];
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        planar.result_axes[i].size = window.axes[i].output;
        planar.result_axes[i].first = phase.first[i];
        planar.result_axes[i].stride = is_transposed ? window.axes[i].stride : 1;
    }
    return planar;
}

static int64_t count_phases(const ulna_planar_nodes *nodes) {
    return nodes->inner->op == &ulna_op_conv ? 1 : ulna_conv_phase_count(nodes->inner);
}

static bool pays(const ulna_cpu *cpu, const ulna_planar_nodes *nodes, int threads) {
    if (nodes->inner->op == &ulna_op_conv_transpose && ulna_overlap_add_pays(cpu, nodes->inner)) {
        return false;
    }
    const size_t transposed =
        (nodes->first != nodes->inner ? ulna_tensor_count(nodes->inner->inputs[0]) : 0) +
        (nodes->last != nodes->inner ? ulna_tensor_count(nodes->inner->outputs[0]) : 0);
    double gain = (double)transposed * TRANSPOSING_CYCLES;
    for (int64_t i = 0; i < count_phases(nodes); i++) {
        ulna_planar planar = describe(cpu, nodes, i);
        if (planar.product.rows == 0 || !has_plain_floats(&planar.product) ||
            !lay_out_blocks(&planar, threads)) {
            return false;
        }
        gain += usual_cycles(&planar, threads) - planar_cycles(&planar);
    }
    return gain > 0;
}

static ulna_status plan(const ulna_cpu *cpu, const ulna_planar_nodes *nodes,
                        const ulna_plan_context *context, ulna_step_spec *out_step,
                        ulna_error *error) {
    const int64_t count = count_phases(nodes);
    ulna_planar *phases;
    ULNA_TRY_NEW(phases, context->arena, count, error);
    *out_step = (ulna_step_spec){.run = ulna_planar_run, .state = phases, .last = nodes->last};
    for (int64_t i = 0; i < count; i++) {
        ulna_planar *planar = &phases[i];
        *planar = describe(cpu, nodes, i);
        planar->next = i + 1 < count ? planar + 1 : NULL;
        lay_out_blocks(planar, context->threads);
        ULNA_TRY(make_tables(planar, context->arena, error));
        int64_t bytes = ulna_scratch_for_threads(context->threads, &planar->thread_bytes);
        ulna_product_reserve_filter(&planar->product, context->threads, &bytes);
        out_step->scratch_bytes = ulna_max(bytes, out_step->scratch_bytes);
    }
    return ulna_cpu_name_step(cpu, context, "planar gemm f32", out_step, error);
}

ulna_status ulna_planar_conv_try(const ulna_cpu *cpu, const ulna_planar_nodes *nodes,
                                 const ulna_plan_context *context, ulna_step_spec *out_step,
                                 ulna_error *error) {
    return pays(cpu, nodes, context->threads) ? plan(cpu, nodes, context, out_step, error)
                                              : ULNA_OK;
}
