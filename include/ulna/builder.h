// Making a model layer by layer. docs/builder.md lists the layers and their attributes.
//
// Failure is sticky: a network keeps its first error, and from then on every call does nothing and
// returns NULL, or -1 for an index. So calls nest like expressions, with one check at the end.
//
// Every argument is copied. The types and tensors that a network returns belong to it, and the
// getters of ulna.h describe a tensor. A network serves one caller at a time.
#ifndef ULNA_BUILDER_H
#define ULNA_BUILDER_H

#include "ulna/ulna.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ulna_network ulna_network;

// The options give the allocator and the limits.
ULNA_API ulna_status ulna_network_create(const ulna_options *options, ulna_network **out_network,
                                         ulna_error *error);
ULNA_API void ulna_network_free(ulna_network *network);
// The first failure so far, if any.
ULNA_API ulna_status ulna_network_status(const ulna_network *network, ulna_error *error);
// Gives the model, or the first failure. The network takes no more layers after this.
ULNA_API ulna_status ulna_network_finish(ulna_network *network, ulna_model **out_model,
                                         ulna_error *error);

// ---- Types and tensors --------------------------------------------------------------------------

// A data type, with its quantization if it has any.
typedef struct ulna_type ulna_type;

ULNA_API const ulna_type *ulna_network_type(ulna_network *network, ulna_dtype dtype);
ULNA_API const ulna_type *ulna_network_quantized_type(ulna_network *network, ulna_dtype dtype,
                                                      float scale, int32_t zero_point);
// One scale for each index along `axis`. NULL for `zero_points` means zeros.
ULNA_API const ulna_type *ulna_network_per_channel_type(ulna_network *network, ulna_dtype dtype,
                                                        int axis, const float *scales,
                                                        const int32_t *zero_points, size_t count);
// NULL for NULL.
ULNA_API const ulna_type *ulna_tensor_type(const ulna_tensor *tensor);

// Any size, or the rank, may be ULNA_UNKNOWN. `name` may be NULL.
ULNA_API const ulna_tensor *ulna_network_input(ulna_network *network, const char *name,
                                               const ulna_type *type, const int64_t *dims,
                                               int rank);
// `bytes` must be the tensor's size.
ULNA_API const ulna_tensor *ulna_network_constant(ulna_network *network, const ulna_type *type,
                                                  const int64_t *dims, int rank, const void *data,
                                                  size_t bytes);
// Makes the tensor the next output.
ULNA_API void ulna_network_output(ulna_network *network, const char *name,
                                  const ulna_tensor *tensor);

// ---- Layers -------------------------------------------------------------------------------------

// What an attribute's `values` points to.
typedef enum ulna_attribute_kind {
    ULNA_ATTRIBUTE_INTEGERS = 1, // `count` of int64_t. They serve for reals and bools too.
    ULNA_ATTRIBUTE_REALS = 2,    // `count` of double.
    ULNA_ATTRIBUTE_TEXT = 3,     // A string with a terminator.
    ULNA_ATTRIBUTE_TYPE = 4,     // A ulna_type.
    ULNA_ATTRIBUTE_TENSOR = 5,   // A ulna_tensor; or NULL, as if the attribute were left out.
} ulna_attribute_kind;

typedef struct ulna_attribute {
    const char *name;
    ulna_attribute_kind kind;
    const void *values;
    size_t count;
} ulna_attribute;

// Adds a layer, as "convolution", and returns its first output. An optional input may be NULL. An
// attribute that the layer does not have is an error. Layers get the ids 0, 1, 2 and so on.
ULNA_API const ulna_tensor *ulna_network_add(ulna_network *network, const char *layer,
                                             const ulna_tensor *const *inputs, size_t input_count,
                                             const ulna_attribute *attributes,
                                             size_t attribute_count);
// An output of the layer that was added last; NULL past the last.
ULNA_API const ulna_tensor *ulna_network_layer_output(const ulna_network *network, size_t index);

// Whether the back ends that the options list can run the layer that was added last: ULNA_OK, or
// ULNA_UNSUPPORTED with the layer's name and each one's reason. Nothing is compiled, and a refusal
// does not fail the network.
ULNA_API ulna_status ulna_network_layer_supported(const ulna_network *network,
                                                  const ulna_options *options, ulna_error *reason);

// ---- State and control flow ---------------------------------------------------------------------

// State that lasts between a session's runs. Returns the index that the layers "read_variable" and
// "write_variable" take. With NULL for `data` it starts at real zero.
ULNA_API int ulna_network_variable(ulna_network *network, const ulna_type *type,
                                   const int64_t *dims, int rank, const void *data, size_t bytes);

// Between these two, inputs, layers and outputs are those of a body, which may also use the
// constants of the graphs around it. Bodies nest. The second returns the index that the layers "if"
// and "while" take.
ULNA_API void ulna_network_begin_body(ulna_network *network);
ULNA_API int ulna_network_end_body(ulna_network *network);

#ifdef __cplusplus
}
#else

// Shorthand for C:
//
//   x = ulna_network_input(network, "x", f32, ULNA_DIMS(1, 28, 28, 1));
//   y = ULNA_LAYER(network, "pooling", ULNA_INPUTS(x), ULNA_TEXT("kind", "max"),
//                  ULNA_INTS("sizes", 2, 2), ULNA_INTS("strides", 2, 2));
#define ULNA_COUNTED(item, ...)                                                                    \
    ((item const[]){__VA_ARGS__}), sizeof((item const[]){__VA_ARGS__}) / sizeof(item)
#define ULNA_DIMS(...) ULNA_COUNTED(int64_t, __VA_ARGS__)
#define ULNA_INPUTS(...) ULNA_COUNTED(const ulna_tensor *, __VA_ARGS__)
#define ULNA_NO_INPUTS NULL, 0

#define ULNA_INTS(name, ...)                                                                       \
    ((ulna_attribute){name, ULNA_ATTRIBUTE_INTEGERS, ULNA_COUNTED(int64_t, __VA_ARGS__)})
#define ULNA_REALS(name, ...)                                                                      \
    ((ulna_attribute){name, ULNA_ATTRIBUTE_REALS, ULNA_COUNTED(double, __VA_ARGS__)})
#define ULNA_TEXT(name, text) ((ulna_attribute){name, ULNA_ATTRIBUTE_TEXT, text, 1})
#define ULNA_TENSOR(name, tensor) ((ulna_attribute){name, ULNA_ATTRIBUTE_TENSOR, tensor, 1})
#define ULNA_OUTPUT_TYPE(type) ((ulna_attribute){"output_type", ULNA_ATTRIBUTE_TYPE, type, 1})

// ULNA_LAYER(network, layer, inputs, attributes...). Each argument is evaluated once.
#define ULNA_LAYER(network, layer, ...) ULNA_LAYER_PARTS(network, layer, __VA_ARGS__, {0})
#define ULNA_LAYER_PARTS(network, layer, inputs, input_count, ...)                                 \
    ulna_network_add(network, layer, inputs, input_count,                                          \
                     ULNA_COUNTED(ulna_attribute, __VA_ARGS__) - 1)

#endif
#endif
