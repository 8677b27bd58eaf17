// Running totals along each line, which has one work-item.
#include "tally.cl"

#include "lines.cl"

KERNEL(ulna_gpu_lines) {
    const line own = find_line(&p);
    const chain ending = CHAIN;
    tally total = EMPTY_TALLY;
    FOR_EACH_ELEMENT(k, own) {
        const uint index = element_of(&p, own, REVERSE ? own.length - 1 - k : k);
        const tally before = total;
        total = merge(total, term_of(AT(INPUT, 1, BUFFER(1), index), p.zero_point, p.scale));
        finish_one(&ending, index, result_of(EXCLUSIVE ? before : total, 1, p.scale));
    }
}
