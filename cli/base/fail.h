// How the command fails. A fault that ends the command exits on the spot. Readers of input files
// return false and fill a `ulna_error` instead, so that their caller can skip the file.
#ifndef CLI_BASE_FAIL_H
#define CLI_BASE_FAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <ulna/ulna.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    EXIT_USAGE = 2
};

PRINTF_LIKE(1) void warn(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void fail(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void fail_usage(const char *format, ...);

// Fails with the library's message unless `status` is ULNA_OK.
void check(ulna_status status, const ulna_error *error);

PRINTF_LIKE(2) void describe_error(ulna_error *error, const char *format, ...);
// Describes why a file cannot be used, and is false: `return REFUSE(error, ...)`.
#define REFUSE(error, ...) (describe_error(error, __VA_ARGS__), false)

// Both fail rather than return NULL. `allocate` zeroes the memory.
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
// Makes room for item number `count` in an array that only this function has sized.
__attribute__((returns_nonnull)) void *grow(void *items, size_t count, size_t size);

#endif
