// Copies what a model needs out of its mapped files, and checks the files that stay in use.
#include "runtime/model_files.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "graph/build.h"

enum {
    // In a file that stays mapped, scales of this size stay too.
    LARGE_BYTES = 16 << 10,
    // A large array is copied in parts, so that it is never in memory twice.
    PART_BYTES = 1 << 20,
    ELEMENT_ALIGNMENT = 8,
};

// A pointer into a mapped file.
typedef struct reference {
    const uint8_t *start;
    size_t size; // 0 for a text, until it is measured.
    void *pointer;
} reference;

typedef struct reference_list {
    const ulna_model *owner; // Of the mappings.
    ulna_arena scratch;
    reference *items;
    size_t count;
    ulna_status status; // Sticky.
    ulna_error *error;
} reference_list;

static const ulna_mapping *find_mapping(const ulna_model *owner, const void *address) {
    for (int i = 0; i < owner->mapping_count; i++) {
        if (ulna_mapping_holds(&owner->mappings[i], address)) {
            return &owner->mappings[i];
        }
    }
    return NULL;
}

static ulna_status append(reference_list *list, reference item) {
    ULNA_TRY_APPEND(list->items, list->count, item, &list->scratch, list->error);
    return ULNA_OK;
}

// `pointer` is the address of a pointer of any type.
static void add(reference_list *list, const void *pointer, size_t size) {
    const uint8_t *start;
    memcpy(&start, pointer, sizeof start);
    if (list->status == ULNA_OK && find_mapping(list->owner, start)) {
        list->status = append(list, (reference){start, size, (void *)pointer});
    }
}

static void add_text(reference_list *list, const char *const *pointer) {
    add(list, pointer, 0);
}

static void add_array(reference_list *list, const void *pointer, size_t size) {
    if (size) {
        add(list, pointer, size);
    }
}

static void add_type(reference_list *list, const ulna_type *type) {
    const ulna_quantization *quantization = type->quantization;
    const size_t size = quantization ? (size_t)quantization->count * sizeof(float) : 0;
    if (size && !(list->owner->stays_mapped && size >= LARGE_BYTES)) {
        add_array(list, &quantization->scales, size);
        add_array(list, &quantization->zero_points, size);
    }
}

// The scales of blocks are a part of the weights, and are packed with them.
static bool has_block_scales(const ulna_tensor *tensor) {
    return tensor->is_constant && ulna_tensor_scale_block(tensor);
}

static void add_description(reference_list *list, const ulna_tensor *tensor) {
    if (!has_block_scales(tensor)) {
        add_type(list, &tensor->type);
    }
    add_text(list, &tensor->name);
    for (int axis = 0; tensor->dim_names && axis < tensor->shape.rank; axis++) {
        add_text(list, &tensor->dim_names[axis]);
    }
}

static int compare_starts(const void *a, const void *b) {
    const uintptr_t first = (uintptr_t)((const reference *)a)->start;
    const uintptr_t second = (uintptr_t)((const reference *)b)->start;
    return (first > second) - (first < second);
}

// Texts that overlap end together, so each byte is read once.
static void measure_texts(const reference_list *list) {
    uintptr_t end = 0;
    for (reference *item = list->items; item < list->items + list->count; item++) {
        const uintptr_t start = (uintptr_t)item->start;
        if (item->size == 0) {
            end = start < end ? end : start + strlen((const char *)item->start) + 1;
            item->size = end - start;
        }
    }
}

// References that overlap, such as those of tied weights, share one copy.
typedef struct extent {
    const uint8_t *start;
    size_t size;
    size_t end_index;
    size_t offset; // Of the copy, which is aligned as well as the original is.
} extent;

static extent next_extent(const reference_list *list, const extent *previous) {
    size_t index = previous->end_index;
    const uint8_t *start = list->items[index].start;
    size_t size = list->items[index].size;
    for (index++; index < list->count; index++) {
        const size_t lead = (uintptr_t)list->items[index].start - (uintptr_t)start;
        if (lead >= size) {
            break;
        }
        size = (size_t)ulna_max((int64_t)size, (int64_t)(lead + list->items[index].size));
    }
    const int64_t alignment = size < ULNA_ALIGNMENT ? ELEMENT_ALIGNMENT : ULNA_ALIGNMENT;
    const int64_t offset = ulna_round_up((int64_t)(previous->offset + previous->size), alignment);
    return (extent){start, size, index, (size_t)offset + (uintptr_t)start % ELEMENT_ALIGNMENT};
}

