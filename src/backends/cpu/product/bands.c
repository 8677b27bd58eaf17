// Depthwise convolution, in one step with the convolution before it and the pointwise one after.
//
// A task works down its lines in bands. The wide tensors between the three layers exist only as a
// ring of input lines and a band of output lines, which stay in cache. Where the picture has too few
// lines or the weights are too large for that, tasks take slices of the channels, and the layer
// after is left to a step of its own.
#include "backends/cpu/product/conv.h"

enum { MIN_BAND_ROWS = 48, SLICE_BYTES = 64 << 10, MIN_SLICE_CHANNELS = 48 };
// Each task recomputes the expanded lines that it shares with its neighbours.
enum { MIN_TASK_LINES = 12 };

typedef struct bands_step {
    ulna_product depthwise;
    ulna_direct *expand; // Either may be NULL.
    ulna_direct *project;
    bool has_ring; // If not, lines are read where they lie in the input.

    int64_t line_parts;
    int64_t slices;
    int64_t slice_channels;
    int64_t band_lines;
    int64_t ring_lines;
    int64_t pixel_bytes;
    int64_t line_bytes;

    // In a thread's scratch memory, after the direct algorithm's.
    int64_t ring_at;
    int64_t bytes_at; // Expanded lines that an 8-bit epilogue must see before they are staged.
    int64_t band_at;
    int64_t lines_at;
    int64_t thread_bytes;
    int64_t threads_at;
} bands_step;

typedef struct bands_run {
    const bands_step *step;
    const char *packed;
    char *scratch;
} bands_run;

// One task's part of the work.
typedef struct bands_part {
    const bands_step *step;
    const char *packed;
    int64_t entry;
    int64_t first_channel;
    int64_t channels;
    char *scratch;
} bands_part;

static void compute_direct(const ulna_direct *direct, const char *input, int64_t first_pixel,
                           const ulna_block *block, char *scratch) {
    const ulna_direct_run run = {.direct = direct,
                                 .input = input,
                                 .first_pixel = first_pixel,
                                 .packed = direct->product.filter.data};
    ulna_direct_compute(&run, block, scratch);
}

// Makes input lines that are neighbours in the ring.
static void make_lines(const bands_part *part, int64_t first_line, int64_t lines, char *target) {
    const bands_step *step = part->step;
    const ulna_product *depthwise = &step->depthwise;
    const ulna_window_axis *axes = depthwise->window.axes;
    const ulna_tensor *input = depthwise->operands.input;
    ulna_block block = {
        .data = target,
        .stride_bytes = step->pixel_bytes,
        .first_row = (part->entry * axes[ULNA_HEIGHT].input + first_line) * axes[ULNA_WIDTH].input,
        .rows = lines * axes[ULNA_WIDTH].input,
        .first_column = part->first_channel,
        .columns = part->channels,
    };
    if (step->expand) {
        const bool needs_staging = step->expand->product.store.kind == ULNA_STORE_BYTES;
        if (needs_staging) {
            block.data = part->scratch + step->bytes_at;
            block.stride_bytes = part->channels;
        }
        compute_direct(step->expand, step->expand->product.operands.input->data, 0, &block,
                       part->scratch);
        if (!needs_staging) {
            return;
        }
    } else {
        block.stride_bytes = depthwise->columns * depthwise->input_bytes;
        block.data = (char *)input->data + block.first_row * block.stride_bytes +
                     part->first_channel * depthwise->input_bytes;
    }
    depthwise->cpu->kernels.product.stage[depthwise->filter.stage](&(ulna_rows){
        .rows = block.rows,
        .columns = block.columns,
        .source = block.data,
        .source_stride_bytes = block.stride_bytes,
        .target = target,
        .target_stride_bytes = step->pixel_bytes,
        .flip = ulna_input_flip(input),
        .zero_point = ulna_input_zero_point(input),
    });
}

static char *find_line(const bands_part *part, int64_t line) {
    const bands_step *step = part->step;
    if (step->has_ring) {
        return part->scratch + step->ring_at +
               (size_t)((uint64_t)line % step->ring_lines) * step->line_bytes;
    }
    const int64_t height = step->depthwise.window.axes[ULNA_HEIGHT].input;
    return (char *)step->depthwise.operands.input->data +
           (part->entry * height + line) * step->line_bytes + part->first_channel * 4;
}

