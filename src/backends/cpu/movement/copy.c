// Every operator that describes itself as strided copies.
#include "backends/cpu/movement/copy.h"

#include <limits.h>
#include <string.h>

#include "backends/cpu/movement/compose.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/operators.h"
#include "ops/movement.h"

enum {
    SHORT_PLANE_BYTES = 1024,
    TINY_PLANE = 32 // Elements.
};

// Planes of one kernel's work, along any number of outer axes.
typedef struct copy_job {
    const ulna_tensor *source; // NULL for `zero`.
    const ulna_tensor *target;
    ptrdiff_t source_offset_bytes;
    ptrdiff_t target_offset_bytes;
    uint64_t zero;
    ulna_move move;
    const ulna_kernels *kernels;
    ulna_move_kernel *kernel;
    int outer_rank;
    ulna_move_axis outer[ULNA_MAX_COPY_RANK]; // The innermost first.
} copy_job;

// The items are the rows of all planes.
static void copy_rows(const void *state, const ulna_share *share) {
    const copy_job *job = state;
    ulna_move move = job->move;
    move.columns.size = share->columns;
    const char *source = job->source ? job->source->data : (const void *)&job->zero;
    ptrdiff_t from =
        job->source_offset_bytes + share->first_column * move.columns.source_stride_bytes;
    ptrdiff_t to =
        job->target_offset_bytes + share->first_column * move.columns.target_stride_bytes;
    int64_t position[ULNA_MAX_COPY_RANK] = {0};
    int64_t plane = share->first ? share->first / job->move.rows.size : 0;
    int64_t row = share->first - plane * job->move.rows.size;
    for (int i = 0; i < job->outer_rank; i++) {
        position[i] = plane % job->outer[i].size;
        plane /= job->outer[i].size;
        from += position[i] * job->outer[i].source_stride_bytes;
        to += position[i] * job->outer[i].target_stride_bytes;
    }
    for (int64_t item = share->first; item < share->end; item += move.rows.size, row = 0) {
        move.rows.size = ulna_min(job->move.rows.size - row, share->end - item);
        job->kernel(job->kernels, &move, source + from + row * move.rows.source_stride_bytes,
                    (char *)job->target->data + to + row * move.rows.target_stride_bytes);
        for (int i = 0; i < job->outer_rank; i++) {
            const int64_t increment = position[i] + 1 < job->outer[i].size ? 1 : -position[i];
            position[i] += increment;
            from += increment * job->outer[i].source_stride_bytes;
            to += increment * job->outer[i].target_stride_bytes;
            if (increment == 1) {
                break;
            }
        }
    }
}

static ulna_move_axis take_axis(copy_job *job, int index) {
    const int bytes = job->move.element_bytes;
    if (job->outer_rank == 0) {
        return (ulna_move_axis){1, 0, bytes};
    }
    const ulna_move_axis axis = job->outer[index];
    job->outer_rank--;
    memmove(&job->outer[index], &job->outer[index + 1], (job->outer_rank - index) * sizeof axis);
    return axis;
}

// The columns are the target's innermost axis. The rows are the source's, if that makes a
// transpose; else the next. One that is too short to be worth a call of the kernel gives way.
static void choose_plane(copy_job *job) {
    ulna_move *move = &job->move;
    move->columns = take_axis(job, 0);
    const int64_t run_bytes = move->columns.size * move->element_bytes;
    // A dense run of the size of an integer moves as one element.
    if (move->columns.source_stride_bytes == move->element_bytes &&
        move->columns.target_stride_bytes == move->element_bytes && job->outer_rank > 0 &&
        (run_bytes == 2 || run_bytes == 4 || run_bytes == 8)) {
        move->element_bytes = (int)run_bytes;
        move->columns = take_axis(job, 0);
    }
    const bool is_dense = move->columns.source_stride_bytes == move->element_bytes;
    const bool skips_next = job->outer_rank > 1 &&
                            job->outer[0].size * run_bytes < SHORT_PLANE_BYTES &&
                            job->outer[1].size > job->outer[0].size;
    int rows = skips_next ? 1 : 0;
    for (int i = 0; i < job->outer_rank && !is_dense; i++) {
        rows = job->outer[i].source_stride_bytes == move->element_bytes ? i : rows;
    }
    for (int i = 0; i < job->outer_rank && !is_dense; i++) {
        const bool is_tiny = job->outer[rows].size * move->columns.size < TINY_PLANE;
        rows = is_tiny && job->outer[i].size >= TINY_PLANE ? i : rows;
    }
    move->rows = take_axis(job, rows);
    job->kernel = ulna_move_kernel_for(move);
}

