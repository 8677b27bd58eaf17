// The `gpu` back end: which operators it takes, and the planner of each.
#include "backends/opencl/constants.h"
#include "backends/opencl/planners/planners.h"

#include "ops/append.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/detection.h"
#include "ops/determinant.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/resize.h"
#include "ops/rope.h"
#include "ops/sample.h"
#include "ops/signal.h"
#include "passes/rules.h"

typedef struct planner_entry {
    const ulna_op *op;
    ulna_gpu_planner *plan;
    ulna_gpu_condition *condition; // May be NULL.
    // The inputs that kernels need not compute with as they are stored, or ALL_MOVED.
    uint32_t any_type;
} planner_entry;

#define ALL_MOVED UINT32_MAX
#define WEIGHTS_AND_BIAS (ULNA_INPUT(1) | ULNA_INPUT(2))

static const planner_entry planners[] = {
    {&ulna_op_unary, ulna_gpu_plan_elementwise, ulna_gpu_supports_link, 0},
    {&ulna_op_binary, ulna_gpu_plan_elementwise, ulna_gpu_supports_link, 0},
    {&ulna_op_select, ulna_gpu_plan_elementwise, ulna_gpu_supports_link, 0},
    {&ulna_op_convert, ulna_gpu_plan_elementwise, ulna_gpu_supports_link, 0},
    {&ulna_op_lookup, ulna_gpu_plan_elementwise, ulna_gpu_supports_link, 0},
    {&ulna_op_conv, ulna_gpu_plan_product, NULL, WEIGHTS_AND_BIAS},
    {&ulna_op_conv_transpose, ulna_gpu_plan_product, NULL, WEIGHTS_AND_BIAS},
    {&ulna_op_matmul, ulna_gpu_plan_product, NULL, WEIGHTS_AND_BIAS},
    {&ulna_op_attention, ulna_gpu_plan_attention, NULL, 0},
    {&ulna_op_append, ulna_gpu_plan_append, ulna_gpu_supports_append, ALL_MOVED},
    {&ulna_op_rope, ulna_gpu_plan_rope, NULL, 0},
    {&ulna_op_pool, ulna_gpu_plan_pool, NULL, 0},
    {&ulna_op_reduce, ulna_gpu_plan_reduce, NULL, 0},
    {&ulna_op_cumulate, ulna_gpu_plan_cumulate, NULL, 0},
    {&ulna_op_arg_reduce, ulna_gpu_plan_arg_reduce, NULL, 0},
    {&ulna_op_top_k, ulna_gpu_plan_top_k, NULL, 0},
    {&ulna_op_softmax, ulna_gpu_plan_softmax, ulna_gpu_supports_normalization, 0},
    {&ulna_op_normalize, ulna_gpu_plan_normalize, ulna_gpu_supports_normalization, 0},
    {&ulna_op_local_response, ulna_gpu_plan_local_response, ulna_gpu_supports_normalization, 0},
    {&ulna_op_resize, ulna_gpu_plan_resize, NULL, 0},
    {&ulna_op_gather, ulna_gpu_plan_gather, ulna_gpu_supports_indexing, ALL_MOVED},
    {&ulna_op_gather_nd, ulna_gpu_plan_gather, ulna_gpu_supports_indexing, ALL_MOVED},
    {&ulna_op_gather_elements, ulna_gpu_plan_gather, ulna_gpu_supports_indexing, ALL_MOVED},
    {&ulna_op_scatter_nd, ulna_gpu_plan_scatter, ulna_gpu_supports_indexing, ALL_MOVED},
    {&ulna_op_scatter_elements, ulna_gpu_plan_scatter, ulna_gpu_supports_indexing, ALL_MOVED},
    {&ulna_op_update_slice, ulna_gpu_plan_scatter, ulna_gpu_supports_indexing, ALL_MOVED},
    {&ulna_op_reverse_sequence, ulna_gpu_plan_reverse_sequence, ulna_gpu_supports_indexing,
     ALL_MOVED},
    {&ulna_op_range, ulna_gpu_plan_range, NULL, ALL_MOVED},
    {&ulna_op_recurrent, ulna_gpu_plan_recurrent, ulna_gpu_supports_recurrent, 0},
    {&ulna_op_non_max_suppression, ulna_gpu_plan_suppression, NULL, 0},
    {&ulna_op_detection, ulna_gpu_plan_detection, NULL, 0},
    {&ulna_op_fourier, ulna_gpu_plan_fourier, NULL, 0},
    {&ulna_op_sample, ulna_gpu_plan_sample, NULL, 0},
    {&ulna_op_region_align, ulna_gpu_plan_region_align, NULL, 0},
    {&ulna_op_random, ulna_gpu_plan_random, NULL, 0},
    {&ulna_op_determinant, ulna_gpu_plan_determinant, NULL, 0},
};

