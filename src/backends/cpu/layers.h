// The CPU back end's layers, each in the file of its name.
#ifndef ULNA_BACKENDS_CPU_LAYERS_H
#define ULNA_BACKENDS_CPU_LAYERS_H

#include "backends/cpu/cpu.h"

extern const ulna_cpu_layer ulna_cpu_conv;
extern const ulna_cpu_layer ulna_cpu_conv_transpose;
extern const ulna_cpu_layer ulna_cpu_elementwise;
extern const ulna_cpu_layer ulna_cpu_matmul;

// NULL if there is none.
const ulna_cpu_layer *ulna_cpu_layer_for(const ulna_op *op);

#endif
