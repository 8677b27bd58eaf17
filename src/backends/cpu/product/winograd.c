// Runs a planned Winograd convolution.
#include "backends/cpu/product/winograd.h"

#include "backends/cpu/kernels/denormals.h"

typedef struct winograd_run {
    const winograd_step *step;
    const char *packed;
    char *scratch;
    int64_t *held_blocks; // By thread: the block whose input it has transformed, or -1.
} winograd_run;

// A block prefetches the next one's new lines: of the input, of the result, and of the addend.
enum {
    AHEAD_LINES = 3 * OUTPUTS,
    LINE_PIECES = POINTS / AHEAD_LINES
};

// Each GEMM prefetches a part of one tap's weights.
enum {
    TAP_PARTS = POINTS / TAPS
};

// Tiles that are neighbours on a line.
typedef struct tile_run {
    int64_t entry;
    int64_t y; // Of the first one's first output.
    int64_t x;
    int64_t tiles;
} tile_run;

static char *panel_weights(const winograd_step *step, int64_t panel, char *scratch) {
    return scratch + step->weights_at +
           (step->holds_weights ? panel * POINTS * step->weight_point_bytes : 0);
}

static tile_run find_run(const winograd_step *step, int64_t tile, int64_t end) {
    const int64_t across = tile % step->tiles_across;
    const int64_t line = tile / step->tiles_across;
    return (tile_run){line / step->tiles_down, line % step->tiles_down * OUTPUTS, across * OUTPUTS,
                      ulna_min(ulna_min(end - tile, step->tiles_across - across), MAX_RUN_TILES)};
}

// Finds pixels `first` up to `end` of the six lines that a run sees, staging them if need be. A
// line of padding is NULL.
static void find_lines(const winograd_step *step, const tile_run *run, int64_t first, int64_t end,
                       char *staged, const char *out_lines[SIDE]) {
    const ulna_product *product = &step->product;
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const ulna_tensor *input = product->operands.input;
    const int64_t channels = product->operands.group_inputs;
    for (int i = 0; i < SIDE; i++) {
        const int64_t y = run->y + i - height->pad_before;
        out_lines[i] = NULL;
        if (y < 0 || y >= height->input || first >= end) {
            continue;
        }
        const int64_t pixel =
            (run->entry * height->input + y) * product->window.axes[ULNA_WIDTH].input + first;
        out_lines[i] = (const char *)input->data + pixel * channels * product->input_bytes;
        if (step->is_staged) {
            product->filter.pack_input(&(ulna_rows){
                .rows = 1,
                .columns = (end - first) * channels,
                .source = out_lines[i],
                .target = staged,
                .flip = product->filter.flip,
                .zero_point = ulna_unsigned_zero_point(input, 0),
            });
            out_lines[i] = staged;
            staged += (end - first) * step->k_groups * 4;
        }
    }
}

// Where the transformed input of a block's tile number `index` starts.
static int64_t tile_offset(const winograd_step *step, int64_t index) {
    if (!step->fused_groups) {
        return index * step->tile_bytes;
    }
    return index / GROUP_TILES * POINTS * step->input_point_bytes +
           index % GROUP_TILES * vector_bytes(step);
}

static void transform_input(const winograd_step *step, int64_t tile, int64_t end, char *scratch) {
    int64_t index = 0;
    const ulna_window_axis *width = &step->product.window.axes[ULNA_WIDTH];
    while (tile < end) {
        const tile_run run = find_run(step, tile, end);
        const int64_t left = run.x - width->pad_before;
        const int64_t first = ulna_max(left, 0);
        const char *lines[SIDE];
        find_lines(step, &run, first, ulna_min(left + run.tiles * OUTPUTS + 2, width->input),
                   scratch + step->staged_at, lines);
        for (int64_t t = 0; t < run.tiles; t++, index++) {
            const char *pixels[POINTS];
            for (int j = 0; j < SIDE; j++) {
                const int64_t x = left + t * OUTPUTS + j;
                for (int i = 0; i < SIDE; i++) {
                    const bool is_inside = lines[i] && x >= 0 && x < width->input;
                    pixels[i * SIDE + j] =
                        is_inside ? lines[i] + (x - first) * step->k_groups * 4 : step->zeros;
                }
            }
            step->kernels->input(pixels, step->k_groups * 4,
                                 scratch + step->inputs_at + tile_offset(step, index),
                                 step->input_point_bytes, step->input_vector_bytes);
        }
        tile += run.tiles;
    }
}

static int64_t panel_strips(const winograd_step *step, int64_t panel) {
    return ulna_min(step->panel_strips,
                    step->product.filter.group_strips - panel * step->panel_strips);
}

