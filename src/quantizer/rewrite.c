// Builds the quantized model: a copy of the float one, in which each chosen node is replaced, with
// conversions wherever float and int8 meet.
#include <string.h>

#include "base/half.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "passes/rewriter.h"
#include "quantizer/quantizer.h"

typedef struct rewrite {
    ulna_quantizer *quantizer;
    const ulna_graph *original; // Its tensors' ids index the next three.
    ulna_type *types;           // Of each set of tensors that share a scale.
    ulna_histogram *histograms; // Likewise.
    ulna_tensor **twins;        // A tensor in int8, or weights in fewer bits.
    bool has_int8_inputs;
    bool has_int8_outputs;
    ulna_builder builder;
    ulna_arena *scratch;
} rewrite;

static ulna_activation *activation_of(const rewrite *work, const ulna_tensor *original) {
    return ulna_activation_of(work->quantizer, work->original, original);
}

// ---- Scales -------------------------------------------------------------------------------------

static size_t set_index(const rewrite *work, const ulna_tensor *original) {
    return (size_t)(ulna_set_of(activation_of(work, original)) -
                    activation_of(work, work->original->tensors[0]));
}

static ulna_status share_scales(const rewrite *work, ulna_error *error) {
    const ulna_graph *graph = work->original;
    for (int32_t t = 0; t < graph->tensor_count; t++) {
        activation_of(work, graph->tensors[t])->parent = NULL;
    }
    ULNA_FOR_EACH_NODE (node, graph) {
        const ulna_candidate *candidate = ulna_candidate_of(work->quantizer, node);
        if (candidate->is_chosen && candidate->form == ULNA_FORM_MOVEMENT) {
            ulna_join_moved_tensors(work->quantizer, node);
        }
    }
    for (int32_t t = 0; t < graph->tensor_count; t++) {
        const ulna_activation *member = activation_of(work, graph->tensors[t]);
        if (member->parent) {
            const size_t set = set_index(work, graph->tensors[t]);
            ulna_histogram *joint = &work->histograms[set];
            if (!joint->counts) {
                ULNA_TRY_NEW(joint->counts, work->scratch, ULNA_HISTOGRAM_BINS, error);
                ulna_histogram_merge(joint, &activation_of(work, graph->tensors[set])->histogram);
            }
            ulna_histogram_merge(joint, &member->histogram);
        }
    }
    return ULNA_OK;
}

static ulna_type int8_type(ulna_builder *builder, ulna_range range) {
    const float scale = (range.max - range.min) / UINT8_MAX;
    return isnormal(scale)
               ? ulna_build_quantized_type(builder, ULNA_INT8, scale,
                                           INT8_MIN + (int32_t)rintf(-range.min / scale))
               : ulna_build_quantized_type(builder, ULNA_INT8, 1, 0);
}

static const ulna_type *type_for(rewrite *work, const ulna_tensor *original) {
    const size_t set = set_index(work, original);
    if (!work->types[set].dtype) {
        const ulna_histogram *seen = work->histograms[set].counts
                                         ? &work->histograms[set]
                                         : &activation_of(work, original)->histogram;
        work->types[set] =
            int8_type(&work->builder, ulna_histogram_range(seen, work->quantizer->clipping));
    }
    return &work->types[set];
}

// A product whose result goes straight back to float need not round it. A depthwise one
// has no fast kernel for that.
static bool may_give_floats(const rewrite *work, const ulna_node *node) {
    bool may = ulna_weights_layout_of(node).groups == 1;
    for (const ulna_use *use = node->outputs[0]->uses; use && may; use = use->next) {
        may = use->node->op ? !ulna_runs_in_int8(work->quantizer, use->node)
                            : !work->has_int8_outputs;
    }
    return may;
}

// ---- Operands -----------------------------------------------------------------------------------

// Kernels convert between integers and float32 alone.
static ulna_tensor *build_conversion(rewrite *work, ulna_tensor *x, const ulna_type *type) {
    return ulna_build_convert(&work->builder,
                              ulna_build_convert(&work->builder, x, ULNA_TYPE(ULNA_FLOAT32)), type);
}

static ulna_tensor *build_int8_constant(rewrite *work, const ulna_tensor *constant) {
    const int64_t count = (int64_t)ulna_tensor_count(constant);
    ulna_range range = {0};
    for (int64_t i = 0; i < count; i++) {
        const float value = (float)ulna_get_real(constant, i);
        range = (ulna_range){fminf(range.min, value), fmaxf(range.max, value)};
    }
    const ulna_type type = int8_type(&work->builder, range);
    ulna_tensor *rounded = ulna_build_constant(&work->builder, &type, &constant->shape, NULL);
    for (int64_t i = 0; rounded && i < count; i++) {
        ulna_set_real(rounded, i, ulna_get_real(constant, i));
    }
    return rounded;
}

