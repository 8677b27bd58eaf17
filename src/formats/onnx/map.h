// A hash table from names to pointers.
#ifndef ULNA_FORMATS_ONNX_MAP_H
#define ULNA_FORMATS_ONNX_MAP_H

#include "base/arena.h"

// All zeros is an empty one.
typedef struct onnx_map {
    struct onnx_map_slot *slots;
    size_t capacity;
    size_t count;
} onnx_map;

// NULL if the key is not there.
const void *ulna_onnx_map_get(const onnx_map *map, const char *key);
// Replaces any earlier value. The key is borrowed.
ulna_status ulna_onnx_map_set(onnx_map *map, const char *key, const void *value, ulna_arena *arena,
                              ulna_error *error);

#endif
