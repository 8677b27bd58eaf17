#include "backends/opencl/planners/inner_conv.h"

#include "ops/conv.h"
#include "ops/elementwise.h"

ulna_node *ulna_gpu_follower(const ulna_gpu_step *step, const ulna_node *node, const ulna_op *op) {
    ulna_node *next = ulna_fusion_next(step->context, node, op);
    return next && next->inputs[0] == node->outputs[0] ? next : NULL;
}

bool ulna_gpu_match_inner(const ulna_gpu_step *step, const ulna_node *node,
                          ulna_gpu_inner *out_inner) {
    if (!node || node->op != &ulna_op_conv || !((const ulna_gpu_packed *)node->packed)->weights) {
        return false;
    }
    const ulna_node *activation = ulna_gpu_follower(step, node, &ulna_op_unary);
    const ulna_gpu_weights form = ulna_gpu_weights_of(step->gpu, node);
    const ulna_window window = ulna_conv_window(node);
    *out_inner = (ulna_gpu_inner){node, activation ? activation : node, form};
    return form.sum == ULNA_FLOAT32 && form.matrices == 1 && !form.is_depthwise &&
           form.inputs > 0 && out_inner->last->outputs[0]->type.dtype == form.dtype &&
           ulna_gpu_is_pointwise(&window);
}

ulna_gpu_inner_conv ulna_gpu_bind_inner(ulna_gpu_launch *launch, const ulna_gpu_inner *inner,
                                        int buffer, const char *name) {
    static const ulna_unary_attrs NONE = {ULNA_UNARY_CLAMP, -INFINITY, INFINITY};
    const ulna_node *conv = inner->conv;
    const ulna_unary_attrs *activation = inner->last == conv ? &NONE : inner->last->attrs;
    const ulna_clamp *clamp = &((const ulna_conv_attrs *)conv->attrs)->clamp;
    launch->buffers[buffer] = ((const ulna_gpu_packed *)conv->packed)->weights;
    launch->buffers[buffer + 1] = conv->inputs[2];
    ulna_gpu_append(&launch->defines,
                    "#define %s(layer, sum, channel) INNER_RESULT(real_%s, %d, BUFFER(%d), layer, "
                    "sum, channel)\n",
                    name, ulna_op_unary.fields[0].names[activation->kind], conv->inputs[2] != NULL,
                    buffer + 1);
    return (ulna_gpu_inner_conv){
        .depth = (unsigned)inner->form.inputs,
        .columns = (unsigned)inner->form.columns,
        .padded_columns = (unsigned)inner->form.padded_columns,
        .is_interleaved = inner->form.is_for_tensor_cores,
        .low = clamp->enabled ? clamp->min : -INFINITY,
        .high = clamp->enabled ? clamp->max : INFINITY,
        .alpha = activation->alpha,
        .beta = activation->beta,
    };
}
