// Builds programs with -cl-kernel-arg-info, and hides that from the program's queries.
#ifndef CLSHIM_CHECK_PROGRAMS_H
#define CLSHIM_CHECK_PROGRAMS_H

#include "check/contexts.h"

struct program {
    struct object object; // its parent is its context
    bool is_from_source, has_added_option;
};

// Whether clGetKernelArgInfo would have failed without the option that we added.
bool program_hides_argument_info(const struct program *program);

instrument_function program_create, program_build, program_build_query;

#endif
