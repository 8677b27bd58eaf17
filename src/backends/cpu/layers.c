// Which layer runs which operator.
#include "backends/cpu/layers.h"

static const struct {
    const ulna_op *op;
    const ulna_cpu_layer *layer;
} LAYERS[] = {
    {NULL, NULL},
};

const ulna_cpu_layer *ulna_cpu_layer_for(const ulna_op *op) {
    for (size_t i = 0; i < ULNA_COUNT_OF(LAYERS); i++) {
        if (LAYERS[i].op == op) {
            return LAYERS[i].layer;
        }
    }
    return NULL;
}
