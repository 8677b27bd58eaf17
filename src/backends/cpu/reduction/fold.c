// Reduces windows a tile at a time, by combining whole rows.
#include "backends/cpu/reduction/fold.h"

#include "backends/cpu/elementwise/lowering.h"
#include "backends/cpu/movement/move.h"

enum {
    SHORT_ROW_BYTES = 64,
    MIN_JOINED_TAPS = 16,
    MAX_JOINED_COLUMNS = 64,
    JOINED_BYTES = 1024
};

// Quantized elements are summed as floats with no scale, which is exact while the sum fits.
static ulna_dtype working_dtype(const ulna_fold_spec *spec) {
    const ulna_type *input = spec->input;
    const bool orders = spec->kind == ULNA_REDUCE_MAX || spec->kind == ULNA_REDUCE_MIN;
    const int bits = ulna_dtype_bits(input->dtype);
    if (orders || (input->quantization && spec->kind == ULNA_REDUCE_PRODUCT)) {
        return ulna_cpu_working_dtype(input);
    }
    if (input->quantization) {
        const double largest = ldexp((double)spec->window, spec->of_squares ? 2 * bits : bits);
        return largest <= 0x1p24 && !spec->is_running ? ULNA_FLOAT32 : ULNA_FLOAT64;
    }
    if (ulna_dtype_is_float(input->dtype)) {
        const bool needs_range = spec->kind == ULNA_REDUCE_PRODUCT || spec->is_running;
        return needs_range ? ULNA_FLOAT64 : ulna_cpu_working_dtype(input);
    }
    const bool needs_64_bits = spec->kind == ULNA_REDUCE_MEAN || spec->is_running;
    return bits == 64 ? input->dtype : needs_64_bits ? ULNA_INT64 : ULNA_INT32;
}

static void end_quantized(const ulna_cpu *cpu, const ulna_fold_spec *spec, ulna_fold *fold) {
    const float ratio =
        ulna_combined_scale(ulna_type_scale(spec->input, 0), 1, ulna_type_scale(spec->output, 0));
    ulna_mapper rounding = ulna_cpu_from_floats(cpu, spec->output, &spec->clamp);
    fold->ending.source_bytes = sizeof(float);
    fold->keeps_order = spec->kind == ULNA_REDUCE_PRODUCT;
    if (!fold->keeps_order) {
        fold->widening.mappers[0].settings.scales[0] = rounding.settings.output_scale = 1;
        fold->narrowing.kernel = cpu->kernels.cast->to_floats[fold->working];
        fold->scaling = ulna_cpu_binary_mapper(
            cpu, spec->of_squares ? ULNA_BINARY_DIV : ULNA_BINARY_MUL, ULNA_FLOAT32);
        fold->ratio = ratio;
    }
    if (spec->of_squares) {
        ulna_lowering_add_function(cpu, (ulna_unary_attrs){.kind = ULNA_UNARY_SQRT}, ULNA_FLOAT32,
                                   &fold->ending);
        ulna_lowering_add_function(cpu, (ulna_unary_attrs){ULNA_UNARY_LINEAR, ratio, 0},
                                   ULNA_FLOAT32, &fold->ending);
    }
    ulna_pipeline_add(&fold->ending, rounding, ulna_dtype_bits(spec->output->dtype) / 8);
}

void ulna_fold_init(const ulna_cpu *cpu, const ulna_fold_spec *spec, ulna_fold *out_fold) {
    static const ulna_binary_kind COMBINERS[] = {
        [ULNA_REDUCE_SUM] = ULNA_BINARY_ADD,     [ULNA_REDUCE_MEAN] = ULNA_BINARY_ADD,
        [ULNA_REDUCE_PRODUCT] = ULNA_BINARY_MUL, [ULNA_REDUCE_MAX] = ULNA_BINARY_MAX,
        [ULNA_REDUCE_MIN] = ULNA_BINARY_MIN,
    };
    const ulna_dtype working = working_dtype(spec);
    const int bytes = ulna_dtype_bits(working) / 8;
    *out_fold = (ulna_fold){
        .kernels = &cpu->kernels,
        .working = working,
        .working_bytes = bytes,
        .widening = ulna_pipeline_of_cast(cpu, spec->input, ULNA_TYPE(working)),
        .combine = ulna_cpu_binary_mapper(cpu, COMBINERS[spec->kind], working),
        .ending.source_bytes = bytes,
    };
    if (spec->of_squares) {
        ulna_lowering_add_function(cpu, (ulna_unary_attrs){.kind = ULNA_UNARY_SQUARE}, working,
                                   &out_fold->widening);
    }
    if (spec->input->quantization) {
        end_quantized(cpu, spec, out_fold);
        return;
    }
    if (spec->kind == ULNA_REDUCE_MEAN) {
        out_fold->scaling = ulna_cpu_binary_mapper(cpu, ULNA_BINARY_DIV, working);
    }
    if (spec->of_squares && ulna_dtype_is_float(working)) {
        ulna_lowering_add_function(cpu, (ulna_unary_attrs){.kind = ULNA_UNARY_SQRT}, working,
                                   &out_fold->ending);
    }
    ulna_pipeline_add_cast(&out_fold->ending, cpu, ULNA_TYPE(working), spec->output);
    ulna_lowering_add_clamp(cpu, &spec->clamp, spec->output, &out_fold->ending);
}

