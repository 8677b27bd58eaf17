// Softmax and normalization, along rows and down columns.
#include "backends/cpu/kernels/normalization.h"

#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/vector_math.h"

// Each pass over a row waits for the pass before, so a few rows take each pass in turn: the
// processor then overlaps them. Long sums are made of short ones, for their precision.
enum {
    BATCH_ROWS = 8,
    BATCH_ELEMENTS = 4096,
    CHUNK_ELEMENTS = 4096,
    CHUNK_ROWS = 32
};

ULNA_INLINE int64_t batch_rows(const ulna_plane *plane) {
    return plane->columns <= BATCH_ELEMENTS / BATCH_ROWS ? BATCH_ROWS : 1;
}

ULNA_INLINE vf32 first_lanes(vf32 vector, int64_t count, float others) {
    return count == LANES ? vector
                          : vf32_select(LANE_NUMBERS < (int32_t)count, vector, vf32_splat(others));
}

ULNA_INLINE vf32 load_logits(const char *source, float beta, int64_t column, int64_t count) {
    return first_lanes(vf32_load_some(source + column * 4, count) * beta, count, -INFINITY);
}

ULNA_INLINE void scale_logits(const char *source, float beta, char *target, vf32 *largest,
                              int64_t column) {
    const vf32 logits = load_logits(source, beta, column, LANES);
    if (beta != 1) {
        vf32_store(target + column * 4, logits);
    }
    *largest = vf32_max(logits, *largest);
}

// Returns what the last pass starts from.
ULNA_INLINE vf32 exponentiate(vf32 logits, vf32 largest, bool is_log, vf32 *sum, int64_t count) {
    const vf32 shifted = logits - largest;
    const vf32 power = vf32_exp_of_negative(shifted);
    *sum += first_lanes(power, count, 0);
    return is_log ? shifted : power;
}

// The last pass is x * factor + offset.
ULNA_INLINE void settle_sum(vf32 sum, bool is_log, vf32 *out_factor, vf32 *out_offset) {
    *out_factor = is_log ? vf32_splat(1) : 1 / sum;
    *out_offset = is_log ? -vf32_log(sum) : (vf32){0};
}

ULNA_INLINE void finish_softmax(char *values, vf32 factor, vf32 offset, int64_t column,
                                int64_t count) {
    vf32_store_some(values + column * 4,
                    vf32_fma(vf32_load_some(values + column * 4, count), factor, offset), count);
}

// A row between its passes. Its ragged end waits here and not in the target, since a processor is
// slow to load part of a vector that it has just stored.
typedef struct softmax_row {
    vf32 end;
    const char *logits; // In the source, if they need no scaling.
    char *values;
    float statistic; // The largest logit, and then the sum of the powers.
} softmax_row;

ULNA_INLINE void scale_row(const char *source, float beta, int64_t whole, int rest,
                           softmax_row *row) {
    vf32 largest = vf32_splat(-INFINITY);
    if (rest) {
        largest = row->end = load_logits(source, beta, whole, rest);
    }
    char *values = row->values;
    row->logits = beta != 1 ? values : source;
    vf32 other = largest;
    int64_t column = 0;
    for (; column + LANES < whole; column += 2 * LANES) {
        scale_logits(source, beta, values, &largest, column);
        scale_logits(source, beta, values, &other, column + LANES);
    }
    if (column < whole) {
        scale_logits(source, beta, values, &largest, column);
    }
    largest = vf32_max(other, largest);
    COMBINE_LANES(largest, vf32_max)
    row->statistic = largest[0];
}

ULNA_INLINE void exponentiate_row(int64_t whole, int rest, bool is_log, softmax_row *row) {
    const vf32 largest = vf32_splat(row->statistic);
    const char *logits = row->logits;
    char *values = row->values;
    vf32 total = {0};
    if (rest) {
        row->end = exponentiate(row->end, largest, is_log, &total, rest);
    }
    for (int64_t column = 0; column < whole;) {
        vf32 sum = {0};
        for (const int64_t end = ulna_min(column + CHUNK_ELEMENTS, whole); column < end;
             column += LANES) {
            vf32_store(values + column * 4,
                       exponentiate(vf32_load(logits + column * 4), largest, is_log, &sum, LANES));
        }
        total += sum;
    }
    row->statistic = vf32_sum_lanes(total);
}

ULNA_INLINE void finish_row(int64_t whole, int rest, bool is_log, const softmax_row *row) {
    char *values = row->values;
    vf32 factor;
    vf32 offset;
    settle_sum(vf32_splat(row->statistic), is_log, &factor, &offset);
    for (int64_t column = 0; column < whole; column += LANES) {
        finish_softmax(values, factor, offset, column, LANES);
    }
    if (rest) {
        vf32_store_some(values + whole * 4, vf32_fma(row->end, factor, offset), rest);
    }
}

