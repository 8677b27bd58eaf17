// Computes only what is read. Where every reader of a tensor picks the same small part of it, as a
// classifier picks one token or a strided 1x1 convolution every other pixel, the producer makes
// just that part, from the same part of its own inputs. Nodes are taken from the last to the first,
// so a pick climbs through residual blocks as far as it can.
#include <string.h>

#include "ops/conv.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/view.h"
#include "passes/match.h"
#include "passes/rules.h"

enum {
    MAX_STRIDE = 1 << 10
};

// A part much over half the size would not repay the copies that it may cost.
static const double MAX_SHARE = 0.6;

// The positions that are read along each axis, as Python's slices give them.
typedef struct pick {
    int64_t begins[ULNA_MAX_RANK];
    int64_t ends[ULNA_MAX_RANK];
    int64_t steps[ULNA_MAX_RANK];
} pick;

static pick pick_all(void) {
    pick all = {0};
    for (int axis = 0; axis < ULNA_MAX_RANK; axis++) {
        all.ends[axis] = INT64_MAX;
        all.steps[axis] = 1;
    }
    return all;
}

// Whether the part runs from end to end of the axis, by any step.
static bool is_thinned(const pick *part, int axis) {
    return part->begins[axis] == 0 && part->ends[axis] == INT64_MAX;
}

static bool is_whole(const pick *part, int axis) {
    return is_thinned(part, axis) && part->steps[axis] == 1;
}

// An entry of a slice's lists that is about an axis of unknown size. It must take the first
// position, the last, or every so many.
static bool find_unsized(const ulna_node *slice, int entry, int axis, pick *out_part) {
    const int64_t begin = ulna_get_index(slice->inputs[1], entry);
    const int64_t end = ulna_get_index(slice->inputs[2], entry);
    const int64_t step = slice->inputs[3] ? ulna_get_index(slice->inputs[3], entry) : 1;
    out_part->begins[axis] = begin;
    out_part->ends[axis] = end;
    out_part->steps[axis] = step;
    return step == 1 ? (begin == 0 && end == 1) || (begin == -1 && end == INT64_MAX)
                     : step > 1 && is_thinned(out_part, axis);
}

static bool find_sliced(const ulna_node *slice, pick *out_part) {
    const ulna_slice_attrs *attrs = slice->attrs;
    const ulna_shape *input = &slice->inputs[0]->shape;
    const ulna_tensor *axes = slice->inputs[4];
    bool found = ulna_shape_is_known(input) ||
                 (axes && !attrs->by_size && !attrs->begin_mask && !attrs->end_mask);
    for (int i = 1; i < slice->input_count; i++) {
        found = found && (!slice->inputs[i] || slice->inputs[i]->is_constant);
    }
    double share = 1;
    for (int entry = 0; found && axes && entry < (int)ulna_tensor_count(axes); entry++) {
        const int axis = ulna_axis_from_start(ulna_get_index(axes, entry), input->rank);
        if (input->dims[axis] == ULNA_UNKNOWN) {
            found = find_unsized(slice, entry, axis, out_part);
            share /= 2;
        }
    }
    ulna_slice_range ranges[ULNA_MAX_RANK];
    if (found) {
        ulna_slice_ranges(slice, ranges);
    }
    for (int axis = 0; found && axis < input->rank; axis++) {
        const ulna_slice_range range = ranges[axis];
        if (input->dims[axis] != ULNA_UNKNOWN) {
            const int64_t end = range.start + range.count * range.step;
            out_part->begins[axis] = range.start;
            out_part->ends[axis] = end < input->dims[axis] ? end : INT64_MAX;
            out_part->steps[axis] = range.step;
            found = range.count > 0 && range.step > 0;
            share *= found ? (double)range.count / (double)input->dims[axis] : 1;
        }
    }
    return found && share < MAX_SHARE;
}

// The first or the last position of an axis of unknown size. Other gathers have become slices.
static bool find_gathered(const ulna_node *gather, pick *out_part) {
    const ulna_gather_attrs *attrs = gather->attrs;
    const ulna_tensor *indexes = gather->inputs[1];
    const ulna_shape *input = &gather->inputs[0]->shape;
    const int axis = ulna_axis_from_start(attrs->axis, input->rank);
    if (attrs->batch_dims || input->dims[axis] != ULNA_UNKNOWN || !indexes->is_constant ||
        ulna_tensor_count(indexes) != 1) {
        return false;
    }
    const int64_t index = ulna_get_index(indexes, 0);
    out_part->begins[axis] = index;
    out_part->ends[axis] = index == 0 ? 1 : INT64_MAX;
    return index == 0 || index == -1;
}

