// Sums and maxima over windows, with the vectors across the columns or along the taps.
#include "backends/cpu/kernels/reduction.h"

#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/vector_math.h"

// A float sum starts afresh after each CHUNK taps, which keeps the rounding error of a long one
// small.
enum {
    GROUP = ULNA_REDUCTION_GROUP,
    CHUNK = 1024
};

ULNA_INLINE int element_bytes(ulna_reduction_kind kind) {
    return kind < ULNA_REDUCTION_BYTE_SUM ? 4 : 1;
}

// The elements in a vector.
ULNA_INLINE int width(ulna_reduction_kind kind) {
    return kind == ULNA_REDUCTION_BYTE_MAX ? LANES * 4 : LANES;
}

ULNA_INLINE bool is_float_extreme(ulna_reduction_kind kind) {
    return kind == ULNA_REDUCTION_FLOAT_MAX || kind == ULNA_REDUCTION_FLOAT_MIN;
}

ULNA_INLINE vi32 identity(ulna_reduction_kind kind) {
    return kind == ULNA_REDUCTION_FLOAT_MAX   ? (vi32)vf32_splat(-INFINITY)
           : kind == ULNA_REDUCTION_FLOAT_MIN ? (vi32)vf32_splat(INFINITY)
           : kind == ULNA_REDUCTION_BYTE_MAX  ? vi32_splat((int32_t)0x80808080)
                                              : (vi32){0};
}

ULNA_INLINE vi32 load(ulna_reduction_kind kind, vi32 flip, const char *source, int64_t count) {
    if (kind == ULNA_REDUCTION_BYTE_MAX) {
        return (count < width(kind) ? vi32_load_first(source, (int)count) : vi32_load(source)) ^
               flip;
    }
    const vi32 lanes =
        load_lanes(element_bytes(kind) == 4 ? ULNA_FLOAT32 : ULNA_UINT8, source, count);
    return kind == ULNA_REDUCTION_BYTE_SUM ? lanes ^ flip : lanes;
}

ULNA_INLINE vi32 combine(ulna_reduction_kind kind, vi32 total, vi32 next) {
    switch (kind) {
    case ULNA_REDUCTION_FLOAT_SUM:
        return (vi32)((vf32)total + (vf32)next);
    case ULNA_REDUCTION_FLOAT_MAX:
        return (vi32)vf32_max_or_nan((vf32)total, (vf32)next);
    case ULNA_REDUCTION_FLOAT_MIN:
        return (vi32)vf32_min_or_nan((vf32)total, (vf32)next);
    case ULNA_REDUCTION_BYTE_SUM:
        return total + next;
    default:
        return (vi32)vi8_max((vi8)total, (vi8)next);
    }
}

// One comparison finds a NaN in either of two vectors.
ULNA_INLINE vi32 combine_two(ulna_reduction_kind kind, vi32 total, vi32 first, vi32 second) {
#ifdef HAS_UNORDERED
    const vf32 a = (vf32)first;
    const vf32 b = (vf32)second;
    if (kind == ULNA_REDUCTION_FLOAT_MAX) {
        return (vi32)vf32_nan_if_unordered(vf32_max(vf32_max(a, b), (vf32)total), a, b);
    }
    if (kind == ULNA_REDUCTION_FLOAT_MIN) {
        return (vi32)vf32_nan_if_unordered(vf32_min(vf32_min(a, b), (vf32)total), a, b);
    }
#endif
    return combine(kind, combine(kind, total, first), second);
}

// What takes a total to its result.
typedef struct ending {
    vi32 flip;
    vf32 factor;
    vi32 offset;
    vi32 low; // Floats or signed bytes.
    vi32 high;
    vi32 sign; // Makes stored bytes signed.
    vector_rounding rounding;
} ending;

