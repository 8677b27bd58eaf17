// Operators that read between a picture's pixels: resizing, grids, regions and deformed kernels.
#include "formats/onnx/families.h"
#include "ops/resize.h"
#include "ops/sample.h"

// A position that is exactly between two pixels must fall on the side that it does in ONNX
// Runtime's float32.
static void match_positions(ulna_resize_attrs *attrs) {
    if (attrs->mode == ULNA_RESIZE_NEAREST) {
        attrs->arithmetic = ULNA_POSITIONS_OVER_SCALE;
    }
}

static ulna_tensor *resize_by(ulna_builder *builder, ulna_resize_attrs attrs, ulna_tensor *x,
                              ulna_tensor *scales) {
    match_positions(&attrs);
    return ULNA_BUILD(builder, &ulna_op_resize, &attrs, NULL, x, NULL, scales);
}

// Whether a constant has an element for which `kind`, a comparison with 1, holds.
static bool has_scale(ulna_builder *builder, ulna_tensor *scales, ulna_binary_kind kind) {
    ulna_tensor *holds = ulna_build_binary(builder, kind, scales, number(builder, scales, 1));
    ulna_tensor *any = ulna_build_reduce(builder, ULNA_REDUCE_MAX, holds, NULL, false);
    return is_number(any) && ulna_get_integer(any, 0);
}

// The older forms differ only in what they lack.
static ulna_tensor *translate_old_resize(ulna_builder *builder, const onnx_call *call) {
    const int mode = ulna_onnx_choice(call, "mode", "nearest linear bilinear trilinear", 0);
    ulna_resize_attrs attrs = {.mode = mode ? ULNA_RESIZE_LINEAR : ULNA_RESIZE_NEAREST};
    ulna_tensor *scales = ulna_onnx_operand(call, 1, "scales");
    if (!scales) {
        const float given[] = {1, 1, ulna_onnx_float(call, "height_scale", 1),
                               ulna_onnx_float(call, "width_scale", 1)};
        scales = ulna_build_constant(builder, ULNA_TYPE(ULNA_FLOAT32), &ULNA_SHAPE(4), given);
    }
    ulna_tensor *x = call->inputs[0];
    if (attrs.mode != ULNA_RESIZE_NEAREST || !has_scale(builder, scales, ULNA_BINARY_LESS)) {
        return resize_by(builder, attrs, x, scales);
    }
    // ONNX Runtime rounds down on the axes that grow, and up on those that shrink.
    ulna_tensor *one = number(builder, scales, 1);
    if (has_scale(builder, scales, ULNA_BINARY_GREATER)) {
        x = resize_by(builder, attrs, x, maximum(builder, scales, one));
    }
    attrs.rounding = ULNA_NEAREST_CEIL;
    return resize_by(builder, attrs, x, minimum(builder, scales, one));
}

static ulna_tensor *translate_resize(ulna_builder *builder, const onnx_call *call) {
    if (call->opset < 11 && call->input_count < 3) {
        return translate_old_resize(builder, call);
    }
    // The choices are in the order of the graph's enumerations.
    ulna_resize_attrs attrs = {
        .mode = ulna_onnx_choice(call, "mode", "nearest linear cubic", ULNA_RESIZE_NEAREST),
        .coordinates =
            ulna_onnx_choice(call, "coordinate_transformation_mode",
                             "asymmetric align_corners half_pixel half_pixel_symmetric "
                             "pytorch_half_pixel tf_half_pixel_for_nn tf_crop_and_resize",
                             ULNA_COORDINATES_HALF_PIXEL),
        .rounding = ulna_onnx_choice(call, "nearest_mode",
                                     "floor ceil round_prefer_floor round_prefer_ceil",
                                     ULNA_NEAREST_HALF_DOWN),
        .aspect = ulna_onnx_choice(call, "keep_aspect_ratio_policy",
                                   "stretch not_larger not_smaller", ULNA_ASPECT_STRETCH),
        .cubic_coefficient = ulna_onnx_float(call, "cubic_coeff_a", -0.75F),
        .extrapolation = ulna_onnx_float(call, "extrapolation_value", 0),
        .exclude_outside = ulna_onnx_int(call, "exclude_outside", 0),
        .antialias = ulna_onnx_int(call, "antialias", 0)};
    const onnx_ints axes = ulna_onnx_ints(call, "axes");
    attrs.axis_count = axes.count;
    for (int i = 0; i < axes.count && i < ULNA_MAX_RANK; i++) {
        attrs.axes[i] = ulna_onnx_to_int32(call, "axes", axes.items[i]);
    }
    ulna_tensor *sizes = dim_of(call->inputs[3], 0) == 0 ? NULL : call->inputs[3];
    const bool crops = attrs.coordinates == ULNA_COORDINATES_TF_CROP_AND_RESIZE;
    match_positions(&attrs);
    return ULNA_BUILD(builder, &ulna_op_resize, &attrs, NULL, call->inputs[0], sizes,
                      sizes ? NULL : call->inputs[2], crops ? call->inputs[1] : NULL);
}

