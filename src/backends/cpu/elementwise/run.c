// Runs a chain's stages on a block.
#include "backends/cpu/elementwise/chain.h"

typedef struct workspace {
    _Alignas(64) char buffers[ULNA_CHAIN_BUFFERS][ULNA_CHAIN_BUFFER_BYTES];
    int outer_rank;
    int64_t position[ULNA_MAX_RANK]; // Of the plane.
} workspace;

static inline ulna_map_operand locate(workspace *space, const ulna_place *place,
                                      const ulna_block *block) {
    if (place->kind == ULNA_PLACE_BLOCK) {
        return (ulna_map_operand){block->data, block->stride_bytes, false};
    }
    if (place->kind == ULNA_PLACE_BUFFER) {
        return (ulna_map_operand){space->buffers[place->buffer],
                                  block->columns * place->element_bytes, false};
    }
    int64_t offset = block->first_row * place->row_stride_bytes +
                     (place->is_uniform ? 0 : block->first_column * place->element_bytes);
    for (int axis = 0; axis < space->outer_rank; axis++) {
        offset += space->position[axis] * place->outer_strides_bytes[axis];
    }
    return (ulna_map_operand){(const char *)place->tensor->data + offset, place->row_stride_bytes,
                              place->is_uniform};
}

static void run_stage(workspace *space, const ulna_stage *stage, const ulna_block *block) {
    const ulna_map_operand target = locate(space, &stage->target, block);
    ulna_map map;
    map.target = (char *)target.data;
    map.target_stride_bytes = target.stride_bytes;
    bool is_one_run = target.stride_bytes == block->columns * stage->target.element_bytes;
    for (int i = 0; i < ULNA_MAP_OPERANDS && stage->operands[i].kind != ULNA_PLACE_NONE; i++) {
        map.operands[i] = locate(space, &stage->operands[i], block);
        const int64_t run = map.operands[i].is_uniform ? 0 : block->columns;
        is_one_run &= map.operands[i].stride_bytes == run * stage->operands[i].element_bytes;
    }
    map.rows = is_one_run ? 1 : block->rows;
    map.columns = is_one_run ? block->rows * block->columns : block->columns;
    stage->mapper.kernel(&map, &stage->mapper.settings);
}

void ulna_chain_run(const ulna_chain *chain, int64_t plane, const ulna_block *block) {
    workspace space;
    space.outer_rank = chain->outer_rank;
    for (int axis = chain->outer_rank - 1; axis >= 0; axis--) {
        space.position[axis] = plane % chain->outer_sizes[axis];
        plane /= chain->outer_sizes[axis];
    }
    if (chain->stage_count == 1) {
        run_stage(&space, chain->stages, block);
        return;
    }
    const int element_bytes = chain->stages[chain->stage_count - 1].target.element_bytes;
    const int64_t most_columns = ulna_clip(block->columns, 1, chain->block_elements);
    const int64_t most_rows = chain->block_elements / most_columns;
    for (int64_t row = 0; row < block->rows; row += most_rows) {
        for (int64_t column = 0; column < block->columns; column += most_columns) {
            const ulna_block part = {
                .data = block->data + row * block->stride_bytes + column * element_bytes,
                .stride_bytes = block->stride_bytes,
                .first_row = block->first_row + row,
                .rows = ulna_min(most_rows, block->rows - row),
                .first_column = block->first_column + column,
                .columns = ulna_min(most_columns, block->columns - column),
            };
            for (int i = 0; i < chain->stage_count; i++) {
                run_stage(&space, &chain->stages[i], &part);
            }
        }
    }
}
