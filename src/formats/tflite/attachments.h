// The files, such as labels, that come in a zip after a TFLite model.
#ifndef ULNA_FORMATS_TFLITE_ATTACHMENTS_H
#define ULNA_FORMATS_TFLITE_ATTACHMENTS_H

#include "graph/model.h"

// Adds each uncompressed file to the model's metadata. The model does not depend on them, so a
// missing or damaged zip is no error.
ulna_status ulna_tflite_read_attachments(const uint8_t *bytes, size_t size, ulna_model *model,
                                         ulna_error *error);

#endif
