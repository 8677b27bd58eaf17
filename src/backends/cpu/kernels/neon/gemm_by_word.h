// The GEMMs whose multiply takes a k-group from one 32-bit lane: on float32, and on sdot.
//
// A kernel's file defines `add_lane` and the two functions of gemm_k_group.h, and gets
// `run_on_this_core`. Its tallest tiles have a second form, for the Cortex-A55. Both forms read the
// same weights and add in the same order, so a thread may move between cores at any time.
#ifndef ULNA_KERNELS_NEON_GEMM_BY_WORD_H
#define ULNA_KERNELS_NEON_GEMM_BY_WORD_H

#include "backends/cpu/kernels/neon/gemm_usual_tile.h"
#include "platform/arm.h"

ULNA_INLINE vi32 add_lane(vi32 sum, vi32 weights, vi32 input, int k);

ULNA_INLINE void add_block(int rows, int vectors, vi32 *inputs, const char *const *strips,
                           tile_sums sums) {
    vi32 next = load_indexed(strips[0], 0);
    ULNA_UNROLL
    for (int i = 0; i < BLOCK_GROUPS * vectors; i++) {
        const vi32 weights = next;
        if (i + 1 < BLOCK_GROUPS * vectors) {
            next = load_indexed(strips[(i + 1) % vectors], (i + 1) / vectors * WEIGHT_GROUP_BYTES);
        }
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            sums[r][i % vectors] = add_lane(sums[r][i % vectors], weights, inputs[r], i / vectors);
        }
    }
}

// ---- The tallest tiles
//
// A block is 16 turns, each of which multiplies every row by one vector of weights while it loads
// the next. Inputs are replaced one by one after their last use, so no block starts with a wait.
//
// A Cortex-A55 loads 64 bits beside a multiply, but stops for two cycles to load 128. In the narrow
// form of the loop, a row's input therefore comes two k-groups at a time, and weights come in
// halves, the upper one through an integer register.

enum {
    STRIPS = USUAL_TILE_VECTORS,
    TURNS = BLOCK_GROUPS * STRIPS,
    HALF_BYTES = sizeof(vi32) / 2,
    INSERTING_ROW = 3 // By the multiply of this row, the lower half has come.
};

typedef struct tall_loop {
    const char *rows[MAX_TILE_ROWS]; // At the segment's last block.
    ptrdiff_t offset;                // From there, of the inputs that are loaded next.
    int64_t blocks_left;
    const char *strips[STRIPS];
    uintptr_t ahead;
    ptrdiff_t ahead_bytes;
    vi32 inputs[MAX_TILE_ROWS];
    vi32 next_weights;
    uint64_t upper_half;
} tall_loop;

// Whether the inputs are used up by this turn.
ULNA_INLINE bool ends_inputs(bool is_narrow, int turn) {
    return (turn + 1) % (is_narrow ? TURNS / 2 : TURNS) == 0;
}

// A turn that loads the inputs has no places for halves, and none is carried into a block.
ULNA_INLINE bool loads_halves(bool is_narrow, int turn) {
    return is_narrow && turn % TURNS > 0 && !ends_inputs(is_narrow, turn);
}

ULNA_INLINE void load_row(tall_loop *loop, bool is_narrow, int r) {
    loop->inputs[r] = is_narrow ? load_low_half(loop->rows[r], loop->offset)
                                : load_indexed(loop->rows[r], loop->offset);
}

// A turn past the last is of the next block. After the last block, that is within a later strip.
ULNA_INLINE ptrdiff_t weights_offset(int turn) {
    return turn % TURNS / STRIPS * WEIGHT_GROUP_BYTES;
}

ULNA_INLINE void load_next_weights(tall_loop *loop, bool is_narrow, int turn) {
    const char *strip = loop->strips[(turn + 1) % STRIPS];
    loop->next_weights = loads_halves(is_narrow, turn)
                             ? load_low_half(strip, weights_offset(turn + 1))
                             : load_indexed(strip, weights_offset(turn + 1));
}

