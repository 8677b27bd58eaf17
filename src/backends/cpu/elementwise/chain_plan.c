// Turns a run of elementwise nodes into a chain.
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/elementwise/quantizing.h"
#include "backends/cpu/elementwise/spread.h"

// Ragged rows shorter than this are slow to take one by one, so an operand with one value for each
// is first spread over a buffer.
enum {
    SHORT_UNIFORM_ROW = 32,
    SHORT_FLOAT_ROW = 8
};

// The output's axes in groups, within which each operand is broadcast along all or along none.
// They are listed from the innermost: columns, rows, then the outer axes.
typedef struct axis_groups {
    int count;
    int64_t sizes[ULNA_MAX_RANK + 1];
    int axes[ULNA_MAX_RANK + 1]; // Each group's innermost, counted from the end: 1 is the last.
} axis_groups;

static int64_t size_from_end(const ulna_tensor *tensor, int axis) {
    return axis <= tensor->shape.rank ? ulna_tensor_dim(tensor, -axis) : 1;
}

static int operand_count(const ulna_node *node) {
    return node->op == &ulna_op_lookup ? 1 : node->input_count;
}

static bool broadcast_alike(const ulna_node *first, const ulna_node *last, int axis, int other) {
    for (const ulna_node *node = first; node != last->next; node = node->next) {
        for (int i = 0; i < operand_count(node); i++) {
            const ulna_tensor *input = node->inputs[i];
            if ((size_from_end(input, axis) == 1) != (size_from_end(input, other) == 1)) {
                return false;
            }
        }
    }
    return true;
}

static axis_groups group_axes(const ulna_node *first, const ulna_node *last, bool keeps_rows) {
    const ulna_tensor *output = last->outputs[0];
    axis_groups groups = {0, {1, 1}, {1, ULNA_MAX_RANK + 1}};
    for (int axis = 1; axis <= output->shape.rank; axis++) {
        const int64_t size = size_from_end(output, axis);
        if (size == 1 && !(keeps_rows && axis == 1)) {
            continue;
        }
        if (groups.count > (keeps_rows ? 1 : 0) &&
            broadcast_alike(first, last, axis, groups.axes[groups.count - 1])) {
            groups.sizes[groups.count - 1] *= size;
        } else {
            groups.sizes[groups.count] = size;
            groups.axes[groups.count++] = axis;
        }
    }
    groups.count = (int)ulna_max(groups.count, 2);
    return groups;
}

bool ulna_chain_fits_rows(const ulna_node *first, const ulna_node *last) {
    return group_axes(first, last, true).count == 2;
}

bool ulna_chain_accepts(const void *cpu, const ulna_node *producer, const ulna_node *node) {
    ulna_lowering lowering;
    return ulna_lowering_for(cpu, node, &lowering) &&
           ulna_shape_equal(&producer->outputs[0]->shape, &node->outputs[0]->shape);
}

typedef struct chain_builder {
    const ulna_cpu *cpu;
    ulna_chain *chain;
    axis_groups groups;
    ulna_arena *arena;
    unsigned busy_buffers; // A bit for each.
    unsigned kept_buffers;
} chain_builder;

static int64_t stride_bytes(const ulna_tensor *tensor, int axis) {
    const int rank = tensor->shape.rank;
    return size_from_end(tensor, axis) == 1
               ? 0
               : ulna_shape_product(&tensor->shape, rank - axis + 1, rank) *
                     ulna_element_bytes(tensor);
}

static ulna_status place_tensor(const chain_builder *builder, const ulna_tensor *tensor,
                                ulna_place *out_place, ulna_error *error) {
    const axis_groups *groups = &builder->groups;
    int64_t *outer;
    ULNA_TRY_NEW(outer, builder->arena, groups->count - 2, error);
    for (int group = 2; group < groups->count; group++) {
        outer[groups->count - 1 - group] = stride_bytes(tensor, groups->axes[group]);
    }
    *out_place = (ulna_place){
        .kind = ULNA_PLACE_TENSOR,
        .element_bytes = ulna_element_bytes(tensor),
        .tensor = tensor,
        .row_stride_bytes = stride_bytes(tensor, groups->axes[1]),
        .is_uniform = groups->sizes[0] > 1 && size_from_end(tensor, groups->axes[0]) == 1,
        .outer_strides_bytes = outer,
    };
    return ULNA_OK;
}

