// Chooses how a reduction is done, and keeps the lanes full where it has few columns.
#include "backends/cpu/reduction/reducer.h"

#include "backends/cpu/movement/move.h"
#include "ops/accumulator.h"

// A fold pays for each row that it starts, so it wants longer ones than a kernel does.
enum {
    FOLD_WIDTH = 64,
    TRANSPOSED_BYTES = 16 << 10,
    MIN_TRANSPOSED_RUNS = 16,
    JOINED_BYTES = 1024,
};

// Fills in the reducer's settings. Returns ULNA_REDUCTION_KINDS if no kernel serves.
static ulna_reduction_kind choose_kernel(ulna_reducer *reducer) {
    const ulna_fold_spec *spec = &reducer->spec;
    const ulna_type *input = spec->input;
    const ulna_type *output = spec->output;
    const ulna_reduce_kind kind = spec->kind;
    const bool sums = kind == ULNA_REDUCE_SUM || kind == ULNA_REDUCE_MEAN;
    ulna_reduction_settings *settings = &reducer->settings;
    settings->ratio = ulna_combined_scale(ulna_type_scale(input, 0), 1, ulna_type_scale(output, 0));
    if (kind == ULNA_REDUCE_PRODUCT || spec->of_squares) {
        return ULNA_REDUCTION_KINDS;
    }
    if (input->dtype == ULNA_FLOAT32) {
        settings->min = spec->clamp.enabled ? spec->clamp.min : -INFINITY;
        settings->max = spec->clamp.enabled ? spec->clamp.max : INFINITY;
        return sums                      ? ULNA_REDUCTION_FLOAT_SUM
               : kind == ULNA_REDUCE_MIN ? ULNA_REDUCTION_FLOAT_MIN
                                         : ULNA_REDUCTION_FLOAT_MAX;
    }
    if (!sums && !input->quantization && reducer->input_bytes == 1 && !spec->clamp.enabled) {
        settings->rounding = (ulna_rounding){0, (int32_t)ulna_dtype_min(input->dtype),
                                             (int32_t)ulna_dtype_max(input->dtype)};
        settings->flip = ulna_flip_for_maximum(input->dtype, kind == ULNA_REDUCE_MIN);
        return ULNA_REDUCTION_BYTE_MAX;
    }
    if (!ulna_type_is_q8(input) || !ulna_type_is_q8(output)) {
        return ULNA_REDUCTION_KINDS;
    }
    settings->rounding = ulna_rounding_for(output, &spec->clamp);
    if (sums) {
        settings->flip = input->dtype == ULNA_INT8 ? 0x80 : 0;
        settings->zero_point = ulna_type_zero_point(input, 0) + (int32_t)settings->flip;
        return spec->window <= ULNA_REDUCTION_MAX_BYTES ? ULNA_REDUCTION_BYTE_SUM
                                                        : ULNA_REDUCTION_KINDS;
    }
    settings->flip = ulna_flip_for_maximum(input->dtype, kind == ULNA_REDUCE_MIN);
    return ulna_type_equal(input, output) ? ULNA_REDUCTION_BYTE_MAX : ULNA_REDUCTION_KINDS;
}

void ulna_reducer_init(const ulna_cpu *cpu, const ulna_fold_spec *spec, ulna_reducer *out_reducer) {
    *out_reducer = (ulna_reducer){.spec = *spec,
                                  .input_bytes = ulna_dtype_bits(spec->input->dtype) / 8,
                                  .output_bytes = ulna_dtype_bits(spec->output->dtype) / 8,
                                  .width = FOLD_WIDTH,
                                  .cycles = 0.5};
    const ulna_reduction_kind chosen = choose_kernel(out_reducer);
    if (chosen < ULNA_REDUCTION_KINDS) {
        const bool is_byte_max = chosen == ULNA_REDUCTION_BYTE_MAX;
        out_reducer->kernel = cpu->kernels.reduction->kinds[chosen];
        out_reducer->width = cpu->kernels.lanes * (is_byte_max ? 4 : 1);
        out_reducer->cycles = is_byte_max ? 0.05 : 0.2;
    }
    ulna_fold_init(cpu, spec, &out_reducer->fold);
}

