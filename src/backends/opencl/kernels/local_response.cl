// Local response normalization of buffer 1, over a window of AXES axes.
#include "chain.cl"

KERNEL(ulna_gpu_local_response) {
    const uint item = get_global_id(0);
    if (item >= p.count) {
        return;
    }
    real squares = 0;
    for (uint tap = 0; tap < p.window_count; tap++) {
        uint own = divide(item, p.inner);
        uint taps = tap;
        uint index = item;
        bool is_inside = true;
        ULNA_UNROLL
        for (int k = 0; k < AXES; k++) {
            const ulna_gpu_axis axis = p.window.axes[k];
            const int distance = taps % axis.strides[1] - min(p.before, (int)axis.size.value - 1);
            is_inside &= peel(&own, axis.size) + distance < axis.size.value;
            index += distance * axis.strides[0];
            taps /= axis.strides[1];
        }
        const real value = is_inside ? REAL_INPUT(BUFFER(1), index, p) : 0;
        squares += value * value;
    }
    const chain ending = CHAIN;
    finish_one(&ending, item,
               REAL_INPUT(BUFFER(1), item, p) / pow(p.k + p.alpha * squares, (real)p.beta));
}
