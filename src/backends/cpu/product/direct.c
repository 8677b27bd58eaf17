// Runs the direct algorithm: stage a block, multiply, finish, and apply the epilogue.
#include "backends/cpu/product/direct.h"

#include "backends/cpu/kernels/denormals.h"
#include "backends/cpu/window_part.h"

// A block whose input is ready for the kernel.
typedef struct ready_block {
    ulna_block block;
    const ulna_dynamic_range *range; // Its first row's, or NULL.
    const char *set;
    int64_t skipped_bytes; // At the start of each strip.
    ulna_gemm gemm;
    bool is_folded;
    char *scratch;
} ready_block;

static int result_bytes(const ulna_product *product) {
    return product->store.kind == ULNA_STORE_DEQUANTIZED ? 4 : product->output_bytes;
}

// Computes some columns of one group.
static void multiply(const ulna_direct_run *run, ready_block *ready, const ulna_block *part,
                     int64_t packed_column) {
    const ulna_product *product = &run->direct->product;
    const ulna_filter *filter = &product->filter;
    ulna_gemm *gemm = &ready->gemm;
    gemm->columns = part->columns;
    gemm->weights =
        ready->set + ready->skipped_bytes +
        (packed_column >> __builtin_ctz(product->cpu->kernels.lanes)) * filter->strip_bytes;
    gemm->row_sum_factors =
        (const int32_t *)(ready->set + filter->row_sum_factors_at) + packed_column;
    ulna_product_store(product, part, ready->set, packed_column, &gemm->store);
    if (ready->is_folded) {
        gemm->columns *= filter->fold;
        gemm->store.stride_bytes *= filter->fold;
        gemm->store.addend_stride_bytes *= filter->fold;
    }
    if (product->finishes) {
        ulna_direct_multiply_and_finish(run->direct, gemm, ready->set, packed_column, ready->range,
                                        ready->scratch);
    } else {
        ulna_filter_multiply(filter, gemm);
    }
    if (product->epilogue.stage_count) {
        ulna_epilogue_apply(&product->epilogue, part);
    }
}

static void multiply_groups(const ulna_direct_run *run, ready_block *ready, const char *input) {
    const ulna_product *product = &run->direct->product;
    const ulna_filter *filter = &product->filter;
    const int64_t group_outputs = product->operands.group_outputs;
    const int64_t end = ready->block.first_column + ready->block.columns;

    // One row has few results, and reads its weights fastest in long runs.
    const bool is_vector = ready->block.rows == 1 && !product->finishes;
    const int64_t most_columns = is_vector ? ULNA_DIRECT_VECTOR_COLUMNS : ULNA_DIRECT_COLUMNS;

    ulna_block part = ready->block;
    const int64_t first_group = ulna_quotient(part.first_column, group_outputs);
    for (int64_t group = first_group; part.first_column < end; group++) {
        ready->gemm.input = input + group * filter->group_bytes;
        if (filter->needs_row_sums) {
            int32_t *sums = (int32_t *)(ready->scratch + run->direct->row_sums_at);
            filter->gemm->sum_rows(&ready->gemm,
                                   filter->segment_taps * product->operands.group_inputs, sums);
            ready->gemm.row_sums = sums;
        }
        const int64_t padding = filter->group_strips * product->cpu->kernels.lanes - group_outputs;
        const int64_t group_end = ulna_min((group + 1) * group_outputs, end);
        while (part.first_column < group_end) {
            part.columns = ulna_min(group_end - part.first_column, most_columns);
            multiply(run, ready, &part, part.first_column + group * padding);
            part.first_column += part.columns;
            part.data += part.columns * result_bytes(product);
        }
    }
}

static const char *find_input(const ulna_direct_run *run, int64_t first_pixel,
                              const int64_t position[ULNA_MAX_SPATIAL]) {
    const ulna_direct *direct = run->direct;
    int64_t offset = (first_pixel - run->first_pixel) * direct->axes[ULNA_WIDTH].stride_bytes;
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        const ulna_window_axis *axis = &direct->product.window.axes[i];
        offset += (position[i] * axis->stride - axis->pad_before) * direct->axes[i].stride_bytes;
    }
    return run->input + offset;
}