static void transform_weights(const winograd_run *run, int64_t panel, int64_t first_group,
                              int64_t k_groups, char *points) {
    const winograd_step *step = run->step;
    const ulna_filter *filter = &step->product.filter;
    for (int64_t i = 0; i < panel_strips(step, panel); i++) {
        const char *strip = run->packed + (panel * step->panel_strips + i) * filter->strip_bytes;
        step->kernels->weights(strip + first_group * step->packed_group_bytes, step->tap_bytes,
                               filter->layout->weights != step->kernels->gemm->layout.weights,
                               k_groups, points + i * step->piece_groups * vector_bytes(step),
                               step->weight_point_bytes);
    }
}

// Asks memory for part `index`, of POINTS, of the weights that will be transformed next.
static void prefetch_weights(const winograd_run *run, int64_t panel, int64_t first_group,
                             int index) {
    const winograd_step *step = run->step;
    const int64_t tap_bytes = step->tap_bytes;
    const int64_t group_bytes = step->packed_group_bytes;
    const int64_t strips = panel < step->panels ? panel_strips(step, panel) : 0;
    const int64_t bytes = ulna_min(step->piece_groups, step->k_groups - first_group) * group_bytes;
    const int part = index % TAP_PARTS;
    const char *piece = run->packed + index / TAP_PARTS * tap_bytes + first_group * group_bytes;
    for (int64_t i = 0; i < strips; i++) {
        const char *taps = piece + (panel * step->panel_strips + i) * TAPS * tap_bytes;
        for (int64_t at = part * bytes / TAP_PARTS; at < (part + 1) * bytes / TAP_PARTS;
             at += ULNA_ALIGNMENT) {
            ulna_prefetch((uintptr_t)taps + at);
            __asm__ volatile(""); // GCC drops a loop that does nothing but prefetch.
        }
    }
}

static void multiply_fused(const winograd_run *run, int64_t panel, char *scratch) {
    const winograd_step *step = run->step;
    const int64_t strip_bytes = step->product.filter.strip_bytes;
    for (int64_t i = 0; i < panel_strips(step, panel); i++) {
        const char *strip = run->packed + (panel * step->panel_strips + i) * strip_bytes;
        step->product.cpu->kernels.fused_winograd(&(ulna_winograd_fused){
            .taps = strip,
            .tap_stride_bytes = step->tap_bytes,
            .channels = step->k_groups,
            .groups = step->fused_groups,
            .inputs = (const float *)(scratch + step->inputs_at),
            .sums = scratch + step->sums_at + i * vector_bytes(step),
            .point_stride_bytes = step->sum_point_bytes,
            .tile_stride_bytes = step->panel_strips * vector_bytes(step),
        });
    }
}

// `lines` is prefetched a piece in each GEMM of each panel.
static void multiply_panel(const winograd_run *run, int64_t tiles, int64_t panel,
                           const ulna_prefetch_range lines[AHEAD_LINES], char *scratch) {
    const winograd_step *step = run->step;
    const ulna_product *product = &step->product;
    const ptrdiff_t no_offset = 0;
    ulna_gemm gemm = {
        .rows = tiles,
        .columns = panel_strips(step, panel) * product->cpu->kernels.lanes,
        .row_offsets = step->row_offsets,
        .segment_offsets = &no_offset,
        .segments = 1,
        .strip_stride_bytes = step->piece_groups * vector_bytes(step),
        .store = {.kind = ULNA_STORE_SUMS, .stride_bytes = step->panel_strips * vector_bytes(step)},
    };
    for (int64_t first = 0; first < step->k_groups; first += step->piece_groups) {
        gemm.k_groups = ulna_min(step->piece_groups, step->k_groups - first);
        gemm.accumulates = first > 0;
        char *weights = panel_weights(step, panel, scratch);
        if (!step->holds_weights) {
            transform_weights(run, panel, first, gemm.k_groups, weights);
        }
        for (int point = 0; point < POINTS; point++) {
            gemm.input = scratch + step->inputs_at + point * step->input_point_bytes + first * 4;
            gemm.weights = weights + point * step->weight_point_bytes;
            gemm.store.target = scratch + step->sums_at + point * step->sum_point_bytes;
            const ulna_prefetch_range *line = &lines[point / LINE_PIECES];
            gemm.ahead.bytes = ulna_quotient(line->bytes, LINE_PIECES * step->panels);
            gemm.ahead.start =
                line->start + (panel * LINE_PIECES + point % LINE_PIECES) * gemm.ahead.bytes;
            step->kernels->gemm->run(&gemm);
            if (!step->holds_weights) {
                const bool is_last = first + gemm.k_groups == step->k_groups;
                prefetch_weights(run, panel + is_last, is_last ? 0 : first + gemm.k_groups, point);
            }
        }
    }
}