ulna_status ulna_jobs_add_copy(void *context, const ulna_copy *copy, ulna_error *error) {
    const int bytes = ulna_element_bytes(copy->target);
    copy_job job = {.source = copy->source,
                    .target = copy->target,
                    .source_offset_bytes = copy->source ? copy->source_offset * bytes : 0,
                    .target_offset_bytes = copy->target_offset * bytes,
                    .move.element_bytes = bytes,
                    .kernels = &((const ulna_jobs *)context)->cpu->kernels};
    if (!copy->source) {
        ulna_set_real(&(ulna_tensor){.type = copy->target->type, .data = &job.zero}, 0, 0);
    }
    int64_t count = 1;
    for (int axis = copy->rank - 1; axis >= 0; axis--) {
        job.outer[job.outer_rank++] = (ulna_move_axis){
            copy->sizes[axis], copy->source ? copy->source_strides[axis] * bytes : 0,
            copy->target_strides[axis] * bytes};
        count *= copy->sizes[axis];
    }
    choose_plane(&job);
    const ulna_move *move = &job.move;
    const bool is_dense = move->columns.source_stride_bytes <= move->element_bytes;
    return ulna_jobs_add(
        context,
        &(ulna_job){.work = copy_rows,
                    ULNA_STATE(job),
                    .items = count * bytes / move->element_bytes / move->columns.size,
                    .columns = move->columns.size,
                    .cycles = (double)count * (is_dense ? bytes / 16.0 : 0.75)},
        error);
}

static void inherit(const void *state, const ulna_share *share) {
    const copy_job *job = state;
    if (job->source->data != job->target->data) {
        memcpy((char *)job->target->data + share->first, (char *)job->source->data + share->first,
               share->end - share->first);
    }
}

ulna_status ulna_jobs_add_inherit(ulna_jobs *jobs, const ulna_tensor *input, ulna_tensor *output,
                                  ulna_error *error) {
    const ulna_node *node = output->producer;
    bool is_read_again = false;
    for (int i = 1; i < node->input_count; i++) {
        is_read_again |= node->inputs[i] == input;
    }
    if (!is_read_again) {
        ulna_plan_allow_overwrite(jobs->context, input, output);
    }
    const copy_job job = {.source = input, .target = output};
    const int64_t bytes = ulna_shape_count(&output->shape) * ulna_element_bytes(output);
    return ulna_jobs_add(
        jobs,
        &(ulna_job){.work = inherit, ULNA_STATE(job), .items = bytes, .cycles = (double)bytes / 16},
        error);
}

static ulna_status elide_or_add(void *context, const ulna_copy *copy, ulna_error *error) {
    const ulna_jobs *jobs = context;
    return ulna_plan_elide_copy(jobs->context, copy) ? ULNA_OK
                                                     : ulna_jobs_add_copy(context, copy, error);
}

// A permutation, and the slices that read its result.
typedef struct fusion {
    ulna_jobs *jobs; // NULL while it is only being tried.
    ulna_copy first;
    bool composes;
} fusion;

static ulna_status keep_first(void *context, const ulna_copy *copy, ulna_error *error) {
    (void)error;
    fusion *fused = context;
    fused->composes = !fused->first.target && copy->rank > 1;
    fused->first = *copy;
    return ULNA_OK;
}

