// Makes one update of a scatter, to an output that already holds x.
#if COMBINES
#include "accumulator.cl"
#else
#include "epilogue.cl"
#endif

#include "indexing.cl"

INLINE void update(const ulna_gpu_picks *p, const epilogue *ending, tensor output, tensor updates,
                   uint pick, uint index) {
#if COMBINES
    const accumulator term = term_of(AT(INPUT, 1, updates, pick), p->zero_point, p->scale);
    const accumulator present = term_of(AT(INPUT, 1, output, index), p->zero_point, p->scale);
    finish_one(ending, index, result_of(merge(SUBTRACTS ? -term : term, present), 1, p->scale));
#else
    finish_one(ending, index, LOAD(START, updates, pick));
#endif
}
