// The GEMM on smmla, which multiplies two rows by two columns over two k-groups. Pairing the rows
// takes a vector instruction for each, which a wide tile shares among more products.
#include "backends/cpu/kernels/generic/descriptors.h"

enum {
    SUMS_ARE_FLOATS = false,
    TAKES_ROW_SUMS = true,
    WEIGHT_GROUP_BYTES = LANES * 4,
    SPARE_REGISTERS = 4,
    TILE_ROWS = 4,
    WIDEST_VECTORS = 6,
    STRIP_MULTIPLE = 1,
    FILLS_TILES = true
};

#include "backends/cpu/kernels/generic/row_sums.h"
#include "backends/cpu/kernels/neon/gemm_by_lane.h"

ULNA_INLINE int tile_vectors(int64_t vectors_left) {
    const bool is_wide = vectors_left == WIDEST_VECTORS || vectors_left > 2 * USUAL_TILE_VECTORS;
    return is_wide ? WIDEST_VECTORS : usual_tile_vectors(vectors_left);
}

// The partner of an odd last row is a copy of it.
ULNA_INLINE void reorder_sums(int rows, int vectors, bool is_back, tile_sums sums) {
    ULNA_UNROLL
    for (int i = 0; i < (rows + 1) / 2 * vectors; i++) {
        const int r = i / vectors * 2;
        const int v = i % vectors;
        const int partner = is_back || r + 1 < rows ? r + 1 : r;
        swap_halves(sums[r][v], sums[partner][v], &sums[r][v], &sums[r + 1][v]);
    }
}

// ---- The loop
//
// A turn multiplies every row by one strip, over half a block. The turns of each half load the
// inputs of the next half, and each turn replaces its weights by those of a later one. A turn past
// the last is of the next block.
//
// In llvm-mca's Cortex-A510, results are written in order, so a quick instruction waits for the
// smmla before it. All the scalar ones are therefore together, after the branch.
//
// Loops that could have a single step run to a constant, since Clang unrolls such ones too late to
// keep their arrays in registers.

enum {
    TURNS_AHEAD = 2,
    INPUT_HALF_BYTES = sizeof(vi32) / 2,
    WEIGHT_HALF_BYTES = BLOCK_GROUPS / 2 * WEIGHT_GROUP_BYTES
};

// A strip's four columns over two k-groups.
typedef struct column_pairs {
    vi32 vectors[2];
} column_pairs;

typedef struct pair_loop {
    const char *rows[TILE_ROWS]; // At the segment's last half block.
    ptrdiff_t offsets[2];        // From there, of the first and second halves to load next.
    const char *odd_rows[2][TILE_ROWS / 2]; // With those added, since ld1 takes no offset.
    const char *strips[MAX_TILE_VECTORS];   // At what each one's even turn loads.
    vi32 inputs[2][TILE_ROWS / 2];          // By half, and by pair of rows.
    column_pairs weights[2];                // Of an even turn and an odd one.
} pair_loop;

// Whether a block loads the first weights of the next. After the last, they are in a later strip.
ULNA_INLINE bool loads_next_block(int vectors) {
    return vectors > TURNS_AHEAD;
}

// Each strip has one even turn and one odd turn.
ULNA_INLINE int strip_of_turn(int turn, int vectors) {
    return (turn + (turn / vectors == 1 && vectors % 2 == 0)) % vectors;
}

// Which half a strip's even turn loads, counted from the start of the block.
ULNA_INLINE int even_half(int vectors, int strip) {
    return strip == 0 && loads_next_block(vectors) ? 2 : strip % 2;
}

// The registers are named, since ld1 needs two that are neighbours.
#define LOAD_PAIRS(text, low, high)                                                                \
    {                                                                                              \
        register vi32 first __asm__(low);                                                          \
        register vi32 second __asm__(high);                                                        \
        __asm__ volatile(text : "=w"(first), "=w"(second) : "r"(loop->strips[strip]));             \
        return (column_pairs){{first, second}};                                                    \
    }

