// Between the files that pack a filter.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_PACK_H
#define ULNA_BACKENDS_CPU_PRODUCT_PACK_H

#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/product/filter.h"

enum {
    MAX_LANES = ULNA_ALIGNMENT / sizeof(float)
};

// How weights of the kernel's own type lie in their tensor.
typedef enum source_order {
    SCATTERED, // In none of these ways, or of another type.
    ROWS,      // Each channel's in the kernel's order.
    TAPS_LAST, // Each channel's together, but by input and then by tap, as in ONNX.
    COLUMNS,   // A matrix with a column for each channel.
} source_order;

typedef struct pack_job {
    const ulna_cpu *cpu;
    const ulna_filter *filter;
    const ulna_operands *operands;
    const ulna_model *model; // Whose file may have the weights; or NULL.
    int64_t weights_bytes;
    char *scratch;
    int64_t thread_bytes; // Of `scratch`.
    char *data;
    source_order order;
    ulna_convert_kernel *convert; // From neighbouring weights to those of a plain strip; or NULL.
    int source_bytes;             // Of a weight that it converts.
    bool keeps_zero_point;        // As ulna_filter_keeps_zero_point has it,
    int32_t input_zero_point;     // and then ulna_filter_zero_point.
    int64_t task_count;
} pack_job;

// Where a strip goes, and the weights that it is made of.
typedef struct strip_source {
    char *set;
    int64_t strip;
    int64_t first_channel; // Counted through all the phases, if there are several.
    int columns;
    int64_t first_weight; // Of its set and first channel.
} strip_source;

static inline bool has_float_strips(const ulna_filter *filter) {
    return filter->layout->sums == ULNA_FLOAT32;
}

// These sizes are those of a plain strip: see `pack_weights` in ulna_operand_layout.
static inline int weight_bytes(const ulna_filter *filter) {
    return has_float_strips(filter) ? 4 : filter->layout->weights == ULNA_INT16 ? 2 : 1;
}

// What a lane has of its column at a time.
static inline int lane_bytes(const ulna_filter *filter) {
    return has_float_strips(filter) ? 4 : filter->layout->kr * weight_bytes(filter);
}

static inline int64_t segment_bytes(const ulna_filter *filter) {
    return filter->k_groups * filter->layout->kr * weight_bytes(filter);
}

static inline int64_t row_bytes(const ulna_filter *filter) {
    return filter->segments * segment_bytes(filter);
}

// A depthwise kernel on a dot product has a k-group for each column of several lines of its window.
static inline bool groups_lines(const ulna_filter *filter) {
    return filter->depthwise && filter->layout->kr > 1;
}

// The kernels that take int8 weights see uint8 ones less 128; the others, less their zero point.
static inline int32_t weight_offset(const pack_job *job, int64_t channel) {
    const ulna_type *type = &job->operands->weights->type;
    if (weight_bytes(job->filter) > 1) {
        return ulna_type_zero_point(type, channel);
    }
    return type->dtype == ULNA_UINT8 ? 128 : 0;
}

static inline const char *source_rows(const pack_job *job, const strip_source *source) {
    return (const char *)job->operands->weights->data +
           (source->first_weight + job->operands->first_weight) * job->source_bytes;
}

// Whether ulna_pack_matrix makes the strip. The spare lanes of a ragged one then get other weights,
// which a saved packing must not have.
static inline bool is_copied_from_matrix(const pack_job *job, const strip_source *source) {
    return job->order == COLUMNS &&
           (source->columns == job->cpu->kernels.lanes || !job->operands->weights->is_constant);
}

// Prefetching does not reach a page of a file until that is mapped.
static inline void map_page(const char *address) {
    (void)*(const volatile char *)address;
}

// Makes `count` strips of one set, from `first` on, of a matrix with a column for each channel.
void ulna_pack_matrix(const pack_job *job, strip_source first, int64_t count);
ulna_convert_kernel *ulna_pack_find_conversion(const pack_job *job);
// Converts `rows`, which start at weight `index`, of `channel`, with that kernel.
void ulna_pack_convert(const pack_job *job, int64_t channel, int64_t index, ulna_rows *rows);
// Makes a row for each of a strip's columns.
void ulna_pack_gather_rows(const pack_job *job, const strip_source *source, char *out_rows);
// Fills the entries of a strip's columns in the arrays of its set. If the sums are integers, `rows`
// are those that the strip was made of.
void ulna_pack_arrays(const pack_job *job, const strip_source *source,
                      const ulna_weight_rows *rows);
// Makes a whole strip of block-quantized weights.
void ulna_pack_blocks(const pack_job *job, const strip_source *source, char *scratch,
                      char *out_strip);

#endif