static ulna_status add_composed(void *context, const ulna_copy *copy, ulna_error *error) {
    fusion *fused = context;
    ulna_copy composed;
    fused->composes = fused->composes && ulna_copy_compose(&fused->first, copy, &composed);
    return fused->jobs ? ulna_copy_emit(&composed, ulna_jobs_add_copy, fused->jobs, error)
                       : ULNA_OK;
}

static bool is_cut(const void *state, const ulna_node *producer, const ulna_node *node) {
    (void)state;
    return (node->op == &ulna_op_slice || node->op == &ulna_op_split) &&
           node->inputs[0] == producer->outputs[0];
}

// If the result of a transpose or a shuffle is read only by slices and splits that directly follow
// it, returns the last of those; else NULL.
static ulna_node *last_cut(const ulna_node *node, const ulna_plan_context *context) {
    static const ulna_fusion_pattern CUTS = {ULNA_FUSE_FAN_OUT, INT_MAX, .accepts = is_cut};
    const bool is_read_through =
        node->op == &ulna_op_transpose || node->op == &ulna_op_channel_shuffle;
    return is_read_through ? ulna_fusion_match(context, node, &CUTS) : NULL;
}

static ulna_status visit_cuts(const ulna_node *node, const ulna_node *last, fusion *fused,
                              ulna_error *error) {
    for (const ulna_node *cut = node->next; cut != last->next; cut = cut->next) {
        ULNA_TRY(cut->op->copies(cut, add_composed, fused, error));
    }
    return ULNA_OK;
}

// Whether the node is one copy that puts each element of its input in one place.
static bool permutes(const void *state, const ulna_node *producer, const ulna_node *node) {
    (void)state;
    return (node->op == &ulna_op_transpose || node->op == &ulna_op_channel_shuffle ||
            node->op == &ulna_op_depth_to_space || node->op == &ulna_op_space_to_depth) &&
           (node == producer || node->inputs[0] == node->previous->outputs[0]);
}

static ulna_status compose_with_first(void *context, const ulna_copy *copy, ulna_error *error) {
    fusion *fused = context;
    ulna_copy composed;
    fused->composes = ulna_copy_compose(&fused->first, copy, &composed);
    fused->first.target = fused->composes ? NULL : fused->first.target;
    return fused->composes ? ulna_copy_emit(&composed, keep_first, fused, error) : ULNA_OK;
}

// Permutations that follow one another, as a change of layout does on each side of a pixel shuffle,
// are one copy. Leaves `jobs->last` as it is if the next is not.
static ulna_status add_permutations(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    static const ulna_fusion_pattern NEXT = {ULNA_FUSE_CHAIN, 1, .accepts = permutes};
    fusion fused = {0};
    ULNA_TRY(node->op->copies(node, keep_first, &fused, error));
    ulna_copy whole = fused.first;
    for (ulna_node *next;
         fused.composes && (next = ulna_fusion_match(jobs->context, jobs->last, &NEXT));) {
        ULNA_TRY(next->op->copies(next, compose_with_first, &fused, error));
        if (fused.first.target == next->outputs[0]) {
            whole = fused.first;
            jobs->last = next;
        }
    }
    return jobs->last == node ? ULNA_OK : ulna_jobs_add_copy(jobs, &whole, error);
}

static ulna_status add_copy(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    if (permutes(NULL, node, node)) {
        ULNA_TRY(add_permutations(jobs, node, error));
    }
    if (jobs->last != node) {
        return ULNA_OK;
    }
    ulna_node *last = last_cut(node, jobs->context);
    fusion fused = {0};
    if (last) {
        ULNA_TRY(node->op->copies(node, keep_first, &fused, error));
        ULNA_TRY(visit_cuts(node, last, &fused, error));
    }
    if (!last || !fused.composes) {
        return node->op->copies(node, elide_or_add, jobs, error);
    }
    fused.jobs = jobs;
    jobs->last = last;
    return visit_cuts(node, last, &fused, error);
}

ULNA_DEFINE_CPU_OPERATOR(copy, ulna_cpu_supports_moving, NULL);
