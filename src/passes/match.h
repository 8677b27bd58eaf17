// The vocabulary in which rules describe what they look for. Every function takes NULL for a tensor
// and then finds nothing, so that matches chain; and each looks a bounded distance.
#ifndef ULNA_PASSES_MATCH_H
#define ULNA_PASSES_MATCH_H

#include "base/arithmetic.h"
#include "ops/element.h"
#include "ops/elementwise.h"
#include "ops/product.h"

// Whether one node alone reads the tensor, which is not an output: replacing that node frees it.
bool ulna_is_private(const ulna_tensor *tensor);
// The reader, if one input of one node alone reads the tensor's values, though others may read its
// shape: its producer may be changed to suit that reader.
ulna_node *ulna_value_reader(const ulna_tensor *tensor);

// Whether the node is elementwise or a lookup, which is so but for its table.
static inline bool ulna_maps_elements(const ulna_node *node) {
    return node && (node->op->flags & ULNA_OP_ELEMENTWISE || node->op == &ulna_op_lookup);
}

// The constant that the tensor is, or is a few unfolded nodes away from.
const ulna_tensor *ulna_match_fixed(const ulna_tensor *tensor);
static inline bool ulna_is_fixed(const ulna_tensor *tensor) {
    return ulna_match_fixed(tensor) != NULL;
}

bool ulna_is_float(const ulna_tensor *tensor);
bool ulna_is_float32(const ulna_tensor *tensor);
// Whether the tensor has a scale for each channel or block, which ties it to its layout.
bool ulna_has_many_scales(const ulna_tensor *tensor);

// The operand, if the tensor is made by this kind of unary operator.
ulna_tensor *ulna_match_unary(const ulna_tensor *tensor, ulna_unary_kind kind);
// The producer, if it is this kind of binary operator and has no clamp.
ulna_node *ulna_match_binary(const ulna_tensor *tensor, ulna_binary_kind kind);
// The quantized tensor that this float32 one is converted from.
ulna_tensor *ulna_match_dequantized(const ulna_tensor *tensor);

// These look back through casts between float types, and give the tensor itself if there are none.
// The second stops at a cast that rounds, and so gives the same values.
ulna_tensor *ulna_skip_casts(const ulna_tensor *tensor);
ulna_tensor *ulna_skip_widening(const ulna_tensor *tensor);
// The type in which one node can go from float `x` to float `result`, with casts on either side.
ulna_type ulna_working_type(const ulna_tensor *x, const ulna_tensor *result);
// Whether a float32 attribute holds `value` as well as arithmetic in the tensor's type needs.
bool ulna_fits_attribute(double value, const ulna_tensor *tensor);

// Which input of a unary or binary node to follow: the second if the first is a constant.
int ulna_variable_side(const ulna_node *node);
// Whether input `index` of a binary node is a constant of one element that adds no axes to the
// other input.
bool ulna_match_scalar(const ulna_node *node, int index, double *out_value);

// scale * x + offset.
typedef struct ulna_affine {
    ulna_tensor *x;
    double scale;
    double offset;
} ulna_affine;

// What a binary node, but for any clamp, does to its input `side` if the other is `value`.
bool ulna_binary_as_affine(const ulna_node *node, int side, double value, ulna_affine *out_map);
// Whether the node, but for any clamp, does float arithmetic between one tensor and a scalar.
bool ulna_match_affine_node(const ulna_node *node, ulna_affine *out_map);
// The same, for one with no clamp that only scales, by a positive factor so moderate that a few can
// be merged without leaving float32.
bool ulna_match_scaling(const ulna_node *node, ulna_affine *out_map);
// Looks back through affine nodes and widening casts, as long as what lies between them is private.
// With none to look through, the result is 1 * tensor + 0.
ulna_affine ulna_match_affine(ulna_tensor *tensor);
// The same, but it stops at an offset.
ulna_affine ulna_match_scaled(ulna_tensor *tensor);

// Whether a pad node adds a constant value, by constant amounts of which none crops. Gives those
// before and after each axis.
bool ulna_match_constant_pad(const ulna_node *pad, int64_t out_amounts[ULNA_MAX_RANK][2]);

// The node's clamp attribute; NULL if its operator has none.
ulna_clamp *ulna_clamp_of(const ulna_node *node);
// The same, but NULL too if it is not enabled, or `node` is NULL.
const ulna_clamp *ulna_active_clamp(const ulna_node *node);

// Whether the node is a conv, a conv_transpose or a matmul: x, weights, bias.
bool ulna_is_product(const ulna_node *node);
// The axis of a product's weights along which its output channels run; -1 if there is none.
int ulna_weights_channel_axis(const ulna_node *node);
// How a product treats a float input if its weights are quantized.
ulna_hybrid ulna_hybrid_of(const ulna_node *product);
// Whether a conv, whose weights' shape is known, has a window of one pixel and no padding. It may
// have strides.
bool ulna_has_bare_unit_window(const ulna_node *conv);
// Whether it also has no stride, and works in float32 with constant weights.
bool ulna_is_float_pointwise(const ulna_node *conv);

#endif
