// Checks a finished model against the limits. The builder has done so for those that the model was
// loaded with; but it may be compiled with others, and a file may list its bodies side by side.
#include "base/arithmetic.h"
#include "runtime/compiled.h"

static ulna_status check_sizes(const ulna_model *model, const ulna_limits *limits,
                               ulna_error *error) {
    const double max_bytes = limits->max_tensor_bytes;
    double nodes = 0;
    for (int g = 0; g < model->graph_count; g++) {
        const ulna_graph *graph = model->graphs[g];
        for (int i = 0; i < graph->input_count; i++) {
            ULNA_TRY(ulna_check_tensor_size(graph->inputs[i], max_bytes, error));
        }
        ULNA_FOR_EACH_NODE (node, graph) {
            nodes++;
            for (int i = 0; i < node->output_count; i++) {
                const ulna_status status =
                    ulna_check_tensor_size(node->outputs[i], max_bytes, error);
                ULNA_TRY(ulna_blame(node->origins, status, error));
            }
        }
    }
    return ulna_check_node_count(limits, nodes, error);
}

// Whether the graph's bodies nest at most `room` deep. `heights` remembers, by graph index, one
// more than the depth of the bodies below each graph that has been seen.
static bool nesting_fits(const ulna_graph *graph, int room, int *heights) {
    if (!heights[graph->index] && room >= 0) {
        int height = 1;
        ULNA_FOR_EACH_NODE (node, graph) {
            for (size_t i = 0; ulna_node_body(node, i); i++) {
                const ulna_graph *body = ulna_node_body(node, i);
                if (!nesting_fits(body, room - 1, heights)) {
                    return false;
                }
                height = (int)ulna_max(height, heights[body->index] + 1);
            }
        }
        heights[graph->index] = height;
    }
    return room >= 0 && heights[graph->index] <= room + 1;
}

ulna_status ulna_check_limits(const ulna_model *model, const ulna_options *options,
                              ulna_error *error) {
    const ulna_limits limits = ulna_limits_of(options);
    if (limits.max_nodes < model->limits.max_nodes ||
        limits.max_tensor_bytes < model->limits.max_tensor_bytes) {
        ULNA_TRY(check_sizes(model, &limits, error));
    }
    if (model->graph_count <= limits.max_nesting) {
        return ULNA_OK;
    }
    ulna_arena scratch = {.memory = model->memory};
    int *heights;
    ULNA_TRY_NEW(heights, &scratch, model->graph_count, error);
    bool fits = true;
    for (int g = 0; fits && g < model->graph_count; g++) {
        fits = nesting_fits(model->graphs[g], limits.max_nesting, heights);
    }
    ulna_arena_clear(&scratch);
    return fits ? ULNA_OK : ulna_check_nesting(&limits, limits.max_nesting + 1, error);
}
