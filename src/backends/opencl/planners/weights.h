// The weights of convolutions, matmuls and cells, in the one layout that their kernels read. A
// kernel packs them: once if they are constant, and else in every run.
#ifndef ULNA_BACKENDS_OPENCL_PLANNERS_WEIGHTS_H
#define ULNA_BACKENDS_OPENCL_PLANNERS_WEIGHTS_H

#include "backends/opencl/planners/planners.h"
#include "ops/product.h"

// All this follows from the types and the weights' shape, so it holds for any input.
typedef struct ulna_gpu_weights {
    ulna_dtype dtype;   // Once packed.
    ulna_dtype sum;     // What products are added up in.
    ulna_hybrid hybrid; // ULNA_HYBRID_FLOAT unless the input is quantized as it comes.
    bool is_depthwise;  // Then there is one matrix, with a row for each tap.
    bool is_spread;     // A transposed convolution that multiplies each pixel by every tap.
    bool is_for_tensor_cores;
    // The neighbours along the depth that move as one: two bytes for the tensor cores, four for
    // dot products, and else 1.
    int run;
    int64_t matrices;
    int64_t taps;        // That follow one another along the depth,
    int64_t column_taps; // and that lie side by side, as those of a spread convolution do.
    int64_t inputs;
    int64_t columns;
    int64_t padded_columns;
    // Before they are packed.
    int64_t matrix_stride;
    int64_t tap_stride;
    int64_t input_stride;
    int64_t column_stride;
} ulna_gpu_weights;

static inline bool ulna_gpu_uses_dot_products(const ulna_gpu_weights *weights) {
    return weights->run == 4;
}

// The columns of the packet that reads the packed weights best.
static inline int ulna_gpu_weights_width(const ulna_gpu_weights *weights) {
    return ulna_gpu_uses_dot_products(weights) ? 4 : ulna_gpu_widest(weights->dtype);
}

// The most products that add up to one output.
static inline int64_t ulna_gpu_count_terms(const ulna_gpu_weights *weights) {
    return weights->taps * weights->column_taps * weights->inputs;
}

// Whether the node multiplies its first input by its second. A recurrent layer starts so.
bool ulna_gpu_is_product(const ulna_node *node);
ulna_gpu_weights ulna_gpu_weights_of(const ulna_gpu *gpu, const ulna_node *node);
ulna_shape ulna_gpu_packed_shape(const ulna_gpu_weights *weights);
void ulna_gpu_submit_packing(ulna_gpu_step *step, const ulna_gpu_weights *weights,
                             const ulna_tensor *packed);

// Submits the product of each row of the node's input, or each pixel, and its weights. Returns the
// plain sums, as [rows, matrices, columns].
const ulna_tensor *ulna_gpu_submit_row_sums(ulna_gpu_step *step);

// Submits, to be built and never run, the program that a plain step would use at any shape. False
// if the node would need others too.
bool ulna_gpu_submit_probe(ulna_gpu_step *step);

// The epilogue from the sums of the step's last node, a product, to its output, as ops/product.h
// has it. `input_scales` is NULL unless the input was quantized as it came.
ulna_gpu_epilogue ulna_gpu_product_epilogue(ulna_gpu_step *step, ulna_dtype sum,
                                            const ulna_tensor *input_scales);

#endif