void ulna_fold_finish(const ulna_fold *fold, int64_t divisor, const ulna_map *map) {
    _Alignas(64) char scaled[ULNA_FOLD_TILE_BYTES];
    const int64_t count = map->rows * map->columns;
    const char *totals = map->operands[0].data;
    if (fold->narrowing.kernel) {
        ulna_map_run(fold->narrowing.kernel, &fold->narrowing.settings, totals, count, scaled);
        totals = scaled;
    }
    if (fold->scaling.kernel) {
        const ulna_map_settings *settings = &fold->scaling.settings;
        const float single =
            settings->kind == ULNA_BINARY_MUL ? fold->ratio / (float)divisor : (float)divisor;
        const double real = (double)divisor;
        const void *operand = settings->dtype == ULNA_FLOAT32   ? (const void *)&single
                              : settings->dtype == ULNA_FLOAT64 ? (const void *)&real
                                                                : &divisor;
        fold->scaling.kernel(
            &(ulna_map){1, count, scaled, 0, {{.data = totals}, {operand, 0, true}}}, settings);
        totals = scaled;
    }
    ulna_map results = *map;
    results.operands[0] =
        (ulna_map_operand){totals, map->columns * fold->ending.source_bytes, false};
    ulna_pipeline_run(&fold->ending, &results);
}

typedef struct tiles {
    _Alignas(64) char totals[ULNA_FOLD_TILE_BYTES];
    char spare[ULNA_FOLD_TILE_BYTES];
} tiles;

// Adds the rows at `source` to the totals, which are the map's target, or starts those with them.
static void add_rows(const ulna_fold *fold, ulna_map map, ulna_map_operand source, bool is_first,
                     char *spare) {
    map.operands[0] = source;
    if (is_first) {
        ulna_pipeline_run(&fold->widening, &map);
        return;
    }
    const ptrdiff_t dense_bytes = map.columns * fold->working_bytes;
    if (fold->widening.length > 0) {
        ulna_pipeline_run(&fold->widening,
                          &(ulna_map){map.rows, map.columns, spare, dense_bytes, {source}});
        source = (ulna_map_operand){spare, dense_bytes, false};
    }
    if (source.stride_bytes == dense_bytes && map.target_stride_bytes == dense_bytes) {
        map.columns *= map.rows;
        map.rows = 1;
    }
    map.operands[0] = (ulna_map_operand){map.target, map.target_stride_bytes, false};
    map.operands[1] = source;
    fold->combine.kernel(&map, &fold->combine.settings);
}

// Rows that need no widening need not be copied to start the totals.
static void start_with_pair(const ulna_fold *fold, ulna_map map, ulna_map_operand source,
                            ptrdiff_t apart_bytes) {
    map.operands[0] = map.operands[1] = source;
    map.operands[1].data += apart_bytes;
    fold->combine.kernel(&map, &fold->combine.settings);
}

// Each of `rows` rows of the totals has `joined` partial results of `columns`. Combines their
// halves until one is left, and returns where those lie, densely.
static char *halve(const ulna_fold *fold, int64_t rows, int64_t joined, int64_t columns,
                   tiles *space) {
    const int bytes = fold->working_bytes;
    char *source = space->totals;
    char *target = space->spare;
    int64_t stride = joined * columns;
    for (int64_t half = stride / 2; half >= columns; half /= 2) {
        ulna_map map = {
            rows,
            half,
            target,
            half * bytes,
            {{source, stride * bytes, false}, {source + half * bytes, stride * bytes, false}}};
        if (half * bytes >= SHORT_ROW_BYTES) {
            stride = half;
        } else { // Short rows are taken as one, with what lies between them.
            map.columns += (rows - 1) * stride;
            map.rows = 1;
        }
        fold->combine.kernel(&map, &fold->combine.settings);
        target = source;
        source = map.target;
    }
    if (stride == columns) {
        return source;
    }
    ulna_move_run(
        fold->kernels,
        &(ulna_move){bytes, {rows, stride * bytes, columns * bytes}, {columns, bytes, bytes}},
        source, target);
    return target;
}

