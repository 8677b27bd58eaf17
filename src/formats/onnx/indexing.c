// Operators that find elements by indexes, or find the indexes.
#include "formats/onnx/heads.h"
#include "ops/detection.h"

enum {
    MAX_UNIQUE_WIDTH = 256
};

enum {
    SLICES,
    ELEMENTS,
    COORDINATES,
};

static ulna_tensor *translate_gather(ulna_builder *builder, const onnx_call *call) {
    static const ulna_op *const ops[] = {[SLICES] = &ulna_op_gather,
                                         [ELEMENTS] = &ulna_op_gather_elements,
                                         [COORDINATES] = &ulna_op_gather_nd};
    const ulna_gather_attrs attrs = {ulna_onnx_int(call, "axis", 0),
                                     ulna_onnx_int(call, "batch_dims", 0)};
    return ULNA_BUILD(builder, ops[call->kind], &attrs, NULL, call->inputs[0], call->inputs[1]);
}

// The row's kind says whether the indexes are coordinates.
static ulna_tensor *scatter(const onnx_call *call, ulna_scatter_kind kind, ulna_tensor *x,
                            ulna_tensor *updates) {
    const ulna_scatter_attrs attrs = {kind, call->kind ? 0 : ulna_onnx_int(call, "axis", 0)};
    return ULNA_BUILD(&call->importer->builder,
                      call->kind ? &ulna_op_scatter_nd : &ulna_op_scatter_elements, &attrs, NULL, x,
                      call->inputs[1], updates);
}

static ulna_tensor *ones_like(ulna_builder *builder, ulna_tensor *x) {
    return expand(builder, number(builder, x, 1), shape_of(builder, x));
}

static ulna_tensor *translate_scatter(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *x = call->inputs[0];
    const int kind = ulna_onnx_choice(call, "reduction", "none add sub mul min max mean", 0);
    if (kind <= ULNA_SCATTER_MAX) {
        return scatter(call, kind, x, call->inputs[2]);
    }
    const bool is_float = ulna_dtype_is_float(x->type.dtype);
    const ulna_dtype wide = ulna_dtype_bits(x->type.dtype) == 64 ? x->type.dtype
                            : is_float                           ? ULNA_FLOAT64
                                                                 : ULNA_INT64;
    ulna_tensor *first = cast(builder, x, wide);
    ulna_tensor *updates = cast(builder, call->inputs[2], wide);
    ulna_tensor *sums = scatter(call, ULNA_SCATTER_ADD, first, updates);
    ulna_tensor *counts =
        scatter(call, ULNA_SCATTER_ADD, ones_like(builder, first), ones_like(builder, updates));
    return cast_like(builder,
                     ulna_build_binary(builder, is_float ? ULNA_BINARY_DIV : ULNA_BINARY_FLOOR_DIV,
                                       sums, counts),
                     x);
}

static ulna_tensor *translate_tensor_scatter(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *cache = call->inputs[0];
    ulna_tensor *update = call->inputs[1];
    const int axis = ulna_onnx_int(call, "axis", -2);
    ulna_tensor *starts = call->inputs[2] ? call->inputs[2] : integer(builder, 0);
    const bool is_circular = ulna_onnx_choice(call, "mode", "linear circular", 0);
    if (!is_circular && ulna_dtype_bits(cache->type.dtype) >= 8) {
        return ulna_onnx_append(builder, cache, update, axis, starts, NULL);
    }
    ulna_tensor *places = add(builder, RESHAPE(builder, starts, -1, 1),
                              ulna_onnx_iota(builder, size_of(builder, update, axis)));
    if (is_circular) {
        places = ulna_build_binary(builder, ULNA_BINARY_FLOOR_MOD, places,
                                   size_of(builder, cache, axis));
    }
    const int rank = ulna_onnx_rank(builder, update, 2, ULNA_MAX_RANK);
    for (int next = 1; next < rank; next++) {
        if (next != axis && next - rank != axis) {
            places = ulna_build_unsqueeze(builder, places, next);
        }
    }
    const ulna_scatter_attrs attrs = {ULNA_SCATTER_UPDATE, axis};
    return ULNA_BUILD(builder, &ulna_op_scatter_elements, &attrs, NULL, cache,
                      expand(builder, places, shape_of(builder, update)), update);
}

static ulna_tensor *nonzero(ulna_builder *builder, ulna_tensor *x) {
    return ULNA_BUILD(builder, &ulna_op_nonzero, NULL, NULL, x);
}

