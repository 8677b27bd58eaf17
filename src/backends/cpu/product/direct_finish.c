// The results that a GEMM cannot store itself: its plain sums go to scratch memory, and a second
// kernel makes them into 16-bit or dequantized values.
#include "backends/cpu/product/direct.h"

// Leaves the target of `finish` at the row after the last, where the next call goes on.
static void finish_rows(const ulna_direct *direct, const ulna_gemm *plain,
                        const ulna_dynamic_range *range, ulna_finish *finish) {
    const ulna_product *product = &direct->product;
    ulna_finish_kernel *kernel =
        product->cpu->kernels.finish->to[product->operands.output->type.dtype];
    finish->sums = plain->store.target;
    finish->sums_stride_bytes = plain->store.stride_bytes;
    finish->rows = direct->range_per_row ? 1 : plain->rows;
    for (int64_t row = 0; row < plain->rows; row += finish->rows) {
        if (range) {
            finish->input_scale = range->scale;
            finish->input_zero_point = range->zero_point - product->filter.flip;
            range += direct->range_per_row;
        }
        kernel(finish);
        finish->sums += plain->store.stride_bytes;
        finish->store.target += finish->rows * finish->store.stride_bytes;
    }
}

// Makes sums that may overflow int32 a part at a time, and leaves their totals as float32. A part
// is some whole segments, or some of one.
static void sum_in_parts(const ulna_direct *direct, const ulna_gemm *whole, const double *bias,
                         double *totals) {
    const ulna_filter *filter = &direct->product.filter;
    const ulna_kernels *kernels = &direct->product.cpu->kernels;
    const int64_t groups = whole->segments * whole->k_groups;
    const int64_t part_segments = ulna_max(filter->part_groups / ulna_max(whole->k_groups, 1), 1);
    const int64_t columns = whole->store.stride_bytes / 4;
    ulna_gemm part = *whole;
    int64_t done = 0;
    do {
        const int64_t segment = ulna_quotient(done, ulna_max(whole->k_groups, 1));
        const int64_t k = done - segment * whole->k_groups;
        part.segments = ulna_min(part_segments, whole->segments - segment);
        part.k_groups = ulna_min(filter->part_groups, whole->k_groups - k);
        part.segment_offsets = whole->segment_offsets + segment;
        part.input = whole->input + k * filter->layout->k_group_bytes;
        part.weights = whole->weights + done * (filter->strip_bytes / ulna_max(groups, 1));
        filter->gemm->run(&part);
        for (int64_t row = 0; row < whole->rows; row++) {
            kernels->finish->accumulate(part.store.target + row * part.store.stride_bytes,
                                        done ? totals + row * columns : bias, whole->columns,
                                        totals + row * columns);
        }
        done += part.segments * part.k_groups;
    } while (done < groups);
}

void ulna_direct_multiply_and_finish(const ulna_direct *direct, const ulna_gemm *gemm,
                                     const char *set, int64_t packed_column,
                                     const ulna_dynamic_range *range, char *scratch) {
    const ulna_filter *filter = &direct->product.filter;
    ulna_finish finish = {
        .columns = gemm->columns,
        .has_float_sums = filter->part_groups > 0,
        .store = gemm->store,
        .column_sums = filter->is_dynamic
                           ? (const int32_t *)(set + filter->column_sums_at) + packed_column
                           : NULL,
    };
    ulna_gemm plain = *gemm;
    plain.store = (ulna_store){.kind = ULNA_STORE_SUMS,
                               .target = scratch + direct->sums_at,
                               .stride_bytes = ulna_direct_sums_stride_bytes(&direct->product),
                               .bias = filter->is_dynamic ? NULL : gemm->store.bias};
    if (!filter->part_groups) {
        ulna_gemm_run(filter->gemm, &plain);
        finish_rows(direct, &plain, range, &finish);
        return;
    }
    for (int64_t row = 0; row < gemm->rows; row += plain.rows) {
        plain.rows = ulna_min(gemm->rows - row, ULNA_DIRECT_WIDE_ROWS);
        plain.row_offsets = gemm->row_offsets + row;
        sum_in_parts(direct, &plain, (const double *)(set + filter->wide_bias_at) + packed_column,
                     (double *)(scratch + direct->totals_at));
        finish_rows(direct, &plain, range && direct->range_per_row ? range + row : range, &finish);
    }
}