ULNA_INLINE ending ending_of(ulna_reduction_kind kind, const ulna_reduction *reduction,
                             const ulna_reduction_settings *settings) {
    ending end = {.flip = vi32_splat((int32_t)settings->flip),
                  .factor = vf32_splat(settings->ratio / (float)reduction->divisor),
                  .low = (vi32)vf32_splat(settings->min),
                  .high = (vi32)vf32_splat(settings->max)};
    if (kind == ULNA_REDUCTION_BYTE_SUM) {
        end.offset =
            vi32_splat((int32_t)(settings->zero_point * reduction->lines * reduction->taps));
        end.rounding = vector_rounding_of(settings->rounding);
    } else if (kind == ULNA_REDUCTION_BYTE_MAX) {
        // The flip of uint8 is 0x80 or, for a minimum, 0x7F: its top two bits differ.
        const int8_t sign = (int8_t)((settings->flip ^ settings->flip << 1) & 0x80);
        end.sign = (vi32)((vi8){0} + sign);
        end.low = (vi32)((vi8){0} + (int8_t)settings->rounding.min) ^ end.sign;
        end.high = (vi32)((vi8){0} + (int8_t)settings->rounding.max) ^ end.sign;
    }
    return end;
}

ULNA_INLINE vi32 round_byte_sum(const ending *end, vi32 total) {
    return vi32_round(vf32_from_int(total - end->offset) * end->factor, end->rounding);
}

ULNA_INLINE void store(ulna_reduction_kind kind, const ending *end, vi32 total, char *target,
                       int64_t count) {
    vi32 result;
    if (kind == ULNA_REDUCTION_BYTE_SUM) {
        result = vi32_low_bytes(round_byte_sum(end, total));
    } else if (kind == ULNA_REDUCTION_BYTE_MAX) {
        const vi8 raised = vi8_max((vi8)(total ^ end->flip ^ end->sign), (vi8)end->low);
        result = ~(vi32)vi8_max(~raised, ~(vi8)end->high) ^ end->sign;
    } else {
        const vf32 real =
            kind == ULNA_REDUCTION_FLOAT_SUM ? (vf32)total * end->factor : (vf32)total;
        result = (vi32)vf32_clamp(real, (vf32)end->low, (vf32)end->high);
    }
    if (count == width(kind)) {
        memcpy(target, &result, width(kind) * element_bytes(kind));
    } else if (count == 1) {
        memcpy(target, &result, element_bytes(kind));
    } else {
        vi32_store_first(target, result, (int)count * element_bytes(kind));
    }
}

// Reduces `group` windows, at `sources`, loading `count` elements at each tap.
ULNA_INLINE void reduce_windows(ulna_reduction_kind kind, const ulna_reduction *reduction,
                                vi32 flip, int group, const char *const *sources, int64_t count,
                                vi32 *out_totals) {
    const bool restarts = kind == ULNA_REDUCTION_FLOAT_SUM;
    const ptrdiff_t tap_bytes = reduction->tap_bytes;
    const ptrdiff_t *line = reduction->line_offsets;
    ptrdiff_t offset = *line;
    vi32 parts[GROUP];
    ULNA_UNROLL
    for (int i = 0; i < group; i++) {
        out_totals[i] = identity(kind);
        parts[i] = load(kind, flip, sources[i] + offset, count);
    }
    int until_restart = CHUNK;
    for (int64_t left = reduction->taps - 1;; left = reduction->taps, offset = *line - tap_bytes) {
        for (; left > 0; left--) {
            offset += tap_bytes;
            ULNA_UNROLL
            for (int i = 0; i < group; i++) {
                parts[i] = combine(kind, parts[i], load(kind, flip, sources[i] + offset, count));
            }
            if (restarts && __builtin_expect(--until_restart == 0, false)) {
                until_restart = CHUNK;
                ULNA_UNROLL
                for (int i = 0; i < group; i++) {
                    out_totals[i] = combine(kind, out_totals[i], parts[i]);
                    parts[i] = identity(kind);
                }
            }
        }
        if (++line == reduction->line_offsets + reduction->lines) {
            break;
        }
    }
    ULNA_UNROLL
    for (int i = 0; i < group; i++) {
        out_totals[i] = restarts ? combine(kind, out_totals[i], parts[i]) : parts[i];
    }
}

// The distances of a group's members from its first: neighbouring vectors of one output, if they
// fill it or there are few outputs; else neighbouring outputs. Members beyond the end repeat the
// last.
typedef struct group_layout {
    int64_t outputs;
    int64_t columns;
    ptrdiff_t sources[GROUP];
    ptrdiff_t targets[GROUP];
} group_layout;

