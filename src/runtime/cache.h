// A key/value cache [batch, heads, tokens, size] that grows in place: each head has room for more
// tokens than it holds, and a run writes only the new ones.
#ifndef ULNA_RUNTIME_CACHE_H
#define ULNA_RUNTIME_CACHE_H

#include "runtime/compiled.h"
#include "runtime/value.h"

// Stands in a plan for concat(past, new) when the output lives in the cache that holds the past.
extern const ulna_op ulna_op_append;

// Whether `present` is `past` with more tokens, and all that read either can follow a cache.
bool ulna_cache_is_possible(const ulna_compiled *compiled, const ulna_tensor *past,
                            const ulna_tensor *present);
// Makes room in the cache for the shape of `present`, and has that live there.
ulna_status ulna_cache_extend(ulna_value *cache, ulna_value *present, ulna_memory *memory,
                              ulna_error *error);
// Closes the gaps between the heads of a tensor, if it has any.
void ulna_cache_compact(ulna_tensor *cache);

#endif
