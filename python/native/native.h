// What the parts of the extension share. It wraps the public interface call for call: handles are
// capsules, and lifetimes and locking are left to the Python code, its only caller.
#ifndef ULNA_PYTHON_NATIVE_H
#define ULNA_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "ulna/builder.h"
#include "ulna/inspect.h"

extern PyMethodDef ulna_python_model_methods[];
extern PyMethodDef ulna_python_session_methods[];
extern PyMethodDef ulna_python_call_methods[];
extern PyMethodDef ulna_python_generator_methods[];
extern PyMethodDef ulna_python_array_methods[];
extern PyMethodDef ulna_python_network_methods[];
extern PyMethodDef ulna_python_operator_methods[];
extern PyMethodDef ulna_python_outline_methods[];
extern PyMethodDef ulna_python_quantize_methods[];

// Raises the exception that stands for the error, and returns NULL.
PyObject *ulna_python_raise(const ulna_error *error);
// None for ULNA_OK, or else raises.
PyObject *ulna_python_result(ulna_status status, const ulna_error *error);

// A capsule that calls `release`, if it is not NULL, when it dies. None for a NULL handle.
PyObject *ulna_python_wrap(const void *handle, void (*release)(void *handle));
// Converters for "O&": a capsule or None to a pointer, and a tuple of sizes or None to a shape.
int ulna_python_to_handle(PyObject *object, void *out_handle);
int ulna_python_to_shape(PyObject *object, void *out_shape);
// The same from NumPy's name for a type, or from None to 0.
int ulna_python_to_dtype(PyObject *object, void *out_dtype);

// A call on a capsule's handle, without the GIL.
typedef struct ulna_python_call {
    PyObject *capsule;
    PyCapsule_Destructor destructor;
    ulna_interrupt *interrupt; // For the library to poll, with `thread`; may be NULL.
    PyThreadState *thread;
} ulna_python_call;

ulna_python_call ulna_python_begin_call(PyObject *capsule);
// False if an exception is set: the error's, or a signal handler's.
bool ulna_python_end_call(const ulna_python_call *call, ulna_status status,
                          const ulna_error *error);
// ulna_python_to_handle, which also fails during such a call.
int ulna_python_to_idle_handle(PyObject *capsule, void *out_handle);

typedef struct ulna_python_shape {
    int64_t dims[ULNA_MAX_RANK];
    int rank;
} ulna_python_shape;

// Runs or plans a session. None, or else raises.
PyObject *ulna_python_call_without_gil(ulna_status (*call)(ulna_session *, ulna_error *),
                                       PyObject *capsule);

// A tuple of `item(owner, index)` for each index below `count`.
PyObject *ulna_python_tuple(const void *owner, size_t count,
                            PyObject *(*item)(const void *owner, size_t index));
// Text from a model need not be UTF-8. None for NULL.
PyObject *ulna_python_text(const char *text);
// The tensor's sizes, each with its name in its place if it is dynamic. None for an unknown rank.
PyObject *ulna_python_dims(const ulna_tensor *tensor);
// A read-only view of the tensor's bytes, which does not keep them.
PyObject *ulna_python_view(const ulna_tensor *tensor);
// (name, dtype, dims, scales, zero points, axis), or None for NULL.
PyObject *ulna_python_describe(const ulna_tensor *tensor);

#endif
