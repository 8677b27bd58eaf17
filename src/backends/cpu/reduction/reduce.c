// Reductions along any axes.
#include "backends/cpu/operators.h"
#include "backends/cpu/reduction/reducer.h"

// Axes, with neighbours merged, and their strides in the input's bytes.
typedef struct axis_list {
    ulna_shape shape;
    int64_t strides[ULNA_MAX_RANK];
} axis_list;

typedef struct reduce_job {
    const ulna_tensor *input;
    const ulna_tensor *output;
    ulna_reducer reducer;
    ulna_reduction reduction;
    axis_list planes; // The kept axes beyond the reduction's outputs and columns.
    int64_t input_bytes;
} reduce_job;

// The items are the outputs of all planes.
static void reduce_rows(const void *state, const ulna_share *share) {
    const reduce_job *job = state;
    const ulna_reducer *reducer = &job->reducer;
    const char *input = job->input->data;
    ulna_reduction reduction = job->reduction;
    reduction.columns = share->columns;
    for (int64_t item = share->first; item < share->end; item += reduction.outputs) {
        const int64_t output = item % job->reduction.outputs;
        const int64_t plane = item / job->reduction.outputs;
        reduction.outputs = ulna_min(job->reduction.outputs - output, share->end - item);
        if (job->input_bytes > 0) {
            reduction.source =
                input + ulna_strided_offset(&job->planes.shape, job->planes.strides, plane) +
                output * reduction.source_stride_bytes + share->first_column * reducer->input_bytes;
            reduction.source_end = input + job->input_bytes;
        }
        reduction.target = (char *)job->output->data + item * reduction.target_stride_bytes +
                           share->first_column * reducer->output_bytes;
        ulna_reducer_run(reducer, &reduction);
    }
}

// The items are runs of the taps of one window, and each has a row of the output.
static void reduce_parts(const void *state, const ulna_share *share) {
    const reduce_job *job = state;
    const int64_t parts = job->output->shape.dims[0];
    for (int64_t part = share->first; part < share->end; part++) {
        ulna_reduction reduction = job->reduction;
        const int64_t first = ulna_part_start(reduction.taps, part, parts);
        reduction.taps = ulna_part_start(reduction.taps, part + 1, parts) - first;
        reduction.source = (const char *)job->input->data + first * reduction.tap_bytes;
        reduction.source_end = (const char *)job->input->data + job->input_bytes;
        reduction.target = (char *)job->output->data + part * reduction.target_stride_bytes;
        ulna_reducer_run(&job->reducer, &reduction);
    }
}

// Has each thread reduce its own part of the one window, and leaves `job` to reduce their results.
static ulna_status add_parts(ulna_jobs *jobs, reduce_job *job, double cycles, ulna_error *error) {
    ulna_reduction *reduction = &job->reduction;
    const ulna_shape shape = ULNA_SHAPE(jobs->context->threads, reduction->columns);
    ulna_tensor *partials;
    ULNA_TRY(ulna_jobs_temporary(jobs, &job->input->type, &shape, &partials, error));
    reduce_job first = *job;
    first.output = partials;
    first.reduction.divisor = 1;
    ulna_fold_spec unclamped = job->reducer.spec;
    unclamped.clamp.enabled = false;
    ulna_reducer_init(jobs->cpu, &unclamped, &first.reducer);
    job->input = partials;
    reduction->taps = shape.dims[0];
    job->input_bytes = reduction->taps * reduction->tap_bytes;
    return ulna_jobs_add(
        jobs,
        &(ulna_job){
            .work = reduce_parts, ULNA_STATE(first), .items = reduction->taps, .cycles = cycles},
        error);
}

static void append_axis(axis_list *list, int64_t size, int64_t stride) {
    const int last = list->shape.rank - 1;
    if (last >= 0 && list->strides[last] == stride * size) {
        size *= list->shape.dims[--list->shape.rank];
    }
    list->strides[list->shape.rank] = stride;
    list->shape.dims[list->shape.rank++] = size;
}

