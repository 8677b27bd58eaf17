// What every algorithm for a product shares: fusion, and where results go.
#include "backends/cpu/product/product.h"

#include <stdio.h>

#include "ops/elementwise.h"

static void set_bounds(ulna_store *store, const ulna_clamp *clamp) {
    store->min = clamp->enabled ? clamp->min : -INFINITY;
    store->max = clamp->enabled ? clamp->max : INFINITY;
}

static bool needs_finishing(const ulna_filter *filter, const ulna_type *output) {
    return ulna_dtype_bits(output->dtype) == 16 || filter->is_dynamic || filter->part_groups ||
           (filter->depthwise && filter->depthwise->stores_int32 && ulna_takes_scaled_sums(output));
}

ulna_product ulna_product_of(const ulna_cpu *cpu, const ulna_operands *operands,
                             const ulna_filter *filter, const ulna_window *window) {
    const ulna_type *output = &operands->output->type;
    const ulna_window_axis *axes = window->axes;
    ulna_product product = {
        .cpu = cpu,
        .operands = *operands,
        .filter = filter ? *filter : ulna_filter_describe(cpu, operands),
        .window = *window,
        .rows = window->batch * axes[0].output * axes[1].output * axes[2].output,
        .columns = operands->groups * operands->group_outputs,
        .input_bytes = ulna_dtype_bits(operands->input->type.dtype) / 8,
        .output_bytes = ulna_dtype_bits(output->dtype) / 8,
        .store.kind = ULNA_STORE_SUMS,
    };
    product.finishes = needs_finishing(&product.filter, output);
    set_bounds(&product.store, output->quantization ? &(ulna_clamp){0} : &operands->clamp);
    if (output->quantization) {
        product.store.rounding = ulna_rounding_for(output, &operands->clamp);
    }
    if (ulna_type_is_q8(output)) {
        product.store.kind = ULNA_STORE_QUANTIZED;
    } else if (output->dtype == ULNA_FLOAT32 && !product.finishes) {
        product.store.kind = ULNA_STORE_CLAMPED;
    }
    return product;
}

// The tensor that the next node adds to `node`'s whole output, if that is all that becomes of it.
static const ulna_tensor *find_addend(const ulna_node *node, const ulna_plan_context *context) {
    const ulna_tensor *output = node->outputs[0];
    const ulna_node *add = ulna_fusion_next(context, node, &ulna_op_binary);
    if (!add || ((const ulna_binary_attrs *)add->attrs)->kind != ULNA_BINARY_ADD) {
        return NULL;
    }
    const ulna_tensor *addend = add->inputs[add->inputs[0] == output];
    const bool fits = addend != output && ulna_shape_equal(&addend->shape, &output->shape) &&
                      ulna_type_equal(&add->outputs[0]->type, &output->type);
    return fits ? addend : NULL;
}

// A GEMM's integer sums can go straight to float32, if that is all that becomes of its output.
// Returns the last node that the kernel then does.
static ulna_node *take_dequantizing(ulna_product *product, ulna_node *node,
                                    const ulna_plan_context *context) {
    const ulna_filter *filter = &product->filter;
    const ulna_type *type = &product->operands.output->type;
    ulna_node *next = ulna_fusion_next(context, node, &ulna_op_convert);
    if (!next || !type->quantization || next->outputs[0]->type.dtype != ULNA_FLOAT32 ||
        !filter->gemm || filter->part_groups || filter->suits_winograd) {
        return node;
    }
    product->store.kind = ULNA_STORE_DEQUANTIZED;
    product->store.level = ulna_type_scale(type, 0);
    product->output_bytes = sizeof(float);
    product->finishes = false;
    return next;
}

// A matmul by a vector has no axis of columns, which epilogues and strided results count on.
static bool ends_with_columns(const ulna_product *product) {
    const ulna_tensor *output = product->operands.output;
    return output->shape.rank > 0 && ulna_tensor_dim(output, -1) == product->columns;
}

ulna_status ulna_product_fuse(ulna_product *product, ulna_node *node, bool takes_addend,
                              const ulna_plan_context *context, ulna_error *error) {
    node = take_dequantizing(product, node, context);
    const ulna_store_kind kind = product->store.kind;
    const ulna_filter *filter = &product->filter;
    takes_addend = takes_addend && !(filter->suits_winograd && filter->layout->sums == ULNA_INT32);
    if (takes_addend && (kind == ULNA_STORE_DEQUANTIZED ||
                         (kind == ULNA_STORE_CLAMPED && !product->operands.clamp.enabled))) {
        product->addend = find_addend(node, context);
    }
    if (product->addend) {
        node = node->next;
        set_bounds(&product->store, &((const ulna_binary_attrs *)node->attrs)->clamp);
    }
    product->epilogue = (ulna_epilogue){.last = node};
    if (ends_with_columns(product)) {
        ULNA_TRY(ulna_epilogue_plan(product->cpu, node, context, &product->epilogue, error));
    }
    product->result = product->epilogue.last->outputs[0];
    return ULNA_OK;
}

