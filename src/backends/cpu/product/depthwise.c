// Runs a planned depthwise step, band by band.
#include "backends/cpu/product/depthwise_part.h"

#include <string.h>

#include "backends/cpu/kernels/denormals.h"

typedef struct depthwise_run {
    const ulna_depthwise_step *step;
    const char *packed;
    char *scratch;
    const ulna_dynamic_range *ranges; // May be NULL.
} depthwise_run;

// To the kernel, each `fold` pixels are one. Those that are left over are one with fewer channels.
static void run_folded(const ulna_filter *filter, const char **inputs, ulna_depthwise line) {
    const int64_t rest = line.pixels % filter->fold;
    const int64_t whole = line.pixels - rest;
    const int64_t channels = line.channels;
    const ptrdiff_t stride_bytes = line.store.stride_bytes;
    line.input_pixels = line.pixels + line.line_taps - 1;
    line.pad_before = 0;
    line.stride = filter->fold;
    line.store.stride_bytes *= filter->fold;
    line.pixels = whole / filter->fold;
    line.channels = channels * filter->fold;
    filter->depthwise->run(&line);
    for (int64_t i = 0; i < line.line_count; i++) {
        inputs[i] += whole * line.pixel_bytes;
    }
    line.store.target += whole * stride_bytes;
    line.pixels = rest > 0;
    line.channels = channels * rest;
    filter->depthwise->run(&line);
}

// The kernel reads whole vectors, so it gets a copy of a line that ends too near the input's end.
static const char *keep_inside(const depthwise_part *part, const char *line) {
    const ulna_depthwise_step *step = part->step;
    const ulna_product *product = &step->depthwise;
    const char *end = (const char *)product->operands.input->data + step->input_bytes;
    const int64_t bytes =
        (part->width.input - 1) * step->pixel_bytes + part->channels * product->input_bytes;
    if (bytes <= 0 || end - line - bytes >= product->cpu->kernels.lanes * product->input_bytes) {
        return line;
    }
    return memcpy(part->scratch + step->last_line_at, line, bytes);
}

// Gives the kernel the lines of the window that starts at `top`. One that takes them singly is
// spared the padding before the first and after the last.
static void filter_line(const depthwise_part *part, int64_t top, const char *weights,
                        ulna_depthwise *line) {
    const ulna_depthwise_step *step = part->step;
    const ulna_product *product = &step->depthwise;
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const char **inputs = (const char **)(part->scratch + step->lines_at);
    const int kr = product->filter.layout->kr;
    int64_t count = 0;
    int64_t first = -1;
    int64_t last = -1;
    for (int64_t plane = 0; plane < ulna_operands_planes(&product->operands); plane++) {
        for (int64_t tap = 0; tap < height->taps; tap++, count++) {
            const char *found = find_line(part, plane, top + tap * height->dilation);
            inputs[count] = !found               ? step->padding
                            : step->last_line_at ? keep_inside(part, found)
                                                 : found;
            last = found ? count : last;
            first = first < 0 ? last : first;
        }
    }
    if (kr > 1) {
        line->lines = inputs;
        line->line_count = count;
        for (; count & (kr - 1); count++) {
            inputs[count] = step->padding;
        }
        line->weights = weights;
        line->padding = (int8_t)*step->padding;
    } else {
        line->lines = inputs + ulna_max(first, 0);
        line->line_count = last < 0 ? 0 : last + 1 - first;
        line->weights = weights + ulna_max(first, 0) * line->line_taps *
                                      product->cpu->kernels.lanes * sizeof(float);
    }
    if (product->filter.fold > 1) {
        run_folded(&product->filter, inputs + ulna_max(first, 0), *line);
    } else {
        product->filter.depthwise->run(line);
    }
}

static void finish_line(const depthwise_part *part, const ulna_store *sums, ulna_store store) {
    const ulna_product *product = &part->step->depthwise;
    product->cpu->kernels.finish->to[product->operands.output->type.dtype](
        &(ulna_finish){.rows = part->width.output,
                       .columns = part->channels,
                       .sums = sums->target,
                       .sums_stride_bytes = sums->stride_bytes,
                       .store = store});
}