// Removes the innermost axis, and returns its size: 1 if there is none.
static int64_t pop_axis(axis_list *list, ptrdiff_t *out_stride) {
    *out_stride = list->shape.rank ? list->strides[list->shape.rank - 1] : 0;
    return list->shape.rank ? list->shape.dims[--list->shape.rank] : 1;
}

ulna_status ulna_jobs_add_reduction(ulna_jobs *jobs, const ulna_node *node,
                                    const ulna_fold_spec *spec, uint32_t axes, ulna_error *error) {
    const ulna_shape *shape = &node->inputs[0]->shape;
    const int64_t count = ulna_shape_count(shape);
    reduce_job job = {node->inputs[0], node->outputs[0],
                      .input_bytes = count * ulna_element_bytes(node->inputs[0])};
    ulna_reducer_init(jobs->cpu, spec, &job.reducer);
    const ulna_reducer *reducer = &job.reducer;
    axis_list reduced = {0};
    bool keeps_last = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1) {
            keeps_last = !(axes >> axis & 1);
            append_axis(keeps_last ? &job.planes : &reduced, shape->dims[axis],
                        ulna_shape_product(shape, axis + 1, shape->rank) * reducer->input_bytes);
        }
    }
    ulna_reduction *reduction = &job.reduction;
    reduction->divisor = ulna_shape_count(&reduced.shape);
    reduction->columns = keeps_last ? pop_axis(&job.planes, &reduction->source_stride_bytes) : 1;
    reduction->outputs = pop_axis(&job.planes, &reduction->source_stride_bytes);
    reduction->target_stride_bytes = reduction->columns * reducer->output_bytes;
    reduction->taps = pop_axis(&reduced, &reduction->tap_bytes);
    reduction->lines = count > 0 ? ulna_shape_count(&reduced.shape) : 0;
    ptrdiff_t *offsets;
    ULNA_TRY_NEW(offsets, jobs->arena, reduction->lines, error);
    for (int64_t line = 0; line < reduction->lines; line++) {
        offsets[line] = ulna_strided_offset(&reduced.shape, reduced.strides, line);
    }
    reduction->line_offsets = offsets;
    const int64_t items = ulna_shape_count(&job.planes.shape) * reduction->outputs;
    const int threads = jobs->context->threads;
    const ulna_split split = job.input->split;
    const bool has_few_columns = reduction->columns < threads * ULNA_LINE_BYTES;
    if (items == 1 && reduction->lines == 1 && reduction->taps > threads && reducer->kernel &&
        spec->input->dtype == ULNA_FLOAT32 && (split == ULNA_SPLIT_ROWS || has_few_columns) &&
        threads > 1 &&
        ulna_cpu_task_count_after(split, (double)count * reducer->cycles, threads) > 1) {
        ULNA_TRY(add_parts(jobs, &job, (double)count * reducer->cycles, error));
    }
    return ulna_jobs_add(
        jobs,
        &(ulna_job){.work = reduce_rows,
                    ULNA_STATE(job),
                    .items = items,
                    .columns = reduction->columns,
                    .cycles = (double)job.input_bytes / reducer->input_bytes * reducer->cycles},
        error);
}

static ulna_status add_reduce(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    if (ulna_is_half(node->inputs[0])) {
        return ulna_jobs_add_widened(jobs, node, ULNA_INPUT(0), add_reduce, error);
    }
    uint32_t axes = 0;
    ulna_reduce_axes(node, &axes);
    const int64_t window =
        ulna_shape_count(&node->inputs[0]->shape) / ulna_shape_count(&node->outputs[0]->shape);
    const ulna_fold_spec spec = {&node->inputs[0]->type, &node->outputs[0]->type,
                                 ((const ulna_reduce_attrs *)node->attrs)->kind, .window = window};
    return ulna_jobs_add_reduction(jobs, node, &spec, axes, error);
}

ULNA_DEFINE_CPU_OPERATOR(reduce, ulna_cpu_supports_numbers, NULL);
