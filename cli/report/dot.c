// Writes each of a model's graphs as DOT.
#include "report/dot.h"

#include "report/describe.h"
#include "report/diagram.h"

#include <string.h>

static void write_line(FILE *stream, const char *text) {
    text_print_quoted(stream, text);
    fputs(*text ? "\\n" : "", stream);
}

// Several parameters to a line, so that a box stays narrow.
static void write_parameters(FILE *stream, const ulna_node *node) {
    enum {
        LINE_BYTES = 36
    };
    string_list parameters = {0};
    string_list_add_parts(&parameters, node_parameters_phrase(node).text, ' ');
    phrase line = {""};
    for (size_t i = 0; i < parameters.count; i++) {
        if (strlen(line.text) + strlen(parameters.items[i]) > LINE_BYTES) {
            write_line(stream, line.text);
            line = (phrase){""};
        }
        phrase_append(&line, "%s%s", *line.text ? " " : "", parameters.items[i]);
    }
    write_line(stream, line.text);
    string_list_free(&parameters);
}

static size_t graph_number(const ulna_model *model, const ulna_graph *graph) {
    size_t number = 0;
    while (number < ulna_model_graph_count(model) && ulna_model_graph(model, number) != graph) {
        number++;
    }
    return number;
}

static void write_node(FILE *stream, const ulna_node *node, const ulna_model *model,
                       const char *backend) {
    fprintf(stream, "fillcolor=\"%s\" label=\"", backend_colour(backend));
    write_line(stream, backend ? phrase_format("%s on %s", ulna_node_operator(node), backend).text
                               : ulna_node_operator(node));
    write_line(stream, node_layers_phrase(node).text);
    write_parameters(stream, node);
    for (size_t i = 0; i < ulna_node_input_count(node) && i < 4; i++) {
        const ulna_tensor *tensor = ulna_node_input(node, i);
        if (tensor && ulna_tensor_is_constant(tensor)) {
            write_line(stream, phrase_format("constant %s", tensor_phrase(tensor).text).text);
        }
    }
    for (size_t i = 0; ulna_node_body(node, i); i++) {
        fprintf(stream, "runs graph %zu\\n", graph_number(model, ulna_node_body(node, i)));
    }
}

static void write_graph(FILE *stream, const ulna_model *model, size_t number,
                        const ulna_compiled *compiled) {
    diagram drawing = diagram_of_graph(ulna_model_graph(model, number));
    for (size_t i = 0; i < drawing.box_count; i++) {
        const box *each = &drawing.boxes[i];
        fprintf(stream, "  g%zu_%zu [", number, i);
        if (each->node) {
            write_node(stream, each->node, model,
                       compiled ? ulna_compiled_node_backend(compiled, each->node) : NULL);
        } else {
            fputs("shape=ellipse fillcolor=white label=\"", stream);
            write_line(stream, name_phrase(ulna_tensor_name(each->port)).text);
        }
        fputs("\"];\n", stream);
    }
    for (size_t i = 0; i < drawing.arrow_count; i++) {
        const arrow *each = &drawing.arrows[i];
        fprintf(stream, "  g%zu_%zu -> g%zu_%zu [label=\" ", number, each->from, number, each->to);
        write_line(stream, tensor_phrase(each->tensor).text);
        fputs("\"];\n", stream);
    }
    diagram_free(&drawing);
}

void dot_write(FILE *stream, const ulna_model *model, const ulna_compiled *compiled) {
    fputs("digraph model {\n"
          "  graph [fontname=Helvetica ranksep=0.3];\n"
          "  node [fontname=Helvetica fontsize=10 shape=box style=\"rounded,filled\"];\n"
          "  edge [fontname=Helvetica fontsize=9];\n",
          stream);
    const size_t count = ulna_model_graph_count(model);
    for (size_t i = 0; i < count; i++) {
        if (count > 1) {
            fprintf(stream, "subgraph cluster_%zu {\n  label=\"graph %zu\";\n", i, i);
        }
        write_graph(stream, model, i, compiled);
        fputs(count > 1 ? "}\n" : "", stream);
    }
    fputs("}\n", stream);
}
