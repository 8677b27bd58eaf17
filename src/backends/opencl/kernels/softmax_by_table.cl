// The 8-bit softmax of ops/normalize.h. Buffer 2 is its table, and `factor` the output's steps
// in 1.
#include "epilogue.cl"

#include "lines.cl"

#define SHARE LOAD(i32, BUFFER(2), largest - ELEMENT(0))

KERNEL(ulna_gpu_lines) {
    local long partials[GROUP];
    line own = find_line(&p);
    long largest = INT_MIN;
    FOR_EACH_PACKET(k, own) {
        largest = max(largest, (long)ELEMENT(0));
    }
    MERGE_LINE(long, largest, max, partials, own);
    long total = 0;
    FOR_EACH_PACKET(k, own) {
        total += SHARE;
    }
    MERGE_LINE(long, total, ADD, partials, own);

    const epilogue ending = EPILOGUE;
    const float steps = exact_divide(p.factor, total);
    FOR_EACH_PACKET(k, own) {
        finish_one(&ending, element_of(&p, own, k), (float)SHARE * steps);
    }
}
