// Asks the back ends about a few nodes, by the rule that compiling follows, and compiles nothing.
#include "runtime/compiled.h"

static ulna_status ask(ulna_compiled *compiled, const ulna_node *first, const ulna_options *options,
                       ulna_error *error) {
    ULNA_TRY(ulna_options_copy(options, compiled->memory, &compiled->options, error));
    ULNA_TRY(ulna_open_engines(compiled, error));
    ulna_graph tail = *first->graph;
    tail.first = (ulna_node *)first;
    return ulna_partition(compiled, &(ulna_program){.graph = &tail}, error);
}

ulna_status ulna_check_support(const ulna_node *first, const ulna_options *options,
                               ulna_error *error) {
    ulna_compiled *compiled;
    ULNA_TRY(ulna_compiled_create(options, first->graph->model->memory, &compiled, error));
    const ulna_status status = ask(compiled, first, options, error);
    ulna_compiled_free(compiled);
    return status;
}
