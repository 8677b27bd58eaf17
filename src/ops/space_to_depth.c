// Moves between blocks of space and the channels or the batch. Each pair of inverses is described
// once, as a copy out of the tensor with the larger spatial axes.
#include "ops/movement.h"

#include "base/arithmetic.h"
#include "ops/checks.h"
#include "ops/copy.h"

static ulna_status emit(const ulna_node *node, ulna_copy copy, bool to_space,
                        ulna_copy_visitor *visit, void *context, ulna_error *error) {
    const ulna_copy forward = copy;
    copy.source = node->inputs[0];
    copy.target = node->outputs[0];
    if (to_space) {
        copy.source_offset = forward.target_offset;
        copy.target_offset = forward.source_offset;
        for (int axis = 0; axis < copy.rank; axis++) {
            copy.source_strides[axis] = forward.target_strides[axis];
            copy.target_strides[axis] = forward.source_strides[axis];
        }
    }
    return ulna_copy_emit(&copy, visit, context, error);
}

static ulna_status divide_axis(ulna_shape *shape, int axis, int64_t divisor, ulna_error *error) {
    int64_t *size = &shape->dims[axis];
    if (*size != ULNA_UNKNOWN && *size % divisor != 0) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "blocks of %" PRId64 " do not divide axis %d, of size %" PRId64, divisor,
                         axis, *size);
    }
    *size = *size == ULNA_UNKNOWN ? ULNA_UNKNOWN : *size / divisor;
    return ULNA_OK;
}

static ulna_status infer_depth(ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = node->inputs[0];
    const int64_t block = ((const ulna_depth_attrs *)node->attrs)->block;
    ULNA_TRY(ulna_require_rank(x, 4, "the input", error));
    if (block < 1) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "a block cannot have size %" PRId64, block);
    }
    ulna_shape shape = x->shape.rank == 4 ? x->shape : ulna_shape_unknown(4);
    for (int axis = 1; axis < 4; axis++) {
        const int64_t factor = axis == 3 ? block * block : block;
        if ((axis == 3) == (node->op == &ulna_op_space_to_depth)) {
            shape.dims[axis] = ulna_size_product(shape.dims[axis], factor);
        } else {
            ULNA_TRY(divide_axis(&shape, axis, factor, error));
        }
    }
    node->outputs[0]->shape = shape;
    return ULNA_OK;
}

static ulna_status copy_depth(const ulna_node *node, ulna_copy_visitor *visit, void *context,
                              ulna_error *error) {
    const ulna_depth_attrs *attrs = node->attrs;
    const bool to_space = node->op == &ulna_op_depth_to_space;
    const ulna_tensor *wide = to_space ? node->outputs[0] : node->inputs[0];
    ulna_tensor *deep = to_space ? node->inputs[0] : node->outputs[0];
    const int64_t block = attrs->block;
    const int64_t channels = wide->shape.dims[3];
    const int64_t block_stride = attrs->blocks_last ? 1 : channels;
    ulna_copy copy = ulna_copy_box(wide, deep, &deep->shape);
    copy.sizes[3] = channels;
    copy.target_strides[3] = attrs->blocks_last ? block * block : 1;
    for (int axis = 1; axis <= 2; axis++) {
        ulna_copy_add_axis(&copy, block, copy.source_strides[axis],
                           block_stride * (axis == 1 ? block : 1));
        copy.source_strides[axis] *= block;
    }
    return emit(node, copy, to_space, visit, context, error);
}

static const ulna_field DEPTH_FIELDS[] = {
    ULNA_INT_FIELD(ulna_depth_attrs, block),
    ULNA_BOOL_FIELD(ulna_depth_attrs, blocks_last),
    {0},
};

#define DEPTH_OP(op_name)                                                                          \
    {                                                                                              \
        .name = op_name, .flags = ULNA_OP_ANY_RANK, .min_inputs = 1, .max_inputs = 1,              \
        .outputs = 1, .attrs_bytes = sizeof(ulna_depth_attrs), .fields = DEPTH_FIELDS,             \
        .check = ulna_check_movement, .infer = infer_depth, .run = ulna_run_copies,                \
        .copies = copy_depth,                                                                      \
    }

const ulna_op ulna_op_space_to_depth = DEPTH_OP("space_to_depth");
const ulna_op ulna_op_depth_to_space = DEPTH_OP("depth_to_space");

typedef struct batch_move {
    const ulna_node *node;
    bool to_space;
    ulna_list blocks;
    ulna_list margins; // Pads or crops.
} batch_move;

static ulna_status read_batch_move(const ulna_node *node, batch_move *out_move, ulna_error *error) {
    *out_move = (batch_move){.node = node, .to_space = node->op == &ulna_op_batch_to_space};
    ULNA_TRY(ulna_list_read(node->inputs[1], "the blocks", &out_move->blocks, error));
    ULNA_TRY(ulna_list_read(node->inputs[2], "the margins", &out_move->margins, error));
    const int count = out_move->blocks.count;
    if (count >= node->inputs[0]->shape.rank) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%d block sizes do not fit the shape %s", count,
                         ulna_shape_text(&node->inputs[0]->shape).text);
    }
    return ulna_require_count(node->inputs[2], ulna_size_product(count, 2), "the margins", error);
}

