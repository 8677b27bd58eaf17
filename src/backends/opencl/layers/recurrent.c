// Recurrent layers: the first states are copied to the outputs, and one kernel runs every step.
#include "backends/opencl/layers/layers.h"

#include <string.h>

#include "ops/recurrent.h"

// The input that each part of the kernel's table comes from.
static const int part_inputs[ULNA_GPU_RECURRENT_PARTS] = {
    [ULNA_GPU_INPUT_BIAS] = ULNA_RECURRENT_INPUT_BIAS,
    [ULNA_GPU_HIDDEN_BIAS] = ULNA_RECURRENT_HIDDEN_BIAS,
    [ULNA_GPU_PEEPHOLES] = ULNA_RECURRENT_PEEPHOLES,
    [ULNA_GPU_NORM_SCALES] = ULNA_RECURRENT_NORM_SCALES,
    [ULNA_GPU_PROJECTION_BIAS] = ULNA_RECURRENT_PROJECTION_BIAS,
    [ULNA_GPU_INPUT_SCALES] = ULNA_RECURRENT_INPUT_WEIGHTS,
    [ULNA_GPU_HIDDEN_SCALES] = ULNA_RECURRENT_HIDDEN_WEIGHTS,
    [ULNA_GPU_PROJECTION_SCALES] = ULNA_RECURRENT_PROJECTION,
};

ulna_status ulna_gpu_supports_recurrent(const ulna_node *node, ulna_error *reason) {
    for (int part = 0; part < ULNA_GPU_INPUT_SCALES; part++) {
        const ulna_tensor *vector = node->inputs[part_inputs[part]];
        if (vector && !vector->is_constant) {
            return ulna_fail(reason, ULNA_UNSUPPORTED,
                             "a cell's biases, peepholes and scales must be constants");
        }
    }
    return ULNA_OK;
}

static const ulna_tensor *make_table(ulna_gpu_step *step, int64_t rows, ulna_gpu_recurrent *p) {
    ulna_tensor *table =
        ulna_gpu_table(step, ULNA_FLOAT32, &ULNA_SHAPE(ULNA_GPU_RECURRENT_PARTS, 2, rows));
    for (int part = 0; table && part < ULNA_GPU_RECURRENT_PARTS; part++) {
        const ulna_tensor *input = step->node->inputs[part_inputs[part]];
        p->parts[part] = (unsigned)(part * 2 * rows);
        float *values = (float *)table->data + p->parts[part];
        for (int64_t i = 0; input && i < input->shape.dims[0]; i++) {
            if (part < ULNA_GPU_INPUT_SCALES) {
                values[i] = (float)ulna_get_real(input, i);
            } else {
                values[2 * i] = ulna_type_scale(&input->type, i);
                values[2 * i + 1] = (float)ulna_type_zero_point(&input->type, i);
            }
        }
    }
    return table;
}

static ulna_gpu_scaling scaling_of(ulna_dtype dtype, float scale, int32_t zero_point) {
    const bool is_float = ulna_dtype_is_float(dtype);
    return (ulna_gpu_scaling){scale, zero_point,
                              is_float ? 0 : (float)(ulna_dtype_min(dtype) - zero_point),
                              is_float ? 0 : (float)(ulna_dtype_max(dtype) - zero_point)};
}

static ulna_gpu_scaling tensor_scaling(const ulna_tensor *tensor) {
    const ulna_type *type = &tensor->type;
    return scaling_of(type->dtype, ulna_type_scale(type, 0), ulna_type_zero_point(type, 0));
}

static float clip_or_none(float clip) {
    return clip > 0 ? clip : INFINITY;
}

static ulna_gpu_recurrent parameters_of(const ulna_node *node, const ulna_recurrent_sizes *sizes) {
    const ulna_recurrent_attrs *attrs = node->attrs;
    return (ulna_gpu_recurrent){
        .steps = (unsigned)sizes->steps,
        .depth = (unsigned)sizes->depth,
        .units = (unsigned)sizes->units,
        .width = (unsigned)sizes->width,
        .step_stride = (unsigned)sizes->step_stride,
        .batch_stride = (unsigned)sizes->batch_stride,
        .work_size = (unsigned)((sizes->gates + 1) * sizes->units),
        .layer = node->origins ? node->origins->id : -1,
        .input = tensor_scaling(node->inputs[ULNA_RECURRENT_X]),
        .hidden = tensor_scaling(node->outputs[1]),
        .cell = tensor_scaling(node->outputs[2]),
        .unprojected =
            scaling_of(ULNA_INT8, attrs->unprojected_scale, attrs->unprojected_zero_point),
        .alphas = {attrs->alphas[0], attrs->alphas[1], attrs->alphas[2]},
        .betas = {attrs->betas[0], attrs->betas[1], attrs->betas[2]},
        .gate_clip = clip_or_none(attrs->gate_clip),
        .cell_clip = clip_or_none(attrs->cell_clip),
        .projection_clip = clip_or_none(attrs->projection_clip),
    };
}

