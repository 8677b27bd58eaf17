// Layer, instance, RMS and L2 normalization of floats.
#include <string.h>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/jobs.h"
#include "backends/cpu/kernels/normalization.h"
#include "backends/cpu/normalization/doubles.h"
#include "backends/cpu/operators.h"

// The epilogue takes about this many elements at a time, while they are in the first cache.
enum {
    BLOCK_ELEMENTS = 4096
};

enum {
    MIN_PART_ROWS = 256,
    MAX_PARTS = 16
};

// The input is [outer, size, inner]. If `inner` is 1, the statistics are along rows. Otherwise they
// are down columns, and each outer position's rows are measured in `parts` that are then merged.
typedef struct normalize_job {
    const ulna_normalization_kernels *kernels;
    const ulna_node *node;
    ulna_lanes lanes;
    const ulna_tensor *scale; // Each is NULL unless the kernel applies it.
    const ulna_tensor *bias;
    int64_t channels; // If not 0, they have a value for each of so many rows in turn, not for each
                      // column.
    ulna_epilogue epilogue;
    const ulna_tensor *output;
    int64_t parts;
    ulna_tensor *measures; // [outer, parts, means and squares, inner]
} normalize_job;

static ulna_plane plane_of(const normalize_job *job, int64_t first_row, int64_t end_row) {
    const int64_t columns = job->lanes.inner > 1 ? job->lanes.inner : job->lanes.size;
    const int64_t offset = first_row * columns * 4;
    return (ulna_plane){end_row - first_row, columns, columns * 4,
                        (const char *)job->node->inputs[0]->data + offset,
                        (char *)job->output->data + offset};
}

static const char *values_from(const ulna_tensor *operand, int64_t first) {
    return operand ? (const char *)operand->data + first * sizeof(float) : NULL;
}

// Normalizes rows of the whole tensor, by their own statistics if `by_column` is NULL.
static void apply(const normalize_job *job, int64_t first_row, int64_t end_row,
                  const float *by_column) {
    const int64_t columns = plane_of(job, 0, 0).columns;
    const int64_t block = job->epilogue.chain ? ulna_divide_up(BLOCK_ELEMENTS, columns) : end_row;
    for (int64_t row = first_row, rows; row < end_row; row += rows) {
        const int64_t channel = job->channels ? row % job->channels : 0;
        rows = ulna_min(job->channels ? job->channels - channel : block, end_row - row);
        const ulna_plane plane = plane_of(job, row, row + rows);
        if (by_column) {
            job->kernels->shift_columns(&plane, by_column, by_column + columns,
                                        by_column + 2 * columns);
        } else {
            job->kernels->normalize_rows(&plane, job->node->attrs,
                                         (ulna_affine){values_from(job->scale, channel),
                                                       values_from(job->bias, channel),
                                                       job->channels > 0});
        }
        ulna_epilogue_apply(&job->epilogue,
                            &(ulna_block){plane.target, columns * 4, row, plane.rows, 0, columns});
    }
}

static void normalize_rows(const void *state, const ulna_share *share) {
    apply(state, share->first, share->end, NULL);
}

// Where a part starts among all rows. The parts of all outer positions are numbered in turn.
static int64_t part_start(const normalize_job *job, int64_t part) {
    return part / job->parts * job->lanes.size +
           ulna_part_start(job->lanes.size, part % job->parts, job->parts);
}

static void measure_parts(const void *state, const ulna_share *share) {
    const normalize_job *job = state;
    const ulna_normalize_attrs *attrs = job->node->attrs;
    for (int64_t part = share->first; part < share->end; part++) {
        const ulna_plane plane = plane_of(job, part_start(job, part), part_start(job, part + 1));
        float *means = (float *)job->measures->data + part * 2 * plane.columns;
        job->kernels->measure_columns(&plane, attrs->kind == ULNA_NORMALIZE_STANDARD, means,
                                      means + plane.columns);
    }
}

// Makes one outer position's means, factors and offsets, one array after another.
static void merge_parts(const normalize_job *job, int64_t outer, float *out_columns) {
    const int64_t columns = job->lanes.inner;
    float *means = out_columns;
    float *squares = out_columns + columns;
    memset(out_columns, 0, 3 * columns * sizeof(float));
    for (int64_t part = 0; part < job->parts; part++) {
        const float *own = (float *)job->measures->data + (outer * job->parts + part) * 2 * columns;
        const float done = (float)part_start(job, part);
        const float share = 1 - done / (float)part_start(job, part + 1);
        for (int64_t i = 0; i < columns; i++) {
            const float shift = own[i] - means[i];
            means[i] += shift * share;
            squares[i] += own[columns + i] + shift * (share * done) * shift;
        }
    }
    for (int64_t i = 0; i < columns; i++) {
        const float squared = squares[i] < 0 ? 0 : squares[i];
        const float factor = ulna_normalize_factor(job->node->attrs, squared, job->lanes.size);
        out_columns[columns + i] =
            job->scale ? factor * (float)ulna_get_real(job->scale, i) : factor;
    }
    if (job->bias) {
        memcpy(out_columns + 2 * columns, job->bias->data, columns * sizeof(float));
    }
}

static void normalize_parts(const void *state, const ulna_share *share) {
    const normalize_job *job = state;
    for (int64_t part = share->first; part < share->end; part++) {
        if (part == share->first || part % job->parts == 0) {
            merge_parts(job, part / job->parts, share->scratch);
        }
        apply(job, part_start(job, part), part_start(job, part + 1), share->scratch);
    }
}

