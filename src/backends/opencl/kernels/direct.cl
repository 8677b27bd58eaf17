// A matrix product whose work-items read straight from global memory. It suits GPUs whose local
// memory is no faster than their caches, such as Mali, and products too small to fill any GPU.
#include "product.cl"

// A work-item's columns come in fours, and its neighbours' fours lie between them.
#define QUADS (ITEM_COLUMNS / 4)

typedef PACKET(WEIGHTS, 4) weights_packet;

INLINE void accumulate(const ulna_gpu_product *p, const tile *t, tensor input, tensor weights,
                       const position *rows, uint column, uint depth, sum *sums) {
    const position along = depth_position(p, depth);
    input_packet a[ITEM_ROWS];
    bool is_inside[ITEM_ROWS];
    ULNA_UNROLL
    for (int i = 0; i < ITEM_ROWS; i++) {
        uint index;
        is_inside[i] = locate(p, rows[i], along, &index) || SPATIAL_AXES == 0;
        a[i].whole = AT(INPUT, INPUT_WIDTH, input, index);
    }
    ULNA_UNROLL
    for (int k = 0; k < INPUT_WIDTH * QUADS; k++) {
        const int quad = k % QUADS;
        const uint first = weights_index(p, t, depth, column + quad * 4 * GROUP_COLUMNS, 4);
        weights_packet b;
        b.whole = AT(WEIGHTS, 4, weights, first + k / QUADS * p->padded_columns);
        ULNA_UNROLL
        for (int n = 0; n < ITEM_ROWS * 4; n++) {
            const int i = n / 4;
            sum *total = &sums[i * ITEM_COLUMNS + quad * 4 + n % 4];
            *total = multiply_add(input_term(a[i].lanes[k / QUADS], is_inside[i], p->zero_point),
                                  DECODE(WEIGHTS, b.lanes[n % 4]), *total);
        }
    }
}

KERNEL(ulna_gpu_product) {
    const uint item = get_local_id(0);
    const uint column = item % GROUP_COLUMNS * 4;
    const uint row = item / GROUP_COLUMNS % GROUP_ROWS * ITEM_ROWS;
    const uint slice = item / (GROUP_COLUMNS * GROUP_ROWS);
    const tile t = find_tile(&p);

    position rows[ITEM_ROWS];
    ULNA_UNROLL
    for (int i = 0; i < ITEM_ROWS; i++) {
        rows[i] = row_position(&p, &t, row + i);
    }
    sum sums[ITEM_ROWS * ITEM_COLUMNS] = {0};
    UNROLL_BY(STEP)
    for (uint depth = slice * INPUT_WIDTH; depth < p.depth; depth += SLICES * INPUT_WIDTH) {
        accumulate(&p, &t, BUFFER(1), BUFFER(2), rows, column, depth, sums);
    }
#if SLICES > 1
    local sum partials[PARTIAL_SUMS];
    add_slices(partials, sums, ITEM_ROWS * ITEM_COLUMNS);
#endif
    if (slice == 0) {
        const chain ending = CHAIN;
        ULNA_UNROLL
        for (int quad = 0; quad < QUADS; quad++) {
            store_rows(&p, &ending, &t, row, 1, ITEM_ROWS, column + quad * 4 * GROUP_COLUMNS, 4,
                       sums + quad * 4, ITEM_COLUMNS);
        }
    }
}
