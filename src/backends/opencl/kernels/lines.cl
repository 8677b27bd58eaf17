// For kernels that work along the lines of buffer 1, as ulna_gpu_lines describes them.

// A work-item's share of a line is the packets from `lane` on, `lanes` apart. The work-items past
// the last line get an empty one, since all must reach each barrier.
typedef struct line {
    uint number;
    uint start;
    uint lane;
    uint leader; // The local id of lane 0.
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
    own.leader = item - own.lane * p->lane_step;
    own.length = own.number < p->count ? p->length : 0;
    own.is_first = own.number < p->count && own.lane == 0;
    return own;
}

// `k` is where a packet starts.
#define FOR_EACH_ELEMENT(k, own)                                                                   \
    for (uint k = (own).lane * WIDTH; k < (own).length; k += p.lanes * WIDTH)

INLINE uint element_of(const ulna_gpu_lines *p, line own, uint k) {
    return own.start + (IS_STRIDED ? k * p->along.axes[0].strides[0] : walk(&p->along, k).x);
}

// Reads a packet as the real numbers that it stands for, and returns its place.
INLINE uint read_values(const ulna_gpu_lines *p, tensor input, line own, uint k,
                        float *out_values) {
    const uint index = element_of(p, own, k);
    PACKET(INPUT, WIDTH) packet;
    packet.whole = AT(INPUT, WIDTH, input, index);
    ULNA_UNROLL
    for (int lane = 0; lane < WIDTH; lane++) {
        out_values[lane] = REAL_OF(packet.lanes[lane], *p);
    }
    return index;
}

#define FOR_EACH_VALUE(lane, values, own)                                                          \
    FOR_EACH_ELEMENT(k, own)                                                                       \
    for (int lane = (read_values(&p, BUFFER(1), own, k, values), 0); lane < WIDTH; lane++)

// Merges `value` among a line's work-items, in a fixed order, and gives each of them the result.
// `shared` is a local array with an element for each work-item of the group. The first round leaves
// MERGE_FAN partial results, and the second merges those.
#define MERGE_FAN 8U
#define MERGE_LANES(value, merge, shared, own)                                                     \
    do {                                                                                           \
        MERGE_ROUND(value, merge, shared, own, (own).lane % MERGE_FAN, MERGE_FAN, p.lanes);        \
        MERGE_ROUND(value, merge, shared, own, 0, 1, min(p.lanes, MERGE_FAN));                     \
    } while (0)
#define MERGE_ROUND(value, merge, shared, own, start, step, end)                                   \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    shared[get_local_id(0)] = value;                                                               \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    value = shared[(own).leader + (start)*p.lane_step];                                            \
    for (uint lane_ = (start) + (step); lane_ < (end); lane_ += (step)) {                          \
        value = merge(value, shared[(own).leader + lane_ * p.lane_step]);                          \
    }

#define ADD(a, b) ((a) + (b))
