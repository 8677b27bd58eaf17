// Finds activations that are written out: a square, and in floats hard sigmoid and x times a gate
// of x, which is swish, hard swish or either GELU. Parts of them may be in another float type.
#include "ops/checks.h"
#include "passes/match.h"
#include "passes/rules.h"

enum {
    TERMS = 4,
    MAX_DEPTH = 6
};

// The cubic term of GELU matters ten times less than the other constants.
static const double CUBIC_LENIENCE = 10;
static const double SQRT_HALF = 0.70710678118654752;
static const double SQRT_2_OVER_PI = 0.79788456080286536;
static const double GELU_CUBIC = 0.044715;

// Coefficients from the constant term up.
typedef struct polynomial {
    double terms[TERMS];
} polynomial;

// How far a constant may be from its true value, in a pattern from `x` to `result`. In 16 bits that
// is two roundings. For float32, exporters print five digits or so.
static double tolerance_for(const ulna_tensor *x, const ulna_tensor *result) {
    const ulna_dtype dtype =
        ulna_dtype_bits(x->type.dtype) == 16 ? x->type.dtype : result->type.dtype;
    return dtype == ULNA_BFLOAT16  ? 0x1p-7
           : dtype == ULNA_FLOAT16 ? 0x1p-10
           : dtype == ULNA_FLOAT32 ? 2e-5
                                   : 1e-15;
}

static bool is_near(double value, double expected, double tolerance) {
    return fabs(value - expected) <= tolerance * fabs(expected);
}

static bool multiply(polynomial a, polynomial b, polynomial *out_product) {
    *out_product = (polynomial){0};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS) {
                out_product->terms[i + j] += a.terms[i] * b.terms[j];
            } else if (a.terms[i] * b.terms[j] != 0) {
                return false;
            }
        }
    }
    return true;
}

// Whether `tensor` is a polynomial in `x`.
static bool expand(ulna_tensor *tensor, const ulna_tensor *x, int depth, polynomial *out_result) {
    *out_result = (polynomial){{0, 1}};
    if (ulna_skip_widening(tensor) == x) {
        return true;
    }
    tensor = ulna_skip_casts(tensor);
    const ulna_node *node = tensor->producer;
    if (!node || depth == MAX_DEPTH) {
        return false;
    }
    polynomial a;
    polynomial b;
    ulna_affine map;
    if (!ulna_active_clamp(node) && ulna_match_affine_node(node, &map)) {
        const bool is_found =
            expand(map.x, x, depth + 1, &a) && multiply(a, (polynomial){{map.scale}}, out_result);
        out_result->terms[0] += map.offset;
        return is_found;
    }
    double exponent = 2;
    if (ulna_match_unary(tensor, ULNA_UNARY_SQUARE) ||
        (ulna_match_binary(tensor, ULNA_BINARY_POW) && ulna_match_scalar(node, 1, &exponent))) {
        return (exponent == 2 || exponent == 3) && expand(node->inputs[0], x, depth + 1, &a) &&
               multiply(a, a, &b) && multiply(b, exponent == 3 ? a : (polynomial){{1}}, out_result);
    }
    const bool is_sum = ulna_match_binary(tensor, ULNA_BINARY_ADD);
    if (!(is_sum || ulna_match_binary(tensor, ULNA_BINARY_MUL)) ||
        !expand(node->inputs[0], x, depth + 1, &a) || !expand(node->inputs[1], x, depth + 1, &b)) {
        return false;
    }
    for (int i = 0; i < TERMS; i++) {
        out_result->terms[i] = a.terms[i] + b.terms[i];
    }
    return is_sum || multiply(a, b, out_result);
}

// Whether `tensor` is linear * x + cubic * x^3.
static bool match_odd(ulna_tensor *tensor, const ulna_tensor *x, double *out_linear,
                      double *out_cubic) {
    polynomial found;
    if (!tensor || !expand(tensor, x, 0, &found)) {
        return false;
    }
    *out_linear = found.terms[1];
    *out_cubic = found.terms[3];
    return found.terms[0] == 0 && found.terms[2] == 0;
}

