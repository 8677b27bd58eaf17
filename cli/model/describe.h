// Tensors and steps in words and in JSON, the same for every command.
#ifndef CLI_MODEL_DESCRIBE_H
#define CLI_MODEL_DESCRIBE_H

#include "base/flags.h"
#include "codecs/json.h"
#include "data/array.h"

extern const flag json_flags[];

// "scale 0.0039, zero point -128"; empty if the tensor is not quantized.
phrase quantization_phrase(const ulna_tensor *tensor);
// The shapes of the step's first two inputs, and of its outputs: "1x8, 4x8 -> 1x4".
phrase step_shapes_phrase(const ulna_step *step);
// The ids of its source layers, and the first one's name: "3-5 block1/conv".
phrase step_layers_phrase(const ulna_step *step);
// The end of a long name, which tells more than its start.
phrase name_phrase(const char *name);

void json_put_shape(json *parent, const char *key, shape sizes);
// Each adds an object to a list, and returns it.
json *json_put_tensor(json *list, const ulna_tensor *tensor);
json *json_put_step(json *list, const ulna_step *step);

#endif
