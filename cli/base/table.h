// A table of text whose columns are as wide as their cells.
#ifndef CLI_BASE_TABLE_H
#define CLI_BASE_TABLE_H

#include "base/fail.h"

enum {
    TABLE_MAX_COLUMNS = 16
};

typedef struct table {
    size_t column_count;
    bool is_right_aligned[TABLE_MAX_COLUMNS];
    char **cells; // Row by row, the headings first.
    size_t cell_count;
} table;

// The headings are separated by '|', and '>' before one aligns its column right: "Name|>Time".
// A row without any text is not printed, so "|>" makes two columns with no heading.
table table_create(const char *headings);
// Fills the next cell, row by row.
PRINTF_LIKE(2) void table_add(table *rows, const char *format, ...);
// Prints the table to standard output, less any column with only a heading, and frees it.
void table_print(table *rows, int indent);

#endif