// `copy` is what `original` is in the new graph.
static ulna_tensor *build_int8(rewrite *work, const ulna_tensor *original, ulna_tensor *copy) {
    if (original->is_constant) {
        return build_int8_constant(work, original);
    }
    if (!work->twins[original->id]) {
        work->twins[original->id] = build_conversion(work, copy, type_for(work, original));
    }
    return work->twins[original->id];
}

static ulna_tensor *build_weights(rewrite *work, const ulna_candidate *candidate,
                                  const ulna_rounded_weights *rounded) {
    ulna_builder *builder = &work->builder;
    ulna_tensor **twin = &work->twins[ulna_weights_of(candidate->node)->id];
    if (!*twin || (*twin)->data != rounded->data) {
        *twin = ulna_build_borrowed_constant(
            builder, &rounded->type, &rounded->shape, rounded->data,
            ulna_dtype_bytes(rounded->type.dtype, ulna_shape_count(&rounded->shape)));
    }
    return *twin;
}

// With the shift that rounding the weights causes taken back. `input` is the product's new one.
static ulna_tensor *build_bias(rewrite *work, const ulna_candidate *candidate,
                               const ulna_rounded_weights *weights, const ulna_tensor *input) {
    const ulna_tensor *old = candidate->node->inputs[2];
    if (work->builder.status != ULNA_OK || (!old && !weights->is_shifted)) {
        return NULL;
    }
    const bool is_integer = input->type.quantization != NULL;
    const int64_t channels = weights->shape.dims[0];
    ulna_tensor *bias =
        ulna_build_constant(&work->builder, is_integer ? ULNA_TYPE(ULNA_INT32) : &input->type,
                            &ULNA_SHAPE(channels), NULL);
    for (int64_t c = 0; bias && c < channels; c++) {
        const double value = (old ? ulna_get_real(old, c) : 0) + weights->shifts[c];
        const double unit =
            (double)ulna_type_scale(&input->type, 0) * ulna_type_scale(&weights->type, c);
        ulna_set_real(bias, c,
                      is_integer ? fmax(fmin(rint(value / unit), 0x1p30), -0x1p30) : value);
    }
    return bias;
}

// ---- Nodes --------------------------------------------------------------------------------------

// Has the readers of an output of a replaced node read `result`, in the type that they expect.
static void replace_output(rewrite *work, const ulna_tensor *original, ulna_tensor *old,
                           ulna_tensor *result) {
    if (!result) {
        return;
    }
    if (result->type.dtype == ULNA_INT8) {
        work->twins[original->id] = result;
    }
    ulna_tensor *real = build_conversion(work, result, &old->type);
    if (!real) {
        return;
    }
    result->name = real->name = old->name;
    while (old->uses) {
        ulna_use *use = old->uses;
        ulna_node_set_input(use->node, (int)(use - use->node->uses),
                            ulna_reads_values(use) ? real : result);
    }
}

static ulna_tensor *build_product_input(rewrite *work, const ulna_candidate *candidate,
                                        ulna_tensor *x) {
    const float *factors = ulna_prescaling_of(work->quantizer, candidate);
    if (!factors) {
        return build_int8(work, candidate->node->inputs[0], x);
    }
    const ulna_type type =
        int8_type(&work->builder, ulna_prescaled_range(work->quantizer, candidate));
    return build_conversion(work, ulna_build_prescaled(&work->builder, x, factors), &type);
}

static void replace_product(rewrite *work, const ulna_candidate *candidate,
                            const ulna_rounded_weights *rounded, ulna_node *node) {
    const ulna_node *original = candidate->node;
    ulna_tensor *input = node->inputs[0];
    ulna_type type = {0};
    ulna_hybrid hybrid = ULNA_HYBRID_FLOAT;
    if (candidate->form == ULNA_FORM_PRODUCT) {
        input = build_product_input(work, candidate, input);
        type = may_give_floats(work, original) ? *ULNA_TYPE(ULNA_FLOAT32)
                                               : *type_for(work, original->outputs[0]);
    } else if (candidate->form == ULNA_FORM_DYNAMIC) {
        input = ulna_build_convert(&work->builder, input, ULNA_TYPE(ULNA_FLOAT32));
        hybrid = ULNA_HYBRID_ROWS;
    } else if (work->quantizer->settings.scheme == ULNA_QUANTIZE_WEIGHTS_INT4) {
        hybrid = ULNA_HYBRID_BLOCKS;
    }
    if (node->op == &ulna_op_matmul) {
        ((ulna_matmul_attrs *)node->attrs)->transpose_b = true;
        ((ulna_matmul_attrs *)node->attrs)->hybrid = hybrid;
    } else {
        ((ulna_conv_attrs *)node->attrs)->weight_layout = ULNA_WEIGHTS_OHWI;
        ((ulna_conv_attrs *)node->attrs)->hybrid = ULNA_HYBRID_FLOAT;
    }
    ulna_tensor *weights = build_weights(work, candidate, rounded);
    ulna_tensor *inputs[] = {input, weights, build_bias(work, candidate, rounded, input),
                             node->input_count > 3 ? node->inputs[3] : NULL};
    const ulna_node_spec spec = {node->op, node->attrs, inputs, node->input_count, 1, &type};
    replace_output(work, original->outputs[0], node->outputs[0],
                   ulna_build_value(&work->builder, &spec));
}