// A hybrid convolution quantizes by the range of all its input, read or not.
static bool is_plain_conv(const ulna_node *node) {
    return node->op == &ulna_op_conv && ulna_shape_is_known(&node->inputs[1]->shape) &&
           ulna_hybrid_of(node) == ULNA_HYBRID_FLOAT;
}

// A strided 1x1 convolution reads every so many pixels.
static bool find_strided(const ulna_node *conv, pick *out_part) {
    const ulna_window_attrs *window = &((const ulna_conv_attrs *)conv->attrs)->window;
    bool skips = false;
    for (int i = 0; i < conv->inputs[0]->shape.rank - 2; i++) {
        out_part->steps[i + 1] = window->strides[i];
        skips |= window->strides[i] > 1;
    }
    return skips && ulna_has_bare_unit_window(conv);
}

static bool find_pick(const ulna_use *use, pick *out_part) {
    const ulna_node *reader = use->node;
    *out_part = pick_all();
    if (use != &reader->uses[0]) {
        return false;
    }
    return (reader->op == &ulna_op_slice && find_sliced(reader, out_part)) ||
           (reader->op == &ulna_op_gather && find_gathered(reader, out_part)) ||
           (is_plain_conv(reader) && find_strided(reader, out_part));
}

static bool find_common_pick(const ulna_tensor *tensor, pick *out_part) {
    if (tensor->shape.rank < 2 || !tensor->uses || !find_pick(tensor->uses, out_part)) {
        return false;
    }
    for (const ulna_use *use = tensor->uses->next; use; use = use->next) {
        pick other;
        if (!find_pick(use, &other) || memcmp(&other, out_part, sizeof other) != 0) {
            return false;
        }
    }
    return true;
}

// Whether the node treats each position along an axis of its output alike and apart.
static bool works_along(const ulna_node *node, int axis) {
    const int rank = node->outputs[0]->shape.rank;
    if (node->op == &ulna_op_matmul) {
        const ulna_matmul_attrs *attrs = node->attrs;
        return axis < rank - 1 && node->inputs[1]->shape.rank == 2 && !attrs->transpose_a &&
               attrs->hybrid != ULNA_HYBRID_TENSOR;
    }
    if (node->op == &ulna_op_normalize) {
        const ulna_normalize_attrs *attrs = node->attrs;
        return axis < ulna_axis_from_start(attrs->first_axis, rank);
    }
    if (node->op == &ulna_op_softmax) {
        return axis != ulna_axis_from_start(((const ulna_softmax_attrs *)node->attrs)->axis, rank);
    }
    return ulna_maps_elements(node);
}

// The inputs that have the output's axes, or broadcast to them, come first.
static int count_operands(const ulna_node *node) {
    return node->op == &ulna_op_matmul || node->op == &ulna_op_lookup ? 1 : node->input_count;
}

static bool can_slice_operands(const ulna_node *node, const pick *part) {
    const ulna_tensor *output = node->outputs[0];
    bool can = !ulna_has_many_scales(output);
    for (int axis = 0; axis < output->shape.rank; axis++) {
        can = can && (is_whole(part, axis) || works_along(node, axis));
    }
    for (int i = 0; can && i < count_operands(node); i++) {
        const ulna_tensor *operand = node->inputs[i];
        can = !operand || (operand->shape.rank != ULNA_UNKNOWN && !ulna_has_many_scales(operand));
        // An unknown size may be a broadcast 1, which only a pick from either end leaves alone.
        for (int axis = 1; can && operand && axis <= operand->shape.rank; axis++) {
            can = ulna_tensor_dim(operand, -axis) != ULNA_UNKNOWN ||
                  part->begins[output->shape.rank - axis] <= 0;
        }
    }
    return can;
}

static ulna_tensor *build_part(ulna_builder *builder, ulna_tensor *operand, const pick *part,
                               int rank) {
    pick lists;
    int64_t axes[ULNA_MAX_RANK];
    int count = 0;
    for (int own = 0, axis = rank - operand->shape.rank; axis < rank; own++, axis++) {
        if (!is_whole(part, axis) && operand->shape.dims[own] != 1) {
            lists.begins[count] = part->begins[axis];
            lists.ends[count] = part->ends[axis];
            lists.steps[count] = part->steps[axis];
            axes[count++] = own;
        }
    }
    return count == 0 ? operand
                      : ULNA_BUILD(builder, &ulna_op_slice, NULL, NULL, operand,
                                   ulna_build_ints(builder, lists.begins, count),
                                   ulna_build_ints(builder, lists.ends, count),
                                   ulna_build_ints(builder, lists.steps, count),
                                   ulna_build_ints(builder, axes, count));
}

