// What a TFLite file's own metadata says about its inputs and its classes. Metadata that is
// damaged counts as absent.
#ifndef CLI_MODEL_METADATA_H
#define CLI_MODEL_METADATA_H

#include "data/labels.h"
#include "data/picture.h"

normalization metadata_normalization(const ulna_model *model, size_t input_index);
double metadata_sample_rate(const ulna_model *model, size_t input_index); // 0 if it does not say.

// Those in the file at `path`; if that is NULL, the model's own, if it has any.
labels labels_for_model(const ulna_model *model, const char *path);

#endif
