// A stand-in for each importer that the build leaves out.
#include <string.h>

#include "formats/format.h"

#ifdef ULNA_WITHOUT_TFLITE
// Arm NN's files have no magic number, so its importer would take these for its own.
static bool recognize_tflite(const uint8_t *bytes, size_t size) {
    return size >= 8 && memcmp(bytes + 4, "TFL3", 4) == 0;
}

const ulna_format ulna_format_tflite = {"TFLite", recognize_tflite, NULL};
#endif

#ifdef ULNA_WITHOUT_ARMNN
const ulna_format ulna_format_armnn = {"Arm NN", NULL, NULL};
#endif

#ifdef ULNA_WITHOUT_ONNX
const ulna_format ulna_format_onnx = {"ONNX", NULL, NULL};
#endif