ULNA_INLINE group_layout lay_out_group(ulna_reduction_kind kind, const ulna_reduction *reduction,
                                       int64_t outputs, bool is_last) {
    const bool fills_groups = reduction->columns % (GROUP * width(kind)) == 0;
    const bool by_outputs =
        (outputs >= GROUP && !fills_groups) || reduction->columns <= width(kind);
    group_layout layout = {
        .outputs = by_outputs ? ulna_min(outputs, GROUP) : 1,
        .columns = ulna_min(reduction->columns, (by_outputs ? 1 : GROUP) * width(kind)),
    };
    // The last group moves back to fit. Its members then keep off what earlier groups have read.
    const int64_t rest = is_last ? reduction->columns % layout.columns : 0;
    const int64_t first = rest ? layout.columns - rest : 0;
    for (int i = 0; i < GROUP; i++) {
        const int64_t output = ulna_min(i, layout.outputs - 1);
        const int64_t column = ulna_clip(layout.columns - width(kind), 0, first + i * width(kind));
        layout.sources[i] = output * reduction->source_stride_bytes + column * element_bytes(kind);
        layout.targets[i] = output * reduction->target_stride_bytes + column * element_bytes(kind);
    }
    return layout;
}

// Reduces the first `outputs` outputs. The last group each way may overlap the one before it. A row
// shorter than a vector is read with what follows it, and only its `count` elements are stored.
ULNA_INLINE void reduce_across(ulna_reduction_kind kind, const ulna_reduction *reduction,
                               const ending *end, int64_t outputs, int64_t count) {
    group_layout layouts[2];
    for (int i = 0; i < 2; i++) {
        layouts[i] = lay_out_group(kind, reduction, outputs, i);
    }
    const group_layout layout = layouts[0];
    for (int64_t next = 0; next < outputs; next += layout.outputs) {
        const int64_t output = ulna_min(next, outputs - layout.outputs);
        const char *source = reduction->source + output * reduction->source_stride_bytes;
        char *target = reduction->target + output * reduction->target_stride_bytes;
        for (int64_t column = 0; column < reduction->columns; column += layout.columns) {
            const int64_t offset =
                ulna_min(column, reduction->columns - layout.columns) * element_bytes(kind);
            const group_layout *group = &layouts[column + layout.columns > reduction->columns];
            const char *sources[GROUP];
            ULNA_UNROLL
            for (int i = 0; i < GROUP; i++) {
                sources[i] = source + offset + group->sources[i];
            }
            vi32 totals[GROUP];
            reduce_windows(kind, reduction, end->flip, GROUP, sources, width(kind), totals);
            ULNA_UNROLL
            for (int i = 0; i < GROUP; i++) {
                store(kind, end, totals[i], target + offset + group->targets[i], count);
            }
        }
    }
}

// Adds a dense run to each lane's total.
ULNA_INLINE vi32 reduce_run(ulna_reduction_kind kind, vi32 flip, const char *source, int64_t taps,
                            vi32 total) {
    const int stride = width(kind);
    const int bytes = element_bytes(kind);
    if (taps < stride) {
        const vi32 is_loaded = LANE_NUMBERS < (int32_t)taps;
        const vi32 next = load(kind, flip, source, taps & (stride - 1));
        return combine(kind, total, (next & is_loaded) | (identity(kind) & ~is_loaded));
    }
    int64_t tap = 0;
    while (tap + GROUP * stride <= taps) {
        const int64_t stop = ulna_min(tap + CHUNK * stride, taps) - GROUP * stride;
        vi32 parts[GROUP] = {identity(kind), identity(kind), identity(kind), identity(kind)};
        // An extreme's chain is long, so each part then takes two vectors.
        for (; is_float_extreme(kind) && !IS_COMPACT && tap + GROUP * stride <= stop;
             tap += 2 * GROUP * stride) {
            ULNA_UNROLL
            for (int i = 0; i < GROUP; i++) {
                const char *next = source + (tap + 2 * i * stride) * bytes;
                parts[i] =
                    combine_two(kind, parts[i], vi32_load(next), vi32_load(next + VECTOR_BYTES));
            }
        }
        for (; tap <= stop; tap += GROUP * stride) {
            ULNA_UNROLL
            for (int i = 0; i < GROUP; i++) {
                parts[i] = combine(kind, parts[i],
                                   load(kind, flip, source + (tap + i * stride) * bytes, stride));
            }
        }
        total = combine(
            kind, total,
            combine(kind, combine(kind, parts[0], parts[1]), combine(kind, parts[2], parts[3])));
    }
    for (; tap < taps; tap += stride) {
        // A sum must not count again what the last vector overlaps.
        const int64_t start = ulna_min(tap, taps - stride);
        const bool sums = kind == ULNA_REDUCTION_FLOAT_SUM || kind == ULNA_REDUCTION_BYTE_SUM;
        const vi32 next = load(kind, flip, source + start * bytes, stride);
        total = combine(kind, total, sums ? next & (LANE_NUMBERS >= (int32_t)(tap - start)) : next);
    }
    return total;
}