static ulna_tensor *translate_nonzero(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *x = call->inputs[0];
    return TRANSPOSE(builder, nonzero(builder, rank_of(x) == 0 ? flat(builder, x) : x), 1, 0);
}

static ulna_tensor *translate_compress(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *x = call->inputs[0];
    return ulna_build_gather(builder, ulna_onnx_attribute(call, "axis") ? x : flat(builder, x),
                             flat(builder, nonzero(builder, call->inputs[1])),
                             ulna_onnx_int(call, "axis", 0));
}

static ulna_tensor *translate_one_hot(ulna_builder *builder, const onnx_call *call) {
    const int axis = ulna_onnx_int(call, "axis", -1);
    ulna_tensor *depth = scalar(builder, cast(builder, call->inputs[1], ULNA_INT64));
    ulna_tensor *indexes =
        ulna_build_unsqueeze(builder, cast(builder, call->inputs[0], ULNA_INT64), axis);
    if (call->opset >= 11) {
        indexes = where(builder, less(builder, indexes, integer(builder, 0)),
                        add(builder, indexes, depth), indexes);
    }
    ulna_tensor *classes = ulna_onnx_along(builder, ulna_onnx_iota(builder, depth), indexes, axis);
    return where(builder, equal(builder, indexes, classes), entry(builder, call->inputs[2], 0, 1),
                 entry(builder, call->inputs[2], 0, 0));
}

static ulna_tensor *translate_trilu(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *x = call->inputs[0];
    ulna_tensor *diagonal =
        call->inputs[1] ? scalar(builder, call->inputs[1]) : integer(builder, 0);
    // A diagonal may be any int64, which the sum must not overflow.
    diagonal = minimum(builder, diagonal, size_of(builder, x, -1));
    ulna_tensor *edges = add(builder, ulna_onnx_positions(builder, x, -2), diagonal);
    ulna_tensor *columns = ulna_onnx_positions(builder, x, -1);
    ulna_tensor *is_kept = ulna_onnx_int(call, "upper", 1) ? at_most(builder, edges, columns)
                                                           : at_most(builder, columns, edges);
    return where(builder, is_kept, x, number(builder, x, 0));
}

static ulna_tensor **top_k(ulna_builder *builder, const ulna_top_k_attrs *attrs, ulna_tensor *x,
                           ulna_tensor *k) {
    return ulna_build_node(
        builder, &(ulna_node_spec){&ulna_op_top_k, attrs, (ulna_tensor *[]){x, k}, 2, 2, NULL});
}

static ulna_tensor *translate_top_k(ulna_builder *builder, const onnx_call *call) {
    const ulna_top_k_attrs attrs = {ulna_onnx_int(call, "axis", -1),
                                    !ulna_onnx_int(call, "largest", 1)};
    ulna_tensor **results =
        top_k(builder, &attrs, call->inputs[0], ulna_onnx_operand(call, 1, "k"));
    call->outputs[1].tensor = results ? results[1] : NULL;
    return results ? results[0] : NULL;
}

// The order that sorts a vector, and keeps that of equal elements.
static ulna_tensor *sorting_order(ulna_builder *builder, ulna_tensor *x) {
    ulna_tensor **results = top_k(builder, &(ulna_top_k_attrs){0, true}, x, size_of(builder, x, 0));
    return results ? results[1] : NULL;
}

static ulna_tensor *take(ulna_builder *builder, ulna_tensor *x, ulna_tensor *indexes) {
    return ulna_build_gather(builder, x, indexes, 0);
}

// The order that sorts a matrix's rows: by each column in turn, from the last.
static ulna_tensor *row_order(ulna_builder *builder, ulna_tensor *rows) {
    const int64_t width = ulna_onnx_dim(builder, rows, 1);
    if (width > MAX_UNIQUE_WIDTH) {
        return ulna_build_fail(builder, ULNA_UNSUPPORTED,
                               "Unique compares slices of %" PRId64 " elements, over %d", width,
                               MAX_UNIQUE_WIDTH);
    }
    ulna_tensor *order = ulna_onnx_iota(builder, size_of(builder, rows, 0));
    for (int64_t column = width - 1; column >= 0; column--) {
        ulna_tensor *keys = take(builder, entry(builder, rows, 1, column), order);
        order = take(builder, order, sorting_order(builder, keys));
    }
    return order;
}

