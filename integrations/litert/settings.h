// The delegate's options, under the Arm NN delegate's names or Ulna's own.
#ifndef ULNA_LITERT_SETTINGS_H
#define ULNA_LITERT_SETTINGS_H

#include "base/memory.h"

typedef struct ulna_litert_settings {
    ulna_memory *memory;
    ulna_options *options;  // All partitions share its threads.
    bool forbids_fallback;  // A node that Ulna cannot take is an error.
    bool explains_fallback; // Why it cannot goes to standard error.
} ulna_litert_settings;

// Fails unless one of the back ends opens. Clear `out_settings` even then.
ulna_status ulna_litert_settings_read(const char *const *names, const char *const *values,
                                      size_t count, ulna_litert_settings *out_settings,
                                      ulna_error *error);
void ulna_litert_settings_clear(const ulna_litert_settings *settings);

#endif
