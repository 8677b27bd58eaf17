// An index on the C library's search tree.
#include "base/index.h"

#include "base/fail.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct keyed {
    const char *key; // Follows the struct, in the same allocation.
    size_t number;
} keyed;

static int compare_keys(const void *left, const void *right) {
    return strcmp(((const keyed *)left)->key, ((const keyed *)right)->key);
}

void index_add(string_index *index, const char *key, size_t number) {
    if (index_find(index, key, NULL)) {
        return;
    }
    keyed *added = allocate(1, sizeof *added + strlen(key) + 1);
    *added = (keyed){memcpy(added + 1, key, strlen(key) + 1), number};
    if (!tsearch(added, &index->tree, compare_keys)) {
        fail("out of memory");
    }
}

bool index_find(const string_index *index, const char *key, size_t *out_number) {
    keyed *const *found = tfind(&(keyed){.key = key}, &index->tree, compare_keys);
    if (found && out_number) {
        *out_number = (*found)->number;
    }
    return found != NULL;
}

void index_free(string_index *index) {
    tdestroy(index->tree, free);
}
