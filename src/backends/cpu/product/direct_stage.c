// Copies the input that a block sees into scratch memory, padded and in the kernel's type.
#include "backends/cpu/movement/move.h"
#include "backends/cpu/product/direct.h"

// Lines that are staged alike.
typedef struct line_group {
    int64_t count;
    int64_t first_pixel; // Of the input. Below 0, the lines are padding.
    int64_t pixels_apart;
    char *target;
    uint16_t padding; // A pair of 8-bit values, or one of 16 bits.
} line_group;

// Whether the pixels that a line needs are one run, in the input and when staged, with one range.
static bool has_dense_lines(const ulna_direct_run *run) {
    return !run->ranges && !run->direct->axes[ULNA_WIDTH].taps_apart &&
           run->direct->product.filter.layout->input != ULNA_BLOCKS;
}

// Stages `count` pixels of each line, which are `step` apart. Unless the lines are dense there is
// only one, and it is split where its range changes.
static void stage_pixels(const ulna_direct_run *run, const line_group *lines, int64_t x,
                         int64_t step, int64_t count, char *target) {
    const ulna_direct *direct = run->direct;
    const ulna_product *product = &direct->product;
    const int64_t channels = product->operands.groups * product->operands.group_inputs;
    const int64_t pixel_bytes = channels * product->input_bytes;
    int64_t pixel = lines->first_pixel + x;
    ulna_rows rows = {
        .rows = count,
        .columns = channels,
        .source_stride_bytes = step * pixel_bytes,
        .target = target,
        .target_stride_bytes = direct->axes[ULNA_WIDTH].stride_bytes,
        .flip = product->filter.flip,
        .zero_point = ulna_unsigned_zero_point(product->operands.input, 0),
    };
    if (has_dense_lines(run)) {
        rows.rows = lines->count;
        rows.columns *= count;
        rows.source = run->input + (pixel - run->first_pixel) * pixel_bytes;
        rows.source_stride_bytes = lines->pixels_apart * pixel_bytes;
        rows.target_stride_bytes = direct->axes[ULNA_HEIGHT].stride_bytes;
        product->filter.pack_input(&rows);
        return;
    }
    for (; count > 0; count -= rows.rows) {
        if (run->ranges) {
            const ulna_dynamic_range *range = &run->ranges[pixel / direct->range_pixels];
            rows.rows = direct->range_per_row ? 1 : count;
            rows.scale = range->scale;
            rows.zero_point = range->zero_point;
        }
        rows.source = run->input + (pixel - run->first_pixel) * pixel_bytes;
        product->filter.pack_input(&rows);
        rows.target += rows.rows * rows.target_stride_bytes;
        pixel += rows.rows * step;
    }
}

// Fills `pixels` of each line.
static void pad(const ulna_direct *direct, const line_group *lines, int64_t pixels, char *target) {
    const int bytes = lines->padding >> 8 == (lines->padding & 0xFF) ? 1 : 2;
    const int64_t count = pixels * direct->axes[ULNA_WIDTH].stride_bytes >> (bytes - 1);
    if (count > 0) {
        const ulna_move fill = {
            bytes, {lines->count, 0, direct->axes[ULNA_HEIGHT].stride_bytes}, {count, 0, bytes}};
        ulna_move_run(&direct->product.cpu->kernels, &fill, &lines->padding, target);
    }
}

// The kernels write past their end, so this goes left to right and pads last.
static void stage_lines(const ulna_direct_run *run, const line_group *lines, int64_t first_output,
                        int64_t outputs) {
    const ulna_window_axis *axis = &run->direct->product.window.axes[ULNA_WIDTH];
    const ulna_direct_axis *layout = &run->direct->axes[ULNA_WIDTH];
    const int64_t length = ulna_direct_run_length(axis, layout->taps_apart, outputs);
    const int64_t step = layout->taps_apart ? axis->stride : 1;
    for (int64_t tap = 0; tap < (layout->taps_apart ? axis->taps : 1); tap++) {
        const int64_t x = first_output * axis->stride + tap * axis->dilation - axis->pad_before;
        int64_t first = ulna_max(-x, 0);
        int64_t end = lines->first_pixel < 0 ? 0 : ulna_max(axis->input - x, 0);
        if (step > 1) {
            first = ulna_divide_up(first, step);
            end = ulna_divide_up(end, step);
        }
        end = ulna_min(end, length);
        first = ulna_min(first, end);

        char *staged = lines->target + tap * layout->tap_bytes;
        if (first < end) {
            stage_pixels(run, lines, x + first * step, step, end - first,
                         staged + first * layout->stride_bytes);
        }
        pad(run->direct, lines, first, staged);
        pad(run->direct, lines, length - end, staged + end * layout->stride_bytes);
    }
}

static uint16_t padding_of(const ulna_direct_run *run, int64_t pixel) {
    const ulna_filter *filter = &run->direct->product.filter;
    const ulna_tensor *input = run->direct->product.operands.input;
    if (!ulna_filter_keeps_zero_point(filter, input)) {
        return 0;
    }
    const int32_t zero_point =
        run->ranges
            ? ulna_filter_zero_point(filter, ULNA_UINT8,
                                     run->ranges[pixel / run->direct->range_pixels].zero_point)
            : ulna_filter_zero_point(filter, input->type.dtype,
                                     ulna_type_zero_point(&input->type, 0));
    return (uint16_t)(filter->layout->input == ULNA_INT16 ? zero_point
                                                          : (zero_point & 0xFF) * 0x101);
}

void ulna_direct_stage(const ulna_direct_run *run, int64_t first_pixel,
                       const int64_t position[ULNA_MAX_SPATIAL], int64_t lines, int64_t pixels,
                       char *out_staged) {
    const ulna_window_axis *axes = run->direct->product.window.axes;
    const ulna_window_axis *depth = &axes[ULNA_DEPTH];
    const ulna_window_axis *height = &axes[ULNA_HEIGHT];
    const ulna_direct_axis *layout = &run->direct->axes[ULNA_HEIGHT];
    const int64_t length = ulna_direct_run_length(height, layout->taps_apart, lines);
    const int64_t step = layout->taps_apart ? height->stride : 1;
    const uint16_t padding = padding_of(run, first_pixel);

    for (int64_t plane = 0; plane < depth->taps; plane++) {
        const int64_t z =
            position[ULNA_DEPTH] * depth->stride + plane * depth->dilation - depth->pad_before;
        for (int64_t tap = 0; tap < (layout->taps_apart ? height->taps : 1); tap++) {
            line_group group = {.pixels_apart = step * axes[ULNA_WIDTH].input,
                                .target = out_staged +
                                          plane * run->direct->axes[ULNA_DEPTH].tap_bytes +
                                          tap * layout->tap_bytes,
                                .padding = padding};
            int64_t y = position[ULNA_HEIGHT] * height->stride + tap * height->dilation -
                        height->pad_before;
            for (int64_t left = length; left > 0; left -= group.count) {
                const bool is_inside = z >= 0 && z < depth->input && y >= 0 && y < height->input;
                group.first_pixel =
                    is_inside ? first_pixel + (z * height->input + y) * axes[ULNA_WIDTH].input : -1;
                group.count =
                    is_inside && has_dense_lines(run)
                        ? ulna_min(left, ulna_quotient(height->input - y + step - 1, step))
                        : 1;
                stage_lines(run, &group, position[ULNA_WIDTH], pixels);
                y += group.count * step;
                group.target += group.count * layout->stride_bytes;
            }
        }
    }
}
