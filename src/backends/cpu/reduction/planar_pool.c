// Float32 pooling of planes, with the vectors along their lines. A band of a plane is first reduced
// down the lines, into lines that have margins for the padding. Their pixels are then sorted by
// their remainder modulo the stride, so that each tap across is a dense run.
#include "backends/cpu/channels_first.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/reduction/reducer.h"
#include "backends/cpu/window_part.h"
#include "ops/pool.h"

enum {
    MAX_TAPS = 32, // On each axis.
    MIN_FULL_LINE = 16
};

typedef struct planar_pool {
    const ulna_tensor *input;
    const ulna_tensor *output;
    ulna_window window; // Each plane is an entry of its batch.
    bool count_padding;
    ulna_reducer reducer;
    int64_t band_lines;
    int64_t line_pixels; // With the margins. It is a multiple of the stride.
} planar_pool;

static void reduce_down(const planar_pool *job, const int64_t place[ULNA_MAX_SPATIAL],
                        int64_t plane, int64_t lines, float *out_band) {
    const ulna_window_axis *axes = job->window.axes;
    const ulna_window_axis *height = &axes[ULNA_HEIGHT];
    const int64_t line_bytes = 4 * axes[ULNA_WIDTH].input;
    const ulna_window_part depth = ulna_cut_window(&axes[0], place[0], job->count_padding);
    ptrdiff_t offsets[MAX_TAPS];
    for (int64_t z = 0; z < depth.taps; z++) {
        offsets[z] = (plane * axes[0].input + depth.first + z) * height->input * line_bytes;
    }
    ulna_reduction down = {.columns = axes[ULNA_WIDTH].input,
                           .source_stride_bytes = height->stride * line_bytes,
                           .line_offsets = offsets,
                           .lines = depth.taps,
                           .tap_bytes = line_bytes,
                           .target_stride_bytes = 4 * job->line_pixels};
    for (int64_t line = 0; line < lines; line += down.outputs) {
        const int64_t y = place[ULNA_HEIGHT] + line;
        const ulna_window_part part = ulna_cut_window(height, y, job->count_padding);
        down.outputs = part.taps == height->taps
                           ? ulna_min(ulna_whole_windows_end(height) - y, lines - line)
                           : 1;
        down.source = (const char *)job->input->data + part.first * line_bytes;
        down.taps = part.taps;
        down.divisor = depth.counted * part.counted;
        down.target = (char *)(out_band + line * job->line_pixels + axes[ULNA_WIDTH].pad_before);
        ulna_reducer_run(&job->reducer, &down);
    }
}

static void reduce_across(const planar_pool *job, float *band, int64_t lines, float *out_results) {
    const ulna_window_axis *width = &job->window.axes[ULNA_WIDTH];
    const int64_t run_pixels = job->line_pixels / width->stride;
    const int64_t sorted_bytes = 4 * lines * run_pixels; // Of each remainder.
    char *source = (char *)band;
    if (width->stride > 1) {
        source = (char *)(band + job->band_lines * job->line_pixels);
        const ulna_move sort = {4,
                                {ulna_min(width->stride, width->taps), 4, sorted_bytes},
                                {lines * run_pixels, 4 * width->stride, 4}};
        ulna_move_run(job->reducer.fold.kernels, &sort, (const char *)band, source);
    }
    ptrdiff_t offsets[MAX_TAPS];
    for (int64_t tap = 0; tap < width->taps; tap++) {
        offsets[tap] = tap % width->stride * sorted_bytes + tap / width->stride * 4;
    }
    ulna_reducer_run(&job->reducer, &(ulna_reduction){.outputs = lines,
                                                      .columns = width->output,
                                                      .source = source,
                                                      .source_stride_bytes = 4 * run_pixels,
                                                      .line_offsets = offsets,
                                                      .lines = width->taps,
                                                      .taps = 1,
                                                      .divisor = width->taps,
                                                      .target = (char *)out_results,
                                                      .target_stride_bytes = 4 * width->output});
}

// The averages at the ends of a line have counted the margins.
static void correct_ends(const planar_pool *job, int64_t lines, float *results) {
    const ulna_window_axis *width = &job->window.axes[ULNA_WIDTH];
    for (int64_t x = 0; x < width->output;) {
        const ulna_window_part part = ulna_cut_window(width, x, job->count_padding);
        const float factor = (float)width->taps / (float)part.counted;
        for (int64_t line = 0; part.counted < width->taps && line < lines; line++) {
            results[line * width->output + x] *= factor;
        }
        x = part.taps == width->taps ? ulna_whole_windows_end(width) : x + 1;
    }
}

