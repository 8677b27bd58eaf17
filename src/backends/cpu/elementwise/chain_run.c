// Runs a chain's stages on a block.
#include "backends/cpu/elementwise/chain.h"

#include "backends/cpu/elementwise/spread.h"

enum {
    SHORT_ROW_BYTES = 256, // Rows shorter than this are slow to take one by one,
    WIDE_ROW = 256,        // and are joined into rows of about this many elements.
    MIN_JOINED = 12
};

typedef struct workspace {
    _Alignas(64) char buffers[ULNA_CHAIN_BUFFERS][ULNA_CHAIN_BUFFER_BYTES];
    char repeats[ULNA_CHAIN_BUFFER_BYTES / 2];
    int outer_rank;
    int64_t position[ULNA_MAX_RANK]; // Of the plane.
} workspace;

static inline ulna_map_operand locate(workspace *space, const ulna_place *place,
                                      const ulna_block *block) {
    if (place->kind == ULNA_PLACE_BLOCK) {
        return (ulna_map_operand){block->data, block->stride_bytes, false};
    }
    if (place->kind == ULNA_PLACE_BUFFER) {
        const ptrdiff_t stride_bytes =
            place->is_uniform ? place->row_stride_bytes : block->columns * place->element_bytes;
        return (ulna_map_operand){space->buffers[place->buffer], stride_bytes, place->is_uniform};
    }
    int64_t offset = block->first_row * place->row_stride_bytes +
                     (place->is_uniform ? 0 : block->first_column * place->element_bytes);
    for (int axis = 0; axis < space->outer_rank; axis++) {
        offset += space->position[axis] * place->outer_strides_bytes[axis];
    }
    return (ulna_map_operand){(const char *)place->tensor->data + offset, place->row_stride_bytes,
                              place->is_uniform};
}

// The rows are dense but for one operand's, which are all the same. With that one repeated, many
// short rows become one of whole vectors. Leaves in `map` the rows that remain.
static void run_short_rows(workspace *space, const ulna_stage *stage, int repeated, int count,
                           ulna_map *map) {
    const int64_t joined = ulna_min(ulna_round_up(WIDE_ROW / map->columns, 8), map->rows);
    const int64_t row_bytes = map->columns * stage->operands[repeated].element_bytes;
    const bool is_ragged = map->columns % 8 != 0;
    if ((map->rows < 2 * joined && !(is_ragged && joined >= MIN_JOINED)) ||
        joined * row_bytes > (int64_t)sizeof space->repeats) {
        return;
    }
    ulna_repeat_row(map->operands[repeated].data, row_bytes, joined, space->repeats);
    ulna_map wide = {map->rows / joined, map->columns * joined, map->target,
                     .target_stride_bytes = map->target_stride_bytes * joined};
    for (int i = 0; i < count; i++) {
        wide.operands[i] = map->operands[i];
        wide.operands[i].stride_bytes *= joined;
        map->operands[i].data += wide.rows * wide.operands[i].stride_bytes;
    }
    wide.operands[repeated].data = space->repeats;
    map->target += wide.rows * wide.target_stride_bytes;
    map->rows %= joined;
    stage->mapper.kernel(&wide, &stage->mapper.settings);
}

static void run_stage(workspace *space, const ulna_stage *stage, const ulna_block *block) {
    const ulna_map_operand target = locate(space, &stage->target, block);
    if (target.is_uniform) {
        ulna_map_run(stage->mapper.kernel, &stage->mapper.settings,
                     locate(space, &stage->operands[0], block).data,
                     target.stride_bytes ? block->rows : 1, (char *)target.data);
        return;
    }
    ulna_map map;
    map.rows = block->rows;
    map.columns = block->columns;
    map.target = (char *)target.data;
    map.target_stride_bytes = target.stride_bytes;
    // Count the places whose rows do not follow on from one another. With none, all are one row.
    int gaps = target.stride_bytes != block->columns * stage->target.element_bytes;
    int repeated = -1;
    int count = 0;
    for (; count < ULNA_MAP_OPERANDS && stage->operands[count].kind != ULNA_PLACE_NONE; count++) {
        const ulna_map_operand operand = locate(space, &stage->operands[count], block);
        const int64_t run = operand.is_uniform ? 0 : block->columns;
        gaps += operand.stride_bytes != run * stage->operands[count].element_bytes;
        repeated = operand.stride_bytes == 0 && run > 0 ? count : repeated;
        map.operands[count] = operand;
    }
    if (gaps == 0) {
        map.columns *= map.rows;
        map.rows = 1;
    } else if (gaps == 1 && repeated >= 0 &&
               map.columns * ulna_min(stage->operands[repeated].element_bytes, 4) <
                   SHORT_ROW_BYTES) {
        run_short_rows(space, stage, repeated, count, &map);
    }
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

void ulna_chain_run_row(const ulna_chain *chain, char *data, int64_t first_column,
                        int64_t columns) {
    const ulna_stage *stage = chain->stages;
    if (chain->stage_count > 1) {
        ulna_chain_run(chain, 0, &(ulna_block){data, 0, 0, 1, first_column, columns});
        return;
    }
    ulna_map map = {1, columns, data, 0, {{.data = data}, {.data = data}, {.data = data}}};
    for (int i = 0; i < ULNA_MAP_OPERANDS; i++) {
        const ulna_place *place = &stage->operands[i];
        if (place->kind == ULNA_PLACE_TENSOR) {
            const int64_t offset = place->is_uniform ? 0 : first_column * place->element_bytes;
            map.operands[i] = (ulna_map_operand){(const char *)place->tensor->data + offset, 0,
                                                 place->is_uniform};
        }
    }
    stage->mapper.kernel(&map, &stage->mapper.settings);
}
