// The microkernels behind pooling and reductions: each folds many elements into one.
#ifndef ULNA_KERNELS_FOLD_H
#define ULNA_KERNELS_FOLD_H

#include "ops/quantized.h"

// Each output is a dense row of `columns`. It folds the rows at
// source + output * source_step_bytes + line_offsets[line] + tap * tap_bytes.
typedef struct ulna_fold {
    int64_t outputs;
    int64_t columns;
    const char *source;
    ptrdiff_t source_step_bytes;
    const char *source_end; // Reads may run past a row, as far as this.
    const ptrdiff_t *line_offsets;
    int64_t lines; // The vector kernels need at least one line and one tap.
    int64_t taps;
    ptrdiff_t tap_bytes;
    int64_t divisor; // Of a sum.
    char *target;
    ptrdiff_t target_step_bytes;
} ulna_fold;

typedef struct ulna_fold_settings {
    // XORed with bytes, and with a maximum afterwards. It makes them unsigned for a sum and signed
    // for a maximum, and a minimum into a maximum.
    uint32_t flip;
    float min; // Of a float result.
    float max;
    int32_t zero_point; // Of the flipped bytes of a sum.
    float ratio;        // From the input's steps to the output's.
    ulna_rounding rounding;
} ulna_fold_settings;

typedef enum ulna_fold_kind {
    ULNA_FOLD_FLOAT_SUM,
    ULNA_FOLD_FLOAT_MAX,
    ULNA_FOLD_FLOAT_MIN,
    ULNA_FOLD_BYTE_SUM, // Of at most ULNA_FOLD_MAX_BYTES.
    ULNA_FOLD_BYTE_MAX, // Keeps the scale and the zero point.
    ULNA_FOLD_KINDS,
} ulna_fold_kind;

enum {
    ULNA_FOLD_MAX_BYTES = 1 << 23
};

typedef void ulna_fold_kernel(const ulna_fold *fold, const ulna_fold_settings *settings);

enum {
    ULNA_CONTEST_COLUMNS = 128,
    ULNA_CONTEST_MAX_ROWS = 256
};

// Finds the row of each column's largest element, in rows of ULNA_CONTEST_COLUMNS.
typedef struct ulna_contest {
    const char *values;
    int rows;
    bool last_on_ties;
    uint32_t flip; // As for a maximum of bytes; for floats, all ones to find the smallest.
} ulna_contest;

// The winners are unsigned integers of the size of the values.
typedef void ulna_contest_kernel(const ulna_contest *contest, void *out_winners);

typedef struct ulna_fold_kernels {
    ulna_fold_kernel *kinds[ULNA_FOLD_KINDS];
    ulna_contest_kernel *best_float; // NaN is larger than any number.
    ulna_contest_kernel *best_byte;
} ulna_fold_kernels;

#endif
