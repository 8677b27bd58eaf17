// Which channels of a graph's tensors can be multiplied by a positive factor, and which must then
// have the same one. That holds where only products make and read them, and all between commutes
// with the factor: the makers' weights can then multiply by it, and the readers' divide.
#ifndef ULNA_QUANTIZER_CHANNEL_SETS_H
#define ULNA_QUANTIZER_CHANNEL_SETS_H

#include "quantizer/quantizer.h"

enum {
    ULNA_FIXED_CHANNELS = 0 // The set of those that cannot have a factor.
};

// Whether the node, which may be NULL, is a product whose weights can absorb factors. Rounding a
// scaled weight to 16 bits would change the float model.
static inline bool ulna_absorbs_factors(const ulna_quantizer *quantizer, const ulna_node *node) {
    const ulna_candidate *candidate = ulna_candidate_of(quantizer, node);
    return candidate && candidate->form == ULNA_FORM_PRODUCT && ulna_is_float32(node->inputs[1]);
}

// The channels of all tensors are numbered from 1, and a set has the lowest of its numbers.
typedef struct ulna_channel_sets {
    int64_t count;
    int64_t *first_channels; // By tensor id.
    int64_t *sets;           // By channel.
} ulna_channel_sets;

// The channels that are numbered: those of float32 tensors that have a known count.
static inline int64_t ulna_scalable_channels(const ulna_tensor *tensor) {
    return ulna_is_float32(tensor) ? ulna_channel_count(tensor) : 0;
}

ulna_status ulna_find_channel_sets(const ulna_quantizer *quantizer, const ulna_graph *graph,
                                   ulna_arena *arena, ulna_channel_sets *out_sets,
                                   ulna_error *error);

// The set of each of the tensor's channels.
static inline const int64_t *ulna_channel_sets_of(const ulna_channel_sets *sets,
                                                  const ulna_tensor *tensor) {
    return sets->sets + sets->first_channels[tensor->id];
}

#endif
