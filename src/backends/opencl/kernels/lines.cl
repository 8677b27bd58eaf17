// For kernels that work along the lines of buffer 1, as ulna_gpu_lines describes them.

// A work-item's share of a line is the elements from `lane` on, `lanes` apart. The work-items past
// the last line get an empty one, since all must reach each barrier.
typedef struct line {
    uint number;
    uint start;
    uint lane;
    uint length;
    bool is_first; // Of the work-items of a line that exists.
} line;

INLINE line find_line(const ulna_gpu_lines *p) {
    const uint item = get_local_id(0);
    line own;
    own.number = get_group_id(0) * (GROUP / p->lanes) +
                 (p->lane_step == 1 ? item / p->lanes : item % p->lane_step);
    own.start = walk(&p->across, own.number).x;
    own.lane = item / p->lane_step % p->lanes;
    own.length = own.number < p->count ? p->length : 0;
    own.is_first = own.number < p->count && own.lane == 0;
    return own;
}

#define FOR_EACH_ELEMENT(k, own) for (uint k = (own).lane; k < (own).length; k += p.lanes)

INLINE uint element_of(const ulna_gpu_lines *p, line own, uint k) {
    return own.start + (IS_STRIDED ? k * p->along.axes[0].strides[0] : walk(&p->along, k).x);
}

// Merges `value` among a line's work-items, in a fixed order, and gives each of them the result.
// `shared` is a local array with an element for each work-item of the group.
#define MERGE_LANES(value, merge, shared, own)                                                     \
    do {                                                                                           \
        const uint first_ = get_local_id(0) - (own).lane * p.lane_step;                            \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        shared[get_local_id(0)] = value;                                                           \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        value = shared[first_];                                                                    \
        for (uint lane_ = 1; lane_ < p.lanes; lane_++) {                                           \
            value = merge(value, shared[first_ + lane_ * p.lane_step]);                            \
        }                                                                                          \
    } while (0)

#define ADD(a, b) ((a) + (b))
