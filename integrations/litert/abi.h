// The part of LiteRT's binary interface that the delegate uses. LiteRT's packages ship no headers,
// and its interpreter exports no functions, so the layouts are declared here. LiteRT only ever adds
// members at the end of a struct. Each comment gives LiteRT's name for the type.
#ifndef ULNA_LITERT_ABI_H
#define ULNA_LITERT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct litert_context litert_context;
typedef struct litert_delegate litert_delegate;

// TfLiteStatus.
typedef enum litert_status {
    LITERT_OK,
    LITERT_ERROR,
} litert_status;

enum {
    LITERT_CUSTOM_OPERATOR = 32,      // A builtin code.
    LITERT_ALLOWS_DYNAMIC_TENSORS = 1 // A delegate's flag.
};

// TfLiteIntArray and TfLiteFloatArray.
typedef struct litert_ints {
    int32_t count;
    int32_t items[];
} litert_ints;

typedef struct litert_floats {
    int32_t count;
    float items[];
} litert_floats;

// TfLiteAllocationType.
typedef enum litert_storage {
    LITERT_IN_MODEL = 1,
    LITERT_ON_HEAP = 4, // Its shape may wait for the run, and resizing it allocates it.
} litert_storage;

// TfLiteQuantizationType.
typedef enum litert_quantization_kind {
    LITERT_NOT_QUANTIZED,
    LITERT_AFFINE,
} litert_quantization_kind;

// TfLiteAffineQuantization.
typedef struct litert_affine {
    const litert_floats *scales;
    const litert_ints *zero_points;
    int32_t axis;
} litert_affine;

// TfLiteDimensionMetadata and TfLiteSparsity.
typedef struct litert_sparse_level {
    int32_t is_sparse;
    int32_t dense_size;
    const litert_ints *segments;
    const litert_ints *indexes;
} litert_sparse_level;

typedef struct litert_sparsity {
    const litert_ints *order;
    const litert_ints *blocks;
    const litert_sparse_level *levels;
    int32_t level_count;
} litert_sparsity;

// TfLiteTensor. These lie in an array, so the size matters too.
typedef struct litert_tensor {
    int32_t type;
    void *data;
    const litert_ints *dims;
    int32_t unused_quantization[2];
    litert_storage storage;
    size_t bytes;
    const void *unused_allocation;
    const char *name;
    const void *unused_delegate;
    int32_t unused_buffer_handle;
    bool unused_staleness;
    bool is_variable;
    struct {
        litert_quantization_kind kind;
        const litert_affine *affine;
    } quantization;
    const litert_sparsity *sparsity;
    const litert_ints *signature; // -1 for a dynamic size. NULL or empty if there is none.
} litert_tensor;

// The start of TfLiteNode.
typedef struct litert_node {
    const litert_ints *inputs;
    const litert_ints *outputs;
    const litert_ints *intermediates;
    const void *unused_temporaries;
    void *state;
    const void *parameters; // For a delegate's node, a litert_partition.
    const void *custom_options;
    int32_t custom_options_bytes;
    const litert_delegate *delegate;
} litert_node;

// TfLiteRegistration, which is passed by value.
typedef struct litert_kernel {
    const void *unused_init;
    void (*free)(litert_context *context, void *state);
    litert_status (*prepare)(litert_context *context, litert_node *node);
    litert_status (*invoke)(litert_context *context, litert_node *node);
    const void *unused_profiling_string;
    int32_t builtin_code;
    const char *custom_name;
    int32_t version;
    const void *unused_callbacks[2];
    uint64_t unused_in_place_flags;
} litert_kernel;

// TfLiteDelegateParams.
typedef struct litert_partition {
    const litert_delegate *delegate;
    const litert_ints *nodes;
    const litert_ints *inputs;
    const litert_ints *outputs;
} litert_partition;

// The start of TfLiteContext, of which each subgraph has one.
struct litert_context {
    size_t tensor_count;
    // The list lasts until the next call.
    litert_status (*get_plan)(litert_context *context, const litert_ints **out_nodes);
    litert_tensor *tensors; // They may move between calls of the delegate.
    const void *unused_subgraph;
    // Takes over `dims`, which must come from malloc.
    litert_status (*resize_tensor)(litert_context *context, litert_tensor *tensor,
                                   litert_ints *dims);
    void (*report_error)(litert_context *context, const char *format, ...);
    const void *unused_add_tensors;
    litert_status (*get_node)(litert_context *context, int index, litert_node **out_node,
                              const litert_kernel **out_kernel);
    litert_status (*replace_nodes)(litert_context *context, litert_kernel kernel,
                                   const litert_ints *nodes, litert_delegate *delegate);
    int32_t unused_threads;
    const void *unused_external_contexts[2];
    bool unused_half_precision;
    const void *unused_profiler;
    const void *unused_buffer_calls[5];
    litert_status (*preview_partitions)(litert_context *context, const litert_ints *nodes,
                                        const litert_partition **out_partitions, int *out_count);
};

// TfLiteDelegate.
struct litert_delegate {
    void *state;
    litert_status (*prepare)(litert_context *context, litert_delegate *delegate);
    const void *unused_buffer_calls[3];
    int64_t flags;
    const void *unused_opaque_builder;
};

#endif
