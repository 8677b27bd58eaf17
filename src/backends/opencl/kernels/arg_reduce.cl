// The position of each line's best element.
#include "ranking.cl"

#include "lines.cl"

INLINE candidate earlier(candidate a, candidate b) {
    return precedes(a, b) ? a : b;
}

KERNEL(ulna_gpu_lines) {
    local candidate partials[GROUP];
    line own = find_line(&p);
    candidate best = LONG_MAX;
    FOR_EACH_PACKET(k, own) {
        best = earlier(candidate_of(DECODE(INPUT, ELEMENT(0)), k), best);
    }
    MERGE_LINE(candidate, best, earlier, partials, own);
    if (own.is_first) {
        const epilogue ending = EPILOGUE;
        finish_one(&ending, own.number, abs(best.y));
    }
}
