// Sessions and their steps. The caller holds the session's lock, and keeps lent arrays alive.
#include "native.h"

static void release_session(void *session) {
    ulna_session_free(session);
}

static PyObject *session_create(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ulna_compiled *compiled;
    if (!ulna_python_to_handle(capsule, &compiled)) {
        return NULL;
    }
    ulna_session *session;
    ulna_error error;
    return ulna_session_create(compiled, NULL, &session, &error)
               ? ulna_python_raise(&error)
               : ulna_python_wrap(session, release_session);
}

static PyObject *session_set_input(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_session *session;
    Py_ssize_t index;
    ulna_python_shape shape;
    Py_buffer data;
    if (!PyArg_ParseTuple(arguments, "O&nO&y*", ulna_python_to_idle_handle, &session, &index,
                          ulna_python_to_shape, &shape, &data)) {
        return NULL;
    }
    ulna_error error;
    ulna_status status = ulna_session_resize_input(session, index, shape.dims, shape.rank, &error);
    if (status == ULNA_OK) {
        status = ulna_session_set_input(session, index, data.buf, data.len, &error);
    }
    PyBuffer_Release(&data);
    return ulna_python_result(status, &error);
}

// None for the buffer goes back to the session's own memory.
static PyObject *session_set_output(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_session *session;
    Py_ssize_t index;
    Py_buffer data;
    if (!PyArg_ParseTuple(arguments, "O&nz*", ulna_python_to_idle_handle, &session, &index,
                          &data)) {
        return NULL;
    }
    ulna_error error;
    const ulna_status status = ulna_session_set_output(session, index, data.buf, data.len, &error);
    PyBuffer_Release(&data);
    return ulna_python_result(status, &error);
}

PyObject *ulna_python_call_without_gil(ulna_status (*call)(ulna_session *, ulna_error *),
                                       PyObject *capsule) {
    ulna_session *session;
    if (!ulna_python_to_idle_handle(capsule, &session)) {
        return NULL;
    }
    const ulna_python_call running = ulna_python_begin_call(capsule);
    ulna_error error;
    ulna_session_set_interrupt(session, running.interrupt, running.thread);
    const ulna_status status = call(session, &error);
    ulna_session_set_interrupt(session, NULL, NULL);
    return ulna_python_end_call(&running, status, &error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *session_run(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return ulna_python_call_without_gil(ulna_session_run, capsule);
}

static PyObject *session_plan(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return ulna_python_call_without_gil(ulna_session_plan, capsule);
}

// The output's dims, and a view of its bytes that lasts until the next run.
static PyObject *session_output(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_session *session;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&n", ulna_python_to_handle, &session, &index)) {
        return NULL;
    }
    const ulna_tensor *output = ulna_session_output(session, index);
    return Py_BuildValue("NN", ulna_python_dims(output), ulna_python_view(output));
}

// Python has its own copies of the outputs.
static PyObject *session_reset(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ulna_session *session;
    if (!ulna_python_to_idle_handle(capsule, &session)) {
        return NULL;
    }
    ulna_session_release_outputs(session);
    ulna_session_reset(session);
    Py_RETURN_NONE;
}

static PyObject *session_cancel(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ulna_session *session;
    if (!ulna_python_to_handle(capsule, &session)) {
        return NULL;
    }
    ulna_session_cancel(session);
    Py_RETURN_NONE;
}

static PyObject *session_tie(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_session *session;
    Py_ssize_t output;
    Py_ssize_t input;
    if (!PyArg_ParseTuple(arguments, "O&nn", ulna_python_to_idle_handle, &session, &output,
                          &input)) {
        return NULL;
    }
    ulna_error error;
    return ulna_python_result(ulna_session_tie(session, output, input, &error), &error);
}

static PyObject *session_share_state(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_session *session;
    const ulna_session *other;
    if (!PyArg_ParseTuple(arguments, "O&O&", ulna_python_to_handle, &session, ulna_python_to_handle,
                          &other)) {
        return NULL;
    }
    ulna_error error;
    return ulna_python_result(ulna_session_share_state(session, other, &error), &error);
}

static PyObject *session_set_profiling(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_session *session;
    int enabled;
    if (!PyArg_ParseTuple(arguments, "O&p", ulna_python_to_handle, &session, &enabled)) {
        return NULL;
    }
    ulna_session_set_profiling(session, enabled);
    Py_RETURN_NONE;
}

static PyObject *session_threads(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ulna_session *session;
    return ulna_python_to_handle(capsule, &session) ? PyLong_FromLong(ulna_session_threads(session))
                                                    : NULL;
}

static PyObject *layer_at(const void *step, size_t index) {
    return ulna_python_text(ulna_step_layer_name(step, index));
}

// In the order of the fields of ulna.Step.
static PyObject *step_at(const void *session, size_t index) {
    const ulna_step *step = ulna_session_step(session, index);
    return Py_BuildValue(
        "NNNNNddd", ulna_python_text(ulna_step_operators(step)),
        ulna_python_text(ulna_step_backend(step)), ulna_python_text(ulna_step_kernel(step)),
        ulna_python_text(ulna_step_fallback_reason(step)),
        ulna_python_tuple(step, ulna_step_layer_count(step), layer_at), ulna_step_operations(step),
        ulna_step_bytes(step), ulna_step_seconds(step));
}

static PyObject *session_steps(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ulna_session *session;
    return ulna_python_to_handle(capsule, &session)
               ? ulna_python_tuple(session, ulna_session_step_count(session), step_at)
               : NULL;
}

PyMethodDef ulna_python_session_methods[] = {
    {"session_create", session_create, METH_O, NULL},
    {"session_set_input", session_set_input, METH_VARARGS, NULL},
    {"session_set_output", session_set_output, METH_VARARGS, NULL},
    {"session_run", session_run, METH_O, NULL},
    {"session_plan", session_plan, METH_O, NULL},
    {"session_output", session_output, METH_VARARGS, NULL},
    {"session_reset", session_reset, METH_O, NULL},
    {"session_cancel", session_cancel, METH_O, NULL},
    {"session_tie", session_tie, METH_VARARGS, NULL},
    {"session_share_state", session_share_state, METH_VARARGS, NULL},
    {"session_set_profiling", session_set_profiling, METH_VARARGS, NULL},
    {"session_threads", session_threads, METH_O, NULL},
    {"session_steps", session_steps, METH_O, NULL},
    {0},
};
