// Splits a text into numbers, as spreadsheets, NumPy, pandas and people write them.
#include "data/number_table.h"

#include <stdlib.h>
#include <string.h>

#define SEPARATORS " \t\n,;[]\""
#define DELIMITERS ",;\t"

static bool is_number(const char *start, size_t length) {
    char *end;
    strtod(start, &end);
    return length > 0 && end == start + length;
}

// NumPy starts a comment with "# ". A spreadsheet's "#N/A" is not one.
static bool starts_comment(const char *text) {
    return text[0] == '#' && strchr(" #\n", text[1]);
}

static const char *line_after(const char *line) {
    const char *end = line + strcspn(line, "\n");
    return end + (*end != 0);
}

// ---- Headings -----------------------------------------------------------------------------------

// A damaged or a missing number must not pass for a heading.
static bool may_name_column(const char *cell, size_t length) {
    static const char *const values[] = {"na", "n/a", "null", "none", "true", "false", NULL};
    while (length > 0 && strchr(" \"[]", cell[length - 1])) {
        length--;
    }
    for (; length > 0 && strchr(" \"[]", *cell); length--) {
        cell++;
    }
    return length == 0 || !(strchr("0123456789+-.#?", *cell) || is_number(cell, length) ||
                            text_is_any_of(cell, length, values));
}

static bool is_heading(const char *line) {
    const char *end = line + strcspn(line, "\n");
    const bool is_delimited = line + strcspn(line, DELIMITERS "\n") < end;
    bool may_be = true;
    for (size_t length = 0; may_be && line < end; line += length + (line + length < end)) {
        length = strcspn(line, is_delimited ? DELIMITERS "\n" : " \n");
        may_be = may_name_column(line, length);
    }
    return may_be;
}

typedef struct table_body {
    const char *start;
    size_t line;
    bool has_unnamed_first_column; // As pandas and R leave that of the row numbers.
} table_body;

static table_body skip_headings(const char *text) {
    table_body body = {text, 1, false};
    for (; starts_comment(body.start) || is_heading(body.start); body.line++) {
        if (!*body.start) { // Words with no numbers under them are no headings.
            return (table_body){text, 1, false};
        }
        if (body.start[strspn(body.start, " \t,;\"")] != '\n') {
            body.has_unnamed_first_column =
                strchr(DELIMITERS, body.start[strspn(body.start, "\"")]);
        }
        body.start = line_after(body.start);
    }
    return body;
}

// ---- Numbers and rows ---------------------------------------------------------------------------

static bool split_numbers(table_body body, number_table *table, ulna_error *error) {
    table_number next = {.line = body.line, .gap = body.start};
    for (const char *at = body.start; *at;) {
        if (starts_comment(at)) {
            at += strcspn(at, "\n");
        } else if (*at == '\n') {
            next.line++;
            next.gap = ++at;
        } else if (strchr(SEPARATORS, *at)) {
            table->has_brackets |= *at++ == '[';
        } else {
            next.start = at;
            next.length = (int)strcspn(at, SEPARATORS);
            if (!is_number(at, (size_t)next.length)) {
                return REFUSE(error, "line %zu: '%.*s' is not a number", next.line,
                              next.length < 40 ? next.length : 40, at);
            }
            table->numbers = grow(table->numbers, table->count, sizeof next);
            table->numbers[table->count++] = next;
            next.gap = at += next.length;
        }
    }
    return true;
}

// `first` starts a row other than the first. A comment does not count as a blank line.
static bool follows_blank_line(const table_number *first) {
    const char *above = first->gap - 1;
    while (above[-1] != '\n' && strchr(SEPARATORS, above[-1])) {
        above--;
    }
    return above[-1] == '\n';
}

static void find_rows(number_table *table) {
    table->row_count = 0;
    for (size_t i = 0; i < table->count; i++) {
        const table_number *number = &table->numbers[i];
        if (i == 0 || number->line != number[-1].line) {
            table->rows = grow(table->rows, table->row_count, sizeof *table->rows);
            table->rows[table->row_count++] =
                (table_row){number, 0, i > 0 && follows_blank_line(number)};
        }
        table->rows[table->row_count - 1].count++;
    }
}

size_t number_count_separators(const table_number *number, const char *characters) {
    size_t count = 0;
    for (const char *at = number->gap; at < number->start; at++) {
        count += strchr(characters, *at) != NULL;
    }
    return count;
}

// Beside a comma or a semicolon, or among brackets, a tab is only white space.
static size_t count_delimiters(const number_table *table, const table_number *number) {
    const size_t count = number_count_separators(number, ",;");
    return count > 0 || table->has_brackets ? count : number_count_separators(number, "\t");
}

// Empty columns to the left of the whole table are no fault.
static bool check_cells(const number_table *table, ulna_error *error) {
    size_t margin = SIZE_MAX;
    for (size_t i = 0; i < table->row_count; i++) {
        const size_t count = count_delimiters(table, table->rows[i].numbers);
        margin = count < margin ? count : margin;
    }
    for (size_t i = 0; i < table->count; i++) {
        const table_number *number = &table->numbers[i];
        const bool starts_row = i == 0 || number->line != number[-1].line;
        if (count_delimiters(table, number) > (starts_row && !table->has_brackets ? margin : 1)) {
            return REFUSE(error, "line %zu: the cell before %.*s is empty", number->line,
                          number->length, number->start);
        }
    }
    return true;
}

// They fill the very first column, under a heading that is empty.
static void drop_row_numbers(number_table *table) {
    for (size_t i = 0; i < table->row_count; i++) {
        if (table->rows[i].count < 2 || count_delimiters(table, table->rows[i].numbers) > 0) {
            return;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        const table_row *row = &table->rows[i];
        const char *line_start = row->numbers->gap;
        memmove(table->numbers + kept, row->numbers + 1, (row->count - 1) * sizeof *row->numbers);
        table->numbers[kept].gap = line_start;
        kept += row->count - 1;
    }
    table->count = kept;
    find_rows(table);
}

bool number_table_read(const char *text, number_table *out_table, ulna_error *error) {
    *out_table = (number_table){0};
    const table_body body = skip_headings(text);
    if (!split_numbers(body, out_table, error)) {
        return false;
    }
    find_rows(out_table);
    if (!check_cells(out_table, error)) {
        return false;
    }
    if (body.has_unnamed_first_column) {
        drop_row_numbers(out_table);
    }
    return true;
}

void number_table_free(number_table *table) {
    free(table->numbers);
    free(table->rows);
}