static const planner_entry *find_planner(const ulna_op *op) {
    static const planner_entry copies = {NULL, ulna_gpu_plan_copies, NULL, ALL_MOVED};
    for (size_t i = 0; i < ULNA_COUNT_OF(planners); i++) {
        if (planners[i].op == op) {
            return &planners[i];
        }
    }
    return op->copies ? &copies : NULL;
}

static bool has_bit(uint32_t mask, int input) {
    return input < 32 && mask & ULNA_INPUT(input);
}

static ulna_status supports_types(const planner_entry *entry, const ulna_node *node,
                                  ulna_error *reason) {
    if (entry->any_type == ALL_MOVED) {
        const ulna_type *type = &node->outputs[0]->type;
        return ulna_dtype_bits(type->dtype) >= 8
                   ? ULNA_OK
                   : ulna_fail(reason, ULNA_UNSUPPORTED, "it does not move %s",
                               ulna_type_text(type).text);
    }
    for (int i = 0; i < node->input_count; i++) {
        if (!has_bit(entry->any_type | node->op->shape_inputs, i)) {
            ULNA_TRY(ulna_gpu_supports_type(node->inputs[i], reason));
        }
    }
    for (int i = 0; i < node->output_count; i++) {
        ULNA_TRY(ulna_gpu_supports_type(node->outputs[i], reason));
    }
    return ULNA_OK;
}

static ulna_status supports(void *backend, const ulna_node *node, ulna_error *reason) {
    (void)backend;
    const planner_entry *entry = find_planner(node->op);
    if (!entry) {
        return ulna_fail(reason, ULNA_UNSUPPORTED, "it has no kernel for %s", node->op->name);
    }
    ULNA_TRY(supports_types(entry, node, reason));
    return entry->condition ? entry->condition(node, reason) : ULNA_OK;
}

static const char *refusal(void *backend, const ulna_node *node) {
    return ulna_gpu_limits_of(backend, node).refusal;
}

static ulna_status plan(void *backend, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    ulna_gpu_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    *step = ulna_gpu_step_of(context->queue, node, ulna_gpu_limits_of(backend, node),
                             context->arena, error);
    step->context = context;
    if (!ulna_gpu_try_matvec(step) && !ulna_gpu_try_rope_append(step) &&
        !ulna_gpu_try_attention(step) && !ulna_gpu_try_pointwise_depthwise(step) &&
        !ulna_gpu_try_excitation(step)) {
        find_planner(node->op)->plan(step);
    }
    if (step->status != ULNA_OK) {
        ulna_gpu_step_release(step);
        return step->status;
    }
    out_step->kernel = step->label;
    out_step->run = step->calls ? ulna_gpu_step_run : NULL;
    out_step->prepare = ulna_gpu_step_prepare;
    out_step->release = ulna_gpu_step_release;
    out_step->state = step;
    out_step->last = step->last;
    return ULNA_OK;
}

static const ulna_rule *const *rules(const ulna_options *options) {
    static const ulna_rule *const USUAL[] = {&ulna_rule_merge_products, NULL};
    static const ulna_rule *const IN_HALF_PRECISION[] = {&ulna_rule_merge_products,
                                                         &ulna_rule_half_precision, NULL};
    return ulna_options_flag(options, "fp16") ? IN_HALF_PRECISION : USUAL;
}

const ulna_backend ulna_backend_gpu = {
    .name = "gpu",
    .alias = "GpuAcc",
    .options = ulna_gpu_options,
    .rules = rules,
    .open = ulna_gpu_open,
    .close = ulna_gpu_close,
    .supports = supports,
    .compile = ulna_gpu_compile,
    .refusal = refusal,
    .plan = plan,
    .open_queue = ulna_gpu_queue_open,
    .close_queue = ulna_gpu_queue_close,
    .device = &ulna_gpu_device_interface,
};
