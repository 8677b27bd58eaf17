// Runs a small float pointwise convolution and the depthwise one after it as one kernel. That is no
// less work for the device, but at such sizes the host's launches decide the time.
#include "backends/opencl/planners/inner_conv.h"

#include "ops/conv.h"

enum {
    CHANNELS = 8, // Of a group's share; the depth is read in such packets too.
    GROUP_SIZE = 128,
    MAX_DEPTH = 256,
    LOCAL_BYTES = (MAX_DEPTH + GROUP_SIZE) * CHANNELS * 4,
    MAX_MULTIPLICATIONS_PER_UNIT = 200000,
};

// A patch's side for each stride. With up to 5 taps, its region has fewer pixels than a group has
// work-items.
static const int64_t patch_sides[] = {[1] = 7, [2] = 4};

static bool is_small_expansion(const ulna_gpu *gpu, const ulna_gpu_inner *first) {
    const ulna_gpu_weights *form = &first->form;
    const int64_t most = (int64_t)MAX_MULTIPLICATIONS_PER_UNIT * gpu->device.info.compute_units;
    return form->columns % CHANNELS == 0 && form->inputs % CHANNELS == 0 &&
           form->inputs <= MAX_DEPTH &&
           ulna_shape_count(&first->conv->outputs[0]->shape) <= most / form->inputs;
}

static bool is_usual_depthwise(const ulna_gpu *gpu, const ulna_node *node) {
    const ulna_gpu_weights form = ulna_gpu_weights_of(gpu, node);
    if (node->inputs[0]->shape.rank != 4 || !form.is_depthwise || form.sum != ULNA_FLOAT32 ||
        !((const ulna_gpu_packed *)node->packed)->weights ||
        form.columns != ulna_tensor_dim(node->inputs[0], -1)) {
        return false;
    }
    const ulna_window window = ulna_conv_window(node);
    const ulna_window_axis *x = &window.axes[ULNA_WIDTH];
    const ulna_window_axis *y = &window.axes[ULNA_HEIGHT];
    return x->taps == y->taps && x->taps <= 5 && x->stride == y->stride && x->stride <= 2 &&
           x->dilation == 1 && y->dilation == 1;
}

static ulna_gpu_pointwise_depthwise describe(ulna_gpu_step *step, const ulna_window *window,
                                             ulna_gpu_inner_conv first) {
    const ulna_window_axis *x = &window->axes[ULNA_WIDTH];
    const int64_t side = patch_sides[x->stride];
    return (ulna_gpu_pointwise_depthwise){
        .first = first,
        .blocks = ulna_gpu_divisor_of(first.columns / CHANNELS),
        .patch = ulna_gpu_divisor_of(side),
        .region = ulna_gpu_divisor_of((side - 1) * x->stride + x->taps),
        .row_tiles = ulna_gpu_divisor_of(ulna_divide_up(window->axes[ULNA_HEIGHT].output, side)),
        .column_tiles = ulna_gpu_divisor_of(ulna_divide_up(x->output, side)),
        .window = ulna_gpu_window_of(step, window),
    };
}

bool ulna_gpu_try_pointwise_depthwise(ulna_gpu_step *step) {
    ulna_gpu_inner first;
    if (step->group_size < GROUP_SIZE || step->limits.local_bytes < LOCAL_BYTES ||
        !ulna_gpu_match_inner(step, step->node, &first) || !is_small_expansion(step->gpu, &first)) {
        return false;
    }
    ulna_node *depthwise = ulna_gpu_follower(step, first.last, &ulna_op_conv);
    if (!depthwise || !is_usual_depthwise(step->gpu, depthwise)) {
        return false;
    }
    const ulna_window window = ulna_conv_window(depthwise);
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "pointwise_depthwise", step->node->inputs[0]);
    const ulna_gpu_pointwise_depthwise parameters =
        describe(step, &window, ulna_gpu_bind_inner(&launch, &first, 2, "FIRST"));
    launch.buffers[4] = ((const ulna_gpu_packed *)depthwise->packed)->weights;
    ulna_gpu_define(&launch, "MAX_DEPTH", MAX_DEPTH);
    ulna_gpu_define(&launch, "TAPS", window.axes[ULNA_WIDTH].taps);
    step->last = depthwise;
    ulna_gpu_epilogue epilogue = ulna_gpu_product_epilogue(step, ULNA_FLOAT32, NULL);
    ulna_gpu_epilogue_end(&epilogue, &launch, CHANNELS, 4);
    launch.group_size = GROUP_SIZE;
    launch.groups = window.batch * parameters.row_tiles.value * parameters.column_tiles.value *
                    parameters.blocks.value;
    ulna_gpu_submit(&launch, &parameters, sizeof parameters);
    return true;
}
