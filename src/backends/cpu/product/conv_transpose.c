// The transposed convolution operator: runs each phase, and scatters its pixels over the output.
#include <string.h>

#include "backends/cpu/operators.h"
#include "backends/cpu/product/depthwise.h"
#include "backends/cpu/product/phases.h"

enum {
    MAX_PHASES = 4096
};

typedef struct planned_phase {
    ulna_direct direct;
    ulna_depthwise_step *depthwise; // Runs the direct's product instead, unless it is NULL.
    ulna_phase_layout layout;
    int64_t first_x;    // Merged phases may start before the output's lines, and end after them.
    int64_t results_at; // In a thread's scratch memory.
} planned_phase;

typedef struct transpose_step {
    const ulna_tensor *output;
    int64_t pixel_bytes;
    int64_t line_bytes;
    planned_phase *phases;
    int64_t phase_count;
    int64_t column_parts;
} transpose_step;

// One pass over the input and the output, for some of the phases.
typedef struct phase_run {
    const transpose_step *step;
    const planned_phase *first;
    const planned_phase *end;
    ulna_direct_run direct; // The first one's.
} phase_run;

static ulna_status supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    const ulna_conv_attrs *attrs = node->attrs;
    int64_t phases = 1;
    for (int axis = 0; axis < ULNA_MAX_SPATIAL; axis++) {
        phases = ulna_min(phases * ulna_max(attrs->window.strides[axis], 1), INT32_MAX);
    }
    if (phases > MAX_PHASES) {
        return ulna_fail(reason, ULNA_UNSUPPORTED, "its strides multiply to more than %d",
                         MAX_PHASES);
    }
    return ulna_conv_supports(cpu, node, reason);
}

static ulna_status compile(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error) {
    if (!ulna_operands_are_constant(
            &(ulna_operands){.weights = node->inputs[1], .bias = node->inputs[2]})) {
        return ULNA_OK;
    }
    const bool overlaps = ulna_overlap_add_pays(cpu, node);
    const int64_t count = overlaps ? 1 : ulna_conv_phase_count(node);
    ulna_filter *filters;
    ULNA_TRY_NEW(filters, context->arena, count, error);
    for (int64_t i = 0; i < count; i++) {
        const ulna_operands operands =
            overlaps ? ulna_overlap_add_operands(node) : ulna_conv_phase_operands(node, i);
        ULNA_TRY(ulna_filter_compile(cpu, &operands, context, &filters[i], error));
    }
    node->packed = filters;
    // An overlap-add reads the bias in each run.
    *out_consumed = ULNA_INPUT(1) | (overlaps ? 0 : ULNA_INPUT(2));
    return ULNA_OK;
}

// Copies the results of a block to their pixels of the output.
static void scatter(const transpose_step *step, const planned_phase *phase,
                    const ulna_block *block) {
    const ulna_product *product = &phase->direct.product;
    const int64_t width = product->window.axes[ULNA_WIDTH].output;
    const int64_t stride_bytes = phase->layout.stride_bytes[ULNA_WIDTH];
    for (int64_t row = 0; row < block->rows;) {
        const int64_t x = (block->first_row + row) % width;
        const int64_t end = ulna_min(row + width - x, block->rows);
        char *line =
            (char *)step->output->data +
            ulna_conv_phase_offset(&phase->layout, &product->window, block->first_row + row - x);
        int64_t at = phase->first_x * step->pixel_bytes + x * stride_bytes +
                     block->first_column * product->output_bytes;
        const int64_t together = block->stride_bytes == stride_bytes ? end - row : 1;
        for (; row < end; row += together, at += stride_bytes) {
            const int64_t first = ulna_max(at, 0);
            const int64_t last = ulna_min(at + together * block->stride_bytes, step->line_bytes);
            if (first < last) {
                memcpy(line + first, block->data + row * block->stride_bytes + first - at,
                       last - first);
            }
        }
    }
}

static void compute_block(const void *job, int64_t index, int thread) {
    const phase_run *run = job;
    const int64_t parts = run->step->column_parts;
    char *scratch = run->direct.scratch + thread * run->first->direct.thread_bytes;
    ulna_direct_run direct = run->direct;
    for (const planned_phase *phase = run->first; phase < run->end; phase++) {
        const ulna_product *product = &phase->direct.product;
        const int64_t unit = ulna_direct_column_unit(product);
        ulna_block block = {
            .data = scratch + phase->results_at,
            .first_row = index / parts * phase->direct.block_rows,
            .first_column = ulna_part_start_by(product->columns, unit, index % parts, parts),
        };
        block.rows = ulna_min(phase->direct.block_rows, product->rows - block.first_row);
        block.columns = ulna_part_start_by(product->columns, unit, index % parts + 1, parts) -
                        block.first_column;
        block.stride_bytes = block.columns * product->output_bytes;
        direct.direct = &phase->direct;
        direct.packed = phase == run->first ? direct.packed : product->filter.data;
        if (block.columns > 0) {
            ulna_direct_compute(&direct, &block, scratch);
            scatter(run->step, phase, &block);
        }
    }
}

static int64_t count_blocks(const planned_phase *phase) {
    return ulna_divide_up(phase->direct.product.rows, phase->direct.block_rows);
}

