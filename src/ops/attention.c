// Scaled dot-product attention. A query that may see no key gives zeros.
#include "ops/attention.h"

#include "base/arithmetic.h"
#include "ops/element.h"
#include "ops/rules.h"

static const ulna_field ATTENTION_FIELDS[] = {
    ULNA_FLOAT_FIELD(ulna_attention_attrs, scale),
    ULNA_BOOL_FIELD(ulna_attention_attrs, causal),
    ULNA_BOOL_FIELD(ulna_attention_attrs, query_tokens_first),
    ULNA_BOOL_FIELD(ulna_attention_attrs, key_tokens_first),
    ULNA_BOOL_FIELD(ulna_attention_attrs, value_tokens_first),
    ULNA_BOOL_FIELD(ulna_attention_attrs, output_tokens_first),
    {0},
};

static const char *const ROLES[] = {"the query", "the key", "the value", "the mask"};

// A tensor of vectors, one for each batch entry, head and token.
typedef struct vectors {
    int64_t batch;
    int64_t heads;
    int64_t tokens;
    int64_t size;
    bool tokens_first;
} vectors;

static vectors vectors_of(const ulna_tensor *tensor, bool tokens_first) {
    const ulna_shape shape = tensor->shape.rank == 4 ? tensor->shape : ulna_shape_unknown(4);
    return (vectors){shape.dims[0], shape.dims[tokens_first ? 2 : 1],
                     shape.dims[tokens_first ? 1 : 2], shape.dims[3], tokens_first};
}

static int64_t vector_start(const vectors *set, int64_t entry, int64_t head, int64_t token) {
    const int64_t within =
        set->tokens_first ? token * set->heads + head : head * set->tokens + token;
    return ((set->batch == 1 ? 0 : entry) * set->heads * set->tokens + within) * set->size;
}

typedef struct operands {
    vectors query;
    vectors key;
    vectors value;
    vectors output;
} operands;

static operands operands_of(const ulna_node *node) {
    const ulna_attention_attrs *attrs = node->attrs;
    return (operands){vectors_of(node->inputs[0], attrs->query_tokens_first),
                      vectors_of(node->inputs[1], attrs->key_tokens_first),
                      vectors_of(node->inputs[2], attrs->value_tokens_first),
                      vectors_of(node->outputs[0], attrs->output_tokens_first)};
}

static ulna_status check_attention(ulna_node *node, ulna_error *error) {
    const ulna_tensor *query = node->inputs[0];
    ULNA_TRY(ulna_require_kind(query, ULNA_FLOATS, ROLES[0], error));
    for (int i = 1; i < 4; i++) {
        ULNA_TRY(ulna_require_type(node->inputs[i], &query->type, ROLES[i], error));
    }
    return ulna_settle_same(node->outputs[0], &query->type, error);
}

static ulna_status infer_attention(ulna_node *node, ulna_error *error) {
    const operands all = operands_of(node);
    const int64_t batches[] = {all.query.batch, all.key.batch, all.value.batch};
    ulna_shape batch = ULNA_SHAPE(1);
    for (int i = 0; i < 3; i++) {
        ULNA_TRY(ulna_require_rank(node->inputs[i], 4, ROLES[i], error));
        ULNA_TRY(ulna_shape_broadcast(&batch, &ULNA_SHAPE(batches[i]), &batch, error));
    }
    const int64_t heads = all.query.heads;
    if (!ulna_dims_compatible(all.query.size, all.key.size) ||
        !ulna_dims_compatible(all.key.heads, all.value.heads) ||
        !ulna_dims_compatible(all.key.tokens, all.value.tokens) ||
        (heads > 0 && (all.key.heads == 0 || heads % all.key.heads != 0))) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "query %s, key %s and value %s do not agree",
                         ulna_shape_text(&node->inputs[0]->shape).text,
                         ulna_shape_text(&node->inputs[1]->shape).text,
                         ulna_shape_text(&node->inputs[2]->shape).text);
    }
    const ulna_shape scores = ULNA_SHAPE(batch.dims[0], heads, all.query.tokens, all.key.tokens);
    ULNA_TRY(ulna_require_broadcast(node->inputs[3], &scores, ROLES[3], error));
    node->outputs[0]->shape =
        all.output.tokens_first
            ? ULNA_SHAPE(batch.dims[0], all.query.tokens, heads, all.value.size)
            : ULNA_SHAPE(batch.dims[0], heads, all.query.tokens, all.value.size);
    return ULNA_OK;
}

