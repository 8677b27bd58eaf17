// The optimizer: rewrites of a model's graphs that serve every back end.
#ifndef ULNA_PASSES_PASSES_H
#define ULNA_PASSES_PASSES_H

#include "graph/model.h"

// Rewrites a copy of a model in place. The graphs keep their inputs and outputs, and quantized
// graphs their exact results.
ulna_status ulna_optimize(ulna_model *model, ulna_error *error);

// Has an optimized model's float32 layers work in float16. Its inputs and outputs keep their types.
ulna_status ulna_narrow_to_half(ulna_model *model, ulna_error *error);

#endif
