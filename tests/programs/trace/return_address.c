// Prints a return address as the shim records it: less its module's load bias. Valid C++ too.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

__attribute__((noinline)) void print_return_address(void)
{
    void *address = __builtin_return_address(0);
    Dl_info info;
    struct link_map *module;
    dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP);
    printf("%lu\n", (unsigned long)address - module->l_addr);
}

static inline __attribute__((always_inline)) void inlined(void)
{
    print_return_address(); // INNER
}

__attribute__((noinline, visibility("hidden"))) int render(int frames)
{
    inlined(); // OUTER
    return frames + getchar();
}

int main(int count, char **words)
{
    (void)words;
    return render(count) > count;
}
