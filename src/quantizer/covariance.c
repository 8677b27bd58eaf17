#include "quantizer/covariance.h"

#include <math.h>

#include "base/arithmetic.h"

enum {
    PRODUCTS_PER_SAMPLE = 1 << 22,
    MAX_ROWS_PER_SAMPLE = 1024
};

// The share of the mean variance that is added to each, for what the samples do not show.
static const double DAMPING = 0.01;

ulna_status ulna_covariance_add(ulna_covariance *covariance, const float *values, int64_t rows,
                                int64_t channels, ulna_arena *arena, ulna_error *error) {
    if (!covariance->products) {
        covariance->channels = channels;
        ULNA_TRY_NEW(covariance->sums, arena, channels, error);
        ULNA_TRY_NEW(covariance->products, arena, channels * channels, error);
    }
    const int64_t most = ulna_min(PRODUCTS_PER_SAMPLE / (channels * channels), MAX_ROWS_PER_SAMPLE);
    // An odd step is unlikely to keep to one column of a picture.
    const int64_t step = ulna_divide_up(rows, most) | 1;
    for (int64_t r = (int64_t)covariance->rows % step; r < rows; r += step) {
        const float *row = values + r * channels;
        for (int64_t i = 0; i < channels; i++) {
            double *products = covariance->products + i * channels;
            const double value = row[i];
            for (int64_t j = 0; j <= i; j++) {
                products[j] += value * row[j];
            }
            covariance->sums[i] += value;
        }
        covariance->rows++;
    }
    return ULNA_OK;
}

static double entry(const ulna_covariance *covariance, const float *scales, int64_t i, int64_t j) {
    return (covariance->products[i * covariance->channels + j] -
            covariance->sums[i] * covariance->sums[j] / covariance->rows) *
           (scales ? scales[i] * scales[j] : 1);
}

ulna_status ulna_covariance_factor(const ulna_covariance *covariance, const float *scales,
                                   ulna_arena *arena, float **out_factor, ulna_error *error) {
    const int64_t size = covariance->channels;
    double *diagonal;
    double *scaled; // One row of L D.
    ULNA_TRY_NEW(*out_factor, arena, size * size, error);
    ULNA_TRY_NEW(diagonal, arena, size, error);
    ULNA_TRY_NEW(scaled, arena, size, error);
    double trace = 0;
    for (int64_t i = 0; i < size; i++) {
        trace += entry(covariance, scales, i, i);
    }
    // Few rows show correlations that are not there.
    const double damping = trace * (DAMPING / (double)size + 1 / covariance->rows);
    for (int64_t i = 0; isnormal(damping) && i < size; i++) {
        float *row = *out_factor + i * size;
        diagonal[i] = entry(covariance, scales, i, i) + damping;
        for (int64_t j = 0; j < i; j++) {
            scaled[j] = entry(covariance, scales, i, j);
            for (int64_t k = 0; k < j; k++) {
                scaled[j] -= scaled[k] * (*out_factor)[j * size + k];
            }
            row[j] = (float)(scaled[j] / diagonal[j]);
            diagonal[i] -= scaled[j] * row[j];
        }
    }
    return ULNA_OK;
}
