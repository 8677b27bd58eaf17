// Writes chains, and decides how far they reach.
#include "backends/opencl/chain.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/half.h"
#include "ops/element.h"

enum {
    MAX_LINK_BYTES = 1536, // Leaves room for the kernel's other defines.
    WIDEST = 8,
    AXIS_WORDS = 4,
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

ulna_gpu_chain ulna_gpu_chain_start(ulna_gpu_step *step, ulna_dtype start,
                                    const ulna_tensor *output) {
    return (ulna_gpu_chain){.step = step,
                            .output = output,
                            .start = start,
                            .may_grow = true,
                            .is_precise = start == ULNA_FLOAT64,
                            .max_width = WIDEST,
                            .value = {"v0"}};
}

static int add_word(ulna_gpu_chain *chain, uint32_t word) {
    if (chain->word_count == ULNA_GPU_WORDS) {
        chain->is_full = true;
        return 0;
    }
    chain->words.word[chain->word_count] = word;
    return chain->word_count++;
}

ulna_gpu_term ulna_gpu_real(ulna_gpu_chain *chain, float value) {
    return term("REAL(%d)", add_word(chain, ulna_float_to_bits(value)));
}

ulna_gpu_term ulna_gpu_integer(ulna_gpu_chain *chain, int32_t value) {
    return term("INTEGER(%d)", add_word(chain, (uint32_t)value));
}

static void add_axis(ulna_gpu_chain *chain, int64_t size, int64_t stride) {
    const ulna_gpu_divisor divisor = ulna_gpu_divisor_of(size);
    add_word(chain, divisor.value);
    add_word(chain, divisor.multiplier);
    add_word(chain, divisor.shift);
    add_word(chain, (uint32_t)stride);
}

static int add_operand(ulna_gpu_chain *chain, ulna_gpu_operand operand) {
    if (chain->operand_count == ULNA_GPU_OPERANDS) {
        chain->is_full = true;
        return 0;
    }
    chain->operands[chain->operand_count] = operand;
    return chain->operand_count++;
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

static ulna_gpu_operand place_operand(ulna_gpu_chain *chain, const ulna_tensor *tensor,
                                      const ulna_shape *shape) {
    int64_t sizes[ULNA_MAX_RANK];
    int64_t strides[ULNA_MAX_RANK];
    const int count = find_runs(&chain->output->shape, shape, sizes, strides);
    const int rank = count > 0 && strides[count - 1] == 0 ? count - 1 : count;
    if (rank == 0) {
        return (ulna_gpu_operand){tensor, {"0"}, false};
    }
    chain->max_width = ulna_gpu_packet_width(sizes[0], chain->max_width);
    if (rank == 1 && strides[0] != 0 && chain->knows_channel &&
        sizes[0] == ulna_tensor_dim(chain->output, -1)) {
        return (ulna_gpu_operand){tensor, {"channel"}, true};
    }
    if (count == 1) {
        return (ulna_gpu_operand){tensor, {"index"}, true};
    }
    const int slot = chain->word_count;
    for (int k = 0; k < rank; k++) {
        add_axis(chain, sizes[k], strides[k]);
    }
    return (ulna_gpu_operand){tensor, term("broadcast(c, index, %d, %d)", slot, rank),
                              strides[0] != 0};
}

static ulna_gpu_term element_in(ulna_gpu_chain *chain, const ulna_tensor *tensor,
                                const ulna_shape *shape) {
    const ulna_dtype dtype = tensor->type.dtype;
    if (tensor->is_constant && tensor->data && ulna_shape_count(shape) == 1) {
        if (ulna_dtype_is_float(dtype)) {
            return ulna_gpu_real(chain, (float)ulna_get_real(tensor, 0));
        }
        if (dtype != ULNA_INT64 && dtype != ULNA_UINT32) {
            return ulna_gpu_integer(chain, (int32_t)ulna_get_integer(tensor, 0));
        }
    }
    const ulna_gpu_operand operand = place_operand(chain, tensor, shape);
    return term("DECODE(%s, x->x%d.lanes[%s])", ulna_gpu_type_name(dtype),
                add_operand(chain, operand), operand.is_packet ? "lane" : "0");
}

ulna_gpu_term ulna_gpu_element(ulna_gpu_chain *chain, const ulna_tensor *tensor) {
    if (!tensor || !chain->output) {
        return term("0"); // The step has failed.
    }
    for (int i = 0; i < chain->result_count; i++) {
        if (chain->results[i] == tensor) {
            return chain->result_values[i];
        }
    }
    return element_in(chain, tensor, &tensor->shape);
}

ulna_gpu_term ulna_gpu_channel_element(ulna_gpu_chain *chain, const ulna_tensor *tensor) {
    return element_in(chain, tensor, &ULNA_SHAPE(ulna_shape_count(&tensor->shape)));
}

ulna_gpu_term ulna_gpu_lookup(ulna_gpu_chain *chain, const ulna_tensor *table, const char *index) {
    if (!table) {
        return term("0");
    }
    return term("TABLE(%d, %s, %s)", add_operand(chain, (ulna_gpu_operand){.tensor = table}),
                ulna_gpu_type_name(table->type.dtype), index);
}

ulna_gpu_term ulna_gpu_link(ulna_gpu_chain *chain, ulna_dtype dtype, const char *format, ...) {
    char expression[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(expression, sizeof expression, format, arguments);
    va_end(arguments);

    chain->value = term("v%d", ++chain->link_count);
    ulna_gpu_append(&chain->links, "const VALUE(%s) %s = %s; ", ulna_gpu_type_name(dtype),
                    chain->value.text, expression);
    chain->is_full |= chain->links.length > MAX_LINK_BYTES;
    return chain->value;
}

void ulna_gpu_link_steps(ulna_gpu_chain *chain, const ulna_type *output, const ulna_clamp *clamp) {
    const ulna_rounding rounding = ulna_rounding_for(output, clamp);
    const ulna_gpu_term low = ulna_gpu_real(chain, (float)rounding.min - rounding.zero_point);
    const ulna_gpu_term high = ulna_gpu_real(chain, (float)rounding.max - rounding.zero_point);
    ulna_gpu_link(chain, ULNA_INT32, "round_steps(%s, %s, %s, %s)", chain->value.text, low.text,
                  high.text, ulna_gpu_integer(chain, rounding.zero_point).text);
}

void ulna_gpu_link_result(ulna_gpu_chain *chain, const ulna_type *output, const ulna_clamp *clamp) {
    if (output->quantization) {
        ulna_gpu_link(chain, ULNA_FLOAT32, "exact_divide(%s, %s)", chain->value.text,
                      ulna_gpu_real(chain, ulna_type_scale(output, 0)).text);
        ulna_gpu_link_steps(chain, output, clamp);
        return;
    }
    const bool is_float = ulna_dtype_is_float(output->dtype);
    const bool is_clamped = clamp && clamp->enabled;
    if (output->dtype == ULNA_BOOL) {
        ulna_gpu_link(chain, ULNA_BOOL, "%s != 0", chain->value.text);
    } else if (!is_float) {
        ulna_gpu_link(chain, output->dtype, "ROUNDED(%s, %s)", ulna_gpu_type_name(output->dtype),
                      chain->value.text);
    }
    if (is_float && !clamp) {
        ulna_gpu_link(chain, output->dtype, "%s", chain->value.text);
    }
    // Floats are always clamped, if only by infinities, so that more layers share a program.
    if (is_clamped || (is_float && clamp)) {
        const ulna_gpu_term low = ulna_gpu_real(chain, is_clamped ? clamp->min : -INFINITY);
        const ulna_gpu_term high = ulna_gpu_real(chain, is_clamped ? clamp->max : INFINITY);
        ulna_gpu_link(chain, output->dtype, "%s_clamp(%s, %s, %s)", is_float ? "real" : "integer",
                      chain->value.text, low.text, high.text);
    }
}

// Whether nothing but the nodes after `first`, up to `last`, reads the output of `first`.
static bool stays_within(const ulna_node *first, const ulna_node *last) {
    for (const ulna_use *use = first->outputs[0]->uses; use; use = use->next) {
        const ulna_node *node = last;
        while (node != first && node != use->node) {
            node = node->previous;
        }
        if (node == first) {
            return false;
        }
    }
    return first->outputs[0]->uses != NULL;
}

// A chain stores only its last value.
static bool can_end_at(const ulna_node *first, const ulna_node *last) {
    for (const ulna_node *node = first; node != last; node = node->next) {
        if (!stays_within(node, last)) {
            return false;
        }
    }
    return true;
}

static bool could_follow(const ulna_gpu_step *step, const ulna_node *node) {
    return node && node != step->end && ulna_gpu_supports_link(node, NULL) == ULNA_OK &&
           ulna_shape_equal(&node->outputs[0]->shape, &step->last->outputs[0]->shape);
}

static void grow(ulna_gpu_chain *chain) {
    ulna_gpu_step *step = chain->step;
    ulna_node *candidates[ULNA_GPU_MAX_FUSED];
    int count = 0;
    for (ulna_node *node = step->last->next; count < ULNA_GPU_MAX_FUSED && could_follow(step, node);
         node = node->next) {
        candidates[count++] = node;
    }
    while (count > 0 && !can_end_at(step->last, candidates[count - 1])) {
        count--;
    }
    const ulna_node *first = step->last;
    ulna_gpu_chain trial = *chain;
    for (int i = 0; i < count && !trial.is_full; i++) {
        trial.results[trial.result_count] = trial.output;
        trial.result_values[trial.result_count++] = trial.value;
        ulna_gpu_link_node(&trial, candidates[i]);
        trial.output = candidates[i]->outputs[0];
        if (!trial.is_full && can_end_at(first, candidates[i])) {
            *chain = trial;
            step->last = candidates[i];
        }
    }
}

// Writes straight into the concat that follows, if there is one.
static void offer_rows(ulna_gpu_chain *chain, ulna_gpu_launch *launch) {
    ulna_tensor *output = chain->step->last->outputs[0];
    if (chain->word_count + AXIS_WORDS > ULNA_GPU_WORDS) {
        return;
    }
    ulna_planner_write_into(chain->step->planner, output);
    if (output->row_stride_bytes) {
        const int64_t size = ulna_tensor_dim(output, -1);
        const int64_t stride = output->row_stride_bytes * 8 / ulna_dtype_bits(output->type.dtype);
        chain->max_width = ulna_gpu_packet_width(size | stride, chain->max_width);
        ulna_gpu_define(launch, "ROWS", chain->word_count);
        add_axis(chain, size, stride - size);
    }
}

static void define_operands(const ulna_gpu_chain *chain, ulna_gpu_launch *launch) {
    ulna_gpu_append(&launch->defines, "#define OPERANDS(X)");
    for (int i = 0; i < chain->operand_count; i++) {
        const ulna_gpu_operand *operand = &chain->operands[i];
        launch->buffers[1 + ULNA_GPU_INPUTS + i] = operand->tensor;
        if (*operand->place.text) {
            ulna_gpu_append(&launch->defines, " X(%d, %s, %s, %s)", i,
                            ulna_gpu_type_name(operand->tensor->type.dtype),
                            operand->is_packet ? "WIDTH" : "1", operand->place.text);
        }
    }
    ulna_gpu_append(&launch->defines, "\n");
}

int ulna_gpu_chain_end(ulna_gpu_chain *chain, ulna_gpu_launch *launch, int64_t run, int max_width) {
    ulna_gpu_step *step = chain->step;
    if (chain->is_full && step->status == ULNA_OK) {
        ulna_gpu_check(step, ulna_fail(step->error, ULNA_LIMIT_EXCEEDED,
                                       "the layer has too many operands for one kernel"));
    }
    if (step->status != ULNA_OK) {
        return 1;
    }
    if (chain->may_grow && step->last->output_count == 1 &&
        chain->output == step->last->outputs[0]) {
        grow(chain);
        offer_rows(chain, launch);
    }
    const int width = ulna_gpu_packet_width(run, (int)ulna_min(max_width, chain->max_width));
    launch->buffers[0] = chain->output;
    launch->words = chain->words;
    launch->word_count = chain->word_count;
    ulna_gpu_define(launch, "WIDTH", width);
    ulna_gpu_define_type(launch, "START", chain->start);
    ulna_gpu_define_type(launch, "OUTPUT",
                         chain->link_count ? chain->output->type.dtype : chain->start);
    ulna_gpu_define(launch, "PRECISE", chain->is_precise);
    define_operands(chain, launch);
    ulna_gpu_append(&launch->defines, "#define LINKS %sconst VALUE(OUTPUT) result = %s;\n",
                    chain->links.text, chain->value.text);
    return width;
}

void ulna_gpu_end_floats(ulna_gpu_launch *launch, bool is_precise) {
    const ulna_tensor *output = launch->step->node->outputs[0];
    ulna_gpu_chain chain = ulna_gpu_chain_start(launch->step, ULNA_FLOAT32, output);
    chain.is_precise = is_precise;
    ulna_gpu_link_result(&chain, &output->type, NULL);
    ulna_gpu_chain_end(&chain, launch, 1, 1);
}
