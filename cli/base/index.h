// Finds a number by a string, in logarithmic time. All zero is an empty index.
#ifndef CLI_BASE_INDEX_H
#define CLI_BASE_INDEX_H

#include <stdbool.h>
#include <stddef.h>

typedef struct string_index {
    void *tree;
} string_index;

// The key, which must be new, is copied.
void index_add(string_index *index, const char *key, size_t number);
bool index_find(const string_index *index, const char *key, size_t *out_number);
void index_free(string_index *index);

#endif
