// Packs a recurrent cell's matrix, and multiplies vectors by it: in floats; in integers, for
// quantized vectors; or in integers that a hybrid matrix makes of floats.
#include "backends/cpu/recurrent/matrix.h"

#include "backends/cpu/kernels/denormals.h"
#include "backends/cpu/kernels/map.h"

enum {
    BLOCK_VECTORS = 48
};

ulna_status ulna_cell_pack_vector(const ulna_tensor *tensor, int64_t first, int64_t count,
                                  ulna_arena *arena, const float **out_values, ulna_error *error) {
    float *values;
    ULNA_TRY_NEW(values, arena, (size_t)count + ULNA_ALIGNMENT / sizeof *values, error);
    for (int64_t i = 0; tensor && i < count; i++) {
        values[i] = (float)ulna_get_real(tensor, first + i);
    }
    *out_values = values;
    return ULNA_OK;
}

ulna_status ulna_cell_pack_matrix(const ulna_cpu *cpu, const ulna_matrix_part *part,
                                  const ulna_compile_context *context, ulna_cell_matrix *out_matrix,
                                  ulna_error *error) {
    const bool is_quantized = part->vector_type.quantization;
    const int64_t depth = part->weights->shape.dims[1];
    const ulna_tensor vector = {.type = part->vector_type};
    const ulna_tensor sums = {.type.dtype = is_quantized ? ULNA_INT32 : ULNA_FLOAT32};
    // Plain, since they are read at every step.
    const ulna_operands operands = {.input = &vector,
                                    .weights = part->weights,
                                    .is_plain = true,
                                    .output = &sums,
                                    .hybrid =
                                        part->is_hybrid ? ULNA_HYBRID_ROWS : ULNA_HYBRID_FLOAT,
                                    .sets = 1,
                                    .groups = 1,
                                    .group_inputs = depth,
                                    .group_outputs = part->rows,
                                    .taps = {1, 1, 1},
                                    .first_weight = part->first * depth,
                                    .output_stride = depth,
                                    .input_stride = 1};
    *out_matrix = (ulna_cell_matrix){.cpu = cpu,
                                     .rows = part->rows,
                                     .depth = depth,
                                     .zero_point = ulna_unsigned_zero_point(&vector, 0)};
    ULNA_TRY(ulna_filter_compile(cpu, &operands, context, &out_matrix->filter, error));
    if (is_quantized) {
        float *scales;
        ULNA_TRY_NEW(scales, context->arena, (size_t)part->rows, error);
        for (int64_t i = 0; i < part->rows; i++) {
            scales[i] = ulna_type_scale(&vector.type, 0) * ulna_type_scale(&part->weights->type, i);
        }
        out_matrix->scales = scales;
    }
    return ulna_cell_pack_vector(part->bias, part->first, part->rows, context->arena,
                                 &out_matrix->bias, error);
}

static void multiply(const ulna_filter *filter, const ulna_gemm *gemm) {
    const uint32_t flushed = ulna_denormals_flush(filter->layout->sums == ULNA_FLOAT32);
    filter->gemm->run(gemm);
    ulna_denormals_restore(flushed);
}

typedef struct shared_gemm {
    const ulna_cell_matrix *matrix;
    const ulna_gemm *whole;
    int64_t parts;
} shared_gemm;

static void sum_part(const void *state, int64_t index, int thread) {
    (void)thread;
    const shared_gemm *job = state;
    const ulna_filter *filter = &job->matrix->filter;
    ulna_gemm gemm = *job->whole;
    const int64_t first = ulna_part_start_by(gemm.columns, filter->gemm->nr, index, job->parts);
    gemm.columns =
        ulna_part_start_by(gemm.columns, filter->gemm->nr, index + 1, job->parts) - first;
    gemm.weights += first / job->matrix->cpu->kernels.lanes * filter->strip_bytes;
    gemm.row_sum_factors += first;
    gemm.store.target += first * 4;
    gemm.store.bias = gemm.store.bias ? (const char *)gemm.store.bias + first * 4 : NULL;
    multiply(filter, &gemm);
}

// The plain sums of at most BLOCK_VECTORS vectors, which are at `input` as the kernel takes them.
static void sum_products(const ulna_cell_matrix *matrix, const ulna_cell_vectors *block,
                         const char *input, int64_t vector_bytes, const void *bias) {
    const ulna_filter *filter = &matrix->filter;
    ptrdiff_t offsets[BLOCK_VECTORS];
    offsets[0] = 0;
    for (int64_t i = 1; i < block->count; i++) {
        offsets[i] = i * vector_bytes;
    }
    ulna_gemm gemm = ulna_filter_gemm(filter, filter->data);
    gemm.rows = block->count;
    gemm.columns = matrix->rows;
    gemm.input = input;
    gemm.row_offsets = offsets;
    gemm.segment_offsets = offsets;
    gemm.store = (ulna_store){.kind = ULNA_STORE_SUMS,
                              .target = (char *)block->sums,
                              .stride_bytes = block->sum_stride * (int64_t)sizeof(float),
                              .bias = bias};
    int32_t row_sums[BLOCK_VECTORS];
    if (filter->needs_row_sums) {
        filter->gemm->sum_rows(&gemm, matrix->depth, row_sums);
        gemm.row_sums = row_sums;
    }
    if (block->pool) {
        const shared_gemm job = {matrix, &gemm,
                                 ulna_cell_matrix_parts(matrix, ulna_pool_threads(block->pool))};
        ulna_pool_run(block->pool, sum_part, &job, job.parts);
    } else {
        multiply(filter, &gemm);
    }
}

