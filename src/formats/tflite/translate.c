// Makes a graph for each of a model's entry points.
#include "formats/tflite/translate.h"

#include <string.h>

#include "formats/tflite/scope.h"

enum {
    MOST_LISTED = 64,  // Missing operators in one message.
    MOST_REPEATS = 64, // How many times over, on average, a model's subgraphs are translated.
    SPARE_WORK = 1 << 20,
    LEAST_SPARE_WORK = 1 << 14, // However low max_nodes is, which otherwise caps it.
};

static ulna_status check_operators(const ulna_tflite_translator *translator, ulna_error *error) {
    const ulna_tflite_description *description = translator->description;
    const ulna_tflite_operator *missing[MOST_LISTED];
    int count = 0;
    for (int32_t s = 0; s < description->subgraph_count; s++) {
        const ulna_tflite_subgraph *subgraph = &description->subgraphs[s];
        for (int32_t i = 0; i < subgraph->operator_count && count < MOST_LISTED; i++) {
            const ulna_tflite_operator *operation = &subgraph->operators[i];
            bool is_new = !ulna_tflite_find_rule(translator, operation);
            for (int j = 0; is_new && j < count; j++) {
                is_new = strcmp(missing[j]->name, operation->name) != 0;
            }
            if (is_new) {
                missing[count++] = operation;
            }
        }
    }
    if (count == 0) {
        return ULNA_OK;
    }
    ulna_error_set(error, ULNA_UNSUPPORTED, "unsupported operator%s:", count > 1 ? "s" : "");
    for (int i = 0; i < count; i++) {
        ulna_error_append(error, "%s %s%s", i ? "," : "", missing[i]->name,
                          missing[i]->is_custom ? " (custom)" : "");
    }
    return ULNA_UNSUPPORTED;
}

static void build_entry(ulna_tflite_translator *translator, ulna_builder *builder,
                        const ulna_tflite_subgraph *subgraph) {
    const ulna_tflite_list inputs = subgraph->inputs;
    const ulna_tflite_list outputs = subgraph->outputs;
    ulna_tflite_value *arguments =
        ulna_tflite_scratch(translator, builder, (size_t)inputs.count, sizeof *arguments);
    ulna_tensor **tensors =
        ulna_tflite_scratch(translator, builder, (size_t)outputs.count, sizeof *tensors);
    if (!arguments || !tensors) {
        return;
    }
    for (int32_t i = 0; i < inputs.count; i++) {
        const ulna_tflite_tensor *input = &subgraph->tensors[inputs.items[i]];
        const ulna_type type = ulna_tflite_type_of(builder, input);
        const ulna_shape shape = ulna_tflite_open_shape(input->shape, input->dynamic_axes);
        arguments[i].tensor = ulna_build_input(builder, &type, &shape);
    }
    const ulna_tflite_value *results =
        ulna_tflite_expand(translator, builder, subgraph, 0, arguments);
    for (int32_t i = 0; results && i < outputs.count; i++) {
        tensors[i] = results[i].tensor;
        // An operator that changes nothing hands on its input, which has an inner tensor's name.
        if (tensors[i] && tensors[i]->producer) {
            tensors[i]->name = subgraph->tensors[outputs.items[i]].name;
        }
    }
    ulna_build_outputs(builder, tensors, outputs.count);
}

static void set_names(const ulna_tflite_subgraph *subgraph, ulna_tflite_list tensors,
                      const char **chosen, const char **out_names) {
    for (int32_t i = 0; i < tensors.count; i++) {
        out_names[i] = chosen && chosen[i] ? chosen[i] : subgraph->tensors[tensors.items[i]].name;
    }
}

// `graphs` has each subgraph's graph, once it is made.
static ulna_status add_signature(ulna_tflite_translator *translator,
                                 const ulna_tflite_signature *source, ulna_graph **graphs,
                                 ulna_error *error) {
    const ulna_tflite_subgraph *subgraph = &translator->description->subgraphs[source->subgraph];
    ulna_graph **graph = &graphs[source->subgraph];
    if (!*graph) {
        ULNA_TRY(ulna_model_add_graph(translator->model, graph, error));
        ulna_builder builder = ulna_build_into(*graph, error);
        build_entry(translator, &builder, subgraph);
        ULNA_TRY(builder.status);
    }
    ulna_signature *signature;
    ULNA_TRY(ulna_model_add_signature(translator->model, source->name, *graph, &signature, error));
    set_names(subgraph, subgraph->inputs, source->input_names, signature->input_names);
    set_names(subgraph, subgraph->outputs, source->output_names, signature->output_names);
    return ULNA_OK;
}

static ulna_status add_signatures(ulna_tflite_translator *translator, ulna_error *error) {
    const ulna_tflite_description *description = translator->description;
    ulna_graph **graphs;
    ULNA_TRY_NEW(graphs, &translator->scratch, (size_t)description->subgraph_count, error);
    if (description->signature_count == 0) {
        return add_signature(translator, &(ulna_tflite_signature){.name = "main"}, graphs, error);
    }
    for (int32_t i = 0; i < description->signature_count; i++) {
        ULNA_TRY(add_signature(translator, &description->signatures[i], graphs, error));
    }
    return ULNA_OK;
}

ulna_status ulna_tflite_translate(const ulna_tflite_description *description,
                                  const ulna_options *options, ulna_model *model,
                                  ulna_error *error) {
    ulna_tflite_translator translator = {
        .description = description,
        .options = options,
        .model = model,
        .scratch = {.memory = model->memory},
        .work_left = (int64_t)fmin(SPARE_WORK, LEAST_SPARE_WORK + model->limits.max_nodes)};
    for (int32_t i = 0; i < description->subgraph_count; i++) {
        const ulna_tflite_subgraph *subgraph = &description->subgraphs[i];
        translator.work_left +=
            MOST_REPEATS * ((int64_t)subgraph->tensor_count + subgraph->operator_count);
    }
    ULNA_TRY(check_operators(&translator, error));
    const ulna_status status = add_signatures(&translator, error);
    ulna_arena_clear(&translator.scratch);
    return status;
}