// The same for GROUP runs at once, each of CHUNK taps at most. One that is shorter than a vector is
// read with what follows it.
ULNA_INLINE void reduce_short_runs(ulna_reduction_kind kind, vi32 flip, const char *source,
                                   ptrdiff_t stride_bytes, int64_t taps, vi32 out_totals[GROUP]) {
    const int64_t last = ulna_max(taps - width(kind), 0);
    const vi32 is_new = kind == ULNA_REDUCTION_BYTE_MAX ? vi32_splat(-1)
                        : taps < LANES                  ? LANE_NUMBERS < (int32_t)taps
                                       : LANE_NUMBERS >= (int32_t)(-taps & (LANES - 1));
    ULNA_UNROLL
    for (int i = 0; i < GROUP; i++) {
        const char *end = source + i * stride_bytes + last * element_bytes(kind);
        out_totals[i] = (load(kind, flip, end, width(kind)) & is_new) | (identity(kind) & ~is_new);
    }
    int64_t tap = 0;
    for (; is_float_extreme(kind) && !IS_COMPACT && tap + LANES < last; tap += 2 * LANES) {
        ULNA_UNROLL
        for (int i = 0; i < GROUP; i++) {
            const char *next = source + i * stride_bytes + tap * 4;
            out_totals[i] =
                combine_two(kind, out_totals[i], vi32_load(next), vi32_load(next + VECTOR_BYTES));
        }
    }
    for (; tap < last; tap += width(kind)) {
        ULNA_UNROLL
        for (int i = 0; i < GROUP; i++) {
            const char *next = source + i * stride_bytes + tap * element_bytes(kind);
            out_totals[i] = combine(kind, out_totals[i], load(kind, flip, next, width(kind)));
        }
    }
}

// Within each four lanes, alternates `run` lanes of one vector with as many of the other.
#define MIXED_LANE(lane, run, second)                                                              \
    (((lane) & ~(run)) + (second) * (run) + ((lane) & (run) ? LANES : 0))
#define FIRST_OF(lane, run) MIXED_LANE(lane, run, 0)
#define SECOND_OF(lane, run) MIXED_LANE(lane, run, 1)
#define COMBINE_PAIR(a, b, run)                                                                    \
    combine(kind, __builtin_shufflevector(a, b, ULNA_EACH_LANE(FIRST_OF, run)),                    \
            __builtin_shufflevector(a, b, ULNA_EACH_LANE(SECOND_OF, run)))

// Leaves in lane i the result over all the lanes of vector i, which shares the work among the four.
ULNA_INLINE vi32 combine_lanes_of_group(ulna_reduction_kind kind, const vi32 totals[GROUP]) {
    const vi32 first = COMBINE_PAIR(totals[0], totals[1], 1);
    const vi32 second = COMBINE_PAIR(totals[2], totals[3], 1);
    vi32 all = COMBINE_PAIR(first, second, 2);
#define COMBINE(a, b) combine(kind, a, b)
    COMBINE_AT(all, COMBINE, 4)
    COMBINE_AT(all, COMBINE, 8)
    if (kind == ULNA_REDUCTION_BYTE_MAX) {
        all = combine(kind, all, all >> 16);
        all = vi32_low_bytes(combine(kind, all, all >> 8));
    }
    return all;
}

// How many outputs can be read in whole vectors. Lines and taps only go forwards.
ULNA_INLINE int64_t safe_outputs(ulna_reduction_kind kind, const ulna_reduction *reduction) {
    const int64_t room =
        reduction->source_end - reduction->source - reduction->line_offsets[reduction->lines - 1] -
        (reduction->taps - 1) * reduction->tap_bytes - width(kind) * element_bytes(kind);
    int64_t outputs = reduction->outputs;
    while (outputs > 0 && (outputs - 1) * reduction->source_stride_bytes > room) {
        outputs--;
    }
    return outputs;
}