static bool needs_no_preparing(const planned_phase *phase) {
    const ulna_filter *filter = &phase->direct.product.filter;
    return filter->gemm && filter->data && !filter->is_dynamic;
}

// A task does a block of every phase while its pixels are in cache, unless the phases must take
// turns with the memory that is prepared for them.
static ulna_status run_phases(void *state, const ulna_run_context *context, ulna_error *error) {
    const transpose_step *step = state;
    const planned_phase *end = step->phases + step->phase_count;
    for (const planned_phase *first = step->phases; first < end;) {
        if (first->depthwise) {
            ULNA_TRY(ulna_depthwise_run(first++->depthwise, context, error));
            continue;
        }
        const void *input = first->direct.product.operands.input->data;
        phase_run run = {step, first, first + 1,
                         ulna_direct_prepare(&first->direct, input, context)};
        int64_t blocks = count_blocks(first);
        for (; run.end < end && needs_no_preparing(run.end); run.end++) {
            blocks = ulna_max(blocks, count_blocks(run.end));
        }
        ulna_pool_run(context->pool, compute_block, &run, blocks * step->column_parts);
        first = run.end;
    }
    return ULNA_OK;
}

static planned_phase describe_phase(const ulna_cpu *cpu, const ulna_node *node,
                                    const transpose_step *step, int64_t index) {
    const ulna_window whole = ulna_conv_window(node);
    const ulna_conv_phase phase = ulna_conv_phase_of(cpu, node, index);
    planned_phase planned = {.direct.product = phase.product,
                             .layout.entry_bytes = step->pixel_bytes,
                             .first_x = phase.first[ULNA_WIDTH]};
    ulna_phase_layout *layout = &planned.layout;
    for (int i = ULNA_WIDTH; i >= 0; i--) {
        layout->first_byte += i == ULNA_WIDTH ? 0 : phase.first[i] * layout->entry_bytes;
        layout->stride_bytes[i] = whole.axes[i].stride * layout->entry_bytes;
        layout->entry_bytes *= whole.axes[i].output;
    }
    return planned;
}

// Gives the scratch memory of a depthwise phase, and leaves that of a thread in any other.
static ulna_status plan_phase(const transpose_step *step, planned_phase *phase,
                              const ulna_plan_context *context, int64_t *out_bytes,
                              ulna_error *error) {
    ulna_direct *direct = &phase->direct;
    const ulna_product *product = &direct->product;
    if (product->filter.depthwise) {
        ULNA_TRY_NEW(phase->depthwise, context->arena, 1, error);
        phase->layout.first_byte += phase->first_x * step->pixel_bytes;
        *phase->depthwise = (ulna_depthwise_step){.depthwise = *product, .phase = &phase->layout};
        return ulna_depthwise_lay_out(phase->depthwise, context, out_bytes, error);
    }
    direct->range_pixels = ulna_conv_range_pixels(product);
    ULNA_TRY(ulna_direct_plan(direct, context->arena, error));
    phase->results_at = ulna_scratch_reserve(
        &direct->thread_bytes, direct->block_rows * product->columns * product->output_bytes);
    return ULNA_OK;
}

static ulna_status plan(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    if (ulna_overlap_add_pays(cpu, node)) {
        return ulna_overlap_add_plan(cpu, node, context, out_step, error);
    }
    transpose_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    ULNA_TRY_NEW(step->phases, context->arena, ulna_conv_phase_count(node), error);
    step->output = node->outputs[0];
    step->pixel_bytes =
        ulna_tensor_dim(step->output, -1) * ulna_dtype_bits(step->output->type.dtype) / 8;
    step->line_bytes = ulna_tensor_dim(step->output, -2) * step->pixel_bytes;
    step->column_parts = 1;

    int64_t thread_bytes = 0;
    int64_t most_bytes = 0;
    for (int64_t i = 0; i < ulna_conv_phase_count(node); i++) {
        planned_phase *phase = &step->phases[step->phase_count];
        *phase = describe_phase(cpu, node, step, i);
        if (phase->direct.product.rows > 0) {
            int64_t bytes = 0;
            ULNA_TRY(plan_phase(step, phase, context, &bytes, error));
            most_bytes = ulna_max(most_bytes, bytes);
            thread_bytes = ulna_max(thread_bytes, phase->direct.thread_bytes);
            step->phase_count++;
        }
    }
    for (planned_phase *phase = step->phases; phase < step->phases + step->phase_count; phase++) {
        if (!phase->depthwise) {
            phase->direct.thread_bytes = thread_bytes;
            most_bytes =
                ulna_max(most_bytes, ulna_direct_lay_out_step(&phase->direct, context->threads));
            step->column_parts = count_blocks(phase) < 2 * context->threads ? context->threads : 1;
        }
    }
    out_step->run = run_phases;
    out_step->state = step;
    const ulna_product *first = &step->phases[0].direct.product;
    return ulna_product_finish_step(first,
                                    first->filter.gemm ? "gemm by phase" : "depthwise by phase",
                                    most_bytes, context, out_step, error);
}

const ulna_cpu_operator ulna_cpu_conv_transpose = {supports, compile, plan};
