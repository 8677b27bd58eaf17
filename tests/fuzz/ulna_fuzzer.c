// Fuzzes the reader of .ulna files, and through it every operator with any attributes and shapes.
#include "fuzz/fuzzer.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "formats/ulna/layout.h"

enum {
    MAX_LIST = FUZZ_MAX_VARINT_BYTES - 1
};

// Packed weights are used only where they lie as they would in a mapped file.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    void *copy;
    assert_int_equal(posix_memalign(&copy, ULNA_ALIGNMENT, size), 0);
    fuzz_exercise_model(memcpy(copy, bytes, size), size);
    free(copy);
    return 0;
}

// Gives a varint of a section a new value. What follows it moves, so the section is first copied
// to the end of the file, unless it is there.
static size_t change_number(test_random *random, ulna_file_section *section, uint8_t *bytes,
                            size_t size, size_t capacity) {
    const size_t start = section->offset + section->size == size ? section->offset : size;
    if (start + section->size + FUZZ_MAX_VARINT_BYTES > capacity) {
        return size;
    }
    memmove(bytes + start, bytes + section->offset, section->size);
    size = start + section->size;

    size_t at = start + test_random_bits(random) % section->size;
    while (at > start && bytes[at - 1] >= 0x80) {
        at--;
    }
    uint64_t old;
    size_t old_end = at + fuzz_read_varint(bytes + at, size - at, &old);
    uint64_t value = (uint64_t)fuzz_number(random, (int64_t)old);
    value &= test_random_int(random, 0, 3) && (int64_t)value < 0 ? UINT32_MAX : INT64_MAX;
    // Were it a rank or a count, the list after it would have to follow suit.
    const bool resizes_list = old <= MAX_LIST && value <= MAX_LIST && test_random_int(random, 0, 1);
    uint8_t varint[FUZZ_MAX_VARINT_BYTES];
    size_t count = fuzz_write_varint(value, varint);
    for (uint64_t i = value, dropped; resizes_list && i < old; i++) {
        old_end += fuzz_read_varint(bytes + old_end, size - old_end, &dropped);
    }
    for (uint64_t i = old; resizes_list && i < value; i++) {
        varint[count++] = (uint8_t)test_random_int(random, 0, 3);
    }
    memmove(bytes + at + count, bytes + old_end, size - old_end);
    memcpy(bytes + at, varint, count);
    size = at + count + size - old_end;
    section->offset = start;
    section->size = size - start;
    return size;
}

// Changes an entry, which still passes its check, or else any of the section's bytes.
static void change_packings(test_random *random, uint8_t *section, size_t size) {
    const size_t count = ulna_file_packing_count(section, size);
    if (count == 0 || test_random_int(random, 0, 1)) {
        fuzz_mutate_in_place(random, section, size);
        return;
    }
    ulna_file_packing entry;
    uint8_t *place =
        section + sizeof(ulna_file_packings) + test_random_bits(random) % count * sizeof entry;
    fuzz_mutate_in_place(random, place, sizeof entry);
    memcpy(&entry, place, sizeof entry);
    entry.check = ulna_file_packing_check(&entry);
    memcpy(place, &entry, sizeof entry);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    test_random random = {seed};
    ulna_file_header header = {0};
    ulna_file_section section = {0};
    memcpy(&header, bytes, size < sizeof header ? 0 : sizeof header);
    const size_t index =
        header.section_count ? test_random_bits(&random) % header.section_count : 0;
    const size_t entry = sizeof header + index * sizeof section;
    if (entry + sizeof section <= size) {
        memcpy(&section, bytes + entry, sizeof section);
    }
    if (!section.size || section.offset > size || section.size > size - section.offset ||
        test_random_int(&random, 0, 19) == 0) {
        return LLVMFuzzerMutate(bytes, size, capacity);
    }
    if (memcmp(section.tag, ULNA_SECTION_PACKINGS, sizeof section.tag) == 0) {
        change_packings(&random, bytes + section.offset, section.size);
        return size;
    }
    const bool is_data = memcmp(section.tag, ULNA_SECTION_DATA, sizeof section.tag) == 0;
    if (is_data || test_random_int(&random, 0, 7) == 0) {
        fuzz_mutate_in_place(&random, bytes + section.offset, section.size);
        return size;
    }
    size = change_number(&random, &section, bytes, size, capacity);
    memcpy(bytes + entry, &section, sizeof section);
    return size;
}