static void softmax_rows(const ulna_softmax *original) {
    const ulna_softmax softmax = *original;
    const ulna_plane plane = softmax.plane;
    const int rest = (int)(plane.columns & (LANES - 1));
    const int64_t whole = plane.columns - rest;
    for (int64_t first = 0, count; first < plane.rows; first += count) {
        count = ulna_min(batch_rows(&plane), plane.rows - first);
        softmax_row rows[BATCH_ROWS];
        for (int64_t i = 0; i < count; i++) {
            const ptrdiff_t offset = (first + i) * plane.stride_bytes;
            rows[i].values = plane.target + offset;
            scale_row(plane.source + offset, softmax.beta, whole, rest, &rows[i]);
        }
        for (int64_t i = 0; i < count; i++) {
            exponentiate_row(whole, rest, softmax.is_log, &rows[i]);
        }
        for (int64_t i = 0; i < count; i++) {
            finish_row(whole, rest, softmax.is_log, &rows[i]);
        }
    }
}

// Its rows are far apart, so it scales the logits twice rather than store them.
ULNA_INLINE void softmax_strip(const ulna_softmax *softmax, int64_t column, int64_t count) {
    const ulna_plane plane = softmax->plane;
    const bool is_log = softmax->is_log;
    vf32 largest = vf32_splat(-INFINITY);
    vf32 sum = {0};
    for (int64_t row = 0; row < plane.rows; row++) {
        largest = vf32_max(
            load_logits(plane.source + row * plane.stride_bytes, softmax->beta, column, count),
            largest);
    }
    for (int64_t row = 0; row < plane.rows; row++) {
        const vf32 logits =
            load_logits(plane.source + row * plane.stride_bytes, softmax->beta, column, count);
        vf32_store_some(plane.target + row * plane.stride_bytes + column * 4,
                        exponentiate(logits, largest, is_log, &sum, count), count);
    }
    vf32 factor;
    vf32 offset;
    settle_sum(sum, is_log, &factor, &offset);
    for (int64_t row = 0; row < plane.rows; row++) {
        finish_softmax(plane.target + row * plane.stride_bytes, factor, offset, column, count);
    }
}

static void softmax_columns(const ulna_softmax *softmax) {
    EACH_VECTOR(softmax->plane.columns, softmax_strip, softmax);
}

ULNA_INLINE void add_distances(const char *source, float centre, bool squares, vf32 *sum,
                               int64_t column, int64_t count) {
    const vf32 distance =
        first_lanes(vf32_load_some(source + column * 4, count) - centre, count, 0);
    *sum = squares ? vf32_fma(distance, distance, *sum) : *sum + distance;
}

