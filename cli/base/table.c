// Lays out tables for a terminal.
#include "base/table.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

table table_create(const char *headings) {
    table rows = {0};
    do {
        rows.is_right_aligned[rows.column_count++] = *headings == '>';
        headings += *headings == '>';
        const int length = (int)strcspn(headings, "|");
        table_add(&rows, "%.*s", length, headings);
        headings += length;
    } while (*headings++ == '|');
    return rows;
}

void table_add(table *rows, const char *format, ...) {
    char cell[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(cell, sizeof cell, format, values);
    va_end(values);
    rows->cells = grow(rows->cells, rows->cell_count, sizeof *rows->cells);
    rows->cells[rows->cell_count++] = text_printable(cell);
}

static int column_width(const table *rows, size_t column) {
    int width = 0;
    for (size_t i = rows->column_count + column; i < rows->cell_count; i += rows->column_count) {
        const int cell_width = text_width(rows->cells[i]);
        width = cell_width > width ? cell_width : width;
    }
    const int heading_width = text_width(rows->cells[column]);
    return width > 0 && heading_width > width ? heading_width : width;
}

static void print_row(const table *rows, char *const *cells, const int *widths, int indent) {
    int spaces = indent; // Held back until text follows, so that no line ends in spaces.
    bool has_text = false;
    for (size_t column = 0; column < rows->column_count; column++) {
        if (widths[column] == 0) {
            continue;
        }
        const int padding = widths[column] - text_width(cells[column]);
        spaces += rows->is_right_aligned[column] ? padding : 0;
        if (*cells[column]) {
            printf("%*s%s", spaces, "", cells[column]);
            spaces = 0;
            has_text = true;
        }
        spaces += 2 + (rows->is_right_aligned[column] ? 0 : padding);
    }
    if (has_text) {
        putchar('\n');
    }
}

void table_print(table *rows, int indent) {
    int widths[TABLE_MAX_COLUMNS] = {0};
    for (size_t column = 0; column < rows->column_count; column++) {
        widths[column] = column_width(rows, column);
    }
    for (size_t i = 0; i + rows->column_count <= rows->cell_count; i += rows->column_count) {
        print_row(rows, rows->cells + i, widths, indent);
    }
    for (size_t i = 0; i < rows->cell_count; i++) {
        free(rows->cells[i]);
    }
    free(rows->cells);
}
