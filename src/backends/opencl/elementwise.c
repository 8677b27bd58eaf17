// The elementwise operators of ops/elementwise.h as links of an epilogue.
#include "backends/opencl/epilogue.h"

#include "ops/element.h"
#include "ops/elementwise.h"

ulna_status ulna_gpu_supports_type(const ulna_tensor *tensor, ulna_error *reason) {
    const ulna_type *type = tensor ? &tensor->type : ULNA_TYPE(ULNA_FLOAT32);
    // Kernels take zero points off in 32 bits.
    const bool is_too_wide = type->quantization && ulna_dtype_bits(type->dtype) > 16;
    if (!ulna_gpu_type_name(type->dtype) || type->dtype == ULNA_FLOAT64 || is_too_wide) {
        return ulna_fail(reason, ULNA_UNSUPPORTED, "it does not compute with %s",
                         ulna_type_text(type).text);
    }
    return ULNA_OK;
}

ulna_status ulna_gpu_supports_link(const ulna_node *node, ulna_error *reason) {
    const ulna_op *op = node->op;
    if (op != &ulna_op_unary && op != &ulna_op_binary && op != &ulna_op_select &&
        op != &ulna_op_convert && op != &ulna_op_lookup) {
        return ulna_fail(reason, ULNA_UNSUPPORTED, "it has no kernel for %s", op->name);
    }
    for (int i = 0; i <= node->input_count; i++) {
        const ulna_tensor *tensor = i < node->input_count ? node->inputs[i] : node->outputs[0];
        ULNA_TRY(ulna_gpu_supports_type(tensor, reason));
        if (tensor->type.quantization && tensor->type.quantization->block_size) {
            return ulna_fail(reason, ULNA_UNSUPPORTED, "only weights may be quantized in blocks");
        }
    }
    return ULNA_OK;
}

// Kernels' functions have the names that graphs are printed with.
static const char *kind_name(const ulna_node *node, int kind) {
    return node->op->fields[0].names[kind];
}

typedef struct scaling {
    ulna_gpu_term scale;
    ulna_gpu_term zero_point;
} scaling;

static scaling scaling_of(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor) {
    const ulna_quantization *quantization = tensor->type.quantization;
    if (quantization->count == 1) {
        const ulna_gpu_term scale = ulna_gpu_real(epilogue, quantization->scales[0]);
        return (scaling){scale, ulna_gpu_integer(epilogue, quantization->zero_points[0])};
    }
    ulna_shape shape = tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axis == quantization->axis ? quantization->count : 1;
    }
    ulna_tensor *scales = ulna_gpu_table(epilogue->step, ULNA_FLOAT32, &shape);
    ulna_tensor *zero_points = ulna_gpu_table(epilogue->step, ULNA_INT32, &shape);
    if (scales && zero_points) {
        scales->data = (void *)quantization->scales;
        zero_points->data = (void *)quantization->zero_points;
    }
    const ulna_gpu_term scale = ulna_gpu_element(epilogue, scales);
    return (scaling){scale, ulna_gpu_element(epilogue, zero_points)};
}

ulna_gpu_term ulna_gpu_real_element(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor) {
    const ulna_gpu_term stored = ulna_gpu_element(epilogue, tensor);
    if (!tensor->type.quantization) {
        return stored;
    }
    const scaling by = scaling_of(epilogue, tensor);
    return ulna_gpu_link(epilogue, ULNA_FLOAT32, "(float)(%s - %s) * %s", stored.text,
                         by.zero_point.text, by.scale.text);
}

