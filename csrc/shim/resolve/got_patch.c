#include "resolve/got_patch.h"

#include "hook/functions.h"
#include "resolve/binding.h"
#include "resolve/elf_symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

// Every loader and driver defines this, and nothing else has a reason to.
static const char ENTRY_POINT[] = "clGetPlatformIDs";

struct library {
    unsigned place; // in the dynamic linker's list, from 1
    void *handle;   // which keeps it loaded
    struct dl_phdr_info info;
    struct elf_image image;
    char path[PATH_MAX];
};

// A word in which the dynamic linker keeps the address of an OpenCL function.
struct import {
    const struct library *library;
    unsigned function;
    void **slot;
};

struct census {
    unsigned imports, strays;
};

typedef void import_visitor(struct import import, struct census *census);

static struct elf_image image_of(const struct dl_phdr_info *info)
{
    return elf_image_of(info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum);
}

struct position {
    unsigned left;
    struct library *library;
};

static int copy_library(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct position *position = data;
    if (--position->left)
        return 0;
    position->library->info = *info;
    position->library->image = image_of(info);
    (void)snprintf(position->library->path, PATH_MAX, "%s", info->dlpi_name);
    return 1;
}

static void let_go(struct library *library)
{
    if (library->handle)
        dlclose(library->handle);
    library->handle = NULL;
}

// Opening a library waits for a thread that is still loading it, and keeps others from unloading
// it.
static bool next_library(struct library *library)
{
    let_go(library);
    while (!library->handle) {
        struct position position = {++library->place, library};
        if (!dl_iterate_phdr(copy_library, &position))
            return false;
        struct link_map *map = NULL;
        library->handle = dlopen(library->path[0] ? library->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
        if (library->handle && (dlinfo(library->handle, RTLD_DI_LINKMAP, (void *)&map) ||
                                map->l_ld != library->image.dynamic))
            let_go(library);
    }
    return true;
}

static const ElfW(Phdr) * segment_at(const struct library *library, uint32_t type, const void *at)
{
    for (unsigned i = 0; i < library->info.dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &library->info.dlpi_phdr[i];
        if (header->p_type == type &&
            (uintptr_t)at - library->image.bias - header->p_vaddr < header->p_memsz)
            return header;
    }
    return NULL;
}

static void visit_imports(const struct library *library, import_visitor *visit,
                          struct census *census)
{
    const struct elf_image image = library->image;
    if (elf_is_driver(image) || (library->path[0] && elf_function(image, ENTRY_POINT)))
        return;
    struct elf_import found;
    for (size_t next = 0; elf_next_import(image, &next, &found);) {
        const unsigned function = strncmp(found.name, "cl", 2) ? 0 : function_number(found.name);
        if (function && *found.slot) // a weak reference may have stayed empty
            visit((struct import){library, function, found.slot}, census);
    }
}

static void *hook_for(unsigned function)
{
    const struct module *shim = module_at((uintptr_t)hook_for);
    return shim ? elf_function((struct elf_image){shim->bias, _DYNAMIC}, functions[function].name)
                : NULL;
}

// Until its first call, a lazily bound function leads to a stub in the library itself.
static bool is_unbound(struct import import)
{
    return segment_at(import.library, PT_LOAD, *import.slot);
}

static void overwrite(struct import import, void *hook)
{
    const ElfW(Phdr) *segment = segment_at(import.library, PT_LOAD, (void *)import.slot);
    const ElfW(Phdr) *sealed = segment_at(import.library, PT_GNU_RELRO, (void *)import.slot);
    const uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    const uintptr_t page = (uintptr_t)import.slot / page_bytes * page_bytes;
    // The dynamic linker leaves the last page writable where other data shares it.
    const bool is_sealed = sealed && page + page_bytes <= import.library->image.bias +
                                                              sealed->p_vaddr + sealed->p_memsz;
    if (!segment || !(segment->p_flags & PF_W) ||
        (is_sealed && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE)))
        return;
    __atomic_store_n(import.slot, hook, __ATOMIC_RELEASE);
    if (is_sealed)
        mprotect((void *)page, page_bytes, PROT_READ);
}

static void rebind(struct import import, struct census *census)
{
    (void)census;
    void *hook = hook_for(import.function);
    if (!hook || *import.slot == hook)
        return;
    const void *real = binding_resolve(import.function, (uintptr_t)import.slot).real;
    if (real && (real == *import.slot || is_unbound(import)))
        overwrite(import, hook);
}

static void count(struct import import, struct census *census)
{
    census->imports++;
    const void *hook = hook_for(import.function);
    census->strays += hook && *import.slot != hook && !is_unbound(import);
}

void rebind_libraries(void)
{
    static uint64_t done_at;
    const uint64_t now = loads_and_unloads();
    for (struct library library = {0}; done_at != now && next_library(&library);)
        visit_imports(&library, rebind, NULL);
    done_at = now;
}

static int stop_at_dependant(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct library *library = data;
    const char *soname = elf_string(library->image, DT_SONAME, 0), *needed;
    for (unsigned nth = 0; (needed = elf_string(image_of(info), DT_NEEDED, nth)); nth++)
        if (!strcmp(basename(needed), basename(soname ? soname : library->path)))
            return 1;
    return 0;
}

// Whoever opens a loader by hand takes its functions through dlsym, which a late shim cannot hook.
static bool is_loader_opened_by_hand(struct library *library)
{
    return library->image.dynamic != _DYNAMIC && elf_function(library->image, ENTRY_POINT) &&
           !elf_is_driver(library->image) && !dl_iterate_phdr(stop_at_dependant, library);
}

static const char *search_for_bypass(void)
{
    static char path[PATH_MAX];
    struct census census = {0};
    bool has_driver = false;
    for (struct library library = {0}; next_library(&library);) {
        visit_imports(&library, count, &census);
        const bool is_bypass = census.strays || is_loader_opened_by_hand(&library);
        if (is_bypass || elf_is_driver(library.image)) {
            memcpy(path, library.path, sizeof path);
            has_driver = true;
        }
        if (is_bypass) {
            let_go(&library);
            return path;
        }
    }
    // A driver that no linked library can have asked for was loaded by a loader that we cannot see.
    return has_driver && !census.imports ? path : NULL;
}

const char *find_bypass(void)
{
    static uint64_t none_at;
    const uint64_t now = loads_and_unloads();
    const char *path = none_at == now ? NULL : search_for_bypass();
    none_at = path ? 0 : now;
    return path;
}
