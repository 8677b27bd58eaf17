// Chooses the direct algorithm's blocks, lays out their input, and shares them among threads.
#include "backends/cpu/product/direct.h"

enum {
    MIN_PART_ROWS = 96, // Enough to hide the fetching of the next weights.
    HIDING_ROWS = 48,
    MAX_BLOCK_ROWS = 384, // Few enough to keep tables small.
    SHALLOW_K_GROUPS = 32,
};

static bool reads_padding(const ulna_window *window) {
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        const ulna_window_axis *axis = &window->axes[i];
        if (axis->pad_before > 0 ||
            ulna_direct_run_length(axis, false, axis->output) - axis->pad_before > axis->input) {
            return true;
        }
    }
    return false;
}

// A segment must fill its k-groups, since a kernel may not read past the input.
static bool is_in_kernel_form(const ulna_product *product) {
    const ulna_filter *filter = &product->filter;
    return ulna_filter_reads_stored(filter, product->operands.input->type.dtype) &&
           !filter->needs_row_sums && filter->fold == 1 &&
           ulna_operands_segment_inputs(&product->operands, 1) % filter->layout->kr == 0;
}

// The kernel passes over a block's input once for each panel of weights, and over the weights once
// for each block. Small weights stay in the second cache, so blocks can fit in the first.
static int64_t choose_block_rows(const ulna_product *product, int64_t limit) {
    const ulna_window_axis *axes = product->window.axes;
    const int64_t l2_bytes = product->cpu->l2_bytes;
    const int64_t tile_rows = product->filter.gemm->mr * product->filter.fold;
    const int64_t row_bytes = product->operands.groups * product->filter.group_bytes *
                              ulna_min(axes[ULNA_HEIGHT].stride, axes[ULNA_HEIGHT].taps) *
                              ulna_min(axes[ULNA_WIDTH].stride, axes[ULNA_WIDTH].taps);
    int64_t rows = ulna_clip(l2_bytes / 2 / (row_bytes + 1), 8 * tile_rows, MAX_BLOCK_ROWS);
    if (product->filter.set_bytes <= l2_bytes / 2 && !product->filter.gemm->scratch_bytes &&
        product->filter.segments == 1) {
        rows = ulna_clip(product->cpu->l1_bytes /
                             (row_bytes + product->columns * product->output_bytes),
                         4 * tile_rows, MAX_BLOCK_ROWS);
    }
    rows = ulna_min(rows - rows % tile_rows, limit ? limit : rows);

    // Even blocks leave no short one at the end.
    const int64_t width = axes[ULNA_WIDTH].output;
    const int64_t height = axes[ULNA_HEIGHT].output;
    if (width > rows + rows / 4) {
        return ulna_round_up(ulna_divide_up(width, ulna_divide_up(width, rows)), tile_rows);
    }
    const int64_t lines = ulna_max((rows + rows / 4) / width, 1);
    return width * ulna_divide_up(height, ulna_divide_up(height, lines));
}

// Returns the bytes that the input of a block covers; -1 if they are too many.
static int64_t lay_out_axes(ulna_direct *direct) {
    const ulna_product *product = &direct->product;
    const int64_t width = product->window.axes[ULNA_WIDTH].output;
    const int64_t outputs[] = {1, ulna_max(direct->block_rows / width, 1),
                               ulna_min(direct->block_rows, width)};
    int64_t bytes = product->operands.groups * product->filter.group_bytes;
    for (int i = ULNA_WIDTH; i >= 0; i--) {
        const ulna_window_axis *axis = &product->window.axes[i];
        const int64_t together = ulna_direct_run_length(axis, false, outputs[i]);
        const bool must_touch = i == ULNA_WIDTH && product->filter.segment_taps > 1;
        const bool apart = direct->is_staged && !must_touch &&
                           (i == ULNA_DEPTH || axis->taps * outputs[i] < together);
        direct->axes[i] = (ulna_direct_axis){
            .taps_apart = apart,
            .stride_bytes = bytes,
            .output_bytes = bytes * (apart ? 1 : ulna_min(axis->stride, together)),
            .tap_bytes = bytes * (apart ? outputs[i] : ulna_min(axis->dilation, together)),
        };
        const int64_t size = apart ? axis->taps * outputs[i] : together;
        if (ulna_multiply_overflows(bytes, direct->is_staged ? size : axis->input, &bytes) ||
            bytes > ULNA_MAX_ELEMENTS * 4) {
            return -1;
        }
    }
    return bytes;
}

