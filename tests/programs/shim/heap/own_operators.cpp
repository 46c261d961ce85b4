// As a library, it replaces new. As a program in C, it loads that library and asks whose new it got.
#ifdef LIBRARY
#include <cstdlib>
#include <new>

static int own_calls;

__attribute__((noipa)) void *operator new(std::size_t bytes)
{
    own_calls++;
    return std::malloc(bytes);
}

extern "C" int calls_of_own_new()
{
    void *volatile block = operator new(8);
    std::free(block);
    return own_calls;
}
#else
#include <dlfcn.h>
#include <stdio.h>

int main(int, char **arguments)
{
    void *library = dlopen(arguments[1], RTLD_NOW);
    printf("%d\n", ((int (*)())dlsym(library, "calls_of_own_new"))());
}
#endif
