// Makes the stage's model with the public builder.
#include "runtime/network.h"

#include <stdlib.h>

ulna_network *stage_network(void) {
    ulna_network *network;
    assert_ok(ulna_network_create(stage.options, &network, &error));
    return network;
}

const ulna_tensor *stage_network_input(ulna_network *network, const int64_t *dims, int rank) {
    return ulna_network_input(network, NULL, ulna_network_type(network, ULNA_FLOAT32), dims, rank);
}

const ulna_tensor *stage_network_filled(ulna_network *network, float value, const int64_t *dims,
                                        int rank) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        count *= (size_t)dims[axis];
    }
    float *values = test_malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = value;
    }
    const ulna_tensor *constant =
        ulna_network_constant(network, ulna_network_type(network, ULNA_FLOAT32), dims, rank, values,
                              count * sizeof *values);
    test_free(values);
    return constant;
}

ulna_status stage_network_finish(ulna_network *network, const ulna_tensor *output,
                                 ulna_error *error) {
    ulna_network_output(network, NULL, output);
    ulna_model_free(stage.model);
    const ulna_status status = ulna_network_finish(network, &stage.model, error);
    ulna_network_free(network);
    return status;
}
