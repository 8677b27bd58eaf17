// Unary, binary, select, convert and lookup, with as many of those as follow in one step.
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/elementwise/recipe.h"
#include "backends/cpu/layers.h"

// Tasks that share a row meet at multiples of this, so that they share no cache line.
enum {
    COLUMN_GRAIN = 64
};

typedef struct elementwise_step {
    ulna_chain chain;
    const ulna_tensor *output;
    int element_bytes;
    int64_t lines; // The rows of all planes.
    int64_t tasks;
} elementwise_step;

static void run_task(const void *job, int64_t index, int thread) {
    (void)thread;
    const elementwise_step *step = job;
    const ulna_chain *chain = &step->chain;
    int64_t line = 0;
    int64_t end_line = step->lines;
    ulna_block block = {.stride_bytes = step->output->row_stride_bytes
                                            ? step->output->row_stride_bytes
                                            : chain->columns * step->element_bytes,
                        .columns = chain->columns};
    if (step->tasks > 1 && step->lines >= ulna_min(4 * step->tasks, chain->columns)) {
        line = ulna_part_start(step->lines, index, step->tasks);
        end_line = ulna_part_start(step->lines, index + 1, step->tasks);
    } else if (step->tasks > 1) {
        const int64_t grains = ulna_divide_up(chain->columns, COLUMN_GRAIN);
        const int64_t end = ulna_part_start(grains, index + 1, step->tasks) * COLUMN_GRAIN;
        block.first_column = ulna_part_start(grains, index, step->tasks) * COLUMN_GRAIN;
        block.columns = ulna_min(end, chain->columns) - block.first_column;
    }
    for (; line < end_line && block.columns > 0; line += block.rows) {
        block.data = (char *)step->output->data + line * block.stride_bytes +
                     block.first_column * step->element_bytes;
        block.first_row = line % chain->rows;
        block.rows = ulna_min(chain->rows - block.first_row, end_line - line);
        ulna_chain_run(chain, line / chain->rows, &block);
    }
}

static ulna_status run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const elementwise_step *step = state;
    ulna_pool_run(context->pool, run_task, step, step->tasks);
    return ULNA_OK;
}

static ulna_status supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    ulna_recipe recipe;
    return ulna_recipe_for(cpu, node, &recipe) ? ULNA_OK : ulna_cpu_refuse_types(node, reason);
}

static ulna_status compile(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error) {
    (void)cpu;
    *out_consumed = 0;
    return ulna_recipe_compile(node, context->arena, error);
}

static void offer_overwrites(const ulna_chain *chain, ulna_planner *planner, ulna_tensor *output) {
    for (int i = 0; i < chain->stage_count * ULNA_MAP_OPERANDS; i++) {
        const ulna_tensor *input =
            chain->stages[i / ULNA_MAP_OPERANDS].operands[i % ULNA_MAP_OPERANDS].tensor;
        if (input && ulna_element_bytes(input) == ulna_element_bytes(output) &&
            ulna_shape_count(&input->shape) == ulna_shape_count(&output->shape)) {
            ulna_planner_allow_overwrite(planner, input, output);
        }
    }
}

static ulna_status plan(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    ulna_node *last = node;
    for (int length = 1; length < ULNA_CHAIN_MAX_NODES; length++) {
        ulna_node *next = ulna_chain_follower(cpu, last, context);
        last = next ? next : last;
    }
    ulna_tensor *output = last->outputs[0];
    if (output->shape.rank > 0 && ulna_tensor_dim(output, -1) >= 16 &&
        ulna_chain_fits_rows(node, last)) {
        ulna_planner_write_into(context->planner, output);
    }
    elementwise_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    ULNA_TRY(ulna_chain_plan(cpu, node, last, NULL, output->row_stride_bytes != 0, context->arena,
                             &step->chain, error));
    if (!output->row_stride_bytes) {
        offer_overwrites(&step->chain, context->planner, output);
    }
    const int64_t count = ulna_shape_count(&output->shape);
    step->output = output;
    step->element_bytes = ulna_element_bytes(output);
    step->lines = count / step->chain.columns;
    step->tasks = ulna_cpu_task_count(step->chain.cycles * (double)count, context->threads);
    out_step->run = run;
    out_step->state = step;
    out_step->last = last;
    return ulna_cpu_name_step(cpu, context, "elementwise", out_step, error);
}

const ulna_cpu_layer ulna_cpu_elementwise = {supports, compile, plan};
