// Kernels under --check: what each parameter allows, and the memory that each argument names.
#ifndef CLSHIM_CHECK_KERNELS_H
#define CLSHIM_CHECK_KERNELS_H

#include "check/memory.h"

struct argument {
    enum parameter_use use;
    bool is_foreign;       // a pointer into memory that we did not allocate, such as USM
    struct memory *memory; // or NULL. It may have been released since
};

struct kernel {
    struct object object;      // its parent is its program
    uint32_t name, parameters; // the ids of a NOTE_TEXT and a NOTE_PARAMETERS
    uint32_t parameter_count;
    uint32_t argument_count;    // the parameters, and then the SVM that it reaches indirectly
    struct argument *arguments; // these two need the lock
};

instrument_function kernel_create, kernels_create, kernel_clone, kernel_argument_query;
instrument_function kernel_set_argument, kernel_set_indirect_svm;

#endif