// Computes the output for one query. `weights` has room for one per key.
static void attend(const ulna_node *node, const operands *all, int64_t entry, int64_t head,
                   int64_t token, double *weights) {
    const ulna_attention_attrs *attrs = node->attrs;
    const ulna_tensor *mask = node->inputs[3];
    const int64_t key_head = head / (all->query.heads / all->key.heads);
    const int64_t keys = all->key.tokens - (attrs->causal ? all->query.tokens - 1 - token : 0);
    const int64_t query = vector_start(&all->query, entry, head, token);
    int64_t mask_strides[ULNA_MAX_RANK];
    ulna_broadcast_strides(mask ? &mask->shape : &(ulna_shape){0}, 4, mask_strides);
    const int64_t mask_row =
        entry * mask_strides[0] + head * mask_strides[1] + token * mask_strides[2];

    double largest = -INFINITY;
    for (int64_t k = 0; k < keys; k++) {
        const int64_t key = vector_start(&all->key, entry, key_head, k);
        double dot = 0;
        for (int64_t i = 0; i < all->key.size; i++) {
            dot +=
                ulna_get_real(node->inputs[0], query + i) * ulna_get_real(node->inputs[1], key + i);
        }
        weights[k] =
            dot * attrs->scale + (mask ? ulna_get_real(mask, mask_row + k * mask_strides[3]) : 0);
        // A mask of the lowest float32 must swallow the score, as it does in float32 arithmetic.
        weights[k] = node->outputs[0]->type.dtype == ULNA_FLOAT64 ? weights[k] : (float)weights[k];
        largest = fmax(largest, weights[k]);
    }
    double total = 0;
    for (int64_t k = 0; k < keys; k++) {
        weights[k] = weights[k] == -INFINITY ? 0 : exp(weights[k] - largest);
        total += weights[k];
    }
    for (int64_t i = 0; i < all->value.size; i++) {
        double sum = 0;
        for (int64_t k = 0; k < keys; k++) {
            sum += weights[k] * ulna_get_real(node->inputs[2],
                                              vector_start(&all->value, entry, key_head, k) + i);
        }
        ulna_set_real(node->outputs[0], vector_start(&all->output, entry, head, token) + i,
                      total == 0 ? 0 : sum / total);
    }
}

static ulna_status run_attention(const ulna_node *node, ulna_arena *scratch, ulna_error *error) {
    const operands all = operands_of(node);
    double *weights;
    ULNA_TRY_NEW(weights, scratch, all.key.tokens, error);
    for (int64_t entry = 0; entry < all.output.batch; entry++) {
        for (int64_t head = 0; head < all.output.heads; head++) {
            for (int64_t token = 0; token < all.output.tokens && !ulna_node_is_interrupted(node);
                 token++) {
                attend(node, &all, entry, head, token, weights);
            }
        }
    }
    return ULNA_OK;
}

static double attention_operations(const ulna_node *node) {
    const operands all = operands_of(node);
    const double queries = (double)(all.output.batch * all.output.heads * all.output.tokens);
    return 2 * queries * (double)all.key.tokens * (double)(all.key.size + all.value.size);
}

const ulna_op ulna_op_attention = {
    .name = "attention",
    .flags = ULNA_OP_ANY_RANK,
    .min_inputs = 3,
    .max_inputs = 4,
    .outputs = 1,
    .attrs_bytes = sizeof(ulna_attention_attrs),
    .fields = ATTENTION_FIELDS,
    .check = check_attention,
    .infer = infer_attention,
    .run = run_attention,
    .operations = attention_operations,
};
