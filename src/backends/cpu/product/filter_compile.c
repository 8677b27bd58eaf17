// Gives a filter its data when a model is compiled: from the model's file if that has it, and else
// by packing.
#include <string.h>

#include "backends/cpu/product/conv.h"
#include "backends/cpu/product/short_floats.h"
#include "base/hash.h"
#include "ops/matmul.h"

// Files of another release are never trusted, but within one this must change when packing or the
// choice of kernel does.
enum {
    PACKING_REVISION = 7
};

enum {
    MIN_SLAB_BYTES = 32 << 10, // Below this, the arena's own blocks serve as well.
    MAX_CACHED_SLAB_BYTES = 2 << 20,
    LEAD_BYTES = 64 << 10,      // Of a slab, faulted in before anything needs it.
    MIN_PART_BYTES = 256 << 10, // For a thread to fault in.
    MIN_SPARSE_STRIPS = 8,
    MIN_SPARSE_DEPTH = 64,
    SAMPLE_WEIGHTS = 1024, // From which a filter's size is guessed.
};

static uint64_t hash_type(uint64_t hash, const ulna_tensor *tensor) {
    hash = ulna_hash_number(hash, tensor ? tensor->type.dtype : 0);
    const ulna_quantization *quantization = tensor ? tensor->type.quantization : NULL;
    if (!quantization) {
        return hash;
    }
    const size_t bytes = (size_t)quantization->count * sizeof(float);
    hash = ulna_hash_number(ulna_hash_number(hash, quantization->axis), quantization->block_size);
    hash = ulna_hash_bytes(hash, quantization->scales, bytes);
    return ulna_hash_bytes(hash, quantization->zero_points, bytes);
}

// All that packing depends on, but the values of the weights and the bias.
static uint64_t recipe_of(const ulna_cpu *cpu, const ulna_operands *operands) {
    const int64_t numbers[] = {
        PACKING_REVISION,        cpu->allows_halves,
        cpu->kernels.features,   operands->weights->is_constant && !operands->is_plain,
        operands->hybrid,        operands->sets,
        operands->groups,        operands->group_inputs,
        operands->group_outputs, operands->taps_touch,
        operands->is_strided,    operands->phase_outputs,
        operands->phase_stride,  operands->is_blank,
        operands->first_weight,  operands->output_stride,
        operands->input_stride,  operands->width_stride,
        operands->output_width,
    };
    uint64_t hash = ulna_hash_bytes(ulna_hash_text(0, cpu->kernels.isa), numbers, sizeof numbers);
    hash = ulna_hash_bytes(hash, operands->taps, sizeof operands->taps);
    hash = ulna_hash_bytes(hash, operands->tap_strides, sizeof operands->tap_strides);
    hash = hash_type(hash_type(hash, operands->input), operands->output);
    return hash_type(hash_type(hash, operands->weights), operands->bias);
}

// Each size that is not yet known may be 1.
static bool may_be_one_row(const ulna_operands *operands) {
    const ulna_shape *shape = &operands->input->shape;
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= (double)ulna_max(shape->dims[axis], 1);
    }
    return count <= (double)operands->group_inputs;
}

// Whether the sparse GEMV could run, on enough weights to be worth skipping.
static bool may_be_sparse(const ulna_cpu *cpu, const ulna_filter *filter,
                          const ulna_operands *operands) {
    return filter->gemm == cpu->kernels.float_gemm && operands->sets == 1 &&
           filter->segments == 1 && filter->fold == 1 &&
           filter->group_strips >= MIN_SPARSE_STRIPS && filter->k_groups >= MIN_SPARSE_DEPTH &&
           may_be_one_row(operands);
}

// Takes a packing from the file, if its size is right. The layout is worked out anew, so that
// whatever the file holds is only ever read as numbers.
static bool adopt(const ulna_cpu *cpu, const ulna_operands *operands, const ulna_packing *saved,
                  ulna_filter *out_filter) {
    ulna_operands known = *operands;
    known.properties = &saved->properties;
    *out_filter = ulna_filter_describe(cpu, &known);
    out_filter->data = saved->bytes;
    if (may_be_sparse(cpu, out_filter, operands) && saved->properties & ULNA_HAS_FINITE_WEIGHTS) {
        out_filter->sparse_gemv = cpu->kernels.sparse_gemv;
    }
    return (int64_t)saved->size == operands->sets * out_filter->set_bytes;
}

size_t ulna_filter_measure_node(const ulna_cpu *cpu, const ulna_node *node) {
    const bool is_matmul = node->op == &ulna_op_matmul;
    if ((!is_matmul && node->op != &ulna_op_conv && node->op != &ulna_op_conv_transpose) ||
        !node->inputs[1]->is_constant) {
        return 0;
    }
    ulna_operands operands = (is_matmul ? ulna_matmul_operands : ulna_conv_operands)(node);
    const bool is_constant = ulna_operands_are_constant(&operands);
    operands.bias = NULL; // Reading it would hardly change the size.
    operands.properties = &(uint32_t){ULNA_HAS_SMALL_WEIGHTS |
                                      ulna_find_short_floats(cpu, &operands, SAMPLE_WEIGHTS)};
    return is_constant ? (size_t)(operands.sets * ulna_filter_describe(cpu, &operands).set_bytes)
                       : 0;
}

typedef struct prefault_job {
    const ulna_memory *memory;
    char *start;
    int64_t bytes;
    int64_t parts;
} prefault_job;

