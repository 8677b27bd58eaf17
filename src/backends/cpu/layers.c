// Which layer runs which operator.
#include "backends/cpu/layers.h"

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

static const struct {
    const ulna_op *op;
    const ulna_cpu_layer *layer;
} LAYERS[] = {
    {&ulna_op_conv, &ulna_cpu_conv},           {&ulna_op_conv_transpose, &ulna_cpu_conv_transpose},
    {&ulna_op_matmul, &ulna_cpu_matmul},       {&ulna_op_binary, &ulna_cpu_elementwise},
    {&ulna_op_convert, &ulna_cpu_elementwise}, {&ulna_op_lookup, &ulna_cpu_elementwise},
    {&ulna_op_select, &ulna_cpu_elementwise},  {&ulna_op_unary, &ulna_cpu_elementwise},
};

const ulna_cpu_layer *ulna_cpu_layer_for(const ulna_op *op) {
    for (size_t i = 0; i < ULNA_COUNT_OF(LAYERS); i++) {
        if (LAYERS[i].op == op) {
            return LAYERS[i].layer;
        }
    }
    return NULL;
}