static ulna_status add_statistics(ulna_jobs *jobs, normalize_job *state, ulna_error *error) {
    const ulna_lanes lanes = state->lanes;
    const double count = (double)ulna_shape_count(&state->output->shape);
    ulna_job job = {
        .work = normalize_rows, ULNA_STATE(*state), .items = lanes.outer, .cycles = count * 0.6};
    if (lanes.inner == 1) {
        return ulna_jobs_add(jobs, &job, error);
    }
    // The parts depend on the shape alone, and so the result does not depend on the threads.
    state->parts = ulna_clip(lanes.size / MIN_PART_ROWS / lanes.outer, 1, MAX_PARTS);
    ULNA_TRY(ulna_jobs_temporary(jobs, ULNA_TYPE(ULNA_FLOAT32),
                                 &ULNA_SHAPE(lanes.outer, state->parts, 2, lanes.inner),
                                 &state->measures, error));
    job.items *= state->parts;
    job.work = measure_parts;
    ULNA_TRY(ulna_jobs_add(jobs, &job, error));
    job.work = normalize_parts;
    job.scratch_bytes = 3 * lanes.inner * (int64_t)sizeof(float);
    return ulna_jobs_add(jobs, &job, error);
}

// Whether the operand is absent, or has the input's last `columns` elements and no more.
static bool is_by_column(const ulna_tensor *operand, const ulna_tensor *x, int64_t columns) {
    int64_t count = 1;
    for (int axis = 1; operand && count < columns && axis <= operand->shape.rank; axis++) {
        if (ulna_tensor_dim(operand, -axis) != ulna_tensor_dim(x, -axis)) {
            return false;
        }
        count *= ulna_tensor_dim(x, -axis);
    }
    return !operand || (count == columns && ulna_shape_count(&operand->shape) == columns);
}

// Whether it is absent, or runs along axis `axis` of the input and no other.
static bool is_by_channel(const ulna_tensor *operand, const ulna_tensor *x, int axis) {
    const int from_end = axis - x->shape.rank;
    return !operand || (operand->type.dtype == ULNA_FLOAT32 && operand->shape.rank >= -from_end &&
                        ulna_tensor_dim(operand, from_end) == x->shape.dims[axis] &&
                        ulna_shape_count(&operand->shape) == x->shape.dims[axis]);
}

static ulna_status add_normalize(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_normalize_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    ulna_tensor *output = node->outputs[0];
    if (ulna_is_half(x)) {
        return ulna_jobs_add_widened(jobs, node, UINT32_MAX, add_normalize, error);
    }
    normalize_job job = {jobs->cpu->kernels.normalization, node,
                         ulna_lanes_of(&x->shape, attrs->first_axis, attrs->last_axis),
                         .output = output};
    if (x->type.dtype != ULNA_FLOAT32) {
        return ulna_jobs_add_double_lanes(jobs, node, job.lanes, error);
    }
    const int64_t columns = job.lanes.inner > 1 ? job.lanes.inner : job.lanes.size;
    if (is_by_column(node->inputs[1], x, columns) && is_by_column(node->inputs[2], x, columns)) {
        job.scale = node->inputs[1];
        job.bias = node->inputs[2];
        if (node->graph && columns == ulna_tensor_dim(x, -1)) {
            ULNA_TRY(ulna_epilogue_plan(jobs->cpu, node, jobs->context, &job.epilogue, error));
            jobs->last = job.epilogue.last;
            job.output = jobs->last->outputs[0];
        }
        // An epilogue that read the input would find it overwritten.
        if (node->graph && ulna_tensor_only_reader(x) == node && x != job.scale && x != job.bias) {
            ulna_plan_allow_overwrite(jobs->context, x, jobs->last->outputs[0]);
        }
        return add_statistics(jobs, &job, error);
    }
    const int channel_axis = attrs->first_axis + (attrs->first_axis < 0 ? x->shape.rank : 0) - 1;
    if (job.lanes.inner == 1 && channel_axis >= 0 &&
        is_by_channel(node->inputs[1], x, channel_axis) &&
        is_by_channel(node->inputs[2], x, channel_axis)) {
        job.scale = node->inputs[1];
        job.bias = node->inputs[2];
        job.channels = x->shape.dims[channel_axis];
        return add_statistics(jobs, &job, error);
    }
    ULNA_TRY(add_statistics(jobs, &job, error));
    for (int i = 1; i <= 2; i++) {
        ulna_binary_attrs binary = {.kind = i == 1 ? ULNA_BINARY_MUL : ULNA_BINARY_ADD};
        if (node->inputs[i]) {
            ULNA_TRY(ulna_jobs_add_elementwise(jobs, &ulna_op_binary, &binary, output,
                                               node->inputs[i], output, error));
        }
    }
    return ULNA_OK;
}

static ulna_status supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    for (int i = 1; i < node->input_count; i++) {
        const ulna_tensor *operand = node->inputs[i];
        ULNA_TRY(ulna_cpu_takes_types(!operand || ulna_cpu_casts_to_floats(operand), node, reason));
    }
    return ulna_cpu_supports_numbers(cpu, node, reason);
}

ULNA_DEFINE_CPU_OPERATOR(normalize, supports, NULL);
