#include "resolve/preloads.h"

#include "hook/functions.h"
#include "resolve/elf_symbols.h"
#include "write/notes.h"

#include <errno.h>
#include <string.h>

enum { MOST_PRELOADS = 64 };

enum forwarding {
    FORWARDING_POSSIBLE, // it imports dlsym
    FORWARDING_SEEN,
    FORWARDING_NEVER,
    FORWARDING_NOTED, // never, and the trace says so
};

struct preload {
    struct elf_image image; // empty unless it defines an OpenCL function
    const char *path;
    _Atomic enum forwarding forwarding;
};

_Atomic bool preloads_define_opencl;

// By load order, from 1. What is loaded at the start is never unloaded, so this never changes.
static struct preload preloads[MOST_PRELOADS];
static _Atomic unsigned shim_order; // 0 until it is known, and 1 for a shim that was loaded late

static bool defines_opencl(struct elf_image image)
{
    for (unsigned number = 1; number < FUNCTION_COUNT; number++)
        if (functions[number].name && elf_function(image, functions[number].name))
            return true;
    return false;
}

// The C library comes after everything that is preloaded.
static int find_shim(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct elf_image image = elf_image_of(info);
    unsigned *order = data;
    if (elf_function(image, "__libc_start_main") && elf_function(image, "gnu_get_libc_version"))
        return (int)(*order = 1);
    ++*order;
    return elf_is_shim(image);
}

static void list_preloads(unsigned end)
{
    const struct link_map *map = _r_debug.r_map->l_next;
    for (unsigned order = 2; order < end && order < MOST_PRELOADS; order++, map = map->l_next) {
        const struct elf_image image = {map->l_addr, map->l_ld};
        if (!defines_opencl(image))
            continue;
        preloads[order].image = image;
        preloads[order].path = map->l_name;
        if (elf_is_driver(image) || !(elf_imports(image, "dlsym") || elf_imports(image, "dlvsym")))
            preloads[order].forwarding = FORWARDING_NEVER;
        preloads_define_opencl = true;
    }
}

// Another library's constructor may call OpenCL before ours has run. Threads that race here all
// store the same.
bool is_ahead_of_shim(unsigned load_order)
{
    if (!shim_order) {
        unsigned order = 0;
        dl_iterate_phdr(find_shim, &order);
        list_preloads(order);
        shim_order = order;
    }
    return load_order < shim_order;
}

bool is_preloaded_hook(const struct module *module)
{
    return module && is_ahead_of_shim(module->load_order) && module->load_order < MOST_PRELOADS &&
           preloads[module->load_order].image.dynamic;
}

void *preloads_next(const char *name, unsigned load_order)
{
    const struct elf_image program = {_r_debug.r_map->l_addr, _r_debug.r_map->l_ld};
    void *function = load_order ? NULL : elf_function(program, name);
    for (unsigned order = load_order + 1; order < MOST_PRELOADS && is_ahead_of_shim(order); order++)
        function = function ? function : elf_function(preloads[order].image, name);
    return function;
}

struct importer_search {
    const struct preload *preload;
    bool must_be_bound;
};

static int stop_at_importer(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct importer_search *search = data;
    const struct elf_image image = elf_image_of(info);
    if (elf_is_shim(image) || (info->dlpi_name[0] && elf_is_driver(image)))
        return 0;
    struct elf_import import;
    for (size_t next = 0; elf_next_import(image, &next, &import);) {
        const void *taken = strncmp(import.name, "cl", 2)
                                ? NULL
                                : elf_function(search->preload->image, import.name);
        if (taken && function_number(import.name) && !elf_function(image, import.name) &&
            (!search->must_be_bound || taken == *import.slot))
            return 1;
    }
    return 0;
}

static void note_if_linked(struct preload *preload, bool must_be_bound)
{
    struct importer_search search = {preload, must_be_bound};
    if (dl_iterate_phdr(stop_at_importer, &search)) {
        preload->forwarding = FORWARDING_NOTED;
        note_blind_spot(NOTE_UNFORWARDED, basename(preload->path));
    }
}

void preloads_saw_lookup(const struct module *caller, bool is_from_driver)
{
    if (!is_preloaded_hook(caller))
        return;
    struct preload *preload = &preloads[caller->load_order];
    enum forwarding possible = FORWARDING_POSSIBLE;
    if (atomic_compare_exchange_strong(&preload->forwarding, &possible,
                                       is_from_driver ? FORWARDING_NEVER : FORWARDING_SEEN) &&
        is_from_driver)
        note_if_linked(preload, false);
}

void preloads_saw_call(const char *name)
{
    for (unsigned order = 0; preloads_define_opencl && order < MOST_PRELOADS; order++) {
        enum forwarding possible = FORWARDING_POSSIBLE;
        if (elf_function(preloads[order].image, name))
            atomic_compare_exchange_strong(&preloads[order].forwarding, &possible, FORWARDING_SEEN);
    }
}

void note_unforwarded_calls(bool is_exiting)
{
    static _Atomic uint64_t loads_seen;
    if (!preloads_define_opencl)
        return;
    const uint64_t loads = loads_and_unloads();
    if (atomic_exchange(&loads_seen, loads) == loads && !is_exiting)
        return;
    const int error = errno;
    for (struct preload *preload = preloads; preload < preloads + MOST_PRELOADS; preload++) {
        // A hook of some functions may never be called, but every user of OpenCL calls this one.
        const bool never_asked = is_exiting && preload->forwarding == FORWARDING_POSSIBLE &&
                                 elf_function(preload->image, "clGetPlatformIDs");
        if (never_asked || preload->forwarding == FORWARDING_NEVER)
            note_if_linked(preload, never_asked);
    }
    errno = error;
}

__attribute__((constructor)) static void check_at_start(void)
{
    if (is_ahead_of_shim(1))
        note_unforwarded_calls(false);
}

__attribute__((destructor)) static void check_at_exit(void)
{
    note_unforwarded_calls(true);
}
