// The positions of each line's `amount` largest or smallest elements, best first. With WITH_VALUES
// the elements go to buffer 2. NaN counts as larger than any number.
#include "chain.cl"

#include "lines.cl"

// A key and a position; the lowest comes first.
typedef long2 candidate;

INLINE candidate candidate_of(VALUE(INPUT) value, uint position) {
#if IS_REAL
    const int bits = as_int(value == 0 ? 0.0F : value);
    const long key = isnan(value) ? INT_MAX : bits < 0 ? bits ^ INT_MAX : bits;
#else
    const long key = value;
#endif
    return (candidate)(SMALLEST ? key : ~key, LAST_ON_TIES ? -(long)position : position);
}

INLINE bool precedes(candidate a, candidate b) {
    return a.x < b.x || (a.x == b.x && a.y < b.y);
}

INLINE candidate earlier(candidate a, candidate b) {
    return precedes(a, b) ? a : b;
}

KERNEL(ulna_gpu_lines) {
    local candidate partials[GROUP];
    const line own = find_line(&p);
    const uint inner = p.along.axes[0].strides[0];
    candidate previous = LONG_MIN;
    for (uint rank = 0; rank < p.amount; rank++) {
        candidate best = LONG_MAX;
        FOR_EACH_ELEMENT(k, own) {
            const candidate next = candidate_of(LOAD(INPUT, BUFFER(1), element_of(&p, own, k)), k);
            best = precedes(previous, next) ? earlier(next, best) : best;
        }
        MERGE_LANES(best, earlier, partials, own);
        previous = best;
        if (own.is_first) {
            const uint position = abs(best.y);
            const uint index = (own.number / inner * p.amount + rank) * inner + own.number % inner;
            const chain ending = CHAIN;
            finish_one(&ending, index, position);
            if (WITH_VALUES) {
                AT(INPUT, 1, BUFFER(2), index) =
                    AT(INPUT, 1, BUFFER(1), element_of(&p, own, position));
            }
        }
    }
}
