// Describes what quantizing did, in memory that outlives the models.
#include <string.h>

#include "quantizer/quantizer.h"

typedef struct owned_report {
    ulna_quantize_report report; // First, so that the caller's pointer is to the whole.
    ulna_arena arena;
} owned_report;

static bool is_stored(const ulna_tensor *tensor) {
    return tensor->is_constant && tensor->uses;
}

static bool shares_earlier_data(const ulna_graph *graph, const ulna_tensor *tensor) {
    for (int32_t t = 0; t < tensor->id; t++) {
        if (graph->tensors[t]->data == tensor->data && is_stored(graph->tensors[t])) {
            return true;
        }
    }
    return false;
}

// Zero points that are all 0 are saved once for the whole model, and are not counted.
static size_t constant_bytes(const ulna_model *model) {
    size_t bytes = 0;
    for (int g = 0; g < model->graph_count; g++) {
        for (int32_t t = 0; t < model->graphs[g]->tensor_count; t++) {
            const ulna_tensor *tensor = model->graphs[g]->tensors[t];
            if (is_stored(tensor) && !shares_earlier_data(model->graphs[g], tensor)) {
                bytes +=
                    ulna_tensor_bytes(tensor) + ulna_tensor_scale_count(tensor) * sizeof(float);
            }
        }
    }
    return bytes;
}

static const char *precision_of(const ulna_quantizer *quantizer, const ulna_candidate *candidate) {
    if (!candidate->is_chosen) {
        return quantizer->stores_halves && ulna_suits_halves(candidate->node) ? "float16 weights"
                                                                              : "float";
    }
    if (candidate->form == ULNA_FORM_WEIGHTS) {
        return ulna_weights_dtype(quantizer, candidate->node) == ULNA_INT4 ? "int4 weights"
                                                                           : "int8 weights";
    }
    return candidate->form == ULNA_FORM_DYNAMIC ? "dynamic int8" : "int8";
}

static ulna_status copy_name(const char *name, ulna_arena *arena, const char **out_copy,
                             ulna_error *error) {
    *out_copy = ulna_arena_text(arena, name ? name : "", name ? strlen(name) : 0, error);
    return *out_copy ? ULNA_OK : ULNA_OUT_OF_MEMORY;
}

static ulna_status list_layers(const ulna_quantizer *quantizer, owned_report *owned,
                               ulna_error *error) {
    ulna_quantized_layer *layers = NULL;
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        const ulna_node *node = candidate->node;
        const bool is_listed = candidate->is_chosen ? candidate->form != ULNA_FORM_MOVEMENT
                                                    : candidate->reason || ulna_weights_of(node);
        if (!is_listed) {
            continue;
        }
        ulna_quantized_layer layer = {.id = node->origins ? node->origins->id : -1,
                                      .precision = precision_of(quantizer, candidate),
                                      .reason = candidate->reason,
                                      .error = candidate->error};
        ULNA_TRY(copy_name(node->origins ? node->origins->name : NULL, &owned->arena, &layer.name,
                           error));
        ULNA_TRY(copy_name(ulna_node_operator(node), &owned->arena, &layer.operator_name, error));
        ULNA_TRY_APPEND(layers, owned->report.layer_count, layer, &owned->arena, error);
    }
    owned->report.layers = layers;
    return ULNA_OK;
}

static ulna_status fill(ulna_quantizer *quantizer, owned_report *owned, ulna_error *error) {
    const ulna_signature *entry = &quantizer->model->signatures[quantizer->signature];
    ulna_quantized_output *outputs;
    ULNA_TRY_NEW(outputs, &owned->arena, owned->report.output_count, error);
    for (size_t i = 0; i < owned->report.output_count; i++) {
        outputs[i] = (ulna_quantized_output){.error = NAN, .agreement = NAN};
        ULNA_TRY(copy_name(entry->output_names[i], &owned->arena, &outputs[i].name, error));
    }
    owned->report.outputs = outputs;
    if (quantizer->held_out_count > 0) {
        ulna_measured_error measured;
        ULNA_TRY(ulna_show_progress(quantizer, "Measuring the result", 0, 1, error));
        ULNA_TRY(
            ulna_measure_error(quantizer, quantizer->held_out_count, &measured, outputs, error));
        ULNA_TRY(ulna_measure_times(quantizer, &owned->report, error));
    }
    return list_layers(quantizer, owned, error);
}

ulna_status ulna_make_report(ulna_quantizer *quantizer, const ulna_model *quantized,
                             ulna_quantize_report **out_report, ulna_error *error) {
    ulna_memory *memory = quantizer->arena.memory;
    owned_report *owned;
    ULNA_TRY_ALLOCATE(owned, memory, 1, error);
    *owned = (owned_report){
        .report = {.bytes_before = constant_bytes(quantizer->source),
                   .bytes_after = constant_bytes(quantized),
                   .seconds_before = NAN,
                   .seconds_after = NAN,
                   .held_out_count = quantizer->held_out_count,
                   .output_count = (size_t)ulna_entry_graph(quantizer)->results.input_count},
        .arena = {.memory = ulna_memory_retain(memory)}};
    *out_report = &owned->report;
    return fill(quantizer, owned, error);
}

void ulna_quantize_report_free(ulna_quantize_report *report) {
    owned_report *owned = (owned_report *)report;
    if (owned) {
        ulna_memory *memory = owned->arena.memory;
        ulna_arena_clear(&owned->arena);
        ulna_memory_free(memory, owned);
        ulna_memory_release(memory);
    }
}
