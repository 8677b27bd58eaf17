// What the public interface tells of the source layers behind a node or a step.
#include "runtime/plan.h"

// Of the nodes from `first` to `last`, the layer with the least id above that of `previous`, which
// may be NULL.
static const ulna_origin *next_layer(const ulna_node *first, const ulna_node *last,
                                     const ulna_origin *previous) {
    const ulna_origin *least = NULL;
    for (const ulna_node *node = first; node != last->next; node = node->next) {
        const ulna_origin *origin = node->origins;
        while (origin && previous && origin->id <= previous->id) {
            origin = origin->next;
        }
        least = origin && (!least || origin->id < least->id) ? origin : least;
    }
    return least;
}

static size_t count_layers(const ulna_node *first, const ulna_node *last) {
    size_t count = 0;
    for (const ulna_origin *layer = NULL; (layer = next_layer(first, last, layer));) {
        count++;
    }
    return count;
}

// Past the last layer, one with the id -1 and no name.
static ulna_origin find_layer(const ulna_node *first, const ulna_node *last, size_t index) {
    const ulna_origin *layer = next_layer(first, last, NULL);
    for (; layer && index; index--) {
        layer = next_layer(first, last, layer);
    }
    return layer ? *layer : (ulna_origin){.id = -1};
}

size_t ulna_node_layer_count(const ulna_node *node) {
    return count_layers(node, node);
}

int ulna_node_layer_id(const ulna_node *node, size_t index) {
    return find_layer(node, node, index).id;
}

const char *ulna_node_layer_name(const ulna_node *node, size_t index) {
    return find_layer(node, node, index).name;
}

size_t ulna_step_layer_count(const ulna_step *step) {
    return count_layers(step->first, step->spec.last);
}

int ulna_step_layer_id(const ulna_step *step, size_t index) {
    return find_layer(step->first, step->spec.last, index).id;
}

const char *ulna_step_layer_name(const ulna_step *step, size_t index) {
    return find_layer(step->first, step->spec.last, index).name;
}
