// Local response normalization of buffer 1, over a window of AXES axes.
#include "chain.cl"

KERNEL(ulna_gpu_local_response) {
    const uint item = get_global_id(0);
    if (item >= p.count) {
        return;
    }
    fine squares = 0;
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
        const fine value = fine_of(is_inside ? REAL_INPUT(BUFFER(1), index, p) : 0);
        squares = fine_add(squares, fine_mul(value, value));
    }
    const fine base = fine_add(fine_of(p.k), fine_mul(fine_of(p.alpha), squares));
    const chain ending = CHAIN;
    finish_one(&ending, item,
               fine_div(fine_of(REAL_INPUT(BUFFER(1), item, p)), fine_pow(base, p.beta)));
}
