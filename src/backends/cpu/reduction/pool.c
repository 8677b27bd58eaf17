// Pooling. The pixels of a line whose windows are whole are one reduction, and each at its ends
// another. A large window is taken first down the lines, and then along the one that makes.
#include "ops/pool.h"

#include "backends/cpu/operators.h"
#include "backends/cpu/reduction/reducer.h"
#include "backends/cpu/window_part.h"
#include "ops/checks.h"

typedef struct pool_job {
    const ulna_node *node;
    ulna_reducer reducer;
    ulna_reducer *across_lines; // If not NULL, it first makes one line of those that a window sees.
    ulna_window window;
    bool count_padding;
    int64_t channels;
    int64_t input_bytes;
    // A merged line has this many pixels of the lowest value on each side, so no window is cut.
    int64_t margins[2];
    int64_t line_bytes;
    int64_t offsets_bytes; // The scratch memory has the offsets of lines, and then a merged line.
} pool_job;

// Gives the reduction the lines of the input that a line of the output sees. Returns how many count
// towards an average's divisor.
static int64_t find_lines(const pool_job *job, int64_t line, ptrdiff_t *offsets,
                          ulna_reduction *reduction) {
    const ulna_window_axis *axes = job->window.axes;
    const int64_t line_bytes = axes[ULNA_WIDTH].input * job->channels * job->reducer.input_bytes;
    int64_t place[ULNA_MAX_SPATIAL];
    const int64_t entry = ulna_window_locate(&job->window, line * axes[ULNA_WIDTH].output, place);
    const ulna_window_part depth = ulna_cut_window(&axes[0], place[0], job->count_padding);
    const ulna_window_part height = ulna_cut_window(&axes[1], place[1], job->count_padding);
    reduction->line_offsets = offsets;
    reduction->lines = 0;
    for (int64_t z = 0; z < depth.taps; z++) {
        const int64_t plane = entry * axes[0].input + depth.first + z * axes[0].dilation;
        for (int64_t y = 0; y < height.taps; y++) {
            const int64_t row = plane * axes[1].input + height.first + y * axes[1].dilation;
            offsets[reduction->lines++] = row * line_bytes;
        }
    }
    return ulna_size_product(depth.counted, height.counted);
}

// Reduces the reduction's lines to one at `line`, which then takes their place.
static void merge_lines(const pool_job *job, int64_t counted_lines, char *line,
                        ulna_reduction *reduction) {
    static const ptrdiff_t ONE_LINE = 0;
    ulna_reduction down = *reduction;
    down.outputs = down.taps = 1;
    down.columns = job->window.axes[ULNA_WIDTH].input * job->channels;
    down.divisor = counted_lines;
    down.target = line + job->margins[0] * job->channels * job->reducer.input_bytes;
    ulna_reducer_run(job->across_lines, &down);
    reduction->source = line;
    reduction->source_end = line + job->line_bytes;
    reduction->line_offsets = &ONE_LINE;
    reduction->lines = 1;
}

static ulna_window_axis padded_width(const pool_job *job) {
    ulna_window_axis width = job->window.axes[ULNA_WIDTH];
    width.input += job->margins[0] + job->margins[1];
    width.pad_before -= job->margins[0];
    return width;
}

static void fill_margins(const pool_job *job, char *line) {
    ulna_tensor values = {.type.dtype = job->node->inputs[0]->type.dtype, .data = line};
    const int64_t after = (job->margins[0] + job->window.axes[ULNA_WIDTH].input) * job->channels;
    for (int64_t i = 0; i < job->margins[0] * job->channels; i++) {
        ulna_set_real(&values, i, -INFINITY);
    }
    for (int64_t i = 0; i < job->margins[1] * job->channels; i++) {
        ulna_set_real(&values, after + i, -INFINITY);
    }
}

// The items are the output's lines, and their columns its pixels.
static void pool_lines(const void *state, const ulna_share *share) {
    const pool_job *job = state;
    const ulna_reducer *reducer = &job->reducer;
    const ulna_window_axis padded = padded_width(job);
    const ulna_window_axis *width = &padded;
    const int64_t whole_end = ulna_whole_windows_end(width);
    const ulna_tensor *output = job->node->outputs[0];
    const int64_t pixel_bytes = job->channels * reducer->input_bytes;
    const int64_t stride_bytes = output->row_stride_bytes;
    const int64_t end = share->first_column + share->columns;
    ulna_reduction reduction = {
        .columns = job->channels,
        .source_stride_bytes = width->stride * pixel_bytes,
        .tap_bytes = width->dilation * pixel_bytes,
        .target_stride_bytes = stride_bytes ? stride_bytes : job->channels * reducer->output_bytes,
    };
    fill_margins(job, (char *)share->scratch + job->offsets_bytes);
    for (int64_t line = share->first; line < share->end; line++) {
        int64_t counted_lines = find_lines(job, line, share->scratch, &reduction);
        reduction.source = job->input_bytes > 0 ? job->node->inputs[0]->data : "";
        reduction.source_end = reduction.source + job->input_bytes;
        if (job->across_lines && reduction.lines > 0) {
            merge_lines(job, counted_lines, (char *)share->scratch + job->offsets_bytes,
                        &reduction);
            counted_lines = 1;
        }
        const char *input = reduction.source;
        for (int64_t x = share->first_column; x < end; x += reduction.outputs) {
            const ulna_window_part part = ulna_cut_window(width, x, job->count_padding);
            reduction.source = job->input_bytes > 0 ? input + part.first * pixel_bytes : input;
            reduction.target =
                (char *)output->data + (line * width->output + x) * reduction.target_stride_bytes;
            reduction.outputs = part.taps == width->taps ? ulna_min(whole_end, end) - x : 1;
            reduction.taps = part.taps;
            reduction.divisor = ulna_max(ulna_size_product(counted_lines, part.counted), 1);
            ulna_reducer_run(reducer, &reduction);
        }
    }
}

