// A float matmul's quantized weights, which stay on the device in the bits that they are stored in.
// kernels/codes.cl has the layout. Their columns are in the order of packed weights.
#ifndef ULNA_BACKENDS_OPENCL_PLANNERS_COMPRESSED_H
#define ULNA_BACKENDS_OPENCL_PLANNERS_COMPRESSED_H

#include "backends/opencl/planners/weights.h"

typedef struct ulna_gpu_compressed {
    int bits;
    int64_t block;      // The depth that shares a scale.
    int32_t zero_point; // Unless each block has its own. Codes count from the lowest value.
    ulna_dtype scale_dtype;
    // All parts are in one tensor of words, since each buffer makes a launch slower. They start at
    // these words, which are 0 for a part that is absent.
    int64_t scales_at;
    int64_t zero_points_at;
    int64_t code_book_at;
    ulna_tensor words;
} ulna_gpu_compressed;

bool ulna_gpu_can_compress(const ulna_gpu *gpu, const ulna_node *node);
// Puts the weights of such a node on the device.
ulna_status ulna_gpu_compress(ulna_gpu *gpu, const ulna_node *node,
                              const ulna_compile_context *context,
                              const ulna_gpu_compressed **out_weights, ulna_error *error);

// Gives a launch the buffers, defines and parameters of kernels/codes.cl.
void ulna_gpu_bind_compressed(ulna_gpu_launch *launch, const ulna_gpu_compressed *weights,
                              ulna_gpu_matvec *parameters);
// As ulna_gpu_submit_packing, from the compressed weights of the step's node.
void ulna_gpu_submit_expansion(ulna_gpu_step *step, const ulna_gpu_weights *form,
                               const ulna_tensor *packed);

#endif
