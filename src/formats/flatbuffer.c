// The FlatBuffers cursor.
#include "formats/flatbuffer.h"

#include "base/half.h"

enum {
    OFFSET_BYTES = 4,
    VTABLE_ENTRY_BYTES = 2,
    VTABLE_HEADER_ENTRIES = 2,
    ITEMS_PER_BYTE = 4,
    KNOWN_BITS = 64,
};

ulna_flat_buffer ulna_flat_open(const uint8_t *bytes, size_t size) {
    return (ulna_flat_buffer){
        .bytes = bytes, .size = size, .items_left = (uint64_t)size * ITEMS_PER_BYTE};
}

static void mark(ulna_flat_buffer *buffer, const char *damage, uint64_t offset) {
    if (!buffer->damage) {
        buffer->damage = damage;
        buffer->damage_offset = offset;
    }
}

ulna_status ulna_flat_check(const ulna_flat_buffer *buffer, ulna_error *error) {
    if (buffer->damage) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the file is truncated or corrupt: %s (at byte %" PRIu64 " of %zu)",
                         buffer->damage, buffer->damage_offset, buffer->size);
    }
    return ULNA_OK;
}

const uint8_t *ulna_flat_range(ulna_flat_buffer *buffer, uint64_t offset, uint64_t size) {
    if (offset > buffer->size || size > buffer->size - offset) {
        mark(buffer, "a part lies past its end", offset);
        return NULL;
    }
    return buffer->bytes + offset;
}

static inline uint64_t load(ulna_flat_buffer *buffer, uint64_t offset, size_t size) {
    const uint8_t *bytes = ulna_flat_range(buffer, offset, size);
    return bytes ? ulna_little_endian(bytes, size) : 0;
}

static uint64_t follow(ulna_flat_buffer *buffer, size_t position) {
    return position + load(buffer, position, OFFSET_BYTES);
}

static ulna_flat_table open_table(ulna_flat_buffer *buffer, uint64_t position) {
    const uint64_t vtable = position - (uint64_t)(int32_t)load(buffer, position, OFFSET_BYTES);
    const size_t entries = (size_t)load(buffer, vtable, VTABLE_ENTRY_BYTES) / VTABLE_ENTRY_BYTES;
    if (entries < VTABLE_HEADER_ENTRIES) {
        mark(buffer, "a table has no list of fields", position);
    }
    if (buffer->damage) {
        return (ulna_flat_table){.buffer = buffer};
    }
    return (ulna_flat_table){buffer, (size_t)position, (size_t)vtable,
                             entries - VTABLE_HEADER_ENTRIES};
}

ulna_flat_table ulna_flat_root(ulna_flat_buffer *buffer) {
    return open_table(buffer, follow(buffer, 0));
}

// 0 if the field is absent.
static inline size_t find(ulna_flat_table table, int field) {
    if ((size_t)field >= table.field_count) {
        return 0;
    }
    const size_t entry =
        table.vtable + (VTABLE_HEADER_ENTRIES + field) * (size_t)VTABLE_ENTRY_BYTES;
    const size_t offset = (size_t)load(table.buffer, entry, VTABLE_ENTRY_BYTES);
    return offset ? table.position + offset : 0;
}

ulna_status ulna_flat_check_fields(ulna_flat_table table, uint64_t known, const char *name,
                                   ulna_error *error) {
    for (int field = 0; (size_t)field < table.field_count; field++) {
        if (field >= KNOWN_BITS || (!(known >> field & 1) && find(table, field))) {
            return ulna_fail(error, ULNA_UNSUPPORTED,
                             "field %d of %s is unknown to this release, and may change the result",
                             field, name);
        }
    }
    return ULNA_OK;
}

static uint64_t scalar(ulna_flat_table table, int field, size_t size, uint64_t fallback) {
    const size_t position = find(table, field);
    return position ? load(table.buffer, position, size) : fallback;
}

uint8_t ulna_flat_byte(ulna_flat_table table, int field, uint8_t fallback) {
    return (uint8_t)scalar(table, field, sizeof(uint8_t), fallback);
}

int32_t ulna_flat_int32(ulna_flat_table table, int field, int32_t fallback) {
    return (int32_t)scalar(table, field, sizeof(int32_t), (uint32_t)fallback);
}

uint64_t ulna_flat_uint64(ulna_flat_table table, int field) {
    return scalar(table, field, sizeof(uint64_t), 0);
}

float ulna_flat_float(ulna_flat_table table, int field, float fallback) {
    return ulna_float_from_bits(
        (uint32_t)scalar(table, field, sizeof(float), ulna_float_to_bits(fallback)));
}

ulna_flat_table ulna_flat_child(ulna_flat_table table, int field) {
    const size_t position = find(table, field);
    return position ? open_table(table.buffer, follow(table.buffer, position))
                    : (ulna_flat_table){.buffer = table.buffer};
}

static ulna_flat_vector open_vector(ulna_flat_table table, int field, size_t item_bytes,
                                    bool is_charged) {
    ulna_flat_buffer *buffer = table.buffer;
    const ulna_flat_vector absent = {.buffer = buffer, .item_bytes = item_bytes};
    const size_t position = find(table, field);
    if (!position) {
        return absent;
    }
    const uint64_t start = follow(buffer, position);
    const uint64_t count = load(buffer, start, OFFSET_BYTES);
    const uint8_t *bytes = ulna_flat_range(buffer, start + OFFSET_BYTES, count * item_bytes);
    const uint64_t charge = is_charged ? count : 0;
    if (count > INT32_MAX || charge > buffer->items_left) {
        mark(buffer, "it describes far more than it holds", start);
    }
    if (buffer->damage) {
        return absent;
    }
    buffer->items_left -= charge;
    return (ulna_flat_vector){buffer, bytes, (int32_t)count, item_bytes};
}

ulna_flat_vector ulna_flat_scalars(ulna_flat_table table, int field, size_t item_bytes) {
    return open_vector(table, field, item_bytes, true);
}

ulna_flat_vector ulna_flat_tables(ulna_flat_table table, int field) {
    return open_vector(table, field, OFFSET_BYTES, true);
}

ulna_flat_vector ulna_flat_bytes(ulna_flat_table table, int field) {
    return open_vector(table, field, 1, false);
}

const char *ulna_flat_text(ulna_flat_table table, int field) {
    const ulna_flat_vector text = open_vector(table, field, 1, true);
    if (!text.bytes) {
        return "";
    }
    const size_t end = (size_t)(text.bytes - table.buffer->bytes) + (size_t)text.count;
    if (load(table.buffer, end, 1) != 0) {
        mark(table.buffer, "a name has no end", end);
    }
    return table.buffer->damage ? "" : (const char *)text.bytes;
}

int64_t ulna_flat_integer_at(ulna_flat_vector vector, int32_t index) {
    const uint8_t *item = vector.bytes + (size_t)index * vector.item_bytes;
    return vector.item_bytes == sizeof(int32_t)
               ? (int32_t)ulna_little_endian(item, sizeof(int32_t))
               : (int64_t)ulna_little_endian(item, vector.item_bytes);
}

ulna_flat_table ulna_flat_table_at(ulna_flat_vector vector, int32_t index) {
    const size_t start = (size_t)(vector.bytes - vector.buffer->bytes);
    return open_table(vector.buffer, follow(vector.buffer, start + (size_t)index * OFFSET_BYTES));
}
