// Runs a planar convolution: stages each group of a block, and multiplies it line by line.
#include "backends/cpu/product/planar.h"

#include "backends/cpu/kernels/denormals.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/product/direct.h"

typedef struct planar_run {
    const ulna_planar *planar;
    const char *packed;
    char *scratch;
} planar_run;

// Positions of the result, along each axis.
typedef struct planar_block {
    int64_t entry;
    int64_t first[ULNA_MAX_SPATIAL];
    int64_t count[ULNA_MAX_SPATIAL];
} planar_block;

// Of `count` positions that are `step` apart, those that lie within an axis of the input.
typedef struct inside_range {
    int64_t skipped;
    int64_t count;
    int64_t first_input;
} inside_range;

static inside_range find_inside(const ulna_window_axis *axis, int64_t start, int64_t step,
                                int64_t count) {
    const int64_t skipped = ulna_divide_up(ulna_max(-start, 0), step);
    const int64_t end = ulna_min(ulna_divide_up(ulna_max(axis->input - start, 0), step), count);
    return (inside_range){skipped, ulna_max(end - skipped, 0), start + skipped * step};
}

static int64_t first_input(const ulna_window_axis *axis, int64_t first_output) {
    return first_output * axis->stride - axis->pad_before;
}

static void move_box(const ulna_kernels *kernels, ulna_move_axis outer, const ulna_move *move,
                     const char *source, char *target) {
    ulna_move_kernel *kernel = ulna_move_kernel_for(move);
    for (int64_t i = 0; i < outer.size; i++) {
        kernel(kernels, move, source + i * outer.source_stride_bytes,
               target + i * outer.target_stride_bytes);
    }
}

// Each move takes the longer of the first two axes, or the one that makes it a transpose.
static void copy_box(const ulna_planar *planar, ulna_move_axis channels, ulna_move_axis lines,
                     ulna_move_axis pixels, const char *source, char *target) {
    const bool by_lines = channels.size > (planar->has_planar_source ? lines.size : 1);
    move_box(&planar->product.cpu->kernels, by_lines ? lines : channels,
             &(ulna_move){4, by_lines ? channels : lines, pixels}, source, target);
}

// Leaves the padding as it is.
static void stage(const ulna_planar *planar, const planar_block *block, int64_t group,
                  char *out_staged) {
    const ulna_operands *operands = &planar->product.operands;
    const ulna_window_axis *axes = planar->product.window.axes;
    const ulna_window_axis *width = &axes[ULNA_WIDTH];
    const ulna_window_axis *height = &axes[ULNA_HEIGHT];
    const int64_t channels = operands->groups * operands->group_inputs;
    const int64_t pixels = axes[ULNA_DEPTH].input * height->input * width->input;
    const int64_t pixel_bytes = 4 * (planar->has_planar_source ? 1 : channels);
    const int64_t channel_bytes = 4 * (planar->has_planar_source ? pixels : 1);
    const char *source = (const char *)planar->source->data + 4 * block->entry * channels * pixels +
                         group * operands->group_inputs * channel_bytes;
    const int64_t line_step = height->taps == 1 ? height->stride : 1;
    const inside_range planes =
        find_inside(&axes[ULNA_DEPTH], first_input(&axes[ULNA_DEPTH], block->first[ULNA_DEPTH]),
                    axes[ULNA_DEPTH].dilation, axes[ULNA_DEPTH].taps);
    const inside_range lines =
        find_inside(height, first_input(height, block->first[ULNA_HEIGHT]), line_step,
                    ulna_direct_run_length(height, height->taps == 1, block->count[ULNA_HEIGHT]));
    const int64_t length = ulna_direct_run_length(width, false, block->count[ULNA_WIDTH]);
    for (int64_t remainder = 0; remainder < ulna_planar_remainders(width); remainder++) {
        const inside_range run =
            find_inside(width, first_input(width, block->first[ULNA_WIDTH]) + remainder,
                        width->stride, ulna_divide_up(length - remainder, width->stride));
        for (int64_t plane = 0; plane < planes.count && lines.count && run.count; plane++) {
            const int64_t z = planes.first_input + plane * axes[ULNA_DEPTH].dilation;
            const int64_t pixel =
                (z * height->input + lines.first_input) * width->input + run.first_input;
            copy_box(planar,
                     (ulna_move_axis){operands->group_inputs, channel_bytes, planar->channel_bytes},
                     (ulna_move_axis){lines.count, line_step * width->input * pixel_bytes,
                                      planar->line_bytes},
                     (ulna_move_axis){run.count, width->stride * pixel_bytes, 4},
                     source + pixel * pixel_bytes,
                     out_staged +
                         (planes.skipped + plane) * operands->group_inputs * planar->channel_bytes +
                         lines.skipped * planar->line_bytes + remainder * planar->run_bytes +
                         4 * run.skipped);
        }
    }
}

// `results` has a row of `pixels` for each merged phase of each channel. Only the first and the
// last pixel can have phases that lie outside the line.
static void scatter(const ulna_planar *planar, const char *results, int64_t first_pixel,
                    int64_t pixels, ptrdiff_t plane_bytes, char *line) {
    const ulna_kernels *kernels = &planar->product.cpu->kernels;
    const int64_t stride = planar->result_axes[ULNA_WIDTH].stride;
    const int64_t size = planar->result_axes[ULNA_WIDTH].size;
    const ulna_move_axis channels = {planar->product.operands.group_outputs / planar->merged,
                                     4 * pixels, plane_bytes};
    for (int64_t done = 0; done < pixels;) {
        const int64_t x = planar->result_axes[ULNA_WIDTH].first + (first_pixel + done) * stride;
        const int64_t skipped = ulna_max(-x, 0);
        const ulna_move_axis phases = {ulna_min(planar->merged, size - x) - skipped,
                                       channels.size * channels.source_stride_bytes, 4};
        const char *source = results + 4 * done + skipped * phases.source_stride_bytes;
        char *target = line + 4 * (x + skipped);
        const int64_t count =
            phases.size < planar->merged
                ? 1
                : ulna_min(pixels - done, (size - planar->merged - x) / stride + 1);
        const ulna_move_axis along = {count, 4, 4 * stride};
        if (count == 1 || phases.size == 1) {
            ulna_move_run(kernels, &(ulna_move){4, channels, count == 1 ? phases : along}, source,
                          target);
        } else {
            move_box(kernels, channels, &(ulna_move){4, along, phases}, source, target);
        }
        done += count;
    }
}

