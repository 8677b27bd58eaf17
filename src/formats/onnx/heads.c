// Builds attention from the graph's one operator, or step by step where a node asks for more.
#include "formats/onnx/heads.h"

#include "ops/attention.h"

onnx_heads ulna_onnx_split_heads(ulna_builder *builder, ulna_tensor *x, int64_t heads) {
    if (rank_of(x) == 4) {
        return (onnx_heads){x, false};
    }
    ulna_tensor *count = ULNA_BUILD_INTS(builder, heads);
    return (onnx_heads){RESHAPE_TO(builder, x, ulna_build_sizes(builder, x, 0, 2), count,
                                   divide(builder, size_of(builder, x, 2), count)),
                        true};
}

ulna_tensor *ulna_onnx_heads_first(ulna_builder *builder, onnx_heads heads) {
    return heads.tokens_first ? TRANSPOSE(builder, heads.tensor, 0, 2, 1, 3) : heads.tensor;
}

ulna_tensor *ulna_onnx_tokens_of(ulna_builder *builder, onnx_heads heads) {
    return size_of(builder, heads.tensor, heads.tokens_first ? 1 : 2);
}

ulna_tensor *ulna_onnx_merge_heads(ulna_builder *builder, ulna_tensor *x) {
    return RESHAPE_TO(builder, x, ulna_build_sizes(builder, x, 0, 2),
                      ulna_onnx_count_of(builder, x, 2, 4));
}

ulna_tensor *ulna_onnx_repeat_heads(ulna_builder *builder, ulna_tensor *x, ulna_tensor *heads) {
    ulna_tensor *run = divide(builder, heads, size_of(builder, x, 1));
    if (is_number(run) && ulna_get_integer(run, 0) == 1) {
        return x;
    }
    return ulna_build_gather(builder, x, divide(builder, ulna_onnx_iota(builder, heads), run), 1);
}

static void extend(const onnx_call *call, onnx_heads *heads, ulna_tensor *past, int output) {
    ulna_builder *builder = &call->importer->builder;
    if (past || ulna_onnx_wants(call, output)) {
        ulna_tensor *recent = ulna_onnx_heads_first(builder, *heads);
        *heads = (onnx_heads){past ? CONCAT(builder, 2, past, recent) : recent, false};
        call->outputs[output].tensor = heads->tensor;
    }
}

void ulna_onnx_extend_cache(const onnx_call *call, onnx_attention *attention, ulna_tensor *past_key,
                            ulna_tensor *past_value) {
    extend(call, &attention->key, past_key, 1);
    extend(call, &attention->value, past_value, 2);
}

void ulna_onnx_add_bias(ulna_builder *builder, onnx_attention *attention, ulna_tensor *bias) {
    if (bias) {
        attention->mask = ulna_onnx_biased(
            builder, cast_like(builder, bias, attention->query.tensor), attention->mask);
    }
}

void ulna_onnx_allow(ulna_builder *builder, onnx_attention *attention, ulna_tensor *is_allowed,
                     double penalty) {
    const ulna_tensor *like = attention->query.tensor;
    ulna_onnx_add_bias(
        builder, attention,
        where(builder, is_allowed, number(builder, like, 0), number(builder, like, penalty)));
}

void ulna_onnx_allow_window(ulna_builder *builder, onnx_attention *attention, ulna_tensor *offsets,
                            int64_t before, int64_t after) {
    if (before < 0 && after < 0) {
        return;
    }
    ulna_tensor *queries = ulna_onnx_iota(builder, ulna_onnx_tokens_of(builder, attention->query));
    ulna_tensor *keys = ulna_onnx_iota(builder, ulna_onnx_tokens_of(builder, attention->key));
    queries = add(builder, RESHAPE(builder, offsets, -1, 1, 1, 1),
                  ulna_build_unsqueeze(builder, queries, 1));
    ulna_tensor *ahead = subtract(builder, keys, queries);
    ulna_tensor *is_allowed =
        at_most(builder, ahead, integer(builder, after < 0 ? INT64_MAX : after));
    if (before >= 0) {
        is_allowed = both(builder, is_allowed, at_most(builder, integer(builder, -before), ahead));
    }
    ulna_onnx_allow(builder, attention, is_allowed, -INFINITY);
}

float ulna_onnx_score_scale(const onnx_call *call, const ulna_tensor *x) {
    const float scale = ulna_onnx_float(call, "scale", 0);
    return scale != 0 ? scale : 1 / sqrtf((float)ulna_onnx_dim(&call->importer->builder, x, -1));
}

// `x` is [batch, heads, queries, ...], or has its tokens first.
static ulna_tensor *zero_where_blind(ulna_builder *builder, const onnx_attention *attention,
                                     ulna_tensor *x, bool tokens_first) {
    ulna_tensor *mask = attention->mask;
    if (!attention->may_see_none || !mask) {
        return x;
    }
    ulna_tensor *best = reduce_along(builder, ULNA_REDUCE_MAX, mask, -1, true);
    best = expand(builder, best, ULNA_BUILD_INTS(builder, 1, 1, 1, 1));
    best = ulna_onnx_heads_first(builder, (onnx_heads){best, tokens_first});
    return where(builder, equal(builder, best, number(builder, best, -INFINITY)),
                 number(builder, x, 0), x);
}