static void fill_ring(const bands_part *part, int64_t line, int64_t end) {
    const int64_t ring_lines = part->step->ring_lines;
    while (line < end) {
        const int64_t lines = ulna_min(end - line, ring_lines - line % ring_lines);
        make_lines(part, line, lines, find_line(part, line));
        line += lines;
    }
}

static void filter_band(const bands_part *part, int64_t first_line, int64_t lines,
                        const ulna_block *band) {
    const bands_step *step = part->step;
    const ulna_product *product = &step->depthwise;
    const ulna_filter *filter = &product->filter;
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const ulna_window_axis *width = &product->window.axes[ULNA_WIDTH];
    const int lanes = product->cpu->kernels.lanes;
    const float *weights =
        (const float *)(part->packed + part->first_channel / lanes * filter->strip_bytes);
    const char **inputs = (const char **)(part->scratch + step->lines_at);
    ulna_depthwise line = {
        .pixels = width->output,
        .channels = part->channels,
        .lines = inputs,
        .input_pixels = width->input,
        .pixel_bytes = step->pixel_bytes,
        .line_taps = width->taps,
        .stride = width->stride,
        .dilation = width->dilation,
        .pad_before = width->pad_before,
        .strip_stride_bytes = filter->strip_bytes,
        .store = ulna_product_store(product, band, part->packed, part->first_channel),
    };
    if (product->store.kind == ULNA_STORE_BYTES) {
        line.late_bias = (const float *)(part->packed + filter->late_bias_at) + part->first_channel;
    }
    for (int64_t i = 0; i < lines; i++) {
        line.line_count = 0;
        line.weights = weights;
        for (int64_t tap = 0; tap < height->taps; tap++) {
            const int64_t y =
                (first_line + i) * height->stride + tap * height->dilation - height->pad_before;
            if (y < 0) {
                line.weights += width->taps * lanes;
            } else if (y < height->input) {
                inputs[line.line_count++] = find_line(part, y);
            }
        }
        line.store.target = band->data + i * width->output * band->stride_bytes;
        product->cpu->kernels.product.depthwise(&line);
    }
    if (product->epilogue.stage_count) {
        ulna_epilogue_apply(&product->epilogue, band);
    }
}

static void run_band(const bands_part *part, int64_t first_line, int64_t lines) {
    const bands_step *step = part->step;
    const ulna_product *depthwise = &step->depthwise;
    const ulna_window_axis *axes = depthwise->window.axes;
    const int64_t width = axes[ULNA_WIDTH].output;
    const int64_t row = (part->entry * axes[ULNA_HEIGHT].output + first_line) * width;
    if (!step->project) {
        const ulna_block band =
            ulna_product_block(depthwise, row, lines * width, part->first_channel, part->channels);
        filter_band(part, first_line, lines, &band);
        return;
    }
    const ulna_block band = {.data = part->scratch + step->band_at,
                             .stride_bytes = depthwise->columns * depthwise->output_bytes,
                             .first_row = row,
                             .rows = lines * width,
                             .columns = depthwise->columns};
    filter_band(part, first_line, lines, &band);
    const ulna_product *project = &step->project->product;
    const ulna_block result = ulna_product_block(project, row, band.rows, 0, project->columns);
    compute_direct(step->project, band.data, row, &result, part->scratch);
}

static void run_part(const void *job, int64_t index, int thread) {
    const bands_run *run = job;
    const bands_step *step = run->step;
    const ulna_window_axis *height = &step->depthwise.window.axes[ULNA_HEIGHT];
    const int64_t first_channel = index % step->slices * step->slice_channels;
    const int64_t line_part = index / step->slices % step->line_parts;
    const bands_part part = {
        .step = step,
        .packed = run->packed,
        .entry = index / step->slices / step->line_parts,
        .first_channel = first_channel,
        .channels = ulna_min(step->slice_channels, step->depthwise.columns - first_channel),
        .scratch = run->scratch + step->threads_at + thread * step->thread_bytes,
    };
    const int64_t end = ulna_part_start(height->output, line_part + 1, step->line_parts);
    int64_t made = 0;
    for (int64_t line = ulna_part_start(height->output, line_part, step->line_parts); line < end;
         line += step->band_lines) {
        const int64_t lines = ulna_min(step->band_lines, end - line);
        if (step->has_ring) {
            const int64_t top = line * height->stride - height->pad_before;
            const int64_t bottom =
                ulna_min(top + ulna_direct_run_length(height, false, lines), height->input);
            fill_ring(&part, ulna_max(made, top), bottom);
            made = ulna_max(made, bottom);
        }
        run_band(&part, line, lines);
    }
}

