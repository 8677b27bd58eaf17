// Keeps the tests' models as seeds for the fuzzers.
#ifndef ULNA_TESTS_SUPPORT_SEED_H
#define ULNA_TESTS_SUPPORT_SEED_H

#include "ulna/ulna.h"

// Saves the model as it was built into $ULNA_SEEDS/ulna, if that folder exists.
void seed_keep(const ulna_model *model);

#endif