// sums = sums `kind` operand.
static void combine(const ulna_cell_matrix *matrix, ulna_binary_kind kind, const float *operand,
                    float *sums) {
    const ulna_map map = {1,
                          matrix->rows,
                          (char *)sums,
                          0,
                          {{.data = (const char *)sums}, {.data = (const char *)operand}}};
    matrix->cpu->kernels.binary->floats[kind](
        &map, &(ulna_map_settings){.min = -INFINITY, .max = INFINITY});
}

static void multiply_quantized(const ulna_cell_matrix *matrix, const ulna_cell_vectors *block) {
    const ulna_kernels *kernels = &matrix->cpu->kernels;
    const ulna_filter *filter = &matrix->filter;
    const int64_t staged_bytes = ulna_cell_staged_bytes(matrix);
    filter->pack_input(&(ulna_rows){
        .rows = block->count,
        .columns = matrix->depth,
        .source = block->data,
        .source_stride_bytes = matrix->depth,
        .target = block->staged,
        .target_stride_bytes = staged_bytes,
        .flip = filter->flip,
        .zero_point = matrix->zero_point,
    });
    sum_products(matrix, block, block->staged, staged_bytes, filter->data + filter->bias_at);
    for (int64_t i = 0; i < block->count; i++) {
        float *sums = block->sums + i * block->sum_stride;
        ulna_map_run(kernels->cast->to_floats[ULNA_INT32], &(ulna_map_settings){.scales = {1}},
                     sums, matrix->rows, sums);
        combine(matrix, ULNA_BINARY_MUL, matrix->scales, sums);
        combine(matrix, ULNA_BINARY_ADD, matrix->bias, sums);
    }
}

static void multiply_hybrid(const ulna_cell_matrix *matrix, const ulna_cell_vectors *block) {
    const ulna_filter *filter = &matrix->filter;
    const int64_t staged_bytes = ulna_cell_staged_bytes(matrix);
    ulna_dynamic_range ranges[BLOCK_VECTORS];
    for (int64_t i = 0; i < block->count; i++) {
        const float *vector = (const float *)block->data + i * matrix->depth;
        ranges[i] =
            block->range ? *block->range : ulna_cpu_range_of(matrix->cpu, vector, matrix->depth);
        filter->pack_input(&(ulna_rows){
            .rows = 1,
            .columns = matrix->depth,
            .source = (const char *)vector,
            .target = block->staged + i * staged_bytes,
            .flip = filter->flip,
            .zero_point = ranges[i].zero_point,
            .scale = ranges[i].scale,
        });
    }
    sum_products(matrix, block, block->staged, staged_bytes, NULL);
    for (int64_t i = 0; i < block->count; i++) {
        char *sums = (char *)(block->sums + i * block->sum_stride);
        matrix->cpu->kernels.finish->to[ULNA_FLOAT32](&(ulna_finish){
            .rows = 1,
            .columns = matrix->rows,
            .sums = sums,
            .store = {.target = sums,
                      .bias = matrix->bias,
                      .min = -INFINITY,
                      .max = INFINITY,
                      .scales = (const float *)(filter->data + filter->scales_at)},
            .input_scale = ranges[i].scale,
            .input_zero_point = ranges[i].zero_point - filter->flip,
            .column_sums = (const int32_t *)(filter->data + filter->column_sums_at),
        });
    }
}

void ulna_cell_multiply(const ulna_cell_matrix *matrix, const ulna_cell_vectors *vectors) {
    const int64_t vector_bytes = matrix->depth * (matrix->scales ? 1 : (int64_t)sizeof(float));
    // Each block in turn is staged in the same memory.
    ulna_cell_vectors block = *vectors;
    for (int64_t first = 0; first < vectors->count; first += BLOCK_VECTORS) {
        block.count = ulna_min(vectors->count - first, BLOCK_VECTORS);
        block.data = vectors->data + first * vector_bytes;
        block.sums = vectors->sums + first * vectors->sum_stride;
        if (matrix->scales) {
            multiply_quantized(matrix, &block);
        } else if (matrix->filter.is_dynamic) {
            multiply_hybrid(matrix, &block);
        } else {
            sum_products(matrix, &block, block.data, vector_bytes, matrix->bias);
        }
    }
}
