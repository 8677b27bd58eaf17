// Saves a model, optimized, as a .ulna file.
#include "base/float_mode.h"
#include "formats/format.h"
#include "passes/passes.h"
#include "runtime/compiled.h"

// Optimizing may replace an output with a tensor that lacks its names.
static void keep_output_names(const ulna_graph *declared, const ulna_graph *optimized) {
    for (int i = 0; i < declared->results.input_count; i++) {
        const ulna_tensor *original = declared->results.inputs[i];
        ulna_tensor *output = optimized->results.inputs[i];
        if (output->producer && output->shape.rank == original->shape.rank) {
            output->name = original->name;
            output->dim_names = original->dim_names;
        }
    }
}

static ulna_status optimize(const ulna_model *model, ulna_model **out_copy, ulna_error *error) {
    ULNA_TRY(ulna_model_copy(model, out_copy, error));
    ULNA_TRY(ulna_optimize(*out_copy, error));
    for (int i = 0; i < model->signature_count; i++) {
        const int32_t graph = model->signatures[i].graph;
        keep_output_names(model->graphs[graph], (*out_copy)->graphs[graph]);
    }
    return ULNA_OK;
}

ulna_status ulna_model_save(const ulna_model *model, const char *path, const ulna_options *options,
                            ulna_error *error) {
    if (!model || !path) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "the model or the path is NULL");
    }
    if (model->source) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "a compiled model's graphs cannot be saved: save the model it came from");
    }
    ulna_model *optimized = NULL;
    ulna_status status = ULNA_OK;
    if (ulna_options_flag(options, "optimize")) {
        const ulna_float_mode mode = ulna_float_mode_enter();
        status = ulna_blame_model(model, optimize(model, &optimized, error), error);
        ulna_float_mode_leave(&mode);
    }
    if (status == ULNA_OK) {
        status = ulna_write_model(optimized ? optimized : model, path, error);
        if (status != ULNA_OK) {
            ulna_error_prefix(error, "%s", path);
        }
    }
    ulna_model_free(optimized);
    return status;
}
