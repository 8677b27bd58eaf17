// The microkernels behind pooling and reductions: each reduces many elements into one.
#ifndef ULNA_KERNELS_REDUCTION_H
#define ULNA_KERNELS_REDUCTION_H

#include "ops/quantized.h"

// Each output is a dense row of `columns`. It reduces the rows at
// source + output * source_stride_bytes + line_offsets[line] + tap * tap_bytes.
typedef struct ulna_reduction {
    int64_t outputs;
    int64_t columns;
    const char *source;
    ptrdiff_t source_stride_bytes;
    const char *source_end; // Reads may run past a row, as far as this.
    const ptrdiff_t *line_offsets;
    int64_t lines; // The vector kernels need at least one line and one tap.
    int64_t taps;
    ptrdiff_t tap_bytes;
    int64_t divisor; // Of a sum.
    char *target;
    ptrdiff_t target_stride_bytes;
} ulna_reduction;

// Whether each window is one long, dense run of rows, so that several taps may be taken as one.
static inline bool ulna_reduction_is_long_run(const ulna_reduction *reduction, int element_bytes) {
    return reduction->lines == 1 && reduction->columns > 1 &&
           reduction->tap_bytes == reduction->columns * element_bytes &&
           reduction->taps * reduction->tap_bytes >= 4096;
}

typedef struct ulna_reduction_settings {
    // XORed with bytes, and with a maximum afterwards. It makes them unsigned for a sum and signed
    // for a maximum, and a minimum into a maximum.
    uint32_t flip;
    float min; // Of a float result.
    float max;
    int32_t zero_point; // Of the flipped bytes of a sum.
    float ratio;        // From the input's units to the output's.
    ulna_rounding rounding;
} ulna_reduction_settings;

typedef enum ulna_reduction_kind {
    ULNA_REDUCTION_FLOAT_SUM,
    ULNA_REDUCTION_FLOAT_MAX,
    ULNA_REDUCTION_FLOAT_MIN,
    ULNA_REDUCTION_BYTE_SUM, // Of at most ULNA_REDUCTION_MAX_BYTES.
    ULNA_REDUCTION_BYTE_MAX, // Keeps the scale and the zero point.
    ULNA_REDUCTION_KINDS,
} ulna_reduction_kind;

enum {
    ULNA_REDUCTION_MAX_BYTES = 1 << 23,
    ULNA_REDUCTION_GROUP = 4, // A kernel goes down the taps with this many vectors at a time.
};

typedef void ulna_reduction_kernel(const ulna_reduction *reduction,
                                   const ulna_reduction_settings *settings);

enum {
    ULNA_RUNNING_SUM_COLUMNS = 1024 // At most.
};

// Each row of the target is the sum of the source's so far.
typedef struct ulna_running_sums {
    ulna_dtype dtype; // Any of 32 or 64 bits.
    int64_t rows;
    int64_t columns;
    const char *source;
    char *target;
    ptrdiff_t stride_bytes; // Of both. It may be negative.
    int64_t planes;         // Each has sums of its own.
    ptrdiff_t plane_bytes;
} ulna_running_sums;

typedef struct ulna_reduction_kernels {
    ulna_reduction_kernel *kinds[ULNA_REDUCTION_KINDS];
} ulna_reduction_kernels;

#endif
