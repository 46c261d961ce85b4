#include "resolve/elf_symbols.h"

#include <string.h>

struct elf_image elf_image_of(const struct dl_phdr_info *info)
{
    struct elf_image image = {info->dlpi_addr, NULL};
    for (unsigned i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            image.dynamic = (const ElfW(Dyn) *)(image.bias + info->dlpi_phdr[i].p_vaddr);
    return image;
}

UNINSTRUMENTED static const ElfW(Dyn) *
    entry(struct elf_image image, ElfW(Sxword) tag, unsigned nth)
{
    for (const ElfW(Dyn) *next = image.dynamic; next && next->d_tag != DT_NULL; next++)
        if (next->d_tag == tag && nth-- == 0)
            return next;
    return NULL;
}

// The dynamic linker relocates these addresses in most objects, but not in all.
UNINSTRUMENTED static const void *table(struct elf_image image, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *found = entry(image, tag, 0);
    if (!found)
        return NULL;
    const uintptr_t address = found->d_un.d_ptr;
    return (const void *)(address < image.bias ? address + image.bias : address);
}

// Not strcmp, which a sanitizer that is still starting has replaced.
UNINSTRUMENTED static bool is_named(struct elf_image image, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbols = table(image, DT_SYMTAB);
    const char *strings = table(image, DT_STRTAB);
    if (!symbols || !strings)
        return false;
    for (const char *own = strings + symbols[index].st_name; *own == *name; own++, name++)
        if (!*name)
            return true;
    return false;
}

UNINSTRUMENTED static void *function_at(struct elf_image image, uint32_t index, const char *name)
{
    if (!is_named(image, index, name))
        return NULL;
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)table(image, DT_SYMTAB) + index;
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return NULL;
    return (void *)(image.bias + symbol->st_value);
}

UNINSTRUMENTED static void *search_gnu_hash(struct elf_image image, const uint32_t *header,
                                            const char *name)
{
    uint32_t hash = 5381;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (unsigned char)*next;
    const uint32_t bucket_count = header[0], first_symbol = header[1], bloom_words = header[2];
    const uint32_t *buckets = header + 4 + (size_t)bloom_words * 2;
    const uint32_t *chain = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        const uint32_t link = chain[index - first_symbol];
        void *function = (link | 1) == (hash | 1) ? function_at(image, index, name) : NULL;
        if (function || link & 1)
            return function;
    }
    return NULL;
}

UNINSTRUMENTED void *elf_function(struct elf_image image, const char *name)
{
    const uint32_t *gnu_hash = table(image, DT_GNU_HASH), *old_hash = table(image, DT_HASH);
    if (gnu_hash)
        return search_gnu_hash(image, gnu_hash, name);
    void *function = NULL;
    for (uint32_t index = 1; old_hash && index < old_hash[1] && !function; index++)
        function = function_at(image, index, name);
    return function;
}

static size_t relocation_count(struct elf_image image, ElfW(Sxword) size_tag)
{
    const ElfW(Dyn) *size = entry(image, size_tag, 0);
    return size ? size->d_un.d_val / sizeof(ElfW(Rela)) : 0;
}

bool elf_next_import(struct elf_image image, size_t *next, struct elf_import *import)
{
    const ElfW(Rela) *calls = table(image, DT_JMPREL), *others = table(image, DT_RELA);
    const size_t call_count = calls ? relocation_count(image, DT_PLTRELSZ) : 0;
    const size_t count = call_count + (others ? relocation_count(image, DT_RELASZ) : 0);
    const ElfW(Sym) *symbols = table(image, DT_SYMTAB);
    const char *strings = table(image, DT_STRTAB);
    while (symbols && strings && *next < count) {
        const size_t at = (*next)++;
        const ElfW(Rela) *relocation = at < call_count ? &calls[at] : &others[at - call_count];
        const uint32_t index = ELF64_R_SYM(relocation->r_info);
        if (index) {
            import->name = strings + symbols[index].st_name;
            import->slot = (void **)(image.bias + relocation->r_offset);
            return true;
        }
    }
    return false;
}

bool elf_imports(struct elf_image image, const char *name)
{
    struct elf_import import;
    for (size_t next = 0; elf_next_import(image, &next, &import);)
        if (!strcmp(import.name, name))
            return true;
    return false;
}

const char *elf_string(struct elf_image image, ElfW(Sxword) tag, unsigned nth)
{
    const ElfW(Dyn) *found = entry(image, tag, nth);
    const char *strings = table(image, DT_STRTAB);
    return found && strings ? strings + found->d_un.d_val : NULL;
}

bool elf_is_driver(struct elf_image image)
{
    if (elf_is_shim(image))
        return false;
    return elf_function(image, "clIcdGetPlatformIDsKHR") || elf_function(image, "clInitLayer") ||
           elf_function(image, "clGetLayerInfo") ||
           (elf_function(image, "clGetExtensionFunctionAddress") &&
            !elf_function(image, "clCreateContext"));
}

UNINSTRUMENTED void *next_function(void **remembered, const char *name)
{
    void *function = __atomic_load_n(remembered, __ATOMIC_RELAXED);
    if (function)
        return function;
    // The first after the shim; or, where the shim was loaded late, the last before it.
    bool past_shim = false;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        void *own = elf_function((struct elf_image){map->l_addr, map->l_ld}, name);
        if (map->l_ld == _DYNAMIC) {
            past_shim = true;
        } else if (own) {
            function = own;
            if (past_shim)
                break;
        }
    }
    __atomic_store_n(remembered, function, __ATOMIC_RELAXED);
    return function;
}
