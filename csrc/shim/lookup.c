#include "lookup.h"

#include "binding.h"
#include "deep_binding.h"
#include "elf_symbols.h"
#include "functions.h"
#include "wrappers.h"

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

UNINSTRUMENTED static dlsym_function *real_dlsym(void)
{
    static void *real;
    return (dlsym_function *)next_function(&real, "dlsym");
}

// Not a tail call, since RTLD_NEXT has to mean "after the shim" here.
static void *ask_as_shim(void *handle, const char *name)
{
    void *volatile function = real_dlsym()(handle, name);
    return function;
}

void *lookup_global(const char *name)
{
    void *function = ask_as_shim(RTLD_NEXT, name);
    if (!function)
        dlerror();
    return function;
}

static struct elf_image image_at(uintptr_t address)
{
    const struct module *module = module_at(address);
    if (!module)
        return (struct elf_image){0};
    return elf_image_of(module->bias, module->headers, module->header_count);
}

static bool is_in_program(uintptr_t address)
{
    const struct module *module = module_at(address);
    return module && !module->path[0];
}

// What the caller would get untraced. Where that is NULL, dlerror() is set as it would be.
static void *find_untraced(void *handle, const char *name, uintptr_t caller)
{
    void *function = ask_as_shim(handle, name);
    if (function && image_at((uintptr_t)function).dynamic == _DYNAMIC)
        function = ask_as_shim(RTLD_NEXT, name);
    if (!function && (handle == RTLD_DEFAULT || handle == RTLD_NEXT)) {
        function = binding_in_dependencies(name, caller);
        if (function)
            dlerror();
    }
    return function;
}

// A loader that is setting up a driver. A statically linked one is known only by what it asks for.
static bool is_loaders_own(const char *name, const void *function, uintptr_t caller)
{
    const struct elf_image asker = image_at(caller);
    if (!is_in_program(caller) &&
        (elf_is_driver(asker) || (local.outer_frame && elf_function(asker, "clGetPlatformIDs"))))
        return true;
    return elf_is_driver(image_at((uintptr_t)function)) &&
           (!strcmp(name, "clGetExtensionFunctionAddress") || !strcmp(name, "clGetPlatformInfo") ||
            !function_number(name));
}

__attribute__((noinline)) static void *look_up(void *handle, const char *name, uintptr_t caller)
{
    void *function = find_untraced(handle, name, caller);
    const int error = errno;
    if (function && trace_folder() && !is_in_program((uintptr_t)function) &&
        !is_loaders_own(name, function, caller))
        function = wrapper_for(name, function);
    errno = error;
    return function;
}

// RTLD_NEXT searches after the caller. We can answer for the program, and for a library that comes
// before the loader without defining the name, as an interposer that passes our call on would.
static bool can_answer_next(const char *name, uintptr_t caller)
{
    if (is_in_program(caller))
        return true;
    const struct module *asker = module_at(caller);
    if (!asker || elf_function(image_at(caller), name))
        return false;
    const struct module *definer = module_at((uintptr_t)lookup_global(name));
    if (definer && definer->load_order > asker->load_order)
        return true;
    return binding_in_dependencies(name, caller);
}

__attribute__((noinline)) static bool is_ours(void *handle, const char *name, uintptr_t caller)
{
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return true;
    return function_number(name) && (handle == RTLD_DEFAULT || can_answer_next(name, caller));
}

// Other look-ups leave by a tail call, since the answer depends on who asks.
EXPORT UNINSTRUMENTED ALLOWS_TAIL_CALLS void *dlsym(void *handle, const char *name)
{
    const uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    if (name[0] == 'c' && name[1] == 'l' && name[2] >= 'A' && name[2] <= 'Z' &&
        is_ours(handle, name, caller))
        return look_up(handle, name, caller);
    dlsym_function *const real = real_dlsym();
    TAIL_CALL return real(handle, name);
}

EXPORT int dlclose(void *handle)
{
    static void *real;
    note_deep_binding();
    const int result = ((int (*)(void *))next_function(&real, "dlclose"))(handle);
    const int error = errno;
    modules_drop_unloaded();
    errno = error;
    return result;
}