static void copy_extent(const ulna_model *owner, const extent *source, uint8_t *target) {
    for (size_t done = 0; done < source->size; done += PART_BYTES) {
        const size_t size = (size_t)ulna_min((int64_t)(source->size - done), PART_BYTES);
        memcpy(target + done, source->start + done, size);
        ulna_mapping_evict(find_mapping(owner, source->start), source->start + done, size);
    }
}

static ulna_status redirect(const reference_list *list, ulna_arena *arena, ulna_error *error) {
    qsort(list->items, list->count, sizeof *list->items, compare_starts);
    measure_texts(list);
    extent part = {0};
    while (part.end_index < list->count) {
        part = next_extent(list, &part);
    }
    uint8_t *copies = ulna_arena_take(arena, part.offset + part.size, 1, error);
    if (!copies) {
        return ULNA_OUT_OF_MEMORY;
    }
    part = (extent){0};
    for (size_t i = 0; i < list->count; i++) {
        if (i == part.end_index) {
            part = next_extent(list, &part);
            copy_extent(list->owner, &part, copies + part.offset);
        }
        const uint8_t *copy = copies + part.offset + (list->items[i].start - part.start);
        memcpy(list->items[i].pointer, &copy, sizeof copy);
    }
    return ULNA_OK;
}

// Copies what the references point at into `arena`, points them there, and frees the list.
static ulna_status detach(reference_list *list, ulna_arena *arena) {
    if (list->status == ULNA_OK && list->count) {
        list->status = redirect(list, arena, list->error);
    }
    ulna_arena_clear(&list->scratch);
    return list->status;
}

static void add_graph(reference_list *list, const ulna_graph *graph) {
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        add_description(list, graph->tensors[id]);
    }
    const ulna_origin *listed = NULL;
    ULNA_FOR_EACH_NODE (node, graph) {
        for (const ulna_origin *origin = node->origins; origin && origin != listed;
             origin = origin->next) {
            add_text(list, &origin->name);
        }
        listed = node->origins;
    }
}

static void add_signature(reference_list *list, const ulna_signature *signature) {
    const ulna_graph *graph = list->owner->graphs[signature->graph];
    add_text(list, &signature->name);
    add_text(list, &signature->refusal);
    for (int i = 0; i < graph->input_count; i++) {
        add_text(list, &signature->input_names[i]);
    }
    for (int i = 0; i < graph->results.input_count; i++) {
        add_text(list, &signature->output_names[i]);
    }
}

ulna_status ulna_detach_description(ulna_model *model, ulna_error *error) {
    if (model->mapping_count == 0) {
        return ULNA_OK;
    }
    reference_list list = {.owner = model, .scratch = {.memory = model->memory}, .error = error};
    for (int i = 0; i < model->graph_count; i++) {
        add_graph(&list, model->graphs[i]);
    }
    for (int i = 0; i < model->signature_count; i++) {
        add_signature(&list, &model->signatures[i]);
    }
    for (int i = 0; i < model->variable_count; i++) {
        add_description(&list, model->variables[i]);
        add_array(&list, &model->variables[i]->data, ulna_tensor_bytes(model->variables[i]));
    }
    for (int i = 0; i < model->metadata_count; i++) {
        add_text(&list, &model->metadata[i].name);
        add_array(&list, &model->metadata[i].bytes, model->metadata[i].size);
    }
    ULNA_TRY(detach(&list, &model->arena));
    return ulna_check_files(model, error);
}

// Gives the tensor a record of its own, which may be changed.
static ulna_quantization *own_quantization(ulna_tensor *tensor, ulna_arena *arena,
                                           ulna_error *error) {
    ulna_quantization *own =
        ulna_arena_copy(arena, tensor->type.quantization, 1, sizeof *own, error);
    tensor->type.quantization = own ? own : tensor->type.quantization;
    return own;
}

ulna_status ulna_prepare_to_detach(ulna_model *copy, ulna_error *error) {
    for (int g = 0; g < copy->graph_count; g++) {
        for (int32_t id = 0; id < copy->graphs[g]->tensor_count; id++) {
            ulna_tensor *tensor = copy->graphs[g]->tensors[id];
            if (has_block_scales(tensor) && !own_quantization(tensor, &copy->arena, error)) {
                return ULNA_OUT_OF_MEMORY;
            }
        }
    }
    return ULNA_OK;
}

