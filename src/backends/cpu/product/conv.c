// The convolution operator: describes the node as a product, and chooses its algorithm.
#include "backends/cpu/product/conv.h"

#include "backends/cpu/operators.h"
#include "backends/cpu/product/hand_over.h"

ulna_operands ulna_conv_operands(const ulna_node *node) {
    const ulna_conv_attrs *attrs = node->attrs;
    const ulna_conv_weights weights = ulna_conv_weights_of(node);
    const int spatial = node->inputs[1]->shape.rank - 2;
    const int64_t line_stride = weights.tap_stride * weights.taps[ULNA_WIDTH];
    const ulna_tensor *output = node->outputs[0];
    bool is_strided = false;
    for (int i = 0; i < spatial; i++) {
        is_strided |= attrs->window.strides[i] > 1;
    }
    return (ulna_operands){
        .input = node->inputs[0],
        .weights = node->inputs[1],
        .bias = node->inputs[2],
        .output = output,
        .hybrid = attrs->hybrid,
        .clamp = attrs->clamp,
        .sets = 1,
        .groups = weights.groups,
        .group_inputs = weights.group_inputs,
        .group_outputs = weights.group_outputs,
        .taps = {weights.taps[0], weights.taps[1], weights.taps[2]},
        .taps_touch = attrs->window.dilations[spatial - 1] == 1,
        .is_strided = is_strided,
        .width_stride = node->op == &ulna_op_conv ? attrs->window.strides[spatial - 1] : 0,
        .output_width = output->shape.rank > 2 ? ulna_max(ulna_tensor_dim(output, -2), 0) : 0,
        .output_stride = weights.output_stride,
        .tap_strides = {line_stride * weights.taps[ULNA_HEIGHT], line_stride, weights.tap_stride},
        .input_stride = weights.input_stride,
    };
}

ulna_status ulna_conv_supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    (void)cpu;
    const ulna_operands operands = {.input = node->inputs[0],
                                    .weights = node->inputs[1],
                                    .bias = node->inputs[2],
                                    .output = node->outputs[0],
                                    .hybrid = ((const ulna_conv_attrs *)node->attrs)->hybrid};
    return ulna_filter_supports(&operands, reason);
}

static ulna_status compile(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error) {
    if (!node->inputs[1]->is_constant) {
        return ULNA_OK;
    }
    const ulna_operands operands = ulna_conv_operands(node);
    return ulna_filter_compile_node(cpu, node, &operands, context, out_consumed, error);
}

bool ulna_window_is_pointwise(const ulna_window *window) {
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        const ulna_window_axis *axis = &window->axes[i];
        if (axis->taps > 1 || axis->pad_before || axis->input != axis->output ||
            (axis->stride > 1 && axis->output > 1)) {
            return false;
        }
    }
    return true;
}

ulna_status ulna_conv_product(const ulna_cpu *cpu, ulna_node *node,
                              const ulna_plan_context *context, ulna_product *out_product,
                              ulna_error *error) {
    const ulna_operands operands = ulna_conv_operands(node);
    const ulna_window window = ulna_conv_window(node);
    *out_product = ulna_product_of(cpu, &operands, node->packed, &window);
    return ulna_product_fuse(out_product, node, !out_product->filter.depthwise, context, error);
}

int64_t ulna_conv_range_pixels(const ulna_product *product) {
    const bool per_entry =
        product->filter.is_dynamic && product->operands.hybrid == ULNA_HYBRID_ROWS;
    return ulna_max(ulna_direct_input_pixels(product) / (per_entry ? product->window.batch : 1), 1);
}

ulna_status ulna_conv_direct(const ulna_product *product, ulna_arena *arena,
                             ulna_direct **out_direct, ulna_error *error) {
    ulna_direct *direct;
    ULNA_TRY_NEW(direct, arena, 1, error);
    direct->product = *product;
    direct->range_pixels = ulna_conv_range_pixels(product);
    if (ulna_window_is_pointwise(&product->window)) {
        direct->product.window =
            ulna_window_of_rows(product->rows / direct->range_pixels, direct->range_pixels);
    }
    *out_direct = direct;
    return ulna_direct_plan(direct, arena, error);
}

static ulna_status run_direct(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const ulna_direct *direct = state;
    const ulna_direct_run run =
        ulna_direct_prepare(direct, direct->product.operands.input->data, context);
    ulna_direct_execute(&run, context->pool);
    return ULNA_OK;
}

static ulna_status plan(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    ulna_product product;
    ULNA_TRY(ulna_conv_product(cpu, node, context, &product, error));
    if (product.filter.depthwise) {
        return ulna_depthwise_plan(NULL, &product, context, out_step, error);
    }
    if (ulna_winograd_pays(&product, context->threads)) {
        return ulna_winograd_plan(&product, context, out_step, error);
    }
    if (ulna_winograd_1d_pays(&product, context->threads)) {
        return ulna_winograd_1d_plan(&product, context, out_step, error);
    }
    ulna_node *follower = ulna_depthwise_follower(&product, context);
    if (follower) {
        ulna_product depthwise;
        ULNA_TRY(ulna_conv_product(cpu, follower, context, &depthwise, error));
        return ulna_depthwise_plan(&product, &depthwise, context, out_step, error);
    }

    ULNA_TRY(ulna_hand_product_on(&product, context, error));
    ulna_direct *direct;
    ULNA_TRY(ulna_conv_direct(&product, context->arena, &direct, error));
    ulna_direct_share(direct, context->threads);
    const int64_t scratch_bytes = ulna_direct_lay_out_step(direct, context->threads);
    ulna_product_place(&product, true, context);
    *out_step = (ulna_step_spec){.run = run_direct, .state = direct, .last = product.epilogue.last};
    return ulna_product_finish_step(&product, "gemm", scratch_bytes, context, out_step, error);
}

const ulna_cpu_operator ulna_cpu_conv = {ulna_conv_supports, compile, plan};
