// Pooling, as one fold for each run of a line's pixels whose windows are cut alike.
#include "ops/pool.h"

#include "backends/cpu/layers.h"
#include "backends/cpu/reduction/folder.h"
#include "ops/rules.h"

// Neighbouring outputs along one axis whose windows have the same taps inside the input.
typedef struct window_run {
    int64_t outputs;
    int64_t first; // The input position of the first one's first tap.
    int64_t taps;
    int64_t counted; // Towards an average's divisor.
} window_run;

typedef struct pool_job {
    ulna_folder folder;
    ulna_window window;
    bool count_padding;
    int64_t channels;
    window_run *runs; // Along the width.
    int64_t run_count;
    int64_t input_bytes;
} pool_job;

static int64_t taps_before(const ulna_window_axis *axis, int64_t start, int64_t limit) {
    return ulna_min(ulna_divide_up(ulna_max(limit - start, 0), axis->dilation), axis->taps);
}

static window_run cut_window(const ulna_window_axis *axis, int64_t output, bool count_padding) {
    const int64_t start = output * axis->stride - axis->pad_before;
    const int64_t skipped = ulna_divide_up(ulna_max(-start, 0), axis->dilation);
    const int64_t taps = ulna_max(taps_before(axis, start, axis->input) - skipped, 0);
    return (window_run){1, taps ? start + skipped * axis->dilation : 0, taps,
                        count_padding ? taps_before(axis, start, axis->input + axis->pad_after)
                                      : taps};
}

// The items are the output's lines.
static void pool_lines(const void *state, const ulna_share *share) {
    const pool_job *job = state;
    const ulna_folder *folder = &job->folder;
    const ulna_window_axis *axes = job->window.axes;
    const char *input = folder->input->data;
    const int64_t pixel_bytes = job->channels * folder->input_bytes;
    const int64_t stride_bytes = folder->output->row_stride_bytes;
    ptrdiff_t *offsets = share->scratch;
    ulna_fold fold = {
        .columns = job->channels,
        .source_step_bytes = axes[ULNA_WIDTH].stride * pixel_bytes,
        .line_offsets = offsets,
        .tap_bytes = axes[ULNA_WIDTH].dilation * pixel_bytes,
        .target_step_bytes = stride_bytes ? stride_bytes : job->channels * folder->output_bytes,
    };
    fold.target = (char *)folder->output->data +
                  share->first * axes[ULNA_WIDTH].output * fold.target_step_bytes;
    for (int64_t line = share->first; line < share->end; line++) {
        int64_t place[ULNA_MAX_SPATIAL];
        const int64_t entry =
            ulna_window_locate(&job->window, line * axes[ULNA_WIDTH].output, place);
        const window_run depth = cut_window(&axes[0], place[0], job->count_padding);
        const window_run height = cut_window(&axes[1], place[1], job->count_padding);
        fold.lines = 0;
        for (int64_t z = 0; z < depth.taps; z++) {
            const int64_t plane = entry * axes[0].input + depth.first + z * axes[0].dilation;
            for (int64_t y = 0; y < height.taps; y++) {
                const int64_t row = plane * axes[1].input + height.first + y * axes[1].dilation;
                offsets[fold.lines++] = row * axes[ULNA_WIDTH].input * pixel_bytes;
            }
        }
        const int64_t counted = ulna_size_product(depth.counted, height.counted);
        for (const window_run *run = job->runs; run < job->runs + job->run_count; run++) {
            if (job->input_bytes > 0) {
                fold.source = input + run->first * pixel_bytes;
                fold.source_end = input + job->input_bytes;
            }
            fold.outputs = run->outputs;
            fold.taps = run->taps;
            fold.divisor = ulna_max(ulna_size_product(counted, run->counted), 1);
            ulna_folder_run(folder, &fold);
            fold.target += run->outputs * fold.target_step_bytes;
        }
    }
}

static ulna_status find_runs(pool_job *job, ulna_arena *arena, ulna_error *error) {
    const ulna_window_axis *axis = &job->window.axes[ULNA_WIDTH];
    window_run *last = NULL;
    for (int64_t output = 0; output < axis->output; output++) {
        const window_run next = cut_window(axis, output, job->count_padding);
        if (last && last->taps == next.taps && last->counted == next.counted &&
            last->first + last->outputs * axis->stride == next.first) {
            last->outputs++;
        } else {
            ULNA_TRY_APPEND(job->runs, job->run_count, next, arena, error);
            last = &job->runs[job->run_count - 1];
        }
    }
    return ULNA_OK;
}

static bool is_global(const pool_job *job) {
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        const ulna_window_axis *axis = &job->window.axes[i];
        const window_run run = cut_window(axis, 0, job->count_padding);
        if (axis->output != 1 || run.taps == 0 || run.taps != axis->input ||
            run.counted != run.taps) {
            return false;
        }
    }
    return true;
}

static ulna_status add_pool(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_pool_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    if (ulna_is_half(x)) {
        return ulna_jobs_add_widened(jobs, node, ULNA_INPUT(0), add_pool, error);
    }
    pool_job job = {.window = ulna_pool_window(node),
                    .count_padding = attrs->count_padding,
                    .channels = ulna_tensor_dim(x, -1),
                    .input_bytes = ulna_shape_count(&x->shape) * ulna_element_bytes(x)};
    const ulna_window_axis *axes = job.window.axes;
    const int64_t lines =
        ulna_min(axes[0].taps, axes[0].input) * ulna_min(axes[1].taps, axes[1].input);
    const int64_t window = lines * ulna_min(axes[2].taps, axes[2].input);
    job.folder = ulna_folder_for(jobs->cpu, node,
                                 attrs->kind == ULNA_POOL_MAX ? ULNA_REDUCE_MAX : ULNA_REDUCE_MEAN,
                                 attrs->kind == ULNA_POOL_L2, attrs->clamp, window);
    if (is_global(&job)) {
        return ulna_jobs_add_reduction(jobs, &job.folder, (1U << (x->shape.rank - 1)) - 2, error);
    }
    if (node->graph) {
        ulna_planner_write_into(jobs->context->planner, node->outputs[0]);
    }
    ULNA_TRY(find_runs(&job, jobs->arena, error));
    const double outputs = (double)ulna_shape_count(&node->outputs[0]->shape);
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = pool_lines,
                                     ULNA_STATE(job),
                                     .items = job.window.batch * axes[0].output * axes[1].output,
                                     .cycles = outputs * (double)(window + 2) * job.folder.cycles,
                                     .scratch_bytes = lines * (int64_t)sizeof(ptrdiff_t)},
                         error);
}

ULNA_DEFINE_LAYER(pool, ulna_cpu_supports_folding, NULL);