// gain * clamp(inner, 0, 1).
typedef struct ramp {
    ulna_affine inner;
    double gain;
} ramp;

// Looks further back from a first node.
static ulna_affine extend(ulna_affine map) {
    const ulna_affine earlier =
        ulna_is_private(map.x) ? ulna_match_affine(map.x) : (ulna_affine){map.x, 1, 0};
    return (ulna_affine){earlier.x, map.scale * earlier.scale,
                         map.scale * earlier.offset + map.offset};
}

static bool match_ramp(const ulna_tensor *tensor, ramp *out_ramp) {
    const ulna_node *node = tensor->producer;
    if (!node) {
        return false;
    }
    const ulna_clamp *fused = ulna_active_clamp(node);
    ulna_clamp clamp = {true, 0, 1};
    ulna_affine map;
    if (ulna_match_unary(tensor, ULNA_UNARY_HARD_SIGMOID)) {
        const ulna_unary_attrs *attrs = node->attrs;
        map = (ulna_affine){node->inputs[0], attrs->alpha, attrs->beta};
    } else if (ulna_match_unary(tensor, ULNA_UNARY_CLAMP)) {
        const ulna_unary_attrs *attrs = node->attrs;
        clamp = (ulna_clamp){true, attrs->alpha, attrs->beta};
        map = (ulna_affine){node->inputs[0], 1, 0};
    } else if (fused && ulna_match_affine_node(node, &map)) {
        clamp = *fused;
    } else {
        return false;
    }
    map = extend(map);
    *out_ramp = (ramp){{map.x, map.scale / clamp.max, map.offset / clamp.max}, clamp.max};
    return clamp.min == 0 && clamp.max > 0 && isfinite(clamp.max) && ulna_is_float(map.x);
}

// Whether x * gate is an activation of x.
static bool match_gate(const ulna_tensor *x, ulna_affine gate, double tolerance,
                       ulna_unary_attrs *out_attrs) {
    double linear;
    double cubic;
    ramp hard;
    gate.x = ulna_skip_casts(gate.x);
    if (gate.offset == 0 &&
        match_odd(ulna_match_unary(gate.x, ULNA_UNARY_SIGMOID), x, &linear, &cubic)) {
        *out_attrs = (ulna_unary_attrs){ULNA_UNARY_SWISH, (float)linear, 0};
        return cubic == 0 && is_near(gate.scale, 1, tolerance) && ulna_fits_attribute(linear, x);
    }
    if (gate.offset == 0 && match_ramp(gate.x, &hard)) {
        *out_attrs = (ulna_unary_attrs){.kind = ULNA_UNARY_HARD_SWISH};
        return ulna_skip_widening(hard.inner.x) == x &&
               is_near(hard.inner.scale, 1.0 / 6, tolerance) &&
               is_near(hard.inner.offset, 0.5, tolerance) &&
               is_near(gate.scale * hard.gain, 1, tolerance);
    }
    if (!is_near(gate.scale, 0.5, tolerance) || !is_near(gate.offset, 0.5, tolerance)) {
        return false;
    }
    if (match_odd(ulna_match_unary(gate.x, ULNA_UNARY_ERF), x, &linear, &cubic)) {
        *out_attrs = (ulna_unary_attrs){.kind = ULNA_UNARY_GELU};
        return cubic == 0 && is_near(linear, SQRT_HALF, tolerance);
    }
    *out_attrs = (ulna_unary_attrs){.kind = ULNA_UNARY_GELU_TANH};
    return match_odd(ulna_match_unary(gate.x, ULNA_UNARY_TANH), x, &linear, &cubic) &&
           is_near(linear, SQRT_2_OVER_PI, tolerance) &&
           is_near(cubic, SQRT_2_OVER_PI * GELU_CUBIC, CUBIC_LENIENCE * tolerance);
}