static void define_cell(ulna_gpu_launch *launch, const ulna_node *node) {
    static const char *const cells[] = {
        [ULNA_CELL_RNN] = "rnn", [ULNA_CELL_GRU] = "gru", [ULNA_CELL_LSTM] = "lstm"};
    const ulna_recurrent_attrs *attrs = node->attrs;
    ulna_tensor *const *inputs = node->inputs;
    ulna_gpu_define_text(launch, "CELL", cells[attrs->cell]);
    for (int i = 0; i < 3; i++) {
        ulna_gpu_append(&launch->defines, "#define ACTIVATION_%d real_%s\n", i,
                        ulna_unary_names[attrs->activations[i]]);
    }
    ulna_gpu_define(launch, "REVERSE", attrs->reverse);
    ulna_gpu_define(launch, "LINEAR_BEFORE_RESET", attrs->linear_before_reset);
    ulna_gpu_define(launch, "INPUT_FROM_FORGET",
                    attrs->coupling == ULNA_COUPLING_INPUT_FROM_FORGET);
    ulna_gpu_define(launch, "FORGET_FROM_INPUT",
                    attrs->coupling == ULNA_COUPLING_FORGET_FROM_INPUT);
    ulna_gpu_define(launch, "HAS_PEEPHOLES", inputs[ULNA_RECURRENT_PEEPHOLES] != NULL);
    ulna_gpu_define(launch, "NORMALIZED", inputs[ULNA_RECURRENT_NORM_SCALES] != NULL);
    ulna_gpu_define(launch, "PROJECTED", inputs[ULNA_RECURRENT_PROJECTION] != NULL);
    ulna_gpu_define(launch, "HAS_LENGTHS", inputs[ULNA_RECURRENT_LENGTHS] != NULL);
    ulna_gpu_define_type(launch, "INNER",
                         inputs[ULNA_RECURRENT_X]->type.quantization ? ULNA_INT8 : ULNA_FLOAT32);
}

static void bind_typed(ulna_gpu_launch *launch, int slot, const char *name,
                       const ulna_tensor *tensor) {
    launch->buffers[slot] = tensor;
    ulna_gpu_define_type(launch, name, tensor ? tensor->type.dtype : ULNA_INT8);
}

void ulna_gpu_plan_recurrent(ulna_gpu_step *step) {
    const ulna_node *node = step->node;
    ulna_tensor *const *inputs = node->inputs;
    ulna_gpu_submit_copy(step, inputs[ULNA_RECURRENT_HIDDEN], node->outputs[1]);
    ulna_gpu_submit_copy(step, inputs[ULNA_RECURRENT_CELL], node->outputs[2]);

    const ulna_recurrent_sizes sizes = ulna_recurrent_sizes_of(node);
    ulna_gpu_recurrent parameters = parameters_of(node, &sizes);
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "recurrent", inputs[ULNA_RECURRENT_X]);
    // A processor runs a group's work-items in turn anyway, and PoCL takes minutes to build the
    // barriers of a normalized cell for more than one.
    if (inputs[ULNA_RECURRENT_NORM_SCALES] && strcmp(step->gpu->device.info.kind, "cpu") == 0) {
        launch.group_size = 1;
    }
    define_cell(&launch, node);
    launch.buffers[0] = node->outputs[0];
    bind_typed(&launch, 2, "INPUT_WEIGHTS", inputs[ULNA_RECURRENT_INPUT_WEIGHTS]);
    bind_typed(&launch, 3, "HIDDEN_WEIGHTS", inputs[ULNA_RECURRENT_HIDDEN_WEIGHTS]);
    bind_typed(&launch, 4, "PROJECTION", inputs[ULNA_RECURRENT_PROJECTION]);
    launch.buffers[6] =
        make_table(step, ulna_max(sizes.gates * sizes.units, sizes.width), &parameters);
    bind_typed(&launch, 7, "HIDDEN", node->outputs[1]);
    bind_typed(&launch, 8, "STATE", node->outputs[2]);
    launch.buffers[9] = ulna_gpu_scratch(step, ULNA_FLOAT32,
                                         &ULNA_SHAPE(sizes.batch, sizes.gates + 1, sizes.units));
    bind_typed(&launch, 10, "LENGTHS", inputs[ULNA_RECURRENT_LENGTHS]);
    launch.may_fault = inputs[ULNA_RECURRENT_LENGTHS];
    launch.groups = sizes.batch;
    ulna_gpu_submit(&launch, &parameters, sizeof parameters);
}
