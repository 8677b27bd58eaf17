// Quantizing by tensors of scales and zero points, as ONNX does where they are not constant, is
// four nodes: divide, round, add and convert. One kernel does them all.
#ifndef ULNA_BACKENDS_CPU_ELEMENTWISE_QUANTIZING_H
#define ULNA_BACKENDS_CPU_ELEMENTWISE_QUANTIZING_H

#include "backends/cpu/elementwise/lowering.h"

// If they are the first nodes of the chain from `node` to `last`, this returns the fourth, and
// gives the kernel and its operands. Otherwise it returns NULL.
const ulna_node *ulna_match_quantizing(const ulna_cpu *cpu, const ulna_node *node,
                                       const ulna_node *last, ulna_lowering *out_lowering,
                                       ulna_tensor *out_operands[ULNA_MAP_OPERANDS]);

#endif
