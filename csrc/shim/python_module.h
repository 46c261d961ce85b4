// The preamble of the cffi module. With Python's symbols weak, it loads into any program.
#include "control.h"

#pragma weak PyArg_UnpackTuple
#pragma weak PyErr_Occurred
#pragma weak PyEval_RestoreThread
#pragma weak PyEval_SaveThread
#pragma weak PyImport_ImportModule
#pragma weak PyLong_FromLong
#pragma weak PyLong_FromVoidPtr
#pragma weak PyObject_CallMethod
#pragma weak PyObject_Free
#pragma weak PyObject_Malloc
#pragma weak Py_DecRef
#pragma weak Py_IncRef
#pragma weak _Py_Dealloc
#pragma weak _Py_DecRef
#pragma weak _Py_IncRef
#pragma weak _Py_NoneStruct
#pragma weak _PyObject_CallMethod_SizeT

// A debug or free-threaded Python counts references through these. The link refuses any other.
#pragma weak _Py_DECREF_DecRefTotal
#pragma weak _Py_DecRefShared
#pragma weak _Py_DecRefSharedDebug
#pragma weak _Py_INCREF_IncRefTotal
#pragma weak _Py_MergeZeroLocalRefcount
#pragma weak _Py_NegativeRefcount
#pragma weak _Py_RefTotal
