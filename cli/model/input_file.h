// One input of a model, and the files that can fill it.
#ifndef CLI_MODEL_INPUT_FILE_H
#define CLI_MODEL_INPUT_FILE_H

#include "base/files.h"
#include "data/picture.h"

typedef struct input {
    const ulna_tensor *declared;
    shape shape; // As a flag gave it, or else as the model declares it.
    picture_recipe recipe;
    double sample_rate;  // 0 takes sound at the rate that it has.
    bool takes_any_text; // Else a file is text only if its suffix says so.
    bool text_is_real;   // Numbers in text are quantized, rather than taken as stored.
    char *path;          // NULL if no file has filled it.
    array values;
} input;

// Decodes a .npy file, a picture, sound or text. The caller frees the data, even on failure.
bool input_file_decode(content file, const input *item, array *out_array, ulna_error *error);

bool path_is_picture_or_sound(const char *path); // By its suffix.
bool picture_load(const char *path, picture *out_picture, ulna_error *error);

#endif
