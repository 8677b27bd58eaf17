// The file formats that other libraries decode for the command.
#ifndef CLI_CODECS_CODECS_H
#define CLI_CODECS_CODECS_H

#include "base/files.h"
#include "data/picture.h"

bool png_decode(content file, picture *out_picture, ulna_error *error);
bool jpeg_decode(content file, picture *out_picture, ulna_error *error);

#endif
