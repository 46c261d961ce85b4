#include "resolve/binding.h"

#include "hook/functions.h"
#include "resolve/dlsym_hook.h"
#include "resolve/elf_symbols.h"
#include "resolve/preloads.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_DEFINERS = 8, MOST_DEPENDENCIES = 64 };

struct definer {
    void *function;
    unsigned load_order;
    bool is_driver, binds_to_itself;
};

struct survey {
    const char *name;
    const ElfW(Dyn) * caller;
    unsigned loaded, caller_order, count;
    struct definer definers[MOST_DEFINERS];
};

static struct elf_image image_of(const struct module *module)
{
    if (!module)
        return (struct elf_image){0};
    return elf_image_of(module->bias, module->headers, module->header_count);
}

static int collect_definers(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct survey *survey = data;
    const struct elf_image image = elf_image_of(info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum);
    // A call that has reached the shim is past the program's own definitions, and earlier hooks.
    const bool is_passed = ++survey->loaded == 1 || is_ahead_of_shim(survey->loaded);
    if (image.dynamic == survey->caller)
        survey->caller_order = survey->loaded;
    void *function = elf_function(image, survey->name);
    if (function && !is_passed && image.dynamic != _DYNAMIC && survey->count < MOST_DEFINERS) {
        const bool is_driver = elf_is_driver(image);
        survey->definers[survey->count++] = (struct definer){
            function, survey->loaded, is_driver, is_driver && elf_imports(image, survey->name)};
    }
    return 0;
}

struct dependencies {
    const char *wanted;
    unsigned count;
    struct elf_image images[MOST_DEPENDENCIES];
};

static int add_dependency(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct dependencies *found = data;
    const struct elf_image image = elf_image_of(info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum);
    const char *soname = elf_string(image, DT_SONAME, 0);
    if (strcmp(found->wanted, soname ? soname : info->dlpi_name) != 0 &&
        strcmp(found->wanted, basename(info->dlpi_name)) != 0)
        return 0;
    bool is_new = found->count < MOST_DEPENDENCIES;
    for (unsigned i = 0; i < found->count; i++)
        is_new = is_new && found->images[i].dynamic != image.dynamic;
    if (is_new)
        found->images[found->count++] = image;
    return 1;
}

void *binding_in_dependencies(const char *name, uintptr_t caller)
{
    struct dependencies found = {.count = 1, .images = {image_of(module_at(caller))}};
    for (unsigned i = 0; i < found.count; i++) {
        void *function = elf_function(found.images[i], name);
        if (function && found.images[i].dynamic != _DYNAMIC)
            return function;
        for (unsigned nth = 0; (found.wanted = elf_string(found.images[i], DT_NEEDED, nth)); nth++)
            dl_iterate_phdr(add_dependency, &found);
    }
    return NULL;
}

static const struct definer *definer_of(const struct survey *survey, const void *function)
{
    for (unsigned i = 0; i < survey->count; i++)
        if (survey->definers[i].function == function)
            return &survey->definers[i];
    return NULL;
}

// The dynamic linker's choice: the global scope as it was when the caller came, then its own.
static void *choose_by_scope(const struct survey *survey, uintptr_t caller)
{
    const struct definer *global = definer_of(survey, lookup_global(survey->name));
    const struct definer *own = definer_of(survey, binding_in_dependencies(survey->name, caller));
    if (global &&
        (!own || global->load_order < own->load_order || global->load_order < survey->caller_order))
        return global->function;
    if (own)
        return own->function;
    // After a tail call, the caller is not who linked to the function.
    for (unsigned i = 0; i < survey->count; i++)
        if (!survey->definers[i].is_driver)
            return survey->definers[i].function;
    return survey->definers[0].function;
}

static void *find_real(const char *name, struct elf_image image, uintptr_t caller)
{
    struct survey survey = {.name = name, .caller = image.dynamic};
    dl_iterate_phdr(collect_definers, &survey);
    if (survey.count <= 1)
        return survey.definers[0].function;
    // A driver that fills its dispatch table through the dynamic linker gets our hooks in it.
    const bool through_table =
        image.dynamic == _DYNAMIC ||
        (elf_function(image, name) && !elf_is_driver(image) && !elf_imports(image, name) &&
         !is_ahead_of_shim(survey.caller_order));
    for (unsigned i = 0; through_table && i < survey.count; i++)
        if (survey.definers[i].binds_to_itself)
            return survey.definers[i].function;
    return choose_by_scope(&survey, caller);
}

// A callback that ends in a tail call returns to the driver, so a driver's address does not prove
// that the call is the driver's. It is only if the driver links to the function.
static enum origin find_origin(const char *name, const struct module *module)
{
    const struct elf_image image = image_of(module);
    if (!module || !module->path[0])
        return ORIGIN_PROGRAM;
    if (elf_is_driver(image))
        return elf_imports(image, name) ? ORIGIN_DRIVER : ORIGIN_PROGRAM;
    if (elf_function(image, name) || elf_function(image, "clGetPlatformIDs"))
        return ORIGIN_FORWARDER;
    return ORIGIN_PROGRAM;
}

static struct binding *bindings_of(struct module *module)
{
    struct binding *none = NULL;
    if (!module->bindings) {
        struct binding *made = calloc(FUNCTION_COUNT, sizeof *made);
        if (!atomic_compare_exchange_strong(&module->bindings, &none, made))
            free(made);
    }
    return module->bindings;
}

struct target binding_resolve(unsigned number, uintptr_t caller)
{
    const int error = errno;
    const uint32_t epoch = module_epoch;
    struct module *module = module_at(caller);
    struct binding *bindings = module ? bindings_of(module) : NULL;
    struct target target;
    if (bindings && bindings[number].epoch == epoch) {
        target = (struct target){bindings[number].real, bindings[number].origin};
    } else {
        const char *name = functions[number].name;
        target =
            (struct target){find_real(name, image_of(module), caller), find_origin(name, module)};
        preloads_saw_call(name);
        // Once the definer is a known module, unloading it starts a new epoch.
        if (bindings && (!target.real || module_at((uintptr_t)target.real))) {
            bindings[number].real = target.real;
            bindings[number].origin = target.origin;
            bindings[number].epoch = epoch;
        }
    }
    if (bindings) {
        local.caller = module;
        local.caller_epoch = epoch;
    }
    errno = error;
    return target;
}
