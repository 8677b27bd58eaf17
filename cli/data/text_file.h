// Text files as people save them: tensors of numbers, and the labels of classes.
#ifndef CLI_DATA_TEXT_FILE_H
#define CLI_DATA_TEXT_FILE_H

#include "base/files.h"
#include "data/array.h"

// The file as UTF-8 with plain spaces, '\n' between lines and no byte-order mark. The caller frees
// it.
bool text_file_decode(content file, char **out_text, ulna_error *error);

// Reads numbers into an array of `input`'s type. One unknown size is set by their count. They are
// the stored numbers, unless `are_real`, when they are quantized as `input` is.
bool text_tensor_decode(content file, const ulna_tensor *input, shape sizes, bool are_real,
                        array *out_array, ulna_error *error);

#endif