static void prefault_part(const void *argument, int64_t index, int thread) {
    (void)thread;
    const prefault_job *job = argument;
    const int64_t start = ulna_part_start(job->bytes, index, job->parts);
    ulna_memory_prefault(job->memory, job->start + start,
                         (size_t)(ulna_part_start(job->bytes, index + 1, job->parts) - start));
}

// Faults in the slab up to `lead_bytes` past its last item, unless half of that is done.
static void prefault(const ulna_compile_context *context, int64_t lead_bytes) {
    ulna_arena *arena = context->arena;
    const int64_t ready_bytes = (int64_t)arena->left_bytes - (int64_t)arena->absent_bytes;
    const int64_t bytes = ulna_min(lead_bytes - ready_bytes, (int64_t)arena->absent_bytes);
    if (bytes > 0 && 2 * ready_bytes < lead_bytes) {
        const int64_t parts =
            ulna_clip(bytes / MIN_PART_BYTES, 1, ulna_pool_threads(context->pool));
        ulna_pool_run(context->pool, prefault_part,
                      &(prefault_job){arena->memory, arena->next + ready_bytes, bytes, parts},
                      parts);
        arena->absent_bytes -= (size_t)bytes;
    }
}

// Page faults are most of the time that packing takes, so filters share a slab. A small one gets
// its pages all at once, and a large one as it fills, so that they are still in the cache when they
// are written. If there is no memory for a slab, the filter may still fit alone.
static char *take_room(const ulna_filter *filter, const ulna_operands *operands,
                       const ulna_compile_context *context, ulna_error *error) {
    ulna_arena *arena = context->arena;
    const size_t bytes = (size_t)(operands->sets * filter->set_bytes);
    const size_t slab_bytes = context->expected_bytes;
    if (slab_bytes >= MIN_SLAB_BYTES && bytes < slab_bytes &&
        arena->left_bytes < bytes + ULNA_ALIGNMENT &&
        ulna_arena_reserve(arena, bytes, slab_bytes, NULL) == ULNA_OK &&
        slab_bytes <= MAX_CACHED_SLAB_BYTES) {
        prefault(context, (int64_t)slab_bytes);
    }
    char *room = ulna_arena_take(arena, operands->sets, filter->set_bytes, error);
    prefault(context, LEAD_BYTES);
    // Packing skips some padding, which must not take stale memory into a file.
    return room && context->packer ? memset(room, 0, bytes) : room;
}

static ulna_status pack(const ulna_cpu *cpu, const ulna_operands *operands,
                        const ulna_compile_context *context, ulna_filter *out_filter,
                        ulna_error *error) {
    ulna_filter filter = ulna_filter_describe(cpu, operands);
    char *data = take_room(&filter, operands, context, error);
    if (!data) {
        return ULNA_OUT_OF_MEMORY;
    }
    char *scratch =
        ulna_memory_allocate(cpu->memory, ulna_pool_threads(context->pool),
                             ulna_filter_pack_scratch_bytes(cpu, &filter, operands), error);
    if (!scratch) {
        return ULNA_OUT_OF_MEMORY;
    }
    ulna_filter_pack(cpu, &filter, operands, context->model, context->pool, scratch, data);
    ulna_memory_free(cpu->memory, scratch);
    filter.data = data;
    if (may_be_sparse(cpu, &filter, operands) &&
        cpu->kernels.sparse_gemv->takes(data, filter.set_strips * filter.strip_bytes)) {
        filter.sparse_gemv = cpu->kernels.sparse_gemv;
    }
    *out_filter = filter;
    return ULNA_OK;
}

ulna_status ulna_filter_compile(const ulna_cpu *cpu, const ulna_operands *operands,
                                const ulna_compile_context *context, ulna_filter *out_filter,
                                ulna_error *error) {
    if (!context->packer) {
        return pack(cpu, operands, context, out_filter, error);
    }
    ulna_packing packing = {
        .sources = {operands->weights->data, operands->bias ? operands->bias->data : NULL},
        .recipe = recipe_of(cpu, operands),
    };
    if (context->packer->find(context->packer, &packing) &&
        adopt(cpu, operands, &packing, out_filter)) {
        return ULNA_OK;
    }
    ULNA_TRY(pack(cpu, operands, context, out_filter, error));
    packing.bytes = out_filter->data;
    packing.size = (size_t)(operands->sets * out_filter->set_bytes);
    packing.properties =
        ulna_find_short_floats(cpu, operands, INT64_MAX) |
        (out_filter->sparse_gemv ? ULNA_HAS_FINITE_WEIGHTS : 0) |
        (out_filter->suits_winograd ? ULNA_HAS_SMALL_SUMS : 0) |
        (out_filter->gemm && out_filter->gemm->needs_small_pairs ? ULNA_HAS_SMALL_PAIRS : 0) |
        (out_filter->layout->weights == ULNA_FLOAT16 ? ULNA_HAS_SMALL_WEIGHTS : 0);
    return context->packer->keep(context->packer, &packing, error);
}

ulna_status ulna_filter_compile_node(const ulna_cpu *cpu, ulna_node *node,
                                     const ulna_operands *operands,
                                     const ulna_compile_context *context, uint32_t *out_consumed,
                                     ulna_error *error) {
    if (!ulna_operands_are_constant(operands)) {
        return ULNA_OK;
    }
    ulna_filter *filter;
    ULNA_TRY_NEW(filter, context->arena, 1, error);
    node->packed = filter;
    *out_consumed = ULNA_INPUT(1) | ULNA_INPUT(2);
    return ulna_filter_compile(cpu, operands, context, filter, error);
}
