// `ulna info`: a model's inputs and outputs, and the steps that would run it.
#include "base/table.h"
#include "model/inputs.h"
#include "report/describe.h"

#include <stdlib.h>
#include <string.h>

typedef struct port_list {
    const char *heading;
    const char *key;
    size_t (*count)(const ulna_compiled *);
    const ulna_tensor *(*tensor)(const ulna_compiled *, size_t);
} port_list;

static const port_list ports[] = {
    {"Inputs", "inputs", ulna_compiled_input_count, ulna_compiled_input},
    {"Outputs", "outputs", ulna_compiled_output_count, ulna_compiled_output},
};

static void print_ports(const ulna_compiled *compiled, const port_list *list) {
    printf("\n%s\n", list->heading);
    table rows = table_create(">||||");
    for (size_t i = 0; i < list->count(compiled); i++) {
        const ulna_tensor *tensor = list->tensor(compiled, i);
        table_add(&rows, "%zu", i);
        table_add(&rows, "%s", ulna_tensor_name(tensor));
        table_add(&rows, "%s", ulna_dtype_name(ulna_tensor_dtype(tensor)));
        table_add(&rows, "%s", tensor_shape_phrase(tensor).text);
        table_add(&rows, "%s", quantization_phrase(tensor).text);
    }
    table_print(&rows, 2);
}

static void print_signatures(const ulna_model *model) {
    const size_t count = ulna_model_signature_count(model);
    for (size_t i = 0; count > 1 && i < count; i++) {
        printf("%s  ", i == 0 ? "\nSignatures\n" : "");
        text_print(stdout, ulna_model_signature_name(model, i));
        putchar('\n');
    }
}

static void print_steps(const ulna_session *session) {
    const size_t count = ulna_session_step_count(session);
    table rows = table_create(">Step|Operators|Back end|Kernel|Type|Shapes|Layers");
    table fallbacks = table_create(">|");
    double operations = 0;
    size_t fallback_count = 0;
    for (size_t i = 0; i < count; i++) {
        const ulna_step *step = ulna_session_step(session, i);
        const ulna_tensor *result = ulna_step_output(step, 0);
        table_add(&rows, "%zu", i);
        table_add(&rows, "%s", ulna_step_operators(step));
        table_add(&rows, "%s", ulna_step_backend(step));
        table_add(&rows, "%s", ulna_step_kernel(step));
        table_add(&rows, "%s", result ? ulna_dtype_name(ulna_tensor_dtype(result)) : "");
        table_add(&rows, "%s", step_shapes_phrase(step).text);
        table_add(&rows, "%s", step_layers_phrase(step).text);
        operations += ulna_step_operations(step);
        if (ulna_step_fallback_reason(step)) {
            table_add(&fallbacks, "%zu", i);
            table_add(&fallbacks, "%s", ulna_step_fallback_reason(step));
            fallback_count++;
        }
    }
    printf("\n%s, %.4g million operations\n", phrase_count(count, "step").text, operations / 1e6);
    table_print(&rows, 2);
    if (fallback_count > 0) {
        printf("\n%s fell back\n", phrase_count(fallback_count, "step").text);
    }
    table_print(&fallbacks, 2);
}

static void print_text(const engine *loaded, bool is_planned) {
    text_print(stdout, loaded->path);
printf(" (%s)\n", ulna_model_format(loaded->model));
    print_signatures(loaded->model);
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        print_ports(loaded->compiled, &ports[i]);
    }
    if (is_planned) {
        print_steps(loaded->session);
    }
}

static void print_json(const engine *loaded, bool is_planned) {
    json *document = json_put_object(NULL, NULL);
    json_put_text(document, "model", loaded->path);
json_put_text(document, "format", ulna_model_format(loaded->model));
    json *signatures = json_put_list(document, "signatures");
    for (size_t i = 0; i < ulna_model_signature_count(loaded->model); i++) {
        json_put_text(signatures, NULL, ulna_model_signature_name(loaded->model, i));
    }
    for (const port_list *each = ports; each < ports + COUNT_OF(ports); each++) {
        json *list = json_put_list(document, each->key);
        for (size_t i = 0; i < each->count(loaded->compiled); i++) {
            json_put_tensor(list, each->tensor(loaded->compiled, i));
        }
    }
    json *steps = json_put_list(document, "steps");
    for (size_t i = 0; is_planned && i < ulna_session_step_count(loaded->session); i++) {
        json_put_step(steps, NULL, ulna_session_step(loaded->session, i));
    }
    json_print(document, stdout);
}

static int info(const arguments *given) {
    engine loaded = engine_open(given);
    inputs feed = inputs_create(&loaded, given);
    ulna_error error;
    const bool is_planned = inputs_plan(&feed, &error);
    if (!is_planned && !feed.has_guessed_sizes) {
        fail("%s", error.message);
    }
    if (flag_is_given(given, "json")) {
        print_json(&loaded, is_planned);
    } else {
        print_text(&loaded, is_planned);
        if (is_planned && feed.has_guessed_sizes) {
            puts("\nThe steps take dynamic sizes as 1: set them with --shape.");
        }
    }
    if (!is_planned) {
        warn("the steps cannot be shown: %s", error.message);
    }
    inputs_free(&feed);
    engine_close(&loaded);
    return EXIT_SUCCESS;
}

const command info_command = {
    .name = "info",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Show a model's inputs, outputs and steps",
    .description = "Shows a model's inputs and outputs, and each step that would run it: its back\n"
                   "end, its kernel, and why a preferred back end declined it.",
    .flags = {shape_flags, json_flags, engine_flags},
    .examples = "ulna info mobilenet.tflite\n"
                "ulna info encoder.onnx --shape tokens=1x128 -b gpu,cpu --json",
    .run = info,
};
