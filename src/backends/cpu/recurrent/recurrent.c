// The recurrent layer. The inputs of all steps go through one GEMM, and then threads share the
// entries of the batch, each taking its own through every step. With too few entries, they share
// each step's matrix.
#include <string.h>

#include "backends/cpu/operators.h"
#include "backends/cpu/product/product.h"
#include "backends/cpu/recurrent/cell.h"
#include "ops/element.h"

enum {
    PRODUCTS_PER_CYCLE = 8
};

static bool is_weight(const ulna_node *node, int input) {
    return node->inputs[input] && !(ULNA_CELL_CHANGING_INPUTS & ULNA_INPUT(input));
}

static ulna_status supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    const ulna_recurrent_attrs *attrs = node->attrs;
    const ulna_type *type = &node->inputs[ULNA_RECURRENT_X]->type;
    if (type->dtype != ULNA_FLOAT32 && !type->quantization) {
        return ulna_cpu_takes_types(false, node, reason);
    }
    const bool has_floats = !type->quantization && !attrs->is_hybrid;
    for (int i = 0; i < ULNA_RECURRENT_INPUTS; i++) {
        const ulna_tensor *input = node->inputs[i];
        if (is_weight(node, i) &&
            (ulna_shape_count(&input->shape) == 0 || (!has_floats && !input->is_constant))) {
            return ulna_fail(reason, ULNA_UNSUPPORTED,
                             "its weights are empty, or are quantized and not constant");
        }
    }
    for (size_t i = 0; i < ULNA_COUNT_OF(attrs->activations); i++) {
        if (!cpu->kernels.unary->floats[attrs->activations[i]]) {
            return ulna_fail(reason, ULNA_UNSUPPORTED, "no kernel for the activation %s",
                             ulna_unary_names[attrs->activations[i]]);
        }
    }
    return ULNA_OK;
}

// If the weights are constant, `node->packed` becomes a ulna_packed_cell.
static ulna_status compile(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error) {
    for (int i = 0; i < ULNA_RECURRENT_INPUTS; i++) {
        if (is_weight(node, i) && !node->inputs[i]->is_constant) {
            return ULNA_OK;
        }
    }
    ulna_packed_cell *cell;
    ULNA_TRY_NEW(cell, context->arena, 1, error);
    node->packed = cell;
    *out_consumed = (ULNA_INPUT(ULNA_RECURRENT_INPUTS) - 1) & ~(uint32_t)ULNA_CELL_CHANGING_INPUTS;
    return ulna_cell_pack(cpu, node, context, cell, error);
}

typedef struct sequence {
    const ulna_cpu *cpu;
    const ulna_node *node;
    const ulna_packed_cell *cell;
    ulna_recurrent_sizes sizes;
    int64_t input_tasks;
    int64_t entry_tasks;
    bool shares_matrix;
    int64_t sum_stride;   // In floats.
    int64_t staged_bytes; // For an entry's state.

    // Each run sets these.
    const ulna_pool *pool;
    ulna_dynamic_range input_range; // For a hybrid cell.
    char *scratch;

    // Offsets into the scratch memory.
    int64_t staged_inputs_at;
    int64_t input_sums_at;
    int64_t lengths_at;
    int64_t staged_at;
    int64_t sums_at;
    int64_t inner_at;
    int64_t inner_sums_at;
} sequence;

static float *sums_at(const sequence *job, int64_t offset, int64_t row) {
    return (float *)(job->scratch + offset) + row * job->sum_stride;
}

static void multiply_inputs(const void *state, int64_t index, int thread) {
    (void)thread;
    const sequence *job = state;
    const ulna_packed_cell *cell = job->cell;
    const int64_t rows = job->sizes.steps * job->sizes.batch;
    const int64_t first = ulna_part_start(rows, index, job->input_tasks);
    const char *x = job->node->inputs[ULNA_RECURRENT_X]->data;
    const ulna_cell_vectors vectors = {
        .count = ulna_part_start(rows, index + 1, job->input_tasks) - first,
        .data = x + first * job->sizes.depth * cell->element_bytes,
        .range = &job->input_range,
        .staged =
            job->scratch + job->staged_inputs_at + first * ulna_cell_staged_bytes(&cell->input),
        .sums = sums_at(job, job->input_sums_at, first),
        .sum_stride = job->sum_stride,
    };
    ulna_cell_multiply(&cell->input, &vectors);
}

