// The fixed parts of a .ulna file. docs/formats.md describes the whole.
#ifndef ULNA_FORMATS_ULNA_LAYOUT_H
#define ULNA_FORMATS_ULNA_LAYOUT_H

#include <stdint.h>

// As PNG's does, it shows when a transfer has taken the file for text.
#define ULNA_FILE_MAGIC "\x89ULNA\r\n\x1a"
#define ULNA_SECTION_MODEL "MODL"
#define ULNA_SECTION_DATA "DATA"

enum {
    ULNA_FILE_VERSION = 1,
    ULNA_SECTION_REQUIRED = 1 << 0, // A reader that does not know the section must refuse the file.
};

typedef struct ulna_file_header {
    char magic[8];
    uint32_t version;
    uint32_t section_count; // Their entries follow.
} ulna_file_header;

typedef struct ulna_file_section {
    char tag[4];
    uint32_t flags;
    uint64_t offset;
    uint64_t size;
} ulna_file_section;

// How a node names an input.
enum {
    ULNA_OPERAND_ABSENT,
    ULNA_OPERAND_NEW_CONSTANT, // Which follows.
    ULNA_OPERAND_FIRST,        // From here on: the graph's tensors, in the order of their mention.
};

#endif