static ulna_tensor *last_axis_reversed(ulna_builder *builder, ulna_tensor *x) {
    return ULNA_BUILD(builder, &ulna_op_reverse, NULL, NULL, x, ULNA_BUILD_INTS(builder, -1));
}

// A grid runs from -1 to 1, between the corner pixels' centres or between their outer edges. This
// is how many pixels that is, along axes of the given sizes.
static ulna_tensor *grid_extent(ulna_builder *builder, const onnx_call *call, ulna_tensor *sizes) {
    return subtract(builder, sizes,
                    number(builder, sizes, ulna_onnx_int(call, "align_corners", 0) != 0));
}

static ulna_tensor *translate_grid_sample(ulna_builder *builder, const onnx_call *call) {
    static const ulna_resize_mode modes[] = {ULNA_RESIZE_LINEAR, ULNA_RESIZE_LINEAR,
                                             ULNA_RESIZE_NEAREST, ULNA_RESIZE_CUBIC,
                                             ULNA_RESIZE_CUBIC};
    const ulna_pad_mode borders[] = {ULNA_PAD_CONSTANT, ULNA_PAD_EDGE,
                                     ulna_onnx_int(call, "align_corners", 0) ? ULNA_PAD_REFLECT
                                                                             : ULNA_PAD_SYMMETRIC};
    const ulna_sample_attrs attrs = {
        modes[ulna_onnx_choice(call, "mode", "linear bilinear nearest cubic bicubic", 0)],
        borders[ulna_onnx_choice(call, "padding_mode", "zeros border reflection", 0)]};
    const int rank = rank_of(call->inputs[0]) == 5 || rank_of(call->inputs[1]) == 5 ? 5 : 4;
    ulna_tensor *x = ulna_onnx_assume_rank(builder, call->inputs[0], rank);
    ulna_tensor *grid = ulna_onnx_assume_rank(builder, call->inputs[1], rank);
    grid = last_axis_reversed(builder, grid);
    ulna_tensor *one = number(builder, grid, 1);
    ulna_tensor *sizes = cast_like(builder, ulna_build_sizes(builder, x, 2, INT64_MAX), grid);
    ulna_tensor *points =
        multiply(builder, add(builder, grid, one), grid_extent(builder, call, sizes));
    points = ulna_onnx_int(call, "align_corners", 0) ? points : subtract(builder, points, one);
    points = ulna_onnx_scaled(builder, points, 0.5);
    ulna_tensor *y = ULNA_BUILD(builder, &ulna_op_sample, &attrs, NULL,
                                ulna_onnx_move_axis(builder, x, 1, -1), points);
    return ulna_onnx_move_axis(builder, y, -1, 1);
}

static ulna_tensor *translate_affine_grid(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *theta = call->inputs[0];
    const int64_t rank = dim_of(call->inputs[1], 0);
    const int64_t spatial = rank == ULNA_UNKNOWN ? ulna_onnx_dim(builder, theta, 1) : rank - 2;
    if (spatial != 2 && spatial != 3) {
        return ulna_build_fail(builder, ULNA_INVALID_MODEL, "a grid has %" PRId64 " axes", spatial);
    }
    ulna_tensor *sizes = ulna_build_slice(builder, call->inputs[1], 0, 2, 2 + spatial);
    ulna_tensor *one = number(builder, theta, 1);
    ulna_tensor *canvas =
        expand(builder, one, CONCAT(builder, 0, sizes, ULNA_BUILD_INTS(builder, 1)));
    // Each pixel's homogeneous coordinates, the innermost axis first.
    ulna_tensor *points = canvas;
    for (int axis = 0; axis < spatial; axis++) {
        ulna_tensor *size = cast_like(builder, entry(builder, sizes, 0, axis), theta);
        ulna_tensor *at = cast_like(builder, ulna_onnx_positions(builder, canvas, axis), theta);
        at = subtract(builder, add(builder, at, at), subtract(builder, size, one));
        at = divide(builder, at, maximum(builder, grid_extent(builder, call, size), one));
        points = CONCAT(builder, -1, multiply(builder, at, canvas), points);
    }
    ulna_tensor *y = ULNA_BUILD(builder, &ulna_op_matmul, &(ulna_matmul_attrs){.transpose_b = true},
                                NULL, RESHAPE(builder, points, -1, spatial + 1), theta);
    return RESHAPE_TO(builder, y, size_of(builder, theta, 0), sizes, size_of(builder, theta, 1));
}

