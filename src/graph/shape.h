// Shapes, which may be partly unknown until a run is planned.
#ifndef ULNA_GRAPH_SHAPE_H
#define ULNA_GRAPH_SHAPE_H

#include "base/error.h"

// No tensor has more elements than this, nor would an empty one without its zero sizes. So a
// product of any of a tensor's sizes, and a sum of a few such products, fits in int64_t.
#define ULNA_MAX_ELEMENTS (INT64_C(1) << (sizeof(size_t) == 8 ? 48 : 28))

typedef struct ulna_shape {
    int rank;                    // Or ULNA_UNKNOWN.
    int64_t dims[ULNA_MAX_RANK]; // Each may be ULNA_UNKNOWN.
} ulna_shape;

#define ULNA_SHAPE(...)                                                                            \
    ((ulna_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

// Returned by value, so that it can stand in a format's arguments: ulna_shape_text(shape).text.
typedef struct ulna_label {
    char text[192];
} ulna_label;

// A shape of the given rank, which may be ULNA_UNKNOWN, with every size unknown.
ulna_shape ulna_shape_unknown(int rank);
bool ulna_shape_is_known(const ulna_shape *shape);
// The product of the sizes from axis `first` up to `end`; ULNA_UNKNOWN if any is.
int64_t ulna_shape_product(const ulna_shape *shape, int first, int end);
int64_t ulna_shape_count(const ulna_shape *shape);
// True only if both are known.
bool ulna_shape_equal(const ulna_shape *a, const ulna_shape *b);
// Whether the two could turn out equal.
bool ulna_shape_compatible(const ulna_shape *a, const ulna_shape *b);
// The distance in elements between neighbours along each axis of a known shape.
void ulna_shape_strides(const ulna_shape *shape, int64_t out_strides[ULNA_MAX_RANK]);
// As "[1,?,3]".
ulna_label ulna_shape_text(const ulna_shape *shape);

// Checks the rank, the sizes' signs, and ULNA_MAX_ELEMENTS.
ulna_status ulna_shape_check(const ulna_shape *shape, ulna_error *error);
// A shape from the public interface, where every size must be known.
ulna_status ulna_shape_from_dims(const int64_t *dims, int rank, ulna_shape *out_shape,
                                 ulna_error *error);
// NumPy's rule. `out_shape` may be one of the operands.
ulna_status ulna_shape_broadcast(const ulna_shape *a, const ulna_shape *b, ulna_shape *out_shape,
                                 ulna_error *error);
// Counts a negative axis from the end.
ulna_status ulna_axis_resolve(int64_t axis, int rank, int *out_axis, ulna_error *error);

static inline bool ulna_dims_compatible(int64_t a, int64_t b) {
    return a == b || a == ULNA_UNKNOWN || b == ULNA_UNKNOWN;
}

#endif
