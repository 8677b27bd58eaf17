// Failure reports and random numbers for the tests.
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

void test_fail(const ulna_error *error, const char *file, int line) {
    print_error("%s\n", error->message);
    _fail(file, line);
    abort();
}

void test_expect_text(const char *text, const char *part, const char *file, int line) {
    if (!strstr(text, part)) {
        print_error("\"%s\" lacks \"%s\"\n", text, part);
        _fail(file, line);
    }
}

// SplitMix64.
uint64_t test_random_bits(test_random *random) {
    random->state += UINT64_C(0x9E3779B97F4A7C15);
    uint64_t bits = random->state;
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

int64_t test_random_int(test_random *random, int64_t low, int64_t high) {
    return low + (int64_t)(test_random_bits(random) % (uint64_t)(high - low + 1));
}

float test_random_float(test_random *random, float low, float high) {
    return low + (high - low) * (float)(test_random_bits(random) >> 40) * 0x1p-24F;
}