// Runs the reference kernel on every value that the input can hold, for the same bits anywhere.
static void link_table(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    ulna_gpu_step *step = epilogue->step;
    const ulna_type *type = &node->inputs[0]->type;
    const int64_t count = INT64_C(1) << ulna_dtype_bits(type->dtype);
    ulna_tensor *every = ulna_gpu_table(step, type->dtype, &ULNA_SHAPE(count));
    ulna_tensor *table = ulna_gpu_table(step, node->outputs[0]->type.dtype, &ULNA_SHAPE(count));
    if (!every || !table) {
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        ulna_set_integer(every, i, i);
    }
    every->type = *type;
    table->type = node->outputs[0]->type;
    ulna_node twin = *node;
    twin.inputs = &every;
    twin.outputs = &table;
    ulna_gpu_check(step, node->op->run(&twin, step->arena, step->error));

    const ulna_gpu_term index =
        ulna_gpu_link(epilogue, ULNA_INT32, "%s & %d",
                      ulna_gpu_element(epilogue, node->inputs[0]).text, (int)count - 1);
    ulna_gpu_link(epilogue, table->type.dtype, "%s",
                  ulna_gpu_lookup(epilogue, table, index.text).text);
}

static void link_unary(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    const ulna_unary_attrs *attrs = node->attrs;
    const ulna_type *type = &node->inputs[0]->type;
    if (type->quantization || type->dtype == ULNA_BOOL) {
        link_table(epilogue, node);
        return;
    }
    const ulna_gpu_term x = ulna_gpu_element(epilogue, node->inputs[0]);
    const ulna_gpu_term alpha = ulna_gpu_real(epilogue, attrs->alpha);
    const bool is_float = ulna_dtype_is_float(type->dtype);
    ulna_gpu_link(epilogue, is_float ? ULNA_FLOAT32 : ULNA_INT64,
                  is_float ? "real_%s(%s, %s, %s)" : "integer_%s(WIDEN(%s), %s, %s)",
                  kind_name(node, attrs->kind), x.text, alpha.text,
                  ulna_gpu_real(epilogue, attrs->beta).text);
    ulna_gpu_link_result(epilogue, type, NULL);
}

static ulna_gpu_term centred_element(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor) {
    const ulna_gpu_term stored = ulna_gpu_element(epilogue, tensor);
    return ulna_gpu_link(epilogue, ULNA_FLOAT32, "%s - %s", stored.text,
                         ulna_gpu_integer(epilogue, ulna_type_zero_point(&tensor->type, 0)).text);
}

static void link_quantized_arithmetic(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    const ulna_binary_attrs *attrs = node->attrs;
    const ulna_gpu_term a = centred_element(epilogue, node->inputs[0]);
    const ulna_gpu_term b = centred_element(epilogue, node->inputs[1]);
    const float a_scale = ulna_type_scale(&node->inputs[0]->type, 0);
    const float b_scale = ulna_type_scale(&node->inputs[1]->type, 0);
    const float scale = ulna_type_scale(&node->outputs[0]->type, 0);
    if (attrs->kind == ULNA_BINARY_MUL) {
        ulna_gpu_link(epilogue, ULNA_FLOAT32, "%s * %s * %s", a.text, b.text,
                      ulna_gpu_real(epilogue, ulna_combined_scale(a_scale, b_scale, scale)).text);
    } else {
        const float sign = attrs->kind == ULNA_BINARY_ADD ? 1 : -1;
        const ulna_gpu_term a_ratio =
            ulna_gpu_real(epilogue, ulna_combined_scale(a_scale, 1, scale));
        ulna_gpu_link(epilogue, ULNA_FLOAT32, "%s * %s + %s * %s", a.text, a_ratio.text, b.text,
                      ulna_gpu_real(epilogue, ulna_combined_scale(b_scale, sign, scale)).text);
    }
    ulna_gpu_link_requantize(epilogue, &node->outputs[0]->type, &attrs->clamp);
}

