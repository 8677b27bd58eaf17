// Each C file of kernels is a family, with a function that fills its slots of the table.
// cmake/kernels.cmake lists the files of each instruction set, and isa.c calls their functions.
#ifndef ULNA_KERNELS_GENERIC_FAMILIES_H
#define ULNA_KERNELS_GENERIC_FAMILIES_H

#include "backends/cpu/kernels/vector.h"

// A name from the complete set of kernels that this one adds to, or is.
#define FOR_BASE_ISA(name) ULNA_JOIN(name, ULNA_BASE_ISA)

// Begins the function of the file NAME.c: ULNA_FILL(NAME) { kernels->... }. The linker keeps cold
// functions together, so filling the table does not page in every kernel.
#define ULNA_FILL(family)                                                                          \
    __attribute__((cold)) void ULNA_FOR_ISA(ulna_fill_##family)(ulna_kernels * kernels)

#endif
