// The stage's model, made with the public builder.
#ifndef ULNA_TESTS_RUNTIME_NETWORK_H
#define ULNA_TESTS_RUNTIME_NETWORK_H

#include "runtime/stage.h"

#include "ulna/builder.h"

// A network that has the stage's options.
ulna_network *stage_network(void);
const ulna_tensor *stage_network_input(ulna_network *network, const int64_t *dims, int rank);
// A float32 constant whose elements are all `value`.
const ulna_tensor *stage_network_filled(ulna_network *network, float value, const int64_t *dims,
                                        int rank);
// Gives the network one output and frees it. On success it is the stage's model.
ulna_status stage_network_finish(ulna_network *network, const ulna_tensor *output,
                                 ulna_error *error);

#endif
