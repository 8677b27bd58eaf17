// A pointwise convolution and the depthwise one that follows it, as in an inverted bottleneck.
// Buffers 1 to 4 are the input, the first one's weights and bias, and the second one's weights.
//
// A group makes CHANNELS channels of a square patch. First each work-item expands one pixel of the
// region that the patch sees, and then each makes WIDTH channels of one output.
#include "inner_conv.cl"

#define CHANNELS 8

typedef PACKET(f32, CHANNELS) channels;

INLINE void stage_weights(const ulna_gpu_pointwise_depthwise *p, tensor weights, uint first_channel,
                          local float *target) {
    const uint column = column_of(&p->first, first_channel + get_local_id(0) % CHANNELS);
    UNROLL_BY(4)
    for (uint n = get_local_id(0); n < p->first.depth * CHANNELS; n += GROUP) {
        target[n] = LOAD(INPUT, weights, n / CHANNELS * p->first.padded_columns + column);
    }
}

INLINE float8 expand(const ulna_gpu_pointwise_depthwise *p, tensor input, uint pixel,
                     local const float8 *weights) {
    float8 sums = 0;
    UNROLL_BY(4)
    for (uint k = 0; k < p->first.depth; k += 8) {
        PACKET(INPUT, 8) packet;
        packet.whole = AT(INPUT, 8, input, pixel * p->first.depth + k);
        ULNA_UNROLL
        for (int lane = 0; lane < 8; lane++) {
            sums = mad((float8)DECODE(INPUT, packet.lanes[lane]), weights[k + lane], sums);
        }
    }
    return sums;
}

// `corner` is the first of the window's pixels in the region.
INLINE void convolve(const ulna_gpu_pointwise_depthwise *p, local const float *corner,
                     tensor weights, uint channel, float *sums) {
    ULNA_UNROLL
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
        local const float *pixel = corner + (tap / TAPS * p->region.value + tap % TAPS) * CHANNELS;
        PACKET(INPUT, WIDTH) packet;
        packet.whole = AT(INPUT, WIDTH, weights, tap * p->blocks.value * CHANNELS + channel);
        ULNA_UNROLL
        for (int lane = 0; lane < WIDTH; lane++) {
            sums[lane] = mad(pixel[lane], DECODE(INPUT, packet.lanes[lane]), sums[lane]);
        }
    }
}

KERNEL(ulna_gpu_pointwise_depthwise) {
    local float8 weights[MAX_DEPTH];
    local float8 region[GROUP];
    const ulna_gpu_window *w = &p.window;
    uint batch = get_group_id(0);
    const uint first_channel = peel(&batch, p.blocks) * CHANNELS;
    const uint left = peel(&batch, p.column_tiles) * p.patch.value;
    const uint top = peel(&batch, p.row_tiles) * p.patch.value;
    stage_weights(&p, BUFFER(2), first_channel, (local float *)weights);
    barrier(CLK_LOCAL_MEM_FENCE);

    uint row = get_local_id(0);
    const uint x = left * w->x.stride.value - w->x.pad_before + peel(&row, p.region);
    const uint y = top * w->y.stride.value - w->y.pad_before + row;
    const bool is_inside = row < p.region.value && x < (uint)w->x.input && y < (uint)w->y.input;
    const uint pixel = (batch * w->y.input + y) * w->x.input + x;
    channels expanded = {(float8)0};
    if (is_inside) {
        expanded.whole = expand(&p, BUFFER(1), pixel, weights);
        ULNA_UNROLL
        for (int lane = 0; lane < CHANNELS; lane++) {
            expanded.lanes[lane] = FIRST(p.first, expanded.lanes[lane], first_channel + lane);
        }
    }
    region[get_local_id(0)] = expanded.whole;
    barrier(CLK_LOCAL_MEM_FENCE);

    const epilogue ending = EPILOGUE;
    for (uint n = get_local_id(0) * WIDTH; n < p.patch.value * p.patch.value * CHANNELS;
         n += GROUP * WIDTH) {
        uint down = n / CHANNELS;
        const uint across = peel(&down, p.patch);
        if (top + down < w->y.output.value && left + across < w->x.output.value) {
            const uint channel = first_channel + n % CHANNELS;
            const uint place =
                (batch * w->y.output.value + top + down) * w->x.output.value + left + across;
            const uint index = place * p.blocks.value * CHANNELS + channel;
            operands others;
            fetch_operands(&ending, index, channel, &others);
            float sums[WIDTH] = {0};
            const uint corner = (down * p.region.value + across) * w->x.stride.value;
            convolve(&p, (local const float *)&region[corner] + n % CHANNELS, BUFFER(4), channel,
                     sums);
            finish_with(&ending, &others, index, sums);
        }
    }
}
