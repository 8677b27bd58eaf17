// Small integer helpers, and arithmetic that reports overflow.
#ifndef ULNA_BASE_ARITHMETIC_H
#define ULNA_BASE_ARITHMETIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ULNA_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Each stores the result, for operands of any integer type, and is true if it did not fit.
#define ulna_add_overflows(a, b, out_sum) __builtin_add_overflow(a, b, out_sum)
#define ulna_multiply_overflows(a, b, out_product) __builtin_mul_overflow(a, b, out_product)

static inline int64_t ulna_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t ulna_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ulna_clip(int64_t value, int64_t low, int64_t high) {
    return ulna_min(ulna_max(value, low), high);
}

// For value >= 0 and divisor > 0.
static inline int64_t ulna_divide_up(int64_t value, int64_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline int64_t ulna_round_up(int64_t value, int64_t multiple) {
    return ulna_divide_up(value, multiple) * multiple;
}

#endif