static void replace_with_int8(rewrite *work, const ulna_candidate *candidate, ulna_node *node) {
    const ulna_node *original = candidate->node;
    ulna_builder *builder = &work->builder;
    ulna_tensor **inputs =
        ulna_build_scratch(builder, work->scratch, (size_t)node->input_count, sizeof *inputs);
    ulna_type *types =
        ulna_build_scratch(builder, work->scratch, (size_t)node->output_count, sizeof *types);
    for (int i = 0; types && i < node->input_count; i++) {
        // The only constant operand that is moved is a pad's value of zero, which is the default.
        const bool is_default = candidate->form == ULNA_FORM_MOVEMENT &&
                                ulna_is_operand(original, i) && original->inputs[i]->is_constant;
        inputs[i] = is_default ? NULL
                    : ulna_is_operand(original, i)
                        ? build_int8(work, original->inputs[i], node->inputs[i])
                        : node->inputs[i];
    }
    for (int i = 0; types && i < node->output_count; i++) {
        types[i] = *type_for(work, original->outputs[i]);
    }
    const ulna_node_spec spec = {node->op,          node->attrs,        inputs,
                                 node->input_count, node->output_count, types};
    ulna_tensor **results = ulna_build_node(builder, &spec);
    for (int i = 0; results && i < node->output_count; i++) {
        replace_output(work, original->outputs[i], node->outputs[i], results[i]);
    }
}

static ulna_tensor *build_halves(rewrite *work, const ulna_tensor *weights) {
    ulna_tensor **twin = &work->twins[weights->id];
    if (*twin && (*twin)->type.dtype == ULNA_FLOAT16) {
        return *twin;
    }
    *twin = ulna_build_constant(&work->builder, ULNA_TYPE(ULNA_FLOAT16), &weights->shape, NULL);
    const size_t count = *twin ? ulna_tensor_count(weights) : 0;
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, (const char *)weights->data + i * sizeof value, sizeof value);
        ((uint16_t *)(*twin)->data)[i] = ulna_half_from_float(value);
    }
    return *twin;
}

// The optimizer does the rest when the file is loaded.
static void read_through_conversion(rewrite *work, ulna_node *node, ulna_tensor *stored) {
    const int index = node->op != &ulna_op_gather;
    ulna_tensor *weights = build_conversion(work, stored, &node->inputs[index]->type);
    if (weights) {
        ulna_node_set_input(node, index, weights);
    }
}

// A product, or a gather from a table.
static void replace_weighted(rewrite *work, ulna_candidate *candidate, ulna_node *node) {
    ulna_builder *builder = &work->builder;
    const ulna_rounded_weights *rounded = NULL;
    if (builder->status == ULNA_OK) {
        ulna_build_check(builder,
                         ulna_round_weights(work->quantizer, candidate, &rounded, builder->error));
    }
    if (rounded && node->op == &ulna_op_gather) {
        read_through_conversion(work, node, build_weights(work, candidate, rounded));
    } else if (rounded) {
        replace_product(work, candidate, rounded, node);
    }
}

static void rewrite_node(rewrite *work, ulna_candidate *candidate, ulna_node *node) {
    work->builder.place = node;
    work->builder.origins = node->origins;
    if (!candidate->is_chosen) {
        if (work->quantizer->stores_halves && ulna_suits_halves(candidate->node)) {
            read_through_conversion(work, node,
                                    build_halves(work, ulna_weights_of(candidate->node)));
        }
    } else if (ulna_weights_of(candidate->node)) {
        replace_weighted(work, candidate, node);
    } else {
        replace_with_int8(work, candidate, node);
    }
}

// ---- Inputs and outputs -------------------------------------------------------------------------

static bool can_be_int8(rewrite *work, const ulna_tensor *original, const char *name) {
    const ulna_histogram *seen = &activation_of(work, original)->histogram;
    if (seen->counts && !ulna_histogram_is_finite(seen)) {
        ulna_build_fail(&work->builder, ULNA_UNSUPPORTED,
                        "'%s' cannot be int8: it has values that are not finite", name);
    }
    return seen->counts && work->builder.status == ULNA_OK;
}

