// Counts values by their leading bits, and searches the counts for the best range.
#include "quantizer/histogram.h"

#include <math.h>
#include <string.h>

#include "base/half.h"

enum {
    SHIFT = 32 - ULNA_HISTOGRAM_BITS,
    NEGATIVE = ULNA_HISTOGRAM_BINS / 2, // The first bin of negative values.
    NOT_FINITE = 0x7F800000 >> SHIFT,   // The first of infinity and NaN, on either side.
    SEARCH_ROUNDS = 3,
    OUTLIER_FACTOR = 4,
    MIN_BYTE_LEVELS = 200 // Fewer could well be counts, with larger ones yet to come.
};

static const double MOST_VARIATION = 1.5;

static int bin_of(float value) {
    return (int)(ulna_float_to_bits(value) >> SHIFT);
}

static float bin_start(int bin) {
    return ulna_float_from_bits((uint32_t)bin << SHIFT);
}

static ulna_moments add_values(ulna_moments moments, double value, double count) {
    return (ulna_moments){moments.count + count, moments.sum + count * value,
                          moments.squares + count * value * value};
}

// The standard deviation over the mean's magnitude.
static double variation_of(ulna_moments moments) {
    const double ratio = moments.squares * moments.count / (moments.sum * moments.sum);
    return ratio > 1 ? sqrt(ratio - 1) : 0;
}

static ulna_range join_ranges(ulna_range a, ulna_range b) {
    return (ulna_range){a.min <= b.min || isnan(a.min) ? a.min : b.min,
                        a.max >= b.max || isnan(a.max) ? a.max : b.max};
}

static void add_levels(ulna_histogram *histogram, const float *values, int64_t count) {
    float *levels = histogram->levels;
    for (int64_t i = 0; i < count && histogram->level_count <= ULNA_BYTE_LEVELS; i++) {
        int below = 0;
        for (int step = ULNA_BYTE_LEVELS; step > 0; step /= 2) {
            const int next = below + step;
            below = next <= histogram->level_count && levels[next - 1] <= values[i] ? next : below;
        }
        if (values[i] != 0 && (below == 0 || levels[below - 1] != values[i])) {
            memmove(levels + below + 1, levels + below,
                    (size_t)(histogram->level_count++ - below) * sizeof *levels);
            levels[below] = values[i];
        }
    }
}

// The extremes are found on the bits, as integers, so that the loop vectorizes.
void ulna_histogram_add(ulna_histogram *histogram, const float *values, int64_t count) {
    int32_t highest = 0;
    uint32_t lowest = ulna_float_to_bits(-0.0F);
    for (int64_t i = 0; i < count; i++) {
        const uint32_t bits = ulna_float_to_bits(values[i]);
        highest = (int32_t)bits > highest ? (int32_t)bits : highest;
        lowest = bits > lowest ? bits : lowest;
    }
    const ulna_range found = {ulna_float_from_bits(lowest),
                              ulna_float_from_bits((uint32_t)highest)};
    histogram->range = join_ranges(histogram->range, found);
    histogram->minima = add_values(histogram->minima, found.min, 1);
    histogram->maxima = add_values(histogram->maxima, found.max, 1);
    uint64_t *counts = histogram->counts;
    for (int64_t i = 0; i < count; i++) {
        counts[bin_of(values[i])]++;
    }
    add_levels(histogram, values, count);
}

void ulna_histogram_merge(ulna_histogram *histogram, const ulna_histogram *other) {
    for (int bin = 0; bin < ULNA_HISTOGRAM_BINS; bin++) {
        histogram->counts[bin] += other->counts[bin];
    }
    add_levels(histogram, other->levels, other->level_count);
    histogram->minima = other->range.min < histogram->range.min ? other->minima : histogram->minima;
    histogram->maxima = other->range.max > histogram->range.max ? other->maxima : histogram->maxima;
    histogram->range = join_ranges(histogram->range, other->range);
}

static void clamp_side(uint64_t *counts, float bound) {
    const int last = bin_of(fabsf(bound));
    for (int bin = last + 1; bin < NOT_FINITE; bin++) {
        counts[last] += counts[bin];
        counts[bin] = 0;
    }
}

