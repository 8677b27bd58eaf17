// Reduces each line to one element.
#include "accumulator.cl"

#include "lines.cl"

KERNEL(ulna_gpu_lines) {
    local accumulator partials[GROUP];
    line own = find_line(&p);
    accumulator total = IDENTITY;
    FOR_EACH_PACKET(k, own) {
        total = merge(total, term_of(ELEMENT(0), p.zero_point, p.scale));
    }
    MERGE_LINE(accumulator, total, merge, partials, own);
    if (own.is_first) {
        const epilogue ending = EPILOGUE;
        finish_one(&ending, own.number, result_of(total, p.length, p.scale));
    }
}
