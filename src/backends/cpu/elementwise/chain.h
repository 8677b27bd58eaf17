// A run of elementwise nodes, as stages that pass small blocks to one another through the cache.
//
// A stage is one kernel. Stages before and after a node's own convert the types that no kernel
// takes as they are.
#ifndef ULNA_BACKENDS_CPU_ELEMENTWISE_CHAIN_H
#define ULNA_BACKENDS_CPU_ELEMENTWISE_CHAIN_H

#include "backends/cpu/cast.h"
#include "backends/cpu/epilogue.h"

enum {
    ULNA_CHAIN_MAX_NODES = 8,
    ULNA_CHAIN_BUFFERS = ULNA_MAP_OPERANDS + 1,
    ULNA_CHAIN_BUFFER_BYTES = 8192,
};

typedef enum ulna_place_kind {
    ULNA_PLACE_NONE,
    ULNA_PLACE_BLOCK, // The block that the chain is run on.
    ULNA_PLACE_BUFFER,
    ULNA_PLACE_TENSOR,
} ulna_place_kind;

// Where a stage finds or leaves values.
typedef struct ulna_place {
    ulna_place_kind kind;
    int element_bytes;
    int buffer;
    const ulna_tensor *tensor;
    ptrdiff_t row_stride_bytes;
    bool is_uniform;                    // Along a row.
    const int64_t *outer_strides_bytes; // One for each of the chain's outer axes.
} ulna_place;

typedef struct ulna_stage {
    ulna_mapper mapper;
    ulna_place operands[ULNA_MAP_OPERANDS];
    ulna_place target;
} ulna_stage;

// The output is seen as planes of rows of columns. Neighbouring axes are merged where every operand
// allows it.
typedef struct ulna_chain {
    int outer_rank;
    int64_t outer_sizes[ULNA_MAX_RANK];
    int64_t rows;
    int64_t columns;
    int64_t block_elements; // The most that the buffers hold.
    double cycles;          // For each element.
    int stage_count;
    ulna_stage *stages;
} ulna_chain;

// A ulna_fusion_test: whether the node keeps the producer's shape, and can be in a chain.
bool ulna_chain_accepts(const void *cpu, const ulna_node *producer, const ulna_node *node);
// Whether the operands of the nodes from `first` to `last` allow a single plane whose columns are
// the last axis.
bool ulna_chain_fits_rows(const ulna_node *first, const ulna_node *last);

// `carried`, unless NULL, is an input of `first` that the block holds at the start. With
// `keeps_rows`, the columns are exactly the last axis.
ulna_status ulna_chain_plan(const ulna_cpu *cpu, const ulna_node *first, const ulna_node *last,
                            const ulna_tensor *carried, bool keeps_rows, ulna_arena *arena,
                            ulna_chain *out_chain, ulna_error *error);

// Leaves the results in the block, which is part of one plane.
void ulna_chain_run(const ulna_chain *chain, int64_t plane, const ulna_block *block);
// The same for a part of the very first row, at less cost for each call.
void ulna_chain_run_row(const ulna_chain *chain, char *data, int64_t first_column, int64_t columns);

#endif
