// Fuzzes the ONNX reader. Its mutations follow Protobuf's nesting, with no need of the schema, and
// keep every enclosing length true.
#include "fuzz/fuzzer.h"

#include <string.h>

#include "base/arithmetic.h"

enum {
    VARINT = 0,
    FIXED_64 = 1,
    DELIMITED = 2,
    FIXED_32 = 5,
    MAX_DEPTH = 16,
    MAX_FIELD_BYTES = 16 << 10,
};

// Offsets in the file. A delimited field's length lies between `tag_end` and `content`.
typedef struct field {
    uint64_t tag;
    size_t start, tag_end, content, end;
} field;

// A field, after those that enclose it.
typedef struct path {
    field fields[MAX_DEPTH];
    int depth;
} path;

typedef struct search {
    test_random *random;
    const uint8_t *bytes;
    const path *like; // If not NULL, only a field with the same tags as this will do.
    path present, chosen;
    uint64_t candidates;
} search;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_exercise_model(bytes, size);
    return 0;
}

static bool read_field(const uint8_t *bytes, size_t start, size_t end, field *out_field) {
    uint64_t tag;
    uint64_t number;
    const size_t tag_end = start + fuzz_read_varint(bytes + start, end - start, &tag);
    const size_t number_bytes = fuzz_read_varint(bytes + tag_end, end - tag_end, &number);
    const uint64_t sizes[8] = {
        [VARINT] = number_bytes, [FIXED_64] = 8, [DELIMITED] = number, [FIXED_32] = 4};
    const bool is_delimited = tag % 8 == DELIMITED;
    const size_t content = tag_end + (is_delimited ? number_bytes : 0);
    *out_field = (field){tag, start, tag_end, content, content + sizes[tag % 8]};
    return tag >= 8 && tag < 256 && sizes[tag % 8] <= end - content && out_field->end > tag_end;
}

static bool is_message(const uint8_t *bytes, size_t start, size_t end) {
    for (field next = {.end = start}; next.end < end;) {
        if (!read_field(bytes, next.end, end, &next)) {
            return false;
        }
    }
    return true;
}

// Chooses evenly among the fields at any depth.
static void visit(search *s, size_t start, size_t end) {
    const int depth = s->present.depth;
    for (field next = {.end = start}; read_field(s->bytes, next.end, end, &next);) {
        if (s->like && next.tag != s->like->fields[depth].tag) {
            continue;
        }
        s->present.fields[depth] = next;
        s->present.depth = depth + 1;
        const bool is_last = depth + 1 == (s->like ? s->like->depth : MAX_DEPTH);
        if ((!s->like || is_last) && test_random_bits(s->random) % ++s->candidates == 0) {
            s->chosen = s->present;
        }
        if (!is_last && next.tag % 8 == DELIMITED && is_message(s->bytes, next.content, next.end)) {
            visit(s, next.content, next.end);
        }
    }
}

// Its depth is 0 if there is none.
static path choose(test_random *random, const uint8_t *bytes, size_t size, const path *like) {
    search s = {.random = random, .bytes = bytes, .like = like};
    visit(&s, 0, size);
    return s.chosen;
}

// Puts `count` bytes in place of those from `start` to `end`, which lie in the first `depth` fields
// of `place`. Returns the file's size.
static size_t splice(uint8_t *bytes, size_t size, const path *place, int depth, size_t start,
                     size_t end, const uint8_t *content, size_t count) {
    const size_t old_size = size;
    uint8_t length[FUZZ_MAX_VARINT_BYTES];
    for (;;) {
        memmove(bytes + start + count, bytes + end, size - end);
        memcpy(bytes + start, content, count);
        size = size + count - (end - start);
        if (depth-- == 0) {
            return size;
        }
        const field *outer = &place->fields[depth];
        count = fuzz_write_varint(outer->end - outer->content + size - old_size, length);
        content = length;
        start = outer->tag_end;
        end = outer->content;
    }
}

static bool has_room(size_t size, size_t added, size_t capacity) {
    return added + FUZZ_MAX_VARINT_BYTES < MAX_FIELD_BYTES &&
           size + added + 2 * MAX_DEPTH + 64 <= capacity;
}

static size_t mutate_content(test_random *random, uint64_t tag, uint8_t *content, size_t size) {
    if (tag % 8 == VARINT) {
        uint64_t old;
        fuzz_read_varint(content, size, &old);
        return fuzz_write_varint((uint64_t)fuzz_number(random, (int64_t)old), content);
    }
    const int64_t choice = test_random_int(random, 0, 3);
    if (tag % 8 != DELIMITED || (size % 4 == 0 && choice > 0) || choice == 3) {
        fuzz_mutate_in_place(random, content, size);
        return size;
    }
    // What libFuzzer makes of nothing is often a word of the dictionary.
    return LLVMFuzzerMutate(content, choice == 0 ? size : 0, size + 32);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    test_random random = {seed};
    const path place = choose(&random, bytes, size, NULL);
    const int64_t choice = test_random_int(&random, 0, 19);
    const field *last = &place.fields[ulna_max(place.depth - 1, 0)];
    if (!place.depth || choice == 0 || !has_room(size, last->end - last->start + 32, capacity)) {
        return LLVMFuzzerMutate(bytes, size, capacity);
    }
    uint8_t copy[MAX_FIELD_BYTES];
    if (choice < 5) { // The field is dropped, or repeated.
        memcpy(copy, bytes + last->start, last->end - last->start);
        return splice(bytes, size, &place, place.depth - 1, choice < 3 ? last->start : last->end,
                      last->end, copy, choice < 3 ? 0 : last->end - last->start);
    }
    memcpy(copy, bytes + last->content, last->end - last->content);
    const size_t count = mutate_content(&random, last->tag, copy, last->end - last->content);
    return splice(bytes, size, &place, place.depth - (last->tag % 8 != DELIMITED), last->content,
                  last->end, copy, count);
}

// A field of the second file replaces or joins one of the same kind in the first.
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out_bytes, size_t capacity,
                                 unsigned seed) {
    test_random random = {seed};
    const path place = choose(&random, first, first_size, NULL);
    const path donor = place.depth ? choose(&random, second, second_size, &place) : place;
    if (!donor.depth) {
        return 0;
    }
    const field *old = &place.fields[place.depth - 1];
    const field *gift = &donor.fields[donor.depth - 1];
    if (!has_room(first_size, gift->end - gift->start, capacity)) {
        return 0;
    }
    memcpy(out_bytes, first, first_size);
    return splice(out_bytes, first_size, &place, place.depth - 1,
                  test_random_int(&random, 0, 1) ? old->start : old->end, old->end,
                  second + gift->start, gift->end - gift->start);
}
