// Outputs that become the next run's inputs.
#include "runtime/cache.h"
#include "runtime/session.h"

static size_t tie_count(const ulna_session *session) {
    return session->ties ? ulna_compiled_input_count(session->compiled) : 0;
}

static ulna_status check_fit(const ulna_tensor *output, const ulna_tensor *input,
                             ulna_error *error) {
    if (!ulna_type_equal(&output->type, &input->type) ||
        !ulna_shape_compatible(&output->shape, &input->shape)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "output '%s', of %s%s, cannot be tied to input '%s', of %s%s",
                         ulna_tensor_name(output), ulna_type_text(&output->type).text,
                         ulna_shape_text(&output->shape).text, ulna_tensor_name(input),
                         ulna_type_text(&input->type).text, ulna_shape_text(&input->shape).text);
    }
    return ULNA_OK;
}

bool ulna_is_tied(const ulna_session *session, const ulna_value *output) {
    for (size_t i = 0; i < tie_count(session); i++) {
        if (session->ties[i].output == output) {
            return true;
        }
    }
    return false;
}

ulna_status ulna_session_tie(ulna_session *session, size_t output, size_t input,
                             ulna_error *error) {
    const ulna_compiled *compiled = session->compiled;
    ulna_value *source;
    ulna_value *target;
    ULNA_TRY(ulna_find_output(session, output, &source, error));
    ULNA_TRY(ulna_find_input(session, input, &target, error));
    ULNA_TRY(check_fit(&compiled->outputs[output], &compiled->inputs[input], error));
    const bool is_tied_so = session->ties && session->ties[input].output == source;
    if (ulna_loan_exists(&source->loan) || (ulna_is_tied(session, source) && !is_tied_so)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "output %zu has a buffer of the caller's, or another tie", output);
    }
    if (!session->ties) {
        ULNA_TRY_NEW(session->ties, &session->arena, ulna_compiled_input_count(compiled), error);
    }
    // The two take turns with their buffers, and with one each no later run has to allocate.
    const size_t bytes = ulna_tensor_bytes(&compiled->inputs[input]);
    if (bytes && !target->buffer) {
        ulna_value spare = {0};
        ULNA_TRY(ulna_value_reserve(&spare, bytes, session->memory, error));
        ulna_value_trade_buffers(target, &spare);
    }
    if (!is_tied_so) {
        const ulna_graph *graph = ulna_main_graph(compiled);
        ulna_session_untie(session, input);
        session->ties[input] =
            (ulna_tie){source, ulna_cache_is_possible(compiled, graph->inputs[input],
                                                      graph->results.inputs[output])};
    }
    return ULNA_OK;
}

// The output and the input share their memory from one run until the next.
static void compact(ulna_value *input, ulna_value *output) {
    if (!input->tensor.head_stride_bytes) {
        ulna_cache_compact(&output->tensor);
    }
    ulna_cache_compact(&input->tensor);
    output->tensor.head_stride_bytes = 0;
}

void ulna_session_untie(ulna_session *session, size_t input) {
    if (input < tie_count(session) && session->ties[input].output) {
        compact(session->inputs[input], session->ties[input].output);
        session->inputs[input]->cache = NULL;
        session->ties[input].output = NULL;
    }
}

void ulna_ties_compact(const ulna_session *session, const ulna_value *output) {
    for (size_t i = 0; i < tie_count(session); i++) {
        if (session->ties[i].output == output) {
            compact(session->inputs[i], session->ties[i].output);
        }
    }
}

void ulna_ties_prepare(const ulna_session *session) {
    for (size_t i = 0; i < tie_count(session); i++) {
        const ulna_tie *tie = &session->ties[i];
        ulna_value *input = session->inputs[i];
        const bool grows =
            tie->output && tie->can_grow && !session->observer && !input->tensor.device_buffer;
        input->cache = grows ? input : NULL;
        if (tie->output && !grows) {
            compact(input, tie->output);
        }
    }
}

// Either every input moves on or none does, so all that can fail comes first.
ulna_status ulna_ties_hand_over(const ulna_session *session, ulna_error *error) {
    for (size_t i = 0; i < tie_count(session); i++) {
        const ulna_value *output = session->ties[i].output;
        if (output) {
            ULNA_TRY(check_fit(&output->tensor, &session->compiled->inputs[i], error));
        }
    }
    for (size_t i = 0; i < tie_count(session); i++) {
        ulna_value *output = session->ties[i].output;
        ulna_value *input = session->inputs[i];
        if (output && !output->tensor.head_stride_bytes) {
            ulna_value_trade_buffers(input, output);
        }
        if (output) {
            ulna_value_borrow(input, &output->tensor);
        }
    }
    return ULNA_OK;
}