static bool slice_operands(ulna_builder *builder, ulna_node *node, const pick *part) {
    if (!can_slice_operands(node, part)) {
        return false;
    }
    for (int i = 0; i < count_operands(node); i++) {
        if (node->inputs[i]) {
            ulna_node_set_input(
                node, i, build_part(builder, node->inputs[i], part, node->outputs[0]->shape.rank));
        }
    }
    return true;
}

// A convolution takes a pick of every so many pixels into its strides.
static bool widen_strides(ulna_node *conv, const pick *part) {
    ulna_window_attrs *window = &((ulna_conv_attrs *)conv->attrs)->window;
    const int spatial = conv->outputs[0]->shape.rank - 2;
    const ulna_conv_weights weights = ulna_conv_weights_of(conv);
    ulna_window_attrs widened = *window;
    for (int i = 0; i < spatial; i++) {
        const int64_t reach =
            (weights.taps[ULNA_MAX_SPATIAL - spatial + i] - 1) * window->dilations[i];
        if (!is_thinned(part, i + 1) || window->strides[i] != 1 ||
            ulna_max(part->steps[i + 1], reach) > MAX_STRIDE) {
            return false;
        }
        widened.strides[i] = (int32_t)part->steps[i + 1];
        if (window->padding != ULNA_PADDING_EXPLICIT) {
            ulna_window_axis axis;
            ulna_window_axis_share(&axis, window->padding, reach);
            widened.pads_before[i] = (int32_t)axis.pad_before;
            widened.pads_after[i] = (int32_t)axis.pad_after;
        }
    }
    if (!is_whole(part, 0) || !is_whole(part, spatial + 1)) {
        return false;
    }
    widened.padding = ULNA_PADDING_EXPLICIT;
    *window = widened;
    return true;
}

// Has the readers take all of a tensor that now holds only their part. A gather from either end
// needs no change.
static void settle_readers(ulna_tensor *tensor, ulna_builder *builder) {
    for (ulna_use *use = tensor->uses, *next; use && builder->status == ULNA_OK; use = next) {
        next = use->next;
        ulna_node *reader = use->node;
        for (int i = 0; reader->op == &ulna_op_conv && i < ULNA_MAX_SPATIAL; i++) {
            ((ulna_conv_attrs *)reader->attrs)->window.strides[i] = 1;
        }
        if (reader->op != &ulna_op_slice) {
            continue;
        }
        // Without a list of axes, it may also have dropped some or added some.
        const ulna_shape *shape = &reader->outputs[0]->shape;
        *builder = ulna_build_before(reader, builder->error);
        ulna_tensor *same =
            reader->inputs[4]
                ? tensor
                : ulna_build_reshape(builder, tensor,
                                     ulna_build_ints(builder, shape->dims, shape->rank));
        if (same) {
            same->name = reader->outputs[0]->name;
            ulna_tensor_replace(reader->outputs[0], same);
            ulna_node_remove(reader);
        }
    }
}

static ulna_status skip_unread(ulna_graph *graph, bool *out_changed, ulna_error *error) {
    for (ulna_node *node = graph->last, *previous; node; node = previous) {
        previous = ulna_prefetch_ahead(node, node->previous);
        pick part;
        if (node->output_count != 1 || !find_common_pick(node->outputs[0], &part)) {
            continue;
        }
        ulna_builder builder = ulna_build_before(node, error);
        if (!(is_plain_conv(node) ? widen_strides(node, &part)
                                  : slice_operands(&builder, node, &part))) {
            continue;
        }
        ULNA_TRY(builder.status);
        ulna_tensor *output = node->outputs[0];
        output->name = "";
        output->dim_names = NULL;
        ULNA_TRY(ulna_node_infer(node, error));
        settle_readers(output, &builder);
        ULNA_TRY(builder.status);
        *out_changed = true;
    }
    return ULNA_OK;
}

const ulna_rule ulna_rule_skip_unread = {"skip_unread", .apply_to_graph = skip_unread};