// The model issues ld1 beside two smmla and ldp beside one, but only ldp takes an offset.
ULNA_INLINE column_pairs load_turn(const pair_loop *loop, int vectors, int turn) {
    const int strip = strip_of_turn(turn, vectors);
    if (turn % 2 == 0) {
        LOAD_PAIRS("ld1 {v30.16b, v31.16b}, [%2]", "v30", "v31")
    } else if (turn / vectors > even_half(vectors, strip)) {
        LOAD_PAIRS("ldp q28, q29, [%2, 32]", "v28", "v29")
    } else {
        LOAD_PAIRS("ldp q28, q29, [%2, -32]", "v28", "v29")
    }
}

// What is loaded before one of `turns` turns: row 0 at their start, row 2 after a third of them,
// and the odd rows after two thirds, when their partners have come.
ULNA_INLINE void load_rows(pair_loop *loop, int rows, int half, int turn, int turns) {
    vi32 *pairs = loop->inputs[half];
    ULNA_UNROLL
    for (int r = 0; r < TILE_ROWS; r += 2) {
        if (r < rows && turn == r / 2 * turns / 3) {
            pairs[r / 2] = load_low_half(loop->rows[r], loop->offsets[half]);
        }
    }
    ULNA_UNROLL
    for (int r = 1; r < TILE_ROWS; r += 2) {
        if (r < rows && turn == 2 * turns / 3) {
            pairs[r / 2] = load_high_half(pairs[r / 2], loop->odd_rows[half][r / 2]);
        }
    }
}

ULNA_INLINE void point_at_odd_rows(pair_loop *loop, int rows, int half) {
    ULNA_UNROLL
    for (int r = 1; r < TILE_ROWS; r += 2) {
        if (r < rows) {
            SCALAR_IN_ORDER("add", loop->odd_rows[half][r / 2], loop->rows[r], loop->offsets[half]);
        }
    }
}

// Sets the loop up as a block before the segment's first would have left it.
ULNA_INLINE void start_segment(pair_loop *loop, const ulna_gemm *gemm, const tile_operands *tile,
                               int rows, int vectors, int64_t segment) {
    loop->offsets[0] = (1 - gemm->k_groups / BLOCK_GROUPS * 2) * INPUT_HALF_BYTES;
    ULNA_UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        if (r < rows) {
            loop->rows[r] = tile->inputs[r] + (gemm->segment_offsets[segment] - loop->offsets[0]);
        }
    }
    const char *weights = tile->weights + segment * gemm->k_groups * WEIGHT_GROUP_BYTES;
    ULNA_UNROLL
    for (int v = 0; v < MAX_TILE_VECTORS; v++) {
        if (v < vectors) {
            SCALAR_IN_ORDER("sub", loop->strips[v], weights + v * tile->strip_stride_bytes,
                            (2 - even_half(vectors, v)) * WEIGHT_HALF_BYTES);
        }
    }
    point_at_odd_rows(loop, rows, 0);
    load_rows(loop, rows, 0, 0, 1);
    if (loads_next_block(vectors)) {
        loop->weights[0] = load_turn(loop, vectors, 2 * vectors);
        loop->weights[1] = load_turn(loop, vectors, 2 * vectors + 1);
    }
}

