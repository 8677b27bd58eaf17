// Which kernels do one elementwise node's work.
#ifndef ULNA_BACKENDS_CPU_ELEMENTWISE_RECIPE_H
#define ULNA_BACKENDS_CPU_ELEMENTWISE_RECIPE_H

#include "backends/cpu/cast.h"

enum {
    ULNA_RECIPE_LENGTH = 5
};

// Each operand first goes through its widening. The first kernel then takes them all, and each
// later one the result before it. A NULL kernel is skipped.
typedef struct ulna_recipe {
    int operand_count;
    ulna_mapper widenings[ULNA_MAP_OPERANDS];
    int wide_bytes; // The size of a widened element.
    int length;
    ulna_mapper mappers[ULNA_RECIPE_LENGTH];
    int result_bytes[ULNA_RECIPE_LENGTH];
    double cycles; // For each element.
} ulna_recipe;

// False if the node is not elementwise, or has types that no kernel takes.
bool ulna_recipe_for(const ulna_cpu *cpu, const ulna_node *node, ulna_recipe *out_recipe);

// Makes the table that the node's recipe may need.
ulna_status ulna_recipe_compile(ulna_node *node, ulna_arena *arena, ulna_error *error);

#endif