static void quantize_input(rewrite *work, const ulna_tensor *original, ulna_tensor *input,
                           bool is_trial) {
    const ulna_type real_type = input->type;
    const ulna_type *type = type_for(work, original);
    ulna_tensor *readers; // Holds the input's uses while it gains new ones.
    ulna_builder *builder = &work->builder;
    if (!ulna_build_check(
            builder, ulna_graph_copy_tensor(builder->graph, input, &readers, builder->error))) {
        return;
    }
    ulna_tensor_replace(input, readers);
    if (!is_trial) {
        input->type = *type;
    }
    work->twins[original->id] = is_trial ? build_conversion(work, input, type) : input;
    ulna_tensor *real = build_conversion(work, work->twins[original->id], &real_type);
    ulna_tensor_replace(readers, real ? real : input);
}

static void quantize_output(rewrite *work, ulna_node *results, int index, bool is_trial) {
    ulna_tensor *real = results->inputs[index];
    ulna_tensor *output = build_int8(work, work->original->results.inputs[index], real);
    output = is_trial ? build_conversion(work, output, &real->type) : output;
    if (output) {
        ulna_node_set_input(results, index, output);
    }
}

// Optimizing and rewriting may replace an output with a tensor that lacks its names.
static void keep_output_names(const ulna_graph *declared, const ulna_graph *graph) {
    for (int i = 0; i < declared->results.input_count; i++) {
        const ulna_tensor *original = declared->results.inputs[i];
        ulna_tensor *output = graph->results.inputs[i];
        if (output->producer && output->shape.rank == original->shape.rank) {
            output->name = original->name;
            output->dim_names = original->dim_names;
        }
    }
}

static ulna_status rewrite_graph(rewrite *work, ulna_graph *graph, bool is_trial,
                                 ulna_error *error) {
    const ulna_quantizer *quantizer = work->quantizer;
    const ulna_graph *original = work->original;
    const ulna_signature *entry = &quantizer->model->signatures[quantizer->signature];
    ULNA_TRY_NEW(work->types, work->scratch, original->tensor_count, error);
    ULNA_TRY_NEW(work->histograms, work->scratch, original->tensor_count, error);
    ULNA_TRY_NEW(work->twins, work->scratch, original->tensor_count, error);
    ULNA_TRY(share_scales(work, error));

    ulna_node *node = graph->first;
    work->builder = ulna_build_into(graph, error);
    work->builder.place = node;
    for (int i = 0; work->has_int8_inputs && i < graph->input_count; i++) {
        if (can_be_int8(work, original->inputs[i], entry->input_names[i])) {
            quantize_input(work, original->inputs[i], graph->inputs[i], is_trial);
        }
    }
    ULNA_FOR_EACH_NODE (each, original) {
        rewrite_node(work, ulna_candidate_of(quantizer, each), node);
        node = node->next;
    }
    work->builder.place = NULL;
    for (int i = 0; work->has_int8_outputs && i < graph->results.input_count; i++) {
        if (can_be_int8(work, original->results.inputs[i], entry->output_names[i])) {
            quantize_output(work, &graph->results, i, is_trial);
        }
    }
    ULNA_TRY(work->builder.status);
    keep_output_names(quantizer->source->graphs[graph->index], graph);
    // A sweep without rules removes the replaced nodes, and the conversions that nothing reads.
    return ulna_sweep(&(ulna_optimizer){0}, graph, ULNA_RULES(NULL), error);
}

ulna_status ulna_rewrite_chosen(ulna_quantizer *quantizer, bool is_trial, ulna_model **out_model,
                                ulna_error *error) {
    ulna_model *model;
    ULNA_TRY(ulna_model_copy(quantizer->model, &model, error));
    ulna_arena scratch = {.memory = quantizer->arena.memory};
    ulna_status status = ULNA_OK;
    for (int g = 0; status == ULNA_OK && g < model->graph_count; g++) {
        const ulna_graph *original = quantizer->model->graphs[g];
        const bool is_entry = original == ulna_entry_graph(quantizer);
        rewrite work = {.quantizer = quantizer,
                        .original = original,
                        .has_int8_inputs = is_entry && quantizer->settings.int8_inputs,
                        .has_int8_outputs = is_entry && quantizer->settings.int8_outputs,
                        .scratch = &scratch};
        status = rewrite_graph(&work, model->graphs[g], is_trial, error);
        ulna_arena_clear(&scratch);
    }
    if (status != ULNA_OK) {
        ulna_model_free(model);
        return status;
    }
    *out_model = model;
    return ULNA_OK;
}