// Gives its heads first.
static ulna_tensor *attend_in_steps(const onnx_call *call, onnx_attention attention, float scale) {
    ulna_builder *builder = &call->importer->builder;
    if (attention.causal) {
        ulna_tensor *offset = subtract(builder, ulna_onnx_tokens_of(builder, attention.key),
                                       ulna_onnx_tokens_of(builder, attention.query));
        ulna_onnx_allow_window(builder, &attention, offset, -1, 0);
    }
    ulna_tensor *query =
        ulna_onnx_widened(builder, ulna_onnx_heads_first(builder, attention.query));
    ulna_tensor *heads = size_of(builder, query, 1);
    ulna_tensor *key =
        ulna_onnx_repeat_heads(builder, ulna_onnx_heads_first(builder, attention.key), heads);
    ulna_tensor *value =
        ulna_onnx_repeat_heads(builder, ulna_onnx_heads_first(builder, attention.value), heads);

    ulna_tensor *scores[ONNX_PROBABILITIES + 1];
    ulna_tensor *x = ULNA_BUILD(builder, &ulna_op_matmul, &(ulna_matmul_attrs){.transpose_b = true},
                                NULL, query, cast_like(builder, key, query));
    scores[ONNX_SCALED_SCORES] = x = ulna_onnx_scaled(builder, x, scale);
    const float cap = ulna_onnx_float(call, "softcap", 0);
    scores[ONNX_CAPPED_SCORES] = x =
        cap > 0 ? ulna_build_activation(builder, ULNA_UNARY_SCALED_TANH, cap, 1 / cap, x) : x;
    scores[ONNX_MASKED_SCORES] = x = ulna_onnx_biased(builder, x, attention.mask);
    x = ULNA_BUILD(builder, &ulna_op_softmax, (&(ulna_softmax_attrs){-1, 1, false}), NULL, x);
    scores[ONNX_PROBABILITIES] = x = zero_where_blind(builder, &attention, x, false);
    if (attention.out_scores) {
        *attention.out_scores =
            cast_like(builder, scores[attention.scores], attention.query.tensor);
    }
    return cast_like(builder, matmul(builder, x, cast_like(builder, value, x)),
                     attention.query.tensor);
}

ulna_tensor *ulna_onnx_attend(const onnx_call *call, const onnx_attention *attention) {
    ulna_builder *builder = &call->importer->builder;
    ulna_tensor *query = attention->query.tensor;
    const bool tokens_first = attention->query.tokens_first;
    float scale = 1;
    onnx_attention scaled = *attention;
    if (dim_of(query, -1) != ULNA_UNKNOWN || ulna_onnx_float(call, "scale", 0) != 0) {
        scale = ulna_onnx_score_scale(call, query);
    } else {
        ulna_tensor *size = cast_like(builder, size_of(builder, query, -1), query);
        scaled.query.tensor =
            multiply(builder, query, ulna_build_unary(builder, ULNA_UNARY_RSQRT, size));
    }
    ulna_tensor *y;
    if (attention->out_scores || ulna_onnx_float(call, "softcap", 0) > 0) {
        y = attend_in_steps(call, scaled, scale);
        y = tokens_first ? TRANSPOSE(builder, y, 0, 2, 1, 3) : y;
    } else {
        const ulna_attention_attrs attrs = {scale,
                                            attention->causal,
                                            tokens_first,
                                            attention->key.tokens_first,
                                            attention->value.tokens_first,
                                            tokens_first};
        y = ULNA_BUILD(builder, &ulna_op_attention, &attrs, NULL, scaled.query.tensor,
                       attention->key.tensor, cast_like(builder, attention->value.tensor, query),
                       attention->mask);
        y = zero_where_blind(builder, attention, y, tokens_first);
    }
    return tokens_first ? ulna_onnx_merge_heads(builder, y) : y;
}

ulna_tensor *ulna_onnx_rotate(ulna_builder *builder, onnx_heads x, ulna_tensor *cosines,
                              ulna_tensor *sines, bool is_interleaved) {
    ulna_tensor *half = size_of(builder, cosines, -1);
    ulna_tensor *width = add(builder, half, half);
    ulna_tensor *two = ULNA_BUILD_INTS(builder, 2);
    ulna_tensor *outer = ulna_build_sizes(builder, x.tensor, 0, 3);
    const bool is_whole = is_number(width) && ulna_get_integer(width, 0) == dim_of(x.tensor, 3);
    ulna_tensor *pairs =
        is_whole ? x.tensor
                 : slice_between(builder, x.tensor, 3, ULNA_BUILD_INTS(builder, 0), width);
    pairs =
        RESHAPE_TO(builder, pairs, outer, is_interleaved ? half : two, is_interleaved ? two : half);

    // A pair (a, b) becomes (a, b) cos + (b, a) (-sin, sin).
    const int pair_axis = is_interleaved ? 4 : 3;
    const int head_axis = x.tokens_first ? 2 : 1;
    cosines =
        ulna_build_unsqueeze(builder, ulna_build_unsqueeze(builder, cosines, head_axis), pair_axis);
    sines =
        ulna_build_unsqueeze(builder, ulna_build_unsqueeze(builder, sines, head_axis), pair_axis);
    sines = CONCAT(builder, pair_axis, ulna_build_unary(builder, ULNA_UNARY_NEG, sines), sines);
    ulna_tensor *swapped = ULNA_BUILD(builder, &ulna_op_reverse, NULL, NULL, pairs,
                                      ULNA_BUILD_INTS(builder, pair_axis));
    ulna_tensor *y =
        add(builder, multiply(builder, pairs, cosines), multiply(builder, swapped, sines));
    y = RESHAPE_TO(builder, y, outer, width);
    return is_whole ? y
                    : CONCAT(builder, 3, y,
                             slice_between(builder, x.tensor, 3, width,
                                           ULNA_BUILD_INTS(builder, INT64_MAX)));
}