// The taps of the height that an output line has inside the input; at least one.
typedef struct tap_range {
    int64_t first;
    int64_t end;
} tap_range;

static tap_range inside_taps(const ulna_window_axis *height, int64_t line) {
    const int64_t top = line * height->stride - height->pad_before;
    const int64_t first = ulna_min(ulna_taps_before(height, top, 0), height->taps - 1);
    return (tap_range){first, ulna_max(ulna_taps_before(height, top, height->input), first + 1)};
}

// Leaves out the segments that are all padding for the line at `line`. Returns how many of `lines`
// have the same ones.
static int64_t skip_padding(const ulna_product *product, int64_t line, int64_t lines,
                            ready_block *ready) {
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const tap_range taps = inside_taps(height, line);
    int64_t alike = 1;
    for (; alike < lines; alike++) {
        const tap_range next = inside_taps(height, line + alike);
        if (next.first != taps.first || next.end != taps.end) {
            break;
        }
    }
    const int64_t line_segments = product->filter.segments / height->taps;
    ready->gemm.segment_offsets += taps.first * line_segments;
    ready->gemm.segments = (taps.end - taps.first) * line_segments;
    ready->skipped_bytes = taps.first * (product->filter.strip_bytes / height->taps);
    return alike;
}

// Computes the first rows of `block`, as many as make one of the plan's blocks, and returns how
// many.
static int64_t compute_some(const ulna_direct_run *run, const ulna_block *block, char *scratch) {
    const ulna_direct *direct = run->direct;
    const ulna_product *product = &direct->product;
    const ulna_window_axis *axes = product->window.axes;
    int64_t position[ULNA_MAX_SPATIAL];
    int64_t entry = block->first_row;
    for (int i = ULNA_WIDTH; i >= 0; i--) {
        const int64_t outer = ulna_quotient(entry, axes[i].output);
        position[i] = entry - outer * axes[i].output;
        entry = outer;
    }
    const int64_t width = axes[ULNA_WIDTH].output;
    const int64_t rows = ulna_min(block->rows, direct->block_rows);
    const int64_t pixels = ulna_min(rows, width - position[ULNA_WIDTH]);
    int64_t lines = pixels < width || rows < 2 * width
                        ? 1
                        : ulna_min(rows / width, axes[ULNA_HEIGHT].output - position[ULNA_HEIGHT]);
    const int64_t first_pixel = direct->entry_rows
                                    ? direct->entry_rows[entry]
                                    : entry * axes[0].input * axes[1].input * axes[2].input;

    ready_block ready;
    ready.block = *block;
    const int64_t range_pixel = first_pixel + (direct->range_per_row ? position[ULNA_WIDTH] : 0);
    ready.range = run->ranges ? run->ranges + range_pixel / direct->range_pixels : NULL;
    ready.set = run->packed +
                (direct->entry_sets ? direct->entry_sets[entry] : 0) * product->filter.set_bytes;
    ready.scratch = scratch;
    ready.gemm = ulna_filter_gemm(&product->filter, ready.set);
    ready.gemm.row_offsets = direct->row_offsets;
    ready.gemm.segment_offsets = direct->segment_offsets;
    ready.skipped_bytes = 0;
    if (direct->skips_padding) {
        lines = skip_padding(product, position[ULNA_HEIGHT], lines, &ready);
    }
    ready.gemm.rows = ready.block.rows = lines * pixels;
    // Otherwise, the filter's first columns serve for each pixel alone.
    ready.is_folded = direct->folded_offsets && pixels % product->filter.fold == 0 &&
                      block->stride_bytes == product->columns * result_bytes(product);
    if (ready.is_folded) {
        ready.gemm.rows /= product->filter.fold;
        ready.gemm.row_offsets = direct->folded_offsets;
    }
    ready.gemm.scratch = scratch + direct->kernel_scratch_at;
    ready.gemm.rows_ahead = direct->rows_ahead;
    if (run->ahead.bytes) {
        ready.gemm.ahead = run->ahead;
    } else if (direct->ahead_row_bytes) {
        const int64_t next_row = block->first_row + ready.block.rows;
        ready.gemm.ahead = (ulna_prefetch_range){
            (uintptr_t)run->input + next_row * direct->ahead_row_bytes + direct->halo_bytes,
            ready.block.rows * direct->ahead_row_bytes};
    }
    if (direct->is_staged) {
        ulna_direct_stage(run, first_pixel, position, lines, pixels, scratch);
    }
    multiply_groups(run, &ready,
                    direct->is_staged ? scratch : find_input(run, first_pixel, position));
    return ready.block.rows;
}

