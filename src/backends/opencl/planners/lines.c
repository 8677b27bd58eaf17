// Shares out a tensor's lines among work-items and groups.
#include "backends/opencl/planners/lines.h"

enum {
    BUSY_ITEMS_PER_UNIT = 512,  // About what a compute unit needs to hide the wait for memory,
    FULL_ITEMS_PER_UNIT = 2048, // and to reach its bandwidth.
    MIN_ELEMENTS_PER_LANE = 4,
    MIN_DENSE_LANES = 32,
    MIN_NEIGHBOURING_LINES = 16,
    // A work-item's reads along a line, from which on more passes cost less than they save.
    MIN_SPLIT_READS = 16,
    PACKET_ELEMENTS = 4,
    MIN_BATCH = 4, // Of reads that are under way at once.
    MERGED_VALUE_BYTES = 16,
};

uint32_t ulna_gpu_axis_mask(const ulna_tensor *tensor, int first, int last) {
    const int rank = tensor->shape.rank;
    return (2U << ulna_axis_from_start(last, rank)) - (1U << ulna_axis_from_start(first, rank));
}

// Each is whole, and has one lane.
static ulna_gpu_lines describe(const ulna_tensor *input, uint32_t mask) {
    ulna_gpu_lines lines = {.parts = ulna_gpu_divisor_of(1),
                            .lanes = 1,
                            .zero_point = ulna_type_zero_point(&input->type, 0),
                            .scale = ulna_type_scale(&input->type, 0)};
    int64_t count = 1;
    int64_t length = 1;
    for (int axis = input->shape.rank - 1; axis >= 0; axis--) {
        const bool is_along = mask >> axis & 1;
        const int64_t size = input->shape.dims[axis];
        ulna_gpu_indexer_add_axis(is_along ? &lines.along : &lines.across, size, count * length, 0);
        *(is_along ? &length : &count) *= size;
    }
    if (lines.along.rank == 0) {
        lines.along.axes[0].strides[0] = 1;
    }
    lines.count = (unsigned)count;
    lines.length = lines.part_length = (unsigned)length;
    return lines;
}

static bool are_dense(const ulna_gpu_lines *lines) {
    return lines->along.axes[0].strides[0] == 1;
}

static int64_t count_items(const ulna_gpu_lines *lines) {
    return (int64_t)lines->count * lines->lanes;
}

// Neighbouring work-items should read neighbouring elements: along a line if it is dense, and else
// across the lines, which then share out their elements only to fill the device.
static void add_lanes(const ulna_gpu_step *step, ulna_gpu_lines *lines) {
    const int64_t busy = (int64_t)step->gpu->device.info.compute_units * BUSY_ITEMS_PER_UNIT;
    while (lines->lanes < (unsigned)step->group_size &&
           2 * lines->lanes * MIN_ELEMENTS_PER_LANE <= lines->length &&
           ((are_dense(lines) && lines->lanes < MIN_DENSE_LANES) || count_items(lines) < busy)) {
        lines->lanes *= 2;
    }
}

// A lane reads its share of a part and then of the parts' values, which is least when the two are
// alike.
static void add_parts(const ulna_gpu_step *step, ulna_gpu_lines *lines) {
    const int64_t full = (int64_t)step->gpu->device.info.compute_units * FULL_ITEMS_PER_UNIT;
    const int64_t reads = lines->length / (are_dense(lines) ? PACKET_ELEMENTS : 1);
    if (reads < (int64_t)lines->lanes * MIN_SPLIT_READS || 2 * count_items(lines) > full ||
        lines->count == 0) {
        return;
    }
    if (!are_dense(lines)) {
        const int64_t neighbours =
            ulna_min(lines->along.axes[0].strides[0], MIN_NEIGHBOURING_LINES);
        while (lines->lanes > 1 && lines->lanes * neighbours > step->group_size) {
            lines->lanes /= 2;
        }
    }
    const int64_t parts = ulna_min(ulna_divide_up(full, count_items(lines)), (int64_t)sqrt(reads));
    lines->part_length = (unsigned)ulna_round_up(ulna_divide_up(lines->length, parts),
                                                 lines->lanes * PACKET_ELEMENTS);
    lines->parts = ulna_gpu_divisor_of(ulna_divide_up(lines->length, lines->part_length));
}

static void size_launch(ulna_gpu_launch *launch, ulna_gpu_lines *lines) {
    lines->lane_step = are_dense(lines) ? 1 : launch->group_size / lines->lanes;
    const int64_t packet = are_dense(lines) ? PACKET_ELEMENTS : 1;
    const bool is_long = lines->part_length >= lines->lanes * packet * MIN_BATCH;
    ulna_gpu_define(launch, "READS_AT_ONCE",
                    !is_long || launch->step->limits.is_plain ? 1
                    : are_dense(lines)                        ? MIN_BATCH
                                                              : 2 * MIN_BATCH);
    ulna_gpu_define(launch, "IS_STRIDED", lines->along.rank <= 1);
    ulna_gpu_define(launch, "IS_SPLIT", lines->parts.value > 1);
    ulna_gpu_cover(launch, count_items(lines));
    launch->groups *= lines->parts.value;
}

ulna_gpu_lines ulna_gpu_lines_of(ulna_gpu_launch *launch, uint32_t mask, int merges) {
    ulna_gpu_lines lines = describe(launch->buffers[1], mask);
    add_lanes(launch->step, &lines);
    if (merges > 0) {
        add_parts(launch->step, &lines);
    }
    if (lines.parts.value > 1) {
        const ulna_shape values =
            ULNA_SHAPE(merges, lines.count, lines.parts.value, MERGED_VALUE_BYTES);
        launch->buffers[5] = ulna_gpu_scratch(launch->step, ULNA_UINT8, &values);
        launch->passes = merges + 1;
    }
    size_launch(launch, &lines);
    return lines;
}

ulna_gpu_lines ulna_gpu_serial_lines_of(ulna_gpu_launch *launch, uint32_t mask) {
    ulna_gpu_lines lines = describe(launch->buffers[1], mask);
    size_launch(launch, &lines);
    return lines;
}
