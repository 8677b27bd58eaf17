// Fills a table with every family of one instruction set.
#include "backends/cpu/kernels/generic/families.h"

ULNA_FILL(all) {
    kernels->lanes = LANES;
#define CALL_FAMILY(family) ULNA_FOR_ISA(ulna_fill_##family)(kernels);
    ULNA_FAMILIES(CALL_FAMILY)
}