void ulna_direct_compute(const ulna_direct_run *run, const ulna_block *block,
                         char *thread_scratch) {
    const uint32_t flushed =
        ulna_denormals_flush(run->direct->product.filter.layout->sums == ULNA_FLOAT32);
    ulna_block rest = *block;
    while (rest.rows > 0) {
        const int64_t rows = compute_some(run, &rest, thread_scratch);
        rest.first_row += rows;
        rest.rows -= rows;
        rest.data += rest.rows ? rows * rest.stride_bytes : 0;
    }
    ulna_denormals_restore(flushed);
}

ulna_direct_run ulna_direct_prepare(const ulna_direct *direct, const char *input,
                                    const ulna_run_context *context) {
    const ulna_product *product = &direct->product;
    ulna_direct_run run = {.direct = direct,
                           .input = input,
                           .packed = ulna_product_pack_filter(product, context),
                           .scratch = context->scratch};
    if (product->filter.is_dynamic) {
        ulna_dynamic_range *ranges = (ulna_dynamic_range *)(run.scratch + direct->ranges_at);
        const int64_t count =
            direct->range_pixels * product->operands.groups * product->operands.group_inputs;
        for (int64_t i = 0; i < ulna_direct_input_pixels(product) / direct->range_pixels; i++) {
            ranges[i] = ulna_cpu_range_of(product->cpu, (const float *)input + i * count, count);
        }
        run.ranges = ranges;
    }
    return run;
}

static void compute_part(const void *job, int64_t index, int thread) {
    const ulna_direct_run *run = job;
    const ulna_direct *direct = run->direct;
    const ulna_product *product = &direct->product;
    const int64_t width = product->window.axes[ULNA_WIDTH].output;
    const int64_t row_unit =
        width <= direct->block_rows && product->rows >= 4 * width * direct->row_parts ? width : 1;
    const int64_t row_part = direct->row_parts > 1 ? index : 0;
    const int64_t column_part = index - row_part;
    const int64_t column_unit = ulna_direct_column_unit(product);
    const int64_t row = ulna_part_start_by(product->rows, row_unit, row_part, direct->row_parts);
    const int64_t column =
        ulna_part_start_by(product->columns, column_unit, column_part, direct->column_parts);
    const ulna_block block = ulna_product_block(
        product, row,
        ulna_part_start_by(product->rows, row_unit, row_part + 1, direct->row_parts) - row, column,
        ulna_part_start_by(product->columns, column_unit, column_part + 1, direct->column_parts) -
            column);
    ulna_direct_compute(run, &block, run->scratch + thread * direct->thread_bytes);
}

void ulna_direct_execute(const ulna_direct_run *run, ulna_pool *pool) {
    const ulna_direct *direct = run->direct;
    if (direct->row_parts * direct->column_parts > 1) {
        ulna_pool_run(pool, compute_part, run, direct->row_parts * direct->column_parts);
        return;
    }
    const ulna_block whole =
        ulna_product_block(&direct->product, 0, direct->product.rows, 0, direct->product.columns);
    ulna_direct_compute(run, &whole, run->scratch);
}
