// Recognizes the nodes that quantize by tensors.
#include "backends/cpu/elementwise/quantizing.h"

static bool is_float_binary(const ulna_node *node, ulna_binary_kind kind) {
    const ulna_binary_attrs *attrs = node->attrs;
    return node->op == &ulna_op_binary && attrs->kind == kind && !attrs->clamp.enabled &&
           node->inputs[0]->type.dtype == ULNA_FLOAT32 &&
           node->inputs[1]->type.dtype == ULNA_FLOAT32 &&
           node->outputs[0]->type.dtype == ULNA_FLOAT32;
}

static bool makes_unscaled_bytes(const ulna_node *node) {
    const ulna_type *type = &node->outputs[0]->type;
    return node->op == &ulna_op_convert &&
           (type->dtype == ULNA_INT8 || type->dtype == ULNA_UINT8) &&
           ulna_type_scale(type, 0) == 1 && ulna_type_zero_point(type, 0) == 0;
}

const ulna_node *ulna_match_quantizing(const ulna_cpu *cpu, const ulna_node *node,
                                       const ulna_node *last, ulna_lowering *out_lowering,
                                       ulna_tensor *out_operands[ULNA_MAP_OPERANDS]) {
    if (node == last || node->next == last || node->next->next == last) {
        return NULL;
    }
    const ulna_node *round = node->next;
    const ulna_node *add = round->next;
    const ulna_node *convert = add->next;
    if (!is_float_binary(node, ULNA_BINARY_DIV) || round->op != &ulna_op_unary ||
        ((const ulna_unary_attrs *)round->attrs)->kind != ULNA_UNARY_ROUND ||
        !is_float_binary(add, ULNA_BINARY_ADD) || add->inputs[1] == round->outputs[0] ||
        !makes_unscaled_bytes(convert)) {
        return NULL;
    }
    const ulna_type *type = &convert->outputs[0]->type;
    const float min = (float)ulna_dtype_min(type->dtype);
    const ulna_mapper mapper = {cpu->kernels.cast->quantize_by,
                                {.kind = type->quantization ? ULNA_UNARY_ROUND : 0,
                                 .alpha = type->quantization ? min : 0,
                                 .min = min,
                                 .max = (float)ulna_dtype_max(type->dtype)}};
    *out_lowering = (ulna_lowering){.operand_count = 3, .cycles = 0.5};
    ulna_pipeline_add(&out_lowering->work, mapper, 1);
    out_operands[0] = node->inputs[0];
    out_operands[1] = node->inputs[1];
    out_operands[2] = add->inputs[1];
    return convert;
}
