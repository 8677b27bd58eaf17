// The table of all operators.
#ifndef ULNA_OPS_REGISTRY_H
#define ULNA_OPS_REGISTRY_H

#include "graph/op.h"

// In order of name, ending with NULL.
extern const ulna_op *const ulna_ops[];

// NULL if there is none.
const ulna_op *ulna_op_find(const char *name);

#endif
