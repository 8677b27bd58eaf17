// All between a decoder's projection and its attention: rotates the queries and the keys, and
// appends the keys and the values to their caches. A work-item takes one element of one of them.
//
// The buffers are: 0, the rotated queries; 1 to 3, the queries, keys and values; 4 and 6, the
// cosines and sines; 7 and 8, the caches, of type CACHE; 9 and 10, their extents; and 11, the
// starts.
#include "types.cl"

#include "rotation.cl"

INLINE uint index_in(const ulna_gpu_source_view *view, uint item) {
    return view->offset + offsets_of(&view->indexer, item).x;
}

// As append.cl does in place.
INLINE void append(const ulna_gpu_append_sizes *p, global uchar *cache, tensor extent,
                   tensor starts, global uchar *fault, uint lane, float value) {
    const uint column = peel(&lane, p->slot_size);
    const uint turn = peel(&lane, p->turns);
    const long past = LOAD(i64, extent, 0);
    const long length = LOAD(i64, extent, 1);
    const long start =
        HAS_STARTS ? WIDEN(LOAD(INDEXES, starts, divide(lane, p->lanes_per_start))) : past;
    if (start < 0 || start > length - p->update_slots) {
        report_fault(fault, p->layer, start, length);
        return;
    }
    const uint size = p->slot_size.value;
    const uint origin = lane * p->output_slots * size + column;
    AT(CACHE, 1, cache, origin + (start + turn) * size) = ENCODE(CACHE, value);
    for (uint slot = past + turn; slot < length; slot += p->turns.value) {
        if (slot < start || slot >= start + p->update_slots) {
            AT(CACHE, 1, cache, origin + slot * size) = 0;
        }
    }
}

KERNEL(ulna_gpu_rope_append) {
    uint item = get_global_id(0);
    if (item < p.ropes[0].count) {
        AT(INPUT, 1, BUFFER(0), item) =
            ENCODE(INPUT, rotated(&p.ropes[0], BUFFER(1), BUFFER(4), BUFFER(6), item,
                                  index_in(&p.sources[0], item)));
    } else if ((item -= p.ropes[0].count) < p.appends[0].count) {
        const float key = rotated(&p.ropes[1], BUFFER(2), BUFFER(4), BUFFER(6), item,
                                  index_in(&p.sources[1], item));
        append(&p.appends[0], BUFFER(7), BUFFER(9), BUFFER(11), BUFFER(5), item,
               DECODE(INPUT, ENCODE(INPUT, key)));
    } else if ((item -= p.appends[0].count) < p.appends[1].count) {
        append(&p.appends[1], BUFFER(8), BUFFER(10), BUFFER(11), BUFFER(5), item,
               LOAD(INPUT, BUFFER(3), index_in(&p.sources[2], item)));
    }
}
