// Attention without its matrix of scores. Buffers 1 to 4 are the query, key, value and mask.
//
// A group serves eight queries, held as the lanes of a vector, and takes the keys GROUP at a time.
// Each work-item scores one key, and then sums the values' columns that are its own. The sums are
// rescaled whenever a larger score turns up.
#include "chain.cl"

#define QUERIES 8
#define OWN_COLUMNS ((VALUE_SIZE + GROUP - 1) / GROUP)

typedef PACKET(f32, QUERIES) per_query;

INLINE uint place(const uint *strides, uint batch, uint head, uint token) {
    return batch * strides[0] + head * strides[1] + token * strides[2];
}

INLINE float8 dot_products(local const float8 *queries, tensor key, uint offset) {
    float8 dots = 0;
    for (int k = 0; k < SIZE; k += INPUT_WIDTH) {
        PACKET(INPUT, INPUT_WIDTH) packet;
        packet.whole = AT(INPUT, INPUT_WIDTH, key, offset + k);
        ULNA_UNROLL
        for (int lane = 0; lane < INPUT_WIDTH; lane++) {
            dots = fma(queries[k + lane], (float8)DECODE(INPUT, packet.lanes[lane]), dots);
        }
    }
    return dots;
}

INLINE float8 masked(const ulna_gpu_attention *p, float8 dots, tensor mask, uint batch, uint head,
                     uint first, uint key) {
    per_query scores;
    scores.whole = dots * p->scale;
    ULNA_UNROLL
    for (int q = 0; q < QUERIES; q++) {
        const uint query = min(first + q, p->queries - 1);
        if (MASKED) {
            const uint row = place(p->mask_strides, batch, head, query);
            scores.lanes[q] += LOAD(INPUT, mask, row + key * p->mask_strides[3]);
        }
        if (CAUSAL && key + p->queries > query + p->keys) {
            scores.lanes[q] = -INFINITY;
        }
    }
    return scores.whole;
}

KERNEL(ulna_gpu_attention) {
    local float8 queries[SIZE];
    local float8 scores[GROUP];
    local float8 weights[GROUP];
    const uint item = get_local_id(0);
    uint batch = get_group_id(0);
    const uint first = peel(&batch, p.query_tiles) * QUERIES;
    const uint head = peel(&batch, p.heads);
    const uint key_head = divide(head, p.heads_per_key);

    for (uint n = item; n < SIZE * QUERIES; n += GROUP) {
        const uint row = place(p.query_strides, batch, head, min(first + n / SIZE, p.queries - 1));
        ((local float *)queries)[n % SIZE * QUERIES + n / SIZE] =
            LOAD(INPUT, BUFFER(1), row + n % SIZE);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    float8 largest = -FLT_MAX;
    float8 total = 0;
    float8 sums[OWN_COLUMNS] = {0};
    for (uint start = 0; start < p.keys; start += GROUP) {
        const uint count = min((uint)GROUP, p.keys - start);
        const uint key = start + min(item, count - 1);
        const float8 dots =
            dot_products(queries, BUFFER(2), place(p.key_strides, batch, key_head, key));
        scores[item] = masked(&p, dots, BUFFER(4), batch, head, first, key);
        barrier(CLK_LOCAL_MEM_FENCE);

        const float8 before = largest;
        for (uint j = 0; j < count; j++) {
            largest = fmax(largest, scores[j]);
        }
        weights[item] = exp(scores[item] - largest);
        barrier(CLK_LOCAL_MEM_FENCE);

        const float8 decay = exp(before - largest);
        total *= decay;
        ULNA_UNROLL
        for (int i = 0; i < OWN_COLUMNS; i++) {
            sums[i] *= decay;
        }
        for (uint j = 0; j < count; j++) {
            const uint row = place(p.value_strides, batch, key_head, start + j);
            total += weights[j];
            ULNA_UNROLL
            for (int i = 0; i < OWN_COLUMNS; i++) {
                const uint column = min(item + i * GROUP, VALUE_SIZE - 1U);
                sums[i] = fma(weights[j], (float8)LOAD(INPUT, BUFFER(3), row + column), sums[i]);
            }
        }
    }

    const chain ending = CHAIN;
    ULNA_UNROLL
    for (int i = 0; i < OWN_COLUMNS; i++) {
        const uint column = item + i * GROUP;
        per_query results;
        results.whole = select(sums[i] / total, (float8)0, total == 0); // If all keys are masked.
        ULNA_UNROLL
        for (int q = 0; q < QUERIES; q++) {
            if (column < VALUE_SIZE && first + q < p.queries) {
                finish_one(&ending, place(p.output_strides, batch, head, first + q) + column,
                           results.lanes[q]);
            }
        }
    }
}
