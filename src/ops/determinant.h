// The determinant.
#ifndef ULNA_OPS_DETERMINANT_H
#define ULNA_OPS_DETERMINANT_H

#include "graph/op.h"

// Input: a float x [..., n, n]. The output has its leading axes.
extern const ulna_op ulna_op_determinant;

#endif
