// Gathers and scatters, and the other layers whose positions are data.
#include "backends/opencl/planners/planners.h"

#include "ops/indexing.h"

enum {
    MAX_UPDATES_IN_ORDER = 16 // By one work-item, in the time that two more passes take.
};

static bool is_scatter(const ulna_node *node) {
    return node->op == &ulna_op_scatter_nd || node->op == &ulna_op_scatter_elements;
}

static ulna_scatter_kind scatter_kind(const ulna_node *node) {
    return is_scatter(node) ? ((const ulna_scatter_attrs *)node->attrs)->kind : ULNA_SCATTER_UPDATE;
}

static const ulna_tensor *indexes_of(const ulna_node *node) {
    return node->inputs[node->op == &ulna_op_update_slice ? 2 : 1];
}

ulna_status ulna_gpu_supports_indexing(const ulna_node *node, ulna_error *reason) {
    ULNA_TRY(ulna_gpu_supports_type(indexes_of(node), reason));
    return scatter_kind(node) == ULNA_SCATTER_UPDATE
               ? ULNA_OK
               : ulna_gpu_supports_type(node->inputs[0], reason);
}

// Which of x's axes a list of coordinates is about.
typedef struct coordinates {
    int first;
    int count;
} coordinates;

// Each element of the indexes picks one of x, which has the same place on all but one axis.
static coordinates index_elements(const ulna_node *node, int axis, ulna_gpu_indexer *indexer) {
    const ulna_shape *indexes = &node->inputs[1]->shape;
    int64_t strides[ULNA_MAX_RANK];
    ulna_shape_strides(&node->inputs[0]->shape, strides);
    for (int k = indexes->rank - 1; k >= 0; k--) {
        ulna_gpu_indexer_add_axis(indexer, indexes->dims[k], k == axis ? 0 : strides[k],
                                  ulna_shape_product(indexes, k + 1, indexes->rank));
    }
    return (coordinates){axis, 1};
}

// The picks are [batch, x's axes before those indexed, lists of coordinates, x's axes after].
static coordinates index_slices(const ulna_node *node, ulna_gather_attrs attrs,
                                ulna_gpu_indexer *indexer) {
    const ulna_shape *x = &node->inputs[0]->shape;
    const ulna_shape *indexes = &node->inputs[1]->shape;
    const int batch_dims = ulna_axis_from_start(attrs.batch_dims, indexes->rank);
    const bool has_lists = node->op != &ulna_op_gather;
    const int listed = indexes->rank - has_lists;
    const coordinates axes = has_lists
                                 ? (coordinates){batch_dims, (int)indexes->dims[listed]}
                                 : (coordinates){ulna_axis_from_start(attrs.axis, x->rank), 1};
    const int64_t lists = ulna_shape_product(indexes, batch_dims, listed);
    ulna_gpu_indexer_add_axis(indexer, ulna_shape_product(x, axes.first + axes.count, x->rank), 1,
                              0);
    ulna_gpu_indexer_add_axis(indexer, lists, 0, 1);
    ulna_gpu_indexer_add_axis(indexer, ulna_shape_product(x, batch_dims, axes.first),
                              ulna_shape_product(x, axes.first, x->rank), 0);
    ulna_gpu_indexer_add_axis(indexer, ulna_shape_product(x, 0, batch_dims),
                              ulna_shape_product(x, batch_dims, x->rank), lists);
    return axes;
}

// Every element of the update is moved by the one list.
static coordinates index_update(const ulna_node *node, ulna_gpu_indexer *indexer) {
    const ulna_shape *update = &node->inputs[1]->shape;
    int64_t strides[ULNA_MAX_RANK];
    ulna_shape_strides(&node->inputs[0]->shape, strides);
    for (int k = update->rank - 1; k >= 0; k--) {
        ulna_gpu_indexer_add_axis(indexer, update->dims[k], strides[k], 0);
    }
    return (coordinates){0, update->rank};
}

static ulna_gpu_picks start_picks(ulna_gpu_launch *launch) {
    const ulna_node *node = launch->step->node;
    launch->may_fault = true;
    launch->buffers[2] = indexes_of(node);
    ulna_gpu_define_type(launch, "INDEXES", indexes_of(node)->type.dtype);
    return (ulna_gpu_picks){.layer = node->origins ? node->origins->id : -1};
}

static ulna_gpu_picks picks_of(ulna_gpu_launch *launch, ulna_gather_attrs attrs) {
    const ulna_node *node = launch->step->node;
    const ulna_shape *x = &node->inputs[0]->shape;
    const bool is_update = node->op == &ulna_op_update_slice;
    const bool is_by_element =
        node->op == &ulna_op_gather_elements || node->op == &ulna_op_scatter_elements;
    ulna_gpu_picks picks = start_picks(launch);
    const coordinates axes =
        is_update ? index_update(node, &picks.indexer)
        : is_by_element
            ? index_elements(node, ulna_axis_from_start(attrs.axis, x->rank), &picks.indexer)
            : index_slices(node, attrs, &picks.indexer);
    for (int k = 0, axis = axes.first; k < axes.count; k++, axis++) {
        picks.sizes[k] = (int)(x->dims[axis] - (is_update ? node->inputs[1]->shape.dims[axis] : 0));
        picks.strides[k] = (int)ulna_shape_product(x, axis + 1, x->rank);
    }
    ulna_gpu_define(launch, "COORDINATES", axes.count);
    ulna_gpu_define(launch, "CLAMPED", is_update);
    return picks;
}