void ulna_histogram_clamp(ulna_histogram *histogram, ulna_range bounds) {
    if (ulna_histogram_is_finite(histogram)) {
        clamp_side(histogram->counts, bounds.max);
        clamp_side(histogram->counts + NEGATIVE, bounds.min);
        histogram->minima =
            histogram->range.min < bounds.min ? (ulna_moments){0} : histogram->minima;
        histogram->maxima =
            histogram->range.max > bounds.max ? (ulna_moments){0} : histogram->maxima;
        histogram->range = (ulna_range){fmaxf(histogram->range.min, bounds.min),
                                        fminf(histogram->range.max, bounds.max)};
    }
}

bool ulna_histogram_is_finite(const ulna_histogram *histogram) {
    return isfinite(histogram->range.max - histogram->range.min);
}

// The best magnitude at which to clip one side, where `opposite` is that of the other.
static float best_bound(const uint64_t *counts, float extreme, double opposite,
                        double rounding_weight) {
    float best = extreme;
    double least = rounding_weight * (extreme + opposite) * (extreme + opposite);
    ulna_moments clipped = {0};
    for (int bin = bin_of(extreme); bin > 0; bin--) {
        const double bound = bin_start(bin);
        const double middle = fmin((bound + bin_start(bin + 1)) / 2, extreme);
        clipped = add_values(clipped, middle, (double)counts[bin]);
        const double clipping = clipped.squares - bound * (2 * clipped.sum - bound * clipped.count);
        if (clipping >= least) {
            break;
        }
        const double total = clipping + rounding_weight * (bound + opposite) * (bound + opposite);
        if (total < least) {
            least = total;
            best = (float)bound;
        }
    }
    return best;
}

static float outlier_bound(const uint64_t *counts, double most_outliers) {
    int bin = NOT_FINITE - 1;
    for (double beyond = 0; bin > 0; bin--) {
        beyond += (double)(counts[bin] + counts[NEGATIVE + bin]);
        if (beyond > most_outliers) {
            break;
        }
    }
    return OUTLIER_FACTOR * bin_start(bin + 1);
}

// Any other scale would turn the steps between a picture's levels into noise. Zero must be a level
// too. Where it is not, as from -1 to 1, a slightly larger scale has an error that varies smoothly,
// while theirs might put every value on a tie.
static bool find_byte_range(const ulna_histogram *histogram, ulna_range *out_range) {
    if (histogram->level_count < MIN_BYTE_LEVELS || histogram->level_count > ULNA_BYTE_LEVELS) {
        return false;
    }
    float gap = INFINITY;
    for (int i = 1; i < histogram->level_count; i++) {
        gap = fminf(gap, histogram->levels[i] - histogram->levels[i - 1]);
    }
    const ulna_range seen = histogram->range;
    const float steps = rintf((seen.max - seen.min) / gap);
    const float step = (seen.max - seen.min) / steps;
    const float spare = UINT8_MAX - steps;
    const float min = seen.min < 0 ? seen.min - floorf(spare / 2) * step : 0;
    const float stretch = fabsf(remainderf(min / step, 1)) < 0.01F ? 1 : 1 + 1.0F / UINT8_MAX;
    *out_range = (ulna_range){stretch * min, stretch * (min + UINT8_MAX * step)};
    return spare >= 0;
}

ulna_range ulna_histogram_range(const ulna_histogram *histogram, ulna_clipping clipping) {
    ulna_range range;
    if (find_byte_range(histogram, &range)) {
        return range;
    }
    const uint64_t *counts = histogram->counts;
    double rounded = 0; // Zero is stored exactly.
    for (int bin = 1; bin < NOT_FINITE; bin++) {
        rounded += (double)(counts[bin] + counts[NEGATIVE + bin]);
    }
    const double rounding_weight = rounded / (12.0 * 255 * 255) / clipping.weight;
    const float bound = outlier_bound(counts, clipping.outlier_share * rounded);
    const float lowest = fminf(fabsf(histogram->range.min), bound);
    const float highest = fminf(fabsf(histogram->range.max), bound);
    range = (ulna_range){-lowest, highest};
    for (int round = 0; round < SEARCH_ROUNDS; round++) {
        range.max = best_bound(counts, highest, -range.min, rounding_weight);
        range.min = -best_bound(counts + NEGATIVE, lowest, range.max, rounding_weight);
    }
    // Outliers that are ignored must not widen it much either.
    const double most = clipping.outlier_share > 0 ? MOST_VARIATION / 3 : MOST_VARIATION;
    return (ulna_range){
        (float)(range.min * exp(clipping.headroom * fmin(variation_of(histogram->minima), most))),
        (float)(range.max * exp(clipping.headroom * fmin(variation_of(histogram->maxima), most)))};
}
