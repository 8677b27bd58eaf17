// The strided copy. Every operator that only moves elements describes itself as a few of these, so
// a back end that can make one can run them all.
#ifndef ULNA_OPS_COPY_H
#define ULNA_OPS_COPY_H

#include "graph/graph.h"

enum {
    ULNA_MAX_COPY_RANK = 16
};

// For each position within `sizes`, the target's element at its offset plus the position times its
// strides takes the source's likewise. All count elements. Strides may be negative, and the
// source's 0. The source may be the target, for elements that an earlier copy wrote.
//
// A visitor gets no empty copy, no axis of size 1, and no two axes that could be one. Axes are in
// order of the target's strides, largest first.
struct ulna_copy {
    const ulna_tensor *source; // NULL to fill the target with its type's real zero.
    ulna_tensor *target;
    int64_t source_offset;
    int64_t target_offset;
    int rank;
    int64_t sizes[ULNA_MAX_COPY_RANK];
    int64_t source_strides[ULNA_MAX_COPY_RANK];
    int64_t target_strides[ULNA_MAX_COPY_RANK];
};

// The reference kernel of every operator that has `copies`.
ulna_status ulna_run_copies(const ulna_node *node, ulna_arena *scratch, ulna_error *error);

// Gives a copy the form that visitors are promised, and visits it unless it is empty.
ulna_status ulna_copy_emit(const ulna_copy *copy, ulna_copy_visitor *visit, void *context,
                           ulna_error *error);

static inline void ulna_copy_add_axis(ulna_copy *copy, int64_t size, int64_t source_stride,
                                      int64_t target_stride) {
    copy->sizes[copy->rank] = size;
    copy->source_strides[copy->rank] = source_stride;
    copy->target_strides[copy->rank++] = target_stride;
}

// A copy of a box of `sizes`, between the first corners of two tensors of its rank.
ulna_copy ulna_copy_box(const ulna_tensor *source, ulna_tensor *target, const ulna_shape *sizes);

#endif