// The loop's bookkeeping, an instruction at a turn.
ULNA_INLINE void move_on(tall_loop *loop, bool is_narrow, int turn) {
    const int finished_strip = turn - (TURNS - STRIPS - 1);
    if (turn == 4) {
        prefetch_in_order(loop->ahead);
    } else if (turn == 5) {
        SCALAR_IN_ORDER("add", loop->ahead, loop->ahead, loop->ahead_bytes);
    } else if (turn == 8 || (turn == 6 && is_narrow)) {
        SCALAR_IN_ORDER("add", loop->offset, loop->offset, is_narrow ? HALF_BYTES : sizeof(vi32));
    } else if (turn == 9) { // The last block is followed by itself.
        loop->offset = at_most_zero(loop->offset);
    } else if (turn == 10) {
        SCALAR_IN_ORDER("sub", loop->blocks_left, loop->blocks_left, 1);
    } else if (finished_strip >= 0 && finished_strip < STRIPS) {
        SCALAR_IN_ORDER("add", loop->strips[finished_strip], loop->strips[finished_strip],
                        BLOCK_GROUPS * WEIGHT_GROUP_BYTES);
    }
}

// What issues after the multiply of row `r`. The narrow form has one place after each, so its
// loads come a row late.
ULNA_INLINE void load_beside(tall_loop *loop, bool is_narrow, int rows, int turn, int r) {
    if (is_narrow && r == 0) {
        load_next_weights(loop, is_narrow, turn);
    }
    if (ends_inputs(is_narrow, turn) && r >= is_narrow) {
        load_row(loop, is_narrow, r - is_narrow);
    } else if (is_narrow && ends_inputs(is_narrow, turn - 1) && r == 1) {
        load_row(loop, is_narrow, rows - 1);
    }
    if (r == INSERTING_ROW) {
        if (loads_halves(is_narrow, turn)) {
            __asm__ volatile("fmov %0.d[1], %1" : "+w"(loop->next_weights) : "r"(loop->upper_half));
        }
        move_on(loop, is_narrow, turn);
    }
    const int inserting = turn + 1 + ends_inputs(is_narrow, turn + 1);
    if (r == INSERTING_ROW + 1 && !ends_inputs(is_narrow, turn) &&
        loads_halves(is_narrow, inserting)) {
        loop->upper_half = load_word(loop->strips[(inserting + 1) % STRIPS],
                                     weights_offset(inserting + 1) + HALF_BYTES);
    }
}

ULNA_INLINE void move_rows(tall_loop *loop, int rows, ptrdiff_t bytes) {
    ULNA_UNROLL
    for (int r = 0; r < rows; r++) {
        SCALAR_IN_ORDER("add", loop->rows[r], loop->rows[r], bytes);
    }
}

// Loads what the last turn of a block before the first would have.
ULNA_INLINE void start_blocks(tall_loop *loop, bool is_narrow, int rows) {
    loop->next_weights = load_indexed(loop->strips[0], 0);
    ULNA_UNROLL
    for (int r = 0; r < rows - is_narrow; r++) {
        load_row(loop, is_narrow, r);
    }
}

// These two are not loops: when GCC unrolls such ones, it loses count of how hot the code is, and
// gives the registers to the code around it.
ULNA_INLINE void run_turn(tall_loop *loop, bool is_narrow, int rows, int turn, tile_sums sums) {
    const vi32 weights = loop->next_weights;
    const int lane = is_narrow ? turn / STRIPS % 2 : turn / STRIPS;
    if (!is_narrow) {
        load_next_weights(loop, is_narrow, turn);
    }
#define ROW(r)                                                                                     \
    if ((r) < rows) {                                                                              \
        sums[r][turn % STRIPS] = add_lane(sums[r][turn % STRIPS], weights, loop->inputs[r], lane); \
        load_beside(loop, is_narrow, rows, turn, r);                                               \
    }
    ROW(0) ROW(1) ROW(2) ROW(3) ROW(4) ROW(5)
}