static void run_entries(const void *state, int64_t index, int thread) {
    (void)thread;
    const sequence *job = state;
    const ulna_recurrent_sizes *n = &job->sizes;
    const ulna_packed_cell *cell = job->cell;
    ulna_tensor *const *outputs = job->node->outputs;
    const int64_t first = ulna_part_start(n->batch, index, job->entry_tasks);
    const int64_t hidden_bytes = n->width * cell->element_bytes;
    const int64_t cell_bytes = outputs[2]->shape.dims[1] * ulna_element_bytes(outputs[2]);
    const ulna_cell_rows rows = {
        .count = ulna_part_start(n->batch, index + 1, job->entry_tasks) - first,
        .lengths = (const int64_t *)(job->scratch + job->lengths_at) + first,
        .hidden = (char *)outputs[1]->data + first * hidden_bytes,
        .cell = cell_bytes ? (char *)outputs[2]->data + first * cell_bytes : NULL,
        .inner = job->scratch + job->inner_at + first * n->units * cell->element_bytes,
        .sums = sums_at(job, job->sums_at, first),
        .inner_sums = sums_at(job, job->inner_sums_at, first),
        .sum_stride = job->sum_stride,
        .staged = job->scratch + job->staged_at + first * job->staged_bytes,
        .pool = job->shares_matrix ? job->pool : NULL};
    for (int64_t turn = 0; turn < n->steps && !ulna_should_stop(job->pool->cancellation); turn++) {
        const int64_t time = cell->attrs.reverse ? n->steps - 1 - turn : turn;
        const int64_t row = time * n->step_stride + first * n->batch_stride;
        ulna_cell_step(cell, &rows, time, sums_at(job, job->input_sums_at, row),
                       n->batch_stride * job->sum_stride);
        for (int64_t i = 0; i < rows.count; i++) {
            char *y = (char *)outputs[0]->data + (row + i * n->batch_stride) * hidden_bytes;
            if (time < rows.lengths[i]) {
                memcpy(y, rows.hidden + i * hidden_bytes, (size_t)hidden_bytes);
            } else {
                memset(y, ulna_type_zero_point(&outputs[0]->type, 0), (size_t)hidden_bytes);
            }
        }
    }
}

// Only a float state may be absent.
static void start_state(ulna_tensor *state, const ulna_tensor *given) {
    if (given) {
        memcpy(state->data, given->data, ulna_tensor_bytes(state));
    } else if (ulna_tensor_count(state)) {
        memset(state->data, 0, ulna_tensor_bytes(state));
    }
}

static ulna_status run(void *state, const ulna_run_context *context, ulna_error *error) {
    sequence *job = state;
    const ulna_node *node = job->node;
    job->pool = context->pool;
    job->scratch = context->scratch;
    int64_t *lengths = (int64_t *)(job->scratch + job->lengths_at);
    for (int64_t i = 0; i < job->sizes.batch; i++) {
        ULNA_TRY(ulna_recurrent_length(node, i, &lengths[i], error));
    }
    start_state(node->outputs[1], node->inputs[ULNA_RECURRENT_HIDDEN]);
    start_state(node->outputs[2], node->inputs[ULNA_RECURRENT_CELL]);
    if (job->cell->attrs.is_hybrid) {
        const ulna_tensor *x = node->inputs[ULNA_RECURRENT_X];
        job->input_range = ulna_cpu_range_of(job->cell->cpu, x->data, ulna_shape_count(&x->shape));
    }
    if (job->sizes.steps > 0) {
        ulna_pool_run(context->pool, multiply_inputs, job, job->input_tasks);
        ulna_pool_run(context->pool, run_entries, job, job->entry_tasks);
    }
    return ULNA_OK;
}

