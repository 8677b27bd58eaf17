// Finds the tied inputs that can grow in place, and grows them.
#include "runtime/cache.h"

#include <string.h>

#include "base/arithmetic.h"
#include "ops/attention.h"
#include "ops/control.h"
#include "ops/movement.h"

enum {
    TOKEN_AXIS = 2,
    MIN_SPARE_TOKENS = 32,
    MAX_BRANCH_DEPTH = 2
};

static int64_t head_count(const ulna_tensor *tensor) {
    return ulna_shape_product(&tensor->shape, 0, TOKEN_AXIS);
}

static size_t head_bytes(const ulna_tensor *tensor) {
    return ulna_dtype_bytes(tensor->type.dtype, ulna_shape_product(&tensor->shape, TOKEN_AXIS, 4));
}

// The target may be the source's own memory, with a smaller stride.
static void copy_heads(const ulna_tensor *source, char *target, size_t target_stride_bytes) {
    const size_t bytes = head_bytes(source);
    const size_t stride_bytes =
        source->head_stride_bytes ? (size_t)source->head_stride_bytes : bytes;
    for (int64_t head = 0; bytes && head < head_count(source); head++) {
        memmove(target + head * target_stride_bytes, (char *)source->data + head * stride_bytes,
                bytes);
    }
}

static ulna_status run_append(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    (void)scratch;
    (void)error;
    const ulna_tensor *present = node->outputs[0];
    copy_heads(node->inputs[1], (char *)present->data + head_bytes(node->inputs[0]),
               (size_t)present->head_stride_bytes);
    return ULNA_OK;
}

const ulna_op ulna_op_append = {.name = "append", .outputs = 1, .run = run_append};

ulna_status ulna_cache_extend(ulna_value *cache, ulna_value *present, ulna_memory *memory,
                              ulna_error *error) {
    const ulna_tensor *grown = &present->tensor;
    if (!cache->tensor.head_stride_bytes ||
        head_bytes(grown) > (size_t)cache->tensor.head_stride_bytes) {
        const int64_t tokens = grown->shape.dims[TOKEN_AXIS];
        const int64_t room = tokens + ulna_max(tokens / 2, MIN_SPARE_TOKENS);
        const size_t stride_bytes =
            ulna_dtype_bytes(grown->type.dtype, room * ulna_max(grown->shape.dims[3], 1));
        char *buffer = ulna_memory_allocate(memory, (size_t)head_count(grown), stride_bytes, error);
        if (!buffer) {
            return ULNA_OUT_OF_MEMORY;
        }
        copy_heads(&cache->tensor, buffer, stride_bytes);
        ulna_value_free(cache, memory);
        cache->tensor.data = cache->buffer = buffer;
        cache->tensor.head_stride_bytes = (int64_t)stride_bytes;
        cache->capacity_bytes = (size_t)head_count(grown) * stride_bytes;
    }
    present->tensor.data = cache->tensor.data;
    present->tensor.head_stride_bytes = cache->tensor.head_stride_bytes;
    return ULNA_OK;
}

void ulna_cache_compact(ulna_tensor *cache) {
    if (cache->head_stride_bytes) {
        copy_heads(cache, cache->data, head_bytes(cache));
        cache->head_stride_bytes = 0;
    }
}

static bool follows_cache(const ulna_compiled *compiled, const ulna_node *reader, int index) {
    if (reader->op != &ulna_op_attention) {
        return false;
    }
    const ulna_attention_attrs *attrs = reader->attrs;
    const ulna_placement *placement =
        &compiled->programs[reader->graph->index].placements[reader->id];
    return placement->role == ULNA_ROLE_BACKEND &&
           compiled->engines[placement->engine].backend->reads_caches &&
           ((index == 1 && !attrs->key_tokens_first) || (index == 2 && !attrs->value_tokens_first));
}

// Counts the uses that need dense elements, and gives one of them.
static int count_dense_uses(const ulna_compiled *compiled, const ulna_tensor *tensor,
                            bool is_present, const ulna_use **out_use) {
    int count = 0;
    for (const ulna_use *use = tensor->uses; use; use = use->next) {
        const ulna_node *reader = use->node;
        const bool reads_shape = reader->op && reader->op->flags & ULNA_OP_READS_SHAPE;
        if (!reads_shape &&
            !(is_present && follows_cache(compiled, reader, (int)(use - reader->uses)))) {
            *out_use = use;
            count++;
        }
    }
    return count;
}

static bool can_grow(const ulna_compiled *compiled, const ulna_tensor *past,
                     const ulna_tensor *present, int depth) {
    const ulna_node *node = present->producer;
    const ulna_use *use = NULL;
    // The one use left to the present is as its graph's output.
    if (!node || count_dense_uses(compiled, present, true, &use) != 1 ||
        count_dense_uses(compiled, past, false, &use) != 1 || use->node != node) {
        return false;
    }
    const int input = (int)(use - node->uses);
    if (node->op == &ulna_op_concat) {
        const int32_t axis = ((const ulna_axis_attrs *)node->attrs)->axis;
        return input == 0 && node->input_count == 2 && past->shape.rank == 4 &&
               (axis == TOKEN_AXIS || axis == TOKEN_AXIS - 4);
    }
    int output = 0;
    while (node->outputs[output] != present) {
        output++;
    }
    // A merged decoder is a branch between a first pass, which ignores the past, and a later one.
    bool grows = node->op == &ulna_op_if && input > 0 && depth < MAX_BRANCH_DEPTH;
    for (size_t side = 0; grows && side < 2; side++) {
        const ulna_graph *body = ulna_node_body(node, side);
        const ulna_tensor *inner = body->inputs[input - 1];
        grows = count_dense_uses(compiled, inner, false, &use) == 0 ||
                can_grow(compiled, inner, body->results.inputs[output], depth + 1);
    }
    return grows;
}

bool ulna_cache_is_possible(const ulna_compiled *compiled, const ulna_tensor *past,
                            const ulna_tensor *present) {
    return past->type.dtype == ULNA_FLOAT32 && can_grow(compiled, past, present, 0);
}
