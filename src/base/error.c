// Formats error messages.
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Names come from the model; this keeps a long one from crowding out the cause.
enum {
    MAX_CONTEXT_BYTES = 400
};

void ulna_error_set(ulna_error *error, ulna_status status, const char *format, ...) {
    if (!error) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void ulna_error_prefix(ulna_error *error, const char *format, ...) {
    if (!error) {
        return;
    }
    char context[MAX_CONTEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    const ulna_error cause = *error;
    ulna_error_set(error, cause.status, "%s: %s", context, cause.message);
}

void ulna_error_append(ulna_error *error, const char *format, ...) {
    if (!error) {
        return;
    }
    const size_t length = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}
