// As a library, it counts its own loader's platforms. As a program, it loads such libraries and
// prints what each sees; a name that starts with + goes into the global scope.
#include <dlfcn.h>
#include <stdio.h>

#ifdef LIBRARY
int clGetPlatformIDs(unsigned room, void *platforms, unsigned *count);

unsigned count_platforms(void)
{
    unsigned count = 0;
    clGetPlatformIDs(0, NULL, &count);
    return count;
}
#else
int main(int argc, char **argv)
{
    void *libraries[8];
    for (int i = 1; i < argc; i++) {
        const int is_global = argv[i][0] == '+';
        libraries[i] = dlopen(argv[i] + is_global, RTLD_NOW | (is_global ? RTLD_GLOBAL : 0));
    }
    for (int round = 0; round < 2; round++)
        for (int i = 1; i < argc; i++)
            printf("%u\n", ((unsigned (*)(void))dlsym(libraries[i], "count_platforms"))());
    return 0;
}
#endif
