// An index on the C library's search tree.
#include "base/index.h"

#include "base/fail.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    const char *key; // Follows the entry, in the same allocation.
    size_t number;
} entry;

static int compare_keys(const void *left, const void *right) {
    return strcmp(((const entry *)left)->key, ((const entry *)right)->key);
}

void index_add(string_index *index, const char *key, size_t number) {
    entry *added = allocate(1, sizeof *added + strlen(key) + 1);
    *added = (entry){memcpy(added + 1, key, strlen(key) + 1), number};
    if (!tsearch(added, &index->tree, compare_keys)) {
        fail("out of memory");
    }
}

bool index_find(const string_index *index, const char *key, size_t *out_number) {
    entry *const *found = tfind(&(entry){.key = key}, &index->tree, compare_keys);
    if (found) {
        *out_number = (*found)->number;
    }
    return found != NULL;
}

void index_free(string_index *index) {
    tdestroy(index->tree, free);
}
