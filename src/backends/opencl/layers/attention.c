// Fused attention.
#include "backends/opencl/layers/layers.h"

#include "ops/attention.h"

enum {
    TILE_QUERIES = 8,
    MAX_GROUP_SIZE = 64,
    MAX_HEAD_SIZE = 512, // Its queries fill 16 KB of local memory.
};

ulna_status ulna_gpu_supports_attention(const ulna_node *node, ulna_error *reason) {
    for (int i = 0; i < 3; i++) {
        const ulna_shape *shape = &node->inputs[i]->shape;
        if (shape->rank == 4 && (shape->dims[3] == 0 || shape->dims[3] > MAX_HEAD_SIZE)) {
            return ulna_fail(reason, ULNA_UNSUPPORTED,
                             "its heads have 1 to %d elements, not %" PRId64, MAX_HEAD_SIZE,
                             shape->dims[3]);
        }
    }
    return ULNA_OK;
}

typedef struct operand {
    int64_t heads;
    int64_t tokens;
} operand;

static operand describe(const ulna_tensor *tensor, bool tokens_first, unsigned out_strides[3]) {
    int64_t strides[ULNA_MAX_RANK];
    ulna_broadcast_strides(&tensor->shape, 4, strides);
    const int heads = tokens_first ? 2 : 1;
    const int tokens = tokens_first ? 1 : 2;
    out_strides[0] = (unsigned)strides[0];
    out_strides[1] = (unsigned)strides[heads];
    out_strides[2] = (unsigned)strides[tokens];
    return (operand){tensor->shape.dims[heads], tensor->shape.dims[tokens]};
}

void ulna_gpu_plan_attention(ulna_gpu_step *step) {
    const ulna_attention_attrs *attrs = step->node->attrs;
    ulna_tensor *const *inputs = step->node->inputs;
    const ulna_tensor *output = step->node->outputs[0];
    if (!ulna_gpu_check(step, ulna_gpu_supports_attention(step->node, step->error))) {
        return;
    }
    ulna_gpu_attention p = {.scale = attrs->scale};
    const operand query = describe(inputs[0], attrs->query_tokens_first, p.query_strides);
    const operand key = describe(inputs[1], attrs->key_tokens_first, p.key_strides);
    describe(inputs[2], attrs->value_tokens_first, p.value_strides);
    describe(output, attrs->output_tokens_first, p.output_strides);
    int64_t mask_strides[ULNA_MAX_RANK];
    ulna_broadcast_strides(inputs[3] ? &inputs[3]->shape : &(ulna_shape){0}, 4, mask_strides);
    for (int axis = 0; axis < 4; axis++) {
        p.mask_strides[axis] = (unsigned)mask_strides[axis];
    }
    p.queries = (unsigned)query.tokens;
    p.keys = (unsigned)key.tokens;
    p.query_tiles = ulna_gpu_divisor_of(ulna_divide_up(query.tokens, TILE_QUERIES));
    p.heads = ulna_gpu_divisor_of(query.heads);
    p.heads_per_key = ulna_gpu_divisor_of(query.heads / key.heads);

    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "attention", inputs[0]);
    for (int i = 1; i < 4; i++) {
        launch.buffers[1 + i] = inputs[i];
    }
    const int64_t size = ulna_tensor_dim(inputs[0], -1);
    ulna_gpu_define(&launch, "SIZE", size);
    ulna_gpu_define(&launch, "VALUE_SIZE", ulna_tensor_dim(inputs[2], -1));
    ulna_gpu_define(&launch, "INPUT_WIDTH", ulna_gpu_packet_width(size, 8));
    ulna_gpu_define(&launch, "MASKED", inputs[3] != NULL);
    ulna_gpu_define(&launch, "CAUSAL", attrs->causal);
    ulna_gpu_chain chain = ulna_gpu_chain_start(step, ULNA_FLOAT32, output);
    ulna_gpu_link_result(&chain, &output->type, NULL);
    ulna_gpu_chain_end(&chain, &launch, 1, 1);
    launch.group_size = (int)ulna_min(launch.group_size, MAX_GROUP_SIZE);
    launch.groups = output->shape.dims[0] * query.heads * p.query_tiles.value;
    ulna_gpu_submit(&launch, &p, sizeof p);
}
