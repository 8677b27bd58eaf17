// Every rewrite. The head of each one's file says what it does, and optimize.c when it runs.
#ifndef ULNA_PASSES_RULES_H
#define ULNA_PASSES_RULES_H

#include "passes/rewriter.h"

// Tidying.
extern const ulna_rule ulna_rule_remove_identity;
extern const ulna_rule ulna_rule_remove_neutral_arithmetic;
extern const ulna_rule ulna_rule_skip_broadcast;
extern const ulna_rule ulna_rule_fold_constant;
// Leaves dequantized constants and transposed matrices, which a reader may yet take as they are.
extern const ulna_rule ulna_rule_fold_constant_but_weights;
extern const ulna_rule ulna_rule_inline_branch;
extern const ulna_rule ulna_rule_sink_into_branch;
extern const ulna_rule ulna_rule_simplify_shape;
extern const ulna_rule ulna_rule_simplify_view;
extern const ulna_rule ulna_rule_keep_reduced_axes;
extern const ulna_rule ulna_rule_slice_gather;
// Goes last in a sweep: it remembers each node that it sees as one that stays.
extern const ulna_rule ulna_rule_merge_repeat;

// Folding into a neighbour.
extern const ulna_rule ulna_rule_fold_clamp;
extern const ulna_rule ulna_rule_absorb_casts;
extern const ulna_rule ulna_rule_fold_pad;
extern const ulna_rule ulna_rule_fold_channel_affine;

// Less work.
extern const ulna_rule ulna_rule_move_pointwise;
extern const ulna_rule ulna_rule_unit_depthwise;
extern const ulna_rule ulna_rule_extend_concat;

// Operators that are written out.
extern const ulna_rule ulna_rule_fuse_activation;
extern const ulna_rule ulna_rule_fuse_square;
extern const ulna_rule ulna_rule_fuse_norm;
extern const ulna_rule ulna_rule_fuse_softmax;
extern const ulna_rule ulna_rule_fuse_shuffle;
extern const ulna_rule ulna_rule_fuse_dilation;

// Transformers.
extern const ulna_rule ulna_rule_fuse_attention;
extern const ulna_rule ulna_rule_absorb_into_attention;
extern const ulna_rule ulna_rule_absorb_static_layout;
extern const ulna_rule ulna_rule_simplify_mask;
extern const ulna_rule ulna_rule_fuse_rope;
extern const ulna_rule ulna_rule_append_to_cache;

// Layout.
extern const ulna_rule ulna_rule_merge_transposes;
extern const ulna_rule ulna_rule_sink_transpose;
extern const ulna_rule ulna_rule_sink_transpose_through_view;
extern const ulna_rule ulna_rule_fold_transpose_into_matmul;
extern const ulna_rule ulna_rule_fold_transpose_into_pool;
extern const ulna_rule ulna_rule_transpose_to_view;
extern const ulna_rule ulna_rule_unflatten_matmul;
extern const ulna_rule ulna_rule_clear_view;

// Quantization.
extern const ulna_rule ulna_rule_sink_dequantize;
extern const ulna_rule ulna_rule_cancel_dequantize;
extern const ulna_rule ulna_rule_quantize_operator;
extern const ulna_rule ulna_rule_keep_weights_quantized;
extern const ulna_rule ulna_rule_compose_lookup;

// Over a whole graph. The first leaves slices to be folded and merged.
extern const ulna_rule ulna_rule_skip_unread;
extern const ulna_rule ulna_rule_order_nodes;

// Not in any sweep of the optimizer's own: for a back end to list.
extern const ulna_rule ulna_rule_half_precision;
extern const ulna_rule ulna_rule_widen_halves;
extern const ulna_rule ulna_rule_merge_products;

#endif
