// A recurrent cell whose constants are packed, and one step of it for some entries of a batch.
#ifndef ULNA_BACKENDS_CPU_RECURRENT_CELL_H
#define ULNA_BACKENDS_CPU_RECURRENT_CELL_H

#include "backends/cpu/cast.h"
#include "backends/cpu/recurrent/matrix.h"
#include "ops/recurrent.h"

// The inputs that are not packed.
enum {
    ULNA_CELL_CHANGING_INPUTS = ULNA_INPUT(ULNA_RECURRENT_X) | ULNA_INPUT(ULNA_RECURRENT_HIDDEN) |
                                ULNA_INPUT(ULNA_RECURRENT_LENGTHS) | ULNA_INPUT(ULNA_RECURRENT_CELL)
};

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
    char *inner; // [count, units], of the type that the inner matrix takes.
    float *sums; // This and the next have a row of `sum_stride` floats for each entry.
    float *inner_sums;
    int64_t sum_stride;
    char *staged;          // A row of ulna_cell_staged_bytes for each entry.
    const ulna_pool *pool; // As ulna_cell_vectors has it.
} ulna_cell_rows;

// Packs the present data of the node's weights into the context's arena.
ulna_status ulna_cell_pack(const ulna_cpu *cpu, const ulna_node *node,
                           const ulna_compile_context *context, ulna_packed_cell *out_cell,
                           ulna_error *error);

// Advances the entries that are longer than `time`. Each has the sums of its input, which are
// overwritten, `input_stride` floats after those of the last.
void ulna_cell_step(const ulna_packed_cell *cell, const ulna_cell_rows *rows, int64_t time,
                    float *input_sums, int64_t input_stride);

#endif
