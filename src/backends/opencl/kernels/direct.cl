// A matrix product whose work-items read straight from global memory. It suits GPUs whose local
// memory is no faster than their caches, such as Mali, and products too small to fill any GPU.
#if WEIGHT_WIDTH > ITEM_COLUMNS
#undef WEIGHT_WIDTH
#define WEIGHT_WIDTH 4
#endif
#include "product.cl"

// A work-item's columns come in packets, and its neighbours' packets lie between them.
#define PACKETS (ITEM_COLUMNS / WEIGHT_WIDTH)
#define PACKET_STRIDE (WEIGHT_WIDTH * GROUP_COLUMNS)

INLINE void accumulate(const ulna_gpu_product *p, const tile *t, tensor input, tensor weights,
                       const position *rows, uint column, uint depth, sum *sums) {
    const position along = depth_position(p, depth);
    input_packet a[ITEM_ROWS];
    bool is_inside[ITEM_ROWS];
    ULNA_UNROLL
    for (int i = 0; i < ITEM_ROWS; i++) {
        uint index;
        is_inside[i] = locate(p, rows[i], along, &index) || SPATIAL_AXES == 0;
        a[i].whole = READ_INPUT(input, index);
    }
    ULNA_UNROLL
    for (int k = 0; k < INPUT_WIDTH * PACKETS; k++) {
        const int j = k % PACKETS;
        const uint first = weights_index(p, t, depth, column + j * PACKET_STRIDE, WEIGHT_WIDTH);
        weights_packet b;
        b.whole = READ_WEIGHTS(weights, first + k / PACKETS * p->padded_columns);
        ULNA_UNROLL
        for (int n = 0; n < ITEM_ROWS * WEIGHT_WIDTH; n++) {
            const int i = n / WEIGHT_WIDTH;
            sum *total = &sums[i * ITEM_COLUMNS + j * WEIGHT_WIDTH + n % WEIGHT_WIDTH];
            *total = multiply_add(INPUT_TERM(a[i], k / PACKETS, is_inside[i], p->zero_point),
                                  WEIGHT_TERM(b, n % WEIGHT_WIDTH), *total);
        }
    }
}

KERNEL(ulna_gpu_product) {
    const uint item = get_local_id(0);
    const uint column = item % GROUP_COLUMNS * WEIGHT_WIDTH;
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
    local sum4 partials[PARTIAL_QUADS];
    const chain ending = CHAIN;
    ULNA_UNROLL
    for (int j = 0; j < PACKETS; j++) {
        hand_over(&p, &ending, &t, partials, row, 1, ITEM_ROWS, column + j * PACKET_STRIDE,
                  WEIGHT_WIDTH, sums + j * WEIGHT_WIDTH, ITEM_COLUMNS);
    }
    add_slices(&p, &ending, &t, partials);
}
