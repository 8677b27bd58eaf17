// Reads FlatBuffers in place, at any alignment, checking each access against the buffer's bounds.
//
// Damage is sticky: a read that would leave the buffer marks it and gives the default, as if the
// field were absent. So a reader runs straight through, and asks ulna_flat_check at the end.
#ifndef ULNA_FORMATS_FLATBUFFER_H
#define ULNA_FORMATS_FLATBUFFER_H

#include <string.h>

#include "base/error.h"

typedef struct ulna_flat_buffer {
    const uint8_t *bytes;
    size_t size;
    // Offsets may share their targets, so a small file can describe a huge one. Every item of every
    // vector that is opened is charged to this.
    uint64_t items_left;
    const char *damage; // NULL while all is well.
    uint64_t damage_offset;
} ulna_flat_buffer;

// An absent table has position 0 and no fields.
typedef struct ulna_flat_table {
    ulna_flat_buffer *buffer;
    size_t position;
    size_t vtable;
    size_t field_count;
} ulna_flat_table;

// An absent vector has NULL bytes and no items.
typedef struct ulna_flat_vector {
    ulna_flat_buffer *buffer;
    const uint8_t *bytes;
    int32_t count;
    size_t item_bytes;
} ulna_flat_vector;

ulna_flat_buffer ulna_flat_open(const uint8_t *bytes, size_t size);
ulna_status ulna_flat_check(const ulna_flat_buffer *buffer, ulna_error *error);
// The bytes from `offset`; or NULL, marking the buffer, if they are not all there.
const uint8_t *ulna_flat_range(ulna_flat_buffer *buffer, uint64_t offset, uint64_t size);
ulna_flat_table ulna_flat_root(ulna_flat_buffer *buffer);

// `field` is a field's number in the schema.
uint8_t ulna_flat_byte(ulna_flat_table table, int field, uint8_t fallback);
int32_t ulna_flat_int32(ulna_flat_table table, int field, int32_t fallback);
uint64_t ulna_flat_uint64(ulna_flat_table table, int field);
float ulna_flat_float(ulna_flat_table table, int field, float fallback);
// Terminated; empty if absent.
const char *ulna_flat_text(ulna_flat_table table, int field);
ulna_flat_table ulna_flat_child(ulna_flat_table table, int field);
ulna_flat_vector ulna_flat_scalars(ulna_flat_table table, int field, size_t item_bytes);
ulna_flat_vector ulna_flat_tables(ulna_flat_table table, int field);
// A vector of bytes that will be borrowed and not iterated over, and so is not charged.
ulna_flat_vector ulna_flat_bytes(ulna_flat_table table, int field);

// Writers leave out a field that has its default value, so one that is present says something. This
// refuses a table with a field whose bit is not in `known`: what a later schema adds is never
// ignored. `name` is the schema's for the table.
ulna_status ulna_flat_check_fields(ulna_flat_table table, uint64_t known, const char *name,
                                   ulna_error *error);
#define ULNA_FLAT_FIRST(count) ((UINT64_C(1) << (count)) - 1)

// `index` must be below the vector's count. Integers of 4 and 8 bytes are signed, the rest not.
int64_t ulna_flat_integer_at(ulna_flat_vector vector, int32_t index);
ulna_flat_table ulna_flat_table_at(ulna_flat_vector vector, int32_t index);

// An unsigned little-endian integer of up to 8 bytes.
static inline uint64_t ulna_little_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

#endif
