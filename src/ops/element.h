// Reading and writing one element of a tensor of any type, at any alignment. This is how one
// reference kernel serves every type. `index` counts elements in row-major order.
#ifndef ULNA_OPS_ELEMENT_H
#define ULNA_OPS_ELEMENT_H

#include "graph/build.h"

// The value that an element stands for: a quantized one is dequantized, in float32.
double ulna_get_real(const ulna_tensor *tensor, int64_t index);
// Rounds to a float type; quantizes; or truncates and saturates to a plain integer, NaN giving 0.
void ulna_set_real(ulna_tensor *tensor, int64_t index, double value);

// The stored integer of an integer, quantized or bool tensor. uint64 keeps its bits.
int64_t ulna_get_integer(const ulna_tensor *tensor, int64_t index);
// Keeps the low bits; bool takes `value != 0`.
void ulna_set_integer(ulna_tensor *tensor, int64_t index, int64_t value);

// Copies an element's bits between tensors of one dtype.
void ulna_copy_element(ulna_tensor *target, int64_t target_index, const ulna_tensor *source,
                       int64_t source_index);

// Which of a quantized tensor's scales and zero points an element has.
int64_t ulna_scale_index(const ulna_tensor *tensor, int64_t index);

// A constant of rank 0 that holds `value`, as ulna_set_real stores it.
ulna_tensor *ulna_build_scalar(ulna_builder *builder, const ulna_type *type, double value);

#endif
