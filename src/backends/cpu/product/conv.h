// Convolution nodes as products, and the algorithms that run them.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_CONV_H
#define ULNA_BACKENDS_CPU_PRODUCT_CONV_H

#include "backends/cpu/product/direct.h"

// The operands of a convolution, transposed or not, whose weights' shape is known.
ulna_operands ulna_conv_operands(const ulna_node *node);
ulna_operands ulna_matmul_operands(const ulna_node *node); // Likewise.
ulna_cpu_supports ulna_conv_supports;

// Where the pixels of one phase of a transposed convolution lie in its output.
typedef struct ulna_phase_layout {
    ptrdiff_t first_byte;
    ptrdiff_t entry_bytes;
    ptrdiff_t stride_bytes[ULNA_MAX_SPATIAL];
} ulna_phase_layout;

// `window` is the phase's own.
static inline ptrdiff_t ulna_conv_phase_offset(const ulna_phase_layout *layout,
                                               const ulna_window *window, int64_t row) {
    ptrdiff_t offset = layout->first_byte;
    for (int axis = ULNA_WIDTH; axis >= 0; row /= window->axes[axis--].output) {
        offset += row % window->axes[axis].output * layout->stride_bytes[axis];
    }
    return offset + row * layout->entry_bytes;
}

// A convolution's product, with the elementwise nodes after it taken in.
ulna_status ulna_conv_product(const ulna_cpu *cpu, ulna_node *node,
                              const ulna_plan_context *context, ulna_product *out_product,
                              ulna_error *error);
// Plans the direct algorithm for one.
ulna_status ulna_conv_direct(const ulna_product *product, ulna_arena *arena,
                             ulna_direct **out_direct, ulna_error *error);

// How many of the input's pixels share a range, if it is quantized as it comes.
int64_t ulna_conv_range_pixels(const ulna_product *product);

// Whether each output pixel reads just the input pixel of the same position.
bool ulna_window_is_pointwise(const ulna_window *window);

// Plans a matmul of two float32 inputs without packing either, if that is the quicker way.
bool ulna_unpacked_matmul_pays(const ulna_product *product, const ulna_node *node);
ulna_status ulna_unpacked_matmul_plan(const ulna_direct *direct, const ulna_node *node,
                                      const ulna_plan_context *context, ulna_step_spec *out_step,
                                      ulna_error *error);

// The other way to run a transposed convolution than by phases. The choice, and the operands of its
// one filter, need only the shape of the weights.
bool ulna_overlap_add_pays(const ulna_cpu *cpu, const ulna_node *node);
ulna_operands ulna_overlap_add_operands(const ulna_node *node);
ulna_status ulna_overlap_add_plan(const ulna_cpu *cpu, const ulna_node *node,
                                  const ulna_plan_context *context, ulna_step_spec *out_step,
                                  ulna_error *error);

bool ulna_winograd_pays(const ulna_product *product, int threads);
ulna_status ulna_winograd_plan(const ulna_product *product, const ulna_plan_context *context,
                               ulna_step_spec *out_step, ulna_error *error);

// The same, for a window that lies along one axis.
bool ulna_winograd_1d_pays(const ulna_product *product, int threads);
ulna_status ulna_winograd_1d_plan(const ulna_product *product, const ulna_plan_context *context,
                                  ulna_step_spec *out_step, ulna_error *error);

// The depthwise convolution that directly follows `product` and alone reads it, if the two can run
// as one step; else NULL.
ulna_node *ulna_depthwise_follower(const ulna_product *product, const ulna_plan_context *context);
// Plans a depthwise convolution, after `expand` unless that is NULL.
ulna_status ulna_depthwise_plan(const ulna_product *expand, const ulna_product *depthwise,
                                const ulna_plan_context *context, ulna_step_spec *out_step,
                                ulna_error *error);

#endif
