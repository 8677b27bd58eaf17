// A recurrent cell whose constants are packed, and one step of it for some entries of a batch.
#ifndef ULNA_BACKENDS_CPU_RECURRENT_CELL_H
#define ULNA_BACKENDS_CPU_RECURRENT_CELL_H

#include "backends/cpu/cast.h"
#include "backends/cpu/product/filter.h"
#include "ops/recurrent.h"

// Takes vectors of one type to float32 sums, with a bias.
typedef struct ulna_cell_matrix {
    ulna_filter filter;
    int64_t rows; // 0 if the cell has no such matrix.
    int64_t depth;
    const float *bias;   // Padded to whole vectors.
    const float *scales; // This and the next two are for quantized vectors; else NULL.
    uint8_t flip;
    int32_t zero_point;
} ulna_cell_matrix;

typedef struct ulna_packed_cell {
    const ulna_cpu *cpu;
    ulna_recurrent_attrs attrs;
    int64_t units;
    int64_t width;
    int element_bytes; // Of x and h.

    ulna_cell_matrix input;
    ulna_cell_matrix hidden;
    // What multiplies a step's inner vector: an LSTM's projection, or the rows of a GRU's last gate
    // if the reset comes first.
    ulna_cell_matrix inner;
    const float *peepholes; // Each may be NULL.
    const float *norm_scales;
    const float *norm_bias;

    ulna_mapper activations[3];
    ulna_mapper to_hidden;
    ulna_mapper to_inner;
    ulna_mapper to_cell;
    ulna_mapper from_cell;
} ulna_packed_cell;

// The memory of a run of entries. Rows of the state are dense.
typedef struct ulna_cell_rows {
    int64_t count;
    const int64_t *lengths;
    char *hidden;
    char *cell;
    char *inner;       // [count, units], of the type that the inner matrix takes.
    float *sums;       // These have a row of `sum_stride` floats for each entry.
    float *inner_sums; //
    int64_t sum_stride;
    char *staged; // A row of ulna_cell_staged_bytes for each entry.
} ulna_cell_rows;

// The room that a vector needs on its way into the matrix.
static inline int64_t ulna_cell_staged_bytes(const ulna_cell_matrix *matrix) {
    return matrix->scales ? ulna_round_up(2 * matrix->depth, ULNA_ALIGNMENT) + ULNA_ALIGNMENT : 0;
}

// Multiplies `count` dense vectors.
void ulna_cell_multiply(const ulna_cpu *cpu, const ulna_cell_matrix *matrix, const char *vectors,
                        int64_t count, char *staged, float *out_sums, int64_t sum_stride);

// Advances the entries that are longer than `time`. Each has the sums of its input, which are
// overwritten, `input_stride` floats after those of the last.
void ulna_cell_step(const ulna_packed_cell *cell, const ulna_cell_rows *rows, int64_t time,
                    float *input_sums, int64_t input_stride);

#endif
