// Tensors and steps in words and in JSON, the same for every command.
#ifndef CLI_REPORT_DESCRIBE_H
#define CLI_REPORT_DESCRIBE_H

#include "base/flags.h"
#include "codecs/json.h"
#include "data/array.h"

#include <ulna/inspect.h>

extern const flag json_flags[];

// "scale 0.0039, zero point -128"; empty if the tensor is not quantized.
phrase quantization_phrase(const ulna_tensor *tensor);
// The shapes of the step's first two inputs, and of its outputs: "1x8, 4x8 -> 1x4".
phrase step_shapes_phrase(const ulna_step *step);
// The ids of its source layers, and the first one's name: "3-5 block1/conv".
phrase step_layers_phrase(const ulna_step *step);
phrase node_layers_phrase(const ulna_node *node);
phrase node_parameters_phrase(const ulna_node *node);
// "12.5", in thousands of millions a second; "-" if there is no such rate.
phrase rate_phrase(double amount, double seconds);
// The end of a long name, which tells more than its start.
phrase name_phrase(const char *name);

void json_put_shape(json *parent, const char *key, shape sizes);
// Both add an object, and return it.
json *json_put_tensor(json *list, const ulna_tensor *tensor);
json *json_put_step(json *parent, const char *key, const ulna_step *step);
// Fills an object with the node's operator, layers and parameters.
void json_put_node(json *object, const ulna_node *node);

#endif
