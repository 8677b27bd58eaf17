// Reduces each line to one element.
#include "accumulator.cl"

#include "lines.cl"

KERNEL(ulna_gpu_lines) {
    local accumulator partials[GROUP];
    line own = find_line(&p);
    accumulator total = IDENTITY;
    FOR_EACH_ELEMENT(k, own) {
        const STORED(INPUT) stored = AT(INPUT, 1, BUFFER(1), element_of(&p, own, k));
        total = merge(total, term_of(stored, p.zero_point, p.scale));
    }
    MERGE_LINE(accumulator, total, merge, partials, own);
    if (own.is_first) {
        const epilogue ending = EPILOGUE;
        finish_one(&ending, own.number, result_of(total, p.length, p.scale));
    }
}