// The input that `lines` lines from `first_line` on are the first to see, if it is uncached.
static ulna_prefetch_range next_input(const depthwise_part *part, int64_t first_line,
                                      int64_t lines) {
    const ulna_depthwise_step *step = part->step;
    const ulna_window_axis *axes = step->depthwise.window.axes;
    const ulna_window_axis *height = &axes[ULNA_HEIGHT];
    if (!step->ahead_line_bytes) {
        return (ulna_prefetch_range){0};
    }
    const int64_t line = part->batch_entry * height->input + (first_line - 1) * height->stride -
                         height->pad_before + ulna_window_extent(height);
    return (ulna_prefetch_range){(uintptr_t)step->depthwise.operands.input->data +
                                     line * step->ahead_line_bytes,
                                 lines * height->stride * step->ahead_line_bytes};
}

// `band` has `lines` lines of results, which are `line_bytes` apart.
static void filter_band(const depthwise_part *part, int64_t first_line, int64_t lines,
                        const ulna_block *band, ptrdiff_t line_bytes) {
    const ulna_depthwise_step *step = part->step;
    const ulna_product *product = &step->depthwise;
    const ulna_filter *filter = &product->filter;
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const int lanes = product->cpu->kernels.lanes;
    const bool has_floats = ulna_operands_have_float_input(&product->operands);
    const float *late_bias = (const float *)(part->packed + filter->late_bias_at);
    const int32_t *offsets = (const int32_t *)(part->packed + filter->row_sum_factors_at);
    ulna_depthwise line = {
        .pixels = part->width.output,
        .channels = part->channels,
        .input_pixels = part->width.input,
        .pixel_bytes = step->pixel_bytes,
        .line_taps = part->width.taps,
        .stride = part->width.stride,
        .dilation = part->width.dilation,
        .pad_before = part->width.pad_before,
        .strip_stride_bytes = filter->strip_bytes,
        .late_bias = has_floats ? NULL : late_bias + part->first_channel,
        .weight_offsets = filter->needs_row_sums ? offsets + part->first_channel : NULL,
    };
    ulna_product_store(product, band, part->packed, part->first_channel, &line.store);
    const char *weights =
        part->packed + ulna_quotient(part->first_channel, lanes) * filter->strip_bytes;
    ulna_store store;
    if (product->finishes) {
        store = line.store;
        line.store.kind = ULNA_STORE_SUMS;
        line.store.target = part->scratch + step->sums_at;
        line.store.stride_bytes = part->channels * 4;
    }
    for (int64_t i = 0; i < lines; i++) {
        (product->finishes ? &store : &line.store)->target = band->data + i * line_bytes;
        if (step->ahead_line_bytes && !step->project) {
            ulna_prefetch_at_once(next_input(part, first_line + i + 1, 1));
        }
        filter_line(part, (first_line + i) * height->stride - height->pad_before, weights, &line);
        if (product->finishes) {
            finish_line(part, &line.store, store);
        }
    }
    if (product->epilogue.stage_count) {
        ulna_epilogue_apply(&product->epilogue, band);
    }
}

static void run_band(const depthwise_part *part, int64_t first_line, int64_t lines) {
    const ulna_depthwise_step *step = part->step;
    const ulna_product *depthwise = &step->depthwise;
    const ulna_window_axis *axes = depthwise->window.axes;
    const int64_t width = part->width.output;
    const int64_t row =
        (part->entry * axes[ULNA_HEIGHT].output + first_line) * axes[ULNA_WIDTH].output +
        part->first_output;
    ulna_block band = {.first_row = row, .rows = lines * width, .columns = part->channels};
    if (step->phase) {
        band.data = (char *)depthwise->operands.output->data +
                    ulna_conv_phase_offset(step->phase, &depthwise->window, row) +
                    part->first_channel * depthwise->output_bytes;
        band.stride_bytes = step->phase->stride_bytes[ULNA_WIDTH];
    } else if (step->project) {
        band.data = part->scratch + step->band_at;
        band.stride_bytes = depthwise->columns * depthwise->output_bytes;
    } else {
        band = ulna_product_block(depthwise, row, band.rows, part->first_channel, part->channels);
    }
    filter_band(part, first_line, lines, &band,
                step->phase ? step->phase->stride_bytes[ULNA_HEIGHT] : width * band.stride_bytes);
    if (step->project) {
        const ulna_product *project = &step->project->product;
        ulna_from_floats(&step->quantize, (const float *)band.data, band.rows * band.columns,
                         band.data);
        const ulna_block result = ulna_product_block(project, row, band.rows, 0, project->columns);
        compute_direct(step->project, band.data, row, &result,
                       next_input(part, first_line + lines, step->band_lines), part->scratch);
    }
}