// The items are the output's lines.
static void pool_bands(const void *state, const ulna_share *share) {
    const planar_pool *job = state;
    const ulna_window_axis *axes = job->window.axes;
    const bool is_max = job->reducer.spec.kind == ULNA_REDUCE_MAX;
    float *band = share->scratch;
    for (int64_t i = 0; i < job->band_lines * job->line_pixels; i++) {
        band[i] = is_max ? -INFINITY : 0;
    }
    for (int64_t line = share->first; line < share->end;) {
        int64_t place[ULNA_MAX_SPATIAL];
        const int64_t pixel = line * axes[ULNA_WIDTH].output;
        const int64_t plane = ulna_window_locate(&job->window, pixel, place);
        const int64_t left =
            ulna_min(axes[ULNA_HEIGHT].output - place[ULNA_HEIGHT], share->end - line);
        const int64_t lines = ulna_min(left, job->band_lines);
        float *results = (float *)job->output->data + pixel;
        reduce_down(job, place, plane, lines, band);
        reduce_across(job, band, lines, results);
        if (!is_max) {
            correct_ends(job, lines, results);
        }
        line += lines;
    }
}

static ulna_status add_planar_pool(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    ulna_planar_nodes nodes;
    ulna_match_planar(node, jobs->context, &nodes);
    jobs->last = nodes.last;
    const ulna_pool_attrs *attrs = nodes.inner->attrs;
    planar_pool job = {node->inputs[0], nodes.last->outputs[0], ulna_pool_window(nodes.inner),
                       .count_padding = attrs->count_padding};
    job.window.batch *= ulna_tensor_dim(nodes.inner->inputs[0], -1);
    const ulna_reduce_kind kind = attrs->kind == ULNA_POOL_MAX ? ULNA_REDUCE_MAX : ULNA_REDUCE_MEAN;
    ulna_reducer_init(jobs->cpu,
                      &(ulna_fold_spec){&job.input->type, &job.input->type, .kind = kind},
                      &job.reducer);

    const ulna_window_axis *axes = job.window.axes;
    const ulna_window_axis *width = &axes[ULNA_WIDTH];
    const int64_t seen_pixels = (width->output - 1) * width->stride + width->taps;
    job.line_pixels =
        ulna_round_up(ulna_max(seen_pixels, width->pad_before + width->input), width->stride);
    job.band_lines =
        ulna_clip(jobs->cpu->l1_bytes / 4 / (4 * job.line_pixels), 1, axes[ULNA_HEIGHT].output);
    const int64_t lines = job.window.batch * axes[ULNA_DEPTH].output * axes[ULNA_HEIGHT].output;
    const int64_t taps = axes[ULNA_DEPTH].taps * axes[ULNA_HEIGHT].taps + width->taps;
    return ulna_jobs_add(
        jobs,
        &(ulna_job){.work = pool_bands,
                    ULNA_STATE(job),
                    .items = lines,
                    .cycles = (double)(lines * job.line_pixels) * (double)taps * job.reducer.cycles,
                    .scratch_bytes = 2 * 4 * job.band_lines * job.line_pixels},
        error);
}

// Whether the windows are dense and short, and none is all padding.
static bool is_plain(const ulna_window_axis *axis) {
    return axis->dilation == 1 && axis->taps <= MAX_TAPS && axis->output > 0 &&
           ulna_cut_window(axis, 0, false).taps > 0 &&
           ulna_cut_window(axis, axis->output - 1, false).taps > 0;
}

ulna_status ulna_planar_pool_try(const ulna_cpu *cpu, const ulna_planar_nodes *nodes,
                                 const ulna_plan_context *context, ulna_step_spec *out_step,
                                 ulna_error *error) {
    const ulna_node *pool = nodes->inner;
    const ulna_pool_attrs *attrs = pool->attrs;
    const ulna_window window = ulna_pool_window(pool);
    const ulna_window_axis *width = &window.axes[ULNA_WIDTH];
    const int64_t channels = ulna_tensor_dim(pool->inputs[0], -1);
    const int lanes = cpu->kernels.lanes;
    const bool is_one_full_vector = width->output == lanes && lanes >= MIN_FULL_LINE;
    const bool has_long_lines = ulna_min(width->input, width->output) >=
                                (channels < lanes || is_one_full_vector ? 1 : 2) * lanes;
    const bool pays = (nodes->first != pool || channels == 1) && has_long_lines &&
                      attrs->kind != ULNA_POOL_L2 && !attrs->clamp.enabled &&
                      4 * width->input <= cpu->l1_bytes && is_plain(&window.axes[ULNA_DEPTH]) &&
                      is_plain(&window.axes[ULNA_HEIGHT]) && is_plain(width);
    return pays ? ulna_jobs_plan(cpu, nodes->first, context, add_planar_pool, out_step, error)
                : ULNA_OK;
}