static void fill_offsets(ulna_direct *direct) {
    const ulna_product *product = &direct->product;
    const ulna_direct_axis *axes = direct->axes;
    const int64_t *taps = product->operands.taps;
    const int64_t width = product->window.axes[ULNA_WIDTH].output;
    for (int64_t row = 0, y = 0; row < direct->block_rows; y++) {
        for (int64_t x = 0; x < width && row < direct->block_rows; x++, row++) {
            direct->row_offsets[row] =
                y * axes[ULNA_HEIGHT].output_bytes + x * axes[ULNA_WIDTH].output_bytes;
        }
    }
    for (int64_t i = 0; direct->folded_offsets && i < direct->block_rows / product->filter.fold;
         i++) {
        direct->folded_offsets[i] = direct->row_offsets[i * product->filter.fold];
    }
    for (int64_t segment = 0; segment < product->filter.segments; segment++) {
        int64_t tap = segment * product->filter.segment_taps;
        for (int i = ULNA_WIDTH; i >= 0; tap /= taps[i--]) {
            direct->segment_offsets[segment] += tap % taps[i] * axes[i].tap_bytes;
        }
    }
}

// It pays where a good share of the window is padding, as with a large dilation. The padding must
// add nothing to a sum, and each tap's weights must be a run of the strip.
static bool should_skip_padding(const ulna_product *product) {
    const ulna_filter *filter = &product->filter;
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    return height->taps > 1 && product->window.axes[ULNA_DEPTH].taps == 1 &&
           height->pad_before > height->stride && 8 * height->pad_before > height->input &&
           product->window.axes[ULNA_WIDTH].output >= 2 * filter->gemm->mr &&
           !filter->layout->pack_weights && !filter->gemm->runs_along_depth &&
           !filter->blocks.format && !product->finishes && !filter->needs_row_sums &&
           !ulna_filter_keeps_zero_point(filter, product->operands.input);
}

ulna_status ulna_direct_plan(ulna_direct *direct, ulna_arena *arena, ulna_error *error) {
    const ulna_product *product = &direct->product;
    const ulna_filter *filter = &product->filter;
    direct->is_staged = !is_in_kernel_form(product) || reads_padding(&product->window);
    direct->skips_padding = should_skip_padding(product);
    direct->block_rows = choose_block_rows(product, direct->block_rows);
    const int64_t input_bytes = lay_out_axes(direct);
    if (input_bytes < 0) {
        return ulna_fail(error, ULNA_LIMIT_EXCEEDED, "the window covers too much of the padding");
    }
    ULNA_TRY_NEW(direct->row_offsets, arena, direct->block_rows, error);
    ULNA_TRY_NEW(direct->segment_offsets, arena, filter->segments, error);
    if (filter->fold > 1) {
        ULNA_TRY_NEW(direct->folded_offsets, arena, direct->block_rows / filter->fold, error);
    }
    fill_offsets(direct);

    // The last row's segment may run on past the staged input.
    const int64_t overrun_bytes =
        filter->fold > 1 ? filter->k_groups * filter->layout->k_group_bytes : 0;
    ulna_scratch_reserve(&direct->thread_bytes,
                         direct->is_staged ? input_bytes + overrun_bytes : 0);
    const int64_t sums_bytes = ulna_direct_sums_stride_bytes(product) *
                               (filter->part_groups ? ULNA_DIRECT_WIDE_ROWS : direct->block_rows);
    if (product->finishes) {
        direct->sums_at = ulna_scratch_reserve(&direct->thread_bytes, sums_bytes);
    }
    if (filter->part_groups) {
        direct->totals_at = ulna_scratch_reserve(&direct->thread_bytes, 2 * sums_bytes);
    }
    if (filter->gemm->scratch_bytes) {
        direct->kernel_scratch_at =
            ulna_scratch_reserve(&direct->thread_bytes,
                                 filter->segments * filter->k_groups * filter->gemm->scratch_bytes);
    }
    if (filter->needs_row_sums) {
        direct->row_sums_at = ulna_scratch_reserve(&direct->thread_bytes, direct->block_rows * 4);
    }
    return ULNA_OK;
}

