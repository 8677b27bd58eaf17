// For kernels that work along the lines of buffer 1, as ulna_gpu_lines describes them. Such a
// kernel goes over its elements, merges a value across the line, and so on by turns.
//
// With IS_SPLIT, several groups have parts of one line, and each merge ends a pass. They leave
// their values in buffer 5. The next pass starts again, but has no elements until it is past that
// merge.

// A work-item's share of a line is the packets from `first` to `end`, `lanes` apart. The work-items
// past the last line get an empty one, since all must reach each barrier.
typedef struct line {
    uint number;
    uint start;
    uint part;
    uint lane;
    uint leader; // The local id of lane 0.
    uint first;
    uint end;
    uint merges; // So far.
    bool exists;
    bool is_first; // Of the work-items of a line that exists.
} line;

INLINE line find_line(const ulna_gpu_lines *p) {
    const uint item = get_local_id(0);
    uint group = get_group_id(0);
    line own;
    own.part = IS_SPLIT ? peel(&group, p->parts) : 0;
    own.number =
        group * (GROUP / p->lanes) + (p->lane_step == 1 ? item / p->lanes : item % p->lane_step);
    own.start = offsets_of(&p->across, own.number).x;
    own.lane = item / p->lane_step % p->lanes;
    own.leader = item - own.lane * p->lane_step;
    own.exists = own.number < p->count;
    own.is_first = own.exists && own.part == 0 && own.lane == 0;
    own.first = own.part * p->part_length + own.lane * WIDTH;
    own.end = own.exists ? min((own.part + 1) * p->part_length, p->length) : 0;
    own.merges = 0;
    return own;
}

// Whether an earlier pass has been over the elements for the coming merge.
INLINE bool is_known(line own) {
    return IS_SPLIT && own.merges < PASS;
}

INLINE uint element_of(const ulna_gpu_lines *p, line own, uint k) {
    return own.start + (IS_STRIDED ? k * p->along.axes[0].strides[0] : offsets_of(&p->along, k).x);
}

// The reads that a work-item has under way at once. Those past the end repeat the last, so that
// none waits for a branch. Precise arithmetic is too long to repeat.
#define READS (PRECISE ? 1 : READS_AT_ONCE)

typedef struct batch {
    PACKET(INPUT, WIDTH) packets[READS];
    bool is_new;
} batch;

INLINE batch read_batch(const ulna_gpu_lines *p, tensor input, line own, uint first) {
    batch read;
    ULNA_UNROLL
    for (uint n = 0; n < READS; n++) {
        const uint k = min(first + n * p->lanes * WIDTH, own.end - WIDTH);
        read.packets[n].whole = AT(INPUT, WIDTH, input, element_of(p, own, k));
    }
    read.is_new = true;
    return read;
}

// `k` is where a packet starts. In the body, ELEMENT(lane) is what it stores, and
// REAL_ELEMENT(lane) the real number for which that stands.
// clang-format off
#define FOR_EACH_PACKET(k, own)                                                                    \
    for (uint first_ = is_known(own) ? (own).end : (own).first; first_ < (own).end;                \
         first_ += READS * p.lanes * WIDTH)                                                        \
        for (batch read_ = read_batch(&p, BUFFER(1), own, first_); read_.is_new;                   \
             read_.is_new = false)                                                                 \
            ULNA_UNROLL for (uint n_ = 0, k = first_; n_ < READS; n_++, k += p.lanes * WIDTH)      \
                if (k < (own).end)
#define FOR_EACH_LANE(lane, own)                                                                   \
    FOR_EACH_PACKET(k, own) ULNA_UNROLL for (int lane = 0; lane < WIDTH; lane++)
// clang-format on
#define ELEMENT(lane) read_.packets[n_].lanes[lane]
#define REAL_ELEMENT(lane) REAL_OF(ELEMENT(lane), p)

// Merges `merged` among a line's work-items, in a fixed order, and gives each of them the result.
// It started as one that merging ignores. `shared` is a local array with an element for each
// work-item of the group. Every group reads all of its lines' parts, so they are laid out for
// neighbouring work-items to read neighbours.
#if IS_SPLIT
#define MERGE_LINE(type, merged, merge, shared, own)                                               \
    do {                                                                                           \
        const uint step_ = p.lane_step == 1 ? 1 : p.count;                                         \
        global type *parts_ =                                                                      \
            (global type *)((global ulong2 *)BUFFER(5) + (own).merges * p.count * p.parts.value) + \
            (own).number * (p.lane_step == 1 ? p.parts.value : 1);                                 \
        const uint known_ = is_known(own) && (own).exists ? p.parts.value : 0;                     \
        for (uint part_ = (own).lane; part_ < known_; part_ += READS * p.lanes) {                  \
            type read_[READS];                                                                     \
            ULNA_UNROLL                                                                            \
            for (uint n_ = 0; n_ < READS; n_++) {                                                  \
                read_[n_] = parts_[min(part_ + n_ * p.lanes, known_ - 1) * step_];                 \
            }                                                                                      \
            ULNA_UNROLL                                                                            \
            for (uint n_ = 0; n_ < READS; n_++) {                                                  \
                merged = part_ + n_ * p.lanes < known_ ? merge(merged, read_[n_]) : merged;        \
            }                                                                                      \
        }                                                                                          \
        MERGE_LANES(merged, merge, shared, own);                                                   \
        if ((own).merges++ == PASS && (own).exists && (own).lane == 0) {                           \
            parts_[(own).part * step_] = merged;                                                   \
        }                                                                                          \
        if ((own).merges > PASS) {                                                                 \
            (own).end = 0;                                                                         \
            (own).exists = (own).is_first = false;                                                 \
        }                                                                                          \
    } while (0)
#else
#define MERGE_LINE(type, merged, merge, shared, own) MERGE_LANES(merged, merge, shared, own)
#endif

// The first round leaves MERGE_FAN partial results, and the second merges those.
#define MERGE_FAN 8U
#define MERGE_LANES(merged, merge, shared, own)                                                    \
    do {                                                                                           \
        MERGE_ROUND(merged, merge, shared, own, (own).lane % MERGE_FAN, MERGE_FAN, p.lanes);       \
        MERGE_ROUND(merged, merge, shared, own, 0, 1, min(p.lanes, MERGE_FAN));                    \
    } while (0)
#define MERGE_ROUND(merged, merge, shared, own, start, step, end)                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    shared[get_local_id(0)] = merged;                                                              \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    merged = shared[(own).leader + (start)*p.lane_step];                                           \
    for (uint lane_ = (start) + (step); lane_ < (end); lane_ += (step)) {                          \
        merged = merge(merged, shared[(own).leader + lane_ * p.lane_step]);                        \
    }

#define ADD(a, b) ((a) + (b))
