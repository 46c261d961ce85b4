// The loaded objects that have called OpenCL or appeared in a stack.
#ifndef CLSHIM_MODULES_H
#define CLSHIM_MODULES_H

#include "resolve/elf_symbols.h"

#include <stdatomic.h>

struct thread;
struct binding;

struct module {
    uintptr_t start, end;
    struct elf_image image;
    const char *path; // the dynamic linker's own string; empty for the program
    const ElfW(Phdr) * headers;
    unsigned header_count;
    unsigned load_order;
    uint64_t identity; // differs for another file at the same address
    _Atomic bool loaded, noted;
    struct binding *_Atomic bindings; // one per function, made on first need
};

// Rises when a known module is unloaded, and in a forked child. Whatever was remembered about an
// address, stack ids included, holds only while this stays the same. It is never 0.
extern _Atomic uint32_t module_epoch;

// NULL where no loaded object holds the address, as for generated code.
struct module *module_at(uintptr_t address);

static inline struct elf_image module_image(const struct module *module)
{
    return module ? module->image : (struct elf_image){0};
}

// Makes sure that the trace describes the module. Call it before writing a stack that is in it.
void module_note(struct thread *thread, struct module *module);

// A shim that was loaded late does not see dlclose, and checks for unloads before each call.
extern _Atomic bool shim_loaded_late;

// Changes with every dlopen and dlclose. Scanning all libraries is slow, so callers wait for it.
uint64_t loads_and_unloads(void);

void modules_drop_unloaded(void);
void modules_forget_notes(void);

#endif
