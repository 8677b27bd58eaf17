// Elementwise layers that follow no other kernel: a chain alone, whose inputs are all operands.
#include "chain.cl"

KERNEL(ulna_gpu_map) {
    const uint item = get_global_id(0);
    if (item < p.count) {
        const chain ending = CHAIN;
        const VALUE(START) unused[WIDTH] = {0};
        finish(&ending, item * WIDTH, unused);
    }
}
