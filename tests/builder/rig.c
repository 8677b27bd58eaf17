// Parses the rig's descriptions, and runs its network.
#include "builder/rig.h"

#include <stdlib.h>
#include <string.h>

#include "harness/harness.h"
#include "support/seed.h"

enum {
    MAX_TENSORS = 32,
    MAX_BYTES = 4096
};

static struct rig {
    ulna_network *network;
    ulna_tensor inputs[MAX_TENSORS];
    ulna_tensor expected[MAX_TENSORS];
    int input_count;
    int output_count;
} rig;

ulna_network *rig_network(void) {
    if (!rig.network) {
        assert_ok(ulna_network_create(NULL, &rig.network, &error));
    }
    return rig.network;
}

static void clear(void) {
    for (int i = 0; i < MAX_TENSORS; i++) {
        free(rig.inputs[i].data);
        free(rig.expected[i].data);
    }
    ulna_network_free(rig.network);
    rig = (struct rig){0};
}

const ulna_type *rig_type(const char *description) {
    const size_t length = strcspn(description, "/[");
    ulna_dtype dtype = ULNA_FLOAT32;
    while (ulna_dtype_name(dtype) && (strlen(ulna_dtype_name(dtype)) != length ||
                                      strncmp(ulna_dtype_name(dtype), description, length) != 0)) {
        dtype++;
    }
    if (description[length] != '/') {
        return ulna_network_type(rig_network(), dtype);
    }
    char *rest;
    const float scale = strtof(description + length + 1, &rest);
    return ulna_network_quantized_type(rig_network(), dtype, scale,
                                       (int32_t)strtol(rest + 1, NULL, 10));
}

static void parse_values(const char *values, ulna_tensor *tensor) {
    const bool is_float = ulna_dtype_is_float(tensor->type.dtype);
    char *rest = (char *)values;
    for (int64_t i = 0; i < ulna_shape_count(&tensor->shape); i++) {
        assert_true(!values || *rest);
        if (is_float) {
            ulna_set_real(tensor, i, values ? strtod(rest, &rest) : (double)i);
        } else {
            ulna_set_integer(tensor, i, values ? strtoll(rest, &rest, 10) : i);
        }
    }
    assert_true(!values || !*rest);
}

// Has no data once the network has failed.
static ulna_tensor parse(const char *description, const char *values) {
    const ulna_type *type = rig_type(description);
    ulna_tensor tensor = {.type = type ? *type : (ulna_type){0}};
    for (char *rest = strchr(description, '['); rest[0] != ']' && rest[1] != ']';) {
        tensor.shape.dims[tensor.shape.rank++] = strtoll(rest + 1, &rest, 10);
    }
    if (type) {
        assert_in_range(ulna_tensor_bytes(&tensor), 0, MAX_BYTES);
        tensor.data = calloc(MAX_BYTES, 1);
        parse_values(values, &tensor);
    }
    return tensor;
}

const ulna_tensor *rig_input(const char *description, const char *values) {
    assert_in_range(rig.input_count, 0, MAX_TENSORS - 1);
    ulna_tensor *input = &rig.inputs[rig.input_count++];
    *input = parse(description, values);
    return ulna_network_input(rig_network(), NULL, &input->type, input->shape.dims,
                              input->shape.rank);
}

const ulna_tensor *rig_constant(const char *description, const char *values) {
    const ulna_tensor like = parse(description, values);
    const ulna_tensor *constant =
        ulna_network_constant(rig_network(), &like.type, like.shape.dims, like.shape.rank,
                              like.data, ulna_tensor_bytes(&like));
    free(like.data);
    return constant;
}

void rig_expect(const ulna_tensor *tensor, const char *description, const char *values) {
    assert_in_range(rig.output_count, 0, MAX_TENSORS - 1);
    rig.expected[rig.output_count++] = parse(description, values);
    ulna_network_output(rig_network(), NULL, tensor);
}

static ulna_status run(ulna_session *session, ulna_error *error) {
    for (int i = 0; i < rig.input_count; i++) {
        ULNA_TRY(ulna_session_set_input(session, i, rig.inputs[i].data,
                                        ulna_tensor_bytes(&rig.inputs[i]), error));
    }
    ULNA_TRY(ulna_session_run(session, error));
    for (int i = 0; i < rig.output_count; i++) {
        if (!harness_tensors_match(&rig.expected[i], ulna_session_output(session, i), 5e-6,
                                   error)) {
            ulna_error_prefix(error, "output %d", i);
            return ULNA_RUN_FAILED;
        }
    }
    return ULNA_OK;
}

// Ends the network. Where it could not be built, each back end's outcome is that failure.
static void run_everywhere(ulna_error out_outcomes[2]) {
    static const harness_target TARGETS[] = {{.backends = "ref", .threads = 1},
                                             {.backends = "cpu,ref", .threads = 1}};
    ulna_model *model;
    out_outcomes[0] = (ulna_error){0};
    ulna_network_finish(rig_network(), &model, &out_outcomes[0]);
    out_outcomes[1] = out_outcomes[0];
    seed_keep(model);
    for (int i = 0; model && i < 2; i++) {
        ulna_session *session = NULL;
        if (harness_open_session(model, &TARGETS[i], i > 0, &session, &out_outcomes[i]) ||
            run(session, &out_outcomes[i])) {
            ulna_error_prefix(&out_outcomes[i], "%s", TARGETS[i].backends);
        }
        ulna_session_free(session);
    }
    ulna_model_free(model);
    clear();
}

void rig_check_at(const char *file, int line) {
    ulna_error outcomes[2];
    run_everywhere(outcomes);
    for (int i = 0; i < 2; i++) {
        if (outcomes[i].status != ULNA_OK) {
            test_fail(&outcomes[i], file, line);
        }
    }
}

void rig_check_refused_at(const char *text, const char *file, int line) {
    ulna_error outcomes[2];
    run_everywhere(outcomes);
    for (int i = 0; i < 2; i++) {
        test_expect_text(outcomes[i].message, text, file, line);
    }
}
