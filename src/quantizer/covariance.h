// How the channels of a tensor vary together. Where they are correlated, rounding one weight up can
// make up for rounding another down.
#ifndef ULNA_QUANTIZER_COVARIANCE_H
#define ULNA_QUANTIZER_COVARIANCE_H

#include "base/arena.h"

enum {
    ULNA_MAX_COVARIED_CHANNELS = 512
};

typedef struct ulna_covariance {
    int64_t channels;
    double rows;
    double *sums;
    double *products; // The lower triangle of a square matrix; NULL before anything is added.
} ulna_covariance;

// Takes in some of the rows, spread over all of them.
ulna_status ulna_covariance_add(ulna_covariance *covariance, const float *values, int64_t rows,
                                int64_t channels, ulna_arena *arena, ulna_error *error);

// Gives L of the factors L D L^T, as a square matrix. Row i has how much the error of weight i
// should add to each weight before it. The channels are first multiplied by `scales`, unless that
// is NULL.
ulna_status ulna_covariance_factor(const ulna_covariance *covariance, const float *scales,
                                   ulna_arena *arena, float **out_factor, ulna_error *error);

#endif
