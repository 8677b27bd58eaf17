// One of a recurrent cell's matrices, packed, which takes vectors to float32 sums with a bias.
#ifndef ULNA_BACKENDS_CPU_RECURRENT_MATRIX_H
#define ULNA_BACKENDS_CPU_RECURRENT_MATRIX_H

#include "backends/cpu/product/filter.h"

// Some rows of a matrix, and the vectors that they will meet.
typedef struct ulna_matrix_part {
    const ulna_tensor *weights;
    const ulna_tensor *bias; // May be NULL.
    int64_t first;           // 0 unless the sums are in floating point.
    int64_t rows;
    ulna_type vector_type;
    bool is_hybrid; // Float vectors are quantized as they come.
} ulna_matrix_part;

typedef struct ulna_cell_matrix {
    const ulna_cpu *cpu;
    ulna_filter filter;
    int64_t rows; // 0 if the cell has no such matrix.
    int64_t depth;
    const float *bias;   // Padded to whole vectors.
    const float *scales; // This and the next are for quantized vectors; else NULL.
    int32_t zero_point;
} ulna_cell_matrix;

// Dense vectors on their way through a matrix.
typedef struct ulna_cell_vectors {
    int64_t count;
    const char *data;
    const ulna_dynamic_range *range; // For a hybrid matrix: of them all; or NULL for each its own.
    char *staged;                    // Room for ulna_cell_staged_bytes of each.
    float *sums;
    int64_t sum_stride;    // In floats, and whole vectors of them.
    const ulna_pool *pool; // Its threads share the matrix's rows; or NULL.
} ulna_cell_vectors;

// Copies `count` elements from `first` as floats, padded to whole vectors. NULL gives zeros.
ulna_status ulna_cell_pack_vector(const ulna_tensor *tensor, int64_t first, int64_t count,
                                  ulna_arena *arena, const float **out_values, ulna_error *error);
ulna_status ulna_cell_pack_matrix(const ulna_cpu *cpu, const ulna_matrix_part *part,
                                  const ulna_compile_context *context, ulna_cell_matrix *out_matrix,
                                  ulna_error *error);

static inline int64_t ulna_cell_staged_bytes(const ulna_cell_matrix *matrix) {
    const bool has_integers = matrix->scales || matrix->filter.is_dynamic;
    return has_integers ? ulna_round_up(2 * matrix->depth, ULNA_ALIGNMENT) + ULNA_ALIGNMENT : 0;
}

// How many threads are worth waking to multiply one vector. A core reads 32 bytes of its cache in a
// cycle.
static inline int64_t ulna_cell_matrix_parts(const ulna_cell_matrix *matrix, int threads) {
    return ulna_min(ulna_cpu_task_count((double)matrix->filter.set_bytes / 32, threads), threads);
}

void ulna_cell_multiply(const ulna_cell_matrix *matrix, const ulna_cell_vectors *vectors);

#endif
