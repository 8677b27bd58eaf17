// Reporting failures. An error is made where the cause is known, and gains context on the way up.
#ifndef ULNA_BASE_ERROR_H
#define ULNA_BASE_ERROR_H

#include <inttypes.h>

#include "ulna/ulna.h"

#define ULNA_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// Returns from the calling function if `call` fails.
#define ULNA_TRY(call)                                                                             \
    do {                                                                                           \
        const ulna_status tried_ = (call);                                                         \
        if (tried_ != ULNA_OK) {                                                                   \
            return tried_;                                                                         \
        }                                                                                          \
    } while (0)

// Describes a failure in `error`, which may be NULL, and has the value `status`. It is a macro so
// that compilers and analyzers see that value.
#define ulna_fail(error, status, ...) (ulna_error_set(error, status, __VA_ARGS__), (status))

void ulna_error_set(ulna_error *error, ulna_status status, const char *format, ...) ULNA_PRINTF(3);

// Puts "context: " before the message.
void ulna_error_prefix(ulna_error *error, const char *format, ...) ULNA_PRINTF(2);

// Adds to the end of the message.
void ulna_error_append(ulna_error *error, const char *format, ...) ULNA_PRINTF(2);

#endif
