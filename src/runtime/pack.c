// Has the back ends compile their nodes, and settles what becomes of each constant.
#include "base/arithmetic.h"
#include "formats/packings.h"
#include "graph/build.h"
#include "platform/platform.h"
#include "runtime/compiled.h"

// About what a node's event and a back end's small records of it take.
enum {
    NODE_RECORD_BYTES = 640
};

// A model that is being saved is packed anew, so that damage is not handed on.
typedef struct file_packer {
    ulna_packer base;
    ulna_compiled *compiled;
    bool is_saving;
} file_packer;

static ulna_status list_mapped(ulna_compiled *compiled, const ulna_packing *found) {
    ULNA_TRY_APPEND(compiled->mapped_packings, compiled->mapped_packing_count, *found,
                    &compiled->model->arena, NULL);
    return ULNA_OK;
}

static bool find_packing(const ulna_packer *base, ulna_packing *wanted) {
    const file_packer *packer = (const file_packer *)base;
    return !packer->is_saving &&
           ulna_packing_find(&packer->compiled->model->source->packed_file, wanted) &&
           list_mapped(packer->compiled, wanted) == ULNA_OK;
}

static ulna_status keep_packing(const ulna_packer *base, const ulna_packing *made,
                                ulna_error *error) {
    const file_packer *packer = (const file_packer *)base;
    ulna_model *model = packer->compiled->model;
    if (packer->is_saving) {
        ULNA_TRY_APPEND(model->packings, model->packing_count, *made, &model->arena, error);
    }
    return ULNA_OK;
}

// Sets, by node id, what each node and all those after it will take of the compiled model's arena.
static void measure(const ulna_compiled *compiled, const ulna_program *program, size_t *out_bytes) {
    int64_t total = 0;
    for (const ulna_node *node = program->graph->last; node; node = node->previous) {
        const ulna_placement *placement = &program->placements[node->id];
        const ulna_engine *engine = &compiled->engines[placement->engine];
        if (placement->role == ULNA_ROLE_BACKEND && engine->backend->measure) {
            const size_t bytes = engine->backend->measure(engine->state, node);
            total = ulna_min(total + NODE_RECORD_BYTES + (int64_t)bytes, PTRDIFF_MAX / 2);
        }
        out_bytes[node->id] = (size_t)total;
    }
}

// `readers` counts, by tensor id, the uses that may still need a constant's data.
static ulna_status pack_node(ulna_compiled *compiled, ulna_placement *placement, ulna_node *node,
                             const ulna_compile_context *context, int32_t *readers,
                             ulna_error *error) {
    const double start = ulna_clock_seconds();
    const ulna_engine *engine = &compiled->engines[placement->engine];
    uint32_t consumed = 0;
    ULNA_TRY(engine->backend->compile(engine->state, node, context, &consumed, error));
    ULNA_TRY(ulna_fall_back(compiled, node, placement, context, &consumed, error));
    for (int i = 0; i < node->input_count && i < 32; i++) {
        ulna_tensor *input = node->inputs[i];
        if (consumed & ULNA_INPUT(i) && input && input->is_constant &&
            !ulna_is_shape_input(node, i) && --readers[input->id] == 0 &&
            ulna_tensor_count(input) > ULNA_SMALL_ELEMENTS) {
            ulna_model_release_constant(compiled->model, input);
            input->data = NULL;
        }
    }
    return node->packed ? ulna_record_event(compiled, "pack", node, start, error) : ULNA_OK;
}

static ulna_status align_constant(ulna_compiled *compiled, ulna_tensor *constant,
                                  ulna_error *error) {
    const size_t alignment = ulna_dtype_bytes(constant->type.dtype, 1);
    if ((uintptr_t)constant->data % alignment == 0) {
        return ULNA_OK;
    }
    void *copy =
        ulna_arena_copy(&compiled->arena, constant->data, ulna_tensor_bytes(constant), 1, error);
    if (!copy) {
        return ULNA_OUT_OF_MEMORY;
    }
    if (ulna_tensor_count(constant) > ULNA_SMALL_ELEMENTS) {
        ulna_model_release_constant(compiled->model, constant);
    }
    constant->data = copy;
    return ULNA_OK;
}

ulna_status ulna_pack(ulna_compiled *compiled, const ulna_program *program, ulna_pool *pool,
                      ulna_arena *scratch, ulna_error *error) {
    const ulna_graph *graph = program->graph;
    const file_packer packer = {
        {find_packing, keep_packing}, compiled, ulna_options_flag(compiled->options, "pack")};
    const bool has_packer = packer.is_saving || compiled->model->source->packed_file.count;
    ulna_compile_context context = {.arena = &compiled->arena,
                                    .pool = pool,
                                    .model = compiled->model,
                                    .packer = has_packer ? &packer.base : NULL};
    size_t *expected_bytes;
    ULNA_TRY_NEW(expected_bytes, scratch, graph->node_count, error);
    measure(compiled, program, expected_bytes);
    int32_t *readers;
    ULNA_TRY_NEW(readers, scratch, graph->tensor_count, error);
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        for (const ulna_use *use = graph->tensors[id]->uses; use; use = use->next) {
            readers[id]++;
        }
    }
    ULNA_FOR_EACH_NODE (node, graph) {
        ulna_placement *placement = &program->placements[node->id];
        const ulna_engine *engine = &compiled->engines[placement->engine];
        context.expected_bytes = expected_bytes[node->id];
        context.has_fallback = placement->engine + 1 < compiled->engine_count;
        if (placement->role == ULNA_ROLE_BACKEND && engine->backend->compile) {
            const ulna_status status =
                pack_node(compiled, placement, node, &context, readers, error);
            ULNA_TRY(ulna_blame(node->origins, status, error));
        }
    }
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        if (readers[id] && graph->tensors[id]->is_constant) {
            ULNA_TRY(align_constant(compiled, graph->tensors[id], error));
        }
    }
    return ULNA_OK;
}
