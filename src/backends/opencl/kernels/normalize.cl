// Layer, instance, RMS and L2 normalization of each line. `factor` is epsilon, and the chain
// applies the scale and the bias.
#include "chain.cl"

#include "lines.cl"

#define ELEMENT(k) ((real)REAL_INPUT(BUFFER(1), element_of(&p, own, k), p))

KERNEL(ulna_gpu_lines) {
    local real partials[GROUP];
    const line own = find_line(&p);
    real centre = 0;
#if IS_CENTRED
    FOR_EACH_ELEMENT(k, own) {
        centre += ELEMENT(k);
    }
    MERGE_LANES(centre, ADD, partials, own);
    centre /= p.length;
#endif
    real squares = 0;
    FOR_EACH_ELEMENT(k, own) {
        squares += (ELEMENT(k) - centre) * (ELEMENT(k) - centre);
    }
    MERGE_LANES(squares, ADD, partials, own);
    const real spread = sqrt(!IS_L2               ? squares / p.length + p.factor
                             : squares < p.factor ? p.factor
                                                  : squares);
    const chain ending = CHAIN;
    FOR_EACH_ELEMENT(k, own) {
        finish_one(&ending, element_of(&p, own, k), (ELEMENT(k) - centre) / spread);
    }
}
