// Turns the description of a TFLite model into graphs.
#ifndef ULNA_FORMATS_TFLITE_TRANSLATE_H
#define ULNA_FORMATS_TFLITE_TRANSLATE_H

#include "formats/tflite/description.h"

// Fills an empty model. If operators are missing, the error lists them all. `options`, which may be
// NULL, has the user's custom operators.
ulna_status ulna_tflite_translate(const ulna_tflite_description *description,
                                  const ulna_options *options, ulna_model *model,
                                  ulna_error *error);

#endif
