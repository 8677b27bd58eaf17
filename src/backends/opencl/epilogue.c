// Writes epilogues, and decides how far they reach.
#include "backends/opencl/epilogue.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/half.h"
#include "ops/element.h"
#include "ops/elementwise.h"

enum {
    MAX_LINK_BYTES = 1536, // Leaves room for the kernel's other defines.
    WIDEST = 8,
    AXIS_SCALARS = 4,
};

int ulna_gpu_packet_width(int64_t run, int max_width) {
    return max_width >= 8 && run % 8 == 0 ? 8 : max_width >= 4 && run % 4 == 0 ? 4 : 1;
}

ULNA_PRINTF(1) static ulna_gpu_term term(const char *format, ...) {
    ulna_gpu_term made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

ulna_gpu_epilogue ulna_gpu_epilogue_start(ulna_gpu_step *step, ulna_dtype start,
                                          const ulna_tensor *output) {
    return (ulna_gpu_epilogue){.step = step,
                               .output = output,
                               .start = start,
                               .may_grow = !step->limits.is_plain,
                               .is_precise = start == ULNA_FLOAT64,
                               .max_width = step->limits.is_plain ? 1 : WIDEST,
                               .value = {"v0"}};
}

static int add_scalar(ulna_gpu_epilogue *epilogue, uint32_t scalar) {
    if (epilogue->scalar_count == ULNA_GPU_SCALARS) {
        epilogue->is_full = true;
        return 0;
    }
    epilogue->scalars.values[epilogue->scalar_count] = scalar;
    return epilogue->scalar_count++;
}

ulna_gpu_term ulna_gpu_real(ulna_gpu_epilogue *epilogue, float value) {
    return term("REAL(%d)", add_scalar(epilogue, ulna_float_to_bits(value)));
}

ulna_gpu_term ulna_gpu_integer(ulna_gpu_epilogue *epilogue, int32_t value) {
    return term("INTEGER(%d)", add_scalar(epilogue, (uint32_t)value));
}

static void add_axis(ulna_gpu_epilogue *epilogue, int64_t size, int64_t stride) {
    const ulna_gpu_divisor divisor = ulna_gpu_divisor_of(size);
    add_scalar(epilogue, divisor.value);
    add_scalar(epilogue, divisor.multiplier);
    add_scalar(epilogue, divisor.shift);
    add_scalar(epilogue, (uint32_t)stride);
}

static int add_operand(ulna_gpu_epilogue *epilogue, ulna_gpu_operand operand) {
    if (epilogue->operand_count == ULNA_GPU_OPERANDS) {
        epilogue->is_full = true;
        return 0;
    }
    epilogue->operands[epilogue->operand_count] = operand;
    return epilogue->operand_count++;
}

// The output's axes from the innermost, merged into runs that the operand either has or repeats.
static int find_runs(const ulna_shape *output, const ulna_shape *operand,
                     int64_t out_sizes[ULNA_MAX_RANK], int64_t out_strides[ULNA_MAX_RANK]) {
    int count = 0;
    int64_t stride = 1;
    for (int k = 1; k <= output->rank; k++) {
        const int64_t size = output->dims[output->rank - k];
        const bool has_axis = k <= operand->rank && operand->dims[operand->rank - k] != 1;
        if (size > 1 && count > 0 && has_axis == (out_strides[count - 1] != 0)) {
            out_sizes[count - 1] *= size;
        } else if (size > 1) {
            out_sizes[count] = size;
            out_strides[count++] = has_axis ? stride : 0;
        }
        stride *= has_axis ? size : 1;
    }
    return count;
}

static ulna_gpu_operand place_operand(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor,
                                      const ulna_shape *shape) {
    int64_t sizes[ULNA_MAX_RANK];
    int64_t strides[ULNA_MAX_RANK];
    const int count = find_runs(&epilogue->output->shape, shape, sizes, strides);
    const int rank = count > 0 && strides[count - 1] == 0 ? count - 1 : count;
    if (rank == 0) {
        return (ulna_gpu_operand){tensor, {"0"}, false};
    }
    epilogue->max_width = ulna_gpu_packet_width(sizes[0], epilogue->max_width);
    if (rank == 1 && strides[0] != 0 && epilogue->knows_channel &&
        sizes[0] == ulna_tensor_dim(epilogue->output, -1)) {
        return (ulna_gpu_operand){tensor, {"channel"}, true};
    }
    if (count == 1) {
        return (ulna_gpu_operand){tensor, {"index"}, true};
    }
    const int slot = epilogue->scalar_count;
    for (int k = 0; k < rank; k++) {
        add_axis(epilogue, sizes[k], strides[k]);
    }
    return (ulna_gpu_operand){tensor, term("broadcast(c, index, %d, %d)", slot, rank),
                              strides[0] != 0};
}

static ulna_gpu_term element_in(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor,
                                const ulna_shape *shape) {
    const ulna_dtype dtype = tensor->type.dtype;
    if (tensor->is_constant && tensor->data && ulna_shape_count(shape) == 1) {
        if (ulna_dtype_is_float(dtype)) {
            return ulna_gpu_real(epilogue, (float)ulna_get_real(tensor, 0));
        }
        if (dtype != ULNA_INT64 && dtype != ULNA_UINT32) {
            return ulna_gpu_integer(epilogue, (int32_t)ulna_get_integer(tensor, 0));
        }
    }
    const ulna_gpu_operand operand = place_operand(epilogue, tensor, shape);
    return term("DECODE(%s, x->x%d.lanes[%s])", ulna_gpu_type_name(dtype),
                add_operand(epilogue, operand), operand.is_packet ? "lane" : "0");
}

ulna_gpu_term ulna_gpu_element(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor) {
    if (!tensor || !epilogue->output) {
        return term("0"); // The step has failed.
    }
    for (int i = 0; i < epilogue->result_count; i++) {
        if (epilogue->results[i] == tensor) {
            return epilogue->result_values[i];
        }
    }
    return element_in(epilogue, tensor, &tensor->shape);
}

void ulna_gpu_name_value(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor) {
    epilogue->results[epilogue->result_count] = tensor;
    epilogue->result_values[epilogue->result_count++] = epilogue->value;
}

ulna_gpu_term ulna_gpu_channel_element(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor) {
    return element_in(epilogue, tensor, &ULNA_SHAPE(ulna_shape_count(&tensor->shape)));
}

ulna_gpu_term ulna_gpu_lookup(ulna_gpu_epilogue *epilogue, const ulna_tensor *table,
                              const char *index) {
    if (!table) {
        return term("0");
    }
    return term("TABLE(%d, %s, %s)", add_operand(epilogue, (ulna_gpu_operand){.tensor = table}),
                ulna_gpu_type_name(table->type.dtype), index);
}

ulna_gpu_term ulna_gpu_link(ulna_gpu_epilogue *epilogue, ulna_dtype dtype, const char *format,
                            ...) {
    char expression[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(expression, sizeof expression, format, arguments);
    va_end(arguments);

    epilogue->value = term("v%d", ++epilogue->link_count);
    ulna_gpu_append(&epilogue->links, "const VALUE(%s) %s = %s; ", ulna_gpu_type_name(dtype),
                    epilogue->value.text, expression);
    epilogue->is_full |= epilogue->links.length > MAX_LINK_BYTES;
    return epilogue->value;
}

void ulna_gpu_link_requantize(ulna_gpu_epilogue *epilogue, const ulna_type *output,
                              const ulna_clamp *clamp) {
    const ulna_rounding rounding = ulna_rounding_for(output, clamp);
    const ulna_gpu_term low = ulna_gpu_real(epilogue, (float)rounding.min - rounding.zero_point);
    const ulna_gpu_term high = ulna_gpu_real(epilogue, (float)rounding.max - rounding.zero_point);
    ulna_gpu_link(epilogue, ULNA_INT32, "round_quantized(%s, %s, %s, %s)", epilogue->value.text,
                  low.text, high.text, ulna_gpu_integer(epilogue, rounding.zero_point).text);
}

void ulna_gpu_link_result(ulna_gpu_epilogue *epilogue, const ulna_type *output,
                          const ulna_clamp *clamp) {
    if (output->quantization) {
        ulna_gpu_link(epilogue, ULNA_FLOAT32, "exact_divide(%s, %s)", epilogue->value.text,
                      ulna_gpu_real(epilogue, ulna_type_scale(output, 0)).text);
        ulna_gpu_link_requantize(epilogue, output, clamp);
        return;
    }
    const bool is_float = ulna_dtype_is_float(output->dtype);
    const bool is_clamped = clamp && clamp->enabled;
    if (output->dtype == ULNA_BOOL) {
        ulna_gpu_link(epilogue, ULNA_BOOL, "%s != 0", epilogue->value.text);
    } else if (!is_float) {
        ulna_gpu_link(epilogue, output->dtype, "ROUNDED(%s, %s)", ulna_gpu_type_name(output->dtype),
                      epilogue->value.text);
    }
    if (is_float && !clamp) {
        ulna_gpu_link(epilogue, output->dtype, "%s", epilogue->value.text);
    }
    // Floats are always clamped, if only by infinities, so that more layers share a program.
    if (is_clamped || (is_float && clamp)) {
        const ulna_gpu_term low = ulna_gpu_real(epilogue, is_clamped ? clamp->min : -INFINITY);
        const ulna_gpu_term high = ulna_gpu_real(epilogue, is_clamped ? clamp->max : INFINITY);
        ulna_gpu_link(epilogue, output->dtype, "%s_clamp(%s, %s, %s)",
                      is_float ? "real" : "integer", epilogue->value.text, low.text, high.text);
    }
}

static bool can_link(const void *state, const ulna_node *producer, const ulna_node *node) {
    (void)state;
    return ulna_gpu_supports_link(node, NULL) == ULNA_OK &&
           ulna_shape_equal(&node->outputs[0]->shape, &producer->outputs[0]->shape);
}

// Links the nodes after the step's last, up to `last`. Returns how many of them fitted.
static int link_nodes(ulna_gpu_epilogue *epilogue, const ulna_node *last) {
    int count = 0;
    for (ulna_node *node = epilogue->step->last->next; node != last->next; node = node->next) {
        ulna_gpu_name_value(epilogue, epilogue->output);
        ulna_gpu_link_node(epilogue, node);
        epilogue->output = node->outputs[0];
        if (epilogue->is_full) {
            break;
        }
        count++;
    }
    return count;
}

// Takes the longest match that a kernel's operands and scalars have room for.
static void grow(ulna_gpu_epilogue *epilogue) {
    ulna_gpu_step *step = epilogue->step;
    ulna_fusion_pattern pattern = {ULNA_FUSE_DIAMOND, ULNA_GPU_MAX_FUSED, .accepts = can_link};
    for (ulna_node *last; (last = ulna_fusion_match(step->context, step->last, &pattern));) {
        ulna_gpu_epilogue trial = *epilogue;
        pattern.max_nodes = link_nodes(&trial, last);
        if (!trial.is_full) {
            *epilogue = trial;
            step->last = last;
            return;
        }
    }
}

// A float32 residual is often read as float16 too. Storing it twice saves the conversion's launch.
static bool add_twin(ulna_gpu_epilogue *epilogue, ulna_gpu_launch *launch) {
    ulna_gpu_step *step = epilogue->step;
    ulna_node *next = step->last->next;
    if (next == step->context->end || next->op != &ulna_op_convert ||
        next->inputs[0] != epilogue->output || ulna_tensor_only_reader(epilogue->output) ||
        epilogue->output->type.dtype != ULNA_FLOAT32 ||
        !ulna_dtype_is_16_bit_float(next->outputs[0]->type.dtype) ||
        epilogue->operand_count == ULNA_GPU_OPERANDS || epilogue->link_count == 0) {
        return false;
    }
    const ulna_gpu_operand twin = {.tensor = next->outputs[0]};
    ulna_gpu_define_type(launch, "TWIN", twin.tensor->type.dtype);
    ulna_gpu_define(launch, "TWIN_OPERAND", add_operand(epilogue, twin));
    step->last = next;
    return true;
}

// Writes straight into the concat that follows, if there is one.
static void offer_rows(ulna_gpu_epilogue *epilogue, ulna_gpu_launch *launch) {
    ulna_tensor *output = epilogue->step->last->outputs[0];
    if (epilogue->scalar_count + AXIS_SCALARS > ULNA_GPU_SCALARS) {
        return;
    }
    ulna_plan_write_into(epilogue->step->context, output);
    if (output->row_stride_bytes) {
        const int64_t size = ulna_tensor_dim(output, -1);
        const int64_t stride = output->row_stride_bytes * 8 / ulna_dtype_bits(output->type.dtype);
        epilogue->max_width = ulna_gpu_packet_width(size | stride, epilogue->max_width);
        ulna_gpu_define(launch, "ROWS", epilogue->scalar_count);
        add_axis(epilogue, size, stride - size);
    }
}

static void define_operands(const ulna_gpu_epilogue *epilogue, ulna_gpu_launch *launch) {
    ulna_gpu_append(&launch->defines, "#define OPERANDS(X)");
    for (int i = 0; i < epilogue->operand_count; i++) {
        const ulna_gpu_operand *operand = &epilogue->operands[i];
        launch->buffers[1 + ULNA_GPU_INPUTS + i] = operand->tensor;
        if (*operand->place.text) {
            ulna_gpu_append(&launch->defines, " X(%d, %s, %s, %s)", i,
                            ulna_gpu_type_name(operand->tensor->type.dtype),
                            operand->is_packet ? "WIDTH" : "1", operand->place.text);
        }
    }
    ulna_gpu_append(&launch->defines, "\n");
}

int ulna_gpu_epilogue_end(ulna_gpu_epilogue *epilogue, ulna_gpu_launch *launch, int64_t run,
                          int max_width) {
    ulna_gpu_step *step = epilogue->step;
    if (epilogue->is_full && step->status == ULNA_OK) {
        ulna_gpu_check(step, ulna_fail(step->error, ULNA_LIMIT_EXCEEDED,
                                       "the layer has too many operands for one kernel"));
    }
    if (step->status != ULNA_OK) {
        return 1;
    }
    if (epilogue->may_grow && step->last->output_count == 1 &&
        epilogue->output == step->last->outputs[0]) {
        grow(epilogue);
        if (!add_twin(epilogue, launch)) {
            offer_rows(epilogue, launch);
        }
    }
    const int width = ulna_gpu_packet_width(run, (int)ulna_min(max_width, epilogue->max_width));
    launch->buffers[0] = epilogue->output;
    launch->scalars = epilogue->scalars;
    launch->scalar_count = epilogue->scalar_count;
    ulna_gpu_define(launch, "WIDTH", width);
    ulna_gpu_define_type(launch, "START", epilogue->start);
    ulna_gpu_define_type(launch, "OUTPUT",
                         epilogue->link_count ? epilogue->output->type.dtype : epilogue->start);
    ulna_gpu_define(launch, "PRECISE", epilogue->is_precise);
    define_operands(epilogue, launch);
    ulna_gpu_append(&launch->defines, "#define LINKS %sconst VALUE(OUTPUT) result = %s;\n",
                    epilogue->links.text, epilogue->value.text);
    return width;
}

void ulna_gpu_end_floats(ulna_gpu_launch *launch, bool is_precise) {
    const ulna_tensor *output = launch->step->node->outputs[0];
    ulna_gpu_epilogue epilogue = ulna_gpu_epilogue_start(launch->step, ULNA_FLOAT32, output);
    epilogue.is_precise = is_precise;
    ulna_gpu_link_result(&epilogue, &output->type, NULL);
    ulna_gpu_epilogue_end(&epilogue, launch, 1, 1);
}
