// The minimum cut of a directed graph, by Edmonds and Karp's maximum flow.
#ifndef ULNA_QUANTIZER_MIN_CUT_H
#define ULNA_QUANTIZER_MIN_CUT_H

#include "base/arena.h"

enum {
    ULNA_CUT_SOURCE,
    ULNA_CUT_SINK,
    ULNA_CUT_FIRST_VERTEX
};

// Start one as `(ulna_cut_graph){.arena = arena, .vertex_count = count}`.
typedef struct ulna_cut_graph {
    ulna_arena *arena;
    size_t vertex_count;
    struct ulna_cut_edge *edges;
    size_t edge_count;
    double cost; // Of the cut, once it is solved.
} ulna_cut_graph;

// `cost` is paid if `from` is on the source's side and `to` is not. It may be infinite.
ulna_status ulna_cut_add_edge(ulna_cut_graph *graph, size_t from, size_t to, double cost,
                              ulna_error *error);
// Gives, for each vertex, whether it is on the source's side. Of equal cuts, that side is the
// smallest. It uses the graph up.
ulna_status ulna_cut_solve(ulna_cut_graph *graph, bool **out_is_with_source, ulna_error *error);

#endif