static void multiply(const planar_run *run, const planar_block *block, int64_t group,
                     char *scratch) {
    const ulna_planar *planar = run->planar;
    const ulna_product *product = &planar->product;
    const ulna_filter *filter = &product->filter;
    const ulna_window_axis *height = &product->window.axes[ULNA_HEIGHT];
    const int64_t column = group * product->operands.group_outputs;
    const int64_t packed_column =
        filter->gemm ? group * filter->group_strips * product->cpu->kernels.lanes : column;
    int64_t first_line = (block->entry * product->columns + column) / planar->merged;
    ptrdiff_t plane_bytes = 4 * planar->result_axes[ULNA_WIDTH].size;
    for (int i = 0; i < ULNA_WIDTH; i++) {
        first_line = first_line * planar->result_axes[i].size + planar->result_axes[i].first +
                     block->first[i] * planar->result_axes[i].stride;
        plane_bytes *= planar->result_axes[i].size;
    }
    ulna_unpacked_gemm gemm = {.rows = product->operands.group_outputs,
                               .columns = block->count[ULNA_WIDTH],
                               .depth = ulna_operands_depth(&product->operands),
                               .left = run->packed,
                               .row_offsets = planar->weight_offsets + column,
                               .depth_stride_bytes = planar->weight_stride_bytes,
                               .depth_offsets = planar->depth_offsets,
                               .store = product->store};
    gemm.store.bias = run->packed + filter->bias_at + 4 * packed_column;
    gemm.store.stride_bytes = planar->results_at ? 4 * gemm.columns : plane_bytes;
    const ptrdiff_t line_bytes = 4 * planar->result_axes[ULNA_WIDTH].size;
    gemm.more_lines = planar->results_at ? 0 : block->count[ULNA_HEIGHT] - 1;
    gemm.right_line_bytes = (height->taps == 1 ? 1 : height->stride) * planar->line_bytes;
    gemm.target_line_bytes = planar->result_axes[ULNA_HEIGHT].stride * line_bytes;
    for (int64_t y = 0; y < block->count[ULNA_HEIGHT]; y += gemm.more_lines + 1) {
        char *line =
            (char *)product->result->data + first_line * line_bytes + y * gemm.target_line_bytes;
        gemm.right = scratch + y * gemm.right_line_bytes;
        gemm.store.target =
            planar->results_at ? scratch + planar->results_at : line + 4 * block->first[ULNA_WIDTH];
        planar->kernel.run(&gemm);
        if (planar->results_at) {
            scatter(planar, gemm.store.target, block->first[ULNA_WIDTH], gemm.columns, plane_bytes,
                    line);
        }
    }
}

static planar_block find_block(const ulna_planar *planar, int64_t index) {
    const ulna_window_axis *axes = planar->product.window.axes;
    const int64_t bands = ulna_divide_up(axes[ULNA_HEIGHT].output, planar->block_lines);
    const int64_t piece = index % planar->pieces;
    const int64_t line = index / planar->pieces % bands * planar->block_lines;
    const int64_t slab = index / planar->pieces / bands;
    const int64_t x = ulna_planar_piece_start(planar, piece);
    return (planar_block){slab / axes[ULNA_DEPTH].output,
                          {slab % axes[ULNA_DEPTH].output, line, x},
                          {1, ulna_min(planar->block_lines, axes[ULNA_HEIGHT].output - line),
                           ulna_planar_piece_start(planar, piece + 1) - x}};
}

static bool sees_padding(const ulna_window *window, const planar_block *block) {
    bool does = false;
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        const ulna_window_axis *axis = &window->axes[i];
        const int64_t start = first_input(axis, block->first[i]);
        does |=
            start < 0 || start + ulna_direct_run_length(axis, false, block->count[i]) > axis->input;
    }
    return does;
}

static void run_block(const void *job, int64_t index, int thread) {
    const planar_run *run = job;
    const ulna_planar *planar = run->planar;
    const ulna_operands *operands = &planar->product.operands;
    const planar_block block = find_block(planar, index / planar->group_parts);
    const int64_t part = index % planar->group_parts;
    char *staged = run->scratch + thread * planar->thread_bytes;
    if (sees_padding(&planar->product.window, &block)) {
        memset(staged, 0, ulna_operands_planes(operands) * planar->channel_bytes);
    }
    const uint32_t flushed = ulna_denormals_flush(true);
    for (int64_t group = ulna_part_start(operands->groups, part, planar->group_parts);
         group < ulna_part_start(operands->groups, part + 1, planar->group_parts); group++) {
        stage(planar, &block, group, staged);
        multiply(run, &block, group, staged);
    }
    ulna_denormals_restore(flushed);
}

ulna_status ulna_planar_run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    for (const ulna_planar *planar = state; planar; planar = planar->next) {
        const planar_run run = {planar, ulna_product_pack_filter(&planar->product, context),
                                context->scratch};
        ulna_pool_run(context->pool, run_block, &run,
                      ulna_planar_blocks(planar) * planar->group_parts);
    }
    return ULNA_OK;
}