static bool is_global(const pool_job *job) {
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        const ulna_window_axis *axis = &job->window.axes[i];
        const ulna_window_part part = ulna_cut_window(axis, 0, job->count_padding);
        if (axis->output != 1 || part.taps == 0 || part.taps != axis->input ||
            part.counted != part.taps) {
            return false;
        }
    }
    return true;
}

// Where that pays, has the job take its window down the lines first, and lowers the `taps` that
// each output costs.
static ulna_status separate_window(ulna_jobs *jobs, const ulna_fold_spec *spec, int64_t lines,
                                   pool_job *job, double *taps, ulna_error *error) {
    const ulna_window_axis *width = &job->window.axes[ULNA_WIDTH];
    // Pixels of few channels are reduced at every position of a line, whatever the stride.
    const bool has_few_channels = 2 * width->stride * job->channels < job->reducer.width;
    const double separate_taps =
        (double)lines * (double)(has_few_channels ? 1 : width->stride) + (double)width->taps + 3;
    // One window that is cut then costs as much as many that are not.
    const bool has_margins = spec->kind == ULNA_REDUCE_MAX && has_few_channels && lines > 1 &&
                             width->dilation == 1 && width->input > 0 &&
                             width->pad_before < ulna_min(width->taps, width->input) &&
                             width->taps <= width->input &&
                             (width->output - 1) * width->stride < width->pad_before + width->input;
    if (has_margins) {
        job->margins[0] = width->pad_before;
        job->margins[1] = width->taps - 1;
    } else if (separate_taps >= *taps) {
        return ULNA_OK;
    }
    const ulna_type *type = &job->node->inputs[0]->type;
    const ulna_fold_spec down = {type, type, spec->kind, spec->of_squares, .window = lines};
    ULNA_TRY_NEW(job->across_lines, jobs->arena, 1, error);
    ulna_reducer_init(jobs->cpu, &down, job->across_lines);
    job->line_bytes = padded_width(job).input * job->channels * job->reducer.input_bytes;
    *taps = separate_taps;
    return ULNA_OK;
}

static ulna_status add_pool(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_pool_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    if (ulna_is_half(x)) {
        return ulna_jobs_add_widened(jobs, node, ULNA_INPUT(0), add_pool, error);
    }
    pool_job job = {.node = node,
                    .window = ulna_pool_window(node),
                    .count_padding = attrs->count_padding,
                    .channels = ulna_tensor_dim(x, -1),
                    .input_bytes = ulna_shape_count(&x->shape) * ulna_element_bytes(x)};
    const ulna_window_axis *axes = job.window.axes;
    const int64_t lines =
        ulna_min(axes[0].taps, axes[0].input) * ulna_min(axes[1].taps, axes[1].input);
    const int64_t window = lines * ulna_min(axes[2].taps, axes[2].input);
    const bool is_max = attrs->kind == ULNA_POOL_MAX;
    const ulna_fold_spec spec = {&x->type,
                                 &node->outputs[0]->type,
                                 is_max ? ULNA_REDUCE_MAX : ULNA_REDUCE_MEAN,
                                 attrs->kind == ULNA_POOL_L2,
                                 attrs->clamp,
                                 .window = window};
    if (is_global(&job)) {
        const uint32_t spatial_axes = (1U << (x->shape.rank - 1)) - 2;
        return ulna_jobs_add_reduction(jobs, node, &spec, spatial_axes, error);
    }
    ulna_reducer_init(jobs->cpu, &spec, &job.reducer);
    if (node->graph) {
        ulna_plan_write_into(jobs->context, node->outputs[0]);
    }
    job.offsets_bytes = ulna_round_up(lines * (int64_t)sizeof(ptrdiff_t), 64);
    double taps = (double)window;
    if (is_max || ulna_dtype_is_float(x->type.dtype)) {
        ULNA_TRY(separate_window(jobs, &spec, lines, &job, &taps, error));
    }
    const double outputs = (double)ulna_shape_count(&node->outputs[0]->shape);
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = pool_lines,
                                     ULNA_STATE(job),
                                     .items = job.window.batch * axes[0].output * axes[1].output,
                                     .columns = axes[ULNA_WIDTH].output,
                                     .cycles = outputs * (taps + 2) * job.reducer.cycles,
                                     .scratch_bytes = job.offsets_bytes + job.line_bytes},
                         error);
}

ULNA_DEFINE_CPU_OPERATOR(pool, ulna_cpu_supports_numbers, NULL);