static ulna_status infer_batch_axis(const batch_move *move, int axis, ulna_shape *shape,
                                    ulna_error *error) {
    const int64_t block = move->blocks.values[axis - 1];
    const int64_t before = move->margins.values[2 * axis - 2];
    const int64_t after = move->margins.values[2 * axis - 1];
    int64_t *size = &shape->dims[axis];
    const bool is_known = *size != ULNA_UNKNOWN;
    if (block < 1 || ulna_min(before, after) < 0 ||
        ulna_max(ulna_max(before, after), block) > ULNA_MAX_ELEMENTS ||
        (move->to_space && is_known && ulna_size_product(*size, block) < before + after)) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "axis %d cannot have blocks of %" PRId64 " with margins of %" PRId64
                         " and %" PRId64,
                         axis, block, before, after);
    }
    if (move->to_space) {
        *size = is_known ? ulna_size_product(*size, block) - before - after : ULNA_UNKNOWN;
        return divide_axis(shape, 0, block, error);
    }
    *size = is_known ? *size + before + after : ULNA_UNKNOWN;
    shape->dims[0] = ulna_size_product(shape->dims[0], block);
    return divide_axis(shape, axis, block, error);
}

static ulna_status infer_batch(ulna_node *node, ulna_error *error) {
    batch_move move;
    ULNA_TRY(read_batch_move(node, &move, error));
    ulna_shape shape = node->inputs[0]->shape;
    if (move.blocks.is_complete && move.margins.is_complete) {
        for (int axis = 1; axis <= move.blocks.count; axis++) {
            ULNA_TRY(infer_batch_axis(&move, axis, &shape, error));
        }
    } else {
        for (int axis = 0; axis < (move.blocks.count < 0 ? shape.rank : move.blocks.count + 1);
             axis++) {
            shape.dims[axis] = ULNA_UNKNOWN;
        }
    }
    node->outputs[0]->shape = shape;
    return ULNA_OK;
}

// Margins can cut the first and the last block of an axis, so it falls into up to three runs of
// equal blocks. Each run, with each of those of the axes before it, is one copy.
static ulna_status copy_runs(const batch_move *move, const ulna_copy *box, int axis,
                             int64_t offset_stride, ulna_copy_visitor *visit, void *context,
                             ulna_error *error) {
    if (axis == 0) {
        return emit(move->node, *box, move->to_space, visit, context, error);
    }
    const int64_t block = move->blocks.values[axis - 1];
    const int64_t before = move->margins.values[2 * axis - 2];
    const int64_t size = box->sizes[axis];
    for (int64_t position = 0; position < size;) {
        const int64_t offset = (position + before) % block;
        const int64_t width = ulna_min(block - offset, size - position);
        ulna_copy copy = *box;
        copy.sizes[axis] = width == block ? (size - position) / block : 1;
        copy.source_strides[axis] *= width;
        copy.source_offset += position * box->source_strides[axis];
        copy.target_offset +=
            (position + before) / block * box->target_strides[axis] + offset * offset_stride;
        ulna_copy_add_axis(&copy, width, box->source_strides[axis], offset_stride);
        ULNA_TRY(copy_runs(move, &copy, axis - 1, offset_stride * block, visit, context, error));
        position += copy.sizes[axis] * width;
    }
    return ULNA_OK;
}

static ulna_status copy_batch(const ulna_node *node, ulna_copy_visitor *visit, void *context,
                              ulna_error *error) {
    batch_move move;
    ULNA_TRY(read_batch_move(node, &move, error));
    const ulna_tensor *wide = move.to_space ? node->outputs[0] : node->inputs[0];
    ulna_tensor *batched = move.to_space ? node->inputs[0] : node->outputs[0];
    // The blocks that have any padding are filled first.
    for (int side = 0; !move.to_space && side < 2 * move.blocks.count; side++) {
        const int axis = 1 + side / 2;
        ulna_copy fill = ulna_copy_box(NULL, batched, &batched->shape);
        fill.sizes[axis] = ulna_divide_up(move.margins.values[side], move.blocks.values[axis - 1]);
        fill.target_offset +=
            side % 2 * (batched->shape.dims[axis] - fill.sizes[axis]) * fill.target_strides[axis];
        ULNA_TRY(ulna_copy_emit(&fill, visit, context, error));
    }
    if (ulna_tensor_count(wide) == 0) {
        return ULNA_OK;
    }
    const ulna_copy box = ulna_copy_box(wide, batched, &wide->shape);
    return copy_runs(&move, &box, move.blocks.count, box.sizes[0] * box.target_strides[0], visit,
                     context, error);
}

#define BATCH_OP(op_name)                                                                          \
    {                                                                                              \
        .name = op_name, .min_inputs = 3, .max_inputs = 3, .outputs = 1,                           \
        .shape_inputs = ULNA_INPUT(1) | ULNA_INPUT(2), .check = ulna_check_movement,               \
        .infer = infer_batch, .run = ulna_run_copies, .copies = copy_batch,                        \
    }

const ulna_op ulna_op_space_to_batch = BATCH_OP("space_to_batch");
const ulna_op ulna_op_batch_to_space = BATCH_OP("batch_to_space");