// With a work-item for each element of the output.
static void submit_gather(ulna_gpu_launch *launch, ulna_gpu_picks *picks) {
    ulna_gpu_step *step = launch->step;
    const ulna_tensor *output = step->node->outputs[0];
    launch->buffers[1] = step->node->inputs[0];
    ulna_gpu_epilogue epilogue =
        ulna_gpu_epilogue_start(step, ulna_gpu_moved_as(output->type.dtype), output);
    ulna_gpu_epilogue_end(&epilogue, launch, 1, 1);
    picks->count = (unsigned)ulna_shape_count(&output->shape);
    ulna_gpu_cover(launch, picks->count);
    ulna_gpu_submit(launch, picks, sizeof *picks);
}

void ulna_gpu_plan_gather(ulna_gpu_step *step) {
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "gather", NULL);
    ulna_gpu_picks picks = picks_of(&launch, *(const ulna_gather_attrs *)step->node->attrs);
    submit_gather(&launch, &picks);
}

void ulna_gpu_plan_reverse_sequence(ulna_gpu_step *step) {
    const ulna_reverse_sequence_attrs *attrs = step->node->attrs;
    const ulna_shape *x = &step->node->inputs[0]->shape;
    const int time = ulna_axis_from_start(attrs->time_axis, x->rank);
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "reverse_sequence", NULL);
    ulna_gpu_picks picks = start_picks(&launch);
    for (int k = x->rank - 1; k >= 0; k--) {
        ulna_gpu_indexer_add_axis(&picks.indexer, x->dims[k],
                                  k == ulna_axis_from_start(attrs->batch_axis, x->rank), k == time);
    }
    picks.sizes[0] = (int)x->dims[time];
    picks.strides[0] = (int)ulna_shape_product(x, time + 1, x->rank);
    submit_gather(&launch, &picks);
}

// The updates, as lanes along which two of them could land on the same element.
static ulna_lanes colliding_updates(const ulna_node *node, const ulna_tensor *updates, int axis) {
    const int64_t count = ulna_shape_count(&updates->shape);
    if (node->op == &ulna_op_scatter_elements) {
        return ulna_lanes_of(&updates->shape, axis, axis);
    }
    const ulna_shape *indexes = &indexes_of(node)->shape;
    const int64_t lists = is_scatter(node) ? ulna_shape_product(indexes, 0, indexes->rank - 1) : 1;
    return (ulna_lanes){1, lists, count / lists};
}

void ulna_gpu_plan_scatter(ulna_gpu_step *step) {
    static const ulna_reduce_kind reductions[] = {
        [ULNA_SCATTER_ADD] = ULNA_REDUCE_SUM,     [ULNA_SCATTER_SUB] = ULNA_REDUCE_SUM,
        [ULNA_SCATTER_MUL] = ULNA_REDUCE_PRODUCT, [ULNA_SCATTER_MIN] = ULNA_REDUCE_MIN,
        [ULNA_SCATTER_MAX] = ULNA_REDUCE_MAX,
    };
    const ulna_node *node = step->node;
    ulna_tensor *output = node->outputs[0];
    const ulna_tensor *updates = node->inputs[is_scatter(node) ? 2 : 1];
    ulna_gpu_submit_copy(step, node->inputs[0], output);
    if (ulna_shape_count(&updates->shape) == 0) {
        return;
    }
    const ulna_scatter_kind kind = scatter_kind(node);
    const bool combines = kind != ULNA_SCATTER_UPDATE;
    const int axis = is_scatter(node) ? ((const ulna_scatter_attrs *)node->attrs)->axis : 0;
    const ulna_lanes colliding = colliding_updates(node, updates, axis);
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "scatter", combines ? updates : NULL);
    launch.buffers[1] = updates;
    ulna_gpu_define(&launch, "COMBINES", combines);
    ulna_gpu_define(&launch, "SUBTRACTS", kind == ULNA_SCATTER_SUB);
    ulna_gpu_picks picks = picks_of(&launch, (ulna_gather_attrs){.axis = axis});
    picks.count = (unsigned)(colliding.outer * colliding.inner);
    picks.turns = ulna_gpu_divisor_of(colliding.size);
    picks.inner = ulna_gpu_divisor_of(colliding.inner);
    picks.zero_point = ulna_type_zero_point(&output->type, 0);
    if (colliding.size > MAX_UPDATES_IN_ORDER * (combines ? 4 : 1)) {
        launch.kernel = "scatter_shared";
        launch.buffers[4] = combines ? ulna_gpu_scratch(step, ULNA_INT32, &updates->shape) : NULL;
        launch.passes = 3;
        launch.buffers[3] = ulna_gpu_scratch(step, ULNA_INT32, &output->shape);
        picks.count *= (unsigned)colliding.size;
    }

    const ulna_gpu_reduction reduction = {.kind = reductions[kind], .max_terms = 2};
    ulna_gpu_epilogue epilogue =
        combines ? ulna_gpu_reduction_start(&launch, &reduction, &picks.scale)
                 : ulna_gpu_epilogue_start(step, ulna_gpu_moved_as(output->type.dtype), output);
    epilogue.may_grow = false;
    ulna_gpu_epilogue_end(&epilogue, &launch, 1, 1);
    ulna_gpu_cover(&launch, picks.count);
    ulna_gpu_submit(&launch, &picks, sizeof picks);
}
