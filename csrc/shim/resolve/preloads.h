// Libraries that LD_PRELOAD names ahead of the shim. Linked calls reach their definitions first.
// One that passes a call on has it recorded then. One that does not leaves a gap in the trace.
#ifndef CLSHIM_PRELOADS_H
#define CLSHIM_PRELOADS_H

#include "resolve/modules.h"

// Whether any of them defines an OpenCL function. Known once either function below has been called.
extern _Atomic bool preloads_define_opencl;

// Whether the dynamic linker searches that place in its list before the shim, as it does the
// program's. Never where the shim was loaded late.
bool is_ahead_of_shim(unsigned load_order);

// Whether the module is one of them, and defines an OpenCL function. It may be NULL.
bool is_preloaded_hook(const struct module *module);

// The first definition ahead of the shim after that place in the list, or NULL. The program's is 1.
void *preloads_next(const char *name, unsigned load_order);

// The module looked up a function: in a driver, as an ICD loader does, or else to forward calls.
void preloads_saw_lookup(const struct module *caller, bool is_from_driver);

// A call has reached the shim by name, so those that define the function have passed it on.
void preloads_saw_call(const char *name);

// Notes as blind spots the preloads that other modules link to but that cannot forward calls. At
// exit, also those that never looked up the next function.
void note_unforwarded_calls(bool is_exiting);

#endif