static ulna_status run_bands(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const bands_step *step = state;
    const bands_run run = {step, ulna_product_pack_filter(&step->depthwise, context),
                           context->scratch};
    ulna_pool_run(context->pool, run_part, &run,
                  step->depthwise.window.batch * step->line_parts * step->slices);
    return ULNA_OK;
}

// The next node, if it is a convolution with packed weights that alone reads `product`'s result.
static ulna_node *next_conv(const ulna_product *product, const ulna_plan_context *context) {
    ulna_node *next = product->epilogue.last->next;
    const bool follows = next != context->end && next->op == &ulna_op_conv && next->packed &&
                         ulna_tensor_only_reader(product->result) == next &&
                         ulna_tensor_count(next->outputs[0]) > 0;
    return follows ? next : NULL;
}

static bool can_join(const ulna_product *product) {
    return product->filter.data && product->operands.groups == 1 &&
           (product->store.kind == ULNA_STORE_CLAMPED || product->store.kind == ULNA_STORE_BYTES);
}

ulna_node *ulna_bands_follower(const ulna_product *product, const ulna_plan_context *context) {
    ulna_node *next = can_join(product) ? next_conv(product, context) : NULL;
    return next && ((const ulna_filter *)next->packed)->is_depthwise ? next : NULL;
}

static ulna_status take_project(bands_step *step, int64_t weight_bytes,
                                const ulna_plan_context *context, ulna_error *error) {
    const ulna_cpu *cpu = step->depthwise.cpu;
    ulna_node *next = next_conv(&step->depthwise, context);
    if (!next || weight_bytes + ((const ulna_filter *)next->packed)->set_bytes > cpu->l2_bytes / 2) {
        return ULNA_OK;
    }
    ulna_product project;
    ULNA_TRY(ulna_conv_product(cpu, next, context, &project, error));
    if (can_join(&project) && ulna_window_is_pointwise(&project.window)) {
        return ulna_conv_direct(&project, context->arena, &step->project, error);
    }
    return ULNA_OK;
}

static ulna_status divide_work(bands_step *step, const ulna_plan_context *context,
                               ulna_error *error) {
    const ulna_product *depthwise = &step->depthwise;
    const ulna_window_axis *axes = depthwise->window.axes;
    const int64_t batch = depthwise->window.batch;
    const int64_t height = axes[ULNA_HEIGHT].output;
    const int64_t weight_bytes = step->expand ? step->expand->product.filter.set_bytes : 0;
    double cycles = ulna_product_cycles(depthwise) +
                    (step->expand ? ulna_product_cycles(&step->expand->product) : 0);
    const int64_t task_lines = step->expand ? MIN_TASK_LINES : 2;
    const int64_t threads = ulna_min(ulna_cpu_task_count(cycles, context->threads), context->threads);

    step->slice_channels = depthwise->columns;
    if (weight_bytes <= depthwise->cpu->l2_bytes / 4 &&
        (threads == 1 || batch * height >= threads * task_lines)) {
        ULNA_TRY(take_project(step, weight_bytes, context, error));
        cycles += step->project ? ulna_product_cycles(&step->project->product) : 0;
    } else {
        const int64_t bytes = axes[ULNA_HEIGHT].input * axes[ULNA_WIDTH].input * 4 * depthwise->columns;
        const int64_t slices = ulna_min(ulna_divide_up(bytes, SLICE_BYTES),
                                        ulna_divide_up(depthwise->columns, MIN_SLICE_CHANNELS));
        step->slice_channels = ulna_round_up(
            ulna_divide_up(depthwise->columns, ulna_round_up(ulna_max(slices, 1), threads)),
            depthwise->cpu->kernels.product.tile_columns);
    }
    step->slices = ulna_divide_up(depthwise->columns, step->slice_channels);

    const int64_t tasks = ulna_cpu_task_count(cycles, context->threads);
    const int64_t most_parts = ulna_max(height / (2 * task_lines) / context->threads, 1) *
                               (step->slices > 1 ? 1 : context->threads);
    step->line_parts =
        ulna_min(ulna_min(ulna_divide_up(tasks, batch * step->slices), most_parts), height);
    const int64_t part_lines = ulna_divide_up(height, step->line_parts);
    const int64_t band_rows = step->slices > 1 ? SLICE_BYTES / 4 / step->slice_channels : 0;
    const int64_t lines = ulna_divide_up(ulna_max(band_rows, MIN_BAND_ROWS), axes[ULNA_WIDTH].output);
    step->band_lines = ulna_divide_up(part_lines, ulna_max(part_lines / lines, 1));
    return ULNA_OK;
}

