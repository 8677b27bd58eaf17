// A filter: the weights and bias of a convolution or matmul, packed for the kernel that suits them.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_FILTER_H
#define ULNA_BACKENDS_CPU_PRODUCT_FILTER_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/product/operands.h"

typedef struct ulna_filter {
    // Its kernel is one of these. A depthwise one's strips run on from one group to the next.
    const ulna_gemm_kernel *gemm;
    const ulna_depthwise_kernel *depthwise;
    const ulna_operand_layout *layout; // That kernel's.
    ulna_block_layout blocks;
    // The kernel's vectors hold the channels of this many neighbouring pixels. A GEMM's segments
    // then span all of their windows, with zeros for the taps that a pixel lacks.
    int64_t fold;

    // What the input must become.
    ulna_convert_kernel *pack_input;
    uint8_t flip;        // For ulna_rows.
    int64_t group_bytes; // Of one group's channels of a pixel, in that form.
    bool is_dynamic;     // It is quantized as it comes, and the sums are integers.
    bool rounds_floats;  // A depthwise kernel's counterpart: it is rounded, but stays float32.
    bool needs_row_sums;
    // Sums that may overflow int32 are made in parts of at most this many k-groups. Otherwise 0.
    int64_t part_groups;

    int64_t segment_taps; // The taps that one segment covers.
    int64_t segments;
    int64_t k_groups;
    int64_t group_strips;
    int64_t set_strips; // Those of all the groups.
    int64_t strip_bytes;

    // A set of packed data is the strips of each group, then these arrays, each with a number for
    // every column of every strip. The members are their offsets.
    int64_t bias_at;   // Where sums start: float32 if they are, or if the filter is dynamic.
    int64_t scales_at; // The factor from an integer sum to the output.
    int64_t row_sum_factors_at;
    int64_t column_sums_at; // Of the weights less their zero point.
    int64_t late_bias_at;
    int64_t wide_bias_at; // Where sums that are made in parts start, as float64.
    int64_t set_bytes;

    const char *data;                    // NULL if the weights or bias are only known in a run.
    bool suits_winograd;                 // It is 3x3, and integer sums are small enough.
    const ulna_sparse_gemv *sparse_gemv; // If it takes the data; else NULL.
} ulna_filter;

// ULNA_UNSUPPORTED, with the reason, for types that no kernel takes. It needs only the tensors and
// `hybrid` of the operands, whose shapes may be unknown.
ulna_status ulna_filter_supports(const ulna_operands *operands, ulna_error *reason);

// A filter that has only its kernel, and what follows from that and the operands' types and values.
ulna_filter ulna_filter_choose(const ulna_cpu *cpu, const ulna_operands *operands);
// Such a filter laid out, with no data.
ulna_filter ulna_filter_describe(const ulna_cpu *cpu, const ulna_operands *operands);

ulna_status ulna_filter_compile(const ulna_cpu *cpu, const ulna_operands *operands,
                                const ulna_compile_context *context, ulna_filter *out_filter,
                                ulna_error *error);

// An operator's `compile`, for weights and a bias that are inputs 1 and 2: if they are constant,
// their filter becomes `node->packed`.
ulna_status ulna_filter_compile_node(const ulna_cpu *cpu, ulna_node *node,
                                     const ulna_operands *operands,
                                     const ulna_compile_context *context, uint32_t *out_consumed,
                                     ulna_error *error);

// About the size of the filters that compiling a node will pack. It reads no weights.
size_t ulna_filter_measure_node(const ulna_cpu *cpu, const ulna_node *node);

// Packing needs this much scratch memory for each of the pool's threads.
int64_t ulna_filter_pack_scratch_bytes(const ulna_cpu *cpu, const ulna_filter *filter,
                                       const ulna_operands *operands);
// Writes `sets * set_bytes` of `out_data`, from the tensors' present data. With a `model`, weights
// in its file are evicted as they are read, so that large ones are not in memory twice.
void ulna_filter_pack(const ulna_cpu *cpu, const ulna_filter *filter, const ulna_operands *operands,
                      const ulna_model *model, ulna_pool *pool, char *scratch, char *out_data);

// Whether the kernel multiplies a quantized input's stored values, so that its zero point comes off
// through the bias, and is what pads it.
static inline bool ulna_filter_keeps_zero_point(const ulna_filter *filter,
                                                const ulna_tensor *input) {
    const int bits = filter->is_dynamic ? 8 : ulna_dtype_bits(input->type.dtype);
    return filter->layout->sums == ULNA_INT32 && ulna_dtype_bits(filter->layout->input) == bits;
}

// For such a filter: a zero point of `dtype`, as the kernel sees it.
static inline int32_t ulna_filter_zero_point(const ulna_filter *filter, ulna_dtype dtype,
                                             int32_t zero_point) {
    return zero_point + (int32_t)(ulna_dtype_min(filter->layout->input) - ulna_dtype_min(dtype));
}

// Whether the kernel reads an input of `dtype` as it is stored.
static inline bool ulna_filter_reads_stored(const ulna_filter *filter, ulna_dtype dtype) {
    const ulna_dtype wanted = filter->layout->input;
    return ulna_dtype_bits(dtype) == 8 && ulna_dtype_bits(wanted) == 8 ? !filter->flip
                                                                       : dtype == wanted;
}

// Whether a strip is its columns one after another, not runs of k-groups.
static inline bool ulna_filter_runs_along_depth(const ulna_filter *filter) {
    return filter->gemm && filter->gemm->runs_along_depth;
}

// A GEMM on all of a filter's columns, which lacks its input and its store.
static inline ulna_gemm ulna_filter_gemm(const ulna_filter *filter, const char *set) {
    return (ulna_gemm){
        .segments = filter->segments,
        .k_groups = filter->k_groups,
        .weights = set,
        .strip_stride_bytes = filter->strip_bytes,
        .blocks = filter->blocks.format ? &filter->blocks : NULL,
        .row_sum_factors = (const int32_t *)(set + filter->row_sum_factors_at),
    };
}

static inline void ulna_filter_multiply(const ulna_filter *filter, const ulna_gemm *gemm) {
    if (!(filter->sparse_gemv && gemm->rows == 1 && filter->sparse_gemv->run(gemm))) {
        ulna_gemm_run(filter->gemm, gemm);
    }
}

// The range of `count` floats, for quantizing them as they come.
static inline ulna_dynamic_range ulna_cpu_range_of(const ulna_cpu *cpu, const float *values,
                                                   int64_t count) {
    float min;
    float max;
    cpu->kernels.convert->span(values, count, &min, &max);
    return ulna_dynamic_range_of(min, max);
}

#endif
