// Walks the central directory of a zip.
#include "formats/tflite/attachments.h"

#include <string.h>

#include "formats/flatbuffer.h"

// Each record's size, and the offsets of its fields.
// clang-format off
enum { END_BYTES = 22, END_DIRECTORY_BYTES = 12, END_DIRECTORY_OFFSET = 16, END_COMMENT_BYTES = 20 };
enum { ENTRY_BYTES = 46, ENTRY_METHOD = 10, ENTRY_DATA_BYTES = 20, ENTRY_NAME_BYTES = 28,
       ENTRY_EXTRA_BYTES = 30, ENTRY_COMMENT_BYTES = 32, ENTRY_HEADER_OFFSET = 42 };
enum { HEADER_BYTES = 30, HEADER_NAME_BYTES = 26, HEADER_EXTRA_BYTES = 28 };
// clang-format on

// Searching further back for a long comment would read pages of every model that has no zip.
enum {
    LONGEST_COMMENT = 256
};

static const uint8_t *record_at(ulna_flat_buffer *file, uint64_t offset, size_t size,
                                const char *magic) {
    const uint8_t *record = ulna_flat_range(file, offset, size);
    return record && memcmp(record, magic, strlen(magic)) == 0 ? record : NULL;
}

static const uint8_t *find_end(ulna_flat_buffer *file) {
    for (uint64_t comment = 0; comment <= LONGEST_COMMENT; comment++) {
        const uint8_t *end = record_at(file, file->size - comment - END_BYTES, END_BYTES, "PK\5\6");
        if (end && ulna_little_endian(end + END_COMMENT_BYTES, 2) == comment) {
            return end;
        }
    }
    return NULL;
}

// NULL unless the entry's file is stored whole.
static const uint8_t *find_data(ulna_flat_buffer *file, uint64_t origin, const uint8_t *entry) {
    const uint64_t offset = origin + ulna_little_endian(entry + ENTRY_HEADER_OFFSET, 4);
    const uint8_t *header = record_at(file, offset, HEADER_BYTES, "PK\3\4");
    if (!header || ulna_little_endian(entry + ENTRY_METHOD, 2) != 0) {
        return NULL;
    }
    const uint64_t start = offset + HEADER_BYTES +
                           ulna_little_endian(header + HEADER_NAME_BYTES, 2) +
                           ulna_little_endian(header + HEADER_EXTRA_BYTES, 2);
    return ulna_flat_range(file, start, ulna_little_endian(entry + ENTRY_DATA_BYTES, 4));
}

ulna_status ulna_tflite_read_attachments(const uint8_t *bytes, size_t size, ulna_model *model,
                                         ulna_error *error) {
    ulna_flat_buffer file = ulna_flat_open(bytes, size);
    const uint8_t *end = find_end(&file);
    if (!end) {
        return ULNA_OK;
    }
    // Offsets count from the model's start or from the zip's, by how the two were joined.
    uint64_t offset = (uint64_t)(end - bytes) - ulna_little_endian(end + END_DIRECTORY_BYTES, 4);
    const uint64_t origin = offset - ulna_little_endian(end + END_DIRECTORY_OFFSET, 4);
    for (const uint8_t *entry; (entry = record_at(&file, offset, ENTRY_BYTES, "PK\1\2"));) {
        const size_t name_bytes = (size_t)ulna_little_endian(entry + ENTRY_NAME_BYTES, 2);
        const uint8_t *name = ulna_flat_range(&file, offset + ENTRY_BYTES, name_bytes);
        ulna_metadata attachment = {.bytes = find_data(&file, origin, entry),
                                    .size =
                                        (size_t)ulna_little_endian(entry + ENTRY_DATA_BYTES, 4)};
        if (name && attachment.bytes) {
            attachment.name = ulna_arena_text(&model->arena, (const char *)name, name_bytes, error);
            if (!attachment.name) {
                return ULNA_OUT_OF_MEMORY;
            }
            ULNA_TRY_APPEND(model->metadata, model->metadata_count, attachment, &model->arena,
                            error);
        }
        offset += ENTRY_BYTES + name_bytes + ulna_little_endian(entry + ENTRY_EXTRA_BYTES, 2) +
                  ulna_little_endian(entry + ENTRY_COMMENT_BYTES, 2);
    }
    return ULNA_OK;
}