ULNA_INLINE void reduce_along(ulna_reduction_kind kind, const ulna_reduction *reduction,
                              const ending *end) {
    const int most = reduction->target_stride_bytes == element_bytes(kind) ? GROUP : 1;
    const bool are_short = most == GROUP && reduction->lines == 1 && reduction->taps <= CHUNK;
    const int64_t grouped = !are_short                      ? 0
                            : reduction->taps < width(kind) ? safe_outputs(kind, reduction)
                                                            : reduction->outputs;
    int64_t first = 0;
    for (const ulna_reduction runs = *reduction; first + GROUP <= grouped; first += GROUP) {
        vi32 totals[GROUP];
        reduce_short_runs(kind, end->flip,
                          runs.source + first * runs.source_stride_bytes + *runs.line_offsets,
                          runs.source_stride_bytes, runs.taps, totals);
        store(kind, end, combine_lanes_of_group(kind, totals),
              runs.target + first * element_bytes(kind), GROUP);
    }
    for (; first < reduction->outputs; first += most) {
        const int count = (int)ulna_min(most, reduction->outputs - first);
        vi32 totals[GROUP] = {0};
        for (int i = 0; i < count; i++) {
            const char *source = reduction->source + (first + i) * reduction->source_stride_bytes;
            vi32 total = identity(kind);
            for (int64_t line = 0; line < reduction->lines; line++) {
                total = reduce_run(kind, end->flip, source + reduction->line_offsets[line],
                                   reduction->taps, total);
            }
            totals[i] = total;
        }
        store(kind, end, combine_lanes_of_group(kind, totals),
              reduction->target + first * reduction->target_stride_bytes, count);
    }
}

// Sums a whole vector of bytes at each tap, in 16 bits for as long as those hold it. Total i is of
// the columns that are i more than a multiple of four.
ULNA_OUT_OF_LINE void add_byte_vectors(const ulna_reduction *reduction, const ending *end,
                                       const char *source, vi32 totals[4]) {
    const vi32 flip = (vi32)((vu32)end->flip * 0x01010101U);
    for (int64_t line = 0, tap = 0; line < reduction->lines;) {
        vu16 pairs = {0};
        vu16 odd = {0};
        for (int64_t room = 256; room > 0 && line < reduction->lines;) {
            const char *next = source + reduction->line_offsets[line] + tap * reduction->tap_bytes;
            const int64_t taps = ulna_min(room, reduction->taps - tap);
            // Two taps at a time halve the wait for the sums.
            for (int64_t i = 1; i < taps; i += 2, next += 2 * reduction->tap_bytes) {
                const vu16 first = (vu16)(vi32_load(next) ^ flip);
                const vu16 second = (vu16)(vi32_load(next + reduction->tap_bytes) ^ flip);
                pairs += first + second;
                odd += (first >> 8) + (second >> 8);
            }
            if (taps & 1) {
                const vu16 last = (vu16)(vi32_load(next) ^ flip);
                pairs += last;
                odd += last >> 8;
            }
            room -= taps;
            tap = tap + taps < reduction->taps ? tap + taps : 0;
            line += tap == 0;
        }
        const vu32 even = (vu32)(pairs - (odd << 8));
        totals[0] += (vi32)(even & 0xFFFF);
        totals[1] += (vi32)((vu32)odd & 0xFFFF);
        totals[2] += (vi32)(even >> 16);
        totals[3] += (vi32)((vu32)odd >> 16);
    }
}

ULNA_INLINE void sum_byte_vector(const ulna_reduction *reduction, const ending *end,
                                 const char *source, char *target) {
    vi32 totals[4] = {0};
    add_byte_vectors(reduction, end, source, totals);
    vu32 results = {0};
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        results |= ((vu32)round_byte_sum(end, totals[i]) & 0xFF) << 8 * i;
    }
    vi32_store(target, (vi32)results);
}

// The last vector of a row may overlap the one before.
ULNA_INLINE void sum_byte_rows(const ulna_reduction *reduction, const ending *end) {
    for (int64_t output = 0; output < reduction->outputs; output++) {
        for (int64_t next = 0; next < reduction->columns; next += VECTOR_BYTES) {
            const int64_t column = ulna_min(next, reduction->columns - VECTOR_BYTES);
            sum_byte_vector(reduction, end,
                            reduction->source + output * reduction->source_stride_bytes + column,
                            reduction->target + output * reduction->target_stride_bytes + column);
        }
    }
}

