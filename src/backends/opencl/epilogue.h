// The epilogue that ends a kernel, as kernels/epilogue.cl runs it. A planner starts one, adds the
// links that its own layer needs, such as a bias and a clamp, and ends it; ending takes on the
// elementwise layers that follow.
//
// A link is an expression in OpenCL C. The numbers that it uses are arguments of the kernel, so
// epilogues of one form share a program.
#ifndef ULNA_BACKENDS_OPENCL_EPILOGUE_H
#define ULNA_BACKENDS_OPENCL_EPILOGUE_H

#include "backends/opencl/step.h"
#include "ops/quantized.h"

// An expression. It is returned by value, so that it can stand in a format's arguments.
typedef struct ulna_gpu_term {
    char text[96];
} ulna_gpu_term;

typedef struct ulna_gpu_operand {
    const ulna_tensor *tensor;
    ulna_gpu_term place; // Empty for a table.
    bool is_packet;      // Neighbouring outputs have neighbouring elements, not the same one.
} ulna_gpu_operand;

enum {
    ULNA_GPU_MAX_FUSED = 8
};

typedef struct ulna_gpu_epilogue {
    ulna_gpu_step *step;
    const ulna_tensor *output;
    ulna_dtype start;
    bool knows_channel; // The kernel passes each element's last coordinate to the epilogue.
    bool may_grow;      // True at the start, unless the step is plain.
    int max_width;      // That the operands allow.
    bool is_precise;    // The kernel or a link needs all the bits of kernels/double_float.cl.
    bool is_full;       // Something did not fit.

    ulna_gpu_term value; // The latest.
    int link_count;
    ulna_gpu_text links;
    ulna_gpu_scalars scalars;
    int scalar_count;
    ulna_gpu_operand operands[ULNA_GPU_OPERANDS];
    int operand_count;
    // The outputs of the layers so far, and their values.
    const ulna_tensor *results[1 + ULNA_GPU_MAX_FUSED];
    ulna_gpu_term result_values[1 + ULNA_GPU_MAX_FUSED];
    int result_count;
} ulna_gpu_epilogue;

// The kernel computes values of the type `start`, on the way to `output`.
ulna_gpu_epilogue ulna_gpu_epilogue_start(ulna_gpu_step *step, ulna_dtype start,
                                          const ulna_tensor *output);
// An epilogue with no links stores its values as the type `start`, which moves any bits of that
// size.
//
// Hands the epilogue to a launch, with `output` and the operands as its buffers. If `output` is
// that of the step's last node, the epilogue first grows as far as it can, and may then write into
// a concat. Returns WIDTH: the largest of 8, 4 and 1 that divides `run`, a count of neighbours that
// the kernel could finish together, and is at most `max_width`.
int ulna_gpu_epilogue_end(ulna_gpu_epilogue *epilogue, ulna_gpu_launch *launch, int64_t run,
                          int max_width);
// The whole epilogue of a kernel that makes its node's output one float at a time.
void ulna_gpu_end_floats(ulna_gpu_launch *launch, bool is_precise);

// ---- Terms --------------------------------------------------------------------------------------

ulna_gpu_term ulna_gpu_real(ulna_gpu_epilogue *epilogue, float value);
ulna_gpu_term ulna_gpu_integer(ulna_gpu_epilogue *epilogue, int32_t value);
// The element, for each output, of a tensor that broadcasts to the output.
ulna_gpu_term ulna_gpu_element(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor);
// Has later links take the latest value as that element. A planner may do so once.
void ulna_gpu_name_value(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor);
// The element, as the real number that it stands for.
ulna_gpu_term ulna_gpu_real_element(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor);
// For a tensor of any shape that has an element for each position along the output's last axis.
ulna_gpu_term ulna_gpu_channel_element(ulna_gpu_epilogue *epilogue, const ulna_tensor *tensor);
ulna_gpu_term ulna_gpu_lookup(ulna_gpu_epilogue *epilogue, const ulna_tensor *table,
                              const char *index);

// ---- Links --------------------------------------------------------------------------------------

// Makes an expression the epilogue's latest value, as what kernels compute with for `dtype`.
ulna_gpu_term ulna_gpu_link(ulna_gpu_epilogue *epilogue, ulna_dtype dtype, const char *format, ...)
    ULNA_PRINTF(3);
// These take the latest value to what `output` stores. It is in steps of the output's scale; or it
// is a real number or a plain integer. `clamp` may be NULL.
void ulna_gpu_link_requantize(ulna_gpu_epilogue *epilogue, const ulna_type *output,
                              const ulna_clamp *clamp);
void ulna_gpu_link_result(ulna_gpu_epilogue *epilogue, const ulna_type *output,
                          const ulna_clamp *clamp);

// ULNA_OK if kernels can compute with the tensor's type, or it is NULL; else the reason.
ulna_status ulna_gpu_supports_type(const ulna_tensor *tensor, ulna_error *reason);
// Whether a node can be a link, with the reason if not; and the links for one that can.
ulna_status ulna_gpu_supports_link(const ulna_node *node, ulna_error *reason);
void ulna_gpu_link_node(ulna_gpu_epilogue *epilogue, const ulna_node *node);

// The largest of 8, 4 and 1 that divides `run` and is at most `max_width`.
int ulna_gpu_packet_width(int64_t run, int max_width);

#endif
