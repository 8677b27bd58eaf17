// The usual run, on NumPy's arrays. In Python this would take longer than a small model does.
#include "native.h"

#include <string.h>

// From NumPy, whose headers the extension does without.
static PyObject *array_type;
static PyObject *make_empty;
static PyObject *byte_dtype;
static PyObject *dtype_name;
static PyObject *itemsize_name;
static PyObject *make_view;
// From ulna._tensors.
static PyObject *dtypes_by_name;
static PyObject *from_storage;

static PyObject *set_numpy(PyObject *Py_UNUSED(module), PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "OOOOO", &array_type, &make_empty, &byte_dtype,
                          &dtypes_by_name, &from_storage)) {
        return NULL;
    }
    Py_INCREF(arguments);
    dtype_name = PyUnicode_InternFromString("dtype");
    itemsize_name = PyUnicode_InternFromString("itemsize");
    make_view = PyObject_GetAttrString(array_type, "view");
    return dtype_name && itemsize_name && make_view ? Py_NewRef(Py_None) : NULL;
}

// Gets the memory of an array that is dense, aligned and of the dtype. Else false, with no
// exception.
static bool view_plain_array(PyObject *array, PyObject *dtype, Py_buffer *out_view) {
    PyObject *own =
        (PyObject *)Py_TYPE(array) == array_type ? PyObject_GetAttr(array, dtype_name) : NULL;
    // An array that was unpickled has an equal dtype, but not the same object.
    const bool has_view = own && dtype != Py_None &&
                          PyObject_RichCompareBool(own, dtype, Py_EQ) == 1 &&
                          PyObject_GetBuffer(array, out_view, PyBUF_C_CONTIGUOUS) == 0;
    Py_XDECREF(own);
    if (!has_view) {
        PyErr_Clear();
        return false;
    }
    if (out_view->ndim > ULNA_MAX_RANK || (uintptr_t)out_view->buf % out_view->itemsize != 0) {
        PyBuffer_Release(out_view);
        return false;
    }
    return true;
}

// `lent` keeps the array. False if it is not plain, or else with an exception.
static bool set_plain_input(ulna_session *session, Py_ssize_t index, PyObject *array,
                            PyObject *dtypes, PyObject *lent) {
    PyObject *dtype = PyTuple_GetItem(dtypes, index);
    Py_buffer view;
    if (!dtype || !view_plain_array(array, dtype, &view)) {
        return false;
    }
    int64_t dims[ULNA_MAX_RANK];
    for (int axis = 0; axis < view.ndim; axis++) {
        dims[axis] = view.shape[axis];
    }
    ulna_error error;
    ulna_status status = ulna_session_resize_input(session, index, dims, view.ndim, &error);
    if (status == ULNA_OK) {
        status = ulna_session_set_input(session, index, view.buf, view.len, &error);
    }
    PyBuffer_Release(&view);
    if (status != ULNA_OK) {
        return ulna_python_raise(&error);
    }
    PyList_SetItem(lent, index, Py_NewRef(array));
    return true;
}

// (session, index, value, the inputs' dtypes, the list that keeps lent inputs). Returns whether the
// value was a plain array, and so was taken.
static PyObject *session_set_array(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                   Py_ssize_t Py_UNUSED(argument_count)) {
    ulna_session *session;
    const bool is_set = ulna_python_to_idle_handle(arguments[0], &session) &&
                        set_plain_input(session, PyLong_AsSsize_t(arguments[1]), arguments[2],
                                        arguments[3], arguments[4]);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_set);
}

typedef struct output_array {
    PyObject *array;
    PyObject *owner; // Of its memory. The array keeps it, and so does every view of that.
    char *data;
    size_t bytes;
} output_array;

