// Pushes flow along shortest paths until none is left.
#include "quantizer/min_cut.h"

#include <math.h>
#include <string.h>

// Edges come in pairs, each the reverse of the other.
typedef struct ulna_cut_edge {
    size_t to;
    double room;
    struct ulna_cut_edge *next; // From the same vertex.
} edge;

typedef struct search {
    edge **first_edges; // By vertex, as are the next two.
    edge **arrivals;
    bool *is_reached;
    size_t *queue;
} search;

ulna_status ulna_cut_add_edge(ulna_cut_graph *graph, size_t from, size_t to, double cost,
                              ulna_error *error) {
    ULNA_TRY_APPEND(graph->edges, graph->edge_count, ((edge){to, cost, NULL}), graph->arena, error);
    ULNA_TRY_APPEND(graph->edges, graph->edge_count, ((edge){from, 0, NULL}), graph->arena, error);
    return ULNA_OK;
}

static edge *reverse_of(const ulna_cut_graph *graph, const edge *forward) {
    return &graph->edges[(forward - graph->edges) ^ 1];
}

static bool find_path(const ulna_cut_graph *graph, const search *paths) {
    memset(paths->is_reached, 0, graph->vertex_count * sizeof *paths->is_reached);
    paths->is_reached[ULNA_CUT_SOURCE] = true;
    paths->queue[0] = ULNA_CUT_SOURCE;
    for (size_t head = 0, end = 1; head < end && !paths->is_reached[ULNA_CUT_SINK]; head++) {
        for (edge *each = paths->first_edges[paths->queue[head]]; each; each = each->next) {
            if (each->room > 0 && !paths->is_reached[each->to]) {
                paths->is_reached[each->to] = true;
                paths->arrivals[each->to] = each;
                paths->queue[end++] = each->to;
            }
        }
    }
    return paths->is_reached[ULNA_CUT_SINK];
}

static void push_flow(ulna_cut_graph *graph, edge *const *arrivals) {
    double flow = INFINITY;
    for (edge *each = arrivals[ULNA_CUT_SINK]; each; each = arrivals[reverse_of(graph, each)->to]) {
        flow = fmin(flow, each->room);
    }
    for (edge *each = arrivals[ULNA_CUT_SINK]; each; each = arrivals[reverse_of(graph, each)->to]) {
        each->room -= flow;
        reverse_of(graph, each)->room += flow;
    }
    graph->cost += flow;
}

ulna_status ulna_cut_solve(ulna_cut_graph *graph, bool **out_is_with_source, ulna_error *error) {
    search paths;
    ULNA_TRY_NEW(paths.first_edges, graph->arena, graph->vertex_count, error);
    ULNA_TRY_NEW(paths.arrivals, graph->arena, graph->vertex_count, error);
    ULNA_TRY_NEW(paths.is_reached, graph->arena, graph->vertex_count, error);
    ULNA_TRY_NEW(paths.queue, graph->arena, graph->vertex_count, error);
    for (size_t i = 0; i < graph->edge_count; i++) {
        edge **first = &paths.first_edges[graph->edges[i ^ 1].to];
        graph->edges[i].next = *first;
        *first = &graph->edges[i];
    }
    while (find_path(graph, &paths)) {
        push_flow(graph, paths.arrivals);
    }
    *out_is_with_source = paths.is_reached;
    return ULNA_OK;
}