// The sum of a row's distances from `centre`, or of their squares.
ULNA_INLINE float sum_distances(const char *source, int64_t columns, float centre, bool squares) {
    vf32 total = {0};
    int64_t column = 0;
    while (column + 4 * LANES <= columns) {
        const int64_t last = ulna_min(column + CHUNK_ELEMENTS, columns) - 4 * LANES;
        vf32 sums[4] = {0};
        for (; column <= last; column += 4 * LANES) {
            ULNA_UNROLL
            for (int i = 0; i < 4; i++) {
                add_distances(source, centre, squares, &sums[i], column + i * LANES, LANES);
            }
        }
        total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    EACH_VECTOR(columns - column, add_distances, source + column * 4, centre, squares, &total);
    return vf32_sum_lanes(total);
}

// Out of line, it has all the registers for its sums.
ULNA_OUT_OF_LINE void measure_rows(const ulna_plane *batch, const ulna_normalize_attrs *attrs,
                                   float *restrict out_means, float *restrict out_factors) {
    const ulna_plane plane = *batch;
    for (int64_t i = 0; i < plane.rows; i++) {
        float mean = 0;
        if (attrs->kind == ULNA_NORMALIZE_STANDARD) {
            // Measured from the first element, a large common offset costs no precision.
            const char *row = plane.source + i * plane.stride_bytes;
            memcpy(&mean, row, sizeof mean);
            mean += sum_distances(row, plane.columns, mean, false) / (float)plane.columns;
        }
        out_means[i] = mean;
    }
    for (int64_t i = 0; i < plane.rows; i++) {
        const float squares =
            sum_distances(plane.source + i * plane.stride_bytes, plane.columns, out_means[i], true);
        out_factors[i] = ulna_normalize_factor(attrs, squares, plane.columns);
    }
}

ULNA_INLINE void normalize_vector(const char *source, float mean, float factor, float offset,
                                  ulna_affine columns, char *target, int64_t column,
                                  int64_t count) {
    vf32 result = vf32_fma(vf32_load_some(source + column * 4, count) - mean, vf32_splat(factor),
                           vf32_splat(offset));
    if (columns.scale) {
        result *= vf32_load_some(columns.scale + column * 4, count);
    }
    if (columns.bias) {
        result += vf32_load_some(columns.bias + column * 4, count);
    }
    vf32_store_some(target + column * 4, result, count);
}

ULNA_INLINE float value_at(const char *values, int64_t index, float absent) {
    if (values) {
        memcpy(&absent, values + index * sizeof absent, sizeof absent);
    }
    return absent;
}

static void normalize_rows(const ulna_plane *original, const ulna_normalize_attrs *attrs,
                           ulna_affine affine) {
    const ulna_plane plane = *original;
    const ulna_affine rows = affine.is_by_row ? affine : (ulna_affine){0};
    const ulna_affine columns = affine.is_by_row ? (ulna_affine){0} : affine;
    ulna_plane batch = plane;
    for (int64_t first = 0; first < plane.rows; first += batch.rows) {
        batch.rows = ulna_min(batch_rows(&plane), plane.rows - first);
        batch.source = plane.source + first * plane.stride_bytes;
        float means[BATCH_ROWS];
        float factors[BATCH_ROWS];
        measure_rows(&batch, attrs, means, factors);
        for (int64_t row = first; row < first + batch.rows; row++) {
            const float mean = means[row - first];
            const float factor = factors[row - first] * value_at(rows.scale, row, 1);
            const float offset = value_at(rows.bias, row, -0.0F);
            EACH_VECTOR(plane.columns, normalize_vector, plane.source + row * plane.stride_bytes,
                        mean, factor, offset, columns, plane.target + row * plane.stride_bytes);
        }
    }
}

// Measures a chunk of rows about its own first, and merges that with the `done` rows before it.
ULNA_INLINE void measure_strip(const ulna_plane *chunk, int64_t done, bool centres, float *means,
                               float *squares, int64_t column, int64_t count) {
    const char *source = chunk->source + column * 4;
    const float rows = (float)chunk->rows;
    const vf32 pivot = centres ? vf32_load_some(source, count) : (vf32){0};
    vf32 sum = {0};
    vf32 own_squares = {0};
    for (int64_t row = 0; row < chunk->rows; row++) {
        const vf32 distance = vf32_load_some(source + row * chunk->stride_bytes, count) - pivot;
        sum += distance;
        own_squares = vf32_fma(distance, distance, own_squares);
    }
    if (centres) {
        const float share = rows / (rows + (float)done);
        const vf32 mean = vf32_load_some(means + column, count);
        const vf32 shift = pivot - mean + sum * (1 / rows);
        own_squares += shift * (share * (float)done) * shift - sum * sum * (1 / rows);
        vf32_store_some(means + column, mean + shift * share, count);
    }
    vf32_store_some(squares + column, vf32_load_some(squares + column, count) + own_squares, count);
}

static void measure_columns(const ulna_plane *plane, bool centres, float *out_means,
                            float *out_squares) {
    memset(out_means, 0, plane->columns * sizeof(float));
    memset(out_squares, 0, plane->columns * sizeof(float));
    ulna_plane chunk = *plane;
    for (int64_t done = 0; done < plane->rows; done += CHUNK_ROWS) {
        chunk.source = plane->source + done * plane->stride_bytes;
        chunk.rows = ulna_min(CHUNK_ROWS, plane->rows - done);
        EACH_VECTOR(chunk.columns, measure_strip, &chunk, done, centres, out_means, out_squares);
    }
}

ULNA_INLINE void shift_vector(const char *source, const float *means, const float *factors,
                              const float *offsets, char *target, int64_t column, int64_t count) {
    const vf32 centred =
        vf32_load_some(source + column * 4, count) - vf32_load_some(means + column, count);
    vf32_store_some(target + column * 4,
                    vf32_fma(centred, vf32_load_some(factors + column, count),
                             vf32_load_some(offsets + column, count)),
                    count);
}

static void shift_columns(const ulna_plane *original, const float *means, const float *factors,
                          const float *offsets) {
    const ulna_plane plane = *original;
    for (int64_t row = 0; row < plane.rows; row++) {
        EACH_VECTOR(plane.columns, shift_vector, plane.source + row * plane.stride_bytes, means,
                    factors, offsets, plane.target + row * plane.stride_bytes);
    }
}

ULNA_FILL(normalization) {
    static const ulna_normalization_kernels normalization = {
        softmax_rows, softmax_columns, normalize_rows, measure_columns, shift_columns};
    kernels->normalization = &normalization;
}