static void link_binary(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    static const char *const comparisons[] = {"==", "!=", "<", "<=", ">", ">="};
    const ulna_binary_attrs *attrs = node->attrs;
    const ulna_type *type = &node->inputs[0]->type;
    if (type->quantization && attrs->kind <= ULNA_BINARY_MUL) {
        link_quantized_arithmetic(epilogue, node);
        return;
    }
    const ulna_gpu_term a = ulna_gpu_real_element(epilogue, node->inputs[0]);
    const ulna_gpu_term b = ulna_gpu_real_element(epilogue, node->inputs[1]);
    const char *name = kind_name(node, attrs->kind);
    if (attrs->kind >= ULNA_BINARY_EQUAL) {
        ulna_gpu_link(epilogue, ULNA_BOOL, "%s %s %s", a.text,
                      comparisons[attrs->kind - ULNA_BINARY_EQUAL], b.text);
    } else if (type->quantization &&
               (attrs->kind == ULNA_BINARY_POW || attrs->kind == ULNA_BINARY_ATAN2)) {
        epilogue->is_precise = true;
        ulna_gpu_link(epilogue, ULNA_FLOAT32, "to_float(dfloat_%s(to_dfloat(%s), %s))", name,
                      a.text, b.text);
    } else {
        const bool is_real = type->quantization || ulna_dtype_is_float(type->dtype);
        ulna_gpu_link(epilogue, is_real ? ULNA_FLOAT32 : ULNA_INT64,
                      is_real ? "real_%s(%s, %s)" : "integer_%s(WIDEN(%s), WIDEN(%s))", name,
                      a.text, b.text);
    }
    ulna_gpu_link_result(epilogue, &node->outputs[0]->type, &attrs->clamp);
}

// With one scale or many.
static void link_quantize(ulna_gpu_epilogue *epilogue, const ulna_tensor *output,
                          const char *real) {
    const scaling by = scaling_of(epilogue, output);
    const ulna_gpu_term zero_point = ulna_gpu_link(epilogue, ULNA_INT32, "%s", by.zero_point.text);
    ulna_gpu_link(epilogue, ULNA_INT32,
                  "round_quantized(exact_divide(%s, %s), %" PRId64 " - %s, %" PRId64 " - %s, %s)",
                  real, by.scale.text, ulna_dtype_min(output->type.dtype), zero_point.text,
                  ulna_dtype_max(output->type.dtype), zero_point.text, zero_point.text);
}

static void link_convert(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    const ulna_type *from = &node->inputs[0]->type;
    const ulna_type *to = &node->outputs[0]->type;
    const char *name = ulna_gpu_type_name(to->dtype);
    const ulna_gpu_term x = ulna_gpu_real_element(epilogue, node->inputs[0]);
    const bool is_real = from->quantization || ulna_dtype_is_float(from->dtype);
    if (to->quantization) {
        link_quantize(epilogue, node->outputs[0], x.text);
    } else if (to->dtype == ULNA_BOOL) {
        ulna_gpu_link(epilogue, ULNA_BOOL, "%s != 0", x.text);
    } else if (is_real && !ulna_dtype_is_float(to->dtype)) {
        ulna_gpu_link(epilogue, to->dtype, "TRUNCATED(%s, %s)", name, x.text);
    } else {
        ulna_gpu_link(epilogue, to->dtype, "ROUNDED(%s, %s)", name, x.text);
    }
}

static void link_select(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    const ulna_gpu_term condition = ulna_gpu_element(epilogue, node->inputs[0]);
    const ulna_gpu_term first = ulna_gpu_element(epilogue, node->inputs[1]);
    ulna_gpu_link(epilogue, node->outputs[0]->type.dtype, "%s ? %s : %s", condition.text,
                  first.text, ulna_gpu_element(epilogue, node->inputs[2]).text);
}

static void link_lookup(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    const ulna_gpu_term index = ulna_gpu_link(epilogue, ULNA_INT32, "%s & 255",
                                              ulna_gpu_element(epilogue, node->inputs[0]).text);
    ulna_gpu_link(epilogue, node->outputs[0]->type.dtype, "%s",
                  ulna_gpu_lookup(epilogue, node->inputs[1], index.text).text);
}

void ulna_gpu_link_node(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    const ulna_op *op = node->op;
    (op == &ulna_op_unary     ? link_unary
     : op == &ulna_op_binary  ? link_binary
     : op == &ulna_op_convert ? link_convert
     : op == &ulna_op_select  ? link_select
                              : link_lookup)(epilogue, node);
}