static void store_empty(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    const ulna_fold_spec *spec = &reducer->spec;
    ulna_accumulator start = ulna_accumulator_start(spec->kind, spec->input);
    start.of_squares = spec->of_squares;
    ulna_tensor row = {.type = *spec->output};
    for (int64_t output = 0; output < reduction->outputs; output++) {
        row.data = reduction->target + output * reduction->target_stride_bytes;
        for (int64_t column = 0; column < reduction->columns; column++) {
            ulna_accumulator_store(&start, reduction->divisor, &spec->clamp, &row, column);
        }
    }
}

static void run_directly(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    if (reducer->kernel) {
        reducer->kernel(reduction, &reducer->settings);
    } else {
        ulna_fold_run(&reducer->fold, reduction);
    }
}

// The windows start so near one another that it is quicker to reduce one at every element between
// them too, as one long row, and to pick the results that are wanted.
static void run_at_every_element(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    _Alignas(64) char results[ULNA_FOLD_TILE_BYTES];
    const int bytes = reducer->output_bytes;
    const int64_t stride = reduction->source_stride_bytes / reducer->input_bytes;
    const int64_t most_outputs = (int64_t)sizeof results / bytes / stride;
    ulna_reduction row = *reduction;
    row.outputs = 1;
    row.target = results;
    ulna_move picks = {bytes,
                       {0, stride * bytes, reduction->target_stride_bytes},
                       {reduction->columns, bytes, bytes}};
    for (int64_t output = 0; output < reduction->outputs; output += most_outputs) {
        picks.rows.size = ulna_min(most_outputs, reduction->outputs - output);
        row.source = reduction->source + output * reduction->source_stride_bytes;
        row.columns = (picks.rows.size - 1) * stride + reduction->columns;
        run_directly(reducer, &row);
        ulna_move_run(reducer->fold.kernels, &picks, results,
                      reduction->target + output * reduction->target_stride_bytes);
    }
}

// Whether each window is one dense run, so short that a fold would spend its time starting rows.
static bool has_short_runs(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    const int64_t run_bytes = reduction->taps * reducer->input_bytes;
    return !reducer->kernel && reduction->columns == 1 && reduction->lines == 1 &&
           reduction->tap_bytes == reducer->input_bytes &&
           reduction->source_stride_bytes >= run_bytes &&
           reduction->target_stride_bytes == reducer->output_bytes &&
           reduction->outputs >= MIN_TRANSPOSED_RUNS &&
           run_bytes <= TRANSPOSED_BYTES / MIN_TRANSPOSED_RUNS;
}

// A block of those is transposed, to be the columns of one window.
static void run_side_by_side(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    _Alignas(64) char block[TRANSPOSED_BYTES];
    const ulna_fold *fold = &reducer->fold;
    const int bytes = reducer->input_bytes;
    const int64_t most_outputs =
        TRANSPOSED_BYTES / (reduction->taps * bytes) & -MIN_TRANSPOSED_RUNS;
    const char *source = reduction->source + *reduction->line_offsets;
    ulna_reduction down = {.outputs = 1,
                           .source = block,
                           .line_offsets = &(ptrdiff_t){0},
                           .lines = 1,
                           .divisor = reduction->divisor};
    for (int64_t output = 0; output < reduction->outputs; output += most_outputs) {
        down.columns = ulna_min(most_outputs, reduction->outputs - output);
        down.taps = reduction->taps;
        down.tap_bytes = down.columns * bytes;
        down.target = reduction->target + output * reducer->output_bytes;
        const ulna_move move = {bytes,
                                {down.taps, bytes, down.tap_bytes},
                                {down.columns, reduction->source_stride_bytes, bytes}};
        ulna_move_run(fold->kernels, &move, source + output * reduction->source_stride_bytes,
                      block);
        while (down.taps > 1 && fold->widening.length == 0) {
            const int64_t half = down.taps / 2;
            down.taps -= half;
            const ulna_map map = {1,
                                  half * down.columns,
                                  block,
                                  0,
                                  {{.data = block}, {.data = block + down.taps * down.tap_bytes}}};
            fold->combine.kernel(&map, &fold->combine.settings);
        }
        ulna_fold_run(fold, &down);
    }
}

