// Scaled dot-product attention as one operator.
#ifndef ULNA_OPS_ATTENTION_H
#define ULNA_OPS_ATTENTION_H

#include "graph/op.h"

typedef struct ulna_attention_attrs {
    float scale;
    bool causal; // Query i sees keys up to i + keys - queries.
    // Each says that a tensor has its tokens before its heads, [batch, tokens, heads, size], as a
    // projection leaves them.
    bool query_tokens_first;
    bool key_tokens_first;
    bool value_tokens_first;
    bool output_tokens_first;
} ulna_attention_attrs;

// Inputs, of one float type: query [batch, heads, queries, size], key [batch, key heads, keys,
// size], value [batch, key heads, keys, value size], and an optional mask that broadcasts to
// [batch, heads, queries, keys]. Each key head serves an equal run of query heads, and a batch of 1
// broadcasts. The output is softmax(scale * query key^T + mask) value.
extern const ulna_op ulna_op_attention;

#endif
