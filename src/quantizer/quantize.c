// Post-training quantization: checks the request, and runs the stages in order.
#include <string.h>

#include "base/float_mode.h"
#include "passes/passes.h"
#include "quantizer/quantizer.h"
#include "runtime/compiled.h"
#include "runtime/model_files.h"

enum {
    MIN_BLOCK_SIZE = 16,
    MAX_BLOCK_SIZE = 1024
};

ulna_status ulna_show_progress(const ulna_quantizer *quantizer, const char *stage, size_t done,
                               size_t total, ulna_error *error) {
    const ulna_quantize_settings *settings = &quantizer->settings;
    return !settings->progress || settings->progress(settings->context, stage, done, total)
               ? ULNA_OK
               : ulna_fail(error, ULNA_CANCELLED, "quantizing was cancelled");
}

static ulna_status check_settings(const ulna_quantize_settings *settings, ulna_error *error) {
    const ulna_quantize_scheme scheme = settings->scheme;
    const int block = settings->block_size;
    const char *fault = NULL;
    if ((unsigned)scheme > ULNA_QUANTIZE_WEIGHTS_INT4) {
        fault = "there is no such scheme";
    } else if (!(settings->max_error >= 0)) {
        fault = "the max error cannot be negative";
    } else if (settings->sample_count > 0 && !settings->read_sample) {
        fault = "there are samples, but no function to read them";
    } else if (scheme == ULNA_QUANTIZE_INT8 && settings->sample_count < 2) {
        fault = "int8 activations need at least 2 samples, to calibrate on and to check with; a "
                "hundred or more is usual. Quantizing weights alone, or dynamically, needs none";
    } else if (scheme != ULNA_QUANTIZE_INT8 && (settings->int8_inputs || settings->int8_outputs)) {
        fault = "int8 inputs and outputs need int8 activations";
    } else if (block && scheme < ULNA_QUANTIZE_WEIGHTS_INT8) {
        fault = "a block size goes only with int8 or int4 weights";
    } else if (block && (block < MIN_BLOCK_SIZE || block > MAX_BLOCK_SIZE || block & (block - 1))) {
        fault = "the block size must be a power of two from 16 to 1024";
    }
    return fault ? ulna_fail(error, ULNA_INVALID_ARGUMENT, "%s", fault) : ULNA_OK;
}

// Rounding twice loses more than the float model would have, and the float model is not at hand.
static ulna_status check_is_float(const ulna_model *model, ulna_error *error) {
    for (int g = 0; g < model->graph_count; g++) {
        ULNA_FOR_EACH_NODE (node, model->graphs[g]) {
            for (int i = 0; i < node->input_count; i++) {
                const ulna_type *type = node->inputs[i] ? &node->inputs[i]->type : NULL;
                if (type && type->quantization) {
                    ulna_error_set(error, ULNA_UNSUPPORTED,
                                   "it reads %s, so the model is already quantized: start from "
                                   "the float model",
                                   ulna_type_text(type).text);
                    return ulna_blame(node->origins, ULNA_UNSUPPORTED, error);
                }
            }
        }
    }
    return ULNA_OK;
}

static ulna_status work_on_copy(ulna_quantizer *quantizer, const ulna_model *model,
                                ulna_error *error) {
    ULNA_TRY(ulna_model_copy(model, &quantizer->model, error));
    quantizer->copies[quantizer->copy_count++] = quantizer->model;
    return ULNA_OK;
}

// Optimizing folds batch norms and activations into products, which are then quantized as one.
static ulna_status prepare(ulna_quantizer *quantizer, ulna_error *error) {
    const ulna_model *source = quantizer->source;
    ULNA_TRY(check_is_float(source, error));
    ULNA_TRY(ulna_check_files(source, error));
    // A name that is none of these is an error when the model is compiled.
    const char *signature = ulna_options_get(quantizer->options, "signature");
    for (int i = 0; signature && i < source->signature_count; i++) {
        quantizer->signature =
            strcmp(source->signatures[i].name, signature) ? quantizer->signature : i;
    }
    ULNA_TRY(work_on_copy(quantizer, source, error));
    ULNA_TRY(ulna_optimize(quantizer->model,
                           (ulna_optimize_settings){.options = quantizer->options}, error));
    ULNA_TRY(work_on_copy(quantizer, quantizer->model, error));
    ULNA_TRY(ulna_list_candidates(quantizer, error));
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        if (ulna_weights_of(candidate->node)) {
            return ULNA_OK;
        }
    }
    return ulna_fail(error, ULNA_UNSUPPORTED,
                     "no convolution, matmul or embedding has float weights to quantize");
}