// Adds a stage that reads `places`, and makes the first of those its result.
static ulna_status add_stage(chain_builder *builder, const ulna_mapper *mapper, int count,
                             int result_bytes, ulna_place *places, ulna_error *error) {
    ulna_chain *chain = builder->chain;
    const int buffer = __builtin_ctz(~(builder->busy_buffers | builder->kept_buffers));
    ulna_stage stage = {.mapper = *mapper,
                        .target = {ULNA_PLACE_BUFFER, result_bytes, .buffer = buffer}};
    builder->busy_buffers |= 1U << buffer;
    for (int i = 0; i < count; i++) {
        stage.operands[i] = places[i];
        if (places[i].kind == ULNA_PLACE_BUFFER) {
            builder->busy_buffers &= ~(1U << places[i].buffer);
        }
    }
    places[0] = stage.target;
    chain->block_elements = ulna_min(chain->block_elements, ULNA_CHAIN_BUFFER_BYTES / result_bytes);
    ULNA_TRY_APPEND(chain->stages, chain->stage_count, stage, builder->arena, error);
    return ULNA_OK;
}

// An operand that is uniform along a row is widened once for each row, and stays uniform.
static ulna_status add_widening(chain_builder *builder, const ulna_pipeline *widening,
                                ulna_place *place, ulna_error *error) {
    ulna_chain *chain = builder->chain;
    const ulna_place source = *place;
    const bool is_float32 = source.tensor && source.tensor->type.dtype == ULNA_FLOAT32;
    for (int i = 0; i < widening->length; i++) {
        const int bytes = widening->result_bytes[i];
        ULNA_TRY(add_stage(builder, &widening->mappers[i], 1, bytes, place, error));
        place->is_uniform = source.is_uniform;
        place->row_stride_bytes = source.row_stride_bytes ? bytes : 0;
        chain->stages[chain->stage_count - 1].target = *place;
    }
    const int short_row = is_float32 ? SHORT_FLOAT_ROW : SHORT_UNIFORM_ROW;
    if (place->is_uniform && place->row_stride_bytes != 0 && chain->columns < short_row &&
        chain->columns % 8 != 0) {
        const ulna_mapper spread = ulna_cpu_copier(builder->cpu, place->element_bytes);
        return add_stage(builder, &spread, 1, place->element_bytes, place, error);
    }
    return ULNA_OK;
}

// `place` is where `carried` is, and becomes where the node's result is.
static ulna_status add_node(chain_builder *builder, ulna_tensor *const *inputs,
                            const ulna_lowering *lowering, const ulna_tensor *carried,
                            ulna_place *place, ulna_error *error) {
    ulna_place operands[ULNA_MAP_OPERANDS];
    // A tensor that is read twice may be widened in two ways, so its buffer must outlast both.
    builder->kept_buffers = builder->busy_buffers;
    for (int i = 0; i < lowering->operand_count; i++) {
        operands[i] = *place;
        if (inputs[i] != carried) {
            ULNA_TRY(place_tensor(builder, inputs[i], &operands[i], error));
        }
        ULNA_TRY(add_widening(builder, &lowering->widenings[i], &operands[i], error));
    }
    const ulna_pipeline *work = &lowering->work;
    for (int i = 0; i < work->length; i++) {
        ULNA_TRY(add_stage(builder, &work->mappers[i], i == 0 ? lowering->operand_count : 1,
                           work->result_bytes[i], operands, error));
        builder->kept_buffers = 0;
    }
    *place = operands[0];
    builder->busy_buffers = 1U << place->buffer;
    builder->chain->cycles += lowering->cycles;
    return ULNA_OK;
}

ulna_status ulna_chain_plan(const ulna_cpu *cpu, const ulna_node *first, const ulna_node *last,
                            const ulna_tensor *carried, bool keeps_rows, ulna_arena *arena,
                            ulna_chain *out_chain, ulna_error *error) {
    chain_builder builder = {cpu, out_chain, group_axes(first, last, keeps_rows), arena, 0, 0};
    *out_chain = (ulna_chain){.outer_rank = builder.groups.count - 2,
                              .rows = builder.groups.sizes[1],
                              .columns = builder.groups.sizes[0],
                              .block_elements = ULNA_CHAIN_BUFFER_BYTES};
    for (int axis = 0; axis < out_chain->outer_rank; axis++) {
        out_chain->outer_sizes[axis] = builder.groups.sizes[builder.groups.count - 1 - axis];
    }
    ulna_place place = {ULNA_PLACE_BLOCK,
                        .element_bytes = carried ? ulna_element_bytes(carried) : 0};
    for (const ulna_node *node = first; node != last->next; node = node->next) {
        ulna_lowering lowering;
        ulna_tensor *operands[ULNA_MAP_OPERANDS];
        const ulna_node *joined = ulna_match_quantizing(cpu, node, last, &lowering, operands);
        if (!joined) {
            ulna_lowering_for(cpu, node, &lowering);
        }
        ULNA_TRY(add_node(&builder, joined ? operands : node->inputs, &lowering, carried, &place,
                          error));
        node = joined ? joined : node;
        carried = node->outputs[0];
    }
    // Only the last stage writes the block, so the block may be the memory of any whole operand.
    out_chain->stages[out_chain->stage_count - 1].target.kind = ULNA_PLACE_BLOCK;
    return ULNA_OK;
}
