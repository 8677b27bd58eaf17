// Sound in memory, and how it becomes a model's input.
#ifndef CLI_DATA_SOUND_H
#define CLI_DATA_SOUND_H

#include "data/array.h"

// Frames of one sample for each channel, from -1 to 1. The caller frees `samples`.
typedef struct sound {
    double rate;
    size_t frame_count, channel_count;
    float *samples;
} sound;

// Resamples the sound to `rate`, unless that is 0, and stores it as `input` wants it: mixed down
// if need be, and cut or padded with silence unless `sizes` leaves its length open. `out_taken` is
// how many of its frames that used.
bool sound_to_array(const sound *clip, double rate, const ulna_tensor *input, shape sizes,
                    array *out_array, size_t *out_taken, ulna_error *error);

#endif
