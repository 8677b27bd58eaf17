// A model's inputs: which file and shape the flags give to each, and the data that a run reads.
#ifndef CLI_MODEL_INPUTS_H
#define CLI_MODEL_INPUTS_H

#include "data/picture.h"
#include "model/engine.h"

extern const flag input_flags[];
extern const flag shape_flags[];
extern const flag picture_flags[];

typedef struct input {
    const ulna_tensor *declared;
    const char *path; // NULL if no flag gave it a file.
    shape shape;      // As --shape gave it, or else as the model declares it.
    array values;
} input;

typedef struct inputs {
    const engine *engine;
    input *items;
    size_t count;
    picture_recipe recipe;
    bool text_is_real; // Numbers in text are quantized, rather than taken as stored.
    bool has_guessed_sizes;
} inputs;

// Takes the shapes and the recipe for pictures from the flags, and reads no file yet.
inputs inputs_create(const engine *loaded, const arguments *given);
void inputs_free(inputs *feed);

// Reads a .npy file, a picture or text, and hands it to the session. The error names the file.
bool inputs_read(inputs *feed, size_t index, const char *path, ulna_error *error);
// Reads the files of the --input flags.
void inputs_read_given(inputs *feed, const arguments *given);
// Fails unless every input has data.
void inputs_require_all(const inputs *feed);
// Gives each input that has no data arbitrary values, with 1 for any size that is unknown.
void inputs_invent_rest(inputs *feed);
// Gives the same data to another session of the same model.
void inputs_share(const inputs *feed, const engine *other);

// Plans a run. Inputs without data need none, and take 1 for any size that is unknown.
bool inputs_plan(inputs *feed, ulna_error *error);
// All of the above, for commands that time a model.
inputs inputs_for_timing(const engine *loaded, const arguments *given);

bool path_is_picture(const char *path); // By its suffix.
bool picture_load(const char *path, picture *out_picture, ulna_error *error);

#endif
