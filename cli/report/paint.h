// Paints what a model found onto the picture that it was given.
#ifndef CLI_REPORT_PAINT_H
#define CLI_REPORT_PAINT_H

#include "data/picture.h"
#include "report/scene.h"

void paint_detections(picture *image, detections found);
void paint_mask(picture *image, mask found);

#endif