// Whether a kernel takes the largest or the smallest of many taps that do not fill its passes.
static bool has_narrow_extremes(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    return reducer->kernel &&
           (reducer->spec.kind == ULNA_REDUCE_MAX || reducer->spec.kind == ULNA_REDUCE_MIN) &&
           reduction->columns % (ULNA_REDUCTION_GROUP * reducer->width) != 0 &&
           2 * reduction->tap_bytes <= JOINED_BYTES &&
           ulna_reduction_is_long_run(reduction, reducer->input_bytes);
}

// Several such taps make one wide one. Its results, and the taps left over, are reduced again.
static void run_in_two_rounds(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    _Alignas(64) char partial[2 * JOINED_BYTES];
    const int64_t joined = JOINED_BYTES / reduction->tap_bytes;
    const int64_t left_over = reduction->taps % joined;
    ulna_reduction wide = *reduction;
    wide.outputs = 1;
    wide.line_offsets = &(ptrdiff_t){0};
    ulna_reduction rest = wide;
    wide.columns *= joined;
    wide.taps /= joined;
    wide.tap_bytes *= joined;
    wide.target = partial;
    rest.source = partial;
    rest.taps = joined + left_over;
    for (int64_t output = 0; output < reduction->outputs; output++) {
        wide.source =
            reduction->source + *reduction->line_offsets + output * reduction->source_stride_bytes;
        rest.target = reduction->target + output * reduction->target_stride_bytes;
        run_directly(reducer, &wide);
        memcpy(partial + wide.tap_bytes, wide.source + wide.taps * wide.tap_bytes,
               left_over * reduction->tap_bytes);
        run_directly(reducer, &rest);
    }
}

// A fold joins narrow taps. The kernel on bytes does so itself, if they are many.
static bool has_taps_for_a_fold(const ulna_reducer *reducer, const ulna_reduction *reduction) {
    return reduction->columns > 1 && 2 * reduction->columns <= reducer->width &&
           reduction->taps >= FOLD_WIDTH && ulna_fold_joins_taps(&reducer->fold, reduction) &&
           !(reducer->input_bytes == 1 && ulna_reduction_is_long_run(reduction, 1));
}

void ulna_reducer_run(const ulna_reducer *reducer, ulna_reduction *reduction) {
    reduction->divisor = reducer->spec.kind == ULNA_REDUCE_MEAN ? reduction->divisor : 1;
    const int64_t columns = reduction->columns;
    const bool is_ragged = columns % reducer->width != 0 && reduction->outputs > 1;
    if (reduction->lines == 0 || reduction->taps == 0) {
        store_empty(reducer, reduction);
    } else if (has_short_runs(reducer, reduction)) {
        run_side_by_side(reducer, reduction);
    } else if (is_ragged && reduction->source_stride_bytes == columns * reducer->input_bytes &&
               reduction->target_stride_bytes == columns * reducer->output_bytes) {
        ulna_reduction row = *reduction;
        row.columns *= row.outputs;
        row.outputs = 1;
        run_directly(reducer, &row);
    } else if (is_ragged &&
               2 * reduction->source_stride_bytes < reducer->width * reducer->input_bytes) {
        run_at_every_element(reducer, reduction);
    } else if (has_narrow_extremes(reducer, reduction)) {
        run_in_two_rounds(reducer, reduction);
    } else if (has_taps_for_a_fold(reducer, reduction)) {
        ulna_fold_run(&reducer->fold, reduction);
    } else {
        run_directly(reducer, reduction);
    }
}
