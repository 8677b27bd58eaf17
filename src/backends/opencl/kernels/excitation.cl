// The end of a squeeze-and-excitation block: two small layers make a gate for each channel from the
// pooled values in buffer 1, and the epilogue applies the gates to the picture. Every group works
// out all of its picture's gates again, which costs less than two launches.
#include "inner_conv.cl"

// Slices of the group share out the depth, and each work-item has eight columns. Reads past the end
// repeat the last and are dropped, so that none waits for a branch.
INLINE void multiply(const ulna_gpu_inner_conv *layer, tensor weights, local const float *values,
                     local float8 *out_sums) {
    const uint packets = layer->padded_columns / 8;
    const uint slices = GROUP / packets;
    const uint slice = get_local_id(0) / packets;
    const uint column = get_local_id(0) % packets * 8;
    float8 sums = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint first = slice < slices ? slice : layer->depth; first < layer->depth;
         first += READS * slices) {
        VECTOR(INPUT, 8) read[READS];
        ULNA_UNROLL
        for (int n = 0; n < READS; n++) {
            read[n] =
                AT(INPUT, 8, weights,
                   min(first + n * slices, layer->depth - 1) * layer->padded_columns + column);
        }
        ULNA_UNROLL
        for (int n = 0; n < READS; n++) {
            const uint k = first + n * slices;
            const float8 more =
                mad((float8)values[min(k, layer->depth - 1)], PASTE(widen_, INPUT)(read[n]), sums);
            sums = k < layer->depth ? more : sums;
        }
    }
    out_sums[get_local_id(0)] = sums;
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float add_slices(const ulna_gpu_inner_conv *layer, local const float8 *sums, uint channel) {
    local const float *first = (local const float *)sums + column_of(layer, channel);
    const uint slices = min(8 * GROUP / layer->padded_columns, layer->depth);
    float total = 0;
    UNROLL_BY(8)
    for (uint slice = 0; slice < slices; slice++) {
        total += first[slice * layer->padded_columns];
    }
    return total;
}

KERNEL(ulna_gpu_excitation) {
    local float8 sums[GROUP];
    local float values[8 * GROUP];
    uint picture = get_group_id(0);
    const uint part = peel(&picture, p.parts);
    FOR_EACH(k, p.narrow.depth) {
        values[k] = LOAD(INPUT, BUFFER(1), picture * p.narrow.depth + k);
    }
    multiply(&p.narrow, BUFFER(2), values, sums);
    FOR_EACH(channel, p.narrow.columns) {
        values[channel] = NARROW(p.narrow, add_slices(&p.narrow, sums, channel), channel);
    }
    multiply(&p.wide, BUFFER(4), values, sums);
    FOR_EACH(channel, p.wide.columns) {
        values[channel] = WIDE(p.wide, add_slices(&p.wide, sums, channel), channel);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const epilogue ending = EPILOGUE;
    UNROLL_BY(4)
    for (uint at = (part * GROUP + get_local_id(0)) * WIDTH; at < p.elements;
         at += p.parts.value * GROUP * WIDTH) {
        uint pixel = at;
        const uint channel = peel(&pixel, p.channels);
        float gates[WIDTH];
        ULNA_UNROLL
        for (int lane = 0; lane < WIDTH; lane++) {
            gates[lane] = values[channel + lane];
        }
        finish(&ending, picture * p.elements + at, gates);
    }
}
