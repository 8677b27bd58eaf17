// The append operator. Buffers 1 to 4 are the past, the update, the starts and the extent. The
// work-items of one lane and column take its slots in turn, so that a cache costs only what is new.
#include "epilogue.cl"

KERNEL(ulna_gpu_append_sizes) {
    uint lane = get_global_id(0);
    if (lane >= p.count) {
        return;
    }
    const uint column = peel(&lane, p.slot_size);
    const uint turn = peel(&lane, p.turns);
    const long past = IN_PLACE ? LOAD(i64, BUFFER(4), 0) : p.past_slots;
    const long length = IN_PLACE ? LOAD(i64, BUFFER(4), 1) : p.output_slots;
    const long start =
        HAS_STARTS ? WIDEN(LOAD(INDEXES, BUFFER(3), divide(lane, p.lanes_per_start))) : past;
    if (start < 0 || start > length - p.update_slots) {
        report_fault(BUFFER(5), p.layer, start, length);
        return;
    }
    const epilogue ending = EPILOGUE;
    const uint size = p.slot_size.value;
    const uint origin = lane * p.output_slots * size + column;
    if (turn < p.update_slots) {
        finish_one(&ending, origin + (start + turn) * size,
                   LOAD(UPDATE, BUFFER(2), (lane * p.update_slots + turn) * size + column));
    }
    for (uint slot = (IN_PLACE ? past : 0) + turn; slot < length; slot += p.turns.value) {
        if (slot < start || slot >= start + p.update_slots) {
            const uint index = (lane * p.past_slots + slot) * size + column;
            finish_one(&ending, origin + slot * size,
                       !IN_PLACE && slot < past ? LOAD(UPDATE, BUFFER(1), index) : p.zero);
        }
    }
}