static ulna_tensor *translate_roi_align(ulna_builder *builder, const onnx_call *call) {
    const ulna_region_attrs attrs = {
        .height = ulna_onnx_int(call, "output_height", 1),
        .width = ulna_onnx_int(call, "output_width", 1),
        .samples = ulna_onnx_int(call, "sampling_ratio", 0),
        .scale = ulna_onnx_float(call, "spatial_scale", 1),
        .half_pixel = ulna_onnx_choice(call, "coordinate_transformation_mode",
                                       "output_half_pixel half_pixel", call->opset >= 16),
        .is_max = ulna_onnx_choice(call, "mode", "avg max", 0)};
    ulna_tensor *x = ulna_build_channels_last(builder, call->inputs[0], 4);
    return ulna_build_channels_first(builder,
                                     ULNA_BUILD(builder, &ulna_op_region_align, &attrs, NULL, x,
                                                call->inputs[1], call->inputs[2]),
                                     4);
}

// Where each tap of each window reads, as [batch * groups, kernel height, width, height, width, 2].
static ulna_tensor *deformed_points(const onnx_call *call, ulna_tensor *images) {
    ulna_builder *builder = &call->importer->builder;
    const ulna_window_attrs window = ulna_onnx_window(call, 2);
    ulna_tensor *offsets = call->inputs[2];
    offsets = RESHAPE_TO(builder, offsets, images, ulna_build_sizes(builder, call->inputs[1], 2, 4),
                         ULNA_BUILD_INTS(builder, 2), ulna_build_sizes(builder, offsets, 2, 4));
    offsets = ulna_onnx_move_axis(builder, offsets, 3, -1);
    ulna_tensor *points[2];
    for (int axis = 0; axis < 2; axis++) {
        ulna_tensor *taps = ulna_onnx_positions(builder, offsets, 1 + axis);
        ulna_tensor *windows = ulna_onnx_positions(builder, offsets, 3 + axis);
        ulna_tensor *at = add(builder, ulna_onnx_scaled(builder, taps, window.dilations[axis]),
                              ulna_onnx_scaled(builder, windows, window.strides[axis]));
        at = subtract(builder, at, integer(builder, window.pads_before[axis]));
        points[axis] =
            ulna_onnx_biased(builder, ulna_build_slice(builder, offsets, -1, axis, axis + 1), at);
    }
    return ulna_build_concat(builder, points, 2, -1, NULL);
}

static ulna_tensor *translate_deform_conv(ulna_builder *builder, const onnx_call *call) {
    ulna_tensor *x = call->inputs[0];
    ulna_tensor *weights = call->inputs[1];
    ulna_onnx_rank(builder, weights, 4, 4);
    ulna_onnx_confirm_kernel(call, weights);
    const int32_t groups = ulna_onnx_int(call, "group", 1);
    ulna_tensor *offset_groups = ULNA_BUILD_INTS(builder, ulna_onnx_int(call, "offset_group", 1));
    ulna_tensor *batch = size_of(builder, x, 0);
    ulna_tensor *images = multiply(builder, batch, offset_groups);
    x = RESHAPE_TO(builder, x, images, divide(builder, size_of(builder, x, 1), offset_groups),
                   ulna_build_sizes(builder, x, 2, 4));
    ulna_tensor *points = deformed_points(call, images);
    const ulna_sample_attrs attrs = {ULNA_RESIZE_LINEAR, ULNA_PAD_CONSTANT};
    ulna_tensor *taps = ULNA_BUILD(builder, &ulna_op_sample, &attrs, NULL,
                                   ulna_build_channels_last(builder, x, 4), points);
    if (call->inputs[4]) {
        taps = multiply(builder, taps,
                        RESHAPE_TO(builder, call->inputs[4], ulna_build_sizes(builder, taps, 0, -1),
                                   ULNA_BUILD_INTS(builder, 1)));
    }
    ulna_tensor *depth = ulna_onnx_count_of(builder, weights, 1, 4);
    taps = RESHAPE_TO(builder, ulna_onnx_move_axis(builder, taps, -1, 1), batch,
                      ULNA_BUILD_INTS(builder, groups), depth,
                      ulna_onnx_count_of(builder, points, 3, 5));
    ulna_tensor *y = matmul(
        builder, RESHAPE_TO(builder, weights, ULNA_BUILD_INTS(builder, groups, -1), depth), taps);
    y = RESHAPE_TO(builder, y, batch, size_of(builder, weights, 0),
                   ulna_build_sizes(builder, points, 3, 5));
    return call->inputs[3] ? add(builder, y, ulna_onnx_along(builder, call->inputs[3], y, 1)) : y;
}

const onnx_operator ulna_onnx_sampling[] = {
    {"AffineGrid", translate_affine_grid, 2, 2, 0},
    {"DeformConv", translate_deform_conv, 3, 5, 0},
    {"GridSample", translate_grid_sample, 2, 2, 0},
    {"Resize", translate_resize, 1, 4, 0},
    {"RoiAlign", translate_roi_align, 3, 3, 0},
    {"Upsample", translate_old_resize, 1, 2, 0},
    {"com.microsoft:GridSample", translate_grid_sample, 2, 2, 0},
    {0},
};