static bool fuse_as(ulna_rewriter *rewriter, ulna_node *node, const ulna_unary_attrs *attrs,
                    ulna_tensor *x) {
    ulna_builder *builder = &rewriter->builder;
    const ulna_type working = ulna_working_type(x, node->outputs[0]);
    ulna_tensor *y =
        ULNA_BUILD(builder, &ulna_op_unary, attrs, NULL, ulna_build_convert(builder, x, &working));
    return ulna_rewrite_fuse_cast(rewriter, node, y);
}

// A constant factor may sit on the product, on x or on the gate.
static bool fuse_gated(ulna_rewriter *rewriter, ulna_node *node, ulna_affine whole) {
    const ulna_node *product = ulna_match_binary(whole.x, ULNA_BINARY_MUL);
    for (int side = 0; product && side < 2; side++) {
        ulna_tensor *factor = product->inputs[side];
        const ulna_affine scaled =
            ulna_is_private(factor) ? ulna_match_scaled(factor) : (ulna_affine){factor, 1, 0};
        ulna_tensor *x = ulna_skip_widening(scaled.x);
        ulna_affine gate = ulna_match_affine(ulna_skip_casts(product->inputs[1 - side]));
        gate.scale *= whole.scale * scaled.scale;
        gate.offset *= whole.scale * scaled.scale;
        ulna_unary_attrs attrs;
        if (ulna_is_private(product->inputs[1 - side]) && ulna_is_private(gate.x) &&
            match_gate(x, gate, tolerance_for(x, product->outputs[0]), &attrs)) {
            return fuse_as(rewriter, node, &attrs, x);
        }
    }
    return false;
}

static bool fuse_hard_sigmoid(ulna_rewriter *rewriter, ulna_node *node, ulna_affine whole) {
    ramp hard;
    if (!match_ramp(whole.x, &hard) ||
        !is_near(whole.scale * hard.gain, 1, tolerance_for(whole.x, whole.x)) ||
        ulna_skip_widening(hard.inner.x) == ulna_skip_widening(node->inputs[0]) ||
        !ulna_fits_attribute(hard.inner.scale, whole.x) ||
        !ulna_fits_attribute(hard.inner.offset, whole.x)) {
        return false;
    }
    const ulna_unary_attrs attrs = {ULNA_UNARY_HARD_SIGMOID, (float)hard.inner.scale,
                                    (float)hard.inner.offset};
    return fuse_as(rewriter, node, &attrs, hard.inner.x);
}

static bool fuse_activation(ulna_rewriter *rewriter, ulna_node *node) {
    if ((node->op != &ulna_op_unary && node->op != &ulna_op_binary) ||
        !ulna_is_float(node->outputs[0])) {
        return false;
    }
    const ulna_affine whole = ulna_match_scaled(node->outputs[0]);
    if (whole.x != node->outputs[0] && !ulna_is_private(whole.x)) {
        return false;
    }
    return fuse_gated(rewriter, node, whole) || fuse_hard_sigmoid(rewriter, node, whole);
}

const ulna_rule ulna_rule_fuse_activation = {"fuse_activation", .apply = fuse_activation,
                                             .changes_rounding = true};

static bool fuse_square(ulna_rewriter *rewriter, ulna_node *node) {
    double exponent;
    return node->op == &ulna_op_binary &&
           ulna_type_kind(&node->outputs[0]->type) & (ULNA_FLOATS | ULNA_INTEGERS) &&
           ulna_match_binary(node->outputs[0], ULNA_BINARY_POW) &&
           ulna_match_scalar(node, 1, &exponent) && exponent == 2 &&
           ulna_rewrite_fuse(
               rewriter, node,
               ulna_build_unary(&rewriter->builder, ULNA_UNARY_SQUARE, node->inputs[0]));
}

const ulna_rule ulna_rule_fuse_square = {"fuse_square", .apply = fuse_square};