void ulna_product_place(const ulna_product *product, bool is_alone,
                        const ulna_plan_context *context) {
    if (ends_with_columns(product)) {
        ulna_plan_write_into(context, product->result);
    }
    if (is_alone && product->addend && product->addend != product->operands.input &&
        product->addend != product->operands.weights && product->epilogue.stage_count == 0 &&
        !product->result->row_stride_bytes) {
        ulna_plan_allow_overwrite(context, product->addend, product->result);
    }
}

void ulna_product_reserve_filter(ulna_product *product, int threads, int64_t *scratch_bytes) {
    const ulna_filter *filter = &product->filter;
    if (!filter->data) {
        product->packed_at =
            ulna_scratch_reserve(scratch_bytes, product->operands.sets * filter->set_bytes);
        product->pack_scratch_at = ulna_scratch_reserve(
            scratch_bytes,
            threads * ulna_filter_pack_scratch_bytes(product->cpu, filter, &product->operands));
    }
}

const char *ulna_product_pack_filter(const ulna_product *product, const ulna_run_context *context) {
    if (product->filter.data) {
        return product->filter.data;
    }
    char *scratch = context->scratch;
    ulna_filter_pack(product->cpu, &product->filter, &product->operands, NULL, context->pool,
                     scratch + product->pack_scratch_at, scratch + product->packed_at);
    return scratch + product->packed_at;
}

ulna_block ulna_product_block(const ulna_product *product, int64_t first_row, int64_t rows,
                              int64_t first_column, int64_t columns) {
    const ulna_tensor *result = product->result;
    const int64_t stride_bytes = result->row_stride_bytes
                                     ? result->row_stride_bytes
                                     : product->columns * product->output_bytes;
    return (ulna_block){
        .data =
            (char *)result->data + first_row * stride_bytes + first_column * product->output_bytes,
        .stride_bytes = stride_bytes,
        .first_row = first_row,
        .rows = rows,
        .first_column = first_column,
        .columns = columns,
    };
}

void ulna_product_store(const ulna_product *product, const ulna_block *block, const char *set,
                        int64_t packed_column, ulna_store *out_store) {
    *out_store = product->store;
    out_store->target = block->data;
    out_store->stride_bytes = block->stride_bytes;
    if (set) {
        out_store->bias = set + product->filter.bias_at + packed_column * 4;
        const float *scales = (const float *)(set + product->filter.scales_at);
        out_store->scales =
            (product->store.scales ? product->store.scales : scales) + packed_column;
    }
    if (product->addend) {
        out_store->addend_stride_bytes = product->columns * 4;
        out_store->addend = (const char *)product->addend->data +
                            block->first_row * out_store->addend_stride_bytes +
                            block->first_column * 4;
    }
}

// A core streams about 16 bytes of weights in a cycle.
double ulna_product_cycles(const ulna_product *product) {
    const ulna_filter *filter = &product->filter;
    const ulna_kernels *kernels = &product->cpu->kernels;
    const int64_t groups = filter->gemm ? product->operands.groups : 1;
    const double row_cycles =
        ulna_gemm_row_cycles(filter->gemm ? filter->gemm : kernels->float_gemm, kernels->lanes,
                             product->columns / groups, filter->segments, filter->k_groups);
    return fmax((double)(product->rows * groups) * row_cycles, (double)filter->set_bytes / 16);
}

ulna_status ulna_product_finish_step(const ulna_product *product, const char *algorithm,
                                     int64_t scratch_bytes, const ulna_plan_context *context,
                                     ulna_step_spec *step, ulna_error *error) {
    step->scratch_bytes = scratch_bytes;
    char name[64];
    const ulna_filter *filter = &product->filter;
    snprintf(name, sizeof name, "%s %s%s", algorithm,
             filter->gemm ? filter->gemm->name : filter->depthwise->name,
             filter->blocks.format ? filter->blocks.format->name : "");
    return ulna_cpu_name_step(product->cpu, context, name, step, error);
}
