// Every rewrite. Each has a file of its own; optimize.c says when each runs.
#ifndef ULNA_PASSES_RULES_H
#define ULNA_PASSES_RULES_H

#include "passes/rewriter.h"

ulna_rule ulna_remove_identity;
ulna_rule ulna_fold_constant;
// Leaves dequantized and transposed constants, which their readers may yet take as they are.
ulna_rule ulna_fold_constant_but_weights;
ulna_rule ulna_fold_clamp;

#endif
