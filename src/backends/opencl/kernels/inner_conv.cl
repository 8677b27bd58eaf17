// For kernels that hold a ulna_gpu_inner_conv. Its weights and bias have the type INPUT.
#include "epilogue.cl"

// Where a channel is in a row of the weights.
INLINE uint column_of(const ulna_gpu_inner_conv *layer, uint channel) {
    return layer->is_interleaved ? ulna_gpu_interleave(channel) : channel;
}

#define INNER_RESULT(activation, has_bias, bias, layer, sum, channel)                              \
    activation(                                                                                    \
        bound((sum) + (has_bias ? LOAD(INPUT, bias, channel) : 0), (layer).low, (layer).high),     \
        (layer).alpha, (layer).beta)
