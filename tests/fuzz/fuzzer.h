// What libFuzzer and a fuzzer expect of each other, and what the fuzzers share.
#ifndef ULNA_TESTS_FUZZ_FUZZER_H
#define ULNA_TESTS_FUZZ_FUZZER_H

#include "support/test.h"

// A fuzzer defines the first, and may define the others.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerInitialize(int *count, char ***arguments);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out_bytes, size_t capacity,
                                 unsigned seed);
// libFuzzer's own mutation, which knows the dictionary and what the code compared the bytes with.
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

// Loads, inspects, compiles and runs a model within tight limits. Any of that may be refused.
void fuzz_exercise_model(const uint8_t *bytes, size_t size);

// What a size, an index or an axis that was `old` might become: a near or small number, or one at
// the edge of a type.
int64_t fuzz_number(test_random *random, int64_t old);
// Changes a few bytes and moves none, so that a FlatBuffer's offsets stay true.
void fuzz_mutate_in_place(test_random *random, uint8_t *bytes, size_t size);

// Each returns the number of bytes; reading gives 0 for a varint with no end.
enum {
    FUZZ_MAX_VARINT_BYTES = 10
};
size_t fuzz_read_varint(const uint8_t *bytes, size_t size, uint64_t *out_value);
size_t fuzz_write_varint(uint64_t value, uint8_t *out_bytes);

// Plans and tunes a small model on the fake OpenCL driver, with its cache in `folder`.
void fuzz_use_gpu_cache(const char *folder);

#endif
