// The first k elements of each lane, in time that is in proportion to the lane.
#include "backends/cpu/movement/move.h"
#include "backends/cpu/operators.h"
#include "backends/cpu/reduction/ranker.h"
#include "ops/reduce.h"

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    MAX_PICKED_VECTORS = 64 // Picking one by one passes over the row for each.
};

static unsigned digit_of(ulna_ranked_item item, uint64_t largest, int shift) {
    return (largest - item.key) >> shift & (DIGITS - 1);
}

// A radix sort by the distance from the largest key, lowest digit first, which keeps ties in order.
// Returns where the result is: in `items` or in `spare`.
static const ulna_ranked_item *sort(const ulna_ranker *ranker, ulna_ranked_item *items,
                                    int64_t count, ulna_ranked_item *spare) {
    if (count <= 6 * ranker->vector_lanes + 8) {
        ranker->kernels->sort_few(items, (int)count, spare);
        return spare;
    }
    int64_t largest = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        largest = ulna_max(largest, items[i].key);
    }
    uint64_t used_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        used_bits |= (uint64_t)largest - items[i].key;
    }
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((used_bits >> shift & (DIGITS - 1)) == 0) {
            continue;
        }
        int64_t starts[DIGITS] = {0};
        for (int64_t i = 0; i < count; i++) {
            starts[digit_of(items[i], largest, shift)]++;
        }
        for (int64_t digit = 0, start = 0; digit < DIGITS; digit++) {
            const int64_t own = starts[digit];
            starts[digit] = start;
            start += own;
        }
        for (int64_t i = 0; i < count; i++) {
            spare[starts[digit_of(items[i], largest, shift)]++] = items[i];
        }
        ulna_ranked_item *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

// Of the largest elements of some groups, the k-th is no better than the row's k-th, and seldom
// much worse. So only those that reach it are sorted.
static const ulna_ranked_item *find_first(const ulna_ranker *ranker, const ulna_ranked_row *row,
                                          int64_t count, ulna_ranked_item *items) {
    if (row->bytes == 4 && row->count <= ULNA_MAX_SHORT_ROW &&
        count * row->count <= MAX_PICKED_VECTORS * ranker->vector_lanes) {
        ranker->kernels->pick_first(row, count, items);
        return items;
    }
    const int64_t groups = ulna_round_up(2 * count, ranker->vector_lanes);
    ulna_ranked_item *spare = items + row->count;
    int64_t least = row->bytes == 4 ? INT32_MIN : INT64_MIN;
    if (2 * groups <= row->count) {
        ranker->kernels->group_keys(row, groups, items);
        least = sort(ranker, items, groups, spare)[count - 1].key;
    }
    return sort(ranker, items, ranker->kernels->collect(row, least, items), spare);
}

static void find_top(const ulna_ranker *ranker, const ulna_ranked_row *row, int64_t lane,
                     void *scratch) {
    const ulna_node *node = ranker->node;
    ulna_lanes top = ranker->lanes;
    top.size = ulna_tensor_dim(node->outputs[0], ((const ulna_top_k_attrs *)node->attrs)->axis);
    const ulna_ranked_item *best = find_first(ranker, row, top.size, scratch);
    const int bytes = ulna_element_bytes(node->outputs[0]);
    const int position_bytes = ulna_element_bytes(node->outputs[1]);
    const int64_t first = ulna_lane_index(top, lane, 0);
    const char *x =
        (const char *)node->inputs[0]->data + ulna_lane_index(ranker->lanes, lane, 0) * bytes;
    char *values = (char *)node->outputs[0]->data + first * bytes;
    char *positions = (char *)node->outputs[1]->data + first * position_bytes;
    for (int64_t i = 0; i < top.size; i++) {
        ulna_move_element(values + i * top.inner * bytes, x + best[i].position * top.inner * bytes,
                          bytes);
        ulna_move_element(positions + i * top.inner * position_bytes, &best[i].position,
                          position_bytes);
    }
}

// The items are the lanes, each of which has its position already.
static void fetch_best(const void *state, const ulna_share *share) {
    const ulna_node *node = state;
    const int axis = ((const ulna_top_k_attrs *)node->attrs)->axis;
    const ulna_lanes lanes = ulna_lanes_of(&node->inputs[0]->shape, axis, axis);
    const int bytes = ulna_element_bytes(node->outputs[0]);
    const int position_bytes = ulna_element_bytes(node->outputs[1]);
    const char *positions = node->outputs[1]->data;
    int64_t inner = share->first % lanes.inner;
    const char *slab =
        (const char *)node->inputs[0]->data + (share->first - inner) * lanes.size * bytes;
    for (int64_t lane = share->first; lane < share->end; lane++) {
        int64_t position = 0;
        ulna_move_element(&position, positions + lane * position_bytes, position_bytes);
        ulna_move_element((char *)node->outputs[0]->data + lane * bytes,
                          slab + (position * lanes.inner + inner) * bytes, bytes);
        if (++inner == lanes.inner) {
            inner = 0;
            slab += lanes.size * lanes.inner * bytes;
        }
    }
}

// The first alone is what arg_reduce finds, and it can take many lanes at once.
static ulna_status add_best(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_top_k_attrs *attrs = node->attrs;
    ulna_arg_reduce_attrs *finding;
    ulna_node *twin;
    ULNA_TRY_NEW(finding, jobs->arena, 1, error);
    ULNA_TRY_NEW(twin, jobs->arena, 1, error);
    *finding = (ulna_arg_reduce_attrs){.axis = attrs->axis, .is_min = attrs->smallest};
    *twin = (ulna_node){.op = &ulna_op_arg_reduce,
                        .attrs = finding,
                        .input_count = 1,
                        .output_count = 1,
                        .inputs = node->inputs,
                        .outputs = node->outputs + 1};
    ULNA_TRY(ulna_jobs_add_arg_reduce(jobs, twin, error));
    const int64_t lanes = ulna_shape_count(&node->outputs[0]->shape);
    return ulna_jobs_add(
        jobs,
        &(ulna_job){.work = fetch_best, .state = node, .items = lanes, .cycles = 4 * (double)lanes},
        error);
}

static ulna_status add_top_k(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_top_k_attrs *attrs = node->attrs;
    const int64_t size = ulna_tensor_dim(node->inputs[0], attrs->axis);
    const int64_t count = ulna_tensor_dim(node->outputs[0], attrs->axis);
    if (count == 1) {
        return add_best(jobs, node, error);
    }
    const ulna_ranking ranking = {attrs->axis, attrs->smallest, find_top,
                                  2 * size * (int64_t)sizeof(ulna_ranked_item),
                                  fmin(0.5 + 100.0 * (double)count / (double)size, 25)};
    return ulna_jobs_add_ranking(jobs, node, &ranking, error);
}

ULNA_DEFINE_CPU_OPERATOR(top_k, ulna_cpu_supports_ranking, NULL);
