// Questions about shapes, and broadcasting.
#include "graph/shape.h"

#include <stdio.h>

#include "base/arithmetic.h"

ulna_shape ulna_shape_unknown(int rank) {
    ulna_shape shape = {.rank = rank};
    for (int axis = 0; axis < ULNA_MAX_RANK; axis++) {
        shape.dims[axis] = ULNA_UNKNOWN;
    }
    return shape;
}

bool ulna_shape_is_known(const ulna_shape *shape) {
    return ulna_shape_count(shape) != ULNA_UNKNOWN;
}

int64_t ulna_shape_product(const ulna_shape *shape, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++) {
        if (shape->dims[axis] == ULNA_UNKNOWN) {
            return ULNA_UNKNOWN;
        }
        product *= shape->dims[axis];
    }
    return product;
}

int64_t ulna_shape_count(const ulna_shape *shape) {
    return shape->rank == ULNA_UNKNOWN ? ULNA_UNKNOWN : ulna_shape_product(shape, 0, shape->rank);
}

bool ulna_shape_equal(const ulna_shape *a, const ulna_shape *b) {
    if (a->rank != b->rank || a->rank == ULNA_UNKNOWN) {
        return false;
    }
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->dims[axis] != b->dims[axis] || a->dims[axis] == ULNA_UNKNOWN) {
            return false;
        }
    }
    return true;
}

bool ulna_shape_compatible(const ulna_shape *a, const ulna_shape *b) {
    if (a->rank != b->rank) {
        return a->rank == ULNA_UNKNOWN || b->rank == ULNA_UNKNOWN;
    }
    for (int axis = 0; axis < a->rank; axis++) {
        if (!ulna_dims_compatible(a->dims[axis], b->dims[axis])) {
            return false;
        }
    }
    return true;
}

void ulna_shape_strides(const ulna_shape *shape, int64_t out_strides[ULNA_MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        out_strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

ulna_label ulna_shape_text(const ulna_shape *shape) {
    if (shape->rank == ULNA_UNKNOWN) {
        return (ulna_label){"[...]"};
    }
    ulna_label label = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        char *end = label.text + length;
        const size_t room = sizeof label.text - length;
        length += shape->dims[axis] == ULNA_UNKNOWN
                      ? snprintf(end, room, "?,")
                      : snprintf(end, room, "%" PRId64 ",", shape->dims[axis]);
    }
    label.text[shape->rank ? length - 1 : length] = ']';
    return label;
}

ulna_status ulna_shape_check(const ulna_shape *shape, ulna_error *error) {
    if (shape->rank < ULNA_UNKNOWN || shape->rank > ULNA_MAX_RANK) {
        return ulna_fail(error, ULNA_UNSUPPORTED, "rank %d is outside 0 to %d", shape->rank,
                         ULNA_MAX_RANK);
    }
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < ULNA_UNKNOWN) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "shape %s has a negative size",
                             ulna_shape_text(shape).text);
        }
        if (ulna_multiply_overflows(count, ulna_max(shape->dims[axis], 1), &count) ||
            count > ULNA_MAX_ELEMENTS) {
            return ulna_fail(error, ULNA_LIMIT_EXCEEDED,
                             "shape %s has more than %" PRId64 " elements",
                             ulna_shape_text(shape).text, ULNA_MAX_ELEMENTS);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_shape_from_dims(const int64_t *dims, int rank, ulna_shape *out_shape,
                                 ulna_error *error) {
    if (rank < 0 || rank > ULNA_MAX_RANK) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "rank %d is outside 0 to %d", rank,
                         ULNA_MAX_RANK);
    }
    ulna_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0) {
            return ulna_fail(error, ULNA_INVALID_ARGUMENT, "axis %d has the negative size %" PRId64,
                             axis, dims[axis]);
        }
        shape.dims[axis] = dims[axis];
    }
    ULNA_TRY(ulna_shape_check(&shape, error));
    *out_shape = shape;
    return ULNA_OK;
}

ulna_status ulna_shape_broadcast(const ulna_shape *a, const ulna_shape *b, ulna_shape *out_shape,
                                 ulna_error *error) {
    if (a->rank == ULNA_UNKNOWN || b->rank == ULNA_UNKNOWN) {
        *out_shape = ulna_shape_unknown(ULNA_UNKNOWN);
        return ULNA_OK;
    }
    const ulna_shape *shorter = a->rank < b->rank ? a : b;
    ulna_shape result = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        const int64_t other = shorter->dims[axis];
        int64_t *size = &result.dims[result.rank - shorter->rank + axis];
        if (*size == 1 || (*size == ULNA_UNKNOWN && other != 1)) {
            *size = other;
        } else if (other != 1 && !ulna_dims_compatible(*size, other)) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "shapes %s and %s do not broadcast",
                             ulna_shape_text(a).text, ulna_shape_text(b).text);
        }
    }
    *out_shape = result;
    return ULNA_OK;
}

ulna_status ulna_axis_resolve(int64_t axis, int rank, int *out_axis, ulna_error *error) {
    if (axis < -rank || axis >= rank) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "axis %" PRId64 " is out of range for rank %d",
                         axis, rank);
    }
    *out_axis = (int)(axis < 0 ? axis + rank : axis);
    return ULNA_OK;
}
