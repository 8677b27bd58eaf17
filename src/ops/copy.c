// Simplifies strided copies, and makes them on the host.
#include "ops/copy.h"

#include <stdlib.h>
#include <string.h>

#include "ops/element.h"

ulna_copy ulna_copy_box(const ulna_tensor *source, ulna_tensor *target, const ulna_shape *sizes) {
    ulna_copy copy = {.source = source, .target = target, .rank = sizes->rank};
    memcpy(copy.sizes, sizes->dims, (size_t)sizes->rank * sizeof *copy.sizes);
    if (source) {
        ulna_shape_strides(&source->shape, copy.source_strides);
    }
    ulna_shape_strides(&target->shape, copy.target_strides);
    return copy;
}

// Lists the axes that are longer than 1, by falling target stride.
static int order_axes(const ulna_copy *copy, int out_order[ULNA_MAX_COPY_RANK]) {
    int count = 0;
    for (int axis = 0; axis < copy->rank; axis++) {
        if (copy->sizes[axis] == 1) {
            continue;
        }
        const int64_t stride = llabs(copy->target_strides[axis]);
        int place = count++;
        for (; place > 0 && llabs(copy->target_strides[out_order[place - 1]]) < stride; place--) {
            out_order[place] = out_order[place - 1];
        }
        out_order[place] = axis;
    }
    return count;
}

ulna_status ulna_copy_emit(const ulna_copy *copy, ulna_copy_visitor *visit, void *context,
                           ulna_error *error) {
    int order[ULNA_MAX_COPY_RANK];
    const int count = order_axes(copy, order);
    ulna_copy simple = {.source = copy->source,
                        .target = copy->target,
                        .source_offset = copy->source_offset,
                        .target_offset = copy->target_offset};
    for (int i = 0; i < count; i++) {
        int64_t size = copy->sizes[order[i]];
        const int64_t source_stride = copy->source_strides[order[i]];
        const int64_t target_stride = copy->target_strides[order[i]];
        const int last = simple.rank - 1;
        if (size == 0) {
            return ULNA_OK;
        }
        if (last >= 0 && simple.source_strides[last] == source_stride * size &&
            simple.target_strides[last] == target_stride * size) {
            size *= simple.sizes[--simple.rank];
        }
        ulna_copy_add_axis(&simple, size, source_stride, target_stride);
    }
    return visit(context, &simple, error);
}

// Inlined for each constant `bytes`, so that an element is one load and one store.
static inline void copy_spaced(const ulna_copy *copy, int64_t from, int64_t to, int bytes) {
    const int axis = copy->rank - 1;
    const char *source = (const char *)copy->source->data + from * bytes;
    char *target = (char *)copy->target->data + to * bytes;
    const int64_t source_stride = copy->source_strides[axis] * bytes;
    const int64_t target_stride = copy->target_strides[axis] * bytes;
    for (int64_t i = 0, count = copy->sizes[axis]; i < count; i++) {
        memcpy(target + i * target_stride, source + i * source_stride, bytes);
    }
}

static void copy_from_axis(const ulna_copy *copy, int axis, int64_t from, int64_t to) {
    if (axis == copy->rank) {
        ulna_copy_element(copy->target, to, copy->source, from);
        return;
    }
    if (axis == copy->rank - 1) {
        if (copy->source_strides[axis] == 1 && copy->target_strides[axis] == 1) {
            ulna_copy_elements(copy->target, to, copy->source, from, copy->sizes[axis]);
            return;
        }
        switch (ulna_dtype_bits(copy->target->type.dtype)) {
        case 8:
            copy_spaced(copy, from, to, 1);
            return;
        case 16:
            copy_spaced(copy, from, to, 2);
            return;
        case 32:
            copy_spaced(copy, from, to, 4);
            return;
        default:
            break;
        }
    }
    for (int64_t i = 0; i < copy->sizes[axis]; i++) {
        copy_from_axis(copy, axis + 1, from + i * copy->source_strides[axis],
                       to + i * copy->target_strides[axis]);
    }
}

static ulna_status make_copy(void *context, const ulna_copy *copy, ulna_error *error) {
    (void)context, (void)error;
    int64_t storage = 0;
    ulna_tensor zero = {.type = copy->target->type, .data = &storage};
    ulna_copy sourced = *copy;
    if (!copy->source) {
        ulna_set_real(&zero, 0, 0);
        sourced.source = &zero;
    }
    copy_from_axis(&sourced, 0, copy->source_offset, copy->target_offset);
    return ULNA_OK;
}

ulna_status ulna_run_copies(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    (void)scratch;
    return node->op->copies(node, make_copy, NULL, error);
}