// NumPy aligns to 16 bytes, where every wide vector that is stored would span two cache lines. So
// an aligned array is a view of a larger one.
static bool new_array(PyObject *shape, PyObject *dtype, bool aligns, output_array *out_array) {
    enum {
        LINE_BYTES = 64
    };
    PyObject *itemsize = PyObject_GetAttr(dtype, itemsize_name);
    if (!itemsize) {
        return false;
    }
    size_t bytes = PyLong_AsSize_t(itemsize);
    Py_DECREF(itemsize);
    for (Py_ssize_t axis = 0; axis < PyTuple_Size(shape); axis++) {
        bytes *= PyLong_AsSize_t(PyTuple_GetItem(shape, axis));
    }
    PyObject *owner =
        aligns ? PyObject_CallFunction(make_empty, "nO", (Py_ssize_t)bytes + LINE_BYTES, byte_dtype)
               : PyObject_CallFunctionObjArgs(make_empty, shape, dtype, NULL);
    Py_buffer view;
    if (!owner || PyObject_GetBuffer(owner, &view, PyBUF_SIMPLE) != 0) {
        Py_XDECREF(owner);
        return false;
    }
    const Py_ssize_t offset = aligns ? (Py_ssize_t)(-(uintptr_t)view.buf % LINE_BYTES) : 0;
    char *data = (char *)view.buf + offset;
    PyBuffer_Release(&view);
    PyObject *array =
        aligns ? PyObject_CallFunction(array_type, "OONn", shape, dtype, owner, offset) : owner;
    *out_array = (output_array){array, owner, data, bytes};
    return array;
}

// The memory of one output's last runs. The caller gets views of it, and when those are gone it
// serves again. In `y = session.run(x)` the last result outlives the call, so there are two.
typedef struct output_memory {
    output_array latest;
    output_array earlier;
} output_memory;

static void release_output_memory(void *handle) {
    output_memory *memory = handle;
    Py_XDECREF(memory->latest.array);
    Py_XDECREF(memory->earlier.array);
    PyMem_Free(memory);
}

// Two elements to a byte, where NumPy gives each its own.
static bool is_packed(const ulna_tensor *tensor) {
    return ulna_tensor_dtype(tensor) == ULNA_INT4 || ulna_tensor_dtype(tensor) == ULNA_UINT4;
}

static PyObject *numpy_dtype(const ulna_tensor *tensor) {
    return PyMapping_GetItemString(dtypes_by_name, ulna_dtype_name(ulna_tensor_dtype(tensor)));
}

static PyObject *plain_dtype_at(const void *compiled, size_t index) {
    const ulna_tensor *input = ulna_compiled_input(compiled, index);
    return is_packed(input) ? Py_NewRef(Py_None) : numpy_dtype(input);
}

// A result is (index, shape, dtype, memory). With a shape, the run writes the output in place.
// With None it is copied afterwards.
static PyObject *result_at(const void *compiled, size_t index) {
    const ulna_tensor *output = ulna_compiled_output(compiled, index);
    bool is_in_place = !is_packed(output) && ulna_tensor_rank(output) != ULNA_UNKNOWN;
    for (int axis = 0; axis < ulna_tensor_rank(output); axis++) {
        is_in_place &= ulna_tensor_dims(output)[axis] != ULNA_UNKNOWN;
    }
    PyObject *dtype = numpy_dtype(output);
    if (!dtype) {
        return NULL;
    }
    output_memory *memory = PyMem_Calloc(1, sizeof *memory);
    return Py_BuildValue(
        "nNNN", (Py_ssize_t)index, is_in_place ? ulna_python_dims(output) : Py_NewRef(Py_None),
        dtype, memory ? ulna_python_wrap(memory, release_output_memory) : PyErr_NoMemory());
}

// What a session's runs need: the dtype in which each input is taken as it is, and the results.
static PyObject *compiled_arrays(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ulna_compiled *compiled;
    if (!ulna_python_to_handle(capsule, &compiled)) {
        return NULL;
    }
    PyObject *dtypes =
        ulna_python_tuple(compiled, ulna_compiled_input_count(compiled), plain_dtype_at);
    return dtypes ? Py_BuildValue("NN", dtypes,
                                  ulna_python_tuple(compiled, ulna_compiled_output_count(compiled),
                                                    result_at))
                  : NULL;
}

