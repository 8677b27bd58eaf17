// The text that Arm NN's ExecuteNetwork prints and saves, which scripts have come to parse.
#ifndef CLI_REPORT_ARMNN_TEXT_H
#define CLI_REPORT_ARMNN_TEXT_H

#include "model/recording.h"

// "input, [1,224,224,3], QAsymmU8 Quantization Offset: 128 Quantization scale: 0.0078125"
void armnn_print_port(const ulna_tensor *declared, shape sizes);
// "name: 0.100000 0.900000 ". With `as_real`, a quantized tensor is dequantized.
void armnn_print_output(const ulna_tensor *output, bool as_real);
// The same line with six significant digits, or NumPy's format if the path ends in .npy.
void armnn_save_output(const char *path, const ulna_tensor *output, bool as_real);
// Reads back what `armnn_save_output` saved without `as_real`. The caller frees the data.
array armnn_load_output(const char *path, const ulna_tensor *output);
// One line of JSON, with the data as nested lists.
void armnn_print_layer(const record *layer);
// The root mean square of the differences between the bytes of two arrays.
void armnn_print_byte_error(const array *got, const array *wanted);

#endif
