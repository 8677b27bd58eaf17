// Boxes with captions, and tinted masks.
#include "report/paint.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    GLYPH_WIDTH = 3,
    GLYPH_HEIGHT = 5,
    BLACK = 0x000000
};

static const uint32_t class_colours[] = {0xFFD21F, 0xFF5C5C, 0x3DDC84, 0x4DB2FF, 0xFF7AD9,
                                         0xFF9F40, 0x2FE0D8, 0xB18CFF, 0xB5E853, 0xF2C9A0};

// Each octal digit is one row of a glyph, from the top.
static const char glyph_characters[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ%-";
static const uint16_t glyphs[] = {
    075557, 026227, 071747, 071317, 055711, 074717, 074757, 071122, 075757, 075717,
    025755, 065656, 034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152,
    055655, 044447, 057755, 065555, 025552, 065644, 025573, 065655, 034216, 072222,
    055557, 055552, 055775, 055255, 055222, 071247, 051245, 000700,
};

static uint32_t class_colour(size_t class_index) {
    return class_colours[class_index % COUNT_OF(class_colours)];
}

static void blend(uint16_t *pixel, uint32_t colour, double opacity) {
    for (int channel = 0; channel < PICTURE_CHANNELS; channel++) {
        const double paint = channel < 3 ? (colour >> (16 - 8 * channel) & 0xFF) / 255.0 : 1;
        pixel[channel] =
            (uint16_t)(opacity * paint * PICTURE_WHITE + (1 - opacity) * pixel[channel]);
    }
}

static size_t clamp(double position, size_t size) {
    return (size_t)fmin(fmax(position, 0), (double)size);
}

static void fill(picture *image, double left, double top, double width, double height,
                 uint32_t colour) {
    for (size_t y = clamp(top, image->height); y < clamp(top + height, image->height); y++) {
        for (size_t x = clamp(left, image->width); x < clamp(left + width, image->width); x++) {
            blend(picture_pixel(image, x, y), colour, 1);
        }
    }
}

// `dot` is the size of one of a glyph's dots, in pixels.
static void paint_caption(picture *image, double left, double top, double dot, const char *text,
                          uint32_t colour) {
    const double advance = (GLYPH_WIDTH + 1) * dot;
    fill(image, left, top, (double)strlen(text) * advance + dot, (GLYPH_HEIGHT + 2) * dot, colour);
    for (size_t i = 0; text[i]; i++) {
        const char *known = strchr(glyph_characters, toupper((unsigned char)text[i]));
        for (int bit = 0; known && bit < GLYPH_WIDTH * GLYPH_HEIGHT; bit++) {
            const int column = GLYPH_WIDTH - bit % GLYPH_WIDTH;
            const int row = GLYPH_HEIGHT - bit / GLYPH_WIDTH;
            if (glyphs[known - glyph_characters] >> bit & 1) {
                fill(image, left + (double)i * advance + column * dot, top + row * dot, dot, dot,
                     BLACK);
            }
        }
    }
}

static void paint_box(picture *image, const detection *box) {
    const double width = (double)image->width;
    const double height = (double)image->height;
    const double line = ceil(fmax(width, height) / 300);
    const double left = (double)clamp(box->left * width, image->width);
    const double right = (double)clamp(box->right * width, image->width);
    const double top = (double)clamp(box->top * height, image->height);
    const double bottom = (double)clamp(box->bottom * height, image->height);
    const uint32_t colour = class_colour(box->class_index);
    fill(image, left, top, right - left, line, colour);
    fill(image, left, bottom - line, right - left, line, colour);
    fill(image, left, top, line, bottom - top, colour);
    fill(image, right - line, top, line, bottom - top, colour);
    phrase caption = box->label ? phrase_format("%.24s", box->label)
                                : phrase_format("class %zu", box->class_index);
    phrase_append(&caption, " %.0f%%", 100 * box->score);
    paint_caption(image, left, top, line, caption.text, colour);
}

void paint_detections(picture *image, detections found) {
    for (size_t i = found.count; i-- > 0;) { // The best comes first, and is painted on top.
        paint_box(image, &found.items[i]);
    }
}

void paint_mask(picture *image, mask found) {
    for (uint64_t y = 0; y < image->height; y++) {
        const size_t row = (size_t)((2 * y + 1) * found.height / (2 * image->height));
        for (uint64_t x = 0; x < image->width; x++) {
            const size_t column = (size_t)((2 * x + 1) * found.width / (2 * image->width));
            const size_t class_index = found.classes[row * found.width + column];
            if (class_index > 0) {
                blend(picture_pixel(image, x, y), class_colour(class_index), 0.55);
            }
        }
    }
}
