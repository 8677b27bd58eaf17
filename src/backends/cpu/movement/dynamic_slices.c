// Moves whose places are data: updating a slice, and reversing sequences.
#include <string.h>

#include "backends/cpu/movement/copy.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/operators.h"
#include "ops/indexing.h"

// The update is runs that are dense in the output too, along the axes of `runs`.
typedef struct update_job {
    const ulna_node *node;
    ulna_shape runs;
    int64_t run_bytes;
    int64_t strides[ULNA_MAX_RANK];
} update_job;

static void update_runs(const void *state, const ulna_share *share) {
    const update_job *job = state;
    const ulna_tensor *update = job->node->inputs[1];
    const ulna_tensor *output = job->node->outputs[0];
    int64_t start = 0;
    for (int axis = 0; axis < output->shape.rank; axis++) {
        const int64_t room = output->shape.dims[axis] - update->shape.dims[axis];
        start +=
            ulna_clip(ulna_get_index(job->node->inputs[2], axis), 0, room) * job->strides[axis];
    }
    const int bytes = ulna_element_bytes(output);
    for (int64_t run = share->first; run < share->end; run++) {
        const int64_t offset = start + ulna_strided_offset(&job->runs, job->strides, run);
        memcpy((char *)output->data + offset * bytes,
               (const char *)update->data + run * job->run_bytes, job->run_bytes);
    }
}

static ulna_status add_update_slice(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_shape *whole = &node->outputs[0]->shape;
    update_job job = {node, node->inputs[1]->shape,
                      .run_bytes = ulna_element_bytes(node->inputs[1])};
    ulna_shape_strides(whole, job.strides);
    for (bool is_dense = true; is_dense && job.runs.rank > 0;) {
        const int axis = --job.runs.rank;
        job.run_bytes *= job.runs.dims[axis];
        is_dense = job.runs.dims[axis] == whole->dims[axis];
    }
    const int64_t runs = job.run_bytes ? ulna_shape_count(&job.runs) : 0;
    ULNA_TRY(ulna_jobs_add_inherit(jobs, node->inputs[0], node->outputs[0], error));
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = update_runs,
                                     ULNA_STATE(job),
                                     .items = runs,
                                     .cycles = (double)runs * (30 + (double)job.run_bytes / 16)},
                         error);
}

ULNA_DEFINE_CPU_OPERATOR(update_slice, ulna_cpu_supports_moving, NULL);

// Both axes count in runs: all that lies within the later of the two.
typedef struct sequence_job {
    const ulna_kernels *kernels;
    const ulna_node *node;
    ulna_lanes batch;
    ulna_lanes time;
    int64_t run_bytes;
} sequence_job;

static ulna_status check_lengths(const void *state, ulna_error *error) {
    const sequence_job *job = state;
    for (int64_t i = 0; i < job->batch.size; i++) {
        const int64_t length = ulna_get_index(job->node->inputs[1], i);
        if (length < 0 || length > job->time.size) {
            return ulna_fail(error, ULNA_RUN_FAILED,
                             "length %" PRId64 " is out of range for %" PRId64 " steps", length,
                             job->time.size);
        }
    }
    return ULNA_OK;
}

// The items are the sequences.
static void reverse_sequences(const void *state, const ulna_share *share) {
    const sequence_job *job = state;
    const char *x = job->node->inputs[0]->data;
    char *output = job->node->outputs[0]->data;
    const int bytes = ulna_element_bytes(job->node->inputs[0]);
    const ptrdiff_t stride = job->time.inner * job->run_bytes;
    ulna_move move = {bytes, .columns = {job->run_bytes / bytes, bytes, bytes}};
    for (int64_t sequence = share->first; sequence < share->end; sequence++) {
        const int64_t run = ulna_lane_index(job->time, sequence, 0);
        const int64_t length =
            ulna_get_index(job->node->inputs[1], run / job->batch.inner % job->batch.size);
        const ptrdiff_t start = run * job->run_bytes;
        const ptrdiff_t end = start + length * stride;
        if (length > 0) {
            move.rows = (ulna_move_axis){length, -stride, stride};
            ulna_move_run(job->kernels, &move, x + end - stride, output + start);
        }
        if (length < job->time.size) {
            move.rows = (ulna_move_axis){job->time.size - length, stride, stride};
            ulna_move_run(job->kernels, &move, x + end, output + end);
        }
    }
}

static ulna_status add_reverse_sequence(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_reverse_sequence_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    sequence_job job = {&jobs->cpu->kernels, node,
                        ulna_lanes_of(&x->shape, attrs->batch_axis, attrs->batch_axis),
                        .time = ulna_lanes_of(&x->shape, attrs->time_axis, attrs->time_axis)};
    const int64_t run = ulna_min(job.batch.inner, job.time.inner);
    const int64_t runs = ulna_shape_count(&x->shape) / run;
    job.batch.inner /= run;
    job.time.inner /= run;
    job.run_bytes = run * ulna_element_bytes(x);
    ULNA_TRY(ulna_jobs_add(jobs, &(ulna_job){.check = check_lengths, ULNA_STATE(job)}, error));
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = reverse_sequences,
                                     ULNA_STATE(job),
                                     .items = runs / job.time.size,
                                     .cycles = (double)runs * (4 + (double)job.run_bytes / 16)},
                         error);
}

ULNA_DEFINE_CPU_OPERATOR(reverse_sequence, ulna_cpu_supports_moving, NULL);