bool ulna_fold_joins_taps(const ulna_fold *fold, const ulna_reduction *reduction) {
    return !fold->keeps_order && reduction->taps >= MIN_JOINED_TAPS &&
           reduction->columns <= MAX_JOINED_COLUMNS &&
           reduction->tap_bytes == reduction->columns * fold->widening.source_bytes;
}

// How many taps are taken as one row: a power of two.
static int64_t joined_taps(const ulna_fold *fold, const ulna_reduction *reduction) {
    if (!ulna_fold_joins_taps(fold, reduction)) {
        return 1;
    }
    const int64_t most =
        ulna_min(reduction->taps, JOINED_BYTES / fold->working_bytes / reduction->columns);
    return INT64_C(1) << (63 - __builtin_clzll(most));
}

// Long rows of float64 have a kernel that keeps its totals in registers.
static bool has_row_kernel(const ulna_fold *fold, const ulna_reduction *reduction) {
    return fold->working == ULNA_FLOAT64 && fold->widening.length == 0 &&
           fold->combine.settings.kind != ULNA_BINARY_MUL && reduction->lines == 1 &&
           reduction->columns == 1 && reduction->tap_bytes == sizeof(double) &&
           reduction->taps >= ULNA_MIN_FOLDED_ROW;
}

static void fold_rows(const ulna_fold *fold, const ulna_reduction *reduction, char *totals) {
    const int64_t most_rows = ULNA_FOLD_TILE_BYTES / sizeof(double);
    for (int64_t output = 0; output < reduction->outputs; output += most_rows) {
        const int64_t rows = ulna_min(most_rows, reduction->outputs - output);
        const ulna_map_operand source = {reduction->source +
                                             output * reduction->source_stride_bytes +
                                             reduction->line_offsets[0],
                                         reduction->source_stride_bytes, false};
        fold->kernels->doubles->fold_rows(
            &(ulna_map){rows, reduction->taps, totals, sizeof(double), {source}},
            &fold->combine.settings);
        ulna_fold_finish(fold, reduction->divisor,
                         &(ulna_map){rows,
                                     1,
                                     reduction->target + output * reduction->target_stride_bytes,
                                     reduction->target_stride_bytes,
                                     {{.data = totals}}});
    }
}

void ulna_fold_run(const ulna_fold *fold, const ulna_reduction *reduction) {
    tiles space;
    if (has_row_kernel(fold, reduction)) {
        fold_rows(fold, reduction, space.totals);
        return;
    }
    const int64_t tile = ULNA_FOLD_TILE_BYTES / fold->working_bytes;
    const int64_t joined = joined_taps(fold, reduction);
    const int output_bytes = ulna_pipeline_result_bytes(&fold->ending);
    for (int64_t column = 0; column < reduction->columns; column += tile) {
        const int64_t columns = ulna_min(tile, reduction->columns - column);
        const int64_t most_rows = tile / (joined * columns);
        for (int64_t output = 0; output < reduction->outputs; output += most_rows) {
            const int64_t rows = ulna_min(most_rows, reduction->outputs - output);
            const char *first = reduction->source + output * reduction->source_stride_bytes +
                                column * fold->widening.source_bytes;
            for (int64_t line = 0; line < reduction->lines; line++) {
                for (int64_t tap = 0; tap < reduction->taps; tap += joined) {
                    const ulna_map totals = {
                        rows, ulna_min(joined, reduction->taps - tap) * columns, space.totals,
                        .target_stride_bytes = joined * columns * fold->working_bytes};
                    const ulna_map_operand source = {first + reduction->line_offsets[line] +
                                                         tap * reduction->tap_bytes,
                                                     reduction->source_stride_bytes, false};
                    const bool is_first = line == 0 && tap == 0;
                    if (is_first && fold->widening.length == 0 && reduction->taps >= 2 * joined) {
                        start_with_pair(fold, totals, source, joined * reduction->tap_bytes);
                        tap += joined;
                    } else {
                        add_rows(fold, totals, source, is_first, space.spare);
                    }
                }
            }
            const ulna_map results = {rows,
                                      columns,
                                      reduction->target + output * reduction->target_stride_bytes +
                                          column * output_bytes,
                                      reduction->target_stride_bytes,
                                      {{.data = halve(fold, rows, joined, columns, &space)}}};
            ulna_fold_finish(fold, reduction->divisor, &results);
        }
    }
}
