// The reference back end: one step for each node, which calls its operator's own kernel.
#include "backends/backend.h"

// The scratch memory that a session's kernels share.
typedef struct ref_queue {
    ulna_memory *memory;
    char *scratch;
    size_t scratch_bytes;
} ref_queue;

static ulna_status open_ref(const ulna_options *options, ulna_memory *memory, void **out_backend,
                            ulna_error *error) {
    (void)options;
    (void)error;
    *out_backend = ulna_memory_retain(memory);
    return ULNA_OK;
}

static void close_ref(void *backend) {
    ulna_memory_release(backend);
}

static ulna_status supports(void *backend, const ulna_node *node, ulna_error *reason) {
    (void)backend;
    (void)node;
    (void)reason;
    return ULNA_OK;
}

static ulna_status open_queue(void *backend, void **out_queue, ulna_error *error) {
    ref_queue *queue;
    ULNA_TRY_ALLOCATE(queue, backend, 1, error);
    *queue = (ref_queue){.memory = backend};
    *out_queue = queue;
    return ULNA_OK;
}

static void close_queue(void *opened) {
    ref_queue *queue = opened;
    ulna_memory_free(queue->memory, queue->scratch);
    ulna_memory_free(queue->memory, queue);
}

static ulna_status grow_scratch(ref_queue *queue, size_t bytes, ulna_error *error) {
    ulna_memory_free(queue->memory, queue->scratch);
    queue->scratch_bytes = 0;
    ULNA_TRY_ALLOCATE(queue->scratch, queue->memory, bytes, error);
    queue->scratch_bytes = bytes;
    return ULNA_OK;
}

// A kernel does not say how much scratch it needs. So the arena starts in the queue's block, which
// then grows by what overflowed, with room for padding, and later runs allocate nothing.
static ulna_status run_node(void *state, const ulna_run_context *context, ulna_error *error) {
    const ulna_node *node = state;
    ref_queue *queue = context->queue;
    ulna_arena scratch = {
        .memory = context->memory, .next = queue->scratch, .left_bytes = queue->scratch_bytes};
    const ulna_status status = node->op->run(node, &scratch, error);
    const size_t overflow_bytes = scratch.total_bytes;
    ulna_arena_clear(&scratch);
    if (status != ULNA_OK || !overflow_bytes) {
        return status;
    }
    return grow_scratch(queue, queue->scratch_bytes + overflow_bytes + overflow_bytes / 8, error);
}

static ulna_status plan(void *backend, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    (void)backend;
    (void)context;
    (void)error;
    out_step->kernel = "reference";
    out_step->run = run_node;
    out_step->state = node;
    return ULNA_OK;
}

const ulna_backend ulna_backend_ref = {
    .name = "ref",
    .alias = "CpuRef",
    .open = open_ref,
    .close = close_ref,
    .supports = supports,
    .plan = plan,
    .open_queue = open_queue,
    .close_queue = close_queue,
};