// A kernel can prefetch the input ahead only if it need not the weights.
static void plan_prefetches(ulna_direct *direct) {
    const ulna_product *product = &direct->product;
    const ulna_tensor *input = product->operands.input;
    const ulna_window_axis *axes = product->window.axes;
    const ulna_window_axis *height = &axes[ULNA_HEIGHT];
    if (product->store.kind == ULNA_STORE_CLAMPED && product->columns * 4 > ULNA_ALIGNMENT &&
        product->result && ulna_is_uncached(product->cpu, product->result)) {
        // A shallow tile is over before the next one's results could come.
        const bool is_brief =
            product->filter.segments * product->filter.k_groups <= SHALLOW_K_GROUPS &&
            direct->block_rows * product->columns * 4 <= product->cpu->l2_bytes / 4;
        direct->rows_ahead = is_brief ? direct->block_rows : product->filter.gemm->mr;
    }
    if (ulna_is_uncached(product->cpu, input) &&
        product->filter.set_bytes <= product->cpu->l2_bytes / 2 && product->operands.groups == 1 &&
        !direct->entry_rows && height->taps >= height->stride) {
        const int64_t line_bytes =
            axes[ULNA_WIDTH].input * product->operands.group_inputs * product->input_bytes;
        const int64_t halo_lines = ulna_window_extent(height) - height->pad_before - height->stride;
        direct->ahead_row_bytes = (int64_t)ulna_tensor_bytes(input) / product->rows;
        direct->halo_bytes = ulna_clip(halo_lines, 0, height->input) * line_bytes;
    }
}

// A split by rows has every thread read all the weights; one by columns, all the input.
void ulna_direct_share(ulna_direct *direct, int threads) {
    const ulna_product *product = &direct->product;
    const int64_t tasks = ulna_cpu_task_count(ulna_product_cycles(product), threads);
    const int64_t column_units = ulna_divide_up(product->columns, ulna_direct_column_unit(product));
    const int64_t staged_bytes =
        ulna_direct_input_pixels(product) * product->operands.groups * product->filter.group_bytes;
    const int64_t most_row_parts = ulna_divide_up(product->rows, MIN_PART_ROWS);

    // Weights are fetched while this many rows are multiplied, unless they are unpacked too.
    const bool hides_weights =
        product->rows >= threads * HIDING_ROWS && !product->filter.gemm->scratch_bytes;
    const bool has_large_weights = product->filter.set_bytes > 2 * staged_bytes && !hides_weights;
    const bool has_few_rows = product->rows < threads * product->filter.gemm->mr;
    if (product->operands.sets == 1 && column_units >= 2 * threads &&
        (has_large_weights || has_few_rows)) {
        direct->row_parts = 1;
        direct->column_parts = ulna_min(tasks, direct->is_staged ? threads : column_units / 2);
    } else {
        direct->row_parts = ulna_min(tasks, ulna_max(most_row_parts / threads, 1) * threads);
        direct->column_parts = 1;
    }
    product->result->split =
        ulna_split_of(direct->row_parts * direct->column_parts, direct->column_parts > 1);
}

int64_t ulna_direct_lay_out_step(ulna_direct *direct, int threads) {
    ulna_product *product = &direct->product;
    plan_prefetches(direct);
    int64_t scratch_bytes = ulna_scratch_for_threads(threads, &direct->thread_bytes);
    ulna_product_reserve_filter(product, threads, &scratch_bytes);
    if (product->filter.is_dynamic) {
        const int64_t ranges = ulna_direct_input_pixels(product) / direct->range_pixels;
        direct->ranges_at =
            ulna_scratch_reserve(&scratch_bytes, ranges * (int64_t)sizeof(ulna_dynamic_range));
    }
    return scratch_bytes;
}
