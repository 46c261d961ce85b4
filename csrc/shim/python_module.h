// Heads the module that cffi generates. With Python's symbols weak, it loads into any program.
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
