// Gathers from buffer 1 by the indexes in buffer 2.
#include "chain.cl"

#include "picks.cl"

KERNEL(ulna_gpu_picks) {
    const uint item = get_global_id(0);
    uint index;
    if (item < p.count && find_pick(&p, BUFFER(2), BUFFER(5), item, &index)) {
        const chain ending = CHAIN;
        finish_one(&ending, item, LOAD(START, BUFFER(1), index));
    }
}
