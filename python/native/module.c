// The module ulna._native, and the conversions between C's values and Python's.
#include "native.h"

#include <string.h>

PyObject *ulna_python_raise(const ulna_error *error) {
    PyObject *errors = PyImport_ImportModule("ulna._errors");
    if (errors) {
        Py_XDECREF(PyObject_CallMethod(errors, "raise_status", "iN", (int)error->status,
                                       ulna_python_text(error->message)));
        Py_DECREF(errors);
    }
    return NULL;
}

PyObject *ulna_python_result(ulna_status status, const ulna_error *error) {
    return status == ULNA_OK ? Py_NewRef(Py_None) : ulna_python_raise(error);
}

static void release_capsule(PyObject *capsule) {
    void (*release)(void *) = (void (*)(void *))PyCapsule_GetContext(capsule);
    release(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *ulna_python_wrap(const void *handle, void (*release)(void *handle)) {
    if (!handle) {
        Py_RETURN_NONE;
    }
    PyObject *capsule = PyCapsule_New((void *)handle, NULL, release ? release_capsule : NULL);
    if (capsule) {
        PyCapsule_SetContext(capsule, (void *)release);
    } else if (release) {
        release((void *)handle);
    }
    return capsule;
}

int ulna_python_to_handle(PyObject *object, void *out_handle) {
    void *handle = object == Py_None ? NULL : PyCapsule_GetPointer(object, NULL);
    memcpy(out_handle, &handle, sizeof handle);
    return handle || object == Py_None;
}

int ulna_python_to_shape(PyObject *object, void *out_shape) {
    ulna_python_shape *shape = out_shape;
    const Py_ssize_t rank = object == Py_None ? ULNA_UNKNOWN : PyTuple_Size(object);
    if (rank > ULNA_MAX_RANK) {
        ulna_error error = {.status = ULNA_INVALID_ARGUMENT};
        PyOS_snprintf(error.message, sizeof error.message,
                      "a tensor has at most %d dimensions, not %zd", ULNA_MAX_RANK, rank);
        ulna_python_raise(&error);
    }
    for (Py_ssize_t axis = 0; axis < rank && !PyErr_Occurred(); axis++) {
        shape->dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(object, axis));
    }
    shape->rank = (int)rank;
    return !PyErr_Occurred();
}

int ulna_python_to_dtype(PyObject *object, void *out_dtype) {
    ulna_dtype *dtype = out_dtype;
    *dtype = 0;
    if (object == Py_None) {
        return true;
    }
    const char *name = PyUnicode_AsUTF8AndSize(object, NULL);
    if (!name) {
        return false;
    }
    for (*dtype = ULNA_FLOAT32; ulna_dtype_name(*dtype); ++*dtype) {
        if (strcmp(ulna_dtype_name(*dtype), name) == 0) {
            return true;
        }
    }
    ulna_error error = {.status = ULNA_INVALID_ARGUMENT};
    PyOS_snprintf(error.message, sizeof error.message, "no tensor has the type %s", name);
    ulna_python_raise(&error);
    return false;
}

PyObject *ulna_python_tuple(const void *owner, size_t count,
                            PyObject *(*item)(const void *owner, size_t index)) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *value = item(owner, i);
        if (!value || PyTuple_SetItem(tuple, (Py_ssize_t)i, value) != 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

PyObject *ulna_python_text(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace")
                : Py_NewRef(Py_None);
}

static PyObject *dim_at(const void *tensor, size_t axis) {
    const int64_t size = ulna_tensor_dims(tensor)[axis];
    return size == ULNA_UNKNOWN ? ulna_python_text(ulna_tensor_dim_name(tensor, (int)axis))
                                : PyLong_FromLongLong(size);
}

PyObject *ulna_python_dims(const ulna_tensor *tensor) {
    const int rank = ulna_tensor_rank(tensor);
    return rank == ULNA_UNKNOWN ? Py_NewRef(Py_None) : ulna_python_tuple(tensor, rank, dim_at);
}

PyObject *ulna_python_view(const ulna_tensor *tensor) {
    const Py_ssize_t size = (Py_ssize_t)ulna_tensor_bytes(tensor);
    return PyMemoryView_FromMemory(size ? (char *)ulna_tensor_data(tensor) : "", size, PyBUF_READ);
}

static PyObject *scale_at(const void *tensor, size_t index) {
    return PyFloat_FromDouble(ulna_tensor_scale(tensor, index));
}

static PyObject *zero_point_at(const void *tensor, size_t index) {
    return PyLong_FromLong(ulna_tensor_zero_point(tensor, index));
}

PyObject *ulna_python_describe(const ulna_tensor *tensor) {
    if (!tensor) {
        Py_RETURN_NONE;
    }
    const size_t count = ulna_tensor_scale_count(tensor);
    return Py_BuildValue("NsNNNi", ulna_python_text(ulna_tensor_name(tensor)),
                         ulna_dtype_name(ulna_tensor_dtype(tensor)), ulna_python_dims(tensor),
                         ulna_python_tuple(tensor, count, scale_at),
                         ulna_python_tuple(tensor, count, zero_point_at),
                         count > 1 ? ulna_tensor_scale_axis(tensor) : 0);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ulna._native"};
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddStringConstant(module, "version", ulna_version()) ||
                   PyModule_AddFunctions(module, ulna_python_model_methods) ||
                   PyModule_AddFunctions(module, ulna_python_session_methods) ||
                   PyModule_AddFunctions(module, ulna_python_call_methods) ||
                   PyModule_AddFunctions(module, ulna_python_generator_methods) ||
                   PyModule_AddFunctions(module, ulna_python_array_methods) ||
                   PyModule_AddFunctions(module, ulna_python_network_methods) ||
                   PyModule_AddFunctions(module, ulna_python_outline_methods) ||
                   PyModule_AddFunctions(module, ulna_python_operator_methods) ||
                   PyModule_AddFunctions(module, ulna_python_quantize_methods))) {
        Py_CLEAR(module);
    }
    return module;
}
