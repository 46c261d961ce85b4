// Finds the real function that a call would reach without the shim, and who made the call.
#ifndef CLSHIM_BINDING_H
#define CLSHIM_BINDING_H

#include "attach/session.h"
#include "resolve/modules.h"
#include "write/threads.h"

enum origin {
    ORIGIN_PROGRAM,
    ORIGIN_FORWARDER, // an ICD loader or interposer: inside a call, it only forwards it
    ORIGIN_DRIVER,
};

struct binding {
    void *_Atomic real;
    _Atomic uint32_t epoch; // the module_epoch in which `real` was found
    _Atomic enum origin origin;
};

struct target {
    void *real; // NULL where nothing defines the function
    enum origin origin;
};

struct target binding_resolve(unsigned number, uintptr_t caller);

HOT struct target binding_target(unsigned number, uintptr_t caller)
{
    if (__builtin_expect(shim_loaded_late, false)) {
        if (session_is_open)
            session_poll();
        else
            modules_drop_unloaded();
    }
    const uint32_t epoch = atomic_load_explicit(&module_epoch, memory_order_relaxed);
    const struct module *module = local.caller;
    if (local.caller_epoch == epoch && caller - module->start < module->end - module->start) {
        const struct binding *binding = &module->bindings[number];
        if (binding->epoch == epoch)
            return (struct target){binding->real, binding->origin};
    }
    return binding_resolve(number, caller);
}

// The definition among the caller's module and the libraries that it needs, or NULL.
void *binding_in_dependencies(const char *name, uintptr_t caller);

#endif
