// Reverses the first steps of each batch entry of buffer 1, as many as buffer 2 says. The indexer
// leads to an element's entry and its step, and `strides[0]` is the distance between steps.
#include "epilogue.cl"

KERNEL(ulna_gpu_picks) {
    const uint item = get_global_id(0);
    if (item >= p.count) {
        return;
    }
    const int2 place = offsets_of(&p.indexer, item);
    const long length = WIDEN(LOAD(INDEXES, BUFFER(2), place.x));
    if (length < 0 || length > p.sizes[0]) {
        report_fault(BUFFER(5), p.layer, length, p.sizes[0]);
        return;
    }
    const int distance = place.y < length ? length - 1 - 2 * place.y : 0;
    const epilogue ending = EPILOGUE;
    finish_one(&ending, item, LOAD(START, BUFFER(1), item + distance * p.strides[0]));
}
