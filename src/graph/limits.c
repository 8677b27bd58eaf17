// The stated limits on a model, and the refusals past them.
#include "graph/model.h"

ulna_limits ulna_limits_of(const ulna_options *options) {
    return (ulna_limits){.max_nodes = ulna_options_number(options, "max_nodes"),
                         .max_tensor_bytes = ulna_options_number(options, "max_tensor_bytes"),
                         .max_folding = ulna_options_number(options, "max_folding"),
                         .max_nesting = (int)ulna_options_number(options, "max_nesting")};
}

ulna_status ulna_check_tensor_size(const ulna_tensor *tensor, double max_bytes, ulna_error *error) {
    const size_t bytes = ulna_tensor_bytes(tensor);
    if ((double)bytes > max_bytes) {
        return ulna_fail(error, ULNA_LIMIT_EXCEEDED,
                         "a tensor of %s%s needs %zu bytes, but max_tensor_bytes is %.0f",
                         ulna_dtype_name(tensor->type.dtype), ulna_shape_text(&tensor->shape).text,
                         bytes, max_bytes);
    }
    return ULNA_OK;
}

ulna_status ulna_check_node_count(const ulna_limits *limits, double nodes, ulna_error *error) {
    if (nodes > limits->max_nodes) {
        return ulna_fail(error, ULNA_LIMIT_EXCEEDED,
                         "the model has at least %.0f nodes, but max_nodes is %.0f", nodes,
                         limits->max_nodes);
    }
    return ULNA_OK;
}

ulna_status ulna_check_nesting(const ulna_limits *limits, int depth, ulna_error *error) {
    if (depth > limits->max_nesting) {
        return ulna_fail(error, ULNA_LIMIT_EXCEEDED,
                         "branches, loops and calls nest deeper than max_nesting, which is %d",
                         limits->max_nesting);
    }
    return ULNA_OK;
}
