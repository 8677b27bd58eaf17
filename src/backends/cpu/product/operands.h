// The tensors of a convolution or matmul, and where each weight lies in its own.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_OPERANDS_H
#define ULNA_BACKENDS_CPU_PRODUCT_OPERANDS_H

#include "backends/cpu/kernels/convert.h"
#include "ops/conv.h"

// What a filter's layout depends on, of its weights' values.
enum {
    ULNA_HAS_SMALL_SUMS = 1 << 0,    // Integer sums suit Winograd.
    ULNA_HAS_SMALL_WEIGHTS = 1 << 1, // Floats fit in float16.
    // Float32 weights lose nothing in these types, as when the model was trained in one.
    ULNA_HAS_FLOAT16_VALUES = 1 << 2,
    ULNA_HAS_BFLOAT16_VALUES = 1 << 3,
    ULNA_HAS_SMALL_PAIRS = 1 << 4,    // As a GEMM kernel may need them.
    ULNA_HAS_FINITE_WEIGHTS = 1 << 5, // Looked for only where the sparse GEMV may run.
};

// As ops/product.h describes them. A matmul has one group and one tap. A member that affects
// packing must be in filter_compile.c's recipe.
typedef struct ulna_operands {
    const ulna_tensor *input;
    const ulna_tensor *weights;
    const ulna_tensor *bias; // May be NULL.
    const ulna_tensor *output;
    ulna_hybrid hybrid;
    ulna_clamp clamp;

    int64_t sets; // A batched matmul has several matrices of weights, one after another.
    int64_t groups;
    int64_t group_inputs;
    int64_t group_outputs;
    int64_t taps[ULNA_MAX_SPATIAL];
    bool taps_touch; // Neighbouring taps of a line read neighbouring pixels.
    bool is_strided;
    int64_t width_stride; // Of a plain convolution's window; otherwise 0.
    int64_t output_width; // Of its result, if that is known; otherwise 0.
    bool is_blank;        // Take every weight as zero.
    bool is_plain;        // Neither compress the weights nor choose a kernel by their values.

    // Where each weight is, in elements.
    int64_t first_weight;
    int64_t output_stride;
    int64_t tap_strides[ULNA_MAX_SPATIAL];
    int64_t input_stride;
    // Unless `phase_outputs` is 0, the outputs are those of several phases of a transposed
    // convolution, which each have that many, and whose weights are `phase_stride` apart.
    int64_t phase_outputs;
    int64_t phase_stride;

    const uint32_t *properties; // From an earlier reading of the weights, to spare one; or NULL.
} ulna_operands;

// Whether the filter can be packed once and for all.
static inline bool ulna_operands_are_constant(const ulna_operands *operands) {
    return operands->weights->is_constant && (!operands->bias || operands->bias->is_constant);
}

static inline bool ulna_operands_have_float_input(const ulna_operands *operands) {
    return !operands->input->type.quantization;
}

// Whether the input is quantized as it comes.
static inline bool ulna_operands_are_dynamic(const ulna_operands *operands) {
    return ulna_operands_have_float_input(operands) && operands->weights->type.quantization &&
           ulna_hybrid_is_dynamic(operands->hybrid);
}

// Where the weight of output channel 0 and input channel 0 is, for a tap in row-major order.
static inline int64_t ulna_operands_tap(const ulna_operands *operands, int64_t tap) {
    const int64_t *taps = operands->taps;
    const int64_t *strides = operands->tap_strides;
    return operands->first_weight + tap / (taps[1] * taps[2]) * strides[0] +
           tap / taps[2] % taps[1] * strides[1] + tap % taps[2] * strides[2];
}

static inline int64_t ulna_operands_tap_count(const ulna_operands *operands) {
    return operands->taps[0] * operands->taps[1] * operands->taps[2];
}

// The output channel that a column of the product belongs to.
static inline int64_t ulna_operands_channel(const ulna_operands *operands, int64_t column) {
    return operands->phase_outputs ? column % operands->phase_outputs : column;
}

// How far a column's weights are from those of column 0.
static inline int64_t ulna_operands_column(const ulna_operands *operands, int64_t column) {
    const int64_t phase = operands->phase_outputs ? column / operands->phase_outputs : 0;
    return (column - phase * operands->phase_outputs) * operands->output_stride +
           phase * operands->phase_stride;
}

// The products in each sum.
static inline int64_t ulna_operands_depth(const ulna_operands *operands) {
    return ulna_operands_tap_count(operands) * operands->group_inputs;
}

// The taps that lie together in the input, and so make one segment of a GEMM's row.
static inline int64_t ulna_operands_segment_taps(const ulna_operands *operands) {
    return operands->groups == 1 && operands->taps_touch ? operands->taps[ULNA_WIDTH] : 1;
}

// The inputs of such a segment, when it serves `fold` neighbouring outputs.
static inline int64_t ulna_operands_segment_inputs(const ulna_operands *operands, int64_t fold) {
    return (ulna_operands_segment_taps(operands) + (fold - 1) * operands->width_stride) *
           operands->group_inputs;
}

// A depthwise kernel sees the window as planes of lines: one for each tap of the depth, or for each
// input channel of a group. It takes no window that has several of both.
static inline int64_t ulna_operands_planes(const ulna_operands *operands) {
    return operands->taps[ULNA_DEPTH] * operands->group_inputs;
}

// Whether its lanes then read other channels than their own.
static inline bool ulna_operands_need_spreading(const ulna_operands *operands) {
    return operands->group_inputs > 1 || operands->group_outputs > 1;
}

// Of a tensor that is seen as uint8 if it has 8 bits.
static inline int32_t ulna_unsigned_zero_point(const ulna_tensor *tensor, int64_t channel) {
    return ulna_type_zero_point(&tensor->type, channel) + ulna_sign_flip(tensor->type.dtype);
}

#endif