// The last block has no next one, so its offset stops at 0 and it loads its second half again.
ULNA_INLINE void start_block(pair_loop *loop, tile_operands *tile, int rows, int vectors) {
    SCALAR_IN_ORDER("add", loop->offsets[1], loop->offsets[0], INPUT_HALF_BYTES);
    SCALAR_IN_ORDER("add", loop->offsets[0], loop->offsets[0], 2 * INPUT_HALF_BYTES);
    point_at_odd_rows(loop, rows, 1);
    loop->offsets[0] = at_most_zero(loop->offsets[0]);
    if (rows > 1) {
        SCALAR_IN_ORDER("add", tile->ahead, tile->ahead, BLOCK_GROUPS * tile->ahead_bytes);
    }
    ULNA_UNROLL
    for (int v = 0; v < MAX_TILE_VECTORS; v++) {
        if (v < vectors) {
            SCALAR_IN_ORDER("add", loop->strips[v], loop->strips[v], 2 * WEIGHT_HALF_BYTES);
        }
    }
    point_at_odd_rows(loop, rows, 0);
    if (!loads_next_block(vectors)) {
        loop->weights[0] = load_turn(loop, vectors, 0);
        loop->weights[1] = load_turn(loop, vectors, 1);
    }
}

ULNA_INLINE void run_turn(pair_loop *loop, int rows, int vectors, int turn, tile_sums sums) {
    const int half = turn / vectors;
    load_rows(loop, rows, 1 - half, turn % vectors, vectors);
    ULNA_UNROLL
    for (int r = 0; r < rows + rows % 2; r++) {
        ADD_IN_ORDER("smmla", "16b", sums[r][strip_of_turn(turn, vectors)],
                     loop->inputs[half][r / 2], loop->weights[turn % 2].vectors[r % 2]);
    }
    if (turn + TURNS_AHEAD < 2 * vectors || loads_next_block(vectors)) {
        loop->weights[turn % 2] = load_turn(loop, vectors, turn + TURNS_AHEAD);
    }
}

ULNA_INLINE void add_blocks(const ulna_gemm *gemm, tile_operands *tile, int rows, int vectors,
                            tile_sums sums) {
    reorder_sums(rows, vectors, false, sums);
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        pair_loop loop;
        start_segment(&loop, gemm, tile, rows, vectors, segment);
        do {
            start_block(&loop, tile, rows, vectors);
            ULNA_UNROLL
            for (int turn = 0; turn < 2 * vectors; turn++) {
                run_turn(&loop, rows, vectors, turn, sums);
            }
            if (rows > 1) {
                prefetch_in_order(tile->ahead);
            }
        } while (GOES_ON(loop.offsets[0] != 0));
    }
    reorder_sums(rows, vectors, true, sums);
}

ULNA_INLINE vi32 load_weights(const char *weights) {
    return vi32_load(weights);
}

ULNA_INLINE vi32 multiply_add(vi32 sum, vi32 input, vi32 weights) {
    return vi32_dot_bytes(sum, input, weights);
}

// Within whole blocks, smmla wants each column's weights for two k-groups side by side.
static void pack_weights(const char *plain, int64_t segments, int64_t k_groups, int64_t index,
                         char *out_strips) {
    const int64_t bytes = segments * k_groups * WEIGHT_GROUP_BYTES;
    char *strip = memcpy(out_strips + index * bytes, plain, bytes);
    for (int64_t segment = 0; segment < segments; segment++) {
        for (int64_t k = 0; k < k_groups / BLOCK_GROUPS * BLOCK_GROUPS; k += 2) {
            char *pair = strip + (segment * k_groups + k) * WEIGHT_GROUP_BYTES;
            const vi32 first = vi32_load(pair);
            const vi32 second = vi32_load(pair + sizeof first);
            vi32_store(pair, vzip1q_s32(first, second));
            vi32_store(pair + sizeof first, vzip2q_s32(first, second));
        }
    }
}

static const ulna_gemm_kernel KERNEL = {
    .name = "i8mm",
    .layout = {LAYOUT_OF(ULNA_INT8, ULNA_INT8, ULNA_INT32, 4), .strip_multiple = 1,
               .pack_weights = pack_weights},
    .mr = TILE_ROWS,
    .nr = WIDEST_VECTORS * LANES,
    .cost = 0.27F,
    .run = run_gemm,
    .sum_rows = sum_rows,
};

ULNA_FILL(gemm_i8mm) {
    add_gemm(kernels, &KERNEL);
}