static void lay_out_scratch(bands_step *step) {
    const ulna_product *depthwise = &step->depthwise;
    const ulna_window_axis *height = &depthwise->window.axes[ULNA_HEIGHT];
    const ulna_window_axis *width = &depthwise->window.axes[ULNA_WIDTH];
    const int lanes = depthwise->cpu->kernels.lanes;
    step->has_ring = step->expand || depthwise->filter.stage != ULNA_STAGE_FLOATS ||
                     depthwise->columns % lanes != 0;
    step->pixel_bytes =
        4 * (step->has_ring ? ulna_round_up(step->slice_channels, lanes) : depthwise->columns);
    step->line_bytes = width->input * step->pixel_bytes;
    if (step->has_ring) {
        step->ring_lines =
            ulna_clip(height->input, 1, ulna_direct_run_length(height, false, step->band_lines));
    }

    int64_t *bytes = &step->thread_bytes;
    *bytes = ulna_max(step->expand ? step->expand->thread_bytes : 0,
                      step->project ? step->project->thread_bytes : 0);
    step->ring_at = ulna_scratch_reserve(bytes, step->ring_lines * step->line_bytes);
    step->lines_at = ulna_scratch_reserve(bytes, height->taps * (int64_t)sizeof(char *));
    if (step->expand && step->expand->product.store.kind == ULNA_STORE_BYTES) {
        step->bytes_at = ulna_scratch_reserve(bytes, step->ring_lines * step->line_bytes / 4);
    }
    if (step->project) {
        step->band_at = ulna_scratch_reserve(
            bytes, step->band_lines * width->output * depthwise->columns * depthwise->output_bytes);
    }
}

ulna_status ulna_bands_plan(const ulna_product *expand, const ulna_product *depthwise,
                            const ulna_plan_context *context, ulna_step_spec *out_step,
                            ulna_error *error) {
    bands_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    step->depthwise = *depthwise;
    if (expand) {
        ULNA_TRY(ulna_conv_direct(expand, context->arena, &step->expand, error));
        if (expand->store.kind == ULNA_STORE_BYTES && expand->epilogue.stage_count == 0) {
            step->expand->product.store.kind = ULNA_STORE_CENTRED;
        }
    }
    ULNA_TRY(divide_work(step, context, error));
    lay_out_scratch(step);

    int64_t scratch_bytes = 0;
    ulna_product_reserve_filter(&step->depthwise, context->threads, &scratch_bytes);
    step->threads_at = ulna_scratch_reserve(&scratch_bytes, context->threads * step->thread_bytes);
    const ulna_product *last = step->project ? &step->project->product : depthwise;
    ulna_product_place(last, false, context);
    *out_step = (ulna_step_spec){.run = run_bands, .state = step, .last = last->epilogue.last};
    static const char *const NAMES[2][2] = {{"depthwise", "depthwise+gemm"},
                                            {"gemm+depthwise", "gemm+depthwise+gemm"}};
    return ulna_product_finish_step(expand ? expand : last, NAMES[!!expand][!!step->project],
                                    scratch_bytes, context, out_step, error);
}