// Takes the lowest digit, in `base`, off a task's index.
static int64_t take_digit(int64_t *index, int64_t base) {
    const int64_t whole = *index;
    *index = base == 1 ? whole : ulna_quotient(whole, base);
    return whole - *index * base;
}

static void cut_piece(depthwise_part *part, int64_t piece) {
    ulna_window_axis *width = &part->width;
    part->first_output = piece * part->step->piece_pixels;
    width->output = ulna_min(part->step->piece_pixels, width->output - part->first_output);
    const int64_t left = part->first_output * width->stride - width->pad_before;
    const int64_t right = left + ulna_direct_run_length(width, false, width->output);
    part->first_input = ulna_clip(left, 0, width->input);
    width->input = ulna_clip(right, part->first_input, width->input) - part->first_input;
    width->pad_before = part->first_input - left;
}

static void run_part(const void *job, int64_t index, int thread) {
    const depthwise_run *run = job;
    const ulna_depthwise_step *step = run->step;
    const ulna_product *product = &step->depthwise;
    const ulna_window_axis *depth = &product->window.axes[ULNA_DEPTH];
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    depthwise_part part = {.step = step,
                           .packed = run->packed,
                           .width = product->window.axes[ULNA_WIDTH],
                           .scratch = run->scratch + thread * step->thread_bytes};
    part.first_channel = take_digit(&index, step->slices) * step->slice_channels;
    part.channels = ulna_min(step->slice_channels, product->columns - part.first_channel);
    if (step->pieces > 1) {
        cut_piece(&part, take_digit(&index, step->pieces));
    }
    const int64_t line_part = take_digit(&index, step->line_parts);
    part.entry = index;
    part.front = take_digit(&index, depth->output) * depth->stride - depth->pad_before;
    part.batch_entry = index;
    part.range =
        run->ranges ? run->ranges[index]
                    : (ulna_dynamic_range){1, ulna_unsigned_zero_point(product->operands.input, 0)};

    const int64_t end = ulna_part_start(height->output, line_part + 1, step->line_parts);
    const uint32_t flushed =
        ulna_denormals_flush(ulna_operands_have_float_input(&product->operands));
    int64_t made = 0;
    for (int64_t line = ulna_part_start(height->output, line_part, step->line_parts); line < end;
         line += step->band_lines) {
        const int64_t lines = ulna_min(step->band_lines, end - line);
        if (step->has_ring) {
            const int64_t top = line * height->stride - height->pad_before;
            const int64_t bottom =
                ulna_min(top + ulna_direct_run_length(height, false, lines), height->input);
            ulna_depthwise_fill_ring(&part, ulna_max(made, top), bottom);
            made = ulna_max(made, bottom);
        }
        run_band(&part, line, lines);
    }
    ulna_denormals_restore(flushed);
}

static const ulna_dynamic_range *find_ranges(const ulna_depthwise_step *step, char *scratch) {
    const ulna_product *product = &step->depthwise;
    const ulna_tensor *input = product->operands.input;
    const bool per_entry = product->operands.hybrid == ULNA_HYBRID_ROWS;
    const int64_t count = ulna_shape_product(&input->shape, per_entry, input->shape.rank);
    ulna_dynamic_range *ranges = (ulna_dynamic_range *)(scratch + step->ranges_at);
    for (int64_t entry = 0; entry < product->window.batch; entry++) {
        ranges[entry] =
            per_entry || entry == 0
                ? ulna_cpu_range_of(product->cpu, (const float *)input->data + entry * count, count)
                : ranges[0];
    }
    return ranges;
}

ulna_status ulna_depthwise_run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const ulna_depthwise_step *step = state;
    const depthwise_run run = {
        step, ulna_product_pack_filter(&step->depthwise, context), context->scratch,
        step->depthwise.filter.rounds_floats ? find_ranges(step, context->scratch) : NULL};
    ulna_pool_run(context->pool, run_part, &run,
                  step->entries * step->line_parts * step->pieces * step->slices);
    return ULNA_OK;
}