// 1 for each sorted row that differs from the one before, else 0.
static ulna_tensor *mark_changes(ulna_builder *builder, ulna_tensor *sorted) {
    ulna_tensor *differs = ulna_build_binary(builder, ULNA_BINARY_NOT_EQUAL,
                                             ulna_build_slice(builder, sorted, 0, 0, -1),
                                             ulna_build_slice(builder, sorted, 0, 1, INT64_MAX));
    differs = reduce_along(builder, ULNA_REDUCE_MAX, cast(builder, differs, ULNA_INT64), 1, false);
    return slice_between(builder, CONCAT(builder, 0, ULNA_BUILD_INTS(builder, 1), differs), 0,
                         ULNA_BUILD_INTS(builder, 0), size_of(builder, sorted, 0));
}

static ulna_tensor *translate_unique(ulna_builder *builder, const onnx_call *call) {
    const int axis = ulna_onnx_int(call, "axis", 0);
    ulna_tensor *x =
        ulna_onnx_attribute(call, "axis") ? call->inputs[0] : flat(builder, call->inputs[0]);
    ulna_tensor *count = size_of(builder, x, axis);
    ulna_tensor *rows = ulna_onnx_move_axis(builder, x, axis, 0);
    rows = RESHAPE_TO(builder, rows, count, ulna_onnx_count_of(builder, rows, 1, INT64_MAX));
    ulna_tensor *order = row_order(builder, rows);
    ulna_tensor *changes = mark_changes(builder, take(builder, rows, order));

    ulna_tensor *starts = flat(builder, nonzero(builder, changes));
    ulna_tensor *ends =
        ulna_build_slice(builder, CONCAT(builder, 0, starts, count), 0, 1, INT64_MAX);
    ulna_tensor *firsts = take(builder, order, starts);
    ulna_tensor *counts = subtract(builder, ends, starts);
    ulna_tensor *groups =
        ULNA_BUILD(builder, &ulna_op_cumulate, NULL, NULL, changes, integer(builder, 0));
    groups = take(builder, subtract(builder, groups, integer(builder, 1)),
                  sorting_order(builder, order));
    if (!ulna_onnx_int(call, "sorted", 1)) {
        ulna_tensor *by_appearance = sorting_order(builder, firsts);
        firsts = take(builder, firsts, by_appearance);
        counts = take(builder, counts, by_appearance);
        groups = take(builder, sorting_order(builder, by_appearance), groups);
    }
    call->outputs[1].tensor = firsts;
    call->outputs[2].tensor = groups;
    call->outputs[3].tensor = counts;
    return ulna_build_gather(builder, x, firsts, axis);
}

static ulna_tensor *translate_suppression(ulna_builder *builder, const onnx_call *call) {
    const ulna_suppression_attrs attrs = {.centered = ulna_onnx_int(call, "center_point_box", 0)};
    ulna_tensor *most = call->inputs[2] ? call->inputs[2] : integer(builder, 0);
    ulna_tensor *positions = ULNA_BUILD(
        builder, &ulna_op_non_max_suppression, &attrs, NULL, call->inputs[0], call->inputs[1],
        maximum(builder, most, number(builder, most, 0)), call->inputs[3], call->inputs[4]);
    return ulna_build_kept_boxes(builder, positions);
}

const onnx_operator ulna_onnx_indexing[] = {
    {"Compress", translate_compress, 2, 2, 0},
    {"Gather", translate_gather, 2, 2, SLICES},
    {"GatherElements", translate_gather, 2, 2, ELEMENTS},
    {"GatherND", translate_gather, 2, 2, COORDINATES},
    {"NonMaxSuppression", translate_suppression, 2, 5, 0},
    {"NonZero", translate_nonzero, 1, 1, 0},
    {"OneHot", translate_one_hot, 3, 3, 0},
    {"Scatter", translate_scatter, 3, 3, false},
    {"ScatterElements", translate_scatter, 3, 3, false},
    {"ScatterND", translate_scatter, 3, 3, true},
    {"TensorScatter", translate_tensor_scatter, 2, 3, 0},
    {"TopK", translate_top_k, 1, 2, 0},
    {"Trilu", translate_trilu, 1, 2, 0},
    {"Unique", translate_unique, 1, 1, 0},
    {"com.microsoft:Trilu", translate_trilu, 1, 2, 0},
    {0},
};
