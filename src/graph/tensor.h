// A tensor: a value in a graph, with what is known of it so far.
#ifndef ULNA_GRAPH_TENSOR_H
#define ULNA_GRAPH_TENSOR_H

#include "graph/type.h"

typedef struct ulna_node ulna_node;

// One input of one node. A tensor's uses form a list.
typedef struct ulna_use {
    ulna_node *node;
    struct ulna_use *next;
    struct ulna_use **link; // The pointer that points here.
} ulna_use;

// How the threads of a step share out its result. Each one's part stays in its own core's cache.
typedef enum ulna_split {
    ULNA_SPLIT_NONE,
    ULNA_SPLIT_ROWS,
    ULNA_SPLIT_COLUMNS,
} ulna_split;

struct ulna_tensor {
    ulna_type type;
    ulna_shape shape;
    // In a model only constants have data, and it may be unaligned: read it with the accessors of
    // ops/element.h or with memcpy. In a run every tensor that a step touches has aligned data,
    // whose address may change between runs.
    void *data;
    bool is_constant;
    bool owns_data; // `data` is a block of the model's memory, freed with the last use.
    bool is_shared; // A compiled model reads that block, which must then outlive the handles.
    int32_t id;     // Below its graph's tensor_count: an index for side tables.
    const char *name;
    const char *const *dim_names; // One per axis, or NULL.
    ulna_node *producer;          // NULL for inputs and constants.
    ulna_use *uses;

    // Where a plan keeps it. A row is a run along the last axis. Its stride is 0, for dense, unless
    // the producer asked to write into a wider tensor.
    int64_t row_stride_bytes;
    ulna_split split; // A hint from its producer to the steps that read it.
    void *device_buffer;
    size_t device_offset_bytes;
};

// The size of an axis, counted from the end if negative.
static inline int64_t ulna_tensor_dim(const ulna_tensor *tensor, int axis) {
    return tensor->shape.dims[axis < 0 ? tensor->shape.rank + axis : axis];
}

// The one node that reads the tensor, however many times. NULL if there are none or several, or if
// the tensor is an output of its graph.
ulna_node *ulna_tensor_only_reader(const ulna_tensor *tensor);
bool ulna_tensor_is_graph_output(const ulna_tensor *tensor);

#endif
