// A float32 transposed convolution as one GEMM, which takes each input pixel to all of its taps,
// and an overlap-add of those. It fills vectors where a phase has too few outputs to.
#include <string.h>

#include "backends/cpu/elementwise/spread.h"
#include "backends/cpu/kernels/map.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/product/conv.h"

enum {
    PIECE_BYTES = 16 << 10,
    MAX_GROWTH = 8, // The taps' values are at most this many times the input's.
    RUN_CYCLES = 4  // To start on one run of taps.
};

static const double VALUE_CYCLES = 0.25;   // To write a tap's value, and read it again.
static const double DOT_EFFICIENCY = 0.45; // A narrow phase does no worse than by dot products.

typedef struct overlap_add_step {
    ulna_direct direct;
    ulna_tensor taps; // The GEMM's result, which lies in the scratch memory.
    int64_t taps_at;
    char *laid; // Likewise, with `laid_bytes` for each thread.
    int64_t laid_at;
    int64_t laid_bytes;
    ulna_operands operands; // The node's own.
    ulna_window window;
    int64_t pieces; // Of a line of the output.
    int64_t items;  // The pieces of all lines.
    int64_t tasks;
} overlap_add_step;

bool ulna_overlap_add_pays(const ulna_cpu *cpu, const ulna_node *node) {
    const ulna_window_attrs *window = &((const ulna_conv_attrs *)node->attrs)->window;
    const ulna_operands operands = ulna_conv_operands(node);
    const int spatial = operands.weights->shape.rank - 2;
    bool suits = operands.input->type.dtype == ULNA_FLOAT32 && operands.groups == 1 &&
                 !ulna_operands_are_dynamic(&operands) &&
                 (!operands.bias || operands.bias->type.dtype == ULNA_FLOAT32);
    double phase_taps = 1; // A phase that has none multiplies zeros.
    for (int i = 0; i < spatial; i++) {
        suits = suits && window->dilations[i] == 1;
        phase_taps *=
            (double)ulna_max(operands.taps[ULNA_MAX_SPATIAL - spatial + i], window->strides[i]);
    }
    const int64_t values = ulna_operands_tap_count(&operands) * operands.group_outputs;
    if (!suits || values == 0 || values > MAX_GROWTH * operands.group_inputs) {
        return false;
    }
    const int lanes = cpu->kernels.lanes;
    const double strip_cycles = cpu->kernels.float_gemm->cost * (double)operands.group_inputs;
    const int64_t run =
        ulna_min(window->strides[spatial - 1], operands.taps[ULNA_WIDTH]) * operands.group_outputs;
    const double efficiency =
        fmax((double)run / fmax((double)ulna_round_up(run, lanes), 1.4 * lanes), DOT_EFFICIENCY);
    const double by_phases =
        phase_taps * (double)operands.group_outputs / lanes * strip_cycles / efficiency;
    return fmax((double)ulna_divide_up(values, lanes), 1.4) * strip_cycles +
               (double)values * (VALUE_CYCLES + RUN_CYCLES / (double)run) <
           by_phases;
}

ulna_operands ulna_overlap_add_operands(const ulna_node *node) {
    ulna_operands operands = ulna_conv_operands(node);
    operands.bias = NULL;
    operands.clamp.enabled = false;
    operands.phase_outputs = operands.group_outputs;
    operands.phase_stride = operands.tap_strides[ULNA_WIDTH];
    operands.group_outputs *= ulna_operands_tap_count(&operands);
    operands.taps[ULNA_DEPTH] = operands.taps[ULNA_HEIGHT] = operands.taps[ULNA_WIDTH] = 1;
    return operands;
}

// The pixels from `first` up to `end` of a line of the output.
typedef struct piece {
    float *line;
    int64_t first;
    int64_t end;
    char *laid; // Room for those, and a stride more at each end.
} piece;

// Adds one line of taps for each pixel of an input line. Taps go a stride of them at a time, so
// that the runs of neighbouring pixels can be laid side by side.
static void add_line(const overlap_add_step *step, const float *taps, piece target) {
    static const ulna_map_settings UNBOUNDED = {.min = -INFINITY, .max = INFINITY};
    const ulna_product *product = &step->direct.product;
    const ulna_kernels *kernels = &product->cpu->kernels;
    const ulna_window_axis *width = &step->window.axes[ULNA_WIDTH];
    const int64_t stride = width->stride;
    const int64_t channels = step->operands.group_outputs;
    for (int64_t tap = 0; tap < width->taps; tap += stride) {
        const int64_t origin = tap - width->pad_before;
        const int64_t first = ulna_max(target.first - origin, 0);
        const int64_t end = ulna_min(target.end - origin, width->input * stride);
        if (first >= end) {
            continue;
        }
        const int64_t x = first / stride;
        const ulna_move runs = {
            4,
            {ulna_divide_up(end, stride) - x, 4 * product->columns, 4 * stride * channels},
            {ulna_min(stride, width->taps - tap) * channels, 4, 4}};
        if (width->taps - tap < stride) {
            memset(target.laid, 0, runs.rows.size * runs.rows.target_stride_bytes);
        }
        ulna_move_run(kernels, &runs, taps + x * product->columns + tap * channels, target.laid);
        char *sums = (char *)(target.line + (origin + first) * channels);
        const ulna_map map = {
            1,
            (end - first) * channels,
            sums,
            0,
            {{.data = sums}, {.data = target.laid + 4 * (first - x * stride) * channels}}};
        kernels->binary->floats[ULNA_BINARY_ADD](&map, &UNBOUNDED);
    }
}

