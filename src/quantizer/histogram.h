// The distribution of a tensor's values, and the range of int8 that suits it. A bin is a float's
// sign, exponent and first mantissa bits, so no range need be known beforehand, an outlier costs no
// resolution, and the order of the samples does not matter.
#ifndef ULNA_QUANTIZER_HISTOGRAM_H
#define ULNA_QUANTIZER_HISTOGRAM_H

#include <stdbool.h>
#include <stdint.h>

enum {
    ULNA_HISTOGRAM_BITS = 13,
    ULNA_HISTOGRAM_BINS = 1 << ULNA_HISTOGRAM_BITS,
    ULNA_BYTE_LEVELS = 256
};

typedef struct ulna_range {
    float min; // Never above 0.
    float max; // Never below 0.
} ulna_range;

typedef struct ulna_moments {
    double count;
    double sum;
    double squares;
} ulna_moments;

// It starts as zeros, but for the pointer.
typedef struct ulna_histogram {
    uint64_t *counts;
    ulna_range range;
    ulna_moments minima; // Of each sample.
    ulna_moments maxima;
    // The distinct values other than zero, in order. The count stops once there are too many.
    float levels[ULNA_BYTE_LEVELS + 1];
    int level_count;
} ulna_histogram;

// Adds one sample's values.
void ulna_histogram_add(ulna_histogram *histogram, const float *values, int64_t count);
void ulna_histogram_merge(ulna_histogram *histogram, const ulna_histogram *other);
// Moves the values that lie beyond `bounds` to them.
void ulna_histogram_clamp(ulna_histogram *histogram, ulna_range bounds);
bool ulna_histogram_is_finite(const ulna_histogram *histogram);

typedef struct ulna_clipping {
    double weight; // How many times as much the error of clipping counts as that of rounding.
    // Values far beyond all but this share are taken for outliers, whose error does not count.
    double outlier_share;
    // For values not yet seen, the range is then widened. The samples' extremes are taken as
    // log-normal, and this is a number of their standard deviations.
    double headroom;
} ulna_clipping;

// The range with the least squared error in 256 levels. Values that were made from bytes, as a
// picture's are, keep their own levels.
ulna_range ulna_histogram_range(const ulna_histogram *histogram, ulna_clipping clipping);

#endif