static ulna_status pack_and_run(void *state, const ulna_run_context *context, ulna_error *error) {
    sequence job = *(const sequence *)state;
    ulna_arena arena = {.memory = job.cpu->memory};
    ulna_packed_cell cell;
    job.cell = &cell;
    ulna_status status = ulna_cell_pack(
        job.cpu, job.node, &(ulna_compile_context){.arena = &arena, .pool = context->pool}, &cell,
        error);
    status = status == ULNA_OK ? run(&job, context, error) : status;
    ulna_arena_clear(&arena);
    return status;
}

static ulna_status plan(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    // One that each run packs is of floats, and planning needs only this much of it.
    const ulna_packed_cell unpacked = {
        .element_bytes = sizeof(float),
        .input.rows = node->inputs[ULNA_RECURRENT_INPUT_WEIGHTS]->shape.dims[0]};
    const ulna_packed_cell *cell = node->packed ? node->packed : &unpacked;
    const ulna_recurrent_sizes n = ulna_recurrent_sizes_of(node);
    const int64_t rows = n.steps * n.batch;
    const double cycles = (double)rows * (double)cell->input.rows / PRODUCTS_PER_CYCLE;
    sequence *job;
    ULNA_TRY_NEW(job, context->arena, 1, error);
    *job = (sequence){
        .cpu = cpu,
        .node = node,
        .cell = node->packed,
        .sizes = n,
        .input_tasks =
            ulna_min(ulna_cpu_task_count(cycles * (double)n.depth, context->threads), rows),
        .entry_tasks = ulna_min(ulna_cpu_task_count(cycles * (double)n.width, context->threads),
                                ulna_min(n.batch, context->threads)),
        .sum_stride =
            ulna_round_up(ulna_max(cell->input.rows, n.width), ULNA_ALIGNMENT / sizeof(float)),
        .staged_bytes =
            ulna_max(ulna_cell_staged_bytes(&cell->hidden), ulna_cell_staged_bytes(&cell->inner))};

    if (ulna_cell_matrix_parts(&cell->hidden, context->threads) > job->entry_tasks) {
        job->shares_matrix = true;
        job->entry_tasks = 1;
    }

    const int64_t sum_bytes = job->sum_stride * (int64_t)sizeof(float);
    if ((double)(rows + n.batch) * (double)sum_bytes > (double)ULNA_MAX_ELEMENTS) {
        return ulna_fail(error, ULNA_OUT_OF_MEMORY,
                         "%" PRId64 " steps of %" PRId64 " entries are too many", n.steps, n.batch);
    }
    int64_t total = 0;
    job->staged_inputs_at =
        ulna_scratch_reserve(&total, rows * ulna_cell_staged_bytes(&cell->input));
    job->input_sums_at = ulna_scratch_reserve(&total, rows * sum_bytes);
    job->lengths_at = ulna_scratch_reserve(&total, n.batch * (int64_t)sizeof(int64_t));
    job->staged_at = ulna_scratch_reserve(&total, n.batch * job->staged_bytes);
    job->sums_at = ulna_scratch_reserve(&total, n.batch * sum_bytes);
    job->inner_at = ulna_scratch_reserve(&total, n.batch * n.units * cell->element_bytes);
    job->inner_sums_at = ulna_scratch_reserve(&total, n.batch * sum_bytes);
    *out_step = (ulna_step_spec){.run = node->packed ? run : pack_and_run,
                                 .state = job,
                                 .scratch_bytes = total,
                                 .last = node};
    const char *name = cell->to_cell.kernel    ? "cell i8"
                       : cell->attrs.is_hybrid ? "cell hybrid"
                                               : "cell f32";
    return ulna_cpu_name_step(cpu, context, name, out_step, error);
}

const ulna_cpu_operator ulna_cpu_recurrent = {supports, compile, plan};
