// Turns the bytes of a .tflite file into a description. Numbers of fields are those of TFLite's
// schema.
#ifndef ULNA_FORMATS_TFLITE_DECODE_H
#define ULNA_FORMATS_TFLITE_DECODE_H

#include "formats/flatbuffer.h"
#include "formats/tflite/description.h"

// The description lies in `scratch`; what must outlive it lies in the file or in `model`, which
// also receives the metadata.
ulna_status ulna_tflite_decode(const uint8_t *bytes, size_t size, ulna_model *model,
                               ulna_arena *scratch, ulna_tflite_description *out_description,
                               ulna_error *error);

// ---- Between the decoder's files ----------------------------------------------------------------

typedef struct ulna_tflite_decoder {
    ulna_flat_buffer file;
    ulna_flat_vector buffers;
    ulna_flat_vector opcodes;
    ulna_arena *scratch;
    ulna_arena *lasting;
    uint64_t expansion_bytes_left; // For sparse and packed constants.
    // The longest list of zero points so far that are all zero.
    ulna_flat_vector zeros;
    ulna_error *error;
} ulna_tflite_decoder;

// Items of 8 bytes are cut to the range of int32.
ulna_status ulna_tflite_decode_list(ulna_tflite_decoder *decoder, ulna_flat_table table, int field,
                                    size_t item_bytes, ulna_tflite_list *out_list);
// The data is NULL for an empty buffer.
ulna_status ulna_tflite_decode_buffer(ulna_tflite_decoder *decoder, int32_t index,
                                      const void **out_data, size_t *out_bytes);
ulna_status ulna_tflite_decode_tensor(ulna_tflite_decoder *decoder, ulna_flat_vector tensors,
                                      int32_t index, ulna_tflite_tensor *out_tensor);
// ULNA_UNSUPPORTED for a field or a value that is not understood.
ulna_status ulna_tflite_decode_options(ulna_tflite_decoder *decoder, ulna_flat_table operation,
                                       ulna_tflite_options *out_options, ulna_error *error);
// Everything but a tensor's sparsity and quantization.
ulna_status ulna_tflite_decode_plain_tensor(ulna_tflite_decoder *decoder, ulna_flat_table table,
                                            ulna_tflite_tensor *out_tensor);
ulna_status ulna_tflite_decode_quantization(ulna_tflite_decoder *decoder, ulna_flat_vector tensors,
                                            ulna_flat_table table, ulna_tflite_tensor *tensor);

// Counts against the limit on data that takes more room, or more reading, than it does in the file.
ulna_status ulna_tflite_charge(ulna_tflite_decoder *decoder, uint64_t bytes);
// Zeroed, lasting memory for such data.
ulna_status ulna_tflite_expansion(ulna_tflite_decoder *decoder, uint64_t bytes,
                                  uint8_t **out_bytes);
// Replaces the data of a sparse constant.
ulna_status ulna_tflite_densify(ulna_tflite_decoder *decoder, ulna_flat_table table,
                                ulna_tflite_tensor *tensor);

#endif
