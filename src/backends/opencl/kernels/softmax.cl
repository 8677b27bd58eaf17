// Softmax along each line. `factor` is beta.
#include "chain.cl"

#include "lines.cl"

#define LOGIT(k) ((real)REAL_INPUT(BUFFER(1), element_of(&p, own, k), p) * p.factor)

KERNEL(ulna_gpu_lines) {
    local real partials[GROUP];
    const line own = find_line(&p);
    real largest = -INFINITY;
    FOR_EACH_ELEMENT(k, own) {
        largest = fmax(largest, LOGIT(k));
    }
    MERGE_LANES(largest, fmax, partials, own);
    real total = 0;
    FOR_EACH_ELEMENT(k, own) {
        total += exp(LOGIT(k) - largest);
    }
    MERGE_LANES(total, ADD, partials, own);

    const chain ending = CHAIN;
    FOR_EACH_ELEMENT(k, own) {
        const real shifted = LOGIT(k) - largest;
        finish_one(&ending, element_of(&p, own, k),
                   IS_LOG ? shifted - log(total) : exp(shifted) / total);
    }
}
