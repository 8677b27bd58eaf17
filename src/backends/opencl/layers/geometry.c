// Describes tensors' axes in the forms that kernels take.
#include "backends/opencl/layers/layers.h"

enum {
    BUSY_ITEMS_PER_UNIT = 512, // About what a compute unit needs to hide the wait for memory.
    MIN_ELEMENTS_PER_LANE = 4,
};

void ulna_gpu_walk_add(ulna_gpu_walk *walk, int64_t size, int64_t stride, int64_t second_stride) {
    if (size == 1) {
        return;
    }
    if (walk->rank > 0) {
        ulna_gpu_axis *last = &walk->axes[walk->rank - 1];
        const int64_t covered = last->size.value;
        if (stride == covered * last->strides[0] && second_stride == covered * last->strides[1]) {
            last->size = ulna_gpu_divisor_of(covered * ulna_min(size, INT32_MAX));
            return;
        }
    }
    walk->axes[walk->rank++] =
        (ulna_gpu_axis){ulna_gpu_divisor_of(size), {(int)stride, (int)second_stride}};
}

bool ulna_gpu_is_pointwise(const ulna_window *window) {
    bool is_pointwise = true;
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        const ulna_window_axis *axis = &window->axes[i];
        is_pointwise &= axis->taps == 1 && axis->stride == 1 && axis->pad_before == 0 &&
                        axis->input == axis->output;
    }
    return is_pointwise;
}

static ulna_gpu_window_axis window_axis(ulna_gpu_step *step, const ulna_window_axis *axis) {
    const double reach = (double)ulna_max(axis->input, axis->output) * (double)axis->stride +
                         (double)axis->taps * (double)axis->dilation +
                         fabs((double)axis->pad_before) + fabs((double)axis->pad_after);
    if (reach >= 0x1p30 && step->status == ULNA_OK) {
        ulna_gpu_check(step,
                       ulna_fail(step->error, ULNA_LIMIT_EXCEEDED,
                                 "the window reaches over %.0f positions, and the GPU's limit "
                                 "is 2^30",
                                 reach));
    }
    return (ulna_gpu_window_axis){
        .output = ulna_gpu_divisor_of(axis->output),
        .taps = ulna_gpu_divisor_of(axis->taps),
        .stride = ulna_gpu_divisor_of(axis->stride),
        .input = (int)axis->input,
        .dilation = (int)axis->dilation,
        .pad_before = (int)axis->pad_before,
        .pad_after = (int)axis->pad_after,
    };
}

ulna_gpu_window ulna_gpu_window_of(ulna_gpu_step *step, const ulna_window *window) {
    return (ulna_gpu_window){window_axis(step, &window->axes[ULNA_DEPTH]),
                             window_axis(step, &window->axes[ULNA_HEIGHT]),
                             window_axis(step, &window->axes[ULNA_WIDTH])};
}

uint32_t ulna_gpu_axis_mask(const ulna_tensor *tensor, int first, int last) {
    const int rank = tensor->shape.rank;
    return (2U << (last < 0 ? last + rank : last)) - (1U << (first < 0 ? first + rank : first));
}

// Neighbouring work-items should read neighbouring elements: along a line if it is dense, and else
// across the lines, which then share out their elements only to fill the device.
static int64_t count_lanes(const ulna_gpu_launch *launch, int64_t count, int64_t length,
                           bool is_dense) {
    const int64_t busy =
        (int64_t)launch->step->gpu->device.info.compute_units * BUSY_ITEMS_PER_UNIT;
    int64_t lanes = 1;
    while (lanes < launch->group_size && 2 * lanes * MIN_ELEMENTS_PER_LANE <= length &&
           ((is_dense && lanes < 32) || count * lanes < busy)) {
        lanes *= 2;
    }
    return lanes;
}

ulna_gpu_lines ulna_gpu_lines_of(ulna_gpu_launch *launch, const ulna_tensor *input, uint32_t mask,
                                 bool is_serial) {
    ulna_gpu_lines lines = {.zero_point = ulna_type_zero_point(&input->type, 0),
                            .scale = ulna_type_scale(&input->type, 0)};
    int64_t count = 1;
    int64_t length = 1;
    for (int axis = input->shape.rank - 1; axis >= 0; axis--) {
        const bool is_along = mask >> axis & 1;
        const int64_t size = input->shape.dims[axis];
        ulna_gpu_walk_add(is_along ? &lines.along : &lines.across, size, count * length, 0);
        *(is_along ? &length : &count) *= size;
    }
    if (lines.along.rank == 0) {
        lines.along.axes[0].strides[0] = 1;
    }
    const bool is_dense = lines.along.axes[0].strides[0] == 1;
    lines.count = (unsigned)count;
    lines.length = (unsigned)length;
    lines.lanes = is_serial ? 1 : (unsigned)count_lanes(launch, count, length, is_dense);
    lines.lane_step = is_dense ? 1 : launch->group_size / lines.lanes;
    ulna_gpu_define(launch, "IS_STRIDED", lines.along.rank <= 1);
    ulna_gpu_cover(launch, count * lines.lanes);
    return lines;
}
