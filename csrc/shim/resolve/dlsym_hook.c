#include "resolve/dlsym_hook.h"

#include "hook/functions.h"
#include "hook/trampolines.h"
#include "resolve/binding.h"
#include "resolve/deep_binding.h"
#include "resolve/elf_symbols.h"
#include "resolve/preloads.h"

#include <dlfcn.h>
#include <errno.h>

#if defined(__has_attribute) && __has_attribute(musttail)
#define TAIL_CALL __attribute__((musttail))
#define ALLOWS_TAIL_CALLS
#else
#define TAIL_CALL
#define ALLOWS_TAIL_CALLS __attribute__((optimize("O2", "optimize-sibling-calls")))
#endif

typedef void *dlsym_function(void *, const char *);
typedef void *dlvsym_function(void *, const char *, const char *);

UNINSTRUMENTED static dlsym_function *real_dlsym(void)
{
    static void *real;
    return (dlsym_function *)next_function(&real, "dlsym");
}

UNINSTRUMENTED static dlvsym_function *real_dlvsym(void)
{
    static void *real;
    return (dlvsym_function *)next_function(&real, "dlvsym");
}

// Not a tail call, since RTLD_NEXT has to mean "after the shim" here. The version may be NULL.
static void *look_up_from_shim(void *handle, const char *name, const char *version)
{
    void *volatile function =
        version ? real_dlvsym()(handle, name, version) : real_dlsym()(handle, name);
    return function;
}

void *lookup_global(const char *name)
{
    void *function = look_up_from_shim(RTLD_NEXT, name, NULL);
    if (!function)
        dlerror();
    return function;
}

static struct elf_image image_at(uintptr_t address)
{
    return module_image(module_at(address));
}

static bool is_in_program(uintptr_t address)
{
    const struct module *module = module_at(address);
    return module && !module->path[0];
}

// What the caller would get untraced. Where that is NULL, dlerror() is set as it would be.
static void *find_untraced(void *handle, const char *name, const char *version, uintptr_t caller)
{
    void *function = look_up_from_shim(handle, name, version);
    // A loader that has opened the shim as a layer asks its handle for the layer's entry points.
    const bool is_for_layer =
        handle != RTLD_DEFAULT && handle != RTLD_NEXT && !function_number(name);
    if (function && !is_for_layer && elf_is_shim(image_at((uintptr_t)function)))
        function = look_up_from_shim(RTLD_NEXT, name, version);
    const struct module *calling = module_at(caller);
    const bool caller_is_ahead = calling && is_ahead_of_shim(calling->load_order);
    // Hooks have no symbol version, so dlvsym skips them.
    if (version || (handle != RTLD_DEFAULT && handle != RTLD_NEXT))
        return function;
    // A search from the shim starts at the shim, even for RTLD_DEFAULT, and so misses these.
    void *other = NULL;
    if (handle == RTLD_DEFAULT || caller_is_ahead)
        other = preloads_next(name, handle == RTLD_DEFAULT ? 0 : calling->load_order);
    if (!other && !function && !caller_is_ahead)
        other = binding_in_dependencies(name, caller);
    if (other)
        dlerror();
    return other ? other : function;
}

// Whether an ICD loader is setting up a driver. A statically linked loader is recognised only by
// the names that it looks up.
static bool is_loader_internal(const char *name, const void *function, uintptr_t caller)
{
    const struct elf_image calling = image_at(caller);
    // A hook ahead of the shim keeps the pointer, for calls that nothing else will record.
    const bool is_loader = local.outer_frame && elf_function(calling, "clGetPlatformIDs") &&
                           !is_preloaded_hook(module_at(caller));
    if (!is_in_program(caller) && (elf_is_driver(calling) || is_loader))
        return true;
    return elf_is_driver(image_at((uintptr_t)function)) &&
           (!strcmp(name, "clGetExtensionFunctionAddress") || !strcmp(name, "clGetPlatformInfo") ||
            !function_number(name));
}

__attribute__((noinline)) static void *look_up(void *handle, const char *name, const char *version,
                                               uintptr_t caller)
{
    void *function = find_untraced(handle, name, version, caller);
    const int error = errno;
    if (function && trace_folder() && !is_in_program((uintptr_t)function)) {
        const bool is_internal = is_loader_internal(name, function, caller);
        const bool is_drivers = elf_is_driver(image_at((uintptr_t)function));
        preloads_saw_lookup(module_at(caller), is_internal && is_drivers && handle != RTLD_NEXT);
        if (!is_internal)
            function = trampoline_for(name, function);
    }
    errno = error;
    return function;
}

// RTLD_NEXT searches after the caller. We can answer for whatever comes before the shim, and for a
// library that comes before the loader without defining the name, as a later hook would.
static bool can_answer_next(const char *name, uintptr_t caller)
{
    const struct module *calling = module_at(caller);
    if (calling && is_ahead_of_shim(calling->load_order))
        return true;
    if (!calling || elf_function(image_at(caller), name))
        return false;
    const struct module *definer = module_at((uintptr_t)lookup_global(name));
    if (definer && definer->load_order > calling->load_order)
        return true;
    return binding_in_dependencies(name, caller);
}

__attribute__((noinline)) static bool should_intercept(void *handle, const char *name,
                                                       uintptr_t caller)
{
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return true;
    return function_number(name) && (handle == RTLD_DEFAULT || can_answer_next(name, caller));
}

UNINSTRUMENTED static bool is_opencl_name(const char *name)
{
    return name[0] == 'c' && name[1] == 'l' && name[2] >= 'A' && name[2] <= 'Z';
}

// Other look-ups leave by a tail call, since the real dlsym reads its return address.
EXPORT UNINSTRUMENTED ALLOWS_TAIL_CALLS void *dlsym(void *handle, const char *name)
{
    const uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    if (preloads_define_opencl) // a look-up is the first sign of a newly loaded library
        note_unforwarded_calls(false);
    if (session_is_open && handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        session_patch_new_libraries();
    if (is_opencl_name(name) && should_intercept(handle, name, caller))
        return look_up(handle, name, NULL, caller);
    dlsym_function *const real = real_dlsym();
    TAIL_CALL return real(handle, name);
}

EXPORT UNINSTRUMENTED ALLOWS_TAIL_CALLS void *dlvsym(void *handle, const char *name,
                                                     const char *version)
{
    const uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    if (is_opencl_name(name) && should_intercept(handle, name, caller)) {
        void *function = look_up(handle, name, version, caller);
        if (function) // or else the caller's own scope may have it
            return function;
    }
    dlvsym_function *const real = real_dlvsym();
    TAIL_CALL return real(handle, name, version);
}

EXPORT int dlclose(void *handle)
{
    static void *real;
    note_deep_binding();
    note_unforwarded_calls(false);
    const int result = ((int (*)(void *))next_function(&real, "dlclose"))(handle);
    const int error = errno;
    modules_drop_unloaded();
    errno = error;
    return result;
}