// The input's position whose tap `tap` lands on `output`; or -1.
static int64_t find_input(const ulna_window_axis *axis, int64_t output, int64_t tap) {
    const int64_t distance = output + axis->pad_before - tap;
    return distance >= 0 && distance % axis->stride == 0 && distance / axis->stride < axis->input
               ? distance / axis->stride
               : -1;
}

static void add_lines(const overlap_add_step *step, int64_t line, piece target) {
    const ulna_window_axis *axes = step->window.axes;
    const ulna_window_axis *depth = &axes[ULNA_DEPTH];
    const ulna_window_axis *height = &axes[ULNA_HEIGHT];
    const int64_t slab = line / height->output;
    for (int64_t tap = 0; tap < depth->taps * height->taps; tap++) {
        const int64_t z = find_input(depth, slab % depth->output, tap / height->taps);
        const int64_t y = find_input(height, line % height->output, tap % height->taps);
        if (z >= 0 && y >= 0) {
            const int64_t pixel = ((slab / depth->output * depth->input + z) * height->input + y) *
                                  axes[ULNA_WIDTH].input;
            add_line(step,
                     (const float *)step->taps.data + pixel * step->direct.product.columns +
                         tap * axes[ULNA_WIDTH].taps * step->operands.group_outputs,
                     target);
        }
    }
}

static void make_pieces(const void *state, int64_t index, int thread) {
    const overlap_add_step *step = state;
    const ulna_operands *operands = &step->operands;
    const int64_t width = step->window.axes[ULNA_WIDTH].output;
    const int64_t channels = operands->group_outputs;
    const int64_t end = ulna_part_start(step->items, index + 1, step->tasks);
    for (int64_t item = ulna_part_start(step->items, index, step->tasks); item < end; item++) {
        const int64_t line = item / step->pieces;
        const piece target = {(float *)operands->output->data + line * width * channels,
                              ulna_part_start(width, item % step->pieces, step->pieces),
                              ulna_part_start(width, item % step->pieces + 1, step->pieces),
                              step->laid + thread * step->laid_bytes};
        float *sums = target.line + target.first * channels;
        const int64_t pixels = target.end - target.first;
        if (operands->bias) {
            ulna_repeat_row(operands->bias->data, 4 * channels, pixels, (char *)sums);
        } else {
            memset(sums, 0, 4 * channels * pixels);
        }
        add_lines(step, line, target);
        if (operands->clamp.enabled) {
            ulna_map_run(
                step->direct.product.cpu->kernels.unary->floats[ULNA_UNARY_CLAMP],
                &(ulna_map_settings){.alpha = operands->clamp.min, .beta = operands->clamp.max},
                sums, pixels * channels, sums);
        }
    }
}

static ulna_status run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    overlap_add_step *step = state;
    step->taps.data = (char *)context->scratch + step->taps_at;
    step->laid = (char *)context->scratch + step->laid_at;
    if (step->direct.product.rows > 0) {
        const ulna_direct_run gemm =
            ulna_direct_prepare(&step->direct, step->operands.input->data, context);
        ulna_direct_execute(&gemm, context->pool);
    }
    ulna_pool_run(context->pool, make_pieces, step, step->tasks);
    return ULNA_OK;
}

static void divide_output(overlap_add_step *step, int threads, int64_t *scratch_bytes) {
    const ulna_window_axis *width = &step->window.axes[ULNA_WIDTH];
    const int64_t pixel_bytes = 4 * step->operands.group_outputs;
    const int64_t lines =
        (int64_t)ulna_tensor_bytes(step->operands.output) / (width->output * pixel_bytes);
    const int64_t values = step->direct.product.rows * step->direct.product.columns;
    step->tasks = ulna_cpu_task_count((double)values, threads);
    step->pieces = ulna_clip(
        ulna_max(ulna_divide_up(step->tasks, lines), width->output * pixel_bytes / PIECE_BYTES), 1,
        width->output);
    step->items = lines * step->pieces;
    step->taps_at = ulna_scratch_reserve(scratch_bytes, 4 * values);
    ulna_scratch_reserve(&step->laid_bytes,
                         (width->output / step->pieces + 1 + 2 * width->stride) * pixel_bytes);
    step->laid_at = ulna_scratch_reserve(scratch_bytes, threads * step->laid_bytes);
}

ulna_status ulna_overlap_add_plan(const ulna_cpu *cpu, const ulna_node *node,
                                  const ulna_plan_context *context, ulna_step_spec *out_step,
                                  ulna_error *error) {
    overlap_add_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    step->operands = ulna_conv_operands(node);
    step->window = ulna_conv_window(node);
    const ulna_operands operands = ulna_overlap_add_operands(node);
    const ulna_window rows =
        ulna_window_of_rows(1, (int64_t)ulna_tensor_count(operands.input) / operands.group_inputs);
    ulna_direct *direct = &step->direct;
    ulna_product *product = &direct->product;
    *product = ulna_product_of(cpu, &operands, node->packed, &rows);
    product->result = &step->taps;
    int64_t scratch_bytes = 0;
    if (product->rows > 0) {
        ULNA_TRY(ulna_direct_plan(direct, context->arena, error));
        ulna_direct_share(direct, context->threads);
        scratch_bytes = ulna_direct_lay_out_step(direct, context->threads);
    }
    divide_output(step, context->threads, &scratch_bytes);
    out_step->run = run;
    out_step->state = step;
    return ulna_product_finish_step(product, "gemm+overlap_add", scratch_bytes, context, out_step,
                                    error);
}
