// What the runtime asks of a back end, and what it offers one.
//
// When a model is compiled, each node goes to the first back end that `supports` it, which then
// packs its constants in `compile`. When a session meets new shapes, it copies the nodes into a
// plan, settles every shape there, and has `plan` turn them into steps. Only then is memory laid
// out, and only for tensors that steps exchange: so a back end fuses nodes by planning several as
// one step.
//
// A back end links to nothing of the runtime: what it needs from there comes in its contexts.
#ifndef ULNA_BACKENDS_BACKEND_H
#define ULNA_BACKENDS_BACKEND_H

#include "base/options.h"
#include "graph/graph.h"
#include "graph/packing.h"

typedef struct ulna_planner ulna_planner;
typedef struct ulna_rule ulna_rule;

// What a step has while it runs.
typedef struct ulna_run_context {
    ulna_pool *pool;
    ulna_memory *memory;
    void *scratch; // The host memory that it asked for, aligned and uninitialized. Never NULL.
    void *queue;   // The back end's own state for this session.
} ulna_run_context;

// Reads its tensors' `data` anew on each run, as they may have moved. The runtime names the layer
// in an error.
typedef ulna_status ulna_step_function(void *state, const ulna_run_context *context,
                                       ulna_error *error);

typedef struct ulna_step_spec {
    const char *kernel;      // For people: "gemm f32 6x16 avx2".
    ulna_step_function *run; // NULL if the layout of memory leaves nothing to do.
    void *state;
    // Optional, and called once all of a plan's steps are made, so that the back end can build
    // their kernels together. False has the plan made again, and the back end must then plan the
    // node in another way, or have a `refusal` for it.
    bool (*prepare)(void *state, ulna_pool *pool);
    void (*release)(void *state); // Optional. Called when the plan is dropped, or fails to be made.
    int64_t scratch_bytes;
    // The step does the work of every node from the one that was asked for to this one. An output
    // that has readers, all within the step, gets no memory. Preset to the node that was asked for.
    ulna_node *last;
} ulna_step_spec;

// The packed weights of a model's file.
typedef struct ulna_packer {
    // Sets the rest of `wanted`, if the file has a packing with its sources and recipe.
    bool (*find)(const struct ulna_packer *packer, ulna_packing *wanted);
    // Offers, for a model that is being saved, a packing that lives as long as the compiled model.
    ulna_status (*keep)(const struct ulna_packer *packer, const ulna_packing *made,
                        ulna_error *error);
} ulna_packer;

typedef struct ulna_compile_context {
    ulna_arena *arena; // Lives as long as the compiled model.
    ulna_pool *pool;
    const ulna_model *model;   // For evicting the pages of its file that have been read; or NULL.
    const ulna_packer *packer; // NULL unless the model has saved packings, or is being saved.
    size_t expected_bytes;     // What this node and the later ones will take of the arena.
    bool has_fallback;         // A later back end of the list could take the node over.
} ulna_compile_context;

typedef struct ulna_plan_context {
    ulna_arena *arena; // Lives as long as the plan.
    int threads;
    void *queue;
    const ulna_node *end; // The first node that is not this back end's to fuse; may be NULL.

    // The runtime's memory planner, for the three functions below.
    ulna_planner *planner;
    bool (*elide_copy)(ulna_planner *planner, const ulna_copy *copy);
    void (*write_into)(ulna_planner *planner, ulna_tensor *output);
    void (*allow_overwrite)(ulna_planner *planner, const ulna_tensor *input, ulna_tensor *output);
} ulna_plan_context;

// Asks that a copy cost nothing, by one of its tensors living inside the other. True if it was
// arranged, now or by ulna_plan_write_into; if false, the step must make the copy.
static inline bool ulna_plan_elide_copy(const ulna_plan_context *context, const ulna_copy *copy) {
    return context->elide_copy(context->planner, copy);
}

// Offers that the step being planned write `output` with any stride between rows. If its only
// reader is a concat along the last axis, it then lives in the result and has a `row_stride_bytes`.
static inline void ulna_plan_write_into(const ulna_plan_context *context, ulna_tensor *output) {
    context->write_into(context->planner, output);
}

// Says that the step being planned reads each element of `input` before it writes the same element
// of `output`, so that they may share memory if nothing reads `input` later.
static inline void ulna_plan_allow_overwrite(const ulna_plan_context *context,
                                             const ulna_tensor *input, ulna_tensor *output) {
    context->allow_overwrite(context->planner, input, output);
}

