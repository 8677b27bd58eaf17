// A value that a loop lengthens on each turn grows in place, so that the loop takes linear time.
#ifndef ULNA_RUNTIME_APPENDS_H
#define ULNA_RUNTIME_APPENDS_H

#include "graph/model.h"
#include "runtime/value.h"

// Input: rows. As an output of a loop's body, it stands for the carried value followed by them.
extern const ulna_op ulna_op_rows_to_append;

// Puts that operator in the place of each concat that does no more.
ulna_status ulna_find_appends(ulna_model *model, ulna_error *error);

// Lengthens the first axis of `value`, which may grow to `max_bytes`.
ulna_status ulna_append_rows(ulna_value *value, const ulna_tensor *rows, double max_bytes,
                             ulna_memory *memory, ulna_error *error);

#endif