// The first line of a run's outputs.
static ulna_block first_line(const winograd_step *step, const tile_run *run, int64_t first_panel,
                             int64_t end_panel) {
    const ulna_product *product = &step->product;
    const ulna_window_axis *axes = product->window.axes;
    const int64_t width = axes[ULNA_WIDTH].output;
    const int64_t panel_columns = step->panel_strips * product->cpu->kernels.lanes;
    return ulna_product_block(
        product, (run->entry * axes[ULNA_HEIGHT].output + run->y) * width + run->x,
        ulna_min(run->tiles * OUTPUTS, width - run->x), first_panel * panel_columns,
        ulna_min(end_panel * panel_columns, product->columns) - first_panel * panel_columns);
}

static int run_lines(const winograd_step *step, const tile_run *run) {
    return (int)ulna_min(OUTPUTS, step->product.window.axes[ULNA_HEIGHT].output - run->y);
}

// The kernel stores float sums as float32, and integer ones as bytes. For any other result they go
// to scratch memory, and are then finished.
static bool store_and_finish(const winograd_step *step, const char *sums, const ulna_store *store,
                             int64_t columns, int64_t x, int lines, int pixels, char *scratch) {
    ulna_store wide = *store;
    wide.kind = ULNA_STORE_SUMS;
    wide.target = scratch;
    wide.stride_bytes = step->panel_strips * vector_bytes(step);
    if (!step->kernels->output(sums, step->sum_point_bytes, columns, &wide, 0, OUTPUTS, lines,
                               pixels)) {
        return false;
    }
    const ulna_dtype dtype = step->product.operands.output->type.dtype;
    ulna_finish finish = {.rows = pixels,
                          .columns = columns,
                          .sums_stride_bytes = wide.stride_bytes,
                          .store = *store};
    for (int i = 0; i < lines; i++) {
        const int64_t row = i * step->product.window.axes[ULNA_WIDTH].output + x;
        finish.sums = scratch + i * OUTPUTS * wide.stride_bytes;
        finish.store.target = store->target + row * store->stride_bytes;
        step->product.cpu->kernels.finish->to[dtype](&finish);
    }
    return true;
}

// Makes pixels `first` up to `end` of each line of a run by the direct algorithm.
static void compute_directly(const winograd_run *job, const tile_run *run, const ulna_block *line,
                             int64_t first, int64_t end, char *scratch) {
    const winograd_step *step = job->step;
    const ulna_product *product = &step->product;
    const ulna_direct_run direct = {
        .direct = step->direct, .input = product->operands.input->data, .packed = job->packed};
    for (int i = 0; first < end && i < run_lines(step, run); i++) {
        const int64_t row = line->first_row + i * product->window.axes[ULNA_WIDTH].output + first;
        const ulna_block block =
            ulna_product_block(product, row, end - first, line->first_column, line->columns);
        ulna_direct_compute(&direct, &block, scratch);
    }
}

static void store_panel(const winograd_run *job, int64_t tile, int64_t end, int64_t panel,
                        char *scratch) {
    const winograd_step *step = job->step;
    const char *sums = scratch + step->sums_at;
    // The integer output transform stores only bytes.
    const bool finishes = step->product.filter.layout->sums == ULNA_INT32
                              ? step->product.output_bytes > 1
                              : step->product.finishes;
    while (tile < end) {
        const tile_run run = find_run(step, tile, end);
        const ulna_block line = first_line(step, &run, panel, panel + 1);
        ulna_store store;
        ulna_product_store(&step->product, &line, job->packed, line.first_column, &store);
        const int lines = run_lines(step, &run);
        int64_t done = 0;
        for (int64_t x = 0; x < line.rows; x += OUTPUTS) {
            const int pixels = (int)ulna_min(OUTPUTS, line.rows - x);
            const bool is_stored =
                finishes ? store_and_finish(step, sums, &store, line.columns, x, lines, pixels,
                                            scratch + step->wide_at)
                         : step->kernels->output(sums, step->sum_point_bytes, line.columns, &store,
                                                 x, step->product.window.axes[ULNA_WIDTH].output,
                                                 lines, pixels);
            if (is_stored) {
                compute_directly(job, &run, &line, done, x, scratch);
                done = x + pixels;
            }
            sums += step->panel_strips * vector_bytes(step);
        }
        compute_directly(job, &run, &line, done, line.rows, scratch);
        tile += run.tiles;
    }
}

