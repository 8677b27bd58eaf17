// Runs what follows the pooling in a squeeze-and-excitation block as one kernel: two convolutions
// of one pixel, and the layer that applies their result to the picture.
#include "backends/opencl/planners/inner_conv.h"

#include "ops/conv.h"
#include "ops/elementwise.h"

enum {
    GROUP_SIZE = 256,
    MAX_CHANNELS = 8 * GROUP_SIZE,
    LOCAL_BYTES = 2 * MAX_CHANNELS * 4,
    // Past these, the weights that each group reads, or the few groups, cost more than the
    // launches.
    MAX_WEIGHT_BYTES = 512 << 10,
    MAX_ELEMENTS_PER_UNIT = 1 << 15,
    READS_AT_ONCE = 4,
    READS_AHEAD = 12,
    GROUPS_PER_UNIT = 1,
    MIN_PACKETS_PER_ITEM = 2,
};

static bool is_small(const ulna_gpu_weights *form) {
    return form->inputs <= MAX_CHANNELS && form->padded_columns <= MAX_CHANNELS &&
           form->inputs * form->padded_columns * ulna_dtype_bits(form->dtype) / 8 <=
               MAX_WEIGHT_BYTES;
}

// Whether the gates have one pixel for each of the pictures, and are only spread over its pixels.
static bool gates_pictures(const ulna_tensor *gates, const ulna_tensor *pictures) {
    const int64_t batch = gates->shape.dims[0];
    const int64_t channels = ulna_tensor_dim(gates, -1);
    return ulna_shape_count(&gates->shape) == batch * channels &&
           pictures->shape.rank == gates->shape.rank && pictures->shape.dims[0] == batch &&
           ulna_tensor_dim(pictures, -1) == channels;
}

bool ulna_gpu_try_excitation(ulna_gpu_step *step) {
    ulna_gpu_inner narrow;
    ulna_gpu_inner wide;
    if (!step->gpu->device.has_fast_local_memory || step->limits.group_size < GROUP_SIZE ||
        step->limits.local_bytes < LOCAL_BYTES ||
        !ulna_gpu_match_inner(step, step->node, &narrow) ||
        !ulna_gpu_match_inner(step, ulna_gpu_follower(step, narrow.last, &ulna_op_conv), &wide)) {
        return false;
    }
    const ulna_tensor *gates = wide.last->outputs[0];
    ulna_node *product = ulna_fusion_next(step->context, wide.last, &ulna_op_binary);
    const int64_t units = step->gpu->device.info.compute_units;
    if (!product || !is_small(&narrow.form) || !is_small(&wide.form) ||
        !gates_pictures(gates, product->outputs[0]) ||
        ulna_shape_count(&product->outputs[0]->shape) > units * MAX_ELEMENTS_PER_UNIT) {
        return false;
    }
    const int64_t batch = gates->shape.dims[0];
    const int64_t elements = ulna_shape_count(&product->outputs[0]->shape) / batch;
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "excitation", step->node->inputs[0]);
    ulna_gpu_excitation parameters = {.elements = (unsigned)elements,
                                      .channels = ulna_gpu_divisor_of(wide.form.columns)};
    parameters.narrow = ulna_gpu_bind_inner(&launch, &narrow, 2, "NARROW");
    parameters.wide = ulna_gpu_bind_inner(&launch, &wide, 4, "WIDE");
    ulna_gpu_define(&launch, "READS", ulna_gpu_read_ahead(&launch) ? READS_AHEAD : READS_AT_ONCE);

    step->last = product;
    ulna_gpu_epilogue epilogue = ulna_gpu_epilogue_start(step, ULNA_FLOAT32, product->outputs[0]);
    ulna_gpu_name_value(&epilogue, gates);
    ulna_gpu_link_node(&epilogue, product);
    const int width = ulna_gpu_epilogue_end(&epilogue, &launch, wide.form.columns,
                                            ulna_gpu_widest(gates->type.dtype));
    parameters.parts = ulna_gpu_divisor_of(
        ulna_min(units * GROUPS_PER_UNIT / batch,
                 ulna_divide_up(elements, GROUP_SIZE * MIN_PACKETS_PER_ITEM * width)));
    launch.group_size = GROUP_SIZE;
    launch.groups = batch * parameters.parts.value;
    ulna_gpu_submit(&launch, &parameters, sizeof parameters);
    return true;
}
