// A file format that models are read from.
#ifndef ULNA_FORMATS_FORMAT_H
#define ULNA_FORMATS_FORMAT_H

#include "base/options.h"
#include "graph/model.h"

typedef struct ulna_source {
    const uint8_t *bytes; // They outlive the model, so constants may point into them.
    size_t size;
    const char *path;            // NULL for a model in memory.
    const ulna_options *options; // May be NULL.
} ulna_source;

// One that the build leaves out has no `import`, and may have no `recognize`.
typedef struct ulna_format {
    const char *name;
    bool (*recognize)(const uint8_t *bytes, size_t size);
    // Fills an empty model with graphs and at least one signature. The caller names the file in an
    // error, and frees the model.
    ulna_status (*import)(const ulna_source *source, ulna_model *model, ulna_error *error);
} ulna_format;

extern const ulna_format ulna_format_tflite;
extern const ulna_format ulna_format_armnn;
extern const ulna_format ulna_format_onnx;
extern const ulna_format ulna_format_ulna;

// Writes the model as it is, in Ulna's own format. The caller names the file in an error.
ulna_status ulna_write_model(const ulna_model *model, const char *path, ulna_error *error);

#endif