static void apply_epilogue(const winograd_step *step, int64_t tile, int64_t end,
                           int64_t first_panel, int64_t end_panel) {
    const int64_t width = step->product.window.axes[ULNA_WIDTH].output;
    while (tile < end) {
        const tile_run run = find_run(step, tile, end);
        const ulna_block first = first_line(step, &run, first_panel, end_panel);
        for (int i = 0; i < run_lines(step, &run); i++) {
            ulna_block line = first;
            line.first_row += i * width;
            line.data += i * width * line.stride_bytes;
            ulna_epilogue_apply(&step->product.epilogue, &line);
        }
        tile += run.tiles;
    }
}

// Finds the lines of a tensor under a run of tiles, which start `skipped` lines further down.
static void find_ahead(const winograd_step *step, const tile_run *run, const ulna_tensor *tensor,
                       int64_t skipped, ulna_prefetch_range out_lines[OUTPUTS]) {
    if (!tensor || !ulna_is_uncached(step->product.cpu, tensor) || tensor->row_stride_bytes) {
        return;
    }
    const int64_t *sizes = tensor->shape.dims;
    const int64_t pixel_bytes = sizes[3] * ulna_dtype_bits(tensor->type.dtype) / 8;
    for (int i = 0; i < OUTPUTS; i++) {
        const int64_t pixel = (run->entry * sizes[1] + run->y + skipped + i) * sizes[2] + run->x;
        out_lines[i] = (ulna_prefetch_range){(uintptr_t)tensor->data + pixel * pixel_bytes,
                                             run->tiles * OUTPUTS * pixel_bytes};
    }
}

static void find_next_block(const winograd_step *step, int64_t tile,
                            ulna_prefetch_range out_lines[AHEAD_LINES]) {
    const ulna_product *product = &step->product;
    tile_run run = find_run(step, tile, step->tiles);
    run.tiles = ulna_min(step->block_tiles, step->tiles_across - run.x / OUTPUTS);
    find_ahead(step, &run, product->operands.input,
               SIDE - OUTPUTS - product->window.axes[ULNA_HEIGHT].pad_before, out_lines);
    find_ahead(step, &run, product->result, 0, out_lines + OUTPUTS);
    find_ahead(step, &run, product->addend, 0, out_lines + 2 * OUTPUTS);
}

static void compute_part(const void *job, int64_t index, int thread) {
    const winograd_run *run = job;
    const winograd_step *step = run->step;
    char *scratch = run->scratch + thread * step->thread_bytes;
    const int64_t block = index / step->column_parts;
    const int64_t tile = ulna_part_start(step->tiles, block, step->blocks);
    const int64_t end = ulna_part_start(step->tiles, block + 1, step->blocks);
    const uint32_t flushed = ulna_denormals_flush(step->direct != NULL);
    const bool needs_weights = step->holds_weights && run->held_blocks[thread] < 0;
    for (int64_t panel = 0; needs_weights && panel < step->panels; panel++) {
        transform_weights(run, panel, 0, step->k_groups, panel_weights(step, panel, scratch));
    }
    if (run->held_blocks[thread] != block) {
        run->held_blocks[thread] = block;
        transform_input(step, tile, end, scratch);
    }

    ulna_prefetch_range lines[AHEAD_LINES] = {0};
    if (step->holds_weights && end < step->tiles) {
        find_next_block(step, end, lines);
    }

    const int64_t part = index % step->column_parts;
    const int64_t first_panel = ulna_part_start(step->panels, part, step->column_parts);
    const int64_t end_panel = ulna_part_start(step->panels, part + 1, step->column_parts);
    for (int64_t panel = first_panel; panel < end_panel; panel++) {
        if (step->fused_groups) {
            multiply_fused(run, panel, scratch);
        } else {
            multiply_panel(run, end - tile, panel, lines, scratch);
        }
        store_panel(run, tile, end, panel, scratch);
    }
    ulna_denormals_restore(flushed);
    if (step->product.epilogue.stage_count) {
        apply_epilogue(step, tile, end, first_panel, end_panel);
    }
}

ulna_status ulna_winograd_run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const winograd_step *step = state;
    const winograd_run run = {.step = step,
                              .packed = ulna_product_pack_filter(&step->product, context),
                              .scratch = context->scratch,
                              .held_blocks =
                                  (int64_t *)((char *)context->scratch + step->held_blocks_at)};
    for (int thread = 0; thread < ulna_pool_threads(context->pool); thread++) {
        run.held_blocks[thread] = -1;
    }
    ulna_pool_run(context->pool, compute_part, &run, step->blocks * step->column_parts);
    return ULNA_OK;
}