// Several narrow taps make a vector. Those that are too near the end for that are added singly.
static void sum_joined_bytes(const ulna_reduction *reduction, const ending *end) {
    const int64_t columns = reduction->columns;
    const int64_t bytes = reduction->taps * columns;
    ulna_reduction wide = *reduction;
    wide.tap_bytes = VECTOR_BYTES - VECTOR_BYTES % columns;
    wide.taps = (bytes - VECTOR_BYTES) / wide.tap_bytes + 1;
    for (int64_t output = 0; output < reduction->outputs; output++) {
        const char *source = reduction->source + output * reduction->source_stride_bytes;
        vi32 totals[4] = {0};
        add_byte_vectors(&wide, end, source, totals);
        int32_t sums[VECTOR_BYTES] = {0};
        for (int64_t i = 0, column = 0; i < wide.tap_bytes; i++) {
            sums[column] += totals[i % 4][i / 4];
            column = column + 1 < columns ? column + 1 : 0;
        }
        for (int64_t i = wide.taps * wide.tap_bytes, column = 0; i < bytes; i++) {
            sums[column] += (uint8_t)source[*reduction->line_offsets + i] ^ end->flip[0];
            column = column + 1 < columns ? column + 1 : 0;
        }
        char *target = reduction->target + output * reduction->target_stride_bytes;
        for (int64_t column = 0; column < columns; column += LANES) {
            vi32_store_some_bytes(target + column, round_byte_sum(end, vi32_load(sums + column)),
                                  columns - column);
        }
    }
}

ULNA_INLINE void run_reduction(ulna_reduction_kind kind, const ulna_reduction *original,
                               const ulna_reduction_settings *settings) {
    const ulna_reduction reduction = *original;
    const ending end = ending_of(kind, &reduction, settings);
    if (reduction.columns == 1 && reduction.tap_bytes == element_bytes(kind) &&
        reduction.taps >= (kind == ULNA_REDUCTION_BYTE_MAX ? width(kind) : 4)) {
        reduce_along(kind, &reduction, &end);
        return;
    }
    if (kind == ULNA_REDUCTION_BYTE_SUM && reduction.columns >= VECTOR_BYTES) {
        sum_byte_rows(&reduction, &end);
        return;
    }
    if (kind == ULNA_REDUCTION_BYTE_SUM && ulna_reduction_is_long_run(&reduction, 1)) {
        sum_joined_bytes(&reduction, &end);
        return;
    }
    if (reduction.columns >= width(kind)) {
        reduce_across(kind, &reduction, &end, reduction.outputs, width(kind));
        return;
    }
    const int64_t safe = safe_outputs(kind, &reduction);
    const int64_t count = reduction.columns & (width(kind) - 1);
    reduce_across(kind, &reduction, &end, safe, count);
    for (int64_t output = safe; output < reduction.outputs; output++) {
        const char *source = reduction.source + output * reduction.source_stride_bytes;
        vi32 total;
        reduce_windows(kind, &reduction, end.flip, 1, &source, count, &total);
        store(kind, &end, total, reduction.target + output * reduction.target_stride_bytes, count);
    }
}

#define DEFINE_REDUCTION(name, kind)                                                               \
    static void name(const ulna_reduction *reduction, const ulna_reduction_settings *settings) {   \
        run_reduction(kind, reduction, settings);                                                  \
    }
DEFINE_REDUCTION(float_sum, ULNA_REDUCTION_FLOAT_SUM)
DEFINE_REDUCTION(float_max, ULNA_REDUCTION_FLOAT_MAX)
DEFINE_REDUCTION(float_min, ULNA_REDUCTION_FLOAT_MIN)
DEFINE_REDUCTION(byte_sum, ULNA_REDUCTION_BYTE_SUM)
DEFINE_REDUCTION(byte_max, ULNA_REDUCTION_BYTE_MAX)

ULNA_FILL(reduction) {
    static const ulna_reduction_kernels reductions = {
        {float_sum, float_max, float_min, byte_sum, byte_max}};
    kernels->reduction = &reductions;
}
