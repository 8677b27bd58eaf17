// Scatters buffer 1, by the indexes in buffer 2, into an output that already holds x. One work-item
// makes all the updates that could meet, in their order, so the result is the same in every run.
#include "scatter_update.cl"

KERNEL(ulna_gpu_picks) {
    uint outer = get_global_id(0);
    if (outer >= p.count) {
        return;
    }
    const uint inner = peel(&outer, p.inner);
    const epilogue ending = EPILOGUE;
    for (uint turn = 0; turn < p.turns.value; turn++) {
        const uint pick = (outer * p.turns.value + turn) * p.inner.value + inner;
        uint index;
        if (!find_pick(&p, BUFFER(2), BUFFER(5), pick, &index)) {
            return;
        }
        update(&p, &ending, BUFFER(0), BUFFER(1), pick, index);
    }
}