// Whether each of its readers is on a back end that packs weights, or else uploads them.
static bool may_be_packed(const ulna_compiled *compiled, const ulna_program *program,
                          const ulna_tensor *constant, bool counts_uploads) {
    for (const ulna_use *use = constant->uses; use; use = use->next) {
        const ulna_placement *placement = &program->placements[use->node->id];
        if (!use->node->op || placement->role != ULNA_ROLE_BACKEND) {
            return false;
        }
        const ulna_backend *backend = compiled->engines[placement->engine].backend;
        if (!backend->measure && !(backend->device && counts_uploads)) {
            return false;
        }
    }
    return ulna_tensor_count(constant) > ULNA_SMALL_ELEMENTS;
}

static void add_tensor(reference_list *list, ulna_compiled *compiled, const ulna_program *program,
                       ulna_tensor *tensor, bool is_packed) {
    const bool is_read = tensor->uses && tensor->data;
    if (is_read && (is_packed || !may_be_packed(compiled, program, tensor, true))) {
        add_array(list, &tensor->data, ulna_tensor_bytes(tensor));
    }
    // Block scales are packed with their weights. They are read from the file for that, and then
    // forgotten, unless the weights themselves are still read.
    const bool packs_scales = has_block_scales(tensor) && !(is_packed && is_read) &&
                              may_be_packed(compiled, program, tensor, false);
    if (!packs_scales) {
        // A rewrite may have made a type whose scales are a constant's data.
        add_type(list, &tensor->type);
    } else if (is_packed && list->status == ULNA_OK) {
        ulna_quantization *own = own_quantization(tensor, &compiled->arena, list->error);
        if (own) {
            own->scales = NULL;
            own->zero_points = NULL;
        } else {
            list->status = ULNA_OUT_OF_MEMORY;
        }
    }
}

ulna_status ulna_detach_constants(ulna_compiled *compiled, bool is_packed, ulna_error *error) {
    const ulna_model *owner = compiled->model->source;
    if (owner->mapping_count == 0 || owner->stays_mapped) {
        return ULNA_OK;
    }
    reference_list list = {.owner = owner, .scratch = {.memory = compiled->memory}, .error = error};
    for (int g = 0; g < compiled->model->graph_count; g++) {
        const ulna_program *program = &compiled->programs[g];
        for (int32_t id = 0; program->graph && id < program->graph->tensor_count; id++) {
            add_tensor(&list, compiled, program, program->graph->tensors[id], is_packed);
        }
    }
    ULNA_TRY(detach(&list, &compiled->arena));
    for (int i = 0; is_packed && i < owner->mapping_count; i++) {
        ulna_mapping_evict(&owner->mappings[i], owner->mappings[i].bytes, owner->mappings[i].size);
    }
    return is_packed ? ulna_check_files(owner, error) : ULNA_OK;
}

ulna_status ulna_check_files(const ulna_model *model, ulna_error *error) {
    for (; model; model = model->source) {
        for (int i = 0; i < model->mapping_count; i++) {
            if (ulna_mapping_has_changed(&model->mappings[i])) {
                return ulna_fail(error, ULNA_IO_ERROR,
                                 "%s has changed since it was opened: load the model again",
                                 i ? "a file of its external data" : "the file");
            }
        }
    }
    return ULNA_OK;
}

typedef struct checksum_job {
    const ulna_packing *packings;
    atomic_bool *is_damaged;
} checksum_job;

static void verify_packing(const void *argument, int64_t index, int thread) {
    (void)thread;
    const checksum_job *job = argument;
    const ulna_packing *packing = &job->packings[index];
    if (ulna_checksum(packing->bytes, packing->size) != packing->checksum) {
        *job->is_damaged = true;
    }
}

ulna_status ulna_check_mapped_weights(ulna_compiled *compiled, const ulna_pool *pool,
                                      ulna_error *error) {
    if (!compiled->model->stays_mapped) {
        return ULNA_OK;
    }
    ULNA_TRY(ulna_check_files(compiled->model, error));
    if (compiled->is_verified) {
        return ULNA_OK;
    }
    // It is not cancelled, since a skipped packing would pass.
    const ulna_pool steady = {.workers = pool->workers};
    atomic_bool is_damaged = false;
    ulna_pool_run(&steady, verify_packing, &(checksum_job){compiled->mapped_packings, &is_damaged},
                  (int64_t)compiled->mapped_packing_count);
    if (is_damaged) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the file is corrupt: its packed weights do not match their checksum");
    }
    compiled->is_verified = true;
    return ULNA_OK;
}
