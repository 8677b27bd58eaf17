// The mutations that the formats share.
#include "fuzz/fuzzer.h"

#include <string.h>

#include "base/arithmetic.h"

static void mutate_word(test_random *random, uint8_t *bytes, size_t size) {
    static const uint32_t FLOATS[] = {0x7FC00000, 0x7F800000, 0xFF800000, 0x7F7FFFFF,
                                      0x00800000, 0xBF800000, 0x4F000000, 0x5F000000};
    const size_t widths[] = {1, 2, 4, 4, 4, 4, 4, 8};
    const size_t width = widths[test_random_bits(random) % ULNA_COUNT_OF(widths)];
    if (width <= size) {
        uint8_t *word = bytes + test_random_bits(random) % (size / width) * width;
        int64_t value = 0;
        memcpy(&value, word, width);
        const bool looks_like_float = width == 4 && (value & 0x7FFFFFFF) >> 28 == 3;
        value = looks_like_float ? FLOATS[test_random_bits(random) % ULNA_COUNT_OF(FLOATS)]
                                 : fuzz_number(random, value);
        memcpy(word, &value, width);
    }
}

void fuzz_mutate_in_place(test_random *random, uint8_t *bytes, size_t size) {
    if (size < 16 || test_random_int(random, 0, 5)) {
        mutate_word(random, bytes, size);
        return;
    }
    const size_t span = (size_t)test_random_int(random, 1, 16);
    LLVMFuzzerMutate(bytes + test_random_bits(random) % (size - span + 1), span, span);
}

size_t fuzz_read_varint(const uint8_t *bytes, size_t size, uint64_t *out_value) {
    *out_value = 0;
    for (size_t i = 0; i < size && i < FUZZ_MAX_VARINT_BYTES; i++) {
        *out_value |= (uint64_t)(bytes[i] & 0x7F) << 7 * i;
        if (bytes[i] < 0x80) {
            return i + 1;
        }
    }
    return 0;
}

size_t fuzz_write_varint(uint64_t value, uint8_t *out_bytes) {
    size_t count = 0;
    for (; value >= 0x80; value >>= 7) {
        out_bytes[count++] = (uint8_t)(value | 0x80);
    }
    out_bytes[count] = (uint8_t)value;
    return count + 1;
}