// The memory of a back end whose steps use a tensor's `device_buffer`, not its `data`. The runtime
// lays out one arena there and adds the copies. It does not place constants: `compile` uploads
// them. Nor does it place shape inputs, whose `data` is there when the node is planned. Calls on a
// queue take effect in order, and host memory is in use until `finish`.
typedef struct ulna_device_interface {
    size_t (*alignment)(void *queue);
    ulna_status (*allocate)(void *queue, size_t bytes, void **out_buffer, ulna_error *error);
    void (*release)(void *queue, void *buffer);
    ulna_status (*upload)(void *queue, const ulna_tensor *tensor, ulna_error *error);
    ulna_status (*download)(void *queue, ulna_tensor *tensor, ulna_error *error);
    ulna_status (*copy)(void *queue, const ulna_tensor *source, const ulna_tensor *target,
                        ulna_error *error);
    ulna_status (*finish)(void *queue, ulna_error *error);
    // Optional, and called before each step while profiling. By the end of `finish`, the device's
    // time for all that is queued before the next mark has been added to `*out_seconds`.
    ulna_status (*mark)(void *queue, double *out_seconds, ulna_error *error);
    // Optional: the driver's own handles, for callers who share buffers with a session.
    void *(*driver_context)(void *queue);
    void *(*driver_queue)(void *queue);
} ulna_device_interface;

// `backend` is what `open` made, one per compiled model. Sessions call `plan` on it concurrently.
typedef struct ulna_backend {
    const char *name;
    const char *alias;          // Arm NN's name for it.
    const ulna_option *options; // Optional: its own, which `ulna_options_set` then accepts.
    // Optional: rewrites that suit only this back end, ending with NULL; or NULL. They follow the
    // general ones, are offered only the nodes that it would get, and never reach a saved model.
    const ulna_rule *const *(*rules)(const ulna_options *options);
    // ULNA_UNSUPPORTED, as when there is no device, declines every node for that reason.
    ulna_status (*open)(const ulna_options *options, ulna_memory *memory, void **out_backend,
                        ulna_error *error);
    void (*close)(void *backend);

    // ULNA_OK, or ULNA_UNSUPPORTED with the reason. Shapes may be partly unknown; the answer must
    // hold for all that they could become.
    ulna_status (*supports)(void *backend, const ulna_node *node, ulna_error *reason);
    // Optional: about how much of the arena `compile` will take, if that is much.
    size_t (*measure)(void *backend, const ulna_node *node);
    // Optional. Sets `node->packed`, and in `out_consumed` the ULNA_INPUT bit of each constant
    // input whose data the node will not need again.
    ulna_status (*compile)(void *backend, ulna_node *node, const ulna_compile_context *context,
                           uint32_t *out_consumed, ulna_error *error);
    // Optional: why a node that was compiled has turned out not to run here, or NULL. It then goes
    // to the next back end, which needs all of its constants.
    const char *(*refusal)(void *backend, const ulna_node *node);
    // Not called for a node whose outputs are all empty.
    ulna_status (*plan)(void *backend, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error);

    // Both or neither, in place of `compile`: for a back end that takes whole subgraphs. It
    // supports `*count` consecutive nodes from `first` on, and may lower that to 1 or more. Those
    // become one node (ops/subgraph.h), with `*out_packed` as its `packed`. ULNA_UNSUPPORTED hands
    // on to later back ends the first node, or from `compile_subgraph` all that were chosen.
    ulna_status (*choose_subgraph)(void *backend, const ulna_node *first, size_t *count,
                                   ulna_error *reason);
    ulna_status (*compile_subgraph)(void *backend, const ulna_graph *subgraph, ulna_arena *arena,
                                    void **out_packed, ulna_error *error);

    // Optional: state for one session.
    ulna_status (*open_queue)(void *backend, void **out_queue, ulna_error *error);
    void (*close_queue)(void *queue);
    const ulna_device_interface *device; // NULL for a back end that works in host memory.
} ulna_backend;

extern const ulna_backend ulna_backend_ref;
extern const ulna_backend ulna_backend_cpu;
extern const ulna_backend ulna_backend_gpu;
extern const ulna_option ulna_cpu_options[];
extern const ulna_option ulna_gpu_options[];

#endif