static bool is_unused(const output_array *output) {
    return output->array && Py_REFCNT(output->array) == 1 && Py_REFCNT(output->owner) == 1;
}

// An array for the run to fill, or None.
static PyObject *lend_output(ulna_session *session, PyObject *result) {
    PyObject *shape = PyTuple_GetItem(result, 1);
    if (shape == Py_None) {
        Py_RETURN_NONE;
    }
    output_memory *memory = PyCapsule_GetPointer(PyTuple_GetItem(result, 3), NULL);
    if (!is_unused(&memory->latest)) {
        output_array next = memory->earlier;
        if (!is_unused(&next)) {
            if (!new_array(shape, PyTuple_GetItem(result, 2), true, &next)) {
                return NULL;
            }
            Py_XDECREF(memory->earlier.array);
        }
        *memory = (output_memory){next, memory->latest};
    }
    ulna_error error;
    return ulna_session_set_output(session, PyLong_AsSize_t(PyTuple_GetItem(result, 0)),
                                   memory->latest.data, memory->latest.bytes, &error)
               ? ulna_python_raise(&error)
               : PyObject_CallFunctionObjArgs(make_view, memory->latest.array, NULL);
}

// A new array for an output that is packed, or whose shape only the run has told.
static PyObject *copy_output(const ulna_session *session, PyObject *result) {
    const ulna_tensor *output =
        ulna_session_output(session, PyLong_AsSize_t(PyTuple_GetItem(result, 0)));
    PyObject *shape = ulna_python_dims(output);
    if (is_packed(output)) {
        return PyObject_CallFunction(from_storage, "NNO", ulna_python_view(output), shape,
                                     PyTuple_GetItem(result, 2));
    }
    output_array copy = {0};
    if (shape && new_array(shape, PyTuple_GetItem(result, 2), false, &copy) && copy.bytes) {
        memcpy(copy.data, ulna_tensor_data(output), copy.bytes);
    }
    Py_XDECREF(shape);
    return copy.array;
}

// (session, results, inputs, their dtypes, the list that keeps lent inputs). Runs, and returns an
// array for each result. If an input is not plain, it returns None without running.
static PyObject *session_run_arrays(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                    Py_ssize_t Py_UNUSED(argument_count)) {
    ulna_session *session;
    bool is_ready = ulna_python_to_idle_handle(arguments[0], &session);
    for (Py_ssize_t i = 0, inputs = PyTuple_Size(arguments[2]); is_ready && i < inputs; i++) {
        is_ready = set_plain_input(session, i, PyTuple_GetItem(arguments[2], i), arguments[3],
                                   arguments[4]);
    }
    if (!is_ready) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    const Py_ssize_t count = PyTuple_Size(arguments[1]);
    PyObject *arrays = PyList_New(count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        PyObject *array = lend_output(session, PyTuple_GetItem(arguments[1], i));
        if (!array || PyList_SetItem(arrays, i, array) != 0) {
            Py_CLEAR(arrays);
        }
    }
    PyObject *done = arrays ? ulna_python_call_without_gil(ulna_session_run, arguments[0]) : NULL;
    if (!done) {
        Py_CLEAR(arrays);
    }
    Py_XDECREF(done);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        PyObject *result = PyTuple_GetItem(arguments[1], i);
        if (PyTuple_GetItem(result, 1) == Py_None) {
            PyObject *array = copy_output(session, result);
            if (!array || PyList_SetItem(arrays, i, array) != 0) {
                Py_CLEAR(arrays);
            }
        }
    }
    return arrays;
}

#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

PyMethodDef ulna_python_array_methods[] = {
    {"set_numpy", set_numpy, METH_VARARGS, NULL},
    {"compiled_arrays", compiled_arrays, METH_O, NULL},
    {"session_set_array", FASTCALL(session_set_array), NULL},
    {"session_run_arrays", FASTCALL(session_run_arrays), NULL},
    {0},
};
