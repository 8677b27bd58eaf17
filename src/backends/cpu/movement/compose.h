// Reads through a copy, so that the tensor which it would make need not exist.
#ifndef ULNA_BACKENDS_CPU_MOVEMENT_COMPOSE_H
#define ULNA_BACKENDS_CPU_MOVEMENT_COMPOSE_H

#include "ops/copy.h"

// `first` writes all of the tensor that `second` reads. If one strided copy does the work of both,
// gives that, which may need simplifying, and returns true.
bool ulna_copy_compose(const ulna_copy *first, const ulna_copy *second, ulna_copy *out_copy);

#endif
