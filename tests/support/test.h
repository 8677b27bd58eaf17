// What every C test includes first: cmocka, a check for statuses, and random numbers.
#ifndef ULNA_TESTS_SUPPORT_TEST_H
#define ULNA_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ulna/ulna.h"

// Declares a test that has no use for cmocka's state.
#define TEST(name) static void name(void **state __attribute__((unused)))

// Both run `call`, which may pass `&error`.
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        ulna_error error = {0};                                                                    \
        if ((call) != ULNA_OK) {                                                                   \
            test_fail(&error, __FILE__, __LINE__);                                                 \
        }                                                                                          \
    } while (0)
#define assert_fails(call, expected_status, expected_text)                                         \
    do {                                                                                           \
        ulna_error error = {0};                                                                    \
        assert_int_equal(call, expected_status);                                                   \
        test_expect_text(error.message, expected_text, __FILE__, __LINE__);                        \
    } while (0)

_Noreturn void test_fail(const ulna_error *error, const char *file, int line);
void test_expect_text(const char *text, const char *part, const char *file, int line);

// A seeded generator that gives the same numbers everywhere.
typedef struct test_random {
    uint64_t state;
} test_random;

uint64_t test_random_bits(test_random *random);
// Both ends are included.
int64_t test_random_int(test_random *random, int64_t low, int64_t high);
float test_random_float(test_random *random, float low, float high);

#endif