static ulna_status learn_from_samples(ulna_quantizer *quantizer, ulna_error *error) {
    ULNA_TRY(ulna_hold_out_samples(quantizer, error));
    if (quantizer->settings.scheme == ULNA_QUANTIZE_INT8) {
        ULNA_TRY(ulna_find_channel_peaks(quantizer, error));
        ULNA_TRY(ulna_equalize(quantizer, error));
        ULNA_TRY(work_on_copy(quantizer, quantizer->model, error));
        ULNA_TRY(ulna_list_candidates(quantizer, error));
    }
    return ulna_calibrate(quantizer, error);
}

static ulna_status round_chosen_weights(ulna_quantizer *quantizer, ulna_error *error) {
    ULNA_FOR_EACH_CANDIDATE(candidate, quantizer) {
        if (candidate->is_chosen && ulna_weights_of(candidate->node)) {
            ULNA_TRY(ulna_show_progress(quantizer, "Rounding the weights",
                                        (size_t)(candidate - quantizer->candidates),
                                        quantizer->candidate_count, error));
            const ulna_rounded_weights *weights;
            ULNA_TRY(ulna_round_weights(quantizer, candidate, &weights, error));
        }
    }
    return ULNA_OK;
}

// The file is written last, so that any failure leaves an earlier one.
static ulna_status quantize(ulna_quantizer *quantizer, const char *path,
                            ulna_quantize_report **out_report, ulna_error *error) {
    ULNA_TRY(ulna_blame_model(quantizer->source, prepare(quantizer, error), error));
    if (quantizer->settings.sample_count > 0) {
        ULNA_TRY(learn_from_samples(quantizer, error));
    }
    ulna_estimate_savings(quantizer);
    ULNA_TRY(ulna_choose_layers(quantizer, error));
    ULNA_TRY(round_chosen_weights(quantizer, error));

    ulna_model *quantized;
    ULNA_TRY(ulna_rewrite_chosen(quantizer, false, &quantized, error));
    ulna_status status =
        out_report ? ulna_make_report(quantizer, quantized, out_report, error) : ULNA_OK;
    if (status == ULNA_OK) {
        status = ulna_save_as_is(quantized, path, error);
    }
    ulna_model_free(quantized);
    return status;
}

static ulna_status run(ulna_quantizer *quantizer, const char *path, const ulna_options *options,
                       ulna_quantize_report **out_report, ulna_error *error) {
    ULNA_TRY(ulna_options_copy(options, quantizer->arena.memory, &quantizer->options, error));
    quantizer->products = ulna_cpu_byte_products(quantizer->options);
    const ulna_float_mode mode = ulna_float_mode_enter();
    const ulna_status status = quantize(quantizer, path, out_report, error);
    ulna_float_mode_leave(&mode);
    while (quantizer->copy_count > 0) {
        ulna_model_free(quantizer->copies[--quantizer->copy_count]);
    }
    ulna_options_free(quantizer->options);
    return status;
}

ulna_status ulna_model_quantize(const ulna_model *model, const char *path,
                                const ulna_quantize_settings *settings, const ulna_options *options,
                                ulna_quantize_report **out_report, ulna_error *error) {
    if (out_report) {
        *out_report = NULL;
    }
    if (!model || !path || !settings || model->source) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "quantizing needs a model that was loaded or built, a path and settings");
    }
    if (settings->struct_size != sizeof *settings) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "the settings' struct_size is not this release's: start from "
                         "ULNA_QUANTIZE_DEFAULTS");
    }
    ULNA_TRY(check_settings(settings, error));
    ulna_quantizer quantizer = {.source = model, .settings = *settings};
    ULNA_TRY(ulna_options_memory(options, model->memory, &quantizer.arena.memory, error));
    const ulna_status status = run(&quantizer, path, options, out_report, error);
    if (status != ULNA_OK && out_report) {
        ulna_quantize_report_free(*out_report);
        *out_report = NULL;
    }
    ulna_arena_clear(&quantizer.arena);
    ulna_memory_release(quantizer.arena.memory);
    return status;
}
