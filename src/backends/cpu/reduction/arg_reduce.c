// The position of each lane's largest or smallest element.
#include "backends/cpu/kernels/prefetch.h"
#include "backends/cpu/lane_rows.h"
#include "backends/cpu/movement/copy.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/operators.h"
#include "backends/cpu/reduction/ranker.h"
#include "backends/cpu/reduction/reducer.h"

enum {
    MIN_SIDE_BY_SIDE = 8,
    MAX_SHORT_LANE = 32, // For laying those of several outer positions side by side.
};

static void find_best(const ulna_ranker *ranker, const ulna_ranked_row *row, int64_t lane,
                      void *scratch) {
    (void)scratch;
    const ulna_arg_reduce_attrs *attrs = ranker->node->attrs;
    const ulna_tensor *output = ranker->node->outputs[0];
    const int64_t key = ranker->kernels->largest_key(row);
    int64_t best = ranker->kernels->find_key(row, 0, key);
    for (int64_t next = best; attrs->last_on_ties && next < row->count;) {
        best = next;
        next = ranker->kernels->find_key(row, best + 1, key);
    }
    const int bytes = ulna_element_bytes(output);
    ulna_move_element((char *)output->data + lane * bytes, &best, bytes);
}

typedef struct argmax_job {
    const ulna_kernels *kernels;
    const ulna_node *node;
    ulna_lanes lanes;
    int element_bytes;
    bool prefetches;
    ulna_argmax argmax;
    ulna_argmax_kernel *kernel;
    ulna_pipeline widening; // Of 16 bits, to 32.
    ulna_pipeline to_output;
} argmax_job;

// Takes lanes from `lane` on, and returns how many: neighbours, or else those of several outer
// positions, if each has few.
static int64_t lay_side_by_side(const argmax_job *job, int64_t lane, int64_t end,
                                char *out_values) {
    const ulna_lanes lanes = job->lanes;
    const int bytes = job->element_bytes;
    const char *source =
        (const char *)job->node->inputs[0]->data + ulna_lane_index(lanes, lane, 0) * bytes;
    const int64_t most = ulna_min(end - lane, ULNA_ARGMAX_COLUMNS);
    ulna_move move = {bytes,
                      {lanes.size, lanes.inner * bytes, ULNA_ARGMAX_COLUMNS * bytes},
                      {ulna_min(most, lanes.inner - lane % lanes.inner), bytes, bytes}};
    if (lanes.inner >= MIN_SIDE_BY_SIDE || move.columns.size < lanes.inner) {
        ulna_move_run(job->kernels, &move, source, out_values);
        return move.columns.size;
    }
    move.columns =
        (ulna_move_axis){most / lanes.inner, lanes.size * lanes.inner * bytes, lanes.inner * bytes};
    for (int64_t i = 0; i < lanes.inner; i++) {
        ulna_move_run(job->kernels, &move, source + i * bytes, out_values + i * bytes);
    }
    // The processor does not foresee a transpose's reads.
    const int64_t taken_bytes = move.columns.size * move.columns.source_stride_bytes;
    ulna_prefetch_at_once(
        (ulna_prefetch_range){(uintptr_t)source + taken_bytes, job->prefetches ? taken_bytes : 0});
    return move.columns.size * lanes.inner;
}

// Many short lanes, as a segmentation has, are laid side by side for a vector kernel.
static void find_side_by_side(const void *state, const ulna_share *share) {
    const argmax_job *job = state;
    const ulna_tensor *output = job->node->outputs[0];
    ulna_argmax argmax = job->argmax;
    const int64_t elements = job->lanes.size * ULNA_ARGMAX_COLUMNS;
    char *values =
        (char *)share->scratch + (job->widening.length ? elements * job->element_bytes : 0);
    argmax.values = values;
    for (int64_t lane = share->first, count; lane < share->end; lane += count) {
        count = lay_side_by_side(job, lane, share->end, share->scratch);
        if (job->widening.length) {
            ulna_pipeline_run(&job->widening,
                              &(ulna_map){job->lanes.size,
                                          count,
                                          values,
                                          ULNA_ARGMAX_COLUMNS * 4,
                                          {{share->scratch, ULNA_ARGMAX_COLUMNS * 2, false}}});
        }
        uint32_t positions[ULNA_ARGMAX_COLUMNS];
        argmax.columns = (int)count;
        job->kernel(&argmax, positions);
        ulna_pipeline_run_dense(&job->to_output, positions, count,
                                (char *)output->data + lane * ulna_element_bytes(output));
    }
}

ulna_status ulna_jobs_add_arg_reduce(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_arg_reduce_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    const ulna_lanes lanes = ulna_lanes_of(&x->shape, attrs->axis, attrs->axis);
    const int bytes = ulna_element_bytes(x);
    if (lanes.size == 1) {
        const ulna_copy zeros = {.target = node->outputs[0],
                                 .rank = 1,
                                 .sizes = {lanes.outer * lanes.inner},
                                 .target_strides = {1}};
        return ulna_copy_emit(&zeros, ulna_jobs_add_copy, jobs, error);
    }
    const bool is_suited =
        lanes.inner >= MIN_SIDE_BY_SIDE ||
        (lanes.outer >= MIN_SIDE_BY_SIDE && (lanes.inner == 1 || lanes.size <= MAX_SHORT_LANE));
    if (!is_suited || lanes.size > ULNA_ARGMAX_MAX_ROWS || bytes > 4 ||
        x->type.dtype == ULNA_UINT32) {
        const ulna_ranking ranking = {attrs->axis, attrs->is_min, find_best, .cycles = 0.5};
        return ulna_jobs_add_ranking(jobs, node, &ranking, error);
    }
    const ulna_ranking_kernels *kernels = jobs->cpu->kernels.ranking;
    const uint32_t flip = ulna_flip_for_maximum(x->type.dtype, attrs->is_min);
    const bool is_float = ulna_dtype_is_float(x->type.dtype);
    const ulna_dtype working =
        bytes == 2 ? ulna_cpu_working_dtype(ULNA_TYPE(x->type.dtype)) : x->type.dtype;
    const argmax_job job = {

        &jobs->cpu->kernels,
        node,
        lanes,
        bytes,
        ulna_is_far_from_cached(jobs->cpu, x),
        {NULL, (int)lanes.size, attrs->last_on_ties, is_float, flip, 0},
        bytes == 1 ? kernels->best_byte : kernels->best_word,
        ulna_pipeline_of_cast(jobs->cpu, ULNA_TYPE(x->type.dtype), ULNA_TYPE(working)),
        ulna_pipeline_of_cast(jobs->cpu, ULNA_TYPE(ulna_dtype_of_size(bytes == 1 ? 1 : 4)),
                              &node->outputs[0]->type)};
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = find_side_by_side,
                                     ULNA_STATE(job),
                                     .items = lanes.outer * lanes.inner,
                                     .cycles = (double)ulna_shape_count(&x->shape),
                                     .scratch_bytes = lanes.size * ULNA_ARGMAX_COLUMNS *
                                                      (bytes == 2 ? 2 + 4 : bytes)},
                         error);
}

static ulna_status add_arg_reduce(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    return ulna_jobs_add_arg_reduce(jobs, node, error);
}

ULNA_DEFINE_CPU_OPERATOR(arg_reduce, ulna_cpu_supports_ranking, NULL);