ULNA_INLINE void run_block(tall_loop *loop, bool is_narrow, int rows, tile_sums sums) {
#define TURN(turn) run_turn(loop, is_narrow, rows, turn, sums);
#define K_GROUP(k) TURN(4 * (k)) TURN(4 * (k) + 1) TURN(4 * (k) + 2) TURN(4 * (k) + 3)
    K_GROUP(0) K_GROUP(1) K_GROUP(2) K_GROUP(3)
}

// The pointers move from segment to segment, since there are no registers for copies of them.
ULNA_INLINE void add_tall_blocks(const ulna_gemm *gemm, tile_operands *tile, bool is_narrow,
                                 int rows, tile_sums sums) {
    tall_loop loop;
    loop.ahead = tile->ahead;
    loop.ahead_bytes = BLOCK_GROUPS * tile->ahead_bytes;
    ULNA_UNROLL
    for (int r = 0; r < rows; r++) {
        loop.rows[r] = tile->inputs[r];
    }
    ULNA_UNROLL
    for (int v = 0; v < STRIPS; v++) {
        loop.strips[v] = tile->weights + v * tile->strip_stride_bytes;
    }
    ptrdiff_t moved_bytes = 0;
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        loop.blocks_left = gemm->k_groups / BLOCK_GROUPS;
        loop.offset = (1 - loop.blocks_left) * (ptrdiff_t)sizeof(vi32);
        const ptrdiff_t last_block = gemm->segment_offsets[segment] - loop.offset;
        move_rows(&loop, rows, last_block - moved_bytes);
        moved_bytes = last_block;
        start_blocks(&loop, is_narrow, rows);
        do {
            run_block(&loop, is_narrow, rows, sums);
        } while (GOES_ON(loop.blocks_left != 0));
        ULNA_UNROLL
        for (int v = 0; v < STRIPS; v++) {
            loop.strips[v] += gemm->k_groups % BLOCK_GROUPS * WEIGHT_GROUP_BYTES;
        }
    }
    ULNA_UNROLL
    for (int r = 0; r < rows; r++) {
        tile->inputs[r] = loop.rows[r] - moved_bytes;
    }
    tile->ahead = loop.ahead;
}

// Clang resolves `is_tuned` too late to keep in registers a tall_loop that is indexed by it.
ULNA_INLINE void add_blocks(const ulna_gemm *gemm, tile_operands *tile, int rows, int vectors,
                            tile_sums sums) {
    if (rows < 5 || vectors != STRIPS) {
        add_each_block(gemm, tile, rows, vectors, sums);
    } else if (tile->is_tuned) {
        add_tall_blocks(gemm, tile, true, rows, sums);
    } else {
        add_tall_blocks(gemm, tile, false, rows, sums);
    }
}

static void narrow_tile_5x4(const ulna_gemm *gemm, tile_run *run) {
    run_tiles(gemm, run, 5, STRIPS, true);
}

static void narrow_tile_6x4(const ulna_gemm *gemm, tile_run *run) {
    run_tiles(gemm, run, 6, STRIPS, true);
}

#define LIST_NARROW_TILE(rows, vectors)                                                            \
    [vectors][rows] = (vectors) != STRIPS || (rows) < 5 ? TILE_OF(rows, vectors)                   \
                      : (rows) == 5                     ? narrow_tile_5x4                          \
                                                        : narrow_tile_6x4,
static const tile_table NARROW_TILES = {EACH_TILE(LIST_NARROW_TILE)};

static void run_on_this_core(const ulna_gemm *gemm) {
    if (gemm->rows >= 5 && ulna_arm_core_has_narrow_loads(ulna_arm_core_id())) {
        run_panels(gemm, NARROW_TILES);
    } else {
        run_gemm(gemm);
    }
}

#endif
