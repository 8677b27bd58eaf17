// Builds a small network through the public API, runs it on `ref` and on `cpu`, and checks its
// outputs against values that the test writes out.
//
// A tensor is described as "float32[2,3]", or with a scale and a zero point as "uint8/0.5/10[4]".
// Its values are a text of stored numbers, as "1 -2.5 inf"; NULL counts up from 0.
#ifndef ULNA_TESTS_BUILDER_RIG_H
#define ULNA_TESTS_BUILDER_RIG_H

#include "support/test.h"

#include "ulna/builder.h"

// The network that is being built. The first use after a check starts a new one.
ulna_network *rig_network(void);
#define LAYER(...) ULNA_LAYER(rig_network(), __VA_ARGS__)
#define ON ULNA_INPUTS

const ulna_type *rig_type(const char *description);
const ulna_tensor *rig_input(const char *description, const char *values);
const ulna_tensor *rig_constant(const char *description, const char *values);

// Makes the tensor an output. Floats must be within 1e-5, or as near as their type allows.
void rig_expect(const ulna_tensor *tensor, const char *description, const char *values);

// Each ends the network, at the caller's line.
#define rig_check() rig_check_at(__FILE__, __LINE__)
#define rig_check_refused(text) rig_check_refused_at(text, __FILE__, __LINE__)
void rig_check_at(const char *file, int line);
// Building, or else every run, must fail with a message that has `text`.
void rig_check_refused_at(const char *text, const char *file, int line);

#endif
